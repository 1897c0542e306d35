"""The energy, variogram and kernel scores."""

import functools
import math
import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array

from .. import kernels
from ..forecasts import Data, Ensemble, Samples, VectorEnsemble, shape_of
from ..numerics import over_batch
from ._estimators import spread_factor
from ._weighting import (
    PairScore,
    PointFunction,
    as_option,
    pair_formula,
    score_weighted,
)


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
        pair_weights = _checked(pair_weights, "pair_weights", "finite and not negative", _is_weight)
    score = _Variogram(float(order), pair_weights)
    call = (_VARIOGRAM, score, forecast, outcome, where, estimator, nan_policy, centre)
    return score_weighted(*call, chain=chain, outcome_weight=outcome_weight, rescale=rescale)


def kernel_score(
    forecast: Ensemble | VectorEnsemble,
    outcome: Data,
    *,
    bandwidth: Data | None = None,
    kernel: Callable[[Array, Array], Array] | None = None,
    estimator: str | float = "ecdf",
    nan_policy: str = "propagate",
    chain: PointFunction | None = None,
    outcome_weight: PointFunction | None = None,
    rescale: PointFunction | None = None,
    centre: Data | None = None,
    where: Data | None = None,
) -> Data:
    """`E k(X, X') / 2 + k(y, y) / 2 - E k(X, y)`: half the squared MMD, 0 for a perfect forecast.

    **Arguments:**

    - `forecast`, `outcome`: an `Ensemble` with outcomes `[*batch]`, or a `VectorEnsemble` with
      outcomes `[*batch, d]`.
    - `bandwidth`: of the Gaussian kernel `exp(-‖(a - b) / bandwidth‖² / 2)`. A positive number, or
      one for each coordinate; 1 by default.
    - `kernel`: a JAX function of two points, in place of the Gaussian. It may be a similarity
      (positive definite) or a distance (conditionally negative definite), whose sign is turned.
    - The other options are those of `crps`. With the Gaussian kernel and no `centre`, `rescale`
      scores with the kernel `v(a) k(a, b) v(b)`.

    **Reference:** Gneiting and Raftery (2007).
    """
    if kernel is None:
        bandwidth = 1.0 if bandwidth is None else bandwidth
        score = _Gaussian(_checked(bandwidth, "bandwidth", "finite and positive", _is_bandwidth))
    elif bandwidth is not None or not callable(kernel):
        raise TypeError("Give a `bandwidth`, or a function of two points as `kernel`, not both.")
    else:
        score = _OwnKernel(kernel)
    call = (_KERNEL, score, forecast, outcome, where, estimator, nan_policy, centre)
    return score_weighted(*call, chain=chain, outcome_weight=outcome_weight, rescale=rescale)


def _is_weight(value: Data) -> Data:
    return (value >= 0) & (value < math.inf)


def _is_bandwidth(value: Data) -> Data:
    return (value > 0) & (value < math.inf)


def _checked(value: Data, name: str, need: str, is_valid: Callable[[Data], Data]) -> Data:
    """An array option. Bad host data raises, and bad JAX data becomes NaN."""
    value = as_option(value, name)
    if isinstance(value, jax.Array):
        return value * jnp.where(is_valid(value).all(), 1, jnp.nan)
    if not (valid := is_valid(value)).all():
        index = tuple(map(int, np.argwhere(~valid)[0]))
        place = f" at index {index}" if index else ""
        raise ValueError(f"`{name}` must be {need}, got {value[index]}{place}.")
    return value


def _as_vectors(
    forecast: Samples, outcome: Array, fairness: float, omit_nan: bool
) -> tuple[Array, Array, Array, Array]:
    """What the kernels take: members, outcome, weights, and the factor on the spread."""
    members, weights = forecast.empirical_law(omit_nan)
    if isinstance(forecast, Ensemble):
        members, outcome = members[..., None], outcome[..., None]
    if forecast.weights is not None:  # 0 times an infinite distance is 0
        members = jnp.where(jnp.isinf(members) & (weights == 0)[..., None], 0, members)
    return members, outcome, weights, spread_factor(weights, fairness)


class _Energy(PairScore):
    def __call__(self, forecast: Any, outcome: Array, fairness: float, omit_nan: bool) -> Array:
        return kernels.energy(*_as_vectors(forecast, outcome, fairness, omit_nan))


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
        arrays = _as_vectors(forecast, outcome, fairness, omit_nan)
        return kernels.variogram(*arrays, pair_weights, self.order, bool(fairness))


class _Gaussian(PairScore):
    bandwidth: Data

    def __call__(self, forecast: Any, outcome: Array, fairness: float, omit_nan: bool) -> Array:
        arrays = _as_vectors(forecast, outcome, fairness, omit_nan)
        return kernels.gaussian(*arrays, self._per_coordinate(arrays[0]))

    def at_origin(self, forecast: Samples) -> Array:
        """`E k(X, X') / 2`: the origin of the kernel's feature space is no point's image."""
        first = forecast.members[(..., 0, *[slice(None)] * forecast.outcome_ndim)]
        members, point, weights, factor = _as_vectors(forecast, first, 0.0, False)
        bandwidth = self._per_coordinate(members)
        distance = functools.partial(kernels.gaussian_distance, bandwidth=bandwidth)
        accuracy = kernels.mean_distance(distance, members, weights, point)
        return 0.5 + kernels.gaussian(members, point, weights, factor, bandwidth) - accuracy

    def _per_coordinate(self, members: Array) -> Array:
        shape = members.shape[-1:]
        if shape_of(self.bandwidth) not in ((), shape):
            raise ValueError(
                f"`bandwidth` must be one number or have shape {shape}, "
                f"got {shape_of(self.bandwidth)}."
            )
        return jnp.broadcast_to(jnp.asarray(self.bandwidth, members.dtype), shape)


class _OwnKernel(PairScore):
    kernel: Callable[[Array, Array], Array]

    def __call__(self, forecast: Any, outcome: Array, fairness: float, omit_nan: bool) -> Array:
        def between(a: Array, b: Array) -> Array:
            return self._distance(a, b) if forecast.outcome_ndim else self._distance(a[0], b[0])

        def distance(a: Array, b: Array) -> Array:
            a, b = a + jnp.zeros_like(b), b + jnp.zeros_like(a)
            values = over_batch(between, a, b, event_ndims=(1, 1)).astype(a.dtype)
            return jnp.where(jnp.isnan(a).any(-1), jnp.nan, values)  # a comparison would lose it

        arrays = _as_vectors(forecast, outcome, fairness, omit_nan)
        return kernels.pair_score(*arrays, distance=distance)

    def _distance(self, a: Array, b: Array) -> Array:
        """`|k(a, a) / 2 + k(b, b) / 2 - k(a, b)|`, whose sign depends on the kernel alone."""
        coincide = jnp.all(a == b)
        value = self.kernel(a, _moved_where(coincide, b))
        if jnp.shape(value) != ():
            raise ValueError(
                f"`kernel` must map two points to a number, got shape {jnp.shape(value)}."
            )
        gap = (self._diagonal(a) + self._diagonal(b)) / 2 - value
        return jnp.where(coincide, 0, jnp.abs(gap))

    def _diagonal(self, a: Array) -> Array:
        """`k(a, a)`. A kernel with a cusp there, such as a norm, gets the slope 0."""
        fixed = stop_gradient(a)
        value, slope = jax.value_and_grad(lambda x: 1.0 * self.kernel(x, fixed))(fixed)
        at_cusp = ~jnp.isfinite(stop_gradient(slope)).all()
        return jnp.where(at_cusp, stop_gradient(value), self.kernel(a, _moved_where(at_cusp, a)))


def _moved_where(condition: Array, point: Array) -> Array:
    """Another point, so that a branch that is not taken has finite derivatives."""
    return jnp.where(condition, stop_gradient(point + 1 + jnp.abs(point) / 2), point)


_ENERGY = pair_formula("energy_score", VectorEnsemble)
_VARIOGRAM = pair_formula("variogram_score", VectorEnsemble)
_KERNEL = pair_formula("kernel_score", Ensemble, VectorEnsemble)
