"""The uniform family."""

import math
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import REAL, Data, Requirement, parameter
from ..numerics import Batch
from ._family import Needs
from ._location_scale import Areas, InvertibleLocationScale
from ._parameters import UPPER_END, shared
from ._per_case import Pair


def interval_requirements(lower: Batch, upper: Batch) -> Needs:
    return [
        Requirement("lower", "be finite", jnp.isinf(lower), lower),
        Requirement("upper", "be finite", jnp.isinf(upper), upper),
        Requirement("upper", "be above `lower`", upper <= lower, upper),
    ]


class Uniform(InvertibleLocationScale):
    """The uniform law from `lower` to `upper`, each `[*batch]`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    lower: Data = parameter(REAL)
    upper: Data = parameter(UPPER_END)
    _locations: ClassVar = ("lower", "upper")

    def __init__(self, lower: Data, upper: Data) -> None:
        self.lower, self.upper = shared(lower=lower, upper=upper)

    def requirements(self, outcome: Array, eps: float) -> Needs:
        return interval_requirements(self.lower, self.upper)

    def _placement(self) -> tuple[Any, ...]:
        return self.lower, self.upper - self.lower

    def _support(self) -> Pair:
        return self.lower, self.upper

    @staticmethod
    def _unit_support() -> tuple[float, float]:
        return 0.0, 1.0

    @staticmethod
    def _unit_crps_slopes(z: Batch) -> Pair:
        return 2 * z - 1, 1 / 3 - z * z

    @staticmethod
    def _unit_log_density(z: Batch) -> Batch:
        return jnp.zeros_like(z)

    @staticmethod
    def _unit_log_tails(z: Batch) -> Pair:
        return jnp.log(z), jnp.log1p(-z)

    @staticmethod
    def _unit_quantile(below: Batch, above: Batch) -> Batch:
        return below

    @staticmethod
    def _unit_areas(z: Batch) -> Areas:
        return 1 - z, (1 - z) ** 2 / 2, (1 - z) ** 3 / 3

    @staticmethod
    def _unit_moments() -> tuple[float, float]:
        return 0.5, math.sqrt(1 / 12)

    @staticmethod
    def _unit_log_power_integral(gamma: Batch) -> Batch:
        return jnp.zeros_like(gamma)
