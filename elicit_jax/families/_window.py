"""The probability that a law puts between two points, however far out or close they are."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..numerics import Batch
from ..numerics.special import fold, log1mexp, log_add, log_or_least
from ._bounded_crps import areas_at, has_areas
from ._family import Family
from ._integrals import few_at_a_time
from ._location_scale import standardised
from ._per_case import Pair, per_case


class Edge(NamedTuple):
    """A point, and a law's log tails at it."""

    x: Any
    below: Batch
    above: Batch


class Window(NamedTuple):
    """The log tails just before `lower` and at `upper`, and the log probability in between."""

    at_lower: Pair
    at_upper: Pair
    log_kept: Batch


def window_of(base: Family, lower: Batch | None, upper: Batch | None) -> Window:
    zeros = base._zeros()
    at_lower = (zeros - jnp.inf, zeros) if lower is None else base._log_tails_before(lower)
    at_upper = (zeros, zeros - jnp.inf) if upper is None else base._log_tails(upper)
    if lower is None or upper is None:
        return Window(at_lower, at_upper, at_upper[0] if lower is None else at_lower[1])
    return Window(
        at_lower, at_upper, log_between(base, Edge(lower, *at_lower), Edge(upper, *at_upper))
    )


@per_case
def log_kept(family: Any) -> Batch:
    """The `log_kept` of a truncated law's window, with less work where the window is ordinary."""
    base = family.base
    if family.lower is None or family.upper is None or not has_areas(base):
        return family._window().log_kept
    loc, scale, *_ = base._placement()
    low, high = (standardised(bound - loc, scale) for bound in (family.lower, family.upper))
    if base._is_symmetric:  # mirrored, so that the far end is in the upper tail
        low, high = jnp.where(low + high < 0, -high, low), jnp.where(low + high < 0, -low, high)
    near, far = (areas_at(base, fold(z))[0] for z in (low, high))
    near = jnp.where(low < 0, 1 - near if base._is_symmetric else 1, near)
    is_sound = (16 * (near - far) > near) & (near > 1e-6) | jnp.isnan(near - far)
    cost = jnp.where(is_sound & ~(high < 0), -jnp.log(jnp.minimum(near - far, 1)), -1)

    def careful(own: Any) -> Batch:
        return own._window().log_kept

    found = few_at_a_time(careful, family, known=jax.lax.stop_gradient(cost))
    return jnp.where(cost < 0, found, family._measured()[1] - cost)


def log_between(base: Family, start: Edge, stop: Edge) -> Batch:
    """The logarithm of the base's probability between two points, within the smaller tail."""
    (a, below_a, above_a), (b, below_b, above_b) = start, stop
    is_low = below_b < above_a
    whole, rest = jnp.where(is_low, below_b, above_a), jnp.where(is_low, below_a, above_b)
    share = log1mexp(rest - whole)
    if not base._has_atoms:
        # The difference of two close tails is mostly rounding. Two Gauss nodes of the density take
        # its place wherever they agree with it within that rounding.
        half = (b - a) / 2
        nodes = base._log_density(jnp.stack([a + half * (1 + s / math.sqrt(3)) for s in (-1, 1)]))
        narrow = log_or_least(half) + log_add(*nodes) - whole
        rounding = 16 * jnp.finfo(whole.dtype).eps * (1 - whole)
        agrees = jnp.abs(jnp.exp(narrow) - jnp.exp(share)) <= rounding
        share = jnp.where(agrees & (share < -3), narrow, share)
    return jnp.where((whole == -jnp.inf) | (share == -jnp.inf), -jnp.inf, whole + share)
