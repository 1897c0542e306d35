"""The extreme-value families. Their formulas are smooth through `xi = 0`, in `xi` too."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..forecasts import NON_NEGATIVE, REAL, Data, Requirement, parameter
from ..numerics import Batch
from ..numerics.special import (
    exp_or_zero,
    expm1_ratio,
    log1mexp,
    log1p_ratio,
    log_gamma,
    power_series,
    times_log,
    upper_gamma_fraction,
    zeta,
)
from ._family import Needs
from ._gamma import log_upper_level
from ._location_scale import Areas, InvertibleLocationScale
from ._parameters import SHAPE, shared
from ._per_case import Pair


def _reduced(z: Batch, xi: Batch) -> Batch:
    """`ln(1 + xi z) / xi`, which has the law of `xi = 0`."""
    is_end = (xi * z <= -1) | (z == -1 / xi)
    return jnp.where(is_end, jnp.where(xi > 0, -jnp.inf, jnp.inf), z * log1p_ratio(xi * z))


def _expanded(u: Batch, xi: Batch) -> Batch:
    """The inverse of `_reduced`."""
    far = (jnp.where(u == jnp.inf, 0, jnp.exp(xi * u)) - 1) / xi
    return jnp.where(jnp.abs(xi * u) < 0.5, u * expm1_ratio(xi * u), far)


class _Extreme(InvertibleLocationScale):
    xi: Data = parameter(SHAPE)
    loc: Data = parameter(REAL)
    scale: Data = parameter(NON_NEGATIVE)

    def __init__(self, xi: Data, loc: Data = 0.0, scale: Data = 1.0) -> None:
        self.xi, self.loc, self.scale = shared(xi=xi, loc=loc, scale=scale)

    def _placement(self) -> tuple[Any, ...]:
        return self.loc, self.scale, self.xi

    def _moment_requirements(self, order: int) -> tuple[Needs, Needs]:
        need = f"be below {1 / order:g} for this score"
        return [], [Requirement("xi", need, self.xi >= 1 / order, self.xi)]


class GPD(_Extreme):
    """The generalised Pareto law: `P(X > loc + scale z) = (1 + xi z)^(-1 / xi)` for `z >= 0`.

    The CRPS needs `xi < 1`. SciPy's `c` is `xi`. Parameters are `[*batch]`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    @staticmethod
    def _unit_support(xi: Batch) -> tuple[float, Batch]:
        return 0.0, jnp.where(xi < 0, -1 / xi, jnp.inf)

    @staticmethod
    def _unit_crps_slopes(z: Batch, xi: Batch) -> Pair:
        u = _reduced(z, xi)
        tail = exp_or_zero(-u)
        return 1 - 2 * tail, 2 * (z * tail - _expanded(u, xi - 1)) + 1 / (2 - xi)

    @staticmethod
    def _unit_log_density(z: Batch, xi: Batch) -> Batch:
        return times_log(1 + xi, -_reduced(z, xi))

    @staticmethod
    def _unit_log_tails(z: Batch, xi: Batch) -> Pair:
        u = _reduced(z, xi)
        return log1mexp(-u), -u

    @staticmethod
    def _unit_quantile(below: Batch, above: Batch, xi: Batch) -> Batch:
        return _expanded(-log_upper_level(below, above), xi)

    @staticmethod
    def _unit_areas(z: Batch, xi: Batch) -> Areas:
        tail = exp_or_zero(-_reduced(z, xi))
        width = tail * (1 + xi * z)
        return tail, width / (1 - xi), tail * width / (2 - xi)

    @staticmethod
    def _unit_moments(xi: Batch) -> Pair:
        return 1 / (1 - xi), 1 / ((1 - xi) * jnp.sqrt(1 - 2 * xi))

    @staticmethod
    def _unit_log_power_integral(gamma: Batch, xi: Batch) -> Batch:
        rate = gamma * (1 + xi) - xi
        return jnp.where(rate <= 0, jnp.inf, -jnp.log(rate))


def _log_gamma_slope(xi: Batch) -> Batch:
    """`ln Γ(1 - xi) / xi`."""
    series = power_series(xi, lambda n: zeta(n + 1) / (n + 1) if n else np.euler_gamma, 0.3)
    return jnp.where(jnp.abs(xi) < 0.3, series, log_gamma(1 - xi) / xi)


def _gev_mean(xi: Batch) -> Batch:
    return _expanded(_log_gamma_slope(xi), xi)


def _gev_excess(u: Batch, xi: Batch) -> tuple[Batch, Array]:
    """`E (Z - z)₊` if the flag is set, else `E (z - Z)₊`: each is an integral over `t = -ln F`."""
    t = exp_or_zero(-u)
    is_high = t < 2
    series = 0.0
    for n in range(14 if u.dtype == jnp.float32 else 24, 0, -1):
        series = (1 / math.factorial(n)) / (n - xi) - t * series
    fraction = upper_gamma_fraction(-xi, jnp.where(is_high | (t > 1e3), 1e3, t))
    size = exp_or_zero(xi * u - jnp.where(is_high, u, t))
    return jnp.where(
        jnp.isinf(u) | (t > 1e3), 0, size * jnp.where(is_high, series, fraction)
    ), is_high


class GEV(_Extreme):
    """The generalised extreme-value law: `P(X <= loc + scale z) = exp(-(1 + xi z)^(-1 / xi))`.

    The CRPS needs `xi < 1`. SciPy's `c` is `-xi`. Parameters are `[*batch]`.

    **Reference:** Friederichs and Thorarinsdottir (2012), for the CRPS.
    """

    def _smoothness_requirements(self) -> Needs:
        return [Requirement("xi", "be above -0.5 for this score", self.xi <= -0.5, self.xi)]

    @staticmethod
    def _unit_support(xi: Batch) -> Pair:
        return jnp.where(xi > 0, -1 / xi, -jnp.inf), jnp.where(xi < 0, -1 / xi, jnp.inf)

    @staticmethod
    def _unit_crps_slopes(z: Batch, xi: Batch) -> Pair:
        u, mean = _reduced(z, xi), _gev_mean(xi)
        lower, upper = map(exp_or_zero, GEV._unit_log_tails(z, xi))
        excess, is_high = _gev_excess(u, xi)
        spread = jnp.exp(xi * _log_gamma_slope(xi)) * _expanded(jnp.full_like(xi, math.log(2)), xi)
        side = jnp.where(is_high, 2 * z * upper - mean, mean - 2 * z * lower)
        return lower - upper, side + 2 * excess - spread

    @staticmethod
    def _unit_log_density(z: Batch, xi: Batch) -> Batch:
        u = _reduced(z, xi)
        t = exp_or_zero(-u)
        return jnp.where(t == jnp.inf, -jnp.inf, times_log(1 + xi, -u) - t)

    @staticmethod
    def _unit_log_tails(z: Batch, xi: Batch) -> Pair:
        u = _reduced(z, xi)
        t = exp_or_zero(-u)
        return -t, jnp.where(u > 40, -u, log1mexp(-t))

    @staticmethod
    def _unit_quantile(below: Batch, above: Batch, xi: Batch) -> Batch:
        return _expanded(-jnp.log(-log_upper_level(above, below)), xi)

    @staticmethod
    def _unit_moments(xi: Batch) -> Pair:
        # `bend` is `(ln Γ(1 - 2 xi) - 2 ln Γ(1 - xi)) / xi²`.
        slope = _log_gamma_slope(xi)
        series = power_series(xi, lambda n: zeta(n + 2) * (2 ** (n + 2) - 2) / (n + 2), 0.15)
        bend = jnp.where(jnp.abs(xi) < 0.15, series, 2 * (_log_gamma_slope(2 * xi) - slope) / xi)
        return _gev_mean(xi), jnp.exp(xi * slope) * jnp.sqrt(_expanded(bend, xi * xi))

    @staticmethod
    def _unit_log_power_integral(gamma: Batch, xi: Batch) -> Batch:
        shape = gamma * (1 + xi) - xi
        return jnp.where(shape <= 0, jnp.inf, log_gamma(shape) - shape * jnp.log(gamma))
