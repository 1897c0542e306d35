"""Means of scores, under the rules that the scores follow."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..forecasts import Data, as_data, axes_of, check_labels, common_batch_shape, for_jax, shape_of
from ._call import as_mask, is_host_call
from ._precision import precision_of

Axis = int | tuple[int, ...] | None


def average(
    scores: Data, weights: Data | None = None, where: Data | None = None, axis: Axis = None
) -> Data:
    """The mean of the scores: `sum(w * s) / sum(w)` over the cases that `where` keeps.

    **Arguments:**

    - `scores`: any shape.
    - `weights`: non-negative and finite; they broadcast against the scores from the last axis.
      A case of weight 0 does not count, even if NaN.
    - `where`: a boolean mask. Masked cases do not count, even if NaN. To train on data with NaN in
      it, give the score the same mask, or its own gradient is NaN.
    - `axis`: the axes to average over; all by default.

    **Returns:** the means. A NaN score that counts gives NaN, and so does an empty set.
    Host data is summed in float64.
    """
    check_labels(scores=scores, weights=weights, where=where)
    is_bare, scores = not axes_of(scores, "scores"), as_data(scores, "scores")
    if is_bare:
        _check_one_axis_fits(shape_of(scores), weights=weights, where=where)
    weights = None if weights is None else as_data(weights, "weights")
    where = None if where is None else as_mask(where)
    given = {"scores": scores, "weights": weights, "where": where}
    common_batch_shape({name: shape_of(a) for name, a in given.items() if a is not None})
    axis = tuple(axis) if isinstance(axis, list) else axis
    if not is_host_call(given):
        return _jax_average(*jax.tree.map(for_jax, (scores, weights, where)), axis)

    if weights is not None:
        bad = is_bad_weight(np.asarray(weights)) & (True if where is None else where)
        if bad.any():
            index = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
            own = tuple(np.mod(index[bad.ndim - np.ndim(weights) :], np.shape(weights)).astype(int))
            raise ValueError(
                f"`weights` must be finite and not negative, got {np.asarray(weights)[own]} "
                f"at index {', '.join(map(str, own)) or '()'}."
            )
    with jax.enable_x64(True), np.errstate(all="ignore"):
        mean = _mean(np, np.asarray(scores), weights, where, axis, np.float64)
        return mean.astype(precision_of((scores, weights)))


def _check_one_axis_fits(shape: tuple[int, ...], **per_case: Any) -> None:
    """Scores have no labels, so on a square grid weights by latitude could fall on longitude."""
    for name, value in per_case.items():
        match axes_of(value, name):
            case [axis] if axis.dimension and axis.size > 1 and shape[-2:] == (axis.size,) * 2:
                raise ValueError(
                    f"`{name}` runs along {axis.dimension!r}, which could be either of the last "
                    f"two axes of the scores {shape}. Pass `.values[:, None]` for the first of "
                    "them or `.values` for the second, or use `ej.xarray.mean`."
                )


@functools.partial(jax.jit, static_argnums=3)
def _jax_average(scores: Data, weights: Data | None, where: Data | None, axis: Axis) -> Data:
    dtype = precision_of((scores, weights))
    if weights is not None:
        weights = weights.astype(dtype) * jnp.where(is_bad_weight(weights), jnp.nan, 1)
    return _mean(jnp, scores.astype(dtype), weights, where, axis, dtype)


def is_bad_weight(weights: Data) -> Data:
    return (weights < 0) | (weights == np.inf)


def weighted(scores: Data, weights: Data, xp: Any = np) -> Data:
    """The terms of every weighted sum. A case of weight 0 does not count, even if NaN."""
    return weights * xp.where((weights == 0) & ~xp.isfinite(scores), 0, scores)


def _mean(xp: Any, scores: Data, weights: Any, where: Any, axis: Axis, dtype: Any) -> Data:
    if weights is None and where is None:
        total = xp.sum(scores, axis, dtype)
        return total / (scores.size // max(total.size, 1))
    weights = xp.asarray(1 if weights is None else weights, dtype)
    if where is not None:
        scores, weights = xp.where(where, scores, 0), xp.where(where, weights, 0)
    terms = weighted(scores, weights, xp)
    return xp.sum(terms, axis, dtype) / xp.sum(xp.broadcast_to(weights, terms.shape), axis, dtype)
