"""Scored forecasts as a matrix of models and tasks, for each output type and target."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from ._columns import MODEL
from ._errors import InputError
from ._leaderboard import leaderboard
from ._metrics import metrics_in, ranking_metric
from ._overlap import known_tasks, steps_ahead
from ._result import ScoredHub
from ._skill import ranking_skill
from ._tasks import find_column

_TASK = "__task"


@dataclasses.dataclass(frozen=True)
class Panel:
    """The forecasts that are compared with each other."""

    key: dict[str, Any]
    """The output type, the target, and the task ids that split them further."""
    metric: str
    board: pl.DataFrame
    """The rows of the leaderboard, in order of `skill`."""
    skill: Float[np.ndarray, " models"]
    """Pairwise relative skill, best first."""
    scores: Float[np.ndarray, "models tasks"]
    """NaN where a model skipped a task."""
    tasks: pl.DataFrame
    """The task ids of each column of `scores`, in order of date."""
    date_id: str | None
    starts: Int[np.ndarray, " dates"]
    """The first task of each date. Without a `date_id`, all tasks are of one date."""
    horizon: int

    @property
    def models(self) -> list[str]:
        return self.board[MODEL].to_list()

    def by_date(self, values: np.ndarray) -> np.ndarray:
        """Sums over each date's tasks, which are on the last axis."""
        return np.add.reduceat(values, self.starts, axis=-1, dtype=float)


def in_natural_order(name: str) -> list[pl.Expr]:
    """Sort keys that put `9` before `10`, and `week 9` before `week 10`."""
    text = pl.col(name).cast(pl.String)
    padded = text.str.replace_all(r"\d+", "0" * 12 + "$0").str.replace_all(r"0*(\d{12})", "$1")
    return [text.cast(pl.Float64, strict=False), padded, text]


def panels(
    scored: ScoredHub,
    *,
    baseline: str | None = None,
    by: str | Sequence[str] = (),
    metric: str | None = None,
    date: str | None = None,
) -> Iterator[Panel]:
    """In the leaderboard's order. Groups that lack the `metric` are ranked by their own."""
    board = leaderboard(scored, baseline=baseline, by=by)
    keys = [name for name in board.columns[: board.columns.index("n")] if name != MODEL]
    losses = [name for name in metrics_in(board.columns) if not name.startswith("coverage")]
    if metric is not None and metric not in losses:
        raise InputError("--metric", f"{metric!r} is not among the scores: {', '.join(losses)}.")
    date = scored.date_id if date is None else find_column(date, scored.task_ids, "--date")
    groups = scored.scores.partition_by(keys, as_dict=True)
    known = known_tasks(scored)
    for values, part in board.group_by(keys, maintain_order=True):
        key, group = dict(zip(keys, values, strict=True)), groups[values]
        filled = [name for name in losses if not part[name].has_nulls()]
        chosen = metric if metric in filled else part.select(ranking_metric(losses)).item()
        date_id = date or _only_varying(group, scored)
        horizon = steps_ahead(scored, known, group, date_id) if date_id else 1
        yield _panel(key, str(chosen), part, group, scored.task_key, date_id, horizon)


def _only_varying(group: pl.DataFrame, scored: ScoredHub) -> str | None:
    """A task id that alone tells the tasks apart makes a series of them."""
    varying = [name for name in scored.task_ids if group[name].n_unique() > 1]
    others = [name for name in varying if name != scored.horizon_id]
    return others[0] if len(others) == 1 else None


def _panel(
    key: dict[str, Any],
    metric: str,
    board: pl.DataFrame,
    group: pl.DataFrame,
    task_ids: list[str],
    date_id: str | None,
    horizon: int,
) -> Panel:
    ids = [*key.keys() - task_ids, *task_ids]  # never empty
    tasks = group.select(ids).unique(maintain_order=True)
    starts = np.zeros(1, int)
    if date_id:
        tasks = tasks.sort(in_natural_order(date_id), maintain_order=True)
        starts = tasks[date_id].is_first_distinct().arg_true().to_numpy().astype(int)
    cells = group.select(MODEL, metric, *ids).join(
        tasks.with_row_index(_TASK), on=ids, nulls_equal=True
    )
    row = cells[MODEL].replace_strict(board[MODEL], range(board.height), return_dtype=pl.Int64)
    scores = np.full((board.height, tasks.height), np.nan)
    # Rounding, or probabilities that sum to a little over 1, can take a score just below 0.
    scores[row.to_numpy(), cells[_TASK].to_numpy()] = np.maximum(cells[metric].to_numpy(), 0)
    skill = ranking_skill(scores)
    order = np.lexsort([board[metric].to_numpy(), skill])
    return Panel(
        key, metric, board[order], skill[order], scores[order], tasks, date_id, starts, horizon
    )
