"""What the laws of counts share."""

import abc
from typing import Any, Self

import jax
import jax.numpy as jnp

from ..forecasts import Data
from ..numerics import Batch, tangent_only
from ..numerics.special import Tail, clamp, half_line_rule
from ._family import Family
from ._location_scale import at_the_ends
from ._parameters import rebuilt
from ._per_case import Pair, per_case

_SUMMED_TAILS = 6


def off_zero(x: Batch) -> Batch:
    """A rate or probability of 0 becomes one at which logarithms give the one-sided slopes."""
    return x + jnp.where(x == 0, 16 * jnp.finfo(x.dtype).tiny ** 0.5, 0).astype(x.dtype)


class Counts(Family):
    """A law on the whole numbers of its support."""

    @abc.abstractmethod
    def _log_mass(self, k: Batch) -> Batch:
        """At a whole number of the support."""

    @abc.abstractmethod
    def _log_tails_at(self, k: Batch) -> Pair:
        """At a whole number of the support, other than the greatest."""

    @abc.abstractmethod
    def _mean_and_variance(self) -> Pair: ...

    @property
    def _is_discrete(self) -> bool:
        return True

    def likely_outcome(self) -> Data:
        return jnp.round(self._mean_and_variance()[0])

    @per_case
    def _log_density(self, x: Batch) -> Batch:
        least, greatest = self._support()
        is_outside = (x < least) | (x > greatest) | (jnp.floor(x) < x) | jnp.isinf(x)
        return jnp.where(is_outside, -jnp.inf, self._log_mass(jax.lax.stop_gradient(x)))

    @per_case
    def _log_tails(self, x: Batch) -> Pair:
        least, greatest = self._support()
        return at_the_ends(x < least, x >= greatest, *self._log_tails_at(self._whole(x)))

    def _whole(self, x: Batch) -> Batch:
        least, greatest = self._support()
        k = jnp.floor(clamp(x, least, greatest - 1))
        return jnp.where(jnp.isinf(k), 0, k)

    @per_case
    def _error_and_spread(self, outcome: Batch) -> Pair:
        mean, variance = self._mean_and_variance()
        return outcome - mean, jnp.sqrt(variance) + jnp.zeros_like(outcome)

    def _variance(self, zero: Batch) -> Batch:
        return self._mean_and_variance()[1] + zero  # its root has no slope at 0


class ClosedFormCounts(Counts):
    """One whose tails are an incomplete gamma or beta function."""

    @abc.abstractmethod
    def _tail(self, k: Batch) -> tuple[Tail, Any]:
        """The tails at `k`, and the factor that makes `E[mean - X; X <= k]` of their kernel."""

    @abc.abstractmethod
    def _half_mean_difference(self) -> Batch:
        """`E|X - X'| / 2`."""

    @abc.abstractmethod
    def _growth(self, k: int) -> Batch:
        """`P(X = k + 1) / P(X = k)`."""

    def _for_derivatives(self, formula: str | None) -> Self:
        """At a mean or a probability of 0, the other counts have a slope but no logarithm."""
        if formula in ("crps", "log_score", "mean", "variance"):  # these have one-sided slopes
            return self
        own = {n: getattr(self, n, None) for n in ("rate", "mu", "prob")}
        moved = {n: off_zero(x) for n, x in own.items() if x is not None}
        if (prob := moved.get("prob")) is not None:
            moved["prob"] = prob - (prob == 1) * jnp.finfo(prob.dtype).epsneg
        return rebuilt(self, **moved)

    def _log_tails_at(self, k: Batch) -> Pair:
        (lower, upper), (mean, variance) = self._tail(k)[0].logs(), self._mean_and_variance()
        return at_the_ends(
            (variance == 0) & (k < mean), (variance == 0) & (k >= mean), lower, upper
        )

    @per_case
    def _crps(self, outcome: Batch) -> Batch:
        (tail, factor), (mean, variance) = (
            self._tail(self._whole(outcome)),
            self._mean_and_variance(),
        )
        is_outside = (outcome < 0) | (outcome >= self._support()[1])
        centred = jnp.where(is_outside, jnp.where(outcome < 0, -1, 1), tail.centred())
        shortfall = jnp.where(is_outside, 0, factor * tail.kernel)
        value = (outcome - mean) * centred + 2 * shortfall - self._half_mean_difference()
        value = self._if_nearly_always_zero(outcome, tail, value)
        exact = jax.lax.stop_gradient(jnp.abs(outcome - mean))
        return jnp.where(variance == 0, exact + tangent_only(value), value)

    def _if_nearly_always_zero(self, outcome: Batch, tail: Tail, otherwise: Batch) -> Batch:
        """Below 1 the score is then the square of the terms that cancel in the formula. It is
        `Σ P(X > k)²` at 0, and that sum is short."""
        first = tail.kernel * tail.ratio
        rest, mass, total = first, 1 - first, first * first
        for k in range(_SUMMED_TAILS):
            mass *= self._growth(k)
            rest -= mass
            total += rest * rest
        has_ended = rest * rest < jnp.finfo(rest.dtype).eps * total
        applies = (outcome < 1) & ~tail.is_lower & (first < 0.125) & has_ended
        slope = jnp.where(outcome < 0, -1, 1 - 2 * first)
        return jnp.where(applies, total + outcome * slope, otherwise)


def half_mean_difference(count: Batch, c: Batch) -> Batch:
    """`E|X - X'| / 2` for a law with `|E exp(i t X)|² = (1 - c sin²(t / 2))^count`.

    It is `∫ (1 - (1 - c / (1 + u²))^count) du / 2π` over `u = cot(t / 2) > 0`. The textbook form is
    a hypergeometric function, whose series cancels at large counts.
    """
    width = jax.lax.stop_gradient(jnp.sqrt(1 + jnp.maximum(count * c, jnp.abs(c) / 4)))

    def add(total: Batch, node: Any) -> tuple[Batch, None]:
        u = width * node.position
        kept = jnp.log1p(-jnp.minimum(c / (1 + u * u), 1 - jnp.finfo(c.dtype).eps))
        return total - node.weight * jnp.expm1(count * kept), None

    nodes = half_line_rule(c.dtype)
    return jax.lax.scan(add, jnp.zeros_like(width), nodes, unroll=4)[0] * width / (2 * jnp.pi)
