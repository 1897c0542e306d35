"""A density times a number, for estimating the share of data that a model accounts for."""

from typing import Any, NoReturn

import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import Data, Shape
from ..numerics import Batch
from ._density_nodes import Nodes
from ._family import Family, Needs
from ._parameters import shared_with


class Enlarged(Family):
    """`exp(log_mass)` times the base's density. It has only the scores of densities."""

    base: Family
    log_mass: Data

    def __init__(self, base: Family, log_mass: Data) -> None:
        if not isinstance(base, Family):
            raise TypeError(f"An enlarged model must be a family, got {type(base).__name__}.")
        self.base, self.log_mass = shared_with(base, log_mass=log_mass)

    @property
    def batch_shape(self) -> Shape:
        return self.base.batch_shape

    def requirements(self, outcome: Array, eps: float) -> Needs:
        return self.base.requirements(outcome, eps)

    def _density_requirements(self) -> Needs:
        return self.base._density_requirements()

    def _log_density(self, x: Batch) -> Batch:
        return self.base._log_density(x) + self.log_mass

    def _log_power_integral(self, gamma: Batch) -> Batch:
        return self.base._log_power_integral(gamma) + gamma * self.log_mass

    def _density_nodes(self) -> tuple[Nodes, Nodes]:
        weights, log_density = self.base._density_nodes()
        return weights, log_density + jnp.expand_dims(self.log_mass, -1)

    def _log_tails(self, x: Any = None) -> NoReturn:
        raise TypeError("An enlarged model needs a score of densities, such as `ej.power_score`.")

    _support = _log_tails
