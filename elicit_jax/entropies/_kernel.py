"""Kernel entropies, which score ensembles."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from ..execution import Formula, score_cases
from ..forecasts import ClassForecast, Data, Forecast, Samples, omits_nan
from ..kernels import euclidean_distance
from ..numerics import is_heaviest, tangent_only
from . import _tangent_plane
from ._entropy import Entropy, entropy_loss
from ._pair import Pair, apply_to_pair

Scalar = Float[Array, ""]
Vector = Float[Array, " k"]


def _distance(a: Scalar, b: Scalar) -> Scalar:
    """With slope 0 at 0."""
    return euclidean_distance(a, b) if a.ndim else jnp.sign(a - b) * (a - b)


class Kernel(Entropy):
    """`Φ(p) = ±½ Σ p_i p_j kernel(x_i, x_j)`, for weights `p` on points `x`.

    `kernel` maps two points to a number. It may be a similarity (positive definite, such as
    `exp(-(a - b)**2)`) or a distance (conditionally negative definite, such as `abs(a - b)`): Φ
    takes the sign that makes it convex. The default is `abs(a - b)`, whose loss is the CRPS.

    The points of an ensemble are its members, and for vectors the default gives the energy score.
    Those of classes are `0, ..., k - 1`, where it gives the ranked probability score. The work is
    quadratic in the number of points.

    It scores members `[*batch, m]` or `[*batch, m, d]`, and classes `[*batch, k]`.

    **Reference:** Gneiting and Raftery (2007).
    """

    kernel: Callable[[Scalar, Scalar], Scalar] = _distance
    _derivatives_at_zero: ClassVar[int] = 2

    def __check_init__(self) -> None:
        if not callable(self.kernel):
            raise TypeError(f"`kernel` must be a function of two points, got {self.kernel!r}.")

    def __call__(self, p: Vector, points: Vector | None = None) -> Scalar:
        p = jnp.asarray(p, jnp.result_type(p, float))
        points = jnp.asarray(jnp.arange(len(p)) if points is None else points, p.dtype)

        # One row of the kernel matrix at a time keeps memory linear. The score is one derivative
        # and training takes another, and each would otherwise store every row.
        @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
        @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
        def row(point: Scalar) -> tuple[Scalar, Scalar]:
            values, own = self._row(point, points)
            return jnp.sum(p * values), jnp.sum(own - values)

        means, drops = jax.lax.map(row, points)
        # A similarity is largest on the diagonal. A pair of our own decides if all points coincide.
        a, b = points[0], points[0] + 1 + jnp.abs(points[0])
        spare = jnp.nan_to_num(self._at(a, a) + self._at(b, b) - 2 * self._at(a, b))
        is_distance = jnp.where(drops.sum() == 0, spare, drops.sum()) < 0
        return jnp.where(is_distance, -0.5, 0.5) * jnp.sum(p * means)

    def _at(self, a: Scalar, b: Scalar) -> Scalar:
        return jnp.asarray(self.kernel(a, b), a.dtype)  # an indicator gives booleans

    def _row(self, point: Scalar, points: Vector) -> tuple[Vector, Scalar]:
        """The kernel from `point` to each of the points, and to itself.

        Where points coincide, a kernel may have a cusp, as a root has, or be 0 / 0. Its derivatives
        there come from a pair just apart that moves as one. So the cusp has slope 0, and the rest
        of the kernel and its parameters keep their own.
        """
        fixed, limits = stop_gradient(point), jnp.finfo(points.dtype)
        gap = 2 * limits.eps * jnp.abs(fixed) + limits.tiny**0.25
        own, slope = stop_gradient(jax.value_and_grad(self._at)(fixed, fixed))
        coincides = (points == point).all(range(1, points.ndim))
        at_cusp = coincides & ~(jnp.isfinite(slope).all() & jnp.isfinite(own))
        own = jnp.where(jnp.isnan(own), stop_gradient(self._at(fixed, fixed + gap)), own)
        middle = point / 2 + points / 2
        moves = jnp.expand_dims(at_cusp, range(1, points.ndim))
        pair = jnp.where(moves, middle, point), jnp.where(moves, middle + gap, points)
        values = jax.vmap(self._at)(*pair)
        return jnp.where(at_cusp, own + tangent_only(values), values), own

    def score(
        self,
        forecast: Forecast,
        outcome: Data,
        *,
        nan_policy: str = "propagate",
        where: Data | None = None,
    ) -> Data:
        """As `Entropy.score`, and for ensembles of numbers or vectors too."""
        return score_cases(_SCORE, forecast, outcome, where, self, omits_nan(nan_policy))

    def divergence(
        self, p: Data | Forecast, q: Data | Forecast, *, nan_policy: str = "propagate"
    ) -> Data:
        """As `Entropy.divergence`, and between ensembles of any sizes too.

        It is `Φ(q - p)`: half the squared maximum mean discrepancy, and by default `∫ (F - G)²`.
        """
        omit_nan = omits_nan(nan_policy)
        if isinstance(p, Samples):
            return apply_to_pair(_DIVERGENCE, type(p), p, q, self, omit_nan)
        return super().divergence(p, q)

    def _divergence(self, p: Array, q: Array) -> Array:
        return _tangent_plane.height(q - p, self)  # the derived form cancels for close forecasts


def _weighted_points(forecast: Samples, omit_nan: bool) -> tuple[Array, Array]:
    members, weights = forecast.empirical_law(omit_nan)
    if omit_nan:  # an omitted member sits on another, because the kernel may be undefined at 0
        heaviest = jnp.where(forecast.per_point(is_heaviest(weights)), members, 0)
        other = stop_gradient(heaviest.sum(weights.ndim - 1, keepdims=True))
        members = jnp.where(
            forecast.per_point(forecast.is_missing(forecast.members)), other, members
        )
    return members, weights


def _kernel_divergence(pair: Pair, dummy: Array, entropy: Kernel, omit_nan: bool) -> Array:
    (x, p), (y, q) = _weighted_points(pair.p, omit_nan), _weighted_points(pair.q, omit_nan)
    change, points = jnp.concatenate([-p, q], axis=-1), jnp.concatenate([x, y], axis=p.ndim - 1)
    return _tangent_plane.height_and_slope(entropy, change, points)[0]


def _kernel_loss(forecast: Any, outcome: Array, entropy: Kernel, omit_nan: bool) -> Array:
    if not isinstance(forecast, Samples):
        return entropy_loss(forecast, outcome, entropy)
    members, weights = _weighted_points(forecast, omit_nan)
    # The outcome joins the points with weight 0, so that the gradient has an entry for it.
    axis, first = -1 - forecast.outcome_ndim, (..., *[0] * forecast.outcome_ndim)
    zeros = jnp.zeros_like(weights[..., :1]) + jnp.zeros_like(outcome[first])[..., None]
    both = members, jnp.expand_dims(outcome, axis)
    points = jnp.concatenate([own + forecast.per_point(zeros) for own in both], axis)
    p = jnp.concatenate([weights + zeros, zeros], axis=-1)
    height, slope = _tangent_plane.height_and_slope(entropy, p, points)
    return jnp.sum(slope * p, axis=-1) - height - slope[..., -1]


_SCORE = Formula("Kernel().score", _kernel_loss, (Samples, ClassForecast))
_DIVERGENCE = Formula("divergence", _kernel_divergence, (Pair,))
