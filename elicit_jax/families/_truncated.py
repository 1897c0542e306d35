"""Truncation: the law given that it lies between two bounds."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import PROBABILITY, Data, Requirement, parameter
from ..numerics.special import clamp, exp_or_zero, log1mexp, log_add, log_or_least
from ._bounded import Bounded, Line, check_base
from ._family import Family, Needs
from ._location_scale import at_the_ends
from ._parameters import shared_with
from ._per_case import Batch, Pair, per_case


class _Edges(NamedTuple):
    """Points along the first axis, and the base's log tails at them."""

    x: Array
    below: Array
    above: Array

    def at(self, *rows: int) -> "_Edges":
        return _Edges(*(jnp.stack([own[row] for row in rows]) for own in self))


class Truncated(Bounded):
    """The law of `X` given `lower <= X <= upper`, for `X` of any family.

    `lower_mass` and `upper_mass` put these probabilities on the bounds, and scale the rest down. An
    absent bound is the end of the base's support.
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
            is_empty = _log_kept(self) == -jnp.inf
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

    def _edges(self, *inner: Batch) -> "_Edges":
        """The bounds with these points between them, in one array, so as to compile once."""
        lower, upper = (bound + self._zeros() for bound in self._bounds())
        points = jnp.stack(jnp.broadcast_arrays(lower, *inner, upper))
        below, above = self.base._log_tails(points)
        if self.base._has_atoms:
            before = self.base._log_tails_before(points[0])
            below, above = below.at[0].set(before[0]), above.at[0].set(before[1])
        return _Edges(points, below, above)

    @per_case
    def _log_density(self, x: Batch) -> Batch:
        lower, upper = self._bounds()
        inner = self.base._log_density(x) - _log_kept(self)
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
        edges, (least, greatest) = self._edges(clamp(x, *self._bounds())), self._support()
        *tails, kept = _log_between(self.base, edges.at(0, 1, 0), edges.at(1, 2, 2))
        tails = [tail - kept for tail in tails]
        if self._weighted_ends():
            share = self._inner_share()
            tails = [
                tail + log_or_least(share)
                if mass is None
                else log_or_least(mass + share * exp_or_zero(tail))
                for tail, mass in zip(tails, (self.lower_mass, self.upper_mass), strict=True)
            ]
        return at_the_ends(x < least, x >= greatest, *tails)


@per_case
def _log_kept(family: Truncated) -> Batch:
    if family.lower is None and family.upper is None:
        return family._zeros()
    if family.upper is None:
        return family.base._log_tails_before(family.lower)[1]
    if family.lower is None:
        return family.base._log_tails(family.upper)[0]
    edges = family._edges()
    return _log_between(family.base, edges.at(0), edges.at(1))[0]


def _log_between(base: Family, start: _Edges, stop: _Edges) -> Batch:
    """The logarithm of the base's probability between two points, within the smaller tail."""
    (a, below_a, above_a), (b, below_b, above_b) = start, stop
    is_low = below_b < above_a
    whole, rest = jnp.where(is_low, below_b, above_a), jnp.where(is_low, below_a, above_b)
    share = log1mexp(rest - whole)
    if not base._has_atoms:
        # The difference of two close tails is mostly rounding. Two Gauss nodes of the density take
        # its place wherever they agree with it within that rounding.
        half = (b - a) / 2
        nodes = base._log_density(jnp.stack([a + half * (1 + s / math.sqrt(3)) for s in (-1, 1)]))
        narrow = log_or_least(half) + log_add(*nodes) - whole
        rounding = 16 * jnp.finfo(whole.dtype).eps * (1 - whole)
        agrees = jnp.abs(jnp.exp(narrow) - jnp.exp(share)) <= rounding
        share = jnp.where(agrees & (share < -3), narrow, share)
    return jnp.where((whole == -jnp.inf) | (share == -jnp.inf), -jnp.inf, whole + share)
