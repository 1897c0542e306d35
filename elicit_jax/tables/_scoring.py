"""A hub folder to one row of scores for each forecast."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from ._errors import FILE, InputError
from ._metrics import METRICS
from ._oracle import OUTCOME, Oracle, read_oracle
from ._output_types import REASON, SCORERS, unscored
from ._rows import LEVEL, TYPE, TYPE_ID
from ._submissions import VALUE, find_submissions, read_forecasts
from ._tasks import Tasks, read_tasks

MODEL = "model"
_DATE_IDS = ("forecast_date", "reference_date", "origin_date", "date", "target_end_date")
_NO_OUTCOME = "no outcome in the oracle output"
_CROSSES, _COUNT, _UNLISTED = "__crosses", "__count", "__unlisted"


@dataclasses.dataclass(frozen=True)
class ScoredHub:
    """Every forecast of a hub, either scored or with the reason why not."""

    path: Path
    task_ids: list[str]
    target_ids: list[str]
    scores: pl.DataFrame
    """One row for each forecast: `model`, `output_type`, the task ids and the scores that apply."""
    unscored: pl.DataFrame
    """One row for each forecast: `model`, `output_type`, the task ids, `file` and `reason`."""
    cautions: list[str]
    """What may make the scores less comparable, and files that were not read."""
    date_id: str | None
    """The task id that dates a forecast. Its values are ISO dates, as text."""
    horizon_id: str | None
    coverage: pl.DataFrame
    """`model`, `output_type`, the target ids, `level`, `below` and `n`."""
    events: pl.DataFrame
    """`model`, `output_type`, the target ids, `probability`, `happened` and `n`."""

    def account(self) -> list[str]:
        """Sentences that count what was scored, what was not and why, and give the cautions."""
        lines = [
            f"Scored {self.scores.height:,} forecasts, left {self.unscored.height:,} unscored."
        ]
        keys = [REASON, TYPE, *self.target_ids]
        for (reason, kind, *target), group in self.unscored.sort(keys).group_by(
            keys, maintain_order=True
        ):
            of = f" of {' '.join(map(str, target))}" if target else ""
            place = _place(group["file"]) if reason != _NO_OUTCOME and kind in SCORERS else ""
            lines.append(f"  {group.height:,} {kind}{of}: {reason}{place}")
        return lines + self.cautions


def _place(files: pl.Series) -> str:
    others = files.n_unique() - 1
    return f" (in {files[0]}{f' and {others} more' if others else ''})"


def score_forecasts(path: str | os.PathLike[str]) -> ScoredHub:
    """Score each quantile, sample and pmf forecast of a hubverse folder against its oracle output.

    Raises `InputError` for a missing or broken file.
    """
    hub = Path(path)
    if not hub.is_dir():
        cause = "not a hub folder" if hub.exists() else "there is no such folder"
        raise InputError(hub, f"{cause}. Give the one that holds hub-config and model-output.")
    config = hub / "hub-config" / "tasks.json"
    tasks = read_tasks(config)
    if taken := {MODEL, REASON, "file", "n", *METRICS}.intersection(tasks.ids):
        raise InputError(config, f"the task id `{min(taken)}` has the name of a result column.")
    by_model, strays = find_submissions(hub)
    oracle = read_oracle(hub, tasks)

    parts, entries = [], []
    cautions = [
        f"Not read, being no CSV, Parquet or Arrow file in a model's folder: {p}" for p in strays
    ]
    for model, files in by_model.items():
        forecasts = read_forecasts(files, tasks).with_columns(_unlisted(tasks))
        used = set(forecasts[FILE].unique())
        cautions += [
            f"No forecasts of its own in {file}" for file in files if str(file) not in used
        ]
        for part in _score_model(forecasts, tasks, oracle):
            parts.append(_without_lists(part).with_columns(pl.lit(model).alias(MODEL)))
            entries.append(_entries(part.with_columns(pl.lit(model).alias(MODEL)), tasks))
    if not parts:
        raise InputError(hub, "its submissions have no rows.")
    everything = pl.concat(parts, how="diagonal")
    unit = [MODEL, TYPE, *tasks.ids]
    scored = everything.filter(pl.col(REASON).is_null())
    _reject_shared_outcomes(scored, tasks, oracle)
    left = everything.drop_nulls(REASON).select(*unit, pl.col(FILE).alias("file"), REASON)
    keys, every_entry = [MODEL, TYPE, *tasks.target_ids], pl.concat(entries)
    return ScoredHub(
        path=hub,
        task_ids=tasks.ids,
        target_ids=tasks.target_ids,
        scores=scored.select(*unit, *(name for name in METRICS if name in scored.columns)).sort(
            unit
        ),
        unscored=left.sort(unit),
        cautions=[*_cautions(scored, tasks), *cautions],
        date_id=next((name for name in _DATE_IDS if name in tasks.ids), None),
        horizon_id="horizon" if "horizon" in tasks.ids else None,
        coverage=every_entry.filter(pl.col(TYPE) != "pmf")
        .group_by(*keys, "level")
        .agg(below=pl.col("hit").sum(), n=pl.len())
        .sort(*keys, "level"),
        events=every_entry.filter(pl.col(TYPE) == "pmf")
        .group_by(*keys, probability="level")
        .agg(happened=pl.col("hit").sum(), n=pl.len())
        .sort(*keys, "probability"),
    )


def _entries(part: pl.DataFrame, tasks: Tasks) -> pl.DataFrame:
    keys = [MODEL, TYPE, *tasks.target_ids]
    if REASON in part.columns or part.is_empty():
        return part.clear().select(*keys, level=pl.lit(0.0), hit=pl.lit(True))
    if part[TYPE][0] == "sample":
        deciles = [tenth / 10 for tenth in range(1, 10)]
        values = pl.concat_list(pl.col(VALUE).list.agg(pl.element().quantile(q)) for q in deciles)
        part = part.with_columns(values.alias(VALUE), pl.lit(deciles).alias(LEVEL))
    if part[TYPE][0] == "pmf":
        happened = pl.col(TYPE_ID) == pl.col(OUTCOME)
        return part.explode(VALUE, TYPE_ID).select(
            *keys, level=pl.col(VALUE).round(3), hit=happened
        )
    below = pl.col(OUTCOME) <= pl.col(VALUE)
    return part.explode(VALUE, LEVEL).select(*keys, level=LEVEL, hit=below)


def _score_model(forecasts: pl.DataFrame, tasks: Tasks, oracle: Oracle) -> Iterator[pl.DataFrame]:
    for (output_type,), group in forecasts.partition_by(TYPE, as_dict=True).items():
        if output_type not in SCORERS:
            yield unscored(group, "only quantile, sample and pmf forecasts are scored")
            continue
        group = oracle.attach(group, output_type)
        has_outcome = pl.col(OUTCOME).is_not_null()
        is_whole = _is_whole(group)
        yield group.filter(~has_outcome).with_columns(
            pl.coalesce(_UNLISTED, pl.lit(_NO_OUTCOME)).alias(REASON)
        )
        yield unscored(group.filter(has_outcome, ~is_whole), "a missing or infinite value")
        yield from SCORERS[output_type](group.filter(has_outcome, is_whole), tasks)


def _is_whole(forecasts: pl.DataFrame) -> pl.Series:
    """Only the quantiles at levels 0 and 1 may be infinite."""
    entries = forecasts.select(VALUE, LEVEL).with_row_index().explode(VALUE, LEVEL)
    at_its_end = pl.col(LEVEL) == (pl.col(VALUE) > 0).cast(pl.Float64)
    usable = (pl.col(VALUE).is_finite() | at_its_end).fill_null(False)
    return entries.group_by("index", maintain_order=True).agg(usable.all())[VALUE]


def _unlisted(tasks: Tasks) -> pl.Expr:
    return pl.coalesce(
        pl.when(vocabulary.lacks(name)).then(pl.lit(f"a `{name}` that tasks.json does not list"))
        for name, vocabulary in tasks.vocabularies.items()
    ).alias(_UNLISTED)


def _reject_shared_outcomes(scored: pl.DataFrame, tasks: Tasks, oracle: Oracle) -> None:
    kinds = scored.group_by(pl.col(TYPE) == "pmf")
    for name in set(tasks.target_ids) - set(oracle.ids):
        if any(group[name].n_unique() > 1 for _, group in kinds):
            cause = f"there is no column `{name}`, so several targets would get the same outcomes."
            raise InputError(oracle.path, cause)


def _without_lists(forecasts: pl.DataFrame) -> pl.DataFrame:
    """Keep only what the cautions need, so that memory holds one model's values at a time."""
    crosses = (pl.col(TYPE) == "quantile") & (pl.col(VALUE) != pl.col(VALUE).list.sort())
    summary = {_CROSSES: crosses, _COUNT: pl.col(VALUE).list.len(), LEVEL: pl.col(LEVEL).hash()}
    return forecasts.with_columns(**summary).drop(VALUE, TYPE_ID, OUTCOME, strict=False)


def _cautions(scored: pl.DataFrame, tasks: Tasks) -> Iterator[str]:
    unlisted = scored.drop_nulls(_UNLISTED).sort(_UNLISTED, FILE)
    for (fault,), group in unlisted.group_by(_UNLISTED, maintain_order=True):
        count = f"{group.height:,}{_place(group[FILE])}"
        yield f"Forecasts scored as tasks of their own, with {fault}: {count}."
    if crossing := scored[_CROSSES].sum():
        yield f"Forecasts with crossing quantiles, scored as given: {crossing:,}."
    keys = [TYPE, *tasks.target_ids]
    for (kind, *target), group in scored.sort(keys).group_by(keys, maintain_order=True):
        which = f"The {kind} forecasts" + (f" of {' '.join(map(str, target))}" if target else "")
        if kind == "quantile" and (sets := group[LEVEL].n_unique()) > 1:
            yield f"{which} have {sets} different sets of levels, and WIS depends on the set."
        if kind == "sample" and group[_COUNT].n_unique() > 1:
            counts = f"{group[_COUNT].min()} to {group[_COUNT].max()}"
            yield f"{which} have {counts} samples, and CRPS favours those with more."
