"""The Wald test that moments have mean zero, with their covariance taken from the sample."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import fdtrc

from ..numerics import bartlett_weights, long_run_covariance
from ._dependence import degrees_of_freedom

Moments = Float[np.ndarray, "n d"]

BLOCK_SIZE = 1 << 18
ALWAYS_SIMULATED = 5_000
"""Up to this many cases, no p-value rests on the limit law alone."""
_LEAST_INFORMATIVE = 200
_SINGULAR = 1e-12


class Finding(NamedTuple):
    statistic: float
    p_value: float
    method: str
    note: str = ""


def undecided(reason: str) -> Finding:
    return Finding(math.nan, math.nan, "none", reason)


def simulated_p_value(statistic: float, simulated: np.ndarray) -> float:
    """The sample counts as one of the draws, and ties count against rejecting."""
    return float(1 + np.sum(simulated >= statistic * (1 - 1e-9))) / (1 + len(simulated))


def wald_test(moments: Moments, lags: int, resamples: int, rng: np.random.Generator) -> Finding:
    n, d = moments.shape
    largest = np.abs(moments).max(0)
    moments = moments / np.where(largest > 0, largest, 1)
    centred = moments - moments.mean(0)
    variances, axes = np.linalg.eigh(centred.T @ centred / n)
    if variances[0] <= _SINGULAR * np.mean(moments**2, 0).max():
        return undecided(
            "The identification values, or a combination of them, are the same in every case, so "
            "their variance cannot be estimated."
        )
    whitening = axes / np.sqrt(variances)
    statistic, centred = float(_statistic(moments @ whitening, lags)), centred @ whitening
    if statistic == math.inf:
        return undecided(
            f"The covariance of the identification values over {lags} lags is singular."
        )
    degrees = degrees_of_freedom(n, lags)
    p_value = float(fdtrc(d, degrees - d + 1, statistic * (degrees - d + 1) / (degrees * d)))
    # A high kurtosis means that a few cases carry the variance, and the limit law is far off.
    informative = n / (lags + 1) / np.mean(centred**4, 0).max()
    if n > ALWAYS_SIMULATED and informative > _LEAST_INFORMATIVE:
        return Finding(statistic, p_value, "F")
    resampled = simulated_p_value(statistic, _bootstrap(centred, lags, resamples, rng))
    return Finding(statistic, max(p_value, resampled), "bootstrap")


def _statistic(moments: Float[np.ndarray, "*draws n d"], lags: int) -> np.ndarray:
    """Infinite where the covariance is singular, as in a resample that lacks all exceedances."""
    variances, axes = np.linalg.eigh(long_run_covariance(moments, bartlett_weights(lags)))
    squares = (moments.mean(-2, keepdims=True) @ axes)[..., 0, :] ** 2
    total = moments.shape[-2] * np.sum(squares / np.maximum(variances, _SINGULAR), -1)
    return np.where(variances[..., 0] > _SINGULAR, total, np.inf)


def _bootstrap(centred: Moments, lags: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """The statistic of resamples of circular blocks."""
    n, length = len(centred), lags + 1
    at_once, found = max(BLOCK_SIZE // centred.size, 1), []
    for done in range(0, count, at_once):
        starts = rng.integers(n, size=(min(at_once, count - done), -(-n // length), 1))
        index = (starts + np.arange(length)).reshape(len(starts), -1)[:, :n]
        found.append(_statistic(centred.take(index, axis=0, mode="wrap"), lags))
    return np.concatenate(found)
