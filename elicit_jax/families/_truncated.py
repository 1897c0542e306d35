"""Truncation: the law given that it lies between two bounds."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import PROBABILITY, Data, Requirement, parameter
from ..numerics import Batch
from ..numerics.special import clamp, exp_or_zero, log_add, log_or_least
from ._bounded import Bounded, Line, check_base
from ._family import Family, Needs
from ._location_scale import at_the_ends
from ._parameters import shared_with
from ._per_case import Pair, per_case
from ._window import Edge, Window, log_between, log_kept, window_of


class Truncated(Bounded):
    """The law of `X` given `lower <= X <= upper`, for `X` of any family.

    `lower_mass` and `upper_mass` put these probabilities on the bounds, and scale the rest down. An
    absent bound is the end of the base's support.

    Bounds broadcast against the base's `[*batch]`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    lower_mass: Data | None = parameter(PROBABILITY)
    upper_mass: Data | None = parameter(PROBABILITY)

    def __init__(
        self,
        base: Family,
        lower: Data | None = None,
        upper: Data | None = None,
        *,
        lower_mass: Data | None = None,
        upper_mass: Data | None = None,
    ) -> None:
        check_base("Truncated", base)
        self.base, self.lower, self.upper, self.lower_mass, self.upper_mass = shared_with(
            base, lower=lower, upper=upper, lower_mass=lower_mass, upper_mass=upper_mass
        )

    def requirements(self, outcome: Array, eps: float) -> Needs:
        found = super().requirements(outcome, eps) + self.base._density_requirements()
        (lower, upper), (least, greatest) = self._bounds(), self.base._support()
        if self.base._has_atoms:
            is_empty = log_kept(self) == -jnp.inf
        else:
            is_empty = (lower >= greatest) | (upper <= least)
        name, bound = ("upper", upper) if self.lower is None else ("lower", lower)
        zeros = self._zeros()
        found.append(Requirement(name, "leave the base some probability", is_empty, bound + zeros))
        for name, end in zip(("lower_mass", "upper_mass"), self._support(), strict=True):
            if (mass := getattr(self, name)) is not None:
                is_adrift = (mass > 0) & jnp.isinf(end)
                found.append(Requirement(name, "be 0 on an infinite bound", is_adrift, mass))
                found.append(
                    Requirement(name, "sum to at most 1", self._inner_share() < -eps, mass)
                )
        return found

    def _masses(self) -> tuple[Any, Any]:
        low = 0.0 if self.lower_mass is None else self.lower_mass
        return low, 0.0 if self.upper_mass is None else self.upper_mass

    def _inner_share(self) -> Any:
        return 1 - sum(self._masses())

    def _weighted_ends(self) -> list[tuple[Batch, Batch]]:
        ends = zip(self._support(), (self.lower_mass, self.upper_mass), strict=True)
        return [(end, mass) for end, mass in ends if mass is not None]

    @property
    def _has_atoms(self) -> bool:
        return self.base._has_atoms or self.lower_mass is not None or self.upper_mass is not None

    def _support(self) -> tuple[Any, Any]:
        given = (self.lower, self.lower_mass), (self.upper, self.upper_mass)
        least, greatest = (
            end if bound is None or mass is None else jnp.where(mass > 0, bound, end)
            for end, (bound, mass) in zip(super()._support(), given, strict=True)
        )
        return least, greatest

    def _kinks(self) -> list[Array]:
        zeros = self._zeros()
        ends = (
            [jnp.stack([zeros + end for end in super()._support()])]
            if self._weighted_ends()
            else []
        )
        return [*self.base._kinks(), *ends]

    def _nearest_atom(self, x: Batch) -> Batch:
        ends = (jnp.where(mass > 0, end, jnp.inf) for end, mass in self._weighted_ends())
        return self._nearest_of(x, *ends)

    def _line(self, under: Batch, over: Batch, between: Batch) -> Line:
        slope, (low, high) = self._inner_share() / between, self._masses()
        return Line(low - slope * under, high - slope * over, slope)

    def _window(self) -> Window:
        return window_of(self._measured()[0], self.lower, self.upper)

    def _measured(self) -> tuple[Family, Any]:
        """The base times a constant that suits the window, and the constant's logarithm."""
        return self.base._measured_from(clamp(self.base.likely_outcome(), *self._bounds()))

    def _prepared(self) -> Truncated:
        return _Prepared(self)

    @per_case
    def _log_density(self, x: Batch) -> Batch:
        lower, upper = self._bounds()
        inner = self._measured()[0]._log_density(x) - log_kept(self)
        inner = jnp.where((x < lower) | (x > upper), -jnp.inf, inner)
        if not self._weighted_ends():
            return inner
        value = inner + log_or_least(self._inner_share())
        beside = jnp.where(self.base._is_atom(x), value, -jnp.inf)
        for end, mass in self._weighted_ends():
            value = jnp.where((x == end) & (mass > 0), log_add(jnp.log(mass), beside), value)
        return value

    @per_case
    def _log_tails(self, x: Batch) -> Pair:
        window, (least, greatest) = self._window(), self._support()
        (lower, upper), inside = self._bounds(), clamp(x, *self._bounds())
        base = self._measured()[0]
        here = Edge(inside, *base._log_tails(inside))
        tails = [
            log_between(base, Edge(lower, *window.at_lower), here) - window.log_kept,
            log_between(base, here, Edge(upper, *window.at_upper)) - window.log_kept,
        ]
        if self._weighted_ends():
            share = self._inner_share()
            tails = [
                tail + log_or_least(share)
                if mass is None
                else log_or_least(mass + share * exp_or_zero(tail))
                for tail, mass in zip(tails, (self.lower_mass, self.upper_mass), strict=True)
            ]
        return at_the_ends(x < least, x >= greatest, *tails)


class _Prepared(Truncated):
    window: Window = eqx.field(kw_only=True)

    def __init__(self, law: Truncated) -> None:
        self.base, self.lower, self.upper = law.base, law.lower, law.upper
        self.lower_mass, self.upper_mass = law.lower_mass, law.upper_mass
        self.window = law._window()

    def _window(self) -> Window:
        return self.window
