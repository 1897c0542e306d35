"""The difference of two Murphy curves, and its standard error, at each threshold.

A case's two scores differ only between its two reports, and there by `±V(θ, y)`. So a block of
thresholds needs only the cases whose reports reach into it.
"""

import numpy as np

from ..numerics import bartlett_weights, lagged_products
from ._balance import Balance, Ramps
from ._cases import Indices, Vector, run_starts
from ._elementary import BLOCK_SIZE, just_below

_LEAST_ROWS = 16  # thresholds that share one search for their cases, as far as memory allows


def mean_differences(
    balance: Balance,
    reports: list[Vector],
    shares: Vector,
    times: Indices,
    points: Vector,
    from_left: bool,
    lags: int,
) -> tuple[Vector, Vector, Vector]:
    """The means, their standard errors, and how often each point lies between the two reports.

    `times` numbers each case's time, from 0 and in order.

    With `D` and `S` the sums of the weighted differences and of the shares at each time, and `K`
    Bartlett's weights, the variance is `(D - mean S)' K (D - mean S)`, here multiplied out.
    """
    points, order = np.unique(just_below(points) if from_left else points, return_inverse=True)
    low, high = np.minimum(*reports), np.maximum(*reports)
    signed = np.where(reports[0] < reports[1], shares, -shares)
    weights, totals = bartlett_weights(lags), np.bincount(times, shares)
    smoothed = np.convolve(totals, np.r_[weights[::-1], 1, weights])[lags : lags + len(totals)]
    of_totals, smoothed = totals @ smoothed, smoothed[times]

    n, (means, variances, counts) = len(shares), np.zeros((3, len(points)))
    rows = max(BLOCK_SIZE // n, min(_LEAST_ROWS, _LEAST_ROWS * BLOCK_SIZE // n), 1)
    for start in range(0, len(points), rows):
        block = slice(start, start + rows)
        theta = points[block, None]
        if not len(met := np.flatnonzero((low <= theta[-1]) & (theta[0] < high))):
            continue
        if not isinstance(balance, Ramps):  # it would be compiled anew for each number of cases
            met = np.arange(n)
        is_between = (low[met] <= theta) & (theta < high[met])
        counts[block] = np.count_nonzero(_by_time(is_between, times[met], 0), axis=1)
        terms = balance.take(met)(theta) * signed[met]
        terms *= is_between
        means[block] = mean = terms.sum(1)
        squares = lagged_products(_by_time(terms, times[met], lags)[..., None], weights).ravel()
        variances[block] = squares - 2 * mean * (terms @ smoothed[met]) + mean**2 * of_totals
        if isinstance(balance, Ramps) and balance.is_step:
            # Few cases may show no exceedance, and so almost none of a quantile's variance.
            at_level = balance.level * (1 - balance.level) * (is_between @ shares[met] ** 2)
            variances[block] = np.maximum(variances[block], at_level)
    return means[order], np.sqrt(variances.clip(0))[order], counts[order]


def _by_time(terms: np.ndarray, times: Indices, lags: int) -> np.ndarray:
    """Sums at each time. Times without a case are 0, and are kept only as far as lags reach."""
    if len(starts := run_starts(times)) < len(times):
        terms = np.add.reduceat(terms, starts, axis=1)
    if not lags:
        return terms
    places = np.r_[0, np.minimum(np.diff(times[starts]), lags + 1).cumsum()]
    series = np.zeros((len(terms), places[-1] + 1))
    series[:, places] = terms
    return series
