"""The plain JAX forms of the sums over pairs. They run anywhere, and check the tuned forms.

With weights `w` that sum to 1, each is the score of some distance `ρ`,

    Σ_i w_i ρ(x_i, y) - factor / 2 Σ_ij w_i w_j ρ(x_i, x_j),

where `factor` is 1 for the members' own law and larger for the fair estimator. Each loop makes one
row of pairs at a time, and makes it again for the gradient, so memory is linear in the input.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from ..numerics import divide, is_heaviest, tangent_only
from ._plain import PerRow, Rows

Members = Float[Array, "*batch m d"]
Point = Float[Array, "*batch d"]
Bandwidth = Float[Array, " d"]
Distance = Callable[[Point, Point], PerRow]
"""Broadcasts the batch axes of its arguments."""


def euclidean_distance(a: Point, b: Point) -> PerRow:
    """`‖a - b‖` at any scale, with slope 0 where the points coincide."""
    gap = a - b
    unit = lax.stop_gradient(jnp.abs(gap).max(-1))
    unit = jnp.where((unit > 0) & (unit < jnp.inf), unit, 1)
    squares = jnp.sum(jnp.square(gap / unit[..., None]), axis=-1)
    return unit * power(squares, 0.5)


def gaussian_distance(a: Point, b: Point, bandwidth: Bandwidth) -> PerRow:
    """One minus the Gaussian kernel."""
    exponent = -jnp.sum(jnp.square(divide(a - b, bandwidth)), axis=-1) / 2
    # JAX takes `expm1(x) + 1` for the slope of `expm1`, which rounds to 0 for distant points.
    return jnp.where(exponent > -1, -jnp.expm1(exponent), 1 - jnp.exp(exponent))


def raw_power(gap: Array, order: float) -> Array:
    """`|gap| ** order`, for forms that are not differentiated."""
    size = jnp.abs(gap)
    return jnp.sqrt(size) if order == 0.5 else size ** (int(order) if order in (1, 2) else order)


def power(gap: Array, order: float) -> Array:
    """`|gap| ** order`, with slope 0 at 0."""
    if order == 2:
        return jnp.square(gap)
    return jnp.where(gap == 0, 0, raw_power(jnp.where(gap == 0, 1, gap), order))


WIDEST_GAP = 32
"""In units of its error. Rounding a wider gap would cost the variogram too many digits."""


class Size(NamedTuple):
    """`|a - b|`, as its rounded value and what rounding took from it."""

    rounded: Array
    rest: Array

    @classmethod
    def between(cls, a: Array, b: Array) -> Size:
        gap = a - b
        from_b = a - gap  # Knuth's two-sum
        rest = (a - (gap + from_b)) + (from_b - b)
        return cls(jnp.abs(gap), jnp.where(gap < 0, -rest, rest))


def power_change(size: Size, origin: Size, order: float) -> Array:
    """`size ** order - origin ** order`, with all its digits even if the two are close.

    They are close for coordinates that lie far apart, such as pressure and temperature. It is not
    for differentiating.
    """
    new, old = size.rounded, origin.rounded
    change = (new - old) + (size.rest - origin.rest)
    if order == 1:
        return change
    if order == 2:
        return change * (new + old)
    if order == 0.5:
        return change / jnp.maximum(jnp.sqrt(new) + jnp.sqrt(old), jnp.finfo(new.dtype).tiny)
    close = old**order * jnp.expm1(order * jnp.log1p(change / old))
    return jnp.where(jnp.abs(change) < old / 2, close, new**order - old**order)


def heaviest_member(members: Members, weights: Rows) -> Point:
    """A point amid the weight to measure from. It has no derivative."""
    return lax.stop_gradient(jnp.where(is_heaviest(weights)[..., None], members, 0).sum(-2))


def score_from_sums(accuracy: PerRow, spread: PerRow, factor: PerRow) -> PerRow:
    # An infinite member is at distance NaN from itself.
    return jnp.where(accuracy == jnp.inf, accuracy, accuracy - factor / 2 * spread)


def _summed(term: Callable[..., PerRow], *sequences: Any) -> PerRow:
    """The sum of `term` over the first axis of the sequences."""
    zeros = jnp.zeros_like(term(*(sequence[0] for sequence in sequences)))
    recomputed = jax.checkpoint(term)  # pyright: ignore[reportPrivateImportUsage]

    # Compensated, because the terms come in sequence and there may be thousands.
    def add(carry: tuple[PerRow, PerRow], own: Any) -> tuple[tuple[PerRow, PerRow], None]:
        total, lost = carry
        new = recomputed(*own)
        rounding = lax.stop_gradient(new - ((total + new) - total))
        return (total + new, lost + jnp.where(jnp.isfinite(rounding), rounding, 0)), None

    return jnp.add(*lax.scan(add, (zeros, zeros), sequences)[0])


def _over_members(term: Callable[[Point], PerRow], members: Members, weights: Rows) -> PerRow:
    each = jnp.moveaxis(members, -2, 0), jnp.moveaxis(weights, -1, 0)
    return _summed(lambda member, weight: weight * term(member), *each)


def mean_distance(distance: Distance, members: Members, weights: Rows, point: Point) -> PerRow:
    """`Σ_i w_i ρ(x_i, point)`. Members that many points share are not copied for each."""
    if is_shared(members, point):
        return _over_members(lambda member: distance(member, point), members, weights)
    return jnp.sum(weights * distance(members, point[..., None, :]), axis=-1)


def is_shared(members: Members, outcome: Point) -> bool:
    """Whether each ensemble meets so many outcomes that a copy for each would dominate."""
    ensembles, outcomes = members[..., 0, 0].size, outcome[..., 0].size
    return isinstance(ensembles, int) and isinstance(outcomes, int) and outcomes >= 16 * ensembles


def pair_score(
    members: Members, outcome: Point, weights: Rows, factor: PerRow, *, distance: Distance
) -> PerRow:
    """The score of any distance that is 0 between equal points."""
    spread = _over_members(lambda x: mean_distance(distance, members, weights, x), members, weights)
    return score_from_sums(mean_distance(distance, members, weights, outcome), spread, factor)


def radial(
    members: Members,
    outcome: Point,
    weights: Rows,
    factor: PerRow,
    bandwidth: Bandwidth | None = None,
) -> PerRow:
    """The Gaussian kernel score, or without a bandwidth the energy score."""
    distance: Distance = euclidean_distance
    if bandwidth is not None:
        distance = functools.partial(gaussian_distance, bandwidth=bandwidth)
    return pair_score(members, outcome, weights, factor, distance=distance)


def variogram(
    members: Members,
    outcome: Point,
    weights: Rows,
    factor: PerRow,
    pair_weights: Float[Array, "d d"] | None = None,
    *,
    order: float,
    fair: bool,
) -> PerRow:
    """`Σ_ab h_ab ((E g_ab(X) - g_ab(y))² - (factor - 1) Var g_ab(X))`, `g_ab = |x_a - x_b|^order`.

    Unless `fair`, the factor is taken to be 1.
    """
    anchor = heaviest_member(members, weights)

    def change(points: Array, coordinate: Array, origin: Size) -> Array:
        a, b = points, coordinate[..., None]
        value = power_change(Size.between(*lax.stop_gradient((a, b))), origin, order)
        return value + tangent_only(power(a - b, order))

    def row(of_members: Rows, of_outcome: PerRow, of_anchor: PerRow, *own_weights: Array) -> PerRow:
        # Moments about the heaviest member do not cancel, however heavy it is.
        origin = Size.between(anchor, of_anchor[..., None])
        per_member = Size(*(part[..., None, :] for part in origin))
        deviation = change(members, of_members, per_member)
        weighted = weights[..., None] * deviation
        mean = weighted.sum(-2)
        terms = jnp.square(mean - change(outcome, of_outcome, origin))
        if fair:
            terms -= (factor - 1)[..., None] * (jnp.sum(weighted * deviation, -2) - mean * mean)
        return jnp.sum(terms * own_weights[0] if own_weights else terms, axis=-1)

    coordinates = [jnp.moveaxis(a, -1, 0) for a in (members, outcome, anchor)]
    return _summed(row, *coordinates, *([] if pair_weights is None else [pair_weights]))
