"""Quantiles, expectiles and Huber means: points at which weighted errors on both sides balance."""

import math
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..entropies import Entropy, Quadratic, entropy_divergence, entropy_domain
from ..forecasts import Data, Requirement
from ..kernels import row_sum
from ..numerics import over_batch, pinball
from ._means import checked_entropy
from ._property import EventShape, Property, expectation, takes_array_likes

Vector = Float[Array, " n"]
Levels = float | tuple[float, ...]


def checked_levels(levels: Data, name: str = "levels") -> Levels:
    array = np.asarray(levels, float)
    if array.ndim > 1 or array.size == 0 or not np.all((array > 0) & (array < 1)):
        raise ValueError(f"`{name}` must be one or several numbers inside (0, 1), got {levels}.")
    return tuple(array.tolist()) if array.ndim else float(array)


class _AtLevels(Property):
    """One level takes reports `[*batch]`. Several take `[*batch, k]`, and their losses add up."""

    levels: eqx.AbstractVar[Levels]

    @property
    def report_shape(self) -> EventShape:
        return np.shape(self.levels)

    def _beside(self, report: Array, outcome: Array) -> tuple[Array, Array, Array]:
        """The outcome, the levels and their complements, each to go with the report's entries."""
        outcome = outcome[..., None] if self.report_shape else outcome
        zeros, levels = jnp.zeros_like(report), np.asarray(self.levels)
        return outcome, zeros + levels.astype(zeros.dtype), zeros + (1 - levels).astype(zeros.dtype)

    def _sum_over_levels(self, term: Callable[..., Array], report: Array, outcome: Array) -> Array:
        if not isinstance(self.levels, tuple):
            return term(report, *self._beside(report, outcome))
        return row_sum(term, report, outcome, self.levels, tuple(1 - a for a in self.levels))


class Quantile(_AtLevels):
    """Quantiles. The loss is `(1{y <= r} - level) (g(r) - g(y))`, added over the levels.

    Every consistent score has this form, for an increasing `transform` g of one number. The
    default, the identity, gives the pinball loss.

    Reports are `[*batch]` for one level and `[*batch, k]` for a list; outcomes are `[*batch]`.

    **Reference:** Gneiting (2011).
    """

    levels: Levels = eqx.field(static=True)
    transform: Callable[[Array], Array] | None

    def __init__(self, levels: Data, transform: Callable[[Array], Array] | None = None) -> None:
        self.levels, self.transform = checked_levels(levels), transform

    @takes_array_likes
    def __call__(self, p: Vector, x: Vector) -> Array:
        return lower_quantile(p, x, self.levels)

    def _loss(self, report: Array, outcome: Array) -> Array:
        report, outcome = (elementwise(self.transform, a) for a in (report, outcome))
        return self._sum_over_levels(pinball, report, outcome)

    def _identify(self, report: Array, outcome: Array) -> Array:
        outcome, level, complement = self._beside(report, outcome)
        return jnp.where(
            outcome <= report, -complement, jnp.where(outcome > report, level, jnp.nan)
        )


def lower_quantile(p: Vector, x: Vector, levels: Levels) -> Array:
    """The least point at which the distribution function reaches each level."""
    x, p = jax.lax.sort((jnp.asarray(x), jnp.asarray(p)), num_keys=1)
    eps = jnp.finfo(jnp.result_type(p, float)).eps
    slack = (4 + math.log2(len(p))) * eps  # for the sum's rounding
    short = jnp.cumsum(p) < jnp.asarray(levels)[..., None] * (1 - slack)
    missing = jnp.isnan(p).any() | jnp.isnan(x).any()
    return jnp.where(missing, jnp.nan, x[jnp.minimum(short.sum(-1), len(x) - 1)])


def elementwise(function: Callable[[Array], Array] | None, x: Array) -> Array:
    return x if function is None else over_batch(function, x, event_ndims=(0,)).astype(x.dtype)


class Expectile(_AtLevels):
    """Expectiles. The loss is `|1{y <= r} - level| D(r, y)`, added over the levels.

    Every consistent score has this form, for the divergence `D` of an `entropy`, which here sees
    vectors of length 1. The default gives the asymmetric squared error.

    Reports are `[*batch]` for one level and `[*batch, k]` for a list; outcomes are `[*batch]`.

    **Reference:** Gneiting (2011).
    """

    levels: Levels = eqx.field(static=True)
    entropy: Entropy

    def __init__(self, levels: Data, entropy: Entropy | None = None) -> None:
        self.levels, self.entropy = checked_levels(levels), checked_entropy(entropy)

    @takes_array_likes
    def __call__(self, p: Vector, x: Vector) -> Array:
        x = jnp.asarray(x)

        def at(level: float) -> Array:
            return _root(lambda r: expectation(p, _weight(r, x, level, 1 - level) * (x - r)), x)

        # One by one, so that a program that uses one level computes no other.
        return (
            jnp.stack([*map(at, self.levels)])
            if isinstance(self.levels, tuple)
            else at(self.levels)
        )

    def _loss(self, report: Array, outcome: Array) -> Array:
        if isinstance(self.entropy, Quadratic):
            return self._sum_over_levels(_asymmetric_square, report, outcome)
        outcome, *levels = self._beside(report, outcome)
        gap = entropy_divergence(report[..., None], outcome[..., None], self.entropy)
        losses = _weight(report, outcome, *levels) * gap
        return losses.sum(-1) if self.report_shape else losses

    def _identify(self, report: Array, outcome: Array) -> Array:
        outcome, *levels = self._beside(report, outcome)
        return _weight(report, outcome, *levels) * (outcome - report)

    def _requirements(self, report: Array, outcome: Array) -> list[Requirement]:
        vector = report if self.report_shape else report[..., None]
        return entropy_domain(vector, outcome[..., None], self.entropy)


def _weight(report: Array, outcome: Array, level: Data, complement: Data) -> Array:
    return jnp.where(outcome <= report, complement, level)


def _asymmetric_square(report: Array, outcome: Array, level: Array, complement: Array) -> Array:
    return _weight(report, outcome, level, complement) * (outcome - report) ** 2


class Huber(Property):
    """The point at which errors, capped at `delta`, balance: between the median and the mean.

    With `c` the error `r - y` capped at `±delta`, the loss is
    `|1{y <= r} - level| (G(y) - G(y + c) + c G'(r))` for an `entropy` G. The default is Huber's
    loss, `(r - y)² / 2` up to `delta` and linear beyond.

    Reports and outcomes are `[*batch]`.

    **Reference:** Taggart (2022).
    """

    delta: float = eqx.field(static=True)
    level: float = eqx.field(static=True)
    entropy: Entropy

    def __init__(
        self, delta: float = 1.0, level: float = 0.5, entropy: Entropy | None = None
    ) -> None:
        if not 0 < delta < math.inf:
            raise ValueError(f"`delta` must be positive and finite, got {delta}.")
        checked_levels(float(level), "level")
        self.delta, self.level, self.entropy = float(delta), float(level), checked_entropy(entropy)

    @property
    def report_shape(self) -> EventShape:
        return ()

    @takes_array_likes
    def __call__(self, p: Vector, x: Vector) -> Array:
        x = jnp.asarray(x)
        knots = jnp.concatenate([x - self.delta, x, x + self.delta])
        return _root(lambda r: expectation(p, self._identify(r, x)), knots)

    def _weight_and_capped(self, report: Array, outcome: Array) -> tuple[Array, Array]:
        weight = _weight(report, outcome, self.level, 1 - self.level)
        error = report - outcome
        return weight, jnp.where(jnp.abs(error) > self.delta, self.delta * jnp.sign(error), error)

    def _loss(self, report: Array, outcome: Array) -> Array:
        weight, capped = self._weight_and_capped(report, outcome)
        if isinstance(self.entropy, Quadratic):
            return weight * capped * (2 * (report - outcome) - capped)
        r, y, c = report[..., None], outcome[..., None], capped[..., None]
        divergences = [entropy_divergence(r, end, self.entropy) for end in (y, y + c)]
        return weight * (divergences[0] - divergences[1])

    def _identify(self, report: Array, outcome: Array) -> Array:
        weight, capped = self._weight_and_capped(report, outcome)
        return -weight * capped

    def _requirements(self, report: Array, outcome: Array) -> list[Requirement]:
        return entropy_domain(report[..., None], outcome[..., None], self.entropy)


def _root(falling: Callable[[Array], Array], knots: Vector) -> Array:
    """The root of a function that is linear between knots: one Newton step on the right piece."""
    low, high = _bracket(falling, jax.lax.stop_gradient(jnp.asarray(knots)))
    start = (low + high) / 2
    value, slope = jax.value_and_grad(falling)(start)
    return jnp.where(slope == 0, low, start - value / jnp.where(slope == 0, 1, slope))


def _bracket(falling: Callable[[Array], Array], knots: Vector) -> tuple[Array, Array]:
    """The neighbouring knots between which the function changes sign."""
    if len(knots) <= 32:  # trying them all is faster than XLA's sort
        is_left, top = jax.vmap(falling)(knots) >= 0, knots.max()
        low = jnp.where(is_left & (knots < top), knots, knots.min()).max()
        return low, jnp.where(knots > low, knots, top).min()
    knots = jnp.sort(knots)

    def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bracket
        middle = (low + high) // 2
        is_left = (falling(knots[middle]) >= 0) | (middle == low)
        return jnp.where(is_left, middle, low), jnp.where(is_left, high, middle)

    ends = jnp.array(0), jnp.array(len(knots) - 1)
    low, high = jax.lax.fori_loop(0, (len(knots) - 1).bit_length(), halve, ends)
    return knots[low], knots[high]
