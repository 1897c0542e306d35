"""The normal family."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri

from ..numerics import Batch, divide
from ..numerics.special import LOG_ROOT_TWO_PI, fold, log1mexp, scaled_erfc
from ._family import Family, Needs
from ._location_scale import Areas, at_the_ends
from ._per_case import Pair
from ._symmetric import Symmetric

_ROOT_HALF = math.sqrt(0.5)  # a product is faster than a quotient
_ASYMPTOTIC = 12.0  # erfc underflows in float32 a little beyond


def _density(z: Batch) -> Batch:
    return jnp.exp(-z * z / 2) * (2 * math.pi) ** -0.5


def _tail(z: Batch) -> Batch:
    return jax.lax.erfc(z * _ROOT_HALF) / 2


def _log_tail(z: Batch, log_density: Batch, log_factor: Any) -> Batch:
    """The tail beyond `z >= 0` times a factor, given the density times the same."""
    is_far, inverse, mills = z > _ASYMPTOTIC, 1 / z, 1.0
    for n in range(5 if z.dtype == jnp.float32 else 16, 0, -1):
        mills = 1 - (2 * n - 1) * (inverse * inverse) * mills
    rest = jnp.log(jnp.where(is_far, mills * inverse, _tail(z)))
    return jnp.where(is_far, log_density, log_factor) + rest


class Normal(Symmetric):
    """Normal forecasts with mean `loc` and standard deviation `scale`, each `[*batch]`.

    A scale of 0 is a point forecast, which has a CRPS but no density.

    **Reference:** Gneiting and Raftery (2007), for the CRPS.
    """

    def _smoothness_requirements(self) -> Needs:
        return []

    def _measured_from(self, point: Batch) -> tuple[Family, Batch]:
        law = _FarNormal(self, point)
        return law, law.log_factor

    @staticmethod
    def _unit_crps_slopes(z: Batch) -> Pair:
        return jax.lax.erf(z * _ROOT_HALF), 2 * _density(z) - 1 / math.sqrt(math.pi)

    @staticmethod
    def _unit_log_density(z: Batch) -> Batch:
        return -z * (z / 2) - LOG_ROOT_TWO_PI

    @staticmethod
    def _log_upper_tail(z: Batch) -> Batch:
        return _log_tail(z, Normal._unit_log_density(z), 0)

    @staticmethod
    def _upper_quantile(tail: Batch) -> Batch:
        return -ndtri(tail)

    @staticmethod
    def _unit_areas(z: Batch) -> Areas:
        # One exponential serves all three, and its rounding is not magnified where they cancel.
        density, mills = _density(z), math.sqrt(math.pi / 2) * scaled_erfc(z * _ROOT_HALF)
        squares = mills * (2 - z * mills) - math.sqrt(math.pi) * scaled_erfc(z)
        return density * mills, density * (1 - z * mills), density * density * squares

    @staticmethod
    def _unit_moments() -> tuple[float, float]:
        return 0.0, 1.0

    @staticmethod
    def _unit_log_power_integral(gamma: Batch) -> Batch:
        return (1 - gamma) * LOG_ROOT_TWO_PI - jnp.log(gamma) / 2


class _FarNormal(Family):
    """A normal law over `exp(-z² / 2)` at `point`, whose squares of `z` cancel on paper."""

    law: Normal
    point: Batch

    def _z(self, x: Batch) -> Batch:
        return divide(x - self.law.loc, self.law.scale)

    @property
    def log_factor(self) -> Batch:
        return self._z(self.point) ** 2 / 2

    def _support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def _unit_log_density(self, x: Batch) -> Batch:
        step = divide(x - self.point, self.law.scale)
        return -step * (self._z(self.point) + step / 2) - LOG_ROOT_TWO_PI

    def _log_density(self, x: Batch) -> Batch:
        return jnp.where(
            jnp.isinf(x), -jnp.inf, self._unit_log_density(x) - jnp.log(self.law.scale)
        )

    def _log_tails(self, x: Batch) -> Pair:
        z = self._z(x)
        small = _log_tail(fold(z), self._unit_log_density(x), self.log_factor)
        large = log1mexp(small - self.log_factor)
        tails = jnp.where(z < 0, small, large), jnp.where(z < 0, large, small)
        return at_the_ends(x == -jnp.inf, x == jnp.inf, *tails)
