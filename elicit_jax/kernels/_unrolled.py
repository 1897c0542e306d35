"""Forms for short rows, unrolled over the members so that XLA fuses each into one loop."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from ._plain import PerRow, Rows, crps_from_sums, on_outcome_if_missing, slope_from_ranks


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


def crps(
    members: Rows, outcome: PerRow, base: PerRow, step: PerRow, omit_nan: bool = False
) -> list[PerRow]:
    """Sort the errors' bits as integers, whose min and max need no test for NaN.

    From the top, that order lists the positive errors from the largest inwards, then the negative
    errors from the largest inwards.
    """
    outcome = outcome[..., None]
    bits = jnp.dtype(f"int{8 * members.dtype.itemsize}")
    # Column by column: XLA would store an array that is cut into more than a few.
    own = (on_outcome_if_missing(x, outcome) if omit_nan else x for x in columns(members))
    keys = [lax.bitcast_convert_type(lax.sub(x, outcome), bits) for x in own]

    # XLA cuts a fusion that has over 96 values in flight. This order of sums stays below that.
    distance = ranked = negatives = jnp.zeros_like(outcome)
    for position, key in enumerate(_from_the_top(keys)):
        size = lax.abs(lax.bitcast_convert_type(key, members.dtype))
        is_negative = key < 0
        ranked += size * lax.select(is_negative, negatives, lax.full_like(size, position))
        negatives += is_negative.astype(members.dtype)
        distance += size
    return [crps_from_sums(distance, ranked, base[..., None], step[..., None])[..., 0]]


def weighted_crps(members: Rows, weights: Rows, outcome: PerRow, root: PerRow) -> list[PerRow]:
    """`Σ |x - y| w (w + 2 beyond)` in float32, in the same order. Each key carries its weight.

    `root` squared normalises the weights. A division would stop XLA from fusing the network.
    """
    outcome, root, cast = outcome[..., None], root[..., None], lax.bitcast_convert_type

    def key(member: Array, weight: Array) -> Array:
        error = member - outcome
        error = jnp.where((weight == 0) & jnp.isinf(error), 0, error)
        high = cast(error, jnp.int32).astype(jnp.int64) << 32
        return high | cast(weight * root * root, jnp.uint32).astype(jnp.int64)

    value = seen = under = jnp.zeros_like(outcome)
    with jax.enable_x64(True):
        # As in `crps`, this order of sums keeps few values in flight.
        for own in _from_the_top(list(map(key, columns(members), columns(weights)))):
            size = lax.abs(cast((own >> 32).astype(jnp.int32), jnp.float32))
            share, is_negative = cast(own.astype(jnp.int32), jnp.float32), own < 0
            under += lax.select(is_negative, share, jnp.zeros_like(share))
            seen += share
            value += (2 * lax.select(is_negative, under, seen) - share) * size * share
    return [value[..., 0]]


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
