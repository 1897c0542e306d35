"""Per-forecast scores to one row for each model."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import polars as pl

from ._columns import MODEL, REASON, TYPE
from ._errors import InputError, SkippedFileWarning
from ._metrics import RANKING, SKILL_COLUMNS, metrics_in, ranking_metric
from ._options import Keywords, Options
from ._result import ScoredHub
from ._scoring import check_baseline, score_quietly
from ._skill import ranking_skill
from ._tasks import find_column
from ._writing import check_destination, write_scores
from .layouts import inputs_of

_TASK, _METRIC, _SCORE, _SKILL = "__task", "__metric", "__score", "__skill"


def score(
    path: Any,
    *,
    baseline: str | None = None,
    by: str | Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[Keywords],
) -> pl.DataFrame:
    """The `leaderboard` of a hubverse folder, a table file, or a Polars or pandas frame.

    A warning counts what was left unscored, and names skipped files. `out` is a CSV or Parquet file
    for the score of each forecast. The other options are those of `score_forecasts`.
    """
    reading = Options(**options)
    if out is not None:
        check_destination(out, inputs_of(path, reading))
    scored = score_quietly(path, reading, baseline)
    board = leaderboard(scored, baseline=baseline, by=by)
    if out is not None:
        write_scores(scored.scores, out)
    unscaled = why_unscaled(board, baseline)
    if scored.unscored.height or scored.cautions or scored.skipped or unscaled:
        category = SkippedFileWarning if scored.skipped else UserWarning
        warnings.warn("\n".join([*scored.account(), *unscaled]), category, stacklevel=2)
    return board


def leaderboard(
    hub: ScoredHub, *, baseline: str | None = None, by: str | Sequence[str] = ()
) -> pl.DataFrame:
    """The mean scores of each model, output type and target, best first.

    **Arguments:**

    - `baseline`: a model, by whose relative skill the others' is divided for `scaled_relative_*`.
    - `by`: task ids that split the rows further.

    **Returns:** the keys, the number of forecasts `n`, the means, and the relative skill in each
    group's main score, such as `relative_wis`, which ranks the rows. A mean is null unless every
    forecast in the row has that score. A scaled skill is null where the baseline's skill is 0.
    """
    _check(hub, baseline)
    columns = [MODEL, TYPE, *hub.task_ids]
    by = [find_column(name, columns, "--by") for name in ([by] if isinstance(by, str) else by)]
    keys = [name for name in dict.fromkeys([TYPE, *hub.target_ids, *by]) if name != MODEL]
    means = [
        pl.when(pl.col(name).null_count() == 0).then(pl.col(name).mean())
        for name in metrics_in(hub.scores.columns)
    ]
    board = hub.scores.group_by(MODEL, *keys).agg(pl.len().alias("n"), *means)
    board = board.with_columns(ranking_metric(board.columns).over(keys).alias(_METRIC))
    ranked_by = [name for name in RANKING if name in board[_METRIC]]
    main = pl.coalesce(pl.when(pl.col(_METRIC) == name).then(name) for name in ranked_by)
    scores = hub.scores.join(board.select(*keys, _METRIC).unique(), on=keys, nulls_equal=True)
    skills = _relative_skills(scores.with_columns(main.alias(_SCORE)), keys, hub.task_key)
    board = board.join(skills, on=[MODEL, *keys], how="left", nulls_equal=True)
    board = board.with_columns(pl.col(_SKILL).fill_null(1.0))
    for name in ranked_by:
        skill = pl.when(pl.col(_METRIC) == name).then(_SKILL)
        board = board.with_columns(skill.alias(f"relative_{name}"))
        if baseline is not None and baseline in board.filter(pl.col(_METRIC) == name)[MODEL]:
            reference = skill.filter(pl.col(MODEL) == baseline).first().over(keys).replace(0, None)
            board = board.with_columns((skill / reference).alias(f"scaled_relative_{name}"))
    # Text that spells numbers is in their order.
    order = [e for k in keys for e in (pl.col(k).cast(pl.Float64, strict=False), pl.col(k))]
    return board.sort(*order, _SKILL, main, MODEL, nulls_last=True).drop(_METRIC, _SKILL)


def why_unscaled(board: pl.DataFrame, baseline: str | None) -> list[str]:
    """A sentence if the baseline has a relative skill of 0 in some groups of this leaderboard."""
    is_zero = pl.any_horizontal(pl.col(name) == 0 for name in SKILL_COLUMNS if name in board)
    if baseline is None or not (count := board.filter(is_zero, pl.col(MODEL) == baseline).height):
        return []
    return [f"Groups with no scaled skill, since the baseline scores 0 in them: {count:,}."]


def _check(hub: ScoredHub, baseline: str | None) -> None:
    skipped = f" Skipped {hub.skipped[0]}" if hub.skipped else ""
    if hub.scores.is_empty():
        reasons = "; ".join(hub.unscored[REASON].unique().sort())
        notes = "".join(f" {note}" for note in hub.notes)
        raise InputError(
            hub.path, f"none of its forecasts can be scored: {reasons}.{notes}{skipped}"
        )
    check_baseline(baseline, sorted(hub.scores[MODEL].unique()), hub.path, skipped)


def _relative_skills(scores: pl.DataFrame, keys: list[str], task_key: list[str]) -> pl.DataFrame:
    """Within each group of `keys`, for each model that shares a task with another."""
    task = list(dict.fromkeys([*keys, *task_key]))
    numbered = scores.with_row_index(_TASK).with_columns(pl.col(_TASK).first().over(task))
    # A task of one model changes no ratio, and many of them would make the table huge.
    shared = numbered.filter(pl.col(_TASK).is_duplicated())
    # Rounding, or probabilities that sum to a little over 1, can take a score just below 0.
    cells = shared.group_by(MODEL, *keys).agg(_TASK, pl.col(_SCORE).clip(0)).sort(*keys, MODEL)
    skills = []
    for _, group in cells.group_by(keys, maintain_order=True):
        tasks, column = np.unique(group[_TASK].explode().to_numpy(), return_inverse=True)
        model = np.arange(group.height).repeat(group[_TASK].list.len().to_numpy())
        table = np.full((group.height, len(tasks)), np.nan)
        table[model, column] = group[_SCORE].explode().to_numpy()
        skills.extend(ranking_skill(table))
    return cells.select(MODEL, *keys).with_columns(pl.Series(_SKILL, skills, dtype=pl.Float64))
