"""The Laplace family."""

import math

import jax.numpy as jnp
from jaxtyping import Array

from ..numerics import Batch
from ..numerics.special import fold
from ._location_scale import Areas
from ._per_case import Pair
from ._symmetric import Symmetric


class Laplace(Symmetric):
    """The law with density `exp(-|x - loc| / scale) / (2 scale)`. Parameters are `[*batch]`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    def _kinks(self) -> list[Array]:
        return [self.loc[None]]

    @staticmethod
    def _unit_crps_slopes(z: Batch) -> Pair:
        beyond = jnp.exp(-fold(z))
        return jnp.where(z < 0, beyond - 1, 1 - beyond), (1 + fold(z)) * beyond - 0.75

    @staticmethod
    def _unit_log_density(z: Batch) -> Batch:
        return -jnp.sign(z) * z - math.log(2)

    @staticmethod
    def _log_upper_tail(z: Batch) -> Batch:
        return -z - math.log(2)

    @staticmethod
    def _upper_quantile(tail: Batch) -> Batch:
        return -jnp.log(2 * tail)

    @staticmethod
    def _unit_areas(z: Batch) -> Areas:
        tail = jnp.exp(-z) / 2
        return tail, tail, tail * tail / 2

    @staticmethod
    def _unit_moments() -> tuple[float, float]:
        return 0.0, math.sqrt(2)

    @staticmethod
    def _unit_log_power_integral(gamma: Batch) -> Batch:
        return (1 - gamma) * math.log(2) - jnp.log(gamma)
