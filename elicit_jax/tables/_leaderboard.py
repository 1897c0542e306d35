"""Per-forecast scores to one row for each model."""

import os
import warnings
from collections.abc import Sequence

import numpy as np
import polars as pl

from ..compare import relative_skill
from ._errors import InputError
from ._metrics import METRICS
from ._rows import TYPE
from ._scoring import MODEL, ScoredHub, score_forecasts

_RANKED_BY = ("relative_wis", "wis", "crps", "rps", "log_score")


def score(
    path: str | os.PathLike[str], *, baseline: str | None = None, by: str | Sequence[str] = ()
) -> pl.DataFrame:
    """The `leaderboard` of a hub folder, with a warning that counts what was left unscored."""
    hub = score_forecasts(path)
    board = leaderboard(hub, baseline=baseline, by=by)
    if hub.unscored.height or hub.cautions:
        warnings.warn("\n".join(hub.account()), stacklevel=2)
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
    by = [by] if isinstance(by, str) else list(by)
    _check(hub, baseline, [name for name in by if name not in (MODEL, TYPE)])
    keys = [name for name in dict.fromkeys([TYPE, *hub.target_ids, *by]) if name != MODEL]
    means = [
        pl.when(pl.col(name).null_count() == 0).then(pl.col(name).mean())
        for name in METRICS
        if name in hub.scores.columns
    ]
    boards = []
    for _, group in hub.scores.group_by(keys):
        board = group.group_by(MODEL, *keys).agg(pl.len().alias("n"), *means).sort(MODEL)
        if group[TYPE][0] == "quantile":
            board = board.with_columns(_relative_wis(group, hub.task_ids, baseline))
        boards.append(board)
    board = pl.concat(boards, how="diagonal")
    ranking = [name for name in _RANKED_BY if name in board.columns]
    return board.sort(*keys, *ranking, MODEL, nulls_last=True)


def _check(hub: ScoredHub, baseline: str | None, by: list[str]) -> None:
    if hub.scores.is_empty():
        reasons = "; ".join(hub.unscored["reason"].unique().sort())
        raise InputError(hub.path, f"none of its forecasts can be scored: {reasons}.")
    models = sorted(hub.scores[MODEL].unique())
    if baseline is not None and baseline not in models:
        cause = (
            f"the baseline {baseline!r} is not among the models with scores: {', '.join(models)}."
        )
        raise InputError(hub.path, cause)
    if unknown := [name for name in by if name not in hub.task_ids]:
        cause = f"cannot split by {unknown[0]!r}. The task ids are {', '.join(hub.task_ids)}."
        raise InputError(hub.path, cause)


def _relative_wis(
    group: pl.DataFrame, task_ids: list[str], baseline: str | None
) -> list[pl.Series]:
    """For the group's models in alphabetical order."""
    models = group[MODEL].unique().sort().to_list()
    model, task = (
        group.select(pl.col(MODEL).rank("dense") - 1, pl.struct(task_ids).rank("dense") - 1)
        .to_numpy()
        .T
    )
    table = np.full((len(models), task.max() + 1), np.nan)
    table[model, task] = group["wis"].to_numpy()
    skill = pl.Series("relative_wis", relative_skill(table))
    if baseline not in models:
        return [skill]
    return [skill, (skill / skill[models.index(baseline)]).alias("scaled_relative_wis")]
