"""Scores as ratios: to a reference's, or to those of models that forecast other tasks."""

from typing import Any

import numpy as np
from jaxtyping import Float

from ..forecasts import Data, common_axes, common_batch_shape
from ._losses import Table, as_rows, as_table, row_axes


def relative_skill(scores: Data, *, baseline: Any = None) -> Float[np.ndarray, " models"]:
    """Each model's geometric mean, over all models, of its score ratio on the tasks they share.

    A model's ratio to itself, 1, counts; pairs that share no task do not. Equal totals, even 0 or
    infinite ones, have the ratio 1. Below 1 is better than the field.

    **Arguments:**

    - `scores`: `[models, tasks]`, or a mapping or data frame of named series. They are not
      negative, and NaN marks a task that a model skipped.
    - `baseline`: the name or row of a model, by whose skill all are divided.

    **Returns:** one value for each model, in their order; NaN for a model without scores.

    **Reference:** Cramer et al. (2022).
    """
    models, table, _ = as_table(scores, "scores")
    _reject_negative(table, "scores")
    if baseline is not None and baseline not in models:
        raise ValueError(f"`baseline` must be one of the models {models}, got {baseline!r}.")
    totals, counts = shared_totals(table)
    with np.errstate(all="ignore"):
        log_ratio = np.where(totals == totals.T, 0, np.log(totals / totals.T))
        skill = np.exp(log_ratio.sum(axis=1) / np.count_nonzero(counts, axis=1))
        return skill if baseline is None else skill / skill[models.index(baseline)]


def shared_totals(
    scores: Table,
) -> tuple[Float[np.ndarray, "models models"], Float[np.ndarray, "models models"]]:
    """At `[i, j]`, model i's total score on the tasks that it shares with j, and their number."""
    present, infinite = (~np.isnan(scores)).astype(float), scores == np.inf
    totals = np.where(np.isfinite(scores), scores, 0) @ present.T
    if infinite.any():
        totals[infinite @ present.T > 0] = np.inf
    return totals, present @ present.T


def skill_score(scores: Data, reference: Data, *, axis: int | tuple[int, ...] | None = -1) -> Any:
    """`1 - mean(scores) / mean(reference)`: 1 is perfect, and 0 no better than the reference.

    **Arguments:**

    - `scores`, `reference`: losses on the same cases, for which 0 is perfect. They broadcast, so
      `[models, cases]` meets `[cases]`. A mapping or a data frame has a series for each model.
    - `axis`: the axes of the cases; `None` for all.

    **Returns:** float64 NumPy; NaN where a loss is, or the reference's mean is 0 or infinite.

    **Reference:** Gneiting and Raftery (2007).
    """
    given = {"scores": scores, "reference": reference}
    common_axes(row_axes(value, name) for name, value in given.items())
    losses = {name: as_rows(value, name) for name, value in given.items()}
    shape = common_batch_shape({name: value.shape for name, value in losses.items()})
    for name, value in losses.items():
        _reject_negative(value, name)
    own, other = (np.broadcast_to(value, shape).sum(axis) for value in losses.values())
    return 1 - own / np.where((other > 0) & (other < np.inf), other, np.nan)


def _reject_negative(scores: np.ndarray, name: str) -> None:
    if (negative := scores < 0).any():
        index = np.unravel_index(negative.argmax(), scores.shape)
        raise ValueError(
            f"`{name}` must not be negative, got {scores[index]} at index "
            f"{', '.join(map(str, index))}. Ratios of such scores mean nothing: use differences."
        )
