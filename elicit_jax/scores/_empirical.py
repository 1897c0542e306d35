"""Expectations under the law of an ensemble's members."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..forecasts import Ensemble, Samples
from ..kernels import heaviest_member, row_sum
from ..numerics import is_heaviest, magnitude, one_minus_squares
from ._estimators import spread_factor

PerCase = Float[Array, "*batch"]


def members_and_weights(forecast: Samples, omit_nan: bool, power: int) -> tuple[Array, Array]:
    """The empirical law, with 0 for a member of weight 0 whose `power` would overflow to NaN."""
    members, weights = forecast.empirical_law(omit_nan)
    if forecast.weights is None:
        return members, weights
    is_vast = jnp.abs(members) > float(jnp.finfo(members.dtype).max) ** (1 / power)
    return jnp.where(is_vast & forecast.per_point(weights == 0), 0, members), weights


def as_vectors(
    forecast: Samples, outcome: Array, fairness: float, omit_nan: bool
) -> tuple[Array, Array, Array, Array]:
    """What the kernels take: members, outcome, weights, and the factor on the spread."""
    members, weights = members_and_weights(forecast, omit_nan, 1)
    if isinstance(forecast, Ensemble):
        members, outcome = members[..., None], outcome[..., None]
    return members, outcome, weights, spread_factor(weights, fairness)


class EmpiricalLaw:
    """Equal weights take a shorter way, on which no array of the members' size is stored."""

    def __init__(self, forecast: Ensemble, omit_nan: bool, power: int = 1) -> None:
        self._members, self._weights = members_and_weights(forecast, omit_nan, power)
        self._is_uniform = forecast.weights is None and not omit_nan
        # What depends on the weights alone is then the same for every case.
        m = forecast.n_members
        self._shares = (
            jnp.full(m, 1 / m, self._members.dtype) if self._is_uniform else self._weights
        )

    def sum(self, term: Callable[..., Array], *per_case: Array) -> PerCase:
        """The sum over the members of `term(member, *per_case, weight)`."""
        if self._is_uniform:
            total = row_sum(lambda *arrays: term(*arrays, 1.0), self._members, per_case)
            return total / self._members.shape[-1]
        return term(self._members, *(a[..., None] for a in per_case), self._weights).sum(-1)

    def distance(self, point: PerCase) -> PerCase:
        """`E|X - point|`."""
        return self.sum(_distance, point)

    def offset(self, point: PerCase) -> PerCase:
        """`E(X - point)`."""
        return self.sum(_offset, point)

    def tails(self, threshold: Array) -> tuple[PerCase, PerCase]:
        """`P(X > threshold)` and `P(X <= threshold)`."""
        if self._is_uniform:
            above = row_sum(_is_above, self._members, threshold) / self._members.shape[-1]
            return above, 1 - above
        is_above = _is_above(self._members, threshold)
        return (self._weights * is_above).sum(-1), (self._weights * (1 - is_above)).sum(-1)

    def central_moments(self, *orders: int) -> tuple[PerCase, PerCase, PerCase, list[PerCase]]:
        """The rounded mean, the rest of it, a unit, and the central moments in that unit.

        So a large mean cannot cancel, and no power leaves the floating range.
        """
        anchor = self.anchor()
        offset, unit = self.offset(anchor), jax.lax.stop_gradient(self.sum(_reach, -anchor))
        centre = jax.lax.stop_gradient(anchor + offset)
        offset -= centre - anchor  # what rounding took from the mean
        unit = jnp.where(unit == 0, 1, jnp.minimum(unit, jnp.finfo(unit.dtype).max / 8))
        moments = [self.sum(_POWERS[k], centre, offset, 1 / unit) for k in orders]
        return centre, offset, unit, moments

    def anchor(self) -> PerCase:
        """A member with weight, without a derivative. Measured from it, an offset cannot cancel."""
        if self._is_uniform:
            return jax.lax.stop_gradient(self._members[..., 0])
        return heaviest_member(self._members[..., None], self._weights)[..., 0]

    def spread_factor(self, fairness: float) -> PerCase:
        return spread_factor(self._shares, fairness)

    def chance_of_two_distinct(self) -> PerCase:
        return one_minus_squares(self._shares)

    def chance_of_three_distinct(self) -> PerCase:
        """`1 - 3 Σw² + 2 Σw³` with the heaviest member set apart, or NaN for fewer than three."""
        rest = jnp.where(is_heaviest(self._shares), 0, self._shares)
        total, squares, cubes = (jnp.sum(rest**k, axis=-1) for k in (1, 2, 3))
        chance = 3 * (1 - total) * (total**2 - squares) + total**3 - 3 * total * squares + 2 * cubes
        return jnp.where(jnp.sum(self._shares != 0, axis=-1) < 3, jnp.nan, chance)


def _is_above(member: Array, threshold: Array) -> Array:
    """1 or 0, and NaN if either is."""
    return jnp.where(member > threshold, 1, jnp.where(member <= threshold, 0, jnp.nan)).astype(
        member.dtype
    )


def _distance(member: Array, point: Array, weight: Array) -> Array:
    return weight * magnitude(member - point)


def _offset(member: Array, point: Array, weight: Array) -> Array:
    return weight * (member - point)


def _reach(member: Array, minus_point: Array, weight: Array) -> Array:
    """In units of its sum, a light member far out has a third moment that stays in range."""
    # Not `member - point`: XLA would store what two sums share, even a broadcast.
    return jnp.sqrt(weight) * jnp.abs(member + minus_point)


def _power(order: int, member: Array, *per_case: Array) -> Array:
    centre, offset, rate, weight = per_case
    return math.prod([(member - centre - offset) * rate] * order, start=weight)


_POWERS = {order: functools.partial(_power, order) for order in (2, 3)}
