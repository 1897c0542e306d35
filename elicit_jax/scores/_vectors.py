"""The energy and variogram scores."""

import math
import numbers
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from .. import kernels
from ..forecasts import Data, VectorEnsemble, axes_of, common_axes, pair_axes, shape_of
from ._empirical import as_vectors
from ._weighting import PairScore, PointFunction, checked_option, pair_formula, score_weighted


def energy_score(
    forecast: VectorEnsemble,
    outcome: Data,
    *,
    estimator: str | float = "ecdf",
    nan_policy: str = "propagate",
    chain: PointFunction | None = None,
    outcome_weight: PointFunction | None = None,
    rescale: PointFunction | None = None,
    centre: Data | None = None,
    where: Data | None = None,
) -> Data:
    """`E‖X - y‖ - E‖X - X'‖ / 2`, for members `[*batch, m, d]` and outcomes `[*batch, d]`.

    The options are those of `crps`, with vectors `[d]` for points. A distance has slope 0 where its
    two points coincide.

    **Reference:** Gneiting and Raftery (2007).
    """
    call = (_ENERGY, _Energy(), forecast, outcome, where, estimator, nan_policy, centre)
    return score_weighted(*call, chain=chain, outcome_weight=outcome_weight, rescale=rescale)


def variogram_score(
    forecast: VectorEnsemble,
    outcome: Data,
    *,
    order: float = 0.5,
    pair_weights: Data | None = None,
    estimator: str | float = "ecdf",
    nan_policy: str = "propagate",
    chain: PointFunction | None = None,
    outcome_weight: PointFunction | None = None,
    rescale: PointFunction | None = None,
    centre: Data | None = None,
    where: Data | None = None,
) -> Data:
    """`Σ_ab h_ab (E|X_a - X_b|^order - |y_a - y_b|^order)²`, over all ordered pairs of coordinates.

    **Arguments:**

    - `forecast`, `outcome`: members `[*batch, m, d]` and outcomes `[*batch, d]`.
    - `order`: a positive Python number.
    - `pair_weights`: `h`, non-negative, of shape `[d, d]`. All 1 by default.
    - The other options are those of `crps`. The fair estimator takes from each square the variance
      of the ensemble's mean in it.

    **Reference:** Scheuerer and Hamill (2015).
    """
    if not (isinstance(order, numbers.Real) and 0 < float(order) < math.inf):
        raise ValueError(f"`order` must be a positive Python number, got {order!r}.")
    if pair_weights is not None:
        pairs = pair_axes(pair_weights, "pair_weights")
        common_axes([axes_of(forecast, "forecast"), axes_of(outcome, "outcome"), pairs])
        pair_weights = checked_option(
            pair_weights, "pair_weights", "finite and not negative", _is_weight
        )
    score = _Variogram(float(order), pair_weights)
    call = (_VARIOGRAM, score, forecast, outcome, where, estimator, nan_policy, centre)
    return score_weighted(*call, chain=chain, outcome_weight=outcome_weight, rescale=rescale)


def _is_weight(value: Data) -> Data:
    return (value >= 0) & (value < math.inf)


class _Energy(PairScore):
    def __call__(self, forecast: Any, outcome: Array, fairness: float, omit_nan: bool) -> Array:
        return kernels.energy(*as_vectors(forecast, outcome, fairness, omit_nan))


class _Variogram(PairScore):
    order: float
    pair_weights: Data | None

    def __call__(self, forecast: Any, outcome: Array, fairness: float, omit_nan: bool) -> Array:
        pair_weights, d = self.pair_weights, outcome.shape[-1]
        if pair_weights is not None:
            if shape_of(pair_weights) != (d, d):
                raise ValueError(
                    f"`pair_weights` must have shape {(d, d)}, got {shape_of(pair_weights)}."
                )
            pair_weights = jnp.asarray(pair_weights, outcome.dtype)
        arrays = as_vectors(forecast, outcome, fairness, omit_nan)
        return kernels.variogram(*arrays, pair_weights, self.order, bool(fairness))


_ENERGY = pair_formula("energy_score", VectorEnsemble)
_VARIOGRAM = pair_formula("variogram_score", VectorEnsemble)
