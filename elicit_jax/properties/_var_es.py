"""Value at risk and expected shortfall, which have a score only together."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..forecasts import Data, Requirement
from ..numerics import divide, pinball, ramp
from ._levels import checked_levels, elementwise, lower_quantile
from ._property import EventShape, Property, expectation, takes_array_likes

Function = Callable[[Array], Array]


class VarEs(Property):
    """Reports `[*batch, (VaR, ES)]`: the quantile at `level`, and the mean of the tail beyond it.

    Both are in the outcome's sign: `VarEs(0.05)` for returns, `VarEs(0.95, "upper")` for losses. In
    the lower tail, with `a` the level, the loss is

        (1{y <= v} - a) (g1(v) - g1(y)) + g2'(e) (e - v + (v - y)₊ / a) - g2(e)

    for a non-decreasing `g1` and an increasing, strictly convex `g2`. The upper tail negates `y`,
    `v` and `e`, and has `a = 1 - level`. The default is FZ0: `g1 = 0` and `g2 = -ln(-e)`, for `e <
    0`. The loss can be negative, so compare differences and never ratios.

    **Reference:** Fissler and Ziegel (2016); Patton, Ziegel and Chen (2019).
    """

    level: float = eqx.field(static=True)
    tail: str = eqx.field(static=True)
    g1: Function | None
    g2: Function | None

    def __init__(
        self,
        level: float,
        tail: str = "lower",
        *,
        g1: Function | None = None,
        g2: Function | None = None,
    ) -> None:
        if tail not in ("lower", "upper"):
            raise ValueError(f'`tail` must be "lower" or "upper", got {tail!r}.')
        checked_levels(float(level), "level")
        self.level, self.tail, self.g1, self.g2 = float(level), tail, g1, g2

    @property
    def report_shape(self) -> EventShape:
        return (2,)

    @property
    def _sign(self) -> int:
        return 1 if self.tail == "lower" else -1

    @property
    def _mass(self) -> float:
        return self.level if self.tail == "lower" else 1 - self.level

    @takes_array_likes
    def __call__(self, p: Float[Array, " n"], x: Float[Array, " n"]) -> Array:
        x = self._sign * jnp.asarray(x)
        var = lower_quantile(p, x, self._mass)
        return self._sign * jnp.stack([var, var - expectation(p, ramp(var - x)) / self._mass])

    def _in_lower_tail(self, report: Array, outcome: Array) -> tuple[Array, Array, Array, Array]:
        """VaR, ES, the outcome, and the function of it whose mean is ES."""
        var, es, y = (self._sign * a for a in (report[..., 0], report[..., 1], outcome))
        return var, es, y, var - ramp(var - y) / self._mass

    def _loss(self, report: Array, outcome: Array) -> Array:
        var, es, y, shortfall = self._in_lower_tail(report, outcome)
        if self.g2 is None:
            loss = divide(shortfall, es) + jnp.log(-es) - 1
        else:
            loss = elementwise(jax.grad(self.g2), es) * (es - shortfall) - elementwise(self.g2, es)
        if self.g1 is None:
            return loss
        levels = (jnp.asarray(a, y.dtype) for a in (self._mass, 1 - self._mass))
        return loss + pinball(elementwise(self.g1, var), elementwise(self.g1, y), *levels)

    def _identify(self, report: Array, outcome: Array) -> Array:
        var, es, y, shortfall = self._in_lower_tail(report, outcome)
        exceeded = jnp.where(jnp.isnan(var), var, (y <= var).astype(var.dtype))
        return self._sign * jnp.stack([self._mass - exceeded, shortfall - es], axis=-1)

    def _requirements(self, report: Array, outcome: Array) -> list[Requirement]:
        if self.g2 is not None:
            return []
        need = f"have a {'negative' if self.tail == 'lower' else 'positive'} ES for the FZ0 score"
        return [Requirement("report", need, self._sign * report[..., 1] >= 0, report)]

    def _stand_ins(self, like: Array) -> tuple[Data, Data]:
        return -self._sign, -self._sign
