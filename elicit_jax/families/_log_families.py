"""Laws whose logarithm is of a symmetric family."""

import abc
import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import NON_NEGATIVE, REAL, Data, Requirement, parameter
from ..numerics import Batch
from ..numerics.special import (
    beta_fraction,
    exp_or_zero,
    expm1_ratio,
    log_beta,
    log_or_least,
    power_series,
    zeta,
)
from ._family import Family, Needs
from ._laplace import Laplace
from ._location_scale import FAR, positive_scale, standardised
from ._logistic import Logistic
from ._normal import Normal
from ._parameters import shared
from ._per_case import Pair, per_case
from ._symmetric import Symmetric


class _LogFamily(Family):
    """The law of `exp(loc + scale * Z)`."""

    loc: Data = parameter(REAL)
    scale: Data = parameter(NON_NEGATIVE)
    _of_log: ClassVar[type[Symmetric]]

    def __init__(self, loc: Data, scale: Data) -> None:
        self.loc, self.scale = shared(loc=loc, scale=scale)

    @abc.abstractmethod
    def _crps_parts(self, z: Batch, x: Batch) -> Pair:
        """The CRPS at 0, and `E[X; X <= x]` for `x = exp(loc + scale z)`."""

    @staticmethod
    @abc.abstractmethod
    def _log_growth(scale: Batch) -> Batch:
        """`ln E exp(scale Z)`."""

    @property
    def _law(self) -> Symmetric:
        return self._of_log(self.loc, self.scale)

    def likely_outcome(self) -> Data:
        return jnp.exp(self.loc)

    def _density_requirements(self) -> Needs:
        return positive_scale(self)

    def _moment_requirements(self, order: int) -> tuple[Needs, Needs]:
        need = f"be below {1 / order:g} for this score"
        return [], [Requirement("scale", need, self.scale >= 1 / order, self.scale)]

    def _support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def _kinks(self) -> list[Array]:
        return [jnp.exp(points) for points in self._law._kinks()]

    @per_case
    def _log_density(self, x: Batch) -> Batch:
        is_outside = (x <= 0) | (x == jnp.inf)
        return jnp.where(is_outside, -jnp.inf, self._law._log_density(jnp.log(x)) - jnp.log(x))

    @per_case
    def _log_tails(self, x: Batch) -> Pair:
        return self._law._log_tails(log_or_least(x))

    @per_case
    def _quantile(self, below: Batch, above: Batch) -> Batch:
        return exp_or_zero(self._law._quantile(below, above))

    @per_case
    def _crps(self, outcome: Batch) -> Batch:
        z = jnp.where(outcome <= 0, -FAR, standardised(jnp.log(outcome) - self.loc, self.scale))
        at_zero, partial_mean = self._crps_parts(z, outcome)
        centred = self._of_log._unit_crps_slopes(z)[0]
        value = outcome * centred + at_zero - 2 * jnp.where(outcome <= 0, 0, partial_mean)
        return jnp.where(outcome == jnp.inf, outcome, value)

    @per_case
    def _error_and_spread(self, outcome: Batch) -> Pair:
        growth = self._log_growth(self.scale)
        mean, excess = jnp.exp(self.loc + growth), self._log_growth(2 * self.scale) - 2 * growth
        # Half of the exponent stands outside the root, so that only the result can overflow.
        spread = jnp.exp(self.loc + growth + excess / 2) * jnp.sqrt(-jnp.expm1(-excess))
        return outcome - mean, spread + jnp.zeros_like(outcome)


class LogNormal(_LogFamily):
    """The law whose logarithm is `Normal(loc, scale)`. Parameters are `[*batch]`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    _of_log: ClassVar = Normal

    def _moment_requirements(self, order: int) -> tuple[Needs, Needs]:
        return [], []

    def _smoothness_requirements(self) -> Needs:
        return []

    def _crps_parts(self, z: Batch, x: Batch) -> Pair:
        scale, log_mean = self.scale + jnp.zeros_like(z), self.loc + self.scale**2 / 2
        mean, is_wide = jnp.exp(log_mean), (log_mean > 60) | (scale > 8)
        plain = mean * jax.lax.erfc(scale / 2), mean * jax.lax.erfc((scale - z) / math.sqrt(2)) / 2

        def in_logarithms() -> Pair:
            """The mean may overflow, and a tail underflow, where their product does neither."""
            at_zero = 2 * jnp.exp(log_mean + Normal._log_upper_tail(scale / math.sqrt(2)))
            partial = exp_or_zero(log_mean + Normal._unit_log_tails(z - scale)[0])
            return jnp.where(is_wide, at_zero, plain[0]), jnp.where(is_wide, partial, plain[1])

        return jax.lax.cond(is_wide.any(), in_logarithms, lambda: plain)

    @staticmethod
    def _log_growth(scale: Batch) -> Batch:
        return scale * scale / 2

    @per_case
    def _log_power_integral(self, gamma: Batch) -> Batch:
        tilt = (1 - gamma) * (self.loc + (1 - gamma) * self.scale**2 / (2 * gamma))
        return self._law._log_power_integral(gamma) + tilt


class LogLogistic(_LogFamily):
    """The law whose logarithm is `Logistic(loc, scale)`. The CRPS needs `scale < 1`.

    Parameters are `[*batch]`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    _of_log: ClassVar = Logistic

    def _smoothness_requirements(self) -> Needs:
        return self._moment_requirements(2)[1]  # the density then falls faster than x at 0

    def _crps_parts(self, z: Batch, x: Batch) -> Pair:
        mean = jnp.exp(self.loc + self._log_growth(self.scale))
        lower, upper = jax.nn.sigmoid(z), jax.nn.sigmoid(-z)
        ratio, is_lower = beta_fraction(1 + self.scale, 1 - self.scale, lower, upper)
        part = x * exp_or_zero(Logistic._unit_log_density(z)) * ratio
        return mean * (1 - self.scale), jnp.where(is_lower, part, mean - part)

    @staticmethod
    def _log_growth(scale: Batch) -> Batch:
        series = scale**2 * power_series(scale**2, lambda n: zeta(2 * n + 2) / (n + 1), 0.25)
        direct = jnp.log(math.pi * scale / jnp.sin(math.pi * (1 - scale)))
        return jnp.where(scale < 0.5, series, direct)

    @per_case
    def _log_power_integral(self, gamma: Batch) -> Batch:
        tilt = (gamma - 1) * self.scale
        value = log_beta(gamma - tilt, gamma + tilt) + (1 - gamma) * (
            self.loc + jnp.log(self.scale)
        )
        return jnp.where(tilt >= gamma, jnp.inf, value)


class LogLaplace(_LogFamily):
    """The law whose logarithm is `Laplace(loc, scale)`. The CRPS needs `scale < 1`.

    Parameters are `[*batch]`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    _of_log: ClassVar = Laplace

    def _crps_parts(self, z: Batch, x: Batch) -> Pair:
        median, scale = jnp.exp(self.loc), self.scale
        under = x * exp_or_zero(z) / (1 + scale)
        over = median * (1 / (1 + scale) + z * expm1_ratio((scale - 1) * z))
        return median * (1 / (1 + scale) + scale / (4 - scale**2)), jnp.where(
            z < 0, under, over
        ) / 2

    @staticmethod
    def _log_growth(scale: Batch) -> Batch:
        return -jnp.log1p(-scale * scale)

    @per_case
    def _log_power_integral(self, gamma: Batch) -> Batch:
        tilt = (gamma - 1) * self.scale / gamma
        value = self._law._log_power_integral(gamma) + (1 - gamma) * self.loc
        return jnp.where(tilt >= 1, jnp.inf, value + self._log_growth(tilt))
