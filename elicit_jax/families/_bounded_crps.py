"""The CRPS of a censored or truncated law, from the areas under its base's tails.

Between the bounds the cdf is a line in the base's nearer tail, so on each side of the base's `loc`
the score integrates the square of a line.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..numerics import Batch
from ..numerics.special import clamp, exp_or_zero, fold, with_slopes
from ._location_scale import FAR, Areas, LocationScale, standardised
from ._per_case import per_case


class _Cut(NamedTuple):
    """A point clipped to one side of `loc`, the tail that runs outwards from it, and its areas."""

    x: Batch
    tail: Any
    area: Any
    squares: Any


@per_case
def closed_crps(family: Any, outcome: Batch) -> Batch:
    """The CRPS, or -1 where too many digits cancel. With a second result, XLA would not fuse it."""
    base, zeros = family.base, jnp.zeros_like(outcome)
    loc, scale, *shapes = base._placement()
    ends = zip((family.lower, family.upper), family._support(), strict=True)
    lower, upper = (zeros + (end if bound is None else bound) for bound, end in ends)
    inside = clamp(outcome, lower, upper)

    def at(x: Batch) -> Areas:
        return areas_at(base, fold(standardised(x - loc, scale)))

    centre, nothing = base._unit_centre_areas(zeros, *shapes), (zeros,) * 3
    least = nothing if base._is_symmetric else centre
    areas = [
        least if family.lower is None else at(lower),
        at(inside),
        nothing if family.upper is None else at(upper),
    ]

    left, right = [], []
    for x, own in zip((lower, inside, upper), areas, strict=True):
        is_left, pairs = x < loc, list(zip(own, centre, strict=True))
        on_left = [jnp.where(is_left, a, c) for a, c in pairs] if base._is_symmetric else nothing
        left.append(_Cut(jnp.where(is_left, x, loc), *on_left))
        right.append(
            _Cut(jnp.where(is_left, loc, x), *(jnp.where(is_left, c, a) for a, c in pairs))
        )

    under = left[0].tail + (centre[0] - right[0].tail)
    over = right[2].tail + (1 - centre[0] - left[2].tail)
    between = (left[2].tail - left[0].tail) + (right[0].tail - right[2].tail)
    low, high, slope = family._line(under, over, between)

    value, size = jnp.sign(outcome - inside) * (outcome - inside), zeros
    for near, far, width, offset, factor in [  # the integrand is (offset + factor * tail)²
        (left[1], left[0], left[1].x - left[0].x, low, slope),
        (left[2], left[1], left[2].x - left[1].x, 1 - low, -slope),
        (right[0], right[1], right[1].x - right[0].x, 1 - high, -slope),
        (right[1], right[2], right[2].x - right[1].x, high, slope),
    ]:
        flat = jnp.where((offset == 0) & jnp.isinf(width), 0, offset**2 * width)
        cross, square = 2 * offset * factor * scale, factor**2 * scale
        value += flat + cross * (near.area - far.area) + square * (near.squares - far.squares)
        # Each area is itself a difference of terms like these.
        lever = near.area * scale + near.tail * jnp.abs(near.x - loc)
        terms = flat + jnp.abs(lever * factor) * (
            2 * jnp.abs(offset) + 3 * jnp.abs(factor) * near.tail
        )
        size += jnp.where(width == 0, 0, terms)

    # A tail of size e^-t is known to about t eps. The gradient loses that wherever the outcome is.
    nearest = jnp.minimum(left[2].tail, right[0].tail) if base._is_symmetric else right[0].tail
    size *= 1 - jnp.log(jnp.maximum(nearest, 1e-30))
    most = (2.0**13 if outcome.dtype == jnp.float32 else 2.0**18) / base._area_roundings
    is_sound = (size <= most * value) & (slope <= most)
    for need in base._moment_requirements(1.1)[1]:  # the areas diverge as the mean does
        is_sound &= ~need.violated
    is_sound |= jnp.isnan(outcome)
    return jnp.where(is_sound, value, -1)


def has_areas(base: Any) -> bool:
    return isinstance(base, LocationScale) and base._unit_areas is not None


def areas_at(base: Any, z: Batch) -> Areas:
    kind, (_, _, *shapes) = type(base), base._placement()
    greatest = jnp.minimum(base._unit_support(*shapes)[1], FAR)

    def slopes(areas: Areas, z: Batch, *shapes: Batch) -> list[Areas]:
        return [(-exp_or_zero(kind._unit_log_density(z, *shapes)), -areas[0], -(areas[0] ** 2))]

    areas = with_slopes(kind._unit_areas, slopes)(clamp(z, 0, greatest), *shapes)
    return jax.tree.map(lambda own: jnp.where(z >= greatest, 0, own), areas)
