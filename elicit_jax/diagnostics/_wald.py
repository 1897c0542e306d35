"""The Wald test that moments have mean zero, with their covariance taken from the sample."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import fdtrc

from ..compare._mean_error import DRIFTS, MeanError, cosine_count, mean_error, skewness_of_mean
from ..numerics import bartlett_weights, long_run_covariance
from ._dependence import degrees_of_freedom

Moments = Float[np.ndarray, "n d"]
Values = Float[np.ndarray, "n k"]
Basis = Float[np.ndarray, "n q"]
"""Orthonormal columns that span the weighted instruments."""

BLOCK_SIZE = 1 << 18
ALWAYS_SIMULATED = 5_000
"""Up to this many cases, no p-value rests on the limit law alone."""
_LEAST_INFORMATIVE = 200
_SINGULAR = 1e-12
_IF_SORTED = "If the cases are independent and only sorted, pass `lags=0`."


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


class Design(NamedTuple):
    """What a test knows of the cases, apart from their identification values."""

    basis: Basis
    weights: Float[np.ndarray, " n"]
    lags: int
    horizon: int | None
    """Given if the test must look for dependence beyond the `lags`."""


def products(values: Values, instruments: Float[np.ndarray, "n q"]) -> Moments:
    return (values[:, :, None] * instruments[:, None, :]).reshape(len(values), -1)


def wald_test(values: Values, design: Design, resamples: int, rng: np.random.Generator) -> Finding:
    """The largest of the p-values that allow for skew, for slow swings and for a small sample."""
    basis, weights, lags, horizon = design
    moments = products(values, basis)
    n, d = moments.shape
    largest = np.abs(moments).max(0)
    largest[largest == 0] = 1
    moments /= largest
    centred = moments - moments.mean(0)
    variances, axes = np.linalg.eigh(centred.T @ centred / n)
    if variances[0] <= _SINGULAR * np.mean(moments**2, 0).max():
        return undecided(
            "The identification values, or a combination of them, are the same in every case, so "
            "their variance cannot be estimated."
        )
    whitening = axes / np.sqrt(variances)
    if (statistic := float(_statistic(moments @ whitening, lags))) == math.inf:
        return undecided(
            f"The covariance of the identification values over {lags} lags is singular."
        )
    means, covariance = moments.mean(0), long_run_covariance(moments, bartlett_weights(lags))
    p_value, note = _hotelling(means, centred, covariance, lags), ""
    if horizon and statistic:
        # The statistic is the squared t statistic of this combination of the moments.
        direction = np.linalg.solve(covariance, means)
        # A bias that follows a covariate is what the test looks for, and no sign of dependence.
        weights = weights.clip(1e-8 * weights.max())  # smaller ones would magnify rounding
        fitted = basis @ (basis.T * weights @ values) / weights[:, None]
        error = mean_error(products(values - fitted, basis) @ (direction / largest), horizon)
        if error.drifts:
            return undecided(f"The identification function {DRIFTS}. {_IF_SORTED}")
        if error.degrees < cosine_count(n, horizon):
            slow = fdtrc(d, error.degrees, error.statistic(means @ direction) ** 2 / d)
            p_value = max(p_value, float(slow))
            note = f"The p-value allows for correlation beyond the horizon. {_IF_SORTED}"
    centred = centred @ whitening
    # A high kurtosis means that a few cases carry the variance, and the limit law is far off.
    informative = n / (lags + 1) / np.mean(centred**4, 0).max()
    if n > ALWAYS_SIMULATED and informative > _LEAST_INFORMATIVE:
        return Finding(statistic, p_value, "F", note)
    resampled = simulated_p_value(statistic, _bootstrap(centred, lags, resamples, rng))
    return Finding(statistic, max(p_value, resampled), "bootstrap", note)


def _hotelling(
    means: Float[np.ndarray, " d"],
    centred: Moments,
    covariance: Float[np.ndarray, "d d"],
    lags: int,
) -> float:
    """The p-value, with more variance for skewed moments and fewer degrees for heavy tails."""
    (n, d), variances = centred.shape, np.diag(covariance)
    degrees = degrees_of_freedom(n, lags)
    errors = MeanError(np.sqrt(variances / n), degrees, skewness_of_mean(centred.T, variances))
    covariance = covariance + np.diag(variances * (errors.inflation(means) - 1))
    statistic = n * means @ np.linalg.solve(covariance, means)
    # The variance of n cases of kurtosis k is as noisy as a χ² of 2n / (k - 1) degrees.
    squares = centred**2
    kurtosis = np.max(np.mean(squares**2, 0) / squares.mean(0) ** 2)
    left = degrees - d + 1
    fewer = left / max(1, left * (kurtosis - 1) / (2 * n))
    return float(fdtrc(d, fewer, statistic * left / (degrees * d)))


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
