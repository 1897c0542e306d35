"""The entropies whose divergences are the deviances of generalised linear models."""

import math

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..forecasts import Requirement
from ..numerics import divide
from ._entropy import Entropy


class Tweedie(Entropy):
    """`Φ(x) = Σ φ(x)` with `φ''(x) = 2 x^-power`, for positive `x` and `power >= 1`.

    Its divergence is the Tweedie deviance: Poisson's for power 1, and the gamma's for power 2.

    It maps one vector `[k]` to a number.

    **Reference:** Gneiting (2011).
    """

    power: float = eqx.field(static=True, converter=float)

    def __check_init__(self) -> None:
        if not 1 <= self.power < math.inf:
            raise ValueError(f"`power` must be finite and at least 1, got {self.power}.")

    def __call__(self, p: Float[Array, " k"]) -> Float[Array, ""]:
        return self._divergence(jnp.ones_like(p, jnp.result_type(p, float)), jnp.asarray(p))

    def _divergence(self, p: Array, q: Array) -> Array:
        ratio = divide(q, p)
        log_ratio = jnp.log(jnp.where(q == 0, 1, ratio))
        if self.power == 1:
            return 2 * jnp.sum(q * log_ratio - q + p, axis=-1)
        if self.power == 2:
            return 2 * jnp.sum(jnp.where(q == 0, jnp.inf, ratio - 1 - log_ratio), axis=-1)
        # With `expm1`, because the usual form cancels at powers near 1 and 2.
        inner, outer = 1 - self.power, 2 - self.power
        unit = ratio * jnp.expm1(inner * log_ratio) / inner - jnp.expm1(outer * log_ratio) / outer
        unit = jnp.where(q == 0, 1 / outer if outer > 0 else jnp.inf, unit)
        return 2 * jnp.sum(unit * p**outer, axis=-1)

    def _domain(self, report: Array, outcome: Array) -> list[Requirement]:
        need, bad = (
            ("be positive", outcome <= 0) if self.power >= 2 else ("not be negative", outcome < 0)
        )
        return [
            Requirement("report", "be positive", (report <= 0).any(-1), report),
            Requirement("outcome", need, bad.any(-1), outcome),
        ]
