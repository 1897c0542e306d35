"""CPU forms of the sums over pairs, made of elementwise loops that XLA vectorises.

The things to be paired (members, or the variogram's coordinates) stand in a ring, and each step
pairs every one with its partner `shift` places on. Half a turn meets every pair once; a gradient
takes a whole turn, so that each place adds to itself alone. Place and case share one flat last
axis, the case varying fastest, so a shift is one slice and the inner loop is long at any size.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from ..numerics.special import one_minus_exp
from ._plain_pairs import (
    WIDEST_GAP,
    Size,
    heaviest_member,
    power_change,
    raw_power,
    score_from_sums,
)

Flat = Float[Array, "*rows places_by_cases"]
PerCase = Float[Array, " n"]

_UNROLLED_ROWS = 16
_BLOCK_SIZE = 1 << 14  # numbers in a block's members; with its temporaries it stays in L2


def cases_per_block(m: int, d: int) -> int:
    # Scalars are bound by arithmetic, and XLA shares a longer loop among its threads.
    cases = max(1, (_BLOCK_SIZE << 4 if d == 1 else _BLOCK_SIZE) // (m * d))
    # Twice an odd number: rows a multiple of 4 KB apart would evict each other from the cache.
    return cases - cases % 4 + 2 if cases > 4 else cases


class _Ring:
    def __init__(self, places: int, cases: int) -> None:
        self.places, self.cases = places, cases

    def twice(self, flat: Flat) -> Flat:
        return lax.optimization_barrier(jnp.concatenate([flat, flat], axis=-1))

    def shifted(self, twice: Flat, shift: Any) -> Flat:
        start, size = shift * self.cases, self.places * self.cases
        return lax.dynamic_slice_in_dim(twice, start, size, -1, allow_negative_indices=False)

    def gap(self, twice: Flat, shift: Any) -> Flat:
        """Each place minus its partner."""
        return self.shifted(twice, 0) - self.shifted(twice, shift)

    def size(self, twice: Flat, shift: Any) -> Size:
        """Of the gap."""
        return Size.between(self.shifted(twice, 0), self.shifted(twice, shift))

    def at_each_place(self, per_case: Array) -> Flat:
        # Fused into a loop, the remainder in its index would stop vectorisation.
        return lax.optimization_barrier(jnp.tile(per_case, self.places))

    def unflattened(self, flat: Flat) -> Array:
        return flat.reshape(*flat.shape[:-1], self.places, self.cases)

    def total(self, flat: Flat) -> Array:
        """The sum over the places: as a product, which is vectorised, and a reduction is not."""
        return jnp.ones(self.places, flat.dtype) @ self.unflattened(flat)

    def half_turn(self, term: Callable[[Any], Flat], like: Flat) -> Flat:
        """The sum of a symmetric term over all shifts but 0."""

        def add(shift: Array, total: Flat) -> Flat:
            return total + jnp.where(2 * shift == self.places, 1, 2) * term(shift)

        return lax.fori_loop(1, self.places // 2 + 1, add, jnp.zeros_like(like))

    def whole_turn(self, terms: Callable[[Any], list[Flat]]) -> list[Flat]:
        """The sums of several terms over all shifts but 0."""
        zeros = [jnp.zeros(t.shape, t.dtype) for t in jax.eval_shape(terms, 1)]
        return lax.fori_loop(1, self.places, lambda i, sums: _added(sums, terms(i)), zeros)


def _added(first: Any, second: Any) -> Any:
    return jax.tree.map(jnp.add, first, second)


def _over_rows(term: Callable[..., Any], *arrays: Flat) -> Any:
    """The sum of `term` over the first axis, unrolled so that it is not a reduction."""
    groups, rest = divmod(len(arrays[0]), _UNROLLED_ROWS)

    def group(start: Any, size: int) -> Any:
        def row(array: Flat, i: int) -> Flat:
            return lax.dynamic_index_in_dim(
                array, start + i, 0, False, allow_negative_indices=False
            )

        return functools.reduce(_added, (term(*(row(a, i) for a in arrays)) for i in range(size)))

    if not groups or (groups, rest) == (1, 0):
        return group(0, len(arrays[0]))
    zeros = jax.tree.map(jnp.zeros_like, group(0, 1))
    total = group(groups * _UNROLLED_ROWS, rest) if rest else zeros
    return lax.fori_loop(
        0, groups, lambda i, sums: _added(sums, group(i * _UNROLLED_ROWS, _UNROLLED_ROWS)), total
    )


def distance_and_slope(squares: Array, gaussian: bool) -> tuple[Array, Array]:
    """A distance from its squared Euclidean length, and what multiplies the gap in its gradient."""
    if gaussian:
        return one_minus_exp(-squares / 2), jnp.exp(-squares / 2)
    length = jnp.sqrt(squares)
    # A test of `squares` would be computed anew for each coordinate.
    return length, jnp.where(length == 0, 0, 1 / length)


def safe_scale(size: PerCase) -> PerCase:
    """A power of two that takes `size` high in the range in which sums of squares are finite."""
    info = jnp.finfo(size.dtype)
    bits = jnp.dtype(f"int{info.bits}")
    exponent = (lax.bitcast_convert_type(size, bits) >> info.nmant) - (info.maxexp - 1)
    wanted = jnp.clip(info.maxexp // 2 - 14 - exponent, info.minexp + 2, info.maxexp - 4)
    return lax.bitcast_convert_type((wanted + info.maxexp - 1) << info.nmant, size.dtype)


def radial(
    members: Float[Array, "n m d"],
    outcome: Float[Array, "n d"],
    weights: Float[Array, "n m"],
    factor: PerCase,
    bandwidth: Float[Array, " d"] | None = None,
    *,
    with_gradient: bool,
) -> list[Array]:
    n, m, d = members.shape
    ring, gaussian = _Ring(m, n), bandwidth is not None
    # Gaps are divided, not members, whose differences on a large offset would be rounded away.
    rates = jnp.ones(d, members.dtype) if bandwidth is None else 1 / bandwidth
    # Read from the doubled copy, so that the transposition is not fused into each use.
    x_twice, w_twice = ring.twice(members.T.reshape(d, -1)), ring.twice(weights.T.ravel())
    x, w = ring.shifted(x_twice, 0), ring.shifted(w_twice, 0)
    y, scale = ring.at_each_place(outcome.T), jnp.ones_like(factor)
    if not gaussian:
        scale = safe_scale(ring.total(_over_rows(lambda a, b: jnp.abs(a) + jnp.abs(b), x, y)))
        scales = ring.at_each_place(scale)
        x_twice, y = x_twice * ring.twice(scales), y * scales
        x = ring.shifted(x_twice, 0)

    def square(gap: Flat, rate: Array) -> Flat:
        return jnp.square(gap * rate if gaussian else gap)

    def towards(shift: Any) -> tuple[Flat, Flat]:
        squares = _over_rows(lambda row, rate: square(ring.gap(row, shift), rate), x_twice, rates)
        return distance_and_slope(squares, gaussian)

    def weighted_distance(shift: Any) -> Flat:
        return ring.shifted(w_twice, shift) * towards(shift)[0]

    def distance_and_pull(shift: Any) -> list[Flat]:
        weight, (distance, slope) = ring.shifted(w_twice, shift), towards(shift)
        return [weight * distance, weight * slope * ring.gap(x_twice, shift)]

    def value(between: Flat) -> PerCase:
        return score_from_sums(ring.total(w * error), ring.total(w * between), factor) / scale

    to_outcome = _over_rows(lambda a, b, rate: square(a - b, rate), x, y, rates)
    error, slope = distance_and_slope(to_outcome, gaussian)
    if not with_gradient:
        return [value(ring.half_turn(weighted_distance, w))]
    between, pull = ring.whole_turn(distance_and_pull)
    factors, push = ring.at_each_place(factor), w * slope * (x - y)
    return [
        value(between),
        ring.unflattened(push - factors * w * pull).T * rates * rates,
        -ring.total(push).T * rates * rates,
        (ring.unflattened(error - factors * between) / scale).T,
        -ring.total(w * between) / scale / 2,
    ]


def variogram(
    members: Float[Array, "n m d"],
    outcome: Float[Array, "n d"],
    weights: Float[Array, "n m"],
    factor: PerCase,
    pair_weights: Float[Array, "d d"] | None = None,
    *,
    order: float,
    fair: bool,
    with_gradient: bool,
) -> list[Array]:
    n, m, d = members.shape
    ring = _Ring(d, n)
    anchor = heaviest_member(members, weights) if fair else outcome
    flat = (members.transpose(1, 2, 0).reshape(m, -1), outcome.T.ravel(), anchor.T.ravel())
    x, y, anchor = map(ring.twice, flat)
    w, excess = ring.at_each_place(weights.T), ring.at_each_place(factor - 1)

    def pair_weight(shift: Any) -> Any:
        if pair_weights is None:
            return 1
        own = jnp.arange(d)
        other = (own + shift) % d
        both = (pair_weights[own, other] + pair_weights[other, own]) / 2
        return lax.optimization_barrier(jnp.repeat(both, n))

    def change(twice: Flat, shift: Any, is_careful: bool) -> Flat:
        """The power of each gap, less that of the anchor's."""
        if is_careful:
            return power_change(ring.size(twice, shift), ring.size(anchor, shift), order)
        return raw_power(ring.gap(twice, shift), order) - raw_power(ring.gap(anchor, shift), order)

    def moments(shift: Any, is_careful: bool) -> tuple[Flat, Flat, Any]:
        """The members' mean change, its miss, and their variance."""

        def term(member: Flat, weight: Flat) -> list[Flat]:
            deviation = change(member, shift, is_careful)
            return [weight * deviation, weight * deviation * deviation][: 1 + fair]

        mean, *square = _over_rows(term, x, w)
        if not fair:
            return mean, mean, jnp.zeros_like(mean)
        return mean, mean - change(y, shift, is_careful), square[0] - mean * mean

    def cost(shift: Any, miss: Flat, variance: Flat) -> Flat:
        return pair_weight(shift) * (miss * miss - excess * variance if fair else miss * miss)

    def slope(gap: Flat) -> Flat:
        return jnp.where(gap == 0, 0, order * raw_power(gap, order) / gap)

    def cost_and_slopes(shift: Any, is_careful: bool) -> list[Flat]:
        mean, miss, variance = moments(shift, is_careful)
        deviation, h = change(x, shift, is_careful), pair_weight(shift)
        by_power, by_weight = miss, 2 * miss * deviation
        if fair:
            by_power -= excess * (deviation - mean)
            by_weight -= excess * deviation * (deviation - 2 * mean)
        by_outcome = miss * slope(ring.gap(y, shift))
        slopes = [by_power * slope(ring.gap(x, shift)), by_outcome, by_weight, variance]
        return [cost(shift, miss, variance), *(h * own for own in slopes)]

    def sums(is_careful: bool) -> list[Flat]:
        if with_gradient:
            return ring.whole_turn(lambda i: cost_and_slopes(i, is_careful))
        return [ring.half_turn(lambda i: cost(i, *moments(i, is_careful)[1:]), excess)]

    # Rounding a gap costs as many digits as the gap is larger than its error. Taking care costs
    # 40% more time, so the errors between neighbours in the ring decide for the whole block.
    errors = _over_rows(lambda a, b: b * jnp.abs(ring.gap(a, 1) - ring.gap(y, 1)), x, w)
    widest = ring.at_each_place(outcome.max(-1) - outcome.min(-1))
    needs_care = (widest > WIDEST_GAP * errors).any()
    costs, *slopes = lax.cond(needs_care, lambda: sums(True), lambda: sums(False))
    if not with_gradient:
        return [ring.total(costs)]
    by_members, by_outcome, by_weights, variances = slopes
    return [
        ring.total(costs),
        ring.unflattened(4 * w * by_members).transpose(2, 0, 1),
        ring.unflattened(-4 * by_outcome).T,
        ring.total(by_weights).T,
        -ring.total(variances),
    ]
