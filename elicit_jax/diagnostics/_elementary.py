"""Elementary scores: `max(-V(θ, y), 0)` where `θ < report`, and `max(V(θ, y), 0)` elsewhere."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from ._balance import Balance, Ramps
from ._cases import Indices, Vector, at_most
from ._isotonic import bisect
from ._line_sums import Lines, sum_of_falling, sum_of_rising

BLOCK_SIZE = 1 << 18
_GENERAL_REPORTS = 512


def knots_of(balance: Balance, reports: np.ndarray) -> Vector:
    """Where the mean score jumps or bends: all such points for ramps, and a sample otherwise."""
    if isinstance(balance, Ramps):
        root, cap = balance.root, balance.cap
        bends = [root - cap, root + cap] if cap < math.inf else []
        return np.unique(np.concatenate([reports.ravel(), root, *bends]).clip(*_span(balance)))
    sample = dataclasses.replace(balance, outcome=balance.sampled)
    each = np.arange(len(sample.outcome))
    roots = bisect(sample, np.ones(len(each)), each, each, _span(balance))
    knots = np.union1d(at_most(_GENERAL_REPORTS, np.unique(reports)), roots)
    return np.union1d(knots, np.linspace(knots[0], knots[-1], 65))


def _span(balance: Balance) -> tuple[float, float]:
    return balance.low, balance.high


def just_below(points: Vector) -> Vector:
    # XLA would take the float next to 0 for 0.
    return np.minimum(np.nextafter(points, -np.inf), points - np.finfo(float).tiny)


def _case_scores(
    balance: Balance, reports: list[Vector], points: Vector, from_left: bool
) -> Iterator[list[np.ndarray]]:
    """For blocks of points, the scores `[points, cases]` of each forecaster."""
    points = just_below(points) if from_left else points
    rows = max(BLOCK_SIZE // len(reports[0]), 1)
    for start in range(0, len(points), rows):
        theta = points[start : start + rows, None]
        values = balance(theta)
        yield [np.maximum(np.where(theta < own, -values, values), 0) for own in reports]


def mean_scores(
    balance: Balance, reports: list[Vector], weights: Vector, points: Vector, from_left: bool
) -> np.ndarray:
    """`[forecasters, points]`: the mean scores, or their limits from the left."""
    if isinstance(balance, Ramps):
        return np.array(
            [_excess(balance, own, None, weights, points, from_left) for own in reports]
        )
    blocks = _case_scores(balance, reports, points, from_left)
    return np.hstack([np.array(block) @ weights for block in blocks]) / weights.sum()


def mean_excesses(
    balance: Balance, pair: list[Vector], weights: Vector, points: Vector, from_left: bool
) -> np.ndarray:
    """`[2, points]`: the means of the positive and of the negative part of a score difference."""
    if isinstance(balance, Ramps):
        orders = pair, pair[::-1]
        return np.array([_excess(balance, a, b, weights, points, from_left) for a, b in orders])
    blocks = _case_scores(balance, pair, points, from_left)
    return np.hstack([np.maximum([a - b, b - a], 0) @ weights for a, b in blocks]) / weights.sum()


def _excess(
    ramps: Ramps,
    report: Vector,
    rival: Vector | None,
    weights: Vector,
    points: Vector,
    from_left: bool,
) -> Vector:
    """The mean of what a report loses where its rival loses nothing. By default that is perfect."""
    points, order = np.unique(points, return_inverse=True)
    side, total = "right" if from_left else "left", np.zeros(len(points))
    rival = ramps.root if rival is None else rival
    for sign, share, add in (
        (1, 1 - ramps.level, sum_of_rising),
        (-1, ramps.level, sum_of_falling),
    ):
        nearer = np.maximum(sign * ramps.root, sign * rival)
        cases = np.flatnonzero(sign * report > nearer)
        root, far, near = ramps.root[cases], report[cases], sign * nearer[cases]
        size, zero = share * weights[cases] * ramps.mass[cases], np.zeros(len(cases))
        if ramps.is_step:
            pieces = [(near, far, size, zero)]
        elif ramps.cap == math.inf:
            pieces = [(near, far, zero, size)]
        else:
            bend = np.clip(root + sign * ramps.cap, *(near, far)[::sign])
            pieces = [(near, bend, zero, size), (bend, far, size * ramps.cap, zero)]
        for inner, outer, height, slope in pieces:
            first, stop = (_places(points, end, side) for end in (inner, outer)[::sign])
            total += add(points, Lines(first, stop - 1, root, height, slope))
    return total[order] / weights.sum()


def _places(points: Vector, values: Vector, side: Literal["left", "right"]) -> Indices:
    if len(points) < 64:
        return points.searchsorted(values, side)
    # Sorting and searching in order is faster than searching at random.
    order, places = np.argsort(values), np.empty(len(values), np.intp)
    places[order] = points.searchsorted(values[order], side)
    return places
