"""The sums over pairs in forms for the lane compiler. They take one case.

The things to be paired (members, or the variogram's coordinates) stand in a ring, and each step
pairs every one with its partner so many places on. Half a turn meets every pair once.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from ._plain_pairs import (
    WIDEST_GAP,
    Size,
    heaviest_member,
    power_change,
    raw_power,
    score_from_sums,
)
from ._ring import distance_and_slope, safe_scale

Scalar = Float[Array, ""]


def _half_turn(term: Callable[..., Scalar], *arrays: Array) -> Scalar:
    """The sum over all shifts but 0 of a symmetric `term(shift, *shifted arrays)`."""
    places, total = len(arrays[0]), jnp.zeros((), arrays[0].dtype)
    shifts = np.arange(1, places // 2 + 1, dtype=np.int32)
    rings = [jnp.concatenate([a, a[: len(shifts)]]) for a in arrays]

    def add(total: Scalar, shift: Array) -> tuple[Scalar, None]:
        partners = (
            lax.dynamic_slice_in_dim(a, shift, places, allow_negative_indices=False) for a in rings
        )
        return total + jnp.where(2 * shift == places, 1, 2) * term(shift, *partners), None

    # A constant array is known to be the same in every lane, so the partners need no gather.
    return lax.scan(add, total, jnp.asarray(shifts))[0]


def radial(
    members: Float[Array, "m d"],
    outcome: Float[Array, " d"],
    weights: Float[Array, " m"],
    factor: Scalar,
    bandwidth: Float[Array, " d"] | None = None,
    *,
    with_gradient: bool,
) -> list[Array]:
    gaussian = bandwidth is not None
    # Gaps are divided, not members, whose differences on a large offset would be rounded away.
    rates = 1 / bandwidth if gaussian else 1
    scale = 1 if gaussian else safe_scale(jnp.abs(members).sum() + jnp.abs(outcome).sum())
    x, y = members * scale, outcome * scale

    def towards(points: Array) -> tuple[Array, Array]:
        if not gaussian:
            return distance_and_slope(jnp.square(x - points).sum(-1), gaussian=False)
        exponent = jnp.square((x - points) * rates).sum(-1) / -2
        return -jnp.expm1(exponent), jnp.exp(exponent)

    errors, slopes = towards(y)
    accuracy = jnp.sum(weights * errors)
    if not with_gradient:
        spread = _half_turn(lambda _, z, w: jnp.sum(weights * w * towards(z)[0]), x, weights)
        return [score_from_sums(accuracy, spread, factor) / scale]

    def from_all(_: None, member: Array) -> tuple[None, tuple[Scalar, Array]]:
        distances, slopes = towards(member)
        return None, (
            jnp.sum(weights * distances),
            -jnp.sum((weights * slopes)[:, None] * (x - member), 0),
        )

    between, pull = lax.scan(from_all, None, x)[1]
    spread, push = jnp.sum(weights * between), (weights * slopes)[:, None] * (x - y)
    return [
        score_from_sums(accuracy, spread, factor) / scale,
        (push - factor * weights[:, None] * pull) * rates * rates,
        -push.sum(0) * rates * rates,
        (errors - factor * between) / scale,
        -spread / scale / 2,
    ]


def variogram(
    members: Float[Array, "m d"],
    outcome: Float[Array, " d"],
    weights: Float[Array, " m"],
    factor: Scalar,
    pair_weights: Float[Array, "d d"] | None = None,
    *,
    order: float,
    fair: bool,
    with_gradient: bool,
) -> list[Array]:
    d, excess = len(outcome), factor - 1
    if d == 1:  # no pair would carry a missing value into the score
        zero = 0 * (members.sum() + outcome.sum())
        shaped_like = (factor, members, outcome, weights, factor) if with_gradient else (factor,)
        return [zero + jnp.zeros_like(a) for a in shaped_like]
    anchor = heaviest_member(members, weights) if fair or with_gradient else outcome
    h = None if pair_weights is None else jnp.add(pair_weights, pair_weights.T) / 2
    own = members.T, outcome[:, None], anchor[:, None]  # each with the coordinates first

    def moments(is_careful: bool, firsts: Any, seconds: Any) -> tuple[Array, Array, Array, Any]:
        """Each member's power less the anchor's; the mean of that, its miss, and the variance."""

        def change(i: int) -> Array:
            if is_careful:
                new, old = (Size.between(firsts[j], seconds[j]) for j in (i, 2))
                return power_change(new, old, order)
            return jnp.subtract(*(raw_power(firsts[j] - seconds[j], order) for j in (i, 2)))

        deviations = change(0)
        mean = jnp.sum(weights * deviations, -1)
        variance = jnp.sum(weights * deviations * deviations, -1) - mean * mean if fair else 0
        miss = mean if anchor is outcome else mean - change(1)[..., 0]
        return deviations, mean, miss, variance

    def value(is_careful: bool) -> Scalar:
        def cost(shift: Array, *partners: Array) -> Scalar:
            *_, miss, variance = moments(is_careful, own, partners)
            terms, places = miss * miss - excess * variance if fair else miss * miss, jnp.arange(d)
            return jnp.sum(terms if h is None else terms * h[places, (places + shift) % d])

        return _half_turn(cost, *own)

    def of_all_pairs(is_careful: bool) -> tuple[Array, Array, Array, Any]:
        return moments(is_careful, [a[:, None] for a in own], [a[None] for a in own])

    # Rounding a gap costs as many digits as the gap is larger than its error.
    misses = members - outcome
    errors = jnp.sum(weights[:, None] * jnp.abs(misses - jnp.roll(misses, 1, 1)), 0)
    needs_care = jnp.any(outcome.max() - outcome.min() > WIDEST_GAP * errors)

    def with_enough_care(function: Callable[[bool], Any]) -> Any:
        return lax.cond(needs_care, *(functools.partial(function, own) for own in (True, False)))

    if not with_gradient:
        return [with_enough_care(value)]

    def slope(points: Array) -> Array:
        gaps = points[:, None] - points[None]
        return jnp.where(gaps == 0, 0, order * raw_power(gaps, order) / gaps)

    def weighed(pairs: Array) -> Array:
        return pairs if h is None else pairs * h.reshape(d, d, *[1] * (pairs.ndim - 2))

    # Each result has a branch of its own, so that a gradient that is not used is never computed.
    mean, miss, variance = with_enough_care(
        lambda care: [jnp.zeros((d, d), members.dtype) + a for a in of_all_pairs(care)[1:]]
    )

    def by_members(is_careful: bool) -> Array:
        by_power = miss[..., None]
        if fair:
            by_power -= excess * (of_all_pairs(is_careful)[0] - mean[..., None])
        return 4 * weights[:, None] * weighed(by_power * slope(members.T)).sum(1).T

    def by_weights(is_careful: bool) -> Array:
        deviations, pull = of_all_pairs(is_careful)[0], 2 * miss[..., None]
        if fair:
            pull -= excess * (deviations - 2 * mean[..., None])
        return weighed(deviations * pull).sum((0, 1))

    return [
        weighed(miss * miss - excess * variance if fair else miss * miss).sum(),
        with_enough_care(by_members) if fair else by_members(False),
        -4 * weighed(miss * slope(outcome)).sum(1),
        with_enough_care(by_weights),
        -weighed(variance).sum(),
    ]
