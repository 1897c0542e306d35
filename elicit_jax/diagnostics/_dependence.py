"""How far the dependence in a series of cases is taken to reach."""

import numpy as np

from .._arguments import checked_count
from ..compare._mean_error import cosine_count, mean_error
from ..numerics import newey_west_lags


def lags_for(n: int, horizon: int, lags: int | None) -> int:
    """Bartlett's weights shrink each lag, so they must reach well past the forecasts' overlap."""
    horizon = checked_count(horizon, "horizon")
    if lags is not None:
        return checked_count(lags, "lags", 0)
    return 0 if horizon == 1 else max(newey_west_lags(n, horizon), 3 * horizon)


def lags_shown_by(series: np.ndarray, horizon: int, least_degrees: float) -> int:
    """As many as a series needs that is correlated beyond the horizon, and else 0."""
    if (n := len(series)) < max(5, 3 * horizon):
        return 0
    degrees = mean_error(series, horizon).degrees
    if degrees == cosine_count(n, horizon):
        return 0
    return max(int(1.5 * n / np.fmax(degrees, least_degrees)) - 1, 0)


def degrees_of_freedom(n: float, lags: int) -> float:
    """Of the χ² law that has the mean and the variance of the variance's estimate."""
    return min(n - 1, 1.5 * n / (lags + 1))
