# Triton's types describe its compiler, not the kernel as Python reads it.
# pyright: reportArgumentType=false, reportOperatorIssue=false, reportGeneralTypeIssues=false
# pyright: reportMissingImports=false, reportPossiblyUnboundVariable=false
"""GPU forms of the sums over pairs: each warp holds one tile of pairs in registers."""

from typing import Any

import triton
import triton.language as tl
from jaxtyping import Array

from . import _triton
from ._plain_pairs import WIDEST_GAP, heaviest_member

_LARGEST_TILE = 32
_LARGEST_PULLED_TILE = 16  # the gradient keeps every coordinate's gaps, and would spill registers
_SHIFTS_PER_TILE = 16
_WIDEST_GAP = tl.constexpr(WIDEST_GAP)


@triton.jit
def _safe_scale(
    members_ptr: tl.tensor, outcome: tl.tensor, count: tl.constexpr, step: tl.constexpr
) -> tl.tensor:
    """A power of two that takes the largest number to 2^50, where sums of squares are finite."""
    sizes = tl.zeros((step,), tl.float32)
    for start in range(0, count, step):
        at = start + tl.arange(0, step)
        sizes = tl.maximum(sizes, tl.abs(tl.load(members_ptr + at, at < count, 0.0)))
    largest = tl.maximum(tl.max(sizes, 0), tl.max(tl.abs(outcome), 0))
    exponent = (largest.to(tl.int32, bitcast=True) >> 23) - 127
    return ((tl.minimum(50 - exponent, 124) + 127) << 23).to(tl.float32, bitcast=True)


@triton.jit
def _distance_and_slope(squares: tl.tensor, gaussian: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    if gaussian:
        t = squares / 2
        slope = tl.exp(-t)
        # The series of `1 - exp(-t)`, where the difference would cancel.
        series = t * (1 - t / 2 * (1 - t / 3 * (1 - t / 4 * (1 - t / 5))))
        distance = tl.where(t < 0.125, series, 1 - slope)
    else:
        distance = tl.sqrt(squares)
        slope = tl.where(squares == 0, 0.0, tl.rsqrt(squares))
    return distance, slope


@triton.jit
def _gaps(
    members_ptr: tl.tensor,
    bandwidth_ptr: tl.tensor,
    own: tl.tensor,
    other: tl.tensor,
    scale: tl.tensor,
    k: tl.constexpr,
    m: tl.constexpr,
    d: tl.constexpr,
    gaussian: tl.constexpr,
) -> tl.tensor:
    """Coordinate `k` of `x[own] - x[other]`, scaled, with `other` down the rows."""
    x = tl.load(members_ptr + own * d + k, own < m, 0.0) * scale
    partner = tl.load(members_ptr + other * d + k, other < m, 0.0) * scale
    gaps = x[None, :] - partner[:, None]
    if gaussian:
        gaps *= 1 / tl.load(bandwidth_ptr + k)
    return gaps


@triton.jit
def radial_kernel(
    members_ptr: tl.tensor,
    outcome_ptr: tl.tensor,
    weights_ptr: tl.tensor,
    factor_ptr: tl.tensor,
    bandwidth_ptr: tl.tensor,
    value_ptr: tl.tensor,
    by_members_ptr: tl.tensor,
    by_outcome_ptr: tl.tensor,
    by_weights_ptr: tl.tensor,
    by_factor_ptr: tl.tensor,
    m: tl.constexpr,
    d: tl.constexpr,
    depth: tl.constexpr,
    tile: tl.constexpr,
    gaussian: tl.constexpr,
    with_gradient: tl.constexpr,
) -> None:
    case = tl.program_id(0).to(tl.int64)
    members_ptr += case * (m * d)
    weights_ptr += case * m
    axis = tl.arange(0, depth)
    outcome = tl.load(outcome_ptr + case * d + axis, axis < d, 0.0)
    factor = tl.load(factor_ptr + case)
    if gaussian:
        scale, rates = 1.0, 1 / tl.load(bandwidth_ptr + axis, axis < d, 1.0)
    else:
        scale, rates = (
            _safe_scale(members_ptr, outcome, m * d, 128),
            tl.full((depth,), 1, tl.float32),
        )

    accuracies = tl.zeros((tile,), tl.float32)
    spreads = tl.zeros((tile,), tl.float32)
    by_outcome = tl.zeros((depth,), tl.float32)
    for first in range(0, m, tile):
        own = first + tl.arange(0, tile)
        weight = tl.load(weights_ptr + own, own < m, 0.0)
        between = tl.zeros((tile,), tl.float32)
        pull = tl.zeros((depth, tile), tl.float32)
        # The value alone needs only the tiles on one side of the diagonal.
        for second in range(0 if with_gradient else first, m, tile):
            other = second + tl.arange(0, tile)
            squares = tl.zeros((tile, tile), tl.float32)
            for k in tl.static_range(d):
                gaps = _gaps(members_ptr, bandwidth_ptr, own, other, scale, k, m, d, gaussian)
                squares = tl.fma(gaps, gaps, squares)
            distances, slopes = _distance_and_slope(squares, gaussian)
            other_weight = tl.load(weights_ptr + other, other < m, 0.0)[:, None]
            sums = tl.sum(other_weight * distances, 0)
            if with_gradient:
                slopes *= other_weight
                for k in tl.static_range(d):
                    gaps = _gaps(members_ptr, bandwidth_ptr, own, other, scale, k, m, d, gaussian)
                    along = tl.sum(slopes * gaps, 0)
                    pull += tl.where(axis[:, None] == k, along[None, :], 0.0)
            else:
                sums *= tl.where(second == first, 1.0, 2.0)
            between += sums

        offset = own[None, :] * d + axis[:, None]
        live = (own < m)[None, :] & (axis < d)[:, None]
        points = tl.load(members_ptr + offset, live, 0.0)
        misses = tl.where(live, points * scale - outcome[:, None] * scale, 0.0) * rates[:, None]
        error, slope = _distance_and_slope(tl.sum(misses * misses, 0), gaussian)
        accuracies += weight * error
        spreads += weight * between
        if with_gradient:
            push = (weight * slope)[None, :] * misses
            by_members = (push - (factor * weight)[None, :] * pull) * rates[:, None]
            tl.store(by_members_ptr + case * (m * d) + offset, by_members, live)
            tl.store(by_weights_ptr + case * m + own, (error - factor * between) / scale, own < m)
            by_outcome -= tl.sum(push, 1)

    accuracy, spread = tl.sum(accuracies, 0), tl.sum(spreads, 0)
    value = tl.where(accuracy == float("inf"), accuracy, accuracy - factor / 2 * spread)
    tl.store(value_ptr + case, value / scale)
    if with_gradient:
        tl.store(by_outcome_ptr + case * d + axis, by_outcome * rates, axis < d)
        tl.store(by_factor_ptr + case, -spread / scale / 2)


@triton.jit
def _pairs(vector_ptr: tl.tensor, own: tl.tensor, other: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    return tl.load(vector_ptr + own)[None, :], tl.load(vector_ptr + other)


@triton.jit
def _power(gap: tl.tensor, order: tl.constexpr) -> tl.tensor:
    if order == 0.5:
        power = tl.sqrt(tl.abs(gap))
    elif order == 1:
        power = tl.abs(gap)
    elif order == 2:
        power = gap * gap
    else:
        power = tl.exp2(order * tl.log2(tl.abs(gap)))
    return power


@triton.jit
def _slope(gap: tl.tensor, order: tl.constexpr) -> tl.tensor:
    return tl.where(gap == 0, 0.0, order * _power(gap, order) / gap)


@triton.jit
def _size(a: tl.tensor, b: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """As `_plain_pairs.Size.between`."""
    gap = a - b
    from_b = a - gap
    rest = (a - (gap + from_b)) + (from_b - b)
    return tl.abs(gap), tl.where(gap < 0, -rest, rest)


@triton.jit
def _power_change(
    a: tl.tensor,
    b: tl.tensor,
    origin: tl.tuple,
    is_careful: tl.tensor,
    order: tl.constexpr,
) -> tl.tensor:
    """As `_plain_pairs.power_change`. `origin` has a size's two parts, and its power."""
    old, old_rest, old_power = origin
    result = _power(a - b, order) - old_power
    if is_careful:
        new, rest = _size(a, b)
        change = (new - old) + (rest - old_rest)
        # The binomial series of `(1 + u)^order - 1`, where the difference would cancel.
        u, series = change / old, tl.zeros_like(change)
        for k in tl.static_range(8, 0, -1):
            series = (1 + series) * u * ((order - k + 1) / k)
        result = tl.where(tl.abs(u) * (1 + order) < 0.2, old_power * series, result)
    return result


@triton.jit
def variogram_kernel(
    members_ptr: tl.tensor,
    outcome_ptr: tl.tensor,
    weights_ptr: tl.tensor,
    factor_ptr: tl.tensor,
    anchor_ptr: tl.tensor,
    pair_weights_ptr: tl.tensor,
    value_ptr: tl.tensor,
    by_members_ptr: tl.tensor,
    by_outcome_ptr: tl.tensor,
    by_weights_ptr: tl.tensor,
    by_factor_ptr: tl.tensor,
    m: tl.constexpr,
    d: tl.constexpr,
    tile: tl.constexpr,
    tiles: tl.constexpr,
    shifts: tl.constexpr,
    last_shift: tl.constexpr,
    order: tl.constexpr,
    fair: tl.constexpr,
    weighs_pairs: tl.constexpr,
    with_gradient: tl.constexpr,
) -> None:
    """Each program takes one tile of one case's coordinates round the ring of `_ring.py`."""
    program = tl.program_id(0).to(tl.int64)
    case = program // tiles
    place = (tl.program_id(0) % tiles) * tile + tl.arange(0, tile)
    own = place % d  # padding reads real data, and has no weight
    members_ptr += case * (m * d)
    weights_ptr += case * m
    excess = tl.load(factor_ptr + case) - 1

    # How far the members miss the gaps between neighbours shows which gaps may be rounded.
    errors, neighbour = tl.zeros((1, tile), tl.float32), ((own + 1) % d)[None, :]
    y, y_beside = _pairs(outcome_ptr + case * d, own, neighbour)
    for i in range(m):
        x, x_beside = _pairs(members_ptr + i * d, own, neighbour)
        errors += tl.load(weights_ptr + i) * tl.abs((x - x_beside) - (y - y_beside))
    widest_rounded = _WIDEST_GAP * tl.min(errors)

    costs = tl.zeros((tile,), tl.float32)
    variances = tl.zeros((tile,), tl.float32)
    by_outcome = tl.zeros((tile,), tl.float32)
    for first in range(1, last_shift + 1, shifts):
        shift = first + tl.arange(0, shifts)[:, None]
        other = (own[None, :] + shift) % d
        h = tl.where((place < d)[None, :] & (shift <= last_shift), 1.0, 0.0)
        if weighs_pairs:
            row, column = own[None, :].to(tl.int64), other.to(tl.int64)
            there = tl.load(pair_weights_ptr + row * d + column)
            h *= (there + tl.load(pair_weights_ptr + column * d + row)) / 2
        if not with_gradient:
            h *= tl.where(2 * shift == d, 1.0, 2.0)
        y, y_other = _pairs(outcome_ptr + case * d, own, other)
        is_careful = tl.max(tl.abs(y - y_other)) > widest_rounded
        anchor, anchor_other = _pairs(anchor_ptr + case * d, own, other)
        size, rest = _size(anchor, anchor_other)
        origin = size, rest, _power(size, order)

        mean = tl.zeros((shifts, tile), tl.float32)
        square = tl.zeros((shifts, tile), tl.float32)
        for i in range(m):
            x, x_other = _pairs(members_ptr + i * d, own, other)
            deviation = _power_change(x, x_other, origin, is_careful, order)
            weighted = tl.load(weights_ptr + i) * deviation
            mean += weighted
            if fair:
                square += weighted * deviation
        miss = mean - _power_change(y, y_other, origin, is_careful, order)
        costs += tl.sum(h * miss * miss, 0)
        if fair:
            variances += tl.sum(h * (square - mean * mean), 0)

        if with_gradient:
            by_outcome -= 4 * tl.sum(h * miss * _slope(y - y_other, order), 0)
            for i in range(m):
                x, x_other = _pairs(members_ptr + i * d, own, other)
                deviation = _power_change(x, x_other, origin, is_careful, order)
                slope = _slope(x - x_other, order)
                by_power, by_weight = miss, 2 * miss * deviation
                if fair:
                    by_power -= excess * (deviation - mean)
                    by_weight -= excess * deviation * (deviation - 2 * mean)
                # The sums over the tiles of shifts are kept in the outputs.
                member_ptr = by_members_ptr + (case * m + i) * d + own
                change = 4 * tl.load(weights_ptr + i) * tl.sum(h * by_power * slope, 0)
                so_far = tl.load(member_ptr, (place < d) & (first > 1), 0.0)
                tl.store(member_ptr, so_far + change, place < d)
                weight_ptr = by_weights_ptr + program * m + i
                tl.store(weight_ptr, tl.load(weight_ptr, first > 1, 0.0) + tl.sum(h * by_weight))
            tl.debug_barrier()  # another thread may read what this one wrote

    variance = tl.sum(variances, 0)
    tl.store(value_ptr + program, tl.sum(costs, 0) - excess * variance)
    if with_gradient:
        tl.store(by_outcome_ptr + case * d + own, by_outcome, place < d)
        tl.store(by_factor_ptr + program, -variance)


def _tile(length: int, largest: int) -> int:
    return min(max(2, 1 << (length - 1).bit_length()), largest)


def _run(
    kernel: Any,
    arrays: tuple[Array, ...],
    shapes: list[tuple[int, ...]],
    programs: int,
    **constants: Any,
) -> list[Array]:
    if constants["with_gradient"]:
        return _triton.launch(kernel, arrays, shapes, programs, 1, constants)
    unused = [(1,)] * len(shapes[1:])
    return _triton.launch(kernel, arrays, [shapes[0], *unused], programs, 1, constants)[:1]


def radial(
    members: Array,
    outcome: Array,
    weights: Array,
    factor: Array,
    bandwidth: Array | None = None,
    *,
    with_gradient: bool,
) -> list[Array]:
    n, m, d = members.shape
    arrays = (members, outcome, weights, factor, factor if bandwidth is None else bandwidth)
    shapes = [(n,), *(a.shape for a in arrays[:-1])]
    tile = _tile(m, _LARGEST_PULLED_TILE if with_gradient else _LARGEST_TILE)
    sizes = {"m": m, "d": d, "depth": _tile(d, 2 * d), "tile": tile}
    options = {"gaussian": bandwidth is not None, "with_gradient": with_gradient}
    return _run(radial_kernel, arrays, shapes, n, **sizes, **options)


def variogram(
    members: Array,
    outcome: Array,
    weights: Array,
    factor: Array,
    pair_weights: Array | None = None,
    *,
    order: float,
    fair: bool,
    with_gradient: bool,
) -> list[Array]:
    n, m, d = members.shape
    tile, last_shift = _tile(d, _LARGEST_TILE), d - 1 if with_gradient else d // 2
    tiles = -(-d // tile)
    anchor = heaviest_member(members, weights) if fair or with_gradient else outcome
    shared = factor if pair_weights is None else pair_weights  # any pointer does, if it is not read
    value, *gradients = _run(
        variogram_kernel,
        (members, outcome, weights, factor, anchor, shared),
        [(n, tiles), members.shape, outcome.shape, (n, tiles, m), (n, tiles)],
        n * tiles,
        m=m,
        d=d,
        tile=tile,
        tiles=tiles,
        shifts=_tile(last_shift, _SHIFTS_PER_TILE),
        last_shift=last_shift,
        order=order,
        fair=fair,
        weighs_pairs=pair_weights is not None,
        with_gradient=with_gradient,
    )
    return [value.sum(1), *gradients[:2], *(part.sum(1) for part in gradients[2:])]
