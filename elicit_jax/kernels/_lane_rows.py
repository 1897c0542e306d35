"""The sorting kernels in forms for the lane compiler, which has cheap loops and costly look-ups."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from ..numerics import normalised
from ._plain import PerRow, Rows, crps_from_sums, slope_from_ranks
from .lanes import ordered_bits

_LONGEST_COUNTED = 16  # up to here, comparing every pair beats sorting there and back


def _keys(x: Rows) -> Array:
    """Integers in the order of the floats. A NaN goes to one end or the other."""
    return ordered_bits(x.view(f"i{x.dtype.itemsize}"))


def _sorted(*rows: Array) -> list[Array]:
    """By the first, which holds integers."""
    return list(lax.sort(rows, is_stable=False, num_keys=1))


def _places(rows: Array, dtype: np.dtype) -> Array:
    return lax.broadcasted_iota(dtype, rows.shape, rows.ndim - 1)


def _from_sorted(errors: Rows, base: PerRow, step: PerRow) -> PerRow:
    rank = np.arange(errors.shape[-1], dtype=errors.dtype)
    ranked = jnp.sum(errors * jnp.where(errors > 0, rank[::-1], -rank), axis=-1)
    return crps_from_sums(jnp.abs(errors).sum(-1), ranked, base, step)


def crps(members: Rows, outcome: PerRow, base: PerRow, step: PerRow) -> list[PerRow]:
    (keys,) = _sorted(_keys(members - outcome[..., None]))
    return [_from_sorted(ordered_bits(keys).view(members.dtype), base, step)]


def _across_ties(keys: Array, values: Array, reverse: bool) -> Array:
    """For each of the sorted keys, the value at the first of its ties, or in reverse the last."""

    def step(
        before: tuple[Array, Array], own: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], Array]:
        value = jnp.where(own[0] == before[0], before[1], own[1])
        return (own[0], value), value

    rows, end = (jnp.moveaxis(keys, -1, 0), jnp.moveaxis(values, -1, 0)), -1 if reverse else 0
    start = rows[0][end], rows[1][end]
    return jnp.moveaxis(lax.scan(step, start, rows, reverse=reverse)[1], 0, -1)


def crps_and_slope(members: Rows, outcome: PerRow, base: PerRow, step: PerRow) -> list[Array]:
    m, errors = members.shape[-1], members - outcome[..., None]
    if m <= _LONGEST_COUNTED:
        own, others = members[..., None], members[..., None, :]
        signs = (own > others).astype(np.int32) - (own < others).astype(np.int32)
        signed_rank = signs.sum(-1, np.int32).astype(members.dtype)
        value = crps(members, outcome, base, step)[0]
    else:
        places = _places(members, np.dtype(np.int32))
        keys, origin = _sorted(_keys(jnp.where(members == 0, 0, members)), places)
        value = _from_sorted(
            ordered_bits(keys).view(members.dtype) - outcome[..., None], base, step
        )
        # One integer takes each rank back to its member's place. The compiler refuses rows long
        # enough to overflow it, because they do not fit its scratch memory.
        twice_rank = _across_ties(keys, places, False) + _across_ties(keys, places, True)
        (packed,) = _sorted(origin << 16 | twice_rank)
        signed_rank = ((packed & 0xFFFF) - (m - 1)).astype(members.dtype)
    return [value, slope_from_ranks(jnp.sign(errors), signed_rank, base, step)]


def weighted_crps(members: Rows, weights: Rows, outcome: PerRow) -> list[PerRow]:
    """`Σ |x - y| w (w + 2 beyond)`, for the normalised weights."""
    errors = members - outcome[..., None]
    errors = jnp.where((weights == 0) & jnp.isinf(errors), 0, errors)
    keys, weights = _sorted(_keys(errors), normalised(weights))
    errors, axis = ordered_bits(keys).view(members.dtype), members.ndim - 1
    running = jnp.where(
        errors > 0, lax.cumsum(weights, axis, reverse=True), lax.cumsum(weights, axis)
    )
    return [jnp.sum(jnp.abs(errors) * weights * (2 * running - weights), axis=-1)]


def tail_masses(members: Rows, weights: Rows) -> list[Rows]:
    axis = members.ndim - 1
    if members.shape[-1] <= _LONGEST_COUNTED:
        own, others, each = members[..., None], members[..., None, :], weights[..., None, :]
        tied = jnp.where(own == others, each / 2, 0)
        return [
            jnp.where(is_there, each, tied).sum(-1) for is_there in (others < own, others > own)
        ]
    places = _places(members, np.dtype(np.int32))
    keys, weights, origin = _sorted(_keys(jnp.where(members == 0, 0, members)), weights, places)

    def at_middle_of_ties(reverse: bool) -> Rows:
        running = lax.cumsum(weights, axis, reverse)
        before = _across_ties(keys, running - weights, reverse)
        return (before + _across_ties(keys, running, not reverse)) / 2

    return _sorted(origin, at_middle_of_ties(False), at_middle_of_ties(True))[1:]
