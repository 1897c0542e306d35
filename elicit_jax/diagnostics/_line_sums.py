"""Sums of many pieces of lines at many points, with no subtraction.

A running sum that adds a piece where it starts and takes it off where it ends would keep the
rounding error of every large piece. Here a piece is cut at the roundest binary index inside it.
Its two sides are a suffix and a prefix of aligned blocks, which cumulative sums cover.
"""

from typing import NamedTuple

import numpy as np

from ._cases import Indices, Vector


class Lines(NamedTuple):
    """`height + slope (θ - origin)`, which is not negative from the points `first` to `last`."""

    first: Indices
    last: Indices
    origin: Vector
    height: Vector
    slope: Vector


def sum_of_rising(points: Vector, lines: Lines) -> Vector:
    """At sorted points, for slopes that are not negative."""
    size = 1 << (len(points) - 1).bit_length()
    padded, total = np.pad(points, (0, size - len(points)), "edge"), np.zeros(size)
    levels = np.where(lines.first <= lines.last, np.frexp(lines.first ^ lines.last)[1], -1)
    for level in np.flatnonzero(np.bincount(levels + 1)[1:]):
        chosen = np.flatnonzero(levels == level)
        own, shift = Lines(*(field[chosen] for field in lines)), max(int(level) - 1, 0)
        grid, blocks = padded.reshape(-1, 1 << shift), total.reshape(-1, 1 << shift)

        start = own.height + own.slope * (padded[own.first] - own.origin)
        rows, gains, slopes = _in_blocks(own.first, shift, start, own.slope)
        gains[:, 1:] += slopes.cumsum(1)[:, :-1] * np.diff(grid[rows])
        blocks[rows] += gains.cumsum(1)
        if level:
            middle = own.height + own.slope * (grid[own.last >> shift, 0] - own.origin)
            rows, *ending = _in_blocks(own.last, shift, middle, own.slope)
            heights, slopes = (a[:, ::-1].cumsum(1)[:, ::-1] for a in ending)
            blocks[rows] += heights + slopes * (grid[rows] - grid[rows, :1])
    return total[: len(points)]


def sum_of_falling(points: Vector, lines: Lines) -> Vector:
    """The same for `height + slope (origin - θ)`."""
    end = len(points) - 1
    mirrored = lines._replace(first=end - lines.last, last=end - lines.first, origin=-lines.origin)
    return sum_of_rising(-points[::-1], mirrored)[::-1]


def _in_blocks(index: Indices, shift: int, *values: Vector) -> tuple[np.ndarray, ...]:
    """The blocks of `2^shift` points that are met, and each of the values summed within them."""
    is_met = np.bincount(index >> shift) > 0
    rows = np.flatnonzero(is_met)
    packed = (is_met.cumsum() - 1)[index >> shift] << shift | index & (1 << shift) - 1
    sums = (np.bincount(packed, v, len(rows) << shift).reshape(len(rows), -1) for v in values)
    return rows, *sums
