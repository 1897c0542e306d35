"""Isotonic regression for any scalar property, by bisecting on the fitted values.

At a threshold θ, the fit exceeds θ on the upper set of cases with the greatest sum of `V(θ, y)`.
That cuts the problem in two, and each round cuts all parts at once.

**Reference:** Jordan, Mühlemann and Ziegel (2022), "Characterizing the optimal solutions to the
isotonic regression problem for identifiable functionals".
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import isotonic_regression

from ._balance import Balance, Ramps
from ._cases import Indices, Vector

_ONE_PART = np.zeros(1, np.intp)
_SIGN_BIT = np.int64(-(2**63))


def regress(balance: Balance, weights: Vector, groups: Indices) -> Vector:
    """The least increasing fit, for cases in order. It is equal from each of `groups` on."""
    if not isinstance(balance, Ramps) or balance.cap < math.inf:
        return bisect(balance, weights, groups, _ONE_PART, (balance.low, balance.high))
    if balance.is_mean:
        return _pooled_means(balance.root, weights * balance.mass, groups)
    above = bisect(balance, weights, groups, _ONE_PART, np.unique(balance.root))
    if balance.is_step:
        return above
    # Which outcomes lie below an expectile is now known, and that makes it a weighted mean.
    is_below = balance.root < for_each_case(above, groups, len(weights))
    return _pooled_means(balance.root, weights * np.abs(balance.level - is_below), groups)


def for_each_case(values: Vector, groups: Indices, n: int) -> Vector:
    """The value of each group, repeated for its cases."""
    return values if len(groups) == n else np.repeat(values, np.diff(groups, append=n))


def _pooled_means(values: Vector, weights: Vector, groups: Indices) -> Vector:
    means, mass = values, weights
    if len(groups) < len(values):
        totals, mass = np.add.reduceat(weights * values, groups), np.add.reduceat(weights, groups)
        means = totals / np.where(mass > 0, mass, 1)
    if not (has_mass := mass > 0).all():
        if not has_mass.any():
            raise ValueError("The ratio is not defined: `b` is 0 for every outcome.")
        # A group without mass is indifferent, and follows its neighbour.
        fit = isotonic_regression(means[has_mass], weights=mass[has_mass]).x
        return fit[np.maximum(has_mass.cumsum() - 1, 0)]
    fit = isotonic_regression(means, weights=mass).x
    return fit.clip(values.min(), values.max(), out=fit)


def bisect(
    identify: Callable[[Vector], Vector],
    weights: Vector,
    groups: Indices,
    parts: Indices,
    values: Vector | tuple[float, float],
) -> Vector:
    """The increasing fit of each group, for separate problems that begin at the groups `parts`.

    `values` are the sorted values that the fit may take, or the ends of all floats that it may.
    """
    is_range = isinstance(values, tuple)
    ends = (
        _ordinal(np.array(values, np.float64).view(np.int64)) if is_range else (0, len(values) - 1)
    )

    def value_at(places: Indices) -> Vector:
        return _ordinal(places).view(np.float64) if is_range else np.asarray(values)[places]

    def halved(parts: Indices, low: Indices, high: Indices) -> list[Indices]:
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        theta = for_each_case(value_at(middle), groups[parts], len(weights))
        pulls = weights * identify(theta)
        sizes = np.add.reduceat(np.abs(pulls), groups[parts])
        if len(groups) < len(pulls):
            pulls = np.add.reduceat(pulls, groups)
        stops = np.append(parts[1:], len(groups))
        cuts = np.where(low < high, _cuts(pulls, parts, stops - parts, sizes), stops)
        is_filled = np.column_stack([cuts > parts, cuts < stops])
        halves = (parts, cuts), (low, middle + 1), (middle, high)
        return [np.column_stack(pair)[is_filled] for pair in halves]

    low, high = (np.full(len(parts), end) for end in ends)
    while (low < high).any():
        parts, low, high = halved(parts, low, high)
    fit = value_at(low)
    fit[np.abs(fit) < np.finfo(float).tiny] = 0  # XLA takes these for 0
    return for_each_case(fit, parts, len(groups))


def _cuts(pulls: Vector, parts: Indices, lengths: Indices, sizes: Vector) -> Indices:
    """In each part, the end of the longest prefix with the least sum."""
    # Each part is scaled to 1 and cancels the one before, so that none rounds another away.
    steps = pulls / np.repeat(np.where(sizes > 0, sizes, 1), lengths)
    first = steps[parts]
    steps[parts[1:]] -= np.add.reduceat(steps, parts)[:-1]
    sums = steps.cumsum()
    # Sums that only rounding tells apart are tied.
    bar = np.minimum(np.minimum.reduceat(sums, parts), sums[parts] - first) + 2.0**-46
    reached = np.flatnonzero(np.r_[True, sums <= np.repeat(bar, lengths)])
    return np.maximum(reached[reached.searchsorted(parts + lengths, "right") - 1], parts)


def _ordinal(bits: Indices) -> Indices:
    """Between the bits of floats and integers in the same order, either way."""
    return np.where(bits < 0, _SIGN_BIT - np.minimum(bits, -1), bits)
