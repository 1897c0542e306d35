"""Whether forecasts' spread matches the error of their mean."""

import dataclasses
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .. import plots
from .._arguments import MOST_BINS, checked_count
from ..execution import Formula
from ..families import Family, moment_requirements
from ..forecasts import Data, Ensemble, Requirement
from ..numerics import one_minus_squares
from ._cases import Result, Vector, as_floats, omits_missing, select_cases
from ._positions import checked_forecast, in_float64

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SpreadSkill(Result):
    """Root mean squares, over all cases and in bins of increasing spread."""

    spread: float
    rmse: float
    binned_spread: Vector
    binned_rmse: Vector
    binned_share: Vector
    """The share of the cases' weight in each bin."""

    @property
    def ratio(self) -> float:
        """Spread over error: 1 if calibrated, and less if overconfident."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(np.divide(self.spread, self.rmse))

    def plot(self, ax: "Axes | None" = None, *, label: str | None = None) -> "Axes":
        """The error in each bin against its spread."""
        ax = plots.labelled_axes(ax, "Spread", "Root mean squared error of the mean")
        plots.diagonal(ax, 0, max(self.binned_spread.max(), self.binned_rmse.max()))
        text = f"{'Spread / error' if label is None else label}: {self.ratio:.3g}"
        plots.curve(ax, self.binned_spread, self.binned_rmse, text)
        return plots.finished(ax)

    def __repr__(self) -> str:
        return (
            f"{self._heading('Spread and skill')}\n"
            f"  spread {self.spread:.4g} / RMSE {self.rmse:.4g} = {self.ratio:.4g}"
        )


def spread_skill(
    forecast: Ensemble | Family,
    outcome: Data,
    *,
    bins: int = 10,
    weights: Data | None = None,
    nan_policy: str = "raise",
) -> SpreadSkill:
    """The root of the mean variance, against the root mean squared error of the forecast's mean.

    An ensemble's variance has the divisor `m - 1` and is multiplied by `(m + 1) / m`, so that a
    calibrated one has the ratio 1 at any size. With member weights, `m` is `1 / Σw²`.

    Outcomes have the forecast's shape `[*batch]`.

    **Arguments:**

    - `forecast`: an `Ensemble` of at least two members, or a family with a variance.
    - `bins`: hold equal numbers of cases, except that equal spreads stay together.
    - `outcome`, `weights`, `nan_policy`: as for `pit`.

    **Reference:** Fortin, Abaza, Anctil and Turcotte (2014).
    """
    forecast = checked_forecast(
        "spread_skill", forecast, outcome, Ensemble, Family, weights=weights
    )
    bins = checked_count(bins, "bins", 1, MOST_BINS)
    if isinstance(forecast, Ensemble) and forecast.n_members < 2:
        raise ValueError("A spread needs at least two members, got 1.")
    error, variance = in_float64(_MOMENTS, forecast, outcome, omits_missing(nan_policy))
    arrays = {"outcome": as_floats(outcome, "outcome"), "forecast": error + variance}
    cases = select_cases(arrays, weights, nan_policy)
    variance, squared = cases.pick(variance), cases.pick(error) ** 2
    edges = np.sort(variance)[np.arange(1, bins) * len(variance) // bins]
    index = edges.searchsorted(variance, "right")
    mass, *sums = (np.bincount(index, cases.weights * a) for a in (1, variance, squared))
    spread, rmse = (float(np.sqrt(one.sum() / mass.sum())) for one in sums)
    binned = (np.sqrt(one[mass > 0] / mass[mass > 0]) for one in sums)
    return SpreadSkill(
        spread, rmse, *binned, binned_share=mass[mass > 0] / mass.sum(), **cases.counts
    )


def _moments(forecast: Ensemble | Family, outcome: Array, omit: bool) -> tuple[Array, Array]:
    if isinstance(forecast, Family):
        error, spread = forecast._error_and_spread(outcome)
        return error, spread**2 + jnp.zeros_like(error)
    members, weights = forecast.empirical_law(omit)
    mean, unshared = jnp.sum(weights * members, -1), one_minus_squares(weights)
    variance = jnp.sum(weights * (members - mean[..., None]) ** 2, -1) * (2 - unshared) / unshared
    return outcome - mean, jnp.where(unshared > 0, variance, jnp.nan) + jnp.zeros_like(outcome)


def _requirements(forecast: Ensemble | Family, outcome: Array, _omit: bool) -> list[Requirement]:
    if isinstance(forecast, Family):
        return moment_requirements(forecast, outcome, 2)
    return [
        Requirement("members", "be finite", jnp.isinf(forecast.members), forecast.members, True)
    ]


_MOMENTS = Formula("spread_skill", _moments, (Ensemble, Family), _requirements)
