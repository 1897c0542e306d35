"""The binomial and negative binomial families."""

import dataclasses
import math

import jax
import jax.numpy as jnp

from ..forecasts import COUNT, POSITIVE, PROBABILITY, Data, parameter
from ..numerics import Batch, divide
from ..numerics.special import Tail, incomplete_beta, log_beta_kernel, times_log
from ._counts import ClosedFormCounts, half_mean_difference, off_zero
from ._parameters import one_of, shared
from ._per_case import Pair, per_case
from ._poisson import MEAN_COUNT

_POSITIVE_PROBABILITY = dataclasses.replace(
    PROBABILITY, need="lie in (0, 1]", excludes=lambda x: (x <= 0) | (x > 1)
)


def _log_of(p: Batch, complement: Batch) -> Batch:
    return jnp.where(complement < 0.5, jnp.log1p(-complement), jnp.log(p))


def log_binomial_mass(k: Batch, count: Batch, p: Batch, q: Batch) -> Batch:
    """`ln P(k successes in count trials)`, with `p + q = 1`."""
    between = log_beta_kernel(k, count - k, p, q) + jnp.log(count / (count - k) / k)
    between = jnp.where((p == 0) | (q == 0), -jnp.inf, between)
    all_alike = times_log(count, _log_of(jnp.where(k == 0, q, p), jnp.where(k == 0, p, q)))
    return jnp.where((k == 0) | (k == count), all_alike, between)


class Binomial(ClosedFormCounts):
    """The number of successes in `count` trials of probability `prob`, each `[*batch]`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    count: Data = parameter(COUNT)
    prob: Data = parameter(PROBABILITY)

    def __init__(self, count: Data, prob: Data) -> None:
        self.count, self.prob = shared(count=count, prob=prob)

    @property
    def _trials(self) -> Batch:
        return jax.lax.stop_gradient(self.count)

    def _support(self) -> tuple[float, Batch]:
        return 0.0, self._trials

    def _mean_and_variance(self) -> Pair:
        return self._trials * self.prob, self._trials * self.prob * (1 - self.prob)

    def _log_mass(self, k: Batch) -> Batch:
        return log_binomial_mass(k, self._trials, self.prob, 1 - self.prob)

    def _tail(self, k: Batch) -> tuple[Tail, float]:
        p, q = off_zero(self.prob), off_zero(1 - self.prob)
        return incomplete_beta(self._trials - k, k + 1, q, p), 1.0

    def _growth(self, k: int) -> Batch:
        return (self._trials - k) / (k + 1) * divide(self.prob, 1 - self.prob)

    @per_case
    def _crps(self, outcome: Batch) -> Batch:
        # Counting the rarer result keeps the digits of a nearly certain forecast.
        is_high = self.prob > 0.5
        rarer = Binomial(self.count, jnp.where(is_high, 1 - self.prob, self.prob))
        return ClosedFormCounts._crps(rarer, jnp.where(is_high, self._trials - outcome, outcome))

    def _half_mean_difference(self) -> Batch:
        return half_mean_difference(self._trials, 4 * self.prob * (1 - self.prob))


class NegativeBinomial(ClosedFormCounts):
    """The number of failures before `count` successes of probability `prob`, each `[*batch]`.

    `count` need not be whole. The mean `mu = count (1 - prob) / prob` may stand in for `prob`.

    **Reference:** Wei and Held (2014), for the CRPS.
    """

    count: Data = parameter(POSITIVE)
    prob: Data | None = parameter(_POSITIVE_PROBABILITY)
    mu: Data | None = parameter(MEAN_COUNT)

    def __init__(self, count: Data, prob: Data | None = None, *, mu: Data | None = None) -> None:
        one_of("NegativeBinomial", prob=prob, mu=mu)
        self.count, self.prob, self.mu = shared(count=count, prob=prob, mu=mu)

    def _chances(self) -> Pair:
        """Of a success and of a failure."""
        if self.prob is not None:
            return self.prob, 1 - self.prob
        return divide(self.count, self.count + self.mu), divide(self.mu, self.count + self.mu)

    def _support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def _mean_and_variance(self) -> Pair:
        p, q = self._chances()
        mean = self.count * divide(q, p) if self.mu is None else self.mu
        return mean, divide(mean, p)

    def _log_mass(self, k: Batch) -> Batch:
        p, q = self._chances()
        some = jnp.where(q == 0, -jnp.inf, log_beta_kernel(self.count, k, p, q) - jnp.log(k))
        return jnp.where(k == 0, self.count * _log_of(p, q), some)

    def _tail(self, k: Batch) -> tuple[Tail, Batch]:
        p, q = self._chances()
        return incomplete_beta(self.count, k + 1, p, off_zero(q)), 1 / p

    def _growth(self, k: int) -> Batch:
        return (self.count + k) / (k + 1) * self._chances()[1]

    def _half_mean_difference(self) -> Batch:
        p, q = self._chances()
        return half_mean_difference(-self.count, -4 * divide(divide(q, p), p))
