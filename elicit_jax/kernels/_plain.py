"""The plain JAX forms of the sorting kernels. They run anywhere, and check the tuned forms.

The CRPS of equally weighted members is a sum without negative terms,

    sum_i |x_i - y| (base + step * beyond_i),

where `beyond_i` counts the members on the same side of `y` as `x_i` and farther out, a tie counting
one half. `base` and `step` depend on the estimator and the number of members alone.
"""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Rows = Float[Array, "*batch m"]
PerRow = Float[Array, "*batch"]


def crps_from_sums(distance: PerRow, ranked: PerRow, base: PerRow, step: PerRow) -> PerRow:
    """Combine `sum |x - y|` and `sum |x - y| * beyond`."""
    # An infinite member has `beyond = 0`, which makes `ranked` NaN. Ending on a select also keeps
    # XLA from pulling part of a sorting network into the caller's reduction.
    return jnp.where(distance == jnp.inf, distance, base * distance + step * ranked)


def on_outcome_if_missing(members: Array, outcome: Array) -> Array:
    """A member on the outcome is at distance 0 and beyond no other, so it adds nothing."""
    return jnp.where(jnp.isnan(members), outcome, members)


def slope_from_ranks(side: Any, signed_rank: Any, base: Any, step: Any) -> Any:
    """The gradient in the members, from `sign(x_i - y)` and `sum_j sign(x_i - x_j)`.

    Takes NumPy or JAX arrays.
    """
    twice_beyond = side * (side.shape[-1] - 1) - signed_rank
    return base[..., None] * side + (step / 2)[..., None] * twice_beyond


def crps(members: Rows, outcome: PerRow, base: PerRow, step: PerRow) -> list[PerRow]:
    errors = jnp.sort(members - outcome[..., None], axis=-1)
    rank = jnp.arange(members.shape[-1], dtype=members.dtype)
    ranked = jnp.sum(errors * jnp.where(errors > 0, rank[::-1], -rank), axis=-1)
    return [crps_from_sums(jnp.abs(errors).sum(-1), ranked, base, step)]


def crps_and_slope(members: Rows, outcome: PerRow, base: PerRow, step: PerRow) -> list[Array]:
    below, above = tail_masses(members, jnp.ones_like(members))
    errors = members - outcome[..., None]
    ranked = jnp.sum(errors * jnp.where(errors > 0, above - 0.5, 0.5 - below), axis=-1)
    value = crps_from_sums(jnp.abs(errors).sum(-1), ranked, base, step)
    return [value, slope_from_ranks(jnp.sign(errors), below - above, base, step)]


def tail_masses(members: Rows, weights: Rows) -> list[Rows]:
    """The weight below and above each member. Ties, its own weight included, count half to each."""
    axis, m = members.ndim - 1, members.shape[-1]
    position = jnp.zeros_like(members, jnp.int32) + jnp.arange(m, dtype=jnp.int32)
    members, weights, origin = lax.sort((members, weights, position), num_keys=1)
    first = lax.cummax(jnp.where(members != jnp.roll(members, 1, axis), position, 0), axis)
    ends_run = members != jnp.roll(members, -1, axis)
    last = lax.cummin(jnp.where(ends_run, position, m - 1), axis, reverse=True)

    def at_middle_of_run(running: Rows, near: Array, far: Array) -> Rows:
        before = jnp.take_along_axis(running - weights, near, axis)
        return (before + jnp.take_along_axis(running, far, axis)) / 2

    below = at_middle_of_run(lax.cumsum(weights, axis), first, last)
    above = at_middle_of_run(lax.cumsum(weights, axis, reverse=True), last, first)
    return list(lax.sort((origin, below, above), num_keys=1)[1:])
