"""The variance of a mean over a dependent series."""

import numpy as np
from jaxtyping import Float


def newey_west_lags(n: int, horizon: int = 1) -> int:
    """The customary number of lags, and at least those over which forecasts overlap."""
    return max(horizon - 1, int(4 * (n / 100) ** (2 / 9)))


def bartlett_weights(lags: int) -> Float[np.ndarray, " lags"]:
    """The weights of lags 1 to `lags` that keep a long-run variance from being negative."""
    return 1 - np.arange(1, lags + 1) / (lags + 1)


def long_run_covariance(
    series: Float[np.ndarray, "*batch n k"], weights: Float[np.ndarray, " lags"]
) -> Float[np.ndarray, "*batch k k"]:
    """n times the covariance of the series' mean. `weights` are those of lags 1, 2 and so on."""
    return lagged_products(series - series.mean(axis=-2, keepdims=True), weights) / series.shape[-2]


def lagged_products(
    series: Float[np.ndarray, "*batch n k"], weights: Float[np.ndarray, " lags"]
) -> Float[np.ndarray, "*batch k k"]:
    """The sum of the products of all pairs of cases, each times the weight of its lag."""
    total = series.mT @ series
    for lag, weight in enumerate(weights[: series.shape[-2] - 1], start=1):
        product = series[..., lag:, :].mT @ series[..., :-lag, :]
        total += weight * (product + product.mT)
    return total
