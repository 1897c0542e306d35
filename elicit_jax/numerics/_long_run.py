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
    centred = series - series.mean(axis=-2, keepdims=True)
    total = centred.mT @ centred
    for lag, weight in enumerate(weights[: series.shape[-2] - 1], start=1):
        product = centred[..., lag:, :].mT @ centred[..., :-lag, :]
        total += weight * (product + product.mT)
    return total / series.shape[-2]
