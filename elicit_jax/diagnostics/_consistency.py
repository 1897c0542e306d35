"""Consistency bands: the reliability curves of outcomes for which the reports are calibrated."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from .._arguments import MOST_RESAMPLES, checked_count, checked_share
from ..properties import Derived
from ._balance import Balance, General
from ._cases import Indices, Vector, at_most, run_starts
from ._isotonic import bisect
from ._tabulated import Tabulated, tabulated

_CELLS = 4096
_POINTS = 512
_LEAST_ERRORS = 10
_BLOCK_SIZE = 1 << 16
_RESOLUTION = 1 << 16
_TABULATED_CASES = 8192


class Band(NamedTuple):
    """Pointwise limits for a reliability curve."""

    reports: Vector
    lower: Vector
    upper: Vector
    level: float


class Ordered(NamedTuple):
    """Cases in the order of their reports."""

    reports: Vector
    weights: Vector
    balance: Balance
    is_binary: bool

    @property
    def has_band(self) -> bool:
        """Whether the outcomes' law is known, or enough errors show it."""
        return self.is_binary or len(self.reports) >= _LEAST_ERRORS


class _Cells(NamedTuple):
    """Runs of neighbouring cases, each drawn as one so that the work does not grow with n."""

    starts: Indices
    reports: Vector
    weights: Vector
    sizes: Vector
    """The effective numbers of cases."""
    groups: Indices
    """Where cells with a new report begin."""


def consistency_band(cases: Ordered, level: float, resamples: int, seed: int) -> Band:
    level, resamples = (
        checked_share(level, "level"),
        checked_count(resamples, "resamples", 2, MOST_RESAMPLES),
    )
    if not cases.has_band:
        raise ValueError(f"A band needs {_LEAST_ERRORS} cases, got {len(cases.reports)}.")
    cells, rng = _cells(cases), np.random.default_rng(seed)
    reports = cells.reports[cells.groups]
    evenly = reports.searchsorted(np.linspace(reports[0], reports[-1], _POINTS // 2))
    shown = np.union1d(at_most(_POINTS // 2, np.arange(len(reports))), evenly)
    shown = np.arange(len(reports)) if len(reports) <= _POINTS else shown
    draw = _binary_fits if cases.is_binary else _residual_fits
    fits = np.array([fit[shown] for fit in draw(cases, cells, resamples, rng)])
    # A further draw falls below the k-th of m with chance k / (m + 1), which is Weibull's rule.
    lower, upper = np.quantile(fits, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull")
    return Band(reports[shown], lower, upper, level)


def _cells(cases: Ordered) -> _Cells:
    reports, weights = cases.reports, cases.weights
    # Cuts by value keep the cases of a sparse tail apart, and those at ties keep ties whole.
    by_count = at_most(_CELLS, np.arange(len(reports)))
    by_value = reports.searchsorted(np.linspace(reports[0], reports[-1], _CELLS // 4))
    at_ties = [reports.searchsorted(reports[by_count], side) for side in ("left", "right")]
    is_long_tie = at_ties[1] - at_ties[0] > 1
    starts = np.unique(np.concatenate([by_count, by_value, *(a[is_long_tie] for a in at_ties)]))
    starts = starts[starts < len(reports)]
    mass = np.add.reduceat(weights, starts)
    sizes = mass**2 / np.add.reduceat(weights**2, starts)
    middles = reports[(starts + np.append(starts[1:], len(reports)) - 1) // 2]
    return _Cells(starts, middles, mass, sizes, run_starts(middles))


def _binary_fits(
    _cases: Ordered, cells: _Cells, count: int, rng: np.random.Generator
) -> Iterator[Vector]:
    trials, mass = (
        cells.sizes.round().astype(np.int64),
        np.add.reduceat(cells.weights, cells.groups),
    )
    for _ in range(count):
        events = cells.weights * rng.binomial(trials, cells.reports) / trials
        yield isotonic_regression(np.add.reduceat(events, cells.groups) / mass, weights=mass).x


def _residual_fits(
    cases: Ordered, cells: _Cells, count: int, rng: np.random.Generator
) -> Iterator[Vector]:
    """A cell borrows the `V` of a neighbouring case, moved so that its mean root is the report."""
    balance, lenders, starts = cases.balance, cases.reports, cells.starts
    low, high, level = balance.low, balance.high, balance.level
    if isinstance(balance, General) and isinstance(balance.own, Derived):
        chosen = at_most(_TABULATED_CASES, np.arange(len(lenders)))
        lenders, starts = lenders[chosen], chosen.searchsorted(starts)
        balance = tabulated(balance.take(chosen), lenders)
    n, size = len(lenders), len(starts)
    # Neighbourhoods let the errors' spread change with the report. Each must see its rare side.
    least = max(n ** (2 / 3), 20 / min(level, 1 - level))
    bounds = np.linspace(0, n, max(int(n / least), 1) + 1).astype(np.intp)
    width, each = high - low, np.arange(len(bounds) - 1)
    bias = bisect(
        lambda shift: balance(lenders + shift), np.ones(n), bounds[:-1], each, (-width, width)
    )
    anchors = lenders + np.repeat(bias, np.diff(bounds))
    home = bounds.searchsorted(starts, "right")
    values = _values(low, high, cells.reports[cells.groups])

    at_once = max(_BLOCK_SIZE // size, 1)
    for done in range(0, count, at_once):
        copies = np.arange(min(at_once, count - done))
        drawn = rng.integers(bounds[home - 1], bounds[home], (len(copies), size)).ravel()
        # The mean of k errors has 1 / √k of their spread.
        spread, reports, weights = (
            np.tile(a, len(copies)) for a in (cells.sizes**-0.5, cells.reports, cells.weights)
        )
        moved = _Moved(balance.take(drawn), anchors[drawn], reports, spread)
        groups = (cells.groups + size * copies[:, None]).ravel()
        fits = bisect(moved, weights * spread, groups, len(cells.groups) * copies, values)
        yield from fits.reshape(len(copies), -1)


def _values(low: float, high: float, reports: Vector) -> Vector:
    """For a fit to take. They crowd round the reports, because an outlier may stretch the range."""
    offsets = (high - low) * np.geomspace(1e-14, 1, 1024)
    near = np.add.outer(at_most(32, reports), np.r_[-offsets, offsets]).ravel()
    return np.unique(np.r_[np.linspace(low, high, _RESOLUTION), near, reports].clip(low, high))


class _Moved(NamedTuple):
    balance: Balance | Tabulated
    anchors: Vector
    reports: Vector
    spread: Vector

    def __call__(self, theta: Vector) -> Vector:
        return self.balance(self.anchors + (theta - self.reports) / self.spread)
