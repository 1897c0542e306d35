"""The squared Euclidean norm, and the norm itself."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..families import Family
from ..forecasts import ClassForecast
from ._density import DensityEntropy, Values
from ._power import Power, Pseudospherical


class Quadratic(DensityEntropy):
    """`Φ(p) = Σ p²`. Its loss is `Σ p² - 2 p_y`, the Brier score less 1.

    It maps one vector `[k]` to a number.

    **Reference:** Ovcharov (2018).
    """

    _derivatives_at_zero: ClassVar[int] = 2

    def __call__(self, p: Values, weights: Values | float = 1.0) -> Float[Array, ""]:
        return jnp.sum(weights * jnp.square(p))

    def _family_loss(self, forecast: Family, outcome: Array) -> Array:
        return Power(2)._family_loss(forecast, outcome)

    def _divergence(self, p: Array, q: Array) -> Array:
        return jnp.sum(jnp.square(q - p), axis=-1)  # the derived form cancels on a large offset


class Spherical(DensityEntropy):
    """`Φ(p) = ‖p‖₂`. Its loss is `-p_y / ‖p‖₂`, the spherical score less 1.

    It maps one vector `[k]` to a number.

    **Reference:** Ovcharov (2018).
    """

    _derivatives_at_zero: ClassVar[int] = 2

    def __call__(self, p: Values, weights: Values | float = 1.0) -> Float[Array, ""]:
        squares = jnp.sum(weights * jnp.square(p))
        # 0 is a subgradient of a norm at the origin.
        return jnp.where(squares == 0, 0, jnp.sqrt(jnp.where(squares == 0, 1, squares)))

    def _class_loss(self, forecast: ClassForecast, outcome: Array) -> Array:
        # Twice as fast as the derived loss, and four times with the gradient.
        p = forecast.class_probs()
        return -forecast.at_outcome(p, outcome) * jax.lax.rsqrt(jnp.sum(p * p, axis=-1))

    def _family_loss(self, forecast: Family, outcome: Array) -> Array:
        return Pseudospherical(2)._family_loss(forecast, outcome)
