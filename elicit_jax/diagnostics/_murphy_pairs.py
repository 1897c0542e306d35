"""Two forecasters' Murphy curves: the band for their difference, and dominance."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from .. import plots
from .._arguments import checked_share
from ..properties import Property
from ._balance import Balance, Ramps
from ._cases import Cases, Result, Vector
from ._dependence import degrees_of_freedom, lags_for, lags_shown_by
from ._elementary import knots_of, mean_excesses
from ._murphy_errors import mean_differences
from ._properties import from_unlinked

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEAST_DEGREES = 4
_LEAST_TIMES = 5
_ROUNDING = 1e-10


class Pair(NamedTuple):
    names: tuple[Any, Any]
    reports: list[Vector]
    balance: Balance
    cases: Cases


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class MurphyDifference(Result):
    """The first forecaster's mean scores less the second's: negative favours the first."""

    names: tuple[Any, Any]
    thresholds: Vector
    difference: Vector
    standard_error: Vector
    lower: Vector
    upper: Vector
    """Both are NaN at a threshold that lies between the two reports at too few times."""
    level: float
    lags: int

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The difference and its band."""
        first, second = self.names
        ax = plots.labelled_axes(ax, "Threshold", f"Mean score of {first} less that of {second}")
        label = f"{100 * self.level:g}% pointwise band"
        plots.band(ax, self.thresholds, self.lower, self.upper, label)
        plots.reference_level(ax, 0)
        plots.curve(ax, self.thresholds, self.difference, f"Below 0: {first} is better")
        return plots.finished(ax)

    def __repr__(self) -> str:
        first, second = self.names
        absent = np.isnan(self.upper).sum()
        return (
            f"{self._heading('Murphy difference')}, at {len(self.thresholds):,} thresholds\n"
            f"  The {100 * self.level:g}% pointwise band ({self.lags} lags) favours {first!r} at "
            f"{np.sum(self.upper < 0):,} of them and {second!r} at {np.sum(self.lower > 0):,}."
        ) + f"\n  It is absent at {absent:,}, where too few cases' scores differ." * bool(absent)


def difference_of(
    pair: Pair,
    thresholds: Vector,
    points: Vector,
    from_left: bool,
    level: float,
    horizon: int,
    lags: int | None,
) -> MurphyDifference:
    level, cases = checked_share(level, "level"), pair.cases
    times = np.unique(cases.places // math.prod(cases.shape[1:]), return_inverse=True)[1]
    shares, count = cases.weights / cases.weights.sum(), int(times[-1]) + 1
    effective_times = 1 / np.sum(np.bincount(times, shares) ** 2)
    may_grow, lags = lags is None, lags_for(count, horizon, lags)
    if may_grow:
        # The area between each case's two curves, by the midpoint rule, shows the dependence.
        a, b = pair.reports
        areas = np.bincount(times, shares * (a - b) * pair.balance((a + b) / 2))
        least = _LEAST_DEGREES * count / effective_times
        lags = max(lags, lags_shown_by(areas, horizon, least))
    if (degrees := degrees_of_freedom(effective_times, lags)) < _LEAST_DEGREES - _ROUNDING:
        raise ValueError(
            f"Too few cases for a band: {count} along the first axis, with {lags} lags."
        )
    mean, error, counts = mean_differences(
        pair.balance, pair.reports, shares, times, points, from_left, lags
    )
    # A few differences among zeros say too little of their variance.
    has_enough = counts >= max(_LEAST_TIMES, 3 * horizon)
    reach = np.where(has_enough, stdtrit(degrees, (1 + level) / 2) * error, np.nan)
    band = mean - reach, mean + reach
    return MurphyDifference(pair.names, thresholds, mean, error, *band, level, lags, **cases.counts)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dominance(Result):
    """Whether one of two forecasters is no worse on these cases under every consistent score."""

    names: tuple[Any, Any]
    leads: tuple[float, float]
    """The most by which each scores better than the other at any threshold."""
    thresholds: tuple[float, float]
    """At or just beside which each has that lead. NaN if it never leads."""
    is_exact: bool
    """Whether every threshold was checked, which a property that is not built in does not allow."""

    @property
    def dominant(self) -> Any:
        """The name of the one that is somewhere better and nowhere worse, or `None`."""
        leaders = [name for name, lead in zip(self.names, self.leads, strict=True) if lead > 0]
        return leaders[0] if len(leaders) == 1 else None

    def __repr__(self) -> str:
        verdict = "The two score alike" if not any(self.leads) else "Neither dominates"
        verdict = verdict if self.dominant is None else f"{self.dominant!r} dominates"
        scope = "every threshold" if self.is_exact else "a sample of thresholds"
        each = zip(self.names, self.leads, self.thresholds, strict=True)
        leads = [f"  {who!r} leads by up to {by:.4g}, at {at:.6g}" for who, by, at in each if by]
        return "\n".join([f"{self._heading('Dominance check')}, at {scope}: {verdict}.", *leads])


def dominance_of(pair: Pair, own: Property) -> Dominance:
    # The difference is linear between knots, so its extremes are among their two limits.
    knots = knots_of(pair.balance, np.array(pair.reports))
    given = pair.balance, pair.reports, pair.cases.weights, knots
    first, second = np.hstack([mean_excesses(*given, from_left) for from_left in (False, True)])
    gap = np.where(np.abs(second - first) > _ROUNDING * (first + second), second - first, 0)
    is_exact = isinstance(pair.balance, Ramps)
    if not is_exact:  # `V` itself is rounded, and so need not vanish at its root
        gap[np.abs(gap) < _ROUNDING * (first + second).max()] = 0
    leads = np.array([gap.max(), -gap.min()]).clip(0) + 0.0
    places = from_unlinked(own, knots[np.array([gap.argmax(), gap.argmin()]) % len(knots)])
    found = (tuple(a.tolist()) for a in (leads, np.where(leads > 0, places, np.nan)))
    return Dominance(pair.names, *found, is_exact=is_exact, **pair.cases.counts)
