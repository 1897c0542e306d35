"""Families that are one unit law, or one for each value of their shapes, moved and stretched."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import NON_NEGATIVE, Data, Requirement, domains_of
from ..numerics import Batch, divide
from ..numerics.special import clamp, with_slopes
from ._family import Family, Needs
from ._parameters import rebuilt
from ._per_case import Pair, per_case

Areas = tuple[Batch, Batch, Batch]

FAR = 1e18  # in scales. A square of it is finite, and every tail with a mean has ended.


def standardised(error: Batch, scale: Batch) -> Batch:
    """`error / scale`, finite also for a point forecast."""
    return jnp.where((error == 0) & (scale == 0), 0, clamp(divide(error, scale), -FAR, FAR))


def positive_scale(family: Family) -> Needs:
    """A scale of 0 is a point forecast, which has a CRPS but no density."""
    names = (name for name, own in domains_of(family).items() if own is NON_NEGATIVE)
    values = ((name, getattr(family, name)) for name in names)
    return [Requirement(name, "be positive for this score", x == 0, x) for name, x in values]


class LocationScale(Family):
    """The law of `loc + scale * Z`. A subclass gives formulas for `Z`, as static methods.

    Each takes a point of the support, or levels or an exponent, and then the shapes.
    """

    _unit_areas: ClassVar[Callable[..., Areas] | None] = None
    """For `z >= 0`: the upper tail `S(z)`, and the integrals of `S` and `S²` from `z` up. A law
    that has them is symmetric about 0 or starts there, and needs no quadrature when bounded."""
    _area_roundings: ClassVar[float] = 4
    """About how many roundings the areas are off by, from a sweep against float64."""
    _is_symmetric: ClassVar[bool] = False
    _locations: ClassVar[tuple[str, ...]] = ("loc",)
    """The fields that move with the law."""

    @abc.abstractmethod
    def _placement(self) -> tuple[Any, ...]:
        """`loc`, `scale`, and the shapes."""

    @staticmethod
    @abc.abstractmethod
    def _unit_crps_slopes(z: Batch, *shapes: Batch) -> Pair:
        """`2 F(z) - 1`, and `crps(z) - z (2 F(z) - 1)`: the slopes in the error and the scale."""

    @staticmethod
    @abc.abstractmethod
    def _unit_log_density(z: Batch, *shapes: Batch) -> Batch: ...

    @staticmethod
    @abc.abstractmethod
    def _unit_log_tails(z: Batch, *shapes: Batch) -> Pair: ...

    @staticmethod
    @abc.abstractmethod
    def _unit_moments(*shapes: Batch) -> tuple[Any, Any]:
        """The mean and the standard deviation."""

    @staticmethod
    @abc.abstractmethod
    def _unit_log_power_integral(gamma: Batch, *shapes: Batch) -> Batch: ...

    @staticmethod
    def _unit_support(*shapes: Batch) -> tuple[Any, Any]:
        return -jnp.inf, jnp.inf

    @classmethod
    def _unit_centre_areas(cls, zeros: Batch, *shapes: Batch) -> Areas:
        """`_unit_areas` at 0."""
        return cls._unit_areas(zeros, *shapes)  # pyright: ignore[reportOptionalCall]

    def _density_requirements(self) -> Needs:
        return positive_scale(self)

    def likely_outcome(self) -> Data:
        loc, scale, *shapes = self._placement()
        least, greatest = self._unit_support(*shapes)
        return loc + scale * jnp.where(least == 0, jnp.minimum(greatest, 1) / 2, 0)

    def _support(self) -> tuple[Any, Any]:
        loc, scale, *shapes = self._placement()
        ends = self._unit_support(*shapes)
        least, greatest = (jnp.where(jnp.isinf(end), end, loc + scale * end) for end in ends)
        return least, greatest

    def _moved(self, origin: Batch) -> Self | None:
        fields = {name: getattr(self, name) for name in self._locations}
        if any(own is None for own in fields.values()):
            return None
        return rebuilt(self, **{name: own - origin for name, own in fields.items()})

    @per_case
    def _crps(self, outcome: Batch) -> Batch:
        kind, (loc, scale, *shapes) = type(self), self._placement()

        def slopes(error: Batch, scale: Batch, *shapes: Batch) -> Pair:
            z = clamp(standardised(error, scale), *kind._unit_support(*shapes))
            return kind._unit_crps_slopes(z, *shapes)

        def score(error: Batch, scale: Batch, *shapes: Batch) -> Batch:
            # It is 1-homogeneous, so it is the sum of each argument times its slope (Euler).
            by_error, by_scale = slopes(error, scale, *shapes)
            return error * by_error + scale * by_scale

        # Autodiff would add terms of size z that cancel.
        return with_slopes(score, lambda _, *all: slopes(*all))(outcome - loc, scale, *shapes)

    @per_case
    def _log_density(self, x: Batch) -> Batch:
        loc, scale, *shapes = self._placement()
        z, (least, greatest) = divide(x - loc, scale), self._unit_support(*shapes)
        is_outside = (z < least) | (z > greatest) | jnp.isinf(z)
        return jnp.where(is_outside, -jnp.inf, self._unit_log_density(z, *shapes) - jnp.log(scale))

    @per_case
    def _log_tails(self, x: Batch) -> Pair:
        loc, scale, *shapes = self._placement()
        z, (least, greatest) = divide(x - loc, scale), self._unit_support(*shapes)
        is_over = (z >= greatest) | ((scale == 0) & (x == loc))
        return at_the_ends(z <= least, is_over, *self._unit_log_tails(z, *shapes))

    @per_case
    def _error_and_spread(self, outcome: Batch) -> Pair:
        loc, scale, *shapes = self._placement()
        mean, deviation = self._unit_moments(*shapes)
        return outcome - loc - scale * mean, scale * deviation + jnp.zeros_like(outcome)

    @per_case
    def _log_power_integral(self, gamma: Batch) -> Batch:
        _, scale, *shapes = self._placement()
        return self._unit_log_power_integral(gamma, *shapes) + (1 - gamma) * jnp.log(scale)


class InvertibleLocationScale(LocationScale):
    """One with a formula for its quantiles."""

    @staticmethod
    @abc.abstractmethod
    def _unit_quantile(below: Batch, above: Batch, *shapes: Batch) -> Batch:
        """At a level strictly between 0 and 1."""

    @per_case
    def _quantile(self, below: Batch, above: Batch) -> Batch:
        loc, scale, *shapes = self._placement()
        least, greatest = self._support()
        x = loc + scale * self._unit_quantile(below, above, *shapes)
        return jnp.where(below == 0, least, jnp.where(above == 0, greatest, x))


def at_the_ends(is_under: Array, is_over: Array, lower: Batch, upper: Batch) -> Pair:
    """Log tails that are exact, and constant, outside the support."""
    return (
        jnp.where(is_over, 0, jnp.where(is_under, -jnp.inf, lower)),
        jnp.where(is_over, -jnp.inf, jnp.where(is_under, 0, upper)),
    )
