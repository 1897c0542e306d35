"""Shannon's entropy."""

from typing import ClassVar

import jax.numpy as jnp
from jax.scipy.special import entr
from jaxtyping import Array, Float

from ..families import Family, finished
from ..forecasts import ClassForecast
from ._density import DensityEntropy, Values


class Shannon(DensityEntropy):
    """`Φ(p) = Σ p ln p`. Its loss is `-ln p_y`, and `divergence(p, q)` is `KL(q ‖ p)`.

    It maps one vector `[k]` to a number.

    **Reference:** Ovcharov (2018).
    """

    _derivatives_at_zero: ClassVar[int] = 1

    def __call__(self, p: Values, weights: Values | float = 1.0) -> Float[Array, ""]:
        # `entr` has the true slope at 0, infinity, where `p * log(p)` has NaN.
        return -jnp.sum(weights * entr(jnp.asarray(p)))

    def _class_loss(self, forecast: ClassForecast, outcome: Array) -> Array:
        # Faster than the derived loss, and right where a softmax underflows.
        return -forecast.log_prob(outcome)

    def _family_loss(self, forecast: Family, outcome: Array) -> Array:
        return -forecast._log_density(outcome)

    def _height_and_gap(
        self, laws: tuple[Family, Family], weights: Array, log_p: Array, log_q: Array
    ) -> tuple[Array, Array]:
        mass = weights * jnp.exp(log_q)
        log_p, log_q = (jnp.where(mass == 0, 0, own) for own in (log_p, log_q))
        terms = mass * (log_q - log_p)
        return jnp.sum(mass * log_q, axis=-1), terms.sum(-1) * finished(laws, terms, mass)
