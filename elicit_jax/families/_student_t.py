"""Student's t family."""

import math
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import NON_NEGATIVE, POSITIVE, REAL, Data, Requirement, parameter
from ..numerics import Batch, divide
from ..numerics.special import (
    LOG_ROOT_TWO_PI,
    beta_fraction,
    both_log_tails,
    exp_or_zero,
    expm1_ratio,
    fold,
    log_half_step,
    power_series,
    zeta,
)
from ._family import Needs
from ._location_scale import FAR, Areas, LocationScale
from ._parameters import shared
from ._per_case import Pair


def _log_peak(df: Batch) -> Batch:
    return log_half_step(df / 2) - LOG_ROOT_TWO_PI


def _log_fall(z: Batch, df: Batch) -> Batch:
    """`ln(1 + z² / df)`."""
    t = fold(z) / jnp.sqrt(df)
    return jnp.where(t > FAR, 2, 1) * jnp.log1p(jnp.where(t > FAR, t, divide(z, df) * z))


def _ratio_to_density(z: Batch, df: Batch) -> tuple[Batch, Array]:
    """Over the density at `z >= 0`: the tail if that is the flag, else `P(0 < Z < z)`."""
    square = divide(z, df) * z
    x = jnp.where(square > FAR, 0, 1 / (1 + square))
    ratio, is_tail = beta_fraction(df / 2, 0.5, x, jnp.where(square > 1, 1 - x, square * x))
    return z * ratio / 2, is_tail


def _upper_tail(z: Batch, df: Batch) -> Batch:
    ratio, is_tail = _ratio_to_density(z, df)
    part = ratio * exp_or_zero(StudentT._unit_log_density(z, df))
    return jnp.where(is_tail, part, 0.5 - part)


def _spread_exponent(df: Batch) -> Batch:
    """`ln(B(1/2, df - 1/2) / B(1/2, df / 2)) / (df - 1)`, which is smooth at `df = 1`."""

    def coefficient(n: int) -> float:
        polygammas = (-1) ** n * (2 ** (n + 1) - 2) * zeta(n + 1) if n else 2 * math.log(2)
        return polygammas * (0.5 ** (n + 1) - 1) / (n + 1)

    steps = log_half_step(df / 2) - log_half_step(df - 0.5) - jnp.log(2 - 1 / df) / 2
    is_near = jnp.abs(df - 1) < 0.125
    return jnp.where(is_near, power_series(df - 1, coefficient, 0.125), divide(steps, df - 1))


def _areas(z: Batch, df: Batch, tail: Batch, squared_tail: Batch) -> Areas:
    factor = jnp.exp(_log_peak(df)) * df / (df - 1)
    moment = factor * exp_or_zero((1 - df) / 2 * _log_fall(z, df))
    spread = 2 * factor * jnp.exp((df - 1) * _spread_exponent(df))
    return tail, moment - z * tail, tail * (2 * moment - z * tail) - spread * squared_tail


class StudentT(LocationScale):
    """Student's t law with `df` degrees of freedom. Parameters are `[*batch]`.

    The CRPS needs `df > 1`, and the Dawid-Sebastiani score `df > 2`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    df: Data = parameter(POSITIVE)
    loc: Data = parameter(REAL)
    scale: Data = parameter(NON_NEGATIVE)
    _is_symmetric: ClassVar[bool] = True

    def __init__(self, df: Data, loc: Data = 0.0, scale: Data = 1.0) -> None:
        self.df, self.loc, self.scale = shared(df=df, loc=loc, scale=scale)

    def _placement(self) -> tuple[Any, ...]:
        return self.loc, self.scale, self.df

    def _moment_requirements(self, order: int) -> tuple[Needs, Needs]:
        needs = [Requirement("df", f"be above {order} for this score", self.df <= order, self.df)]
        return needs, needs

    def _smoothness_requirements(self) -> Needs:
        return []

    @staticmethod
    def _unit_crps_slopes(z: Batch, df: Batch) -> Pair:
        # The two terms in 1 / (df - 1) of the textbook formula, as one divided difference.
        exponent = _spread_exponent(df)
        gap = _log_fall(z, df) / 2 + exponent
        factor = -2 * df * jnp.exp(_log_peak(df) + (df - 1) * exponent)
        centred = 1 - 2 * _upper_tail(fold(z), df)
        return jnp.where(z < 0, -centred, centred), factor * gap * expm1_ratio((1 - df) * gap)

    @staticmethod
    def _unit_log_density(z: Batch, df: Batch) -> Batch:
        return _log_peak(df) - (df + 1) / 2 * _log_fall(z, df)

    @staticmethod
    def _unit_log_tails(z: Batch, df: Batch) -> Pair:
        ratio, is_tail = _ratio_to_density(fold(z), df)
        log_density = StudentT._unit_log_density(z, df)
        tail = jnp.where(is_tail, ratio, 0.5 - ratio * exp_or_zero(log_density))
        return both_log_tails(jnp.log(tail) + jnp.where(is_tail, log_density, 0), z < 0)

    @staticmethod
    def _unit_areas(z: Batch, df: Batch) -> Areas:
        # The squared density times `df + z²` is that of a t law with `2 df - 1` degrees.
        return _areas(z, df, _upper_tail(z, df), _upper_tail(z * jnp.sqrt(2 - 1 / df), 2 * df - 1))

    @staticmethod
    def _unit_centre_areas(zeros: Batch, df: Batch) -> Areas:
        return _areas(zeros, df, zeros + 0.5, zeros + 0.5)

    @staticmethod
    def _unit_moments(df: Batch) -> tuple[float, Batch]:
        return 0.0, jnp.sqrt(1 + 2 / (df - 2))

    @staticmethod
    def _unit_log_power_integral(gamma: Batch, df: Batch) -> Batch:
        other = gamma * (df + 1) - 1
        return gamma * _log_peak(df) - _log_peak(other) + jnp.log(df / other) / 2
