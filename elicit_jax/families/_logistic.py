"""The logistic family."""

import math
from typing import ClassVar

import jax.numpy as jnp

from ..numerics import Batch
from ..numerics.special import fold, log_beta, power_series
from ._family import Needs
from ._location_scale import Areas
from ._per_case import Pair
from ._symmetric import Symmetric


class Logistic(Symmetric):
    """The law with cdf `1 / (1 + exp(-(x - loc) / scale))`. Parameters are `[*batch]`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    _area_roundings: ClassVar = 1

    def _smoothness_requirements(self) -> Needs:
        return []

    @staticmethod
    def _unit_crps_slopes(z: Batch) -> Pair:
        tail, area, _ = Logistic._unit_areas(fold(z))
        return jnp.where(z < 0, 2 * tail - 1, 1 - 2 * tail), 2 * (fold(z) * tail + area) - 1

    @staticmethod
    def _unit_log_density(z: Batch) -> Batch:
        return -fold(z) - 2 * jnp.log1p(jnp.exp(-fold(z)))

    @staticmethod
    def _log_upper_tail(z: Batch) -> Batch:
        return -z - jnp.log1p(jnp.exp(-z))

    @staticmethod
    def _upper_quantile(tail: Batch) -> Batch:
        return jnp.log1p((1 - 2 * tail) / tail)

    @staticmethod
    def _unit_areas(z: Batch) -> Areas:
        odds = jnp.exp(-z)
        tail, area = odds / (1 + odds), jnp.log1p(odds)
        series = tail * tail * power_series(tail, lambda n: 1 / (n + 2), 0.125)
        return tail, area, jnp.where(tail < 0.125, series, area - tail)

    @staticmethod
    def _unit_moments() -> tuple[float, float]:
        return 0.0, math.pi / math.sqrt(3)

    @staticmethod
    def _unit_log_power_integral(gamma: Batch) -> Batch:
        return log_beta(gamma, gamma)
