"""Censoring: the probability beyond a bound sits on it."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import Data
from ..numerics import Batch
from ..numerics.special import clamp
from ._bounded import Bounded, Line, check_base
from ._family import Family
from ._location_scale import at_the_ends
from ._panels import fixed_quantiles
from ._parameters import shared_with
from ._per_case import Pair, per_case


class Censored(Bounded):
    """The law of `clip(X, lower, upper)` for `X` of any family. A bound may be absent or infinite.

    Scores of densities count the probability on a bound: the log score there is `-ln` of it.

    Bounds broadcast against the base's `[*batch]`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    def __init__(self, base: Family, lower: Data | None = None, upper: Data | None = None) -> None:
        check_base("Censored", base)
        self.base, self.lower, self.upper = shared_with(base, lower=lower, upper=upper)

    @property
    def _has_atoms(self) -> bool:
        return True

    def _line(self, under: Batch, over: Batch, between: Batch) -> Line:
        return Line(0.0, 0.0, 1.0)

    def _cuts(self) -> tuple[Any, Any]:
        """The bounds, each infinite where it cuts nothing off."""
        (lower, upper), (least, greatest) = self._bounds(), self.base._support()
        return jnp.where(lower > least, lower, -jnp.inf), jnp.where(
            upper < greatest, upper, jnp.inf
        )

    def _nearest_atom(self, x: Batch) -> Batch:
        return self._nearest_of(x, *self._cuts())

    def _further_guides(self) -> list[Array]:
        # Where a bound holds nearly everything, no quantile shows the scale of the rest.
        low, high = fixed_quantiles(self.base, 0.1, -0.1)
        least, greatest = self._support()
        return [
            jnp.stack([least + (high - low), greatest - (high - low)]),
            *super()._further_guides(),
        ]

    @per_case
    def _log_density(self, x: Batch) -> Batch:
        value, (lower, upper) = self.base._log_density(x), self._cuts()
        if self.lower is not None:
            on_bound = self.base._log_tails(self.lower)[0]
            value = jnp.where(x < lower, -jnp.inf, jnp.where(x == lower, on_bound, value))
        if self.upper is not None:
            on_bound = jnp.where(upper == lower, 0, self.base._log_tails_before(self.upper)[1])
            value = jnp.where(x > upper, -jnp.inf, jnp.where(x == upper, on_bound, value))
        return value

    @per_case
    def _log_tails(self, x: Batch) -> Pair:
        lower, upper = self._bounds()
        return at_the_ends(x < lower, x >= upper, *self.base._log_tails(x))

    @per_case
    def _quantile(self, below: Batch, above: Batch) -> Batch:
        return clamp(self.base._quantile(below, above), *self._bounds())
