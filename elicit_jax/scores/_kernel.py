"""The kernel score, with the Gaussian kernel or a user's own."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array

from .. import kernels
from ..forecasts import Data, Ensemble, Samples, VectorEnsemble, check_labels, shape_of
from ..numerics import over_batch
from ._empirical import as_vectors
from ._weighting import PairScore, PointFunction, checked_option, pair_formula, score_weighted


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
        check_labels(forecast=forecast, outcome=outcome, bandwidth=bandwidth)
        bandwidth = 1.0 if bandwidth is None else bandwidth
        score = _Gaussian(
            checked_option(bandwidth, "bandwidth", "finite and positive", _is_bandwidth)
        )
    elif bandwidth is not None or not callable(kernel):
        raise TypeError("Give a `bandwidth`, or a function of two points as `kernel`, not both.")
    else:
        score = _OwnKernel(kernel)
    call = (_KERNEL, score, forecast, outcome, where, estimator, nan_policy, centre)
    return score_weighted(*call, chain=chain, outcome_weight=outcome_weight, rescale=rescale)


def _is_bandwidth(value: Data) -> Data:
    return (value > 0) & (value < math.inf)


class _Gaussian(PairScore):
    bandwidth: Data

    def __call__(self, forecast: Any, outcome: Array, fairness: float, omit_nan: bool) -> Array:
        arrays = as_vectors(forecast, outcome, fairness, omit_nan)
        return kernels.gaussian(*arrays, self._per_coordinate(arrays[0]))

    def at_origin(self, forecast: Samples) -> Array:
        """`E k(X, X') / 2`: the origin of the kernel's feature space is no point's image."""
        first = forecast.members[(..., 0, *[slice(None)] * forecast.outcome_ndim)]
        members, point, weights, factor = as_vectors(forecast, first, 0.0, False)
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

        arrays = as_vectors(forecast, outcome, fairness, omit_nan)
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


_KERNEL = pair_formula("kernel_score", Ensemble, VectorEnsemble)
