"""The beta family."""

import math
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import POSITIVE, Data, Requirement, parameter
from ..numerics import Batch
from ..numerics.special import (
    incomplete_beta,
    log_beta,
    log_beta_kernel,
    log_half_step,
    log_or_least,
    times_log,
)
from ._family import Needs
from ._location_scale import LocationScale
from ._parameters import LOWER_BOUND, UPPER_BOUND, shared
from ._per_case import Pair, per_case
from ._uniform import interval_requirements


def _log_density(x: Batch, y: Batch, a: Batch, b: Batch) -> Batch:
    # Near an end, the kernel's logarithm would cancel against that of `x y`.
    log_x = jnp.where(y < 0.5, jnp.log1p(-y), log_or_least(x))
    log_y = jnp.where(x < 0.5, jnp.log1p(-x), log_or_least(y))
    near_an_end = times_log(a - 1, log_x) + times_log(b - 1, log_y) - log_beta(a, b)
    is_near = (16 * (a + b) * x < a) | (16 * (a + b) * y < b)
    return jnp.where(is_near, near_an_end, log_beta_kernel(a, b, x, y) - log_x - log_y)


class Beta(LocationScale):
    """The law with density proportional to `x^(a - 1) (1 - x)^(b - 1)` from 0 to 1.

    Give `lower` and `upper` to stretch it over another interval. Parameters are `[*batch]`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    a: Data = parameter(POSITIVE)
    b: Data = parameter(POSITIVE)
    lower: Data | None = parameter(LOWER_BOUND)
    upper: Data | None = parameter(UPPER_BOUND)
    _locations: ClassVar = ("lower", "upper")

    def __init__(
        self, a: Data, b: Data, lower: Data | None = None, upper: Data | None = None
    ) -> None:
        self.a, self.b, self.lower, self.upper = shared(a=a, b=b, lower=lower, upper=upper)

    def requirements(self, outcome: Array, eps: float) -> Needs:
        return super().requirements(outcome, eps) + interval_requirements(*self._support())

    def _support(self) -> Pair:
        zeros = jnp.zeros_like(self.a)
        lower = zeros if self.lower is None else self.lower
        return lower, zeros + 1 if self.upper is None else self.upper

    def _placement(self) -> tuple[Any, ...]:
        lower, upper = self._support()
        return lower, upper - lower, self.a, self.b

    @per_case
    def _crps(self, outcome: Batch) -> Batch:
        # Measured from the end that is nearer the mean, or the terms would cancel.
        (lower, upper), is_high = self._support(), self.a > self.b
        own, mirrored = (
            (self.a, self.b, lower, upper, outcome),
            (self.b, self.a, -upper, -lower, -outcome),
        )
        *parameters, outcome = (
            jnp.where(is_high, *pair) for pair in zip(mirrored, own, strict=True)
        )
        return LocationScale._crps(Beta(*parameters), outcome)

    def _smoothness_requirements(self) -> Needs:
        shapes = {"a": self.a, "b": self.b}
        return [Requirement(n, "be above 2 for this score", x <= 2, x) for n, x in shapes.items()]

    @staticmethod
    def _unit_support(a: Batch, b: Batch) -> tuple[float, float]:
        return 0.0, 1.0

    @staticmethod
    def _unit_crps_slopes(z: Batch, a: Batch, b: Batch) -> Pair:
        tail, is_end = incomplete_beta(a, b, z, 1 - z), (z == 0) | (z == 1)
        centred = jnp.where(is_end, jnp.where(z == 0, -1, 1), tail.centred())
        steps = log_half_step(a) + log_half_step(b) - log_half_step(a + b)
        spread = jnp.exp(steps) * jnp.sqrt(a / (a + b) * b / math.pi)
        return centred, (jnp.where(is_end, 0, 2 * tail.kernel) - a * centred - spread) / (a + b)

    @staticmethod
    def _unit_log_density(z: Batch, a: Batch, b: Batch) -> Batch:
        return _log_density(z, 1 - z, a, b)

    @staticmethod
    def _unit_log_tails(z: Batch, a: Batch, b: Batch) -> Pair:
        return incomplete_beta(a, b, z, 1 - z).logs()

    @staticmethod
    def _unit_moments(a: Batch, b: Batch) -> Pair:
        return a / (a + b), jnp.sqrt(a / (a + b) * (b / (a + b)) / (a + b + 1))

    @staticmethod
    def _unit_log_power_integral(gamma: Batch, a: Batch, b: Batch) -> Batch:
        # A power of the density is the integral times another beta density, at any point.
        c, d = gamma * (a - 1) + 1, gamma * (b - 1) + 1
        point = c / (c + d), d / (c + d)
        value = gamma * _log_density(*point, a, b) - _log_density(*point, c, d)
        return jnp.where((c <= 0) | (d <= 0), jnp.inf, value)
