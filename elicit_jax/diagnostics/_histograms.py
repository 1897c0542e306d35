"""PIT and rank histograms, which are flat for calibrated forecasts."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from .. import plots
from .._arguments import MOST_BINS, checked_count
from ..families import Family
from ..forecasts import Data, Ensemble, TabulatedCdf
from ._cases import Cases, Result, Vector
from ._positions import Law, case_masses, checked_forecast

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _Histogram(Result):
    frequencies: Vector
    """The share of the cases in each bin."""
    _effective_size: float

    @property
    def counts(self) -> Vector:
        """The frequencies times `n`."""
        return self.frequencies * self.n

    def _draw(self, ax: "Axes", edges: Vector, scale: float) -> "Axes":
        flat = 1 / len(self.frequencies)
        plots.bars(ax, edges, scale * self.frequencies)
        limits = (scale * end for end in binomial_limits(self._effective_size, flat))
        plots.reference_level(ax, scale * flat, "Flat")
        plots.reference_range(ax, *limits, label="95% range of each bar, if flat")
        return plots.finished(ax, from_zero=True)

    def _shape(self) -> str:
        heights = self.frequencies * len(self.frequencies)
        return (
            f"  {len(heights)} bins, from {heights.min():.3g} to {heights.max():.3g} times flat; "
            f"the first {heights[0]:.3g} and the last {heights[-1]:.3g}"
        )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Pit(_Histogram):
    """The histogram of `F(y)`. A bin holds its upper edge, and the first holds 0 too."""

    edges: Vector
    lower: Vector
    upper: Vector
    """For each case used, `F(y-)` and `F(y)`. After randomising, both are the value drawn."""
    _members: int | None

    @property
    def density(self) -> Vector:
        """The frequencies over the bins' width: 1 if flat."""
        return self.frequencies * len(self.frequencies)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A U shape shows forecasts that are too narrow, a hump too wide, and a slope bias."""
        ax = plots.labelled_axes(ax, "Probability integral transform", "Density")
        return self._draw(ax, self.edges, len(self.frequencies))

    def __repr__(self) -> str:
        lines = [self._heading("PIT histogram"), self._shape()]
        if self._members is not None and self._members < 10 * len(self.frequencies):
            lines.append(
                f"  With {self._members} members even a calibrated ensemble's bins are uneven: "
                "see `rank_histogram`."
            )
        return "\n".join(lines)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class RankHistogram(_Histogram):
    """How often the outcome has 0, 1, ..., m members below it."""

    n_tied: int
    """The cases in which a member equals the outcome."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A U shape shows too little spread, a hump too much, and a slope bias."""
        ax = plots.labelled_axes(ax, "Members below the outcome", "Share of cases")
        ax.locator_params(axis="x", integer=True)
        return self._draw(ax, np.arange(len(self.frequencies) + 1) - 0.5, 1)

    def __repr__(self) -> str:
        return f"{self._heading('Rank histogram')}, {self.n_tied:,} with ties\n{self._shape()}"


def pit(
    forecast: Law,
    outcome: Data,
    *,
    bins: int = 10,
    seed: int | None = None,
    weights: Data | None = None,
    nan_policy: str = "raise",
) -> Pit:
    """The histogram of the probability integral transform.

    Each case spreads its weight evenly over `[F(y-), F(y)]`, a point unless `y` is an atom.

    **Arguments:**

    - `forecast`: a family, a `TabulatedCdf`, or an `Ensemble`, whose `F` is that of its members.
    - `outcome`: shape `[*batch]`.
    - `bins`: of equal width.
    - `seed`: if given, each case draws one point of its interval instead.
    - `weights`: of the cases. One of weight 0 is left out.
    - `nan_policy`: `"omit"` skips NaN members. It leaves out the cases that have none left or hold
      another NaN, and counts them in `.n_missing`.

    **Reference:** Czado, Gneiting and Held (2009).
    """
    forecast = checked_forecast(
        "pit", forecast, outcome, Ensemble, Family, TabulatedCdf, weights=weights
    )
    edges = np.arange(checked_count(bins, "bins", 1, MOST_BINS) + 1) / bins
    cases, below, up_to, total = case_masses(forecast, outcome, weights, nan_policy)
    lower, upper = np.minimum(below / total, 1), np.minimum(up_to / total, 1)
    if seed is not None:
        lower = upper = lower + np.random.default_rng(seed).random(len(lower)) * (upper - lower)
    members = forecast.n_members if isinstance(forecast, Ensemble) else None
    shares = _shares(cases, edges, lower, upper)
    return Pit(shares, cases.effective_size, edges, lower, upper, members, **cases.counts)


def rank_histogram(
    forecast: Ensemble,
    outcome: Data,
    *,
    seed: int | None = None,
    weights: Data | None = None,
    nan_policy: str = "raise",
) -> RankHistogram:
    """The histogram of the outcome's rank among `m` members.

    An outcome that equals `k` members shares its weight among `k + 1` ranks, or with a `seed` draws
    one of them. Where members are omitted, each of the fewer ranks is spread over its share of the
    `m + 1` bins. The other arguments are those of `pit`.

    Outcomes have the forecast's shape `[*batch]`.

    **Reference:** Hamill (2001).
    """
    forecast = checked_forecast("rank_histogram", forecast, outcome, Ensemble, weights=weights)
    if forecast.weights is not None:
        raise ValueError("Ranks need members of equal weight. For weighted members, use `pit`.")
    cases, below, up_to, total = case_masses(forecast, outcome, weights, nan_policy)
    bins, n_tied = forecast.n_members + 1, int(np.sum(below < up_to))
    if seed is not None:
        below = up_to = np.random.default_rng(seed).integers(
            below.astype(int), up_to.astype(int) + 1
        )
    if np.all(total == forecast.n_members):
        is_tied = below < up_to  # counting is several times faster than spreading
        plain = np.bincount(below.astype(np.intp), cases.weights * ~is_tied, bins)
        ties = below[is_tied], up_to[is_tied] + 1, cases.weights[is_tied]
        shares = (plain + _spread(np.arange(bins + 1.0), *ties)) / cases.weights.sum()
    else:
        ends = below / (total + 1), (up_to + 1) / (total + 1)
        shares = _shares(cases, np.arange(bins + 1) / bins, *ends)
    return RankHistogram(shares, cases.effective_size, n_tied, **cases.counts)


def binomial_limits(size: float, share: Data) -> tuple[Data, Data]:
    """The central 95% of the observed share, for independent cases."""
    from scipy.stats import binom  # slow to import, and needed only in plots

    lower, upper = binom.interval(0.95, round(size), share)
    return lower / round(size), upper / round(size)


def _shares(cases: Cases, edges: Vector, lower: Vector, upper: Vector) -> Vector:
    return _spread(edges, lower, upper, cases.weights) / cases.weights.sum()


def _spread(edges: Vector, lower: Vector, upper: Vector, weights: Vector) -> Vector:
    """The weight in each bin, if each is spread evenly from `lower` to `upper`."""
    bins = len(edges) - 1
    last = edges[1:-1].searchsorted(upper)
    is_wide = lower < edges[last]
    total = np.bincount(last, weights * ~is_wide, bins).astype(float)
    lower, upper, weights, last = (a[is_wide] for a in (lower, upper, weights, last))
    first, density = edges[1:-1].searchsorted(lower, "right"), weights / (upper - lower)
    total += np.bincount(first, density * (edges[first + 1] - lower), bins)
    total += np.bincount(last, density * (upper - edges[last]), bins)
    density = np.where(last > first + 1, density, 0)
    steps = np.bincount(first + 1, density, bins) - np.bincount(last, density, bins)
    return total + np.maximum(steps.cumsum(), 0) * np.diff(edges)
