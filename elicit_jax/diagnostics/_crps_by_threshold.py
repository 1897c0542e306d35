"""The mean CRPS, taken apart into the Brier scores of the events `y <= threshold`."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from .. import plots
from ..families import Family
from ..forecasts import Data, Ensemble, TabulatedCdf, comparable, moved_onto
from ._cases import Cases, Result, Vector, as_given, at_most, checked_points, omits_missing
from ._positions import Law, case_masses, checked_forecast, masses

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BLOCK_SIZE = 1 << 17
_MOST_EXACT = 1 << 20
_SAMPLED = 192
_COUNTED_ROWS = 1 << 12


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class CrpsByThreshold(Result):
    """The mean of `(F(t) - 1{y <= t})²` at each threshold `t`."""

    thresholds: Vector
    scores: Vector
    left_limits: Vector
    """The scores just below each threshold. They differ from `scores` at a jump."""

    @property
    def integral(self) -> float:
        """The area between the first and the last threshold, with straight lines between them."""
        order = np.argsort(self.thresholds)
        heights = self.scores[order[:-1]] + self.left_limits[order[1:]]
        return float(heights @ np.diff(self.thresholds[order]) / 2)

    def plot(self, ax: "Axes | None" = None, *, label: str | None = None) -> "Axes":
        """The curve whose area is the mean CRPS."""
        ax = plots.labelled_axes(ax, "Threshold", "Mean Brier score")
        text = f"{'Area' if label is None else label}: {self.integral:.4g}"
        plots.curve_with_jumps(ax, self.thresholds, self.left_limits, self.scores, text)
        return plots.finished(ax, from_zero=True)

    def __repr__(self) -> str:
        return (
            f"{self._heading('CRPS by threshold')}, at {len(self.thresholds):,} thresholds\n"
            f"  area {self.integral:.4g}; greatest mean Brier score {self.scores.max():.4g}, "
            f"at {self.thresholds[self.scores.argmax()]:.6g}"
        )


def crps_by_threshold(
    forecast: Law,
    outcome: Data,
    *,
    thresholds: Data | None = None,
    weights: Data | None = None,
    nan_policy: str = "raise",
) -> CrpsByThreshold:
    """The mean Brier score at each threshold, whose integral is the mean CRPS.

    Outcomes have the forecast's shape `[*batch]`.

    **Arguments:**

    - `forecast`: an `Ensemble`, a family or a `TabulatedCdf`.
    - `thresholds`: by default, for an ensemble with up to a million members and outcomes in all,
      every one of them, so that `.integral` is the mean CRPS. Otherwise about 500 points that
      follow the outcomes and the forecasts, so that it is close to that.
    - `outcome`, `weights`, `nan_policy`: as for `pit`.

    **Reference:** Hersbach (2000); Gneiting and Ranjan (2011).
    """
    kinds = Ensemble, Family, TabulatedCdf
    forecast = checked_forecast("crps_by_threshold", forecast, outcome, *kinds, weights=weights)
    cases, *_, total = case_masses(forecast, outcome, weights, nan_policy)
    observed = cases.pick(as_given(outcome, "outcome"))
    if thresholds is None:
        observed = observed.astype(np.float64, copy=False)
        points = thresholds = _default_thresholds(forecast, cases, observed)
    else:
        points = np.atleast_1d(as_given(thresholds, "thresholds"))
        thresholds = checked_points(thresholds, "thresholds")
        forecast, observed, points = _with_ties(forecast, observed, points)
    points, order = np.unique(points, return_inverse=True)
    if not isinstance(forecast, Ensemble):
        before, at = _of_law(forecast, cases, observed, points, omits_missing(nan_policy))
    elif (
        forecast.weights is None
        and cases.weights.min() == 1
        and total.min() == forecast.n_members
        and 4 * len(points) <= min(len(observed), _COUNTED_ROWS)
    ):
        before, at = _by_counting(cases.pick(forecast.members, 1), observed, points)
    else:
        before, at = _of_members(forecast, cases, observed, points)
    return CrpsByThreshold(thresholds, at[order], before[order], **cases.counts)


def _with_ties(forecast: Law, observed: np.ndarray, points: np.ndarray) -> tuple[Law, Vector, Any]:
    """Data that ties with a threshold, where float32 meets float64, is made equal to it."""
    if not isinstance(forecast, Ensemble):
        return forecast, moved_onto(observed, points), points
    if forecast.members.dtype == observed.dtype == np.float32:
        points = comparable(points, observed)[0]  # which saves a search for each member
    else:
        forecast = Ensemble(moved_onto(forecast.members, points), forecast.weights)
    return forecast, moved_onto(observed, points), points.astype(np.float64)


def _default_thresholds(forecast: Law, cases: Cases, observed: Vector) -> Vector:
    if isinstance(forecast, Family):
        count = min(max(4096 // math.prod(forecast.batch_shape), 4), _SAMPLED)
        levels = expit(np.linspace(-9, 9, count)).reshape(-1, *[1] * len(forecast.batch_shape))
        values = np.moveaxis(np.asarray(forecast.quantile(levels)), 0, -1)
    else:
        values = forecast.members if isinstance(forecast, Ensemble) else forecast.thresholds
    values = cases.pick(values, 1)
    if isinstance(forecast, Ensemble) and values.size + len(observed) <= _MOST_EXACT:
        return np.union1d(values[np.isfinite(values)], observed)
    ends = [np.fmin.reduce(values, None), np.fmax.reduce(values, None)]
    values = np.append(values[:: max(values.size // _MOST_EXACT, 1)], ends)
    points = np.union1d(*(_following(a[np.isfinite(a)]) for a in (values, observed)))
    return np.union1d(points, np.linspace(points[0], points[-1], _SAMPLED // 2))


def _following(values: Vector) -> Vector:
    """Values at even ranks, and at ranks that crowd towards both ends, where the gaps are wide."""
    values = np.unique(values)
    ranks = np.geomspace(1, len(values), _SAMPLED // 6).astype(np.intp)
    return np.concatenate([at_most(_SAMPLED, values), values[ranks - 1], values[-ranks]])


def _of_members(forecast: Ensemble, cases: Cases, observed: Vector, points: Vector) -> np.ndarray:
    """A case's score is a step function, so its steps are added up between the thresholds."""
    members, steps = cases.pick(forecast.members, 1), np.zeros((2, len(points) + 1))
    shares = None if forecast.weights is None else cases.pick(forecast.weights, 1)
    rows = max(max(_BLOCK_SIZE, len(points)) // forecast.n_members, 1)
    for start in range(0, len(observed), rows):
        block = slice(start, start + rows)
        y, weights = observed[block, None], cases.weights[block, None]
        if shares is None:
            x, mass = np.sort(members[block]), 1.0
        else:
            order = np.argsort(members[block])
            x, mass = (np.take_along_axis(a[block], order, 1) for a in (members, shares))
        mass = np.where(np.isnan(x), 0, mass).astype(np.float64, copy=False)
        mass /= mass.sum(1, keepdims=True)
        is_past = x >= y
        at_members = mass * (2 * (mass.cumsum(1) - is_past) - mass)
        at_outcome = 1 - 2 * np.sum(mass * ~is_past, 1, keepdims=True)
        for places, jumps in ((x, at_members), (y, at_outcome)):
            places, jumps = places.ravel(), (weights * jumps).ravel()
            index = points.searchsorted(places)
            is_on = points[np.minimum(index, len(points) - 1)] == places
            steps += [np.bincount(i, jumps, len(points) + 1) for i in (index + is_on, index)]
    return np.maximum(steps.cumsum(1)[:, :-1], 0) / cases.weights.sum()


def _by_counting(members: np.ndarray, observed: Vector, points: Vector) -> np.ndarray:
    """The same for equal weights and few thresholds, where it is faster to sort than to search.

    A step depends only on the member's rank and on its side of the outcome. So with the cases in
    order of the members `below` their outcome, equal steps lie together and need only be counted.
    """
    below = np.count_nonzero(members < observed[:, None], axis=1)
    m, order = members.shape[1], np.argsort(below)
    below = below[order]
    edges = np.concatenate([np.nextafter(points, -np.inf), points])
    total = np.zeros(len(edges), np.int64)
    for start in range(0, len(order), _COUNTED_ROWS):
        block = slice(start, start + _COUNTED_ROWS)
        x, y = members[order[block]].astype(np.float64, copy=False), observed[order[block]]
        x.sort()
        splits = below[block].searchsorted(np.arange(m), "right")
        for k, (column, split) in enumerate(zip(x.T.copy(), splits, strict=True)):
            for part, step in ((column[:split], 2 * (k - m) + 1), (column[split:], 2 * k + 1)):
                if len(part):
                    part.sort()
                    total += step * part.searchsorted(edges, "right")
        by_outcome = np.argsort(y)
        steps = np.r_[0, (m * (m - 2 * below[block][by_outcome])).astype(np.int64).cumsum()]
        total += steps[y[by_outcome].searchsorted(edges, "right")]
    return total.reshape(2, -1) / (m**2 * len(order))


def _of_law(
    forecast: Law, cases: Cases, observed: Vector, points: Vector, omit: bool
) -> np.ndarray:
    rows, scores = max(8 * _BLOCK_SIZE // math.prod(cases.shape), 1), []
    for start in range(0, len(points), rows):
        block = points[start : start + rows]
        x = block.reshape(-1, *[1] * len(forecast.batch_shape))
        x = np.broadcast_to(x, (len(block), *forecast.batch_shape))
        cdfs = (cases.pick(np.moveaxis(a, 0, -1), 1) for a in masses(forecast, x, omit)[:2])
        events = observed[:, None] < block, observed[:, None] <= block
        scores.append([cases.mean((p - o) ** 2) for p, o in zip(cdfs, events, strict=True)])
    return np.hstack(scores)
