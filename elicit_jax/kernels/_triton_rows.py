# Triton's types describe its compiler, not the kernel as Python reads it.
# pyright: reportArgumentType=false, reportOperatorIssue=false, reportGeneralTypeIssues=false
# pyright: reportMissingImports=false, reportReturnType=false
"""GPU forms that sort rows in registers.

A tile has shape `[depth, rows, lanes]`. A row is spread over `lanes` threads, and each of them
holds `depth` of its members. Neighbouring threads read neighbouring numbers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import triton
import triton.language as tl
from jaxtyping import Array

from . import _triton
from ._row_kernel import on_flat_rows

_DEEPEST = 16
_FEWEST_LANES = 4
_THREADS = 128


@triton.jit
def _place(
    sizes_ptr: tl.tensor, depth: tl.constexpr, rows: tl.constexpr, lanes: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """The program's rows and their mask, its tile's offsets and their mask, and a row's length."""
    n, m = tl.load(sizes_ptr), tl.load(sizes_ptr + 1).to(tl.int32)
    first = tl.program_id(0).to(tl.int64) * rows  # arrays may have more than 2^31 elements
    left = tl.minimum(n - first, rows).to(tl.int32)
    row = tl.arange(0, rows)[None, :, None]
    column = tl.arange(0, depth)[:, None, None] * lanes + tl.arange(0, lanes)[None, None, :]
    live = (row < left) & (column < m)
    return (
        first + tl.arange(0, rows),
        tl.arange(0, rows) < left,
        first * m + (row * m + column),
        live,
        m,
    )


@triton.jit
def _flat(tile: tl.tensor) -> tl.tensor:
    return tl.reshape(tile, [tile.numel])


@triton.jit
def _load(pointer: tl.tensor, live: tl.tensor, padding: tl.constexpr) -> tl.tensor:
    """Triton deals a flat tile out to the threads in turn, which is the layout that we want."""
    return tl.reshape(tl.load(_flat(pointer), _flat(live), padding), live.shape)


@triton.jit
def _has_bit(bit: tl.constexpr, bits: tl.constexpr) -> tl.tensor:
    """For each corner of a cube with one axis for each bit of the rank."""
    return tl.reshape(tl.arange(0, 2), [1] * (bits - bit) + [2] + [1] * bit) == 1


@triton.jit
def _sorted(tile: tl.tensor, bits: tl.constexpr) -> tl.tensor:
    """A bitonic sort, which leaves rank `lane * depth + level` at `[level, row, lane]`.

    Most comparisons are between near ranks, which this order keeps within one thread. `tl.sort`
    would send them between threads.
    """
    by_rank = tl.permute(tile, 1, 2, 0)
    cube = tl.reshape(by_rank, [tile.shape[1]] + [2] * bits)
    for merge in tl.static_range(1, bits + 1):
        # Runs that must descend are negated, so that every comparison has the same direction.
        if merge < bits:
            cube *= tl.where(_has_bit(merge, bits), -1, 1).to(cube.dtype)
        for bit in tl.static_range(merge - 1, -1, -1):
            cube = _exchange(cube, bit, bits)
        if merge < bits:
            cube *= tl.where(_has_bit(merge, bits), -1, 1).to(cube.dtype)
    return tl.permute(tl.reshape(cube, by_rank.shape), 2, 0, 1)


@triton.jit
def _exchange(cube: tl.tensor, bit: tl.constexpr, bits: tl.constexpr) -> tl.tensor:
    """Order each pair of ranks that differ in one bit."""
    raw = cube.to(tl.int64 if cube.dtype.primitive_bitwidth == 64 else tl.int32, bitcast=True)
    # The compiler reduces `(a + b) - a` to fetching `b`.
    partner = (tl.sum(raw, bits - bit, keep_dims=True) - raw).to(cube.dtype, bitcast=True)
    return tl.where(_has_bit(bit, bits), tl.maximum(cube, partner), tl.minimum(cube, partner))


@triton.jit
def _look_up(tile: tl.tensor, address: tl.tensor) -> tl.tensor:
    """Flat, it goes through shared memory. Along an axis it takes a shuffle for each register."""
    return tl.reshape(tl.gather(_flat(tile), _flat(address), 0), tile.shape)


@triton.jit
def _address_of(rank: tl.tensor, tile: tl.tensor) -> tl.tensor:
    """Where a rank of the first row lies in the flattened tile."""
    return rank % tile.shape[0] * (tile.numel // tile.shape[0]) + rank // tile.shape[0]


@triton.jit
def _search(
    ordered: tl.tensor, members: tl.tensor, bits: tl.constexpr, last: tl.constexpr
) -> tl.tensor:
    """The address in the flattened tile of the first, or the last, copy of each member."""
    row = tl.arange(0, ordered.shape[1])[None, :, None]
    address = tl.broadcast_to(row * ordered.shape[2], ordered.shape)
    for bit in tl.static_range(bits - 1, -1, -1):
        jump = tl.full((), 1 << bit, tl.int32)
        if last:
            is_further = _look_up(ordered, address + _address_of(jump, ordered)) <= members
        else:
            is_further = _look_up(ordered, address + _address_of(jump - 1, ordered)) < members
        address = tl.where(is_further, address + _address_of(jump, ordered), address)
    return address


@triton.jit
def _rank_at(address: tl.tensor) -> tl.tensor:
    depth: tl.constexpr = address.shape[0]
    place = address.to(tl.uint32)
    return (place % address.shape[2] * depth + place // (address.numel // depth)).to(tl.int32)


@triton.jit
def _row_sum(tile: tl.tensor) -> tl.tensor:
    return tl.sum(tl.sum(tile, 0), 1)


@triton.jit
def crps_kernel(
    members_ptr: tl.tensor,
    outcome_ptr: tl.tensor,
    base_ptr: tl.tensor,
    step_ptr: tl.tensor,
    sizes_ptr: tl.tensor,
    value_ptr: tl.tensor,
    slope_ptr: tl.tensor,
    bits: tl.constexpr,
    depth: tl.constexpr,
    rows: tl.constexpr,
    lanes: tl.constexpr,
    with_slope: tl.constexpr,
    omit_nan: tl.constexpr,
) -> None:
    row, exists, offset, live, m = _place(sizes_ptr, depth, rows, lanes)
    members = _load(members_ptr + offset, live, float("inf"))  # padding sorts last
    outcome = tl.load(outcome_ptr + row, exists, 0.0)[None, :, None]
    base = tl.load(base_ptr + row, exists, 0.0)
    step = tl.load(step_ptr + row, exists, 0.0)
    if omit_nan:  # as in `_plain.on_outcome_if_missing`
        members = tl.where(members == members, members, outcome)

    # Taken before the sort, which may lose a NaN.
    distance = _row_sum(tl.where(live, tl.abs(members - outcome), 0.0))
    ordered = _sorted(members, bits)
    rank = tl.arange(0, depth)[:, None, None] + tl.arange(0, lanes)[None, None, :] * depth
    errors, below = ordered - outcome, rank.to(ordered.dtype)
    terms = errors * tl.where(errors > 0, m - 1 - below, -below)
    ranked = _row_sum(tl.where(rank < m, terms, 0.0))
    value = tl.where(distance == float("inf"), distance, base * distance + step * ranked)
    tl.store(value_ptr + row, value, exists)

    if with_slope:
        first = _rank_at(_search(ordered, members, bits, False))
        # Without ties the ranks are 0 to m - 1. Ties, which are rare, lower their sum.
        twice_rank = 2 * first
        shortfall = m * (m - 1) // 2 - _row_sum(tl.where(live, first, 0))
        if tl.max(tl.where(exists, shortfall, 0), 0) > 0:
            twice_rank = first + tl.minimum(_rank_at(_search(ordered, members, bits, True)), m - 1)
        side = (members > outcome).to(members.dtype) - (members < outcome).to(members.dtype)
        twice_beyond = (side + 1) * (m - 1) - twice_rank.to(members.dtype)
        slope = base[None, :, None] * side + (step / 2)[None, :, None] * twice_beyond
        tl.store(_flat(slope_ptr + offset), _flat(slope), _flat(live))


@triton.jit
def _running_sum(tile: tl.tensor, reverse: tl.constexpr) -> tl.tensor:
    """Along the ranks of a sorted tile."""
    by_rank = tl.permute(tile, 1, 2, 0)
    sums = tl.cumsum(tl.reshape(by_rank, [tile.shape[1], tile.numel // tile.shape[1]]), 1, reverse)
    return tl.permute(tl.reshape(sums, by_rank.shape), 2, 0, 1)


@triton.jit
def tail_masses_kernel(
    members_ptr: tl.tensor,
    weights_ptr: tl.tensor,
    sizes_ptr: tl.tensor,
    below_ptr: tl.tensor,
    above_ptr: tl.tensor,
    bits: tl.constexpr,
    depth: tl.constexpr,
    rows: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    _, _, offset, live, _ = _place(sizes_ptr, depth, rows, lanes)
    members = _load(members_ptr + offset, live, float("inf"))
    weights = _load(weights_ptr + offset, live, 0.0)

    # A key is a member's bits, in the order of its value, and then its weight's.
    raw = members.to(tl.int32, bitcast=True)
    high = (raw ^ ((raw >> 31) & 0x7FFFFFFF)).to(tl.int64) << 32
    keys = _sorted(high | weights.to(tl.uint32, bitcast=True).to(tl.int64), bits)
    raw = (keys >> 32).to(tl.int32)
    ordered = (raw ^ ((raw >> 31) & 0x7FFFFFFF)).to(tl.float32, bitcast=True)
    weights = keys.to(tl.int32).to(tl.float32, bitcast=True)

    first, last = _search(ordered, members, bits, False), _search(ordered, members, bits, True)
    rising, falling = _running_sum(weights, False), _running_sum(weights, True)
    below = (_look_up(rising - weights, first) + _look_up(rising, last)) / 2
    above = (_look_up(falling - weights, last) + _look_up(falling, first)) / 2
    tl.store(_flat(below_ptr + offset), _flat(below), _flat(live))
    tl.store(_flat(above_ptr + offset), _flat(above), _flat(live))


def _launch(
    kernel: Any, arrays: Sequence[Array], shapes: Sequence[tuple[int, ...]], **options: bool
) -> list[Array]:
    """The sizes are data, so that a kernel compiles once for all rows up to a power of two."""
    n, m = arrays[0].shape
    bits = (m - 1).bit_length()
    lanes = max(_FEWEST_LANES, (1 << bits) // _DEEPEST)
    rows = max(1, _THREADS // lanes)
    tile = {"bits": bits, "depth": (1 << bits) // lanes, "rows": rows, "lanes": lanes}
    arguments = (*arrays, np.array([n, m], np.uint32))
    programs, warps = -(-n // rows), rows * lanes // 32
    return _triton.launch(kernel, arguments, shapes, programs, warps, tile | options)


@on_flat_rows
def crps(*arrays: Array, with_slope: bool, omit_nan: bool) -> list[Array]:
    """The arguments are those of `_plain.crps`."""
    shapes = (arrays[1].shape, arrays[0].shape if with_slope else (1,))
    results = _launch(crps_kernel, arrays, shapes, with_slope=with_slope, omit_nan=omit_nan)
    return results if with_slope else results[:1]


@on_flat_rows
def tail_masses(members: Array, weights: Array) -> list[Array]:
    return _launch(tail_masses_kernel, (members, weights), [members.shape] * 2)
