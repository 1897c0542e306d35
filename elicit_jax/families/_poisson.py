"""The Poisson family."""

import dataclasses
import math

import jax.numpy as jnp
from jax.scipy.special import i0e, i1e

from ..forecasts import NON_NEGATIVE, Data, parameter
from ..numerics import Batch
from ..numerics.special import Tail, incomplete_gamma, log_gamma_kernel
from ._counts import ClosedFormCounts, off_zero
from ._parameters import shared
from ._per_case import Pair

MEAN_COUNT = dataclasses.replace(
    NON_NEGATIVE, need="be finite and not negative", excludes=lambda x: (x < 0) | (x == math.inf)
)


class Poisson(ClosedFormCounts):
    """The Poisson law with mean `rate`, of shape `[*batch]`.

    **Reference:** Wei and Held (2014), for the CRPS.
    """

    rate: Data = parameter(MEAN_COUNT)

    def __init__(self, rate: Data) -> None:
        (self.rate,) = shared(rate=rate)

    def _support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def _mean_and_variance(self) -> Pair:
        return self.rate, self.rate

    def _log_mass(self, k: Batch) -> Batch:
        some = jnp.where(self.rate == 0, -jnp.inf, log_gamma_kernel(k, self.rate) - jnp.log(k))
        return jnp.where(k == 0, -self.rate, some)

    def _tail(self, k: Batch) -> tuple[Tail, float]:
        return incomplete_gamma(k + 1, off_zero(self.rate)).mirrored(), 1.0

    def _growth(self, k: int) -> Batch:
        return self.rate / (k + 1)

    def _half_mean_difference(self) -> Batch:
        return self.rate * (i0e(2 * self.rate) + i1e(2 * self.rate))
