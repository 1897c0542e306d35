"""The normal family."""

import math

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri

from ._family import Needs
from ._location_scale import Areas
from ._per_case import Batch, Pair
from ._symmetric import Symmetric

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_ASYMPTOTIC = 12.0  # erfc underflows in float32 a little beyond


def _density(z: Batch) -> Batch:
    return jnp.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def _tail(z: Batch) -> Batch:
    return jax.lax.erfc(z / math.sqrt(2)) / 2


class Normal(Symmetric):
    """Normal forecasts with mean `loc` and standard deviation `scale`, each `[*batch]`.

    A scale of 0 is a point forecast, which has a CRPS but no density.
    """

    def _smoothness_requirements(self) -> Needs:
        return []

    @staticmethod
    def _unit_crps_slopes(z: Batch) -> Pair:
        return jax.lax.erf(z / math.sqrt(2)), 2 * _density(z) - 1 / math.sqrt(math.pi)

    @staticmethod
    def _unit_log_density(z: Batch) -> Batch:
        return -z * (z / 2) - _LOG_ROOT_TWO_PI

    @staticmethod
    def _log_upper_tail(z: Batch) -> Batch:
        is_far, inverse = z > _ASYMPTOTIC, 1 / z
        mills = 1.0
        for n in range(5 if z.dtype == jnp.float32 else 16, 0, -1):
            mills = 1 - (2 * n - 1) * (inverse * inverse) * mills
        exponent = jnp.where(is_far, Normal._unit_log_density(z), 0)
        return exponent + jnp.log(jnp.where(is_far, mills * inverse, _tail(z)))

    @staticmethod
    def _upper_quantile(tail: Batch) -> Batch:
        return -ndtri(tail)

    @staticmethod
    def _unit_areas(z: Batch) -> Areas:
        tail, density = _tail(z), _density(z)
        squares = tail * (2 * density - z * tail) - _tail(math.sqrt(2) * z) / math.sqrt(math.pi)
        return tail, density - z * tail, squares

    @staticmethod
    def _unit_moments() -> tuple[float, float]:
        return 0.0, 1.0

    @staticmethod
    def _unit_log_power_integral(gamma: Batch) -> Batch:
        return (1 - gamma) * _LOG_ROOT_TWO_PI - jnp.log(gamma) / 2
