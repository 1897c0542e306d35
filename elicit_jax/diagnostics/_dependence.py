"""How far the dependence in a series of cases is taken to reach."""

from .._arguments import checked_count
from ..numerics import newey_west_lags


def lags_for(n: int, horizon: int, lags: int | None) -> int:
    """Bartlett's weights shrink each lag, so they must reach well past the forecasts' overlap."""
    horizon = checked_count(horizon, "horizon")
    if lags is not None:
        return checked_count(lags, "lags", 0)
    return 0 if horizon == 1 else max(newey_west_lags(n, horizon), 3 * horizon)


def degrees_of_freedom(n: float, lags: int) -> float:
    """Of the χ² law that has the mean and the variance of the variance's estimate."""
    return min(n - 1, 1.5 * n / (lags + 1))
