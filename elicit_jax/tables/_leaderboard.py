"""Per-forecast scores to one row for each model."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import polars as pl

from ..compare import relative_skill
from ._columns import MODEL, REASON, TYPE
from ._errors import InputError, SkippedFileWarning, some_of
from ._metrics import RANKING, metrics_in
from ._options import Keywords, Options
from ._result import ScoredHub
from ._scoring import score_quietly
from ._tasks import find_column
from ._writing import check_destination, write_scores

_TASK = "__task"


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
    if out is not None:
        check_destination(out, path, options.get("truth"))
    scored = score_quietly(path, Options(**options))
    board = leaderboard(scored, baseline=baseline, by=by)
    if out is not None:
        write_scores(scored.scores, out)
    if scored.unscored.height or scored.cautions or scored.skipped:
        category = SkippedFileWarning if scored.skipped else UserWarning
        warnings.warn("\n".join(scored.account()), category, stacklevel=2)
    return board


def leaderboard(
    hub: ScoredHub, *, baseline: str | None = None, by: str | Sequence[str] = ()
) -> pl.DataFrame:
    """The mean scores of each model, output type and target, best first.

    **Arguments:**

    - `baseline`: a model, by whose `relative_wis` the others' is divided for `scaled_relative_wis`.
    - `by`: task ids that split the rows further.

    **Returns:** the keys, the number of forecasts `n`, and the means. A mean is null unless every
    forecast in the row has that score.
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
    if "wis" in board.columns:
        skill = _relative_wis(hub.scores.drop_nulls("wis"), keys, hub.task_ids, baseline)
        board = board.join(skill, on=[MODEL, *keys], how="left", nulls_equal=True)
    ranking = [name for name in ("relative_wis", *RANKING) if name in board.columns]
    # Text that spells numbers is in their order.
    order = [e for k in keys for e in (pl.col(k).cast(pl.Float64, strict=False), pl.col(k))]
    return board.sort(*order, *ranking, MODEL, nulls_last=True)


def _check(hub: ScoredHub, baseline: str | None) -> None:
    skipped = f" Skipped {hub.skipped[0]}" if hub.skipped else ""
    if hub.scores.is_empty():
        reasons = "; ".join(hub.unscored[REASON].unique().sort())
        notes = "".join(f" {note}" for note in hub.notes)
        raise InputError(
            hub.path, f"none of its forecasts can be scored: {reasons}.{notes}{skipped}"
        )
    models = sorted(hub.scores[MODEL].unique())
    if baseline is not None and baseline not in models:
        cause = f"the baseline {baseline!r} is not among the models with scores"
        raise InputError(hub.path, f"{cause}: {some_of(models, 100)}.{skipped}")


def _relative_wis(
    scores: pl.DataFrame, keys: list[str], task_ids: list[str], baseline: str | None
) -> pl.DataFrame:
    """For each model within each group of `keys`."""
    numbered = scores.with_row_index(_TASK).with_columns(pl.col(_TASK).first().over(task_ids))
    cells = numbered.group_by(MODEL, *keys).agg(_TASK, "wis").sort(*keys, MODEL)
    skills = []
    for _, group in cells.group_by(keys, maintain_order=True):
        tasks, task = np.unique(group[_TASK].explode().to_numpy(), return_inverse=True)
        model = np.arange(group.height).repeat(group[_TASK].list.len().to_numpy())
        table = np.full((group.height, len(tasks)), np.nan)
        table[model, task] = group["wis"].explode().to_numpy()
        skills.extend(relative_skill(table))
    board = cells.select(MODEL, *keys, relative_wis=pl.Series(skills, dtype=pl.Float64))
    if baseline is None or baseline not in board[MODEL]:
        return board
    skill = pl.col("relative_wis")
    reference = skill.filter(pl.col(MODEL) == baseline).first().over(keys)
    return board.with_columns(scaled_relative_wis=skill / reference)
