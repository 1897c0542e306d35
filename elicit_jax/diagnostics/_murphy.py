"""Murphy diagrams: the mean elementary score at each threshold."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from .. import plots
from .._arguments import named_columns
from ..forecasts import Bernoulli, Data, check_labels, moved_onto
from ..properties import Mean, Property, Verdict
from ._balance import Balance, General, balance_of
from ._cases import (
    Cases,
    Result,
    Vector,
    as_floats,
    as_given,
    at_most,
    checked_points,
    select_cases,
)
from ._elementary import knots_of, mean_scores
from ._murphy_pairs import Dominance, MurphyDifference, Pair, difference_of, dominance_of
from ._probabilities import as_report, tied_with
from ._properties import from_unlinked, scalar_property, to_unlinked, unlinked

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BAND_THRESHOLDS = 512


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Murphy(Result):
    """The mean elementary scores of one forecaster, or of several with `names`."""

    thresholds: Vector
    names: tuple[Any, ...]
    """Empty for a single report."""
    _property: Property
    _balance: Balance
    _reports: list[Vector]
    _cases: Cases
    _points: Vector
    """The thresholds, as reports of the unlinked property."""
    _is_reversed: bool
    """Whether a link turns the axis round."""
    _has_given_thresholds: bool
    scores: Float[np.ndarray, "*forecasters thresholds"] = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "scores", self._curves(self._is_reversed))

    @functools.cached_property
    def left_limits(self) -> Float[np.ndarray, "*forecasters thresholds"]:
        """The scores just below each threshold. They differ from `scores` at a jump."""
        return self._curves(not self._is_reversed)

    def _curves(self, from_left: bool) -> np.ndarray:
        weights = self._cases.weights
        curves = mean_scores(self._balance, self._reports, weights, self._points, from_left)
        return curves if self.names else curves[0]

    def difference(
        self,
        a: Any = None,
        b: Any = None,
        *,
        level: float = 0.95,
        horizon: int = 1,
        lags: int | None = None,
    ) -> MurphyDifference:
        """The scores of `a` less those of `b`, with a pointwise confidence band.

        The names may be left out if there are two. The first batch axis is time, and cases that
        share it count as one. A `horizon` above 1, or `lags`, gives Bartlett's HAC variance.
        For a `Quantile` it is at least what exceedances at the level's own rate would give.
        The band is NaN where the scores differ at fewer than 5 times, or 3 `horizon`.
        Unless thresholds were given, there are about 500: half by rank, and half evenly spaced.
        """
        thresholds, points = self.thresholds, self._points
        if not self._has_given_thresholds:
            evenly = np.linspace(points[0], points[-1], _BAND_THRESHOLDS // 2)
            points = np.union1d(at_most(_BAND_THRESHOLDS // 2, points), evenly)
            thresholds, points = _on_axis(self._property, points, self._is_reversed)
        axis = thresholds, points, self._is_reversed
        return difference_of(self._pair(a, b), *axis, level, horizon, lags)

    def dominance(self, a: Any = None, b: Any = None) -> Dominance:
        """Whether one of two scores no worse at any threshold, given or not, on these cases."""
        return dominance_of(self._pair(a, b), self._property)

    def _pair(self, a: Any, b: Any) -> Pair:
        pair = self.names if a is None and b is None else (a, b)
        if len(pair) != 2 or any(name not in self.names for name in pair):
            raise ValueError(
                f"Name two of the forecasters {list(self.names)}, got {a!r} and {b!r}."
                if len(self.names) > 1
                else 'This needs two forecasters: call `murphy({"a": a, "b": b}, outcome, ...)`.'
            )
        reports = [self._reports[self.names.index(name)] for name in pair]
        return Pair((pair[0], pair[1]), reports, self._balance, self._cases)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A curve for each forecaster. Lower is better."""
        ax = plots.labelled_axes(ax, "Threshold", "Mean elementary score")
        curves = np.atleast_2d(self.left_limits), np.atleast_2d(self.scores)
        for name, before, at in zip(self.names or [None], *curves, strict=True):
            plots.curve_with_jumps(ax, self.thresholds, before, at, name)
        return plots.finished(ax, from_zero=True)

    def __repr__(self) -> str:
        lines = [self._heading("Murphy diagram") + f", at {len(self.thresholds):,} thresholds"]
        for name, curve in zip(self.names or [None], np.atleast_2d(self.scores), strict=True):
            who, where = f"{name!r}: " * bool(self.names), self.thresholds[curve.argmax()]
            lines.append(f"  {who}greatest mean score {curve.max():.4g}, at {where:.6g}")
        return "\n".join(lines)


def murphy(
    report: Any,
    outcome: Data,
    property: Property | Verdict | None = None,
    *,
    thresholds: Data | None = None,
    weights: Data | None = None,
    nan_policy: str = "raise",
) -> Murphy:
    """The mean of the elementary scores, of which every consistent score is a mixture.

    At a threshold θ the score is `|V(θ, y)|` if θ lies between the report and the best report for
    `y`, the lower of them included, and else 0. `V` is the identification function. For `Mean`,
    `Expectation` and `Ratio` it is halved, as for the expectile at 1/2.

    **Arguments:**

    - `report`: shape `[*batch]`, or a `Bernoulli`. For several forecasters, a mapping from their
      names to such reports, or a data frame. They are judged on the cases that all have.
    - `outcome`: shape `[*batch]`.
    - `property`: any property of one number, or a result of `ej.elicit`. The default is the mean.
    - `thresholds`: by default every point where a curve jumps or bends. For a property that is not
      built in, a sample of up to about 800 such points.
    - `weights`: of the cases. One of weight 0 is left out.
    - `nan_policy`: `"omit"` leaves out cases that hold a NaN, and counts them in `.n_missing`.

    **Reference:** Ehm, Gneiting, Jordan and Krüger (2016); Taggart (2022) for Huber means.
    """
    own = scalar_property(Mean() if property is None else property, "murphy")
    if (named := named_columns(report)) == {}:
        raise ValueError("`report` names no forecaster.")
    given = {f"report[{k!r}]": v for k, v in named.items()} if named else {"report": report}
    check_labels(**given, outcome=outcome, weights=weights)
    if thresholds is None:
        given = {name: tied_with(one, outcome, own, name) for name, one in given.items()}
        outcome = as_floats(outcome, "outcome")
    else:
        checked_points(thresholds, "thresholds")
        given = {name: _on_thresholds(one, name, thresholds) for name, one in given.items()}
        outcome = _on_thresholds(as_given(outcome, "outcome"), "outcome", thresholds)
    arrays = {name: as_report(one, outcome, name) for name, one in given.items()}
    if any(one.ndim > outcome.ndim for one in arrays.values()):
        raise ValueError(
            "`report` has more axes than `outcome`. Give several forecasters by name, as in "
            '`murphy({"a": a, "b": b}, outcome, ...)`.'
        )
    cases = select_cases({**arrays, "outcome": outcome}, weights, nan_policy)
    reports = [to_unlinked(own, cases.pick(one)) for one in arrays.values()]
    balance = balance_of(unlinked(own), np.array(reports), cases.pick(outcome))
    if isinstance(balance, General):
        for one in arrays.values():
            own.identify(one, outcome)  # raises for invalid input
        balance.check_falls(cases.weights)

    ends = from_unlinked(own, np.array([balance.low, reports[0][0], balance.high]))
    is_reversed = bool((np.diff(ends) < 0).any())
    are_given = thresholds is not None
    if thresholds is None:
        thresholds, points = _on_axis(own, knots_of(balance, np.array(reports)), is_reversed)
    else:
        thresholds = checked_points(thresholds, "thresholds")
        points = to_unlinked(own, thresholds)
        if isinstance(balance, General):
            own.identify(thresholds, balance.outcome[0])
    state = own, balance, reports, cases, points, is_reversed, are_given
    return Murphy(thresholds, tuple(named or ()), *state, **cases.counts)


def _on_thresholds(data: Data | Bernoulli, name: str, thresholds: Data) -> Any:
    """The data, moved onto the thresholds that it ties with where float32 meets float64."""
    if isinstance(data, Bernoulli):
        return data if data.prob is None else Bernoulli(_on_thresholds(data.prob, name, thresholds))
    return moved_onto(as_given(data, name), as_given(thresholds, "thresholds"))


def _on_axis(own: Property, points: Vector, is_reversed: bool) -> tuple[Vector, Vector]:
    """Increasing thresholds, and the sorted points of the unlinked property that they stand for."""
    points = points[::-1] if is_reversed else points
    thresholds = from_unlinked(own, points)
    return thresholds[np.isfinite(thresholds)], points[np.isfinite(thresholds)]
