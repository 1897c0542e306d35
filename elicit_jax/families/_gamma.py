"""The gamma family, and the exponential one within it."""

import math
from typing import Any

import jax.numpy as jnp

from ..forecasts import NON_NEGATIVE, POSITIVE, REAL, Data, Requirement, parameter
from ..numerics import Batch, divide
from ..numerics.special import (
    incomplete_gamma,
    log1mexp,
    log_gamma,
    log_gamma_kernel,
    log_half_step,
    log_or_least,
    times_log,
)
from ._family import Needs
from ._location_scale import Areas, InvertibleLocationScale, LocationScale
from ._parameters import one_of, shared
from ._per_case import Pair


def _loc_and_scale(family: Exponential | Gamma) -> tuple[Any, Batch]:
    scale = divide(1.0, family.rate) if family.scale is None else family.scale
    return jnp.zeros_like(scale) if family.loc is None else family.loc, scale


def log_upper_level(below: Batch, above: Batch) -> Batch:
    """`ln(above)`, from whichever of the two levels has the digits."""
    return jnp.where(below < above, jnp.log1p(-below), jnp.log(above))


class Exponential(InvertibleLocationScale):
    """The exponential law with this `rate`, or this `scale`, starting at `loc` or else at 0.

    Parameters are `[*batch]`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    rate: Data | None = parameter(POSITIVE)
    scale: Data | None = parameter(NON_NEGATIVE)
    loc: Data | None = parameter(REAL)

    def __init__(
        self, rate: Data | None = None, *, scale: Data | None = None, loc: Data | None = None
    ) -> None:
        one_of("Exponential", rate=rate, scale=scale)
        self.rate, self.scale, self.loc = shared(rate=rate, scale=scale, loc=loc)

    def _placement(self) -> tuple[Any, ...]:
        return _loc_and_scale(self)

    @staticmethod
    def _unit_support() -> tuple[float, float]:
        return 0.0, math.inf

    @staticmethod
    def _unit_crps_slopes(z: Batch) -> Pair:
        tail = jnp.exp(-z)
        return 1 - 2 * tail, 2 * (1 + z) * tail - 1.5

    @staticmethod
    def _unit_log_density(z: Batch) -> Batch:
        return -z

    @staticmethod
    def _unit_log_tails(z: Batch) -> Pair:
        return log1mexp(-z), -z

    @staticmethod
    def _unit_quantile(below: Batch, above: Batch) -> Batch:
        return -log_upper_level(below, above)

    @staticmethod
    def _unit_areas(z: Batch) -> Areas:
        tail = jnp.exp(-z)
        return tail, tail, tail * tail / 2

    @staticmethod
    def _unit_moments() -> tuple[float, float]:
        return 1.0, 1.0

    @staticmethod
    def _unit_log_power_integral(gamma: Batch) -> Batch:
        return -jnp.log(gamma)


def _half_mean_difference(a: Batch) -> Batch:
    return jnp.exp(log_half_step(a)) * jnp.sqrt(a / math.pi)


def _tail_and_kernel(z: Batch, a: Batch) -> Pair:
    tail = incomplete_gamma(a, z)
    part = tail.kernel * tail.ratio
    upper = jnp.where(tail.is_lower, 1 - part, part)
    return jnp.where(z == 0, 1, upper), jnp.where(z == 0, 0, tail.kernel)


class Gamma(LocationScale):
    """The gamma law of shape `concentration` and this `rate` or `scale`, from `loc` or else 0.

    `Censored(Gamma(k, rate, loc=-shift), lower=0)` is the censored shifted gamma law.

    **Reference:** Scheuerer and Möller (2015), for the CRPS.
    """

    concentration: Data = parameter(POSITIVE)
    rate: Data | None = parameter(POSITIVE)
    scale: Data | None = parameter(NON_NEGATIVE)
    loc: Data | None = parameter(REAL)

    def __init__(
        self,
        concentration: Data,
        rate: Data | None = None,
        *,
        scale: Data | None = None,
        loc: Data | None = None,
    ) -> None:
        one_of("Gamma", rate=rate, scale=scale)
        given = shared(concentration=concentration, rate=rate, scale=scale, loc=loc)
        self.concentration, self.rate, self.scale, self.loc = given

    def _placement(self) -> tuple[Any, ...]:
        return *_loc_and_scale(self), self.concentration

    def _smoothness_requirements(self) -> Needs:
        a = self.concentration
        return [Requirement("concentration", "be above 2 for this score", a <= 2, a)]

    @staticmethod
    def _unit_support(a: Batch) -> tuple[float, float]:
        return 0.0, math.inf

    @staticmethod
    def _unit_crps_slopes(z: Batch, a: Batch) -> Pair:
        tail, kernel = _tail_and_kernel(z, a)
        return 1 - 2 * tail, a * (2 * tail - 1) + 2 * kernel - _half_mean_difference(a)

    @staticmethod
    def _unit_log_density(z: Batch, a: Batch) -> Batch:
        # Near 0 the kernel's `a ln z` would cancel against `ln z`.
        log_z = log_or_least(z)
        near_zero = times_log(a - 1, log_z) - z - log_gamma(a)
        return jnp.where(z < a / 16, near_zero, log_gamma_kernel(a, z) - log_z)

    @staticmethod
    def _unit_log_tails(z: Batch, a: Batch) -> Pair:
        return incomplete_gamma(a, z).logs()

    @staticmethod
    def _unit_areas(z: Batch, a: Batch) -> Areas:
        (tail, kernel), (other, _) = _tail_and_kernel(z, a), _tail_and_kernel(2 * z, 2 * a)
        area = (a - z) * tail + kernel
        return tail, area, tail * (area + kernel) - _half_mean_difference(a) * other

    @staticmethod
    def _unit_centre_areas(zeros: Batch, a: Batch) -> Areas:
        return zeros + 1, a, a - _half_mean_difference(a)

    @staticmethod
    def _unit_moments(a: Batch) -> Pair:
        return a, jnp.sqrt(a)

    @staticmethod
    def _unit_log_power_integral(gamma: Batch, a: Batch) -> Batch:
        # A power of the density is the integral times another gamma density, at any point.
        other, at = gamma * (a - 1) + 1, Gamma._unit_log_density
        value = gamma * at(other / gamma, a) - at(other, other) - jnp.log(gamma)
        return jnp.where(other <= 0, jnp.inf, value)
