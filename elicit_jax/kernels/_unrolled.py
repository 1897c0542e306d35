"""GPU forms for short rows, unrolled over the members so that XLA fuses each into one loop."""

from collections.abc import Iterator

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from ._plain import PerRow, Rows, crps_from_sums, slope_from_ranks


def columns(rows: Array) -> list[Array]:
    """Each position of the last axis. The axis stays: a reshape each would break the fusion."""
    return [lax.slice_in_dim(rows, i, i + 1, axis=-1) for i in range(rows.shape[-1])]


def sorting_network(wires: range) -> Iterator[tuple[int, int]]:
    """The comparators of Batcher's merge exchange (Knuth, TAOCP 5.2.2, Algorithm M)."""
    top = 1 << (len(wires) - 1).bit_length() >> 1
    stride = top
    while stride:
        limit, residue, gap = top, 0, stride
        while True:
            yield from ((i, i + gap) for i in wires[:-gap] if i & stride == residue)
            if limit == stride:
                break
            limit, residue, gap = limit // 2, stride, limit - stride
        stride //= 2


def _from_the_top(keys: list[Array]) -> list[Array]:
    for low, high in sorting_network(range(len(keys))):
        keys[low], keys[high] = lax.min(keys[low], keys[high]), lax.max(keys[low], keys[high])
    return keys[::-1]


def crps(members: Rows, outcome: PerRow, base: PerRow, step: PerRow) -> list[PerRow]:
    """Sort the errors' bits as integers, whose min and max need no test for NaN.

    From the top, that order lists the positive errors from the largest inwards, then the negative
    errors from the largest inwards.
    """
    outcome = outcome[..., None]
    bits = jnp.dtype(f"int{8 * members.dtype.itemsize}")
    keys = [lax.bitcast_convert_type(lax.sub(x, outcome), bits) for x in columns(members)]

    # XLA cuts a fusion that has over 96 values in flight. This order of sums stays below that.
    distance = ranked = negatives = jnp.zeros_like(outcome)
    for position, key in enumerate(_from_the_top(keys)):
        size = lax.abs(lax.bitcast_convert_type(key, members.dtype))
        is_negative = key < 0
        ranked += size * lax.select(is_negative, negatives, lax.full_like(size, position))
        negatives += is_negative.astype(members.dtype)
        distance += size
    return [crps_from_sums(distance, ranked, base[..., None], step[..., None])[..., 0]]


def crps_slope(members: Rows, outcome: PerRow, base: PerRow, step: PerRow) -> Rows:
    """Ranks by counting: quadratic work, but no scatter back to the members' order."""
    signed_rank = jnp.zeros_like(members, jnp.int32)
    for other in columns(members):
        signed_rank += (members > other).astype(jnp.int32) - (members < other).astype(jnp.int32)
    side = jnp.sign(members - outcome[..., None])
    return slope_from_ranks(side, signed_rank.astype(members.dtype), base, step)


def tail_masses(members: Rows, weights: Rows) -> list[Rows]:
    # Both tails in one array. As two, XLA would store every comparison that they share.
    sign = jnp.array([1, -1], members.dtype).reshape(2, *[1] * members.ndim)
    masses = jnp.zeros_like(sign * weights)
    for other, weight in zip(columns(members), columns(weights), strict=True):
        tied = jnp.where(other == members, weight / 2, 0)
        masses += jnp.where(sign * other < sign * members, weight, tied)
    return [masses[0], masses[1]]
