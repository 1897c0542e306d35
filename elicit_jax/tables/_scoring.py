"""A hub or a table to one row of scores for each forecast."""

import warnings
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from .._printable import without_controls
from ._batches import LACKS_LEVEL, Part, score_batch
from ._cautions import cautions
from ._columns import COMPONENT_SET, FILE, MODEL, REASON, TYPE
from ._errors import InputError, SkippedFileWarning, some_of
from ._horizons import horizon_seconds
from ._metrics import METRICS, SKILL_COLUMNS, metrics_in
from ._mismatches import reject_counts_for_proportions, reject_shared_outcomes
from ._options import Keywords, Options
from ._result import ScoredHub
from ._selection import Selection
from .formats import Reader
from .layouts import Source, inputs_of, open_source
from .scorers import HITS, JOINT, POINTS

_MOST_MODELS = 2_000  # relative skill compares all pairs


def score_forecasts(
    path: Any, *, baseline: str | None = None, **options: Unpack[Keywords]
) -> ScoredHub:
    """Score each forecast of a hubverse folder, a table file, or a Polars or pandas frame.

    **Arguments:**

    - `baseline`: a model that must be among those chosen, so that a slip is refused at once.
    - `truth`, `outcome`, `as_of`: files or frames of outcomes, their column, and the last version.
    - `where`, `exclude`: like `{"location": ["01", "02"]}`, on `model`, `output_type` or task ids.
    - `common_tasks`: score only the tasks that all models of an output type and target have.
    - `transform`: `"log1p"` or `"sqrt"`, applied to numeric forecasts and their outcomes.
    - `estimator`: `"ecdf"` or `"fair"`, for samples.
    - `levels`, `coverage`, `sort_quantiles`: the quantile levels to score, the central intervals
      in percent, and whether crossing quantiles are sorted first.
    - `category_order`: categories from low to high, or a list of such lists.
    - `joint_across`: the task ids that vary within one draw.
    - `unit`: the columns of a table that tell forecasts apart.
    - `members`, `quantiles`, `categories`, `points`, `probabilities`: the forecast columns of a
      wide table, as a list or a prefix.

    Raises `InputError` for input that cannot be used. A hub's broken submissions give a
    `SkippedFileWarning` instead, and are listed in `.skipped`.
    """
    scored = score_quietly(path, Options(**options), baseline)
    if scored.skipped:
        message = "\n".join(without_controls(f"Skipped {error}") for error in scored.skipped)
        warnings.warn(message, SkippedFileWarning, stacklevel=2)
    return scored


def check_baseline(baseline: str | None, models: list[str], path: Path, note: str = "") -> None:
    if baseline is not None and baseline not in models:
        cause = f"the baseline {baseline!r} is not among the models with scores"
        raise InputError(path, f"{cause}: {some_of(models, 100) or 'none'}.{note}")


def score_quietly(given: Any, options: Options, baseline: str | None) -> ScoredHub:
    with Reader() as reader:
        source = open_source(given, options, reader)
        _check_size_and_names(source)
        selection = Selection(source, options)
        check_baseline(baseline, selection.models, source.path)
        batches = map(selection.apply, source.read(selection.models))
        common = None
        if options.common_tasks:
            # Joint vectors and calibration counts depend on the tasks, so this takes two passes.
            batches = list(batches)
            trial = [part for batch in batches for part in score_batch(batch, source, options)]
            common = _common_tasks(trial, source) if trial else None
        parts = [part for batch in batches for part in score_batch(batch, source, options, common)]
    if not parts and source.skipped:
        raise source.skipped[0]
    notes = [*source.notes, *(selection.finish() if selection.models else [])]
    if options.transform:
        notes.append(f"Numeric forecasts and their outcomes are scored after {options.transform}.")
    if not parts:
        if options.where or options.exclude:
            raise InputError(source.path, "--where and --exclude leave none of its forecasts.")
        raise InputError(source.path, "its submissions have no rows.")
    return _assemble(parts, source, options, notes, inputs_of(given, options))


def _check_size_and_names(source: Source) -> None:
    if len(source.models) > _MOST_MODELS:
        raise InputError(source.path, f"it has more than the limit of {_MOST_MODELS:,} models.")
    ids = source.tasks.ids
    results = {MODEL, TYPE, REASON, COMPONENT_SET, "file", "n", *METRICS, *SKILL_COLUMNS}
    if taken := {*results, *metrics_in(ids)}.intersection(ids):
        cause = f"the task id `{min(taken)}` has the name of a result column. Rename it"
        raise InputError(source.path, f"{cause}, or leave it out of a table's --unit.")


def _everything(parts: list[Part]) -> pl.DataFrame:
    return pl.concat((part.forecasts for part in parts), how="diagonal")


def _common_tasks(parts: list[Part], source: Source) -> pl.DataFrame:
    scored = _everything(parts).filter(pl.col(REASON).is_null())
    task, group = [TYPE, *source.tasks.ids], [TYPE, *source.tasks.target_ids]
    has_all = pl.len().over(task) == pl.col(MODEL).n_unique().over(group)
    return scored.filter(has_all).select(task).unique()


def _assemble(
    parts: list[Part], source: Source, options: Options, notes: list[str], inputs: list[Path]
) -> ScoredHub:
    tasks, everything = source.tasks, _everything(parts)
    unit = [MODEL, TYPE, *tasks.ids]
    scored, left = everything.filter(pl.col(REASON).is_null()), everything.drop_nulls(REASON)
    if sets := {COMPONENT_SET}.intersection(scored.columns):
        number = pl.col(COMPONENT_SET).rank("dense").over(TYPE, *tasks.ids).cast(pl.Int64)
        scored = scored.with_columns(number)
    reject_counts_for_proportions(everything, source)
    reject_shared_outcomes(scored, source)
    _reject_idle_options(everything, options)
    coverage, events = _calibration(parts, source)
    scores = tasks.plain(scored.select(*unit, *metrics_in(scored.columns), *sets))
    return ScoredHub(
        path=source.path,
        task_ids=tasks.ids,
        target_ids=tasks.target_ids,
        scores=scores.sort(*unit, *sets),
        unscored=tasks.plain(left.select(*unit, pl.col(FILE).alias("file"), REASON)).sort(unit),
        cautions=[*cautions(scored, source, options), *source.cautions],
        date_id=tasks.date_id,
        horizon_id=tasks.horizon_id,
        horizon_seconds=horizon_seconds(source),
        left_out=source.left_out,
        lists_horizon_0=bool(tasks.horizon_id and tasks.vocabularies[tasks.horizon_id].find("0")),
        coverage=coverage,
        events=events,
        skipped=source.skipped,
        notes=notes,
        inputs=[path.absolute() for path in inputs],
    )


def _reject_idle_options(everything: pl.DataFrame, options: Options) -> None:
    if options.joint_across and not (everything[TYPE] == JOINT).any():
        cause = (
            "no samples with outcomes differ in just these columns. Name all that vary in a draw."
        )
        raise InputError("--joint-across", cause)
    reasons = everything.filter(pl.col(TYPE) == "quantile")[REASON]
    if (
        options.levels
        and not reasons.has_nulls()
        and (reasons.is_empty() or LACKS_LEVEL in reasons)
    ):
        raise InputError("--levels", "no quantile forecast with an outcome has all of them.")


def _calibration(parts: list[Part], source: Source) -> tuple[pl.DataFrame, pl.DataFrame]:
    keys = [MODEL, TYPE, *source.tasks.target_ids]
    schema = {
        **dict.fromkeys(keys, pl.Categorical),
        POINTS: pl.Float64,
        HITS: pl.Int64,
        "n": pl.Int64,
    }
    counts = [part.calibration for part in parts if part.calibration is not None]
    totals = pl.concat([pl.DataFrame(schema=schema), *counts]).group_by(*keys, POINTS).sum()
    totals = source.tasks.plain(totals).sort(*keys, POINTS)
    has_levels = pl.col(TYPE).is_in(["quantile", "sample"])
    return (
        totals.filter(has_levels).rename({POINTS: "level", HITS: "below"}),
        totals.filter(~has_levels).rename({POINTS: "probability", HITS: "happened"}),
    )
