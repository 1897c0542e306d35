"""CPU forms outside the lane compiler: callbacks into NumPy's sort, ten times XLA's speed."""

import functools
from collections.abc import Callable

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jaxtyping import Array, Float, Int

from ._plain import slope_from_ranks
from ._row_kernel import Form, on_flat_rows
from ._threads import in_threads

Rows = Float[np.ndarray, "n m"]
PerRow = Float[np.ndarray, " n"]
Positions = Int[np.ndarray, " k"]

_TILE_SIZE = 1 << 17  # a tile and its temporaries stay in a core's own cache


def _tile_rows(m: int) -> int:
    return max(1, _TILE_SIZE // m)


def _fill_tiles(fill: Callable[..., None], m: int, *arrays: np.ndarray) -> None:
    """Call `fill` on each tile of rows of the arrays, on all cores. NumPy releases the GIL."""
    rows = _tile_rows(m)

    def fill_tile(start: int) -> None:
        with np.errstate(all="ignore"):
            fill(*[a[start : start + rows] for a in arrays])

    in_threads(fill_tile, range(0, len(arrays[0]), rows))


def _as_form(fill: Callable[..., None], *outputs_like: int) -> Form:
    """Make a kernel's form of `fill(*outputs, *inputs)`."""

    def callback(_context: object, outputs: list[object], *inputs: object) -> None:
        arrays = [np.asarray(buffer) for buffer in (*outputs, *inputs)]
        _fill_tiles(fill, arrays[len(outputs)].shape[1], *arrays)

    @on_flat_rows
    def form(*arrays: Array) -> list[Array]:
        types = [jax.ShapeDtypeStruct(arrays[i].shape, arrays[i].dtype) for i in outputs_like]
        return buffer_callback(callback, types)(*arrays)

    return form


@functools.lru_cache(maxsize=8)
def _constants(m: int, dtype: np.dtype) -> tuple[Rows, Rows, Rows]:
    """Zeros, and `(1, members beyond)` for each sorted place if over the outcome, and if under."""
    rank, ones = np.arange(m, dtype=dtype), np.ones(m, dtype)
    # `np.maximum` is vectorised against an array, but not against a scalar.
    zeros = np.zeros((_tile_rows(m), m), dtype)
    return zeros, np.stack([ones, rank[::-1]], axis=1), np.stack([ones, rank], axis=1)


def _crps_of_sorted(errors: Rows, base: PerRow, step: PerRow) -> PerRow:
    """Overwrites `errors`."""
    zeros, if_over, if_under = _constants(errors.shape[1], errors.dtype)
    over = np.maximum(errors, zeros[: len(errors)])
    under = np.minimum(errors, zeros[: len(errors)], out=errors)
    distance, ranked = (over @ if_over - under @ if_under).T
    return np.where(distance == np.inf, distance, base * distance + step * ranked)


def _sorting_order(members: Rows) -> Int[np.ndarray, "n m"]:
    """Indices into the flattened tile that sort each row."""
    if members.dtype != np.float32:
        return members.argsort(axis=1) + np.arange(0, members.size, members.shape[1])[:, None]
    # Sorting 64-bit keys, the value above its index, is several times faster than `argsort`.
    bits = members.view(np.int32)
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)
    keys <<= 32
    keys |= np.arange(members.size).reshape(members.shape)
    keys.sort(axis=1)
    keys &= 0xFFFFFFFF
    return keys


def _runs_of_ties(ordered: Rows) -> tuple[Positions, Positions, Positions]:
    """The flat position of each tied member, and of the first and last of its run."""
    flat = ordered.ravel()
    joined = np.zeros(flat.size + 1, bool)  # joined[i]: entry i equals the one before it
    np.equal(flat[1:], flat[:-1], out=joined[1:-1])
    joined[:: ordered.shape[1]] = False
    first, last = np.flatnonzero(joined[1:] != joined[:-1]).reshape(-1, 2).T
    lengths = last - first + 1
    return np.flatnonzero(joined[1:] | joined[:-1]), first.repeat(lengths), last.repeat(lengths)


def _fill_crps(value: PerRow, members: Rows, outcome: PerRow, base: PerRow, step: PerRow) -> None:
    errors = np.subtract(members, outcome[:, None], order="C")
    errors.sort(axis=1)
    value[:] = _crps_of_sorted(errors, base, step)


def _fill_crps_and_slope(
    value: PerRow, slope: Rows, members: Rows, outcome: PerRow, base: PerRow, step: PerRow
) -> None:
    n, m = members.shape
    order = _sorting_order(members)
    ordered = members.take(order)
    signed_rank = np.tile(np.arange(1 - m, m, 2, dtype=members.dtype), n)
    tied, first, last = _runs_of_ties(ordered)
    signed_rank[tied] = (signed_rank[first] + signed_rank[last]) / 2
    errors = ordered - outcome[:, None]
    ordered_slope = slope_from_ranks(np.sign(errors), signed_rank.reshape(n, m), base, step)
    slope.ravel()[order.ravel()] = ordered_slope.ravel()
    value[:] = _crps_of_sorted(errors, base, step)


def _fill_tail_masses(below: Rows, above: Rows, members: Rows, weights: Rows) -> None:
    order = _sorting_order(members)
    weights = weights.take(order)
    tied, first, last = _runs_of_ties(members.take(order))
    # Sums in float64, because `cumsum` adds in sequence and rows may be long.
    rising = weights.cumsum(axis=1, dtype=np.float64).ravel()
    falling = weights[:, ::-1].cumsum(axis=1, dtype=np.float64)[:, ::-1].ravel()
    weights = weights.ravel()
    for out, running, near, far in ((below, rising, first, last), (above, falling, last, first)):
        middle = running - weights / 2
        middle[tied] = (running[near] - weights[near] + running[far]) / 2
        out.ravel()[order.ravel()] = middle.astype(out.dtype)


def _fill_weighted_crps(value: PerRow, members: Rows, weights: Rows, outcome: PerRow) -> None:
    order = _sorting_order(members)
    errors = members.take(order) - outcome[:, None]
    shares = weights.take(order) / weights.sum(axis=1, keepdims=True)
    below = shares.cumsum(axis=1, dtype=np.float64)
    above = shares[:, ::-1].cumsum(axis=1, dtype=np.float64)[:, ::-1]
    costs = shares * (2 * np.where(errors > 0, above, below) - shares)
    errors[np.isinf(errors) & (costs == 0)] = 0
    value[:] = np.vecdot(np.abs(errors), costs)


crps = _as_form(_fill_crps, 1)
weighted_crps = _as_form(_fill_weighted_crps, 2)
crps_and_slope = _as_form(_fill_crps_and_slope, 1, 0)
tail_masses = _as_form(_fill_tail_masses, 1, 1)
