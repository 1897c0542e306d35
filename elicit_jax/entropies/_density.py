"""Entropies of densities, which score the families by their functional derivative."""

import abc
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from ..execution import Formula, score_cases
from ..families import Family, finished, joint_nodes, quadrature_requirements
from ..forecasts import ClassForecast, Data, Forecast, Requirement
from ..kernels import map_in_blocks
from ..numerics import Batch, over_batch
from . import _tangent_plane
from ._entropy import Entropy, entropy_loss, extended
from ._pair import Pair, apply_to_pair

Values = Float[Array, " k"]

_CASES_PER_BLOCK = 512


class DensityEntropy(Entropy):
    """An entropy that is an integral, or a function of integrals, and so scores families too.

    `__call__` takes the density `p` at some nodes and their quadrature `weights`. Write every sum
    over `p` with the weights; for classes they are 1.

    ```python
    class Cubic(ej.DensityEntropy):
        def __call__(self, p, weights=1.0):
            return jnp.sum(weights * p**3)
    ```

    **Reference:** Ovcharov (2018), "Proper scoring rules and Bregman divergence", Example 3.2.
    """

    @abc.abstractmethod
    def __call__(self, p: Values, weights: Values | float = 1.0) -> Float[Array, ""]:
        """The entropy of one density."""

    def score(self, forecast: Forecast, outcome: Data, *, where: Data | None = None) -> Data:
        """The proper loss `-Φ(p) - Φ'(p; δ_y - p)` of a family, or of class forecasts."""
        return score_cases(_SCORE, forecast, outcome, where, self)

    def divergence(self, p: Data | Forecast, q: Data | Forecast) -> Data:
        """As `Entropy.divergence`, and also between two laws, both discrete or neither."""
        if isinstance(p, Family):
            return between_laws(_DIVERGENCE, p, q, self)
        return super().divergence(p, q)

    def expected_score(self, p: Data | Forecast, q: Data | Forecast) -> Data:
        """As `Entropy.expected_score`, and also for two laws."""
        if isinstance(p, Family):
            return between_laws(_EXPECTED, p, q, self)
        return super().expected_score(p, q)

    def _loss(self, forecast: Any, outcome: Array) -> Array:
        own = self._family_loss if isinstance(forecast, Family) else self._class_loss
        return own(forecast, outcome)

    def _class_loss(self, forecast: Any, outcome: Array) -> Array:
        """The formula behind `score` for classes. A built-in may have a closed form."""
        return _tangent_plane.loss(self, forecast, outcome)

    def _family_loss(self, forecast: Family, outcome: Array) -> Array:
        """Likewise for families."""
        return _derived_loss(self._of_densities(), forecast, outcome)

    def _height_and_gap(
        self, laws: tuple[Family, Family], weights: Array, log_p: Array, log_q: Array
    ) -> tuple[Array, Array]:
        """`Φ(q)` and the divergence, from log densities on common nodes."""
        entropy, (weights, p, q) = self._of_densities(), _usable(weights, log_p, log_q)

        def above(floor: Array) -> tuple[Array, Array]:
            height, slope = _tangent_plane.height_and_slope(entropy, p + floor, weights)
            true_height, true_slope = _tangent_plane.height_and_slope(entropy, q + floor, weights)
            gap = true_height - height - jnp.sum(slope * (q - p), axis=-1)
            return true_height, gap * finished(laws, (true_slope - slope) * (q - p), true_slope * q)

        # Where one density underflows beside the other, the answer must not depend on its floor.
        least = _tangent_plane.least_inner(p.dtype) * jnp.minimum(q.max(-1, keepdims=True), 1)
        (height, gap), (_, other) = above(stop_gradient(least)), above(_tangent_plane.lifted(0 * p))
        is_firm = jnp.abs(gap - other) <= 1e-3 * (jnp.abs(gap) + jnp.abs(height))
        gap += stop_gradient(other - gap)  # the lower floor is nearer, but its gradient overflows
        return height, gap * jnp.where(is_firm, 1, jnp.nan)

    def _of_densities(self) -> DensityEntropy:
        """An entropy with the same score, to which a stretch without density adds nothing."""
        return self

    def homogeneous(self) -> DensityEntropy:
        return _Homogeneous(self)


class _Homogeneous(DensityEntropy):
    base: DensityEntropy

    def __call__(self, p: Values, weights: Values | float = 1.0) -> Float[Array, ""]:
        return extended(lambda own: self.base(own, weights), p, weights)

    def _loss(self, forecast: Any, outcome: Array) -> Array:
        return self.base._loss(forecast, outcome)

    def _of_densities(self) -> DensityEntropy:
        return _Homogeneous(self.base._of_densities())


def _is_an_integral(entropy: DensityEntropy, dtype: Any) -> Requirement:
    """Neither a node without weight nor one without density may change Φ."""
    least, entropy = _tangent_plane.least_inner(dtype), entropy._of_densities()
    p = jnp.array([[0.3, 0.7, least], [0.3, 0.7, 0.9], [0.3, 0.7, least]], dtype)
    weights = jnp.array([[1, 1, 0], [1, 1, 0], [1, 1, 1]], dtype)
    heights, slopes = _tangent_plane.height_and_slope(entropy, p, weights)
    size = jnp.abs(heights[0]) + jnp.abs(slopes[0, :2]).sum()
    need = "use its `weights` in every sum, and gain nothing where the density is 0"
    return Requirement("entropy", need, ~(jnp.ptp(heights) <= 1e-3 * size), heights)


def _usable(weights: Array, *log_densities: Array) -> list[Array]:
    """Weights and densities. Nodes where all underflow lose their weight and hold a safe value."""
    top = stop_gradient(jnp.max(jnp.stack(log_densities), axis=0))
    peak = jnp.minimum(top.max(-1, keepdims=True), 0)
    is_lost = top < math.log(_tangent_plane.least_inner(weights.dtype)) + jnp.minimum(peak + 9, 0)
    return [
        jnp.where(is_lost & ~jnp.isnan(weights), 0, weights),
        *(jnp.exp(jnp.where(is_lost, peak, own)) for own in log_densities),
    ]


def _derived_loss(entropy: DensityEntropy, forecast: Family, outcome: Array) -> Array:
    """The outcome joins the nodes with weight 0. The functional derivative there is then the mixed
    second derivative of Φ in that node's density and weight."""

    def slope_at(density: Array, p: Values, weights: Values) -> Array:
        def with_node(density: Array, weight: Array) -> Array:
            return entropy(jnp.append(p, density), jnp.append(weights, weight))

        zero = jnp.zeros_like(density)
        return jax.jvp(lambda w: jax.grad(with_node)(density, w), (zero,), (zero + 1,))[1]

    def of_cases(forecast: Family, outcome: Array) -> Array:
        weights, p = _usable(*forecast._density_nodes())
        height, slope = _tangent_plane.height_and_slope(entropy, p, weights)
        at_outcome = _tangent_plane.at_density(
            entropy,
            lambda density: over_batch(slope_at, density, p, weights, event_ndims=(0, 1, 1)),
            forecast._log_density(outcome),
        )
        terms = slope * p
        return (terms.sum(-1) - height) * finished([forecast], terms) - at_outcome

    if not forecast.batch_shape:  # its nodes are found once
        return map_in_blocks(
            lambda y: of_cases(forecast, y), _CASES_PER_BLOCK, (outcome, outcome.ndim)
        )
    trees = (forecast, len(forecast.batch_shape)), (outcome, outcome.ndim)
    return map_in_blocks(of_cases, _CASES_PER_BLOCK, *trees)


def between_laws(formula: Formula, p: Family, q: Any, *options: Any) -> Data:
    if isinstance(q, Family) and p._is_discrete != q._is_discrete:
        raise TypeError(
            f"`{formula.name}` needs two discrete laws or two that are not, "
            f"got `{type(p).__name__}` and `{type(q).__name__}`."
        )
    return apply_to_pair(formula, Family, p, q, *options)


def _requirements(forecast: Any, outcome: Array, entropy: DensityEntropy) -> list[Requirement]:
    laws = (forecast.p, forecast.q) if isinstance(forecast, Pair) else (forecast,)
    if not isinstance(laws[0], Family):
        return []
    own = _is_an_integral(entropy, outcome.dtype)
    found = [need for law in laws for need in law._density_requirements()]
    return [own, *found, *quadrature_requirements(laws[0], forecast, outcome)]


def _height_and_gap(pair: Pair, entropy: DensityEntropy) -> tuple[Batch, Batch]:
    def of_block(own: Pair) -> tuple[Batch, Batch]:
        return entropy._height_and_gap((own.p, own.q), *joint_nodes(own)[1:])

    return map_in_blocks(of_block, _CASES_PER_BLOCK, (pair, len(pair.batch_shape)))


def _expected_loss(pair: Pair, _dummy: Array, entropy: DensityEntropy) -> Batch:
    height, gap = _height_and_gap(pair, entropy)
    return gap - height


_SCORE = Formula("entropy.score", entropy_loss, (ClassForecast, Family), _requirements)
_DIVERGENCE = Formula(
    "divergence", lambda pair, _, own: _height_and_gap(pair, own)[1], (Pair,), _requirements
)
_EXPECTED = Formula("expected_score", _expected_loss, (Pair,), _requirements)
