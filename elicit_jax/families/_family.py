"""Parametric laws on the real line."""

import abc

from jaxtyping import Array, Float

from ..forecasts import Forecast, Requirement


class Family(Forecast):
    """A parametric law on the real line."""

    @abc.abstractmethod
    def _crps(self, outcome: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        """The integral over `t` of `(cdf(t) - 1{outcome <= t})^2`."""

    @abc.abstractmethod
    def _log_density(self, outcome: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        """The logarithm of the density at the outcome."""

    @abc.abstractmethod
    def _error_and_spread(self, outcome: Float[Array, "*batch"]) -> tuple[Array, Array]:
        """`outcome - mean` and the standard deviation."""

    @abc.abstractmethod
    def _density_requirements(self) -> list[Requirement]:
        """What a valid forecast must also satisfy to have a density."""
