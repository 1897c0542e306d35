"""How often outcomes fall below quantiles and inside central intervals."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .. import plots
from .._arguments import checked_share
from ..families import Family
from ..forecasts import Data, Ensemble, Quantiles, TabulatedCdf, comparable
from ._cases import Cases, Result, Vector, as_given, checked_points, select_cases
from ._histograms import binomial_limits
from ._positions import Law, case_masses, checked_forecast

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVELS = (0.025, 0.05, 0.1, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.9, 0.95, 0.975)
_INTERVALS = (0.2, 0.4, 0.5, 0.6, 0.8, 0.9, 0.95)
_ROUNDING = 1e-12  # a probability this close to a level reaches it

Sides = Callable[[float], tuple[np.ndarray, np.ndarray]]
"""For a level: whether each outcome is below its quantile, and whether it is at most that."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Coverage(Result):
    """Observed against nominal shares."""

    levels: Vector
    quantile_coverage: Vector
    """The share of outcomes at or below the quantile at each level."""
    strictly_below: Vector
    """The same without ties. With atoms, a calibrated level lies between the two."""
    intervals: Vector
    """The nominal coverage of each central interval."""
    interval_coverage: Vector
    """The share of outcomes in each, both ends included."""
    _effective_size: float

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Both kinds of coverage against the diagonal."""
        ax = plots.labelled_axes(ax, "Nominal share", "Observed share")
        nominal = np.linspace(0, 1, 201)
        limits = binomial_limits(self._effective_size, nominal[1:-1])
        limits = (np.r_[0, end, 1] for end in limits)
        has_ties = bool(np.any(self.strictly_below < self.quantile_coverage))
        label = "95% range, if calibrated" + " and without ties" * has_ties
        plots.band(ax, nominal, *limits, label=label)
        plots.diagonal(ax, 0, 1)
        plots.curve(ax, self.levels, self.quantile_coverage, "At or below the quantile")
        if has_ties:
            plots.curve(ax, self.levels, self.strictly_below, "Strictly below the quantile")
        if len(self.intervals):
            plots.curve(ax, self.intervals, self.interval_coverage, "In the central interval")
        return plots.finished(ax)

    def __repr__(self) -> str:
        def row(name: str, nominal: Vector, observed: Vector) -> str:
            pairs = [f"{100 * a:.4g}%: {b:.1%}" for a, b in zip(nominal, observed, strict=True)]
            shown = pairs if len(pairs) <= 7 else [*pairs[:2], "...", *pairs[-2:]]
            return f"\n  {name}  {', '.join(shown)}" if pairs else ""

        return (
            self._heading("Coverage")
            + row("intervals", self.intervals, self.interval_coverage)
            + row("quantiles", self.levels, self.quantile_coverage)
        )


def coverage(
    forecast: Quantiles | Law,
    outcome: Data,
    *,
    levels: Data | None = None,
    intervals: Data | None = None,
    weights: Data | None = None,
    nan_policy: str = "raise",
) -> Coverage:
    """The means of `1{y <= q}` for quantiles, and of `1{l <= y <= u}` for central intervals.

    **Arguments:**

    - `forecast`: `Quantiles`, an `Ensemble`, a family or a `TabulatedCdf`. The quantile of a law is
      the least value at which its distribution function reaches the level.
    - `outcome`: shape `[*batch]`.
    - `levels`: of the quantiles. By default all that `Quantiles` has, or 15 from 0.025 to 0.975.
    - `intervals`: nominal coverages, such as 0.9. By default all that `Quantiles` has, or 7.
    - `weights`, `nan_policy`: as for `pit`.

    **Reference:** Bracher, Ray, Gneiting and Reich (2021).
    """
    kinds = Quantiles, Ensemble, Family, TabulatedCdf
    forecast = checked_forecast("coverage", forecast, outcome, *kinds, weights=weights)
    if isinstance(forecast, Quantiles):
        cases, sides = _of_quantiles(forecast, outcome, weights, nan_policy)
        own = np.unique(forecast.levels)
        widths = np.round(1 - 2 * own[own < 0.5][::-1], 12)
        defaults = own, [width for width in widths if forecast.central_interval(width)]
    else:
        rounding = _rounding(forecast, levels, intervals)
        cases, sides = _of_law(forecast, outcome, weights, nan_policy, rounding)
        defaults = _LEVELS, _INTERVALS
    levels = np.array(defaults[0]) if levels is None else checked_points(levels, "levels")
    intervals = (
        np.array(defaults[1]) if intervals is None else checked_points(intervals, "intervals")
    )
    if not isinstance(forecast, Quantiles):  # which say themselves what levels they lack
        for name, shares in {"levels": levels, "intervals": intervals}.items():
            for share in shares:
                checked_share(share, name)
    elif np.any(intervals <= 0) or np.any(intervals > 1):
        raise ValueError(f"`intervals` must be shares in (0, 1], such as 0.9, got {intervals}.")

    strictly, below = np.array([[*map(cases.mean, sides(level))] for level in levels]).T
    inside = [cases.mean(~sides((1 - c) / 2)[0] & sides((1 + c) / 2)[1]) for c in intervals]
    found = levels, below, strictly, intervals, np.array(inside)
    return Coverage(*found, cases.effective_size, **cases.counts)


def _of_quantiles(
    forecast: Quantiles, outcome: Data, weights: Data | None, nan_policy: str
) -> tuple[Cases, Sides]:
    outcome, values = as_given(outcome, "outcome"), np.asarray(forecast.values)
    marks = np.where(np.isnan(values).any(-1), np.nan, 0)  # a quantile may be infinite
    cases = select_cases({"outcome": outcome, "forecast": marks}, weights, nan_policy)
    observed, own = comparable(cases.pick(outcome)[:, None], cases.pick(values, 1))
    is_below, is_up_to = (np.ascontiguousarray(a.T) for a in (observed < own, observed <= own))

    def sides(level: float) -> tuple[np.ndarray, np.ndarray]:
        if (index := forecast.index_of(level)) is None:
            raise ValueError(
                f"The forecast has no quantile at the level {level:.6g}, only at {forecast.levels}."
            )
        return is_below[index], is_up_to[index]

    return cases, sides


def _rounding(forecast: Law, *shares: Data | None) -> float:
    """How far below a level a probability still reaches it, if either was given in float32."""
    masses = getattr(forecast, "weights", None), getattr(forecast, "probs", None)
    given = [as_given(own, "levels") for own in (*shares, *masses) if own is not None]
    return float(np.finfo(np.float32).eps) * any(own.dtype == np.float32 for own in given)


def _of_law(
    forecast: Law, outcome: Data, weights: Data | None, policy: str, rounding: float
) -> tuple[Cases, Sides]:
    cases, below, up_to, total = case_masses(forecast, outcome, weights, policy)
    below, up_to = below / total, up_to / total

    def sides(level: float) -> tuple[np.ndarray, np.ndarray]:
        reached = level * (1 - _ROUNDING) - min(rounding, level / 2)
        return up_to < reached, below < reached

    return cases, sides
