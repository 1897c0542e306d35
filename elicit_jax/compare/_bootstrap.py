"""Resampling a dependent series in blocks, and intervals for its mean."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import special

from .._arguments import MOST_RESAMPLES, checked_count, checked_share
from ..forecasts import Data
from ._losses import Table, as_rows, not_finite, too_few
from ._mean_error import DRIFTS, mean_error

_ROUNDING = 1e-14


def resampled_deviations(
    series: Table, block_length: int, resamples: int, seed: int
) -> Float[np.ndarray, "models resamples"]:
    """The means of stationary-bootstrap resamples, less the series' own. Rows share their draws."""
    rng, n = np.random.default_rng(seed), series.shape[1]
    # A block's sum is a difference of running sums, so no resample is ever built. The centred
    # series sums to 0, which lets a block wrap around the end.
    running = np.cumsum((series - series.mean(axis=1, keepdims=True)).T, axis=0)
    running = np.ascontiguousarray(running)
    total, left = np.zeros((resamples, len(series))), np.full(resamples, n)
    while left.any():
        start = rng.integers(n, size=resamples)
        length = np.minimum(rng.geometric(1 / block_length, resamples), left)
        total += running[(start + length) % n] - running[start]
        left -= length
    return np.ascontiguousarray(total.T) / n


def small_sample_law(n: int, block_length: int, horizon: int) -> tuple[float, float]:
    """A mean over its bootstrap error is about a scale times Student's t. Gives scale and degrees.

    The scale restores the variance that centring and the blocks' ends lose, and the degrees are
    Satterthwaite's. Both are for a series whose cases are sums of `horizon` successive shocks.
    """
    lags, near = np.abs(np.arange(1 - n, n)), np.abs(np.arange(1 - horizon, horizon))
    together, correlation = (1 - lags / n) * (1 - 1 / block_length) ** lags, 1 - near / horizon
    true = correlation @ (1 - near / n)
    weights = np.convolve(together, correlation, "same")
    found = weights[n - 1] - true * together.sum() / n
    return math.sqrt(true / found), float(n * weights[n - 1] ** 2 / (weights @ weights) - 1)


@dataclasses.dataclass(frozen=True, repr=False)
class Interval:
    """The result of `bootstrap_interval`. Where there is a `reason`, the ends are NaN."""

    estimate: Any
    lower: Any
    upper: Any
    level: float
    block_length: int
    reason: str | None = None

    def __repr__(self) -> str:
        estimate, lower, upper = (
            np.array2string(np.asarray(x), formatter={"float_kind": "{:.4g}".format})
            for x in (self.estimate, self.lower, self.upper)
        )
        if self.reason:
            return f"{estimate}, with no interval, because {self.reason}."
        return (
            f"{estimate} ({100 * self.level:g}% interval {lower} to {upper}; "
            f"stationary bootstrap, mean block length {self.block_length})."
        )


def bootstrap_interval(
    losses: Data,
    *,
    statistic: Callable[[np.ndarray], np.ndarray] | None = None,
    level: float = 0.95,
    horizon: int = 1,
    block_length: int | None = None,
    resamples: int = 2000,
    seed: int = 0,
) -> Interval:
    """A confidence interval for a mean loss, or a function of several, that allows for dependence.

    It is the percentile interval of the stationary bootstrap, widened about the estimate for the
    variance that it misses, and by Student's t with about `n / block_length` degrees.
    Without that it would be far too short for short series. Blocks also miss skew and slow swings,
    so each end lies at least as far out as that of the default `diebold_mariano` test.

    **Arguments:**

    - `losses`: shape `(..., n)`, in order of time; or a mapping or data frame of named series,
      which become rows. Pass `a - b` for a difference.
    - `statistic`: a function of the means `(..., resamples)` that keeps the last axis, such as
      `lambda m: 1 - m[0] / m[1]` for the skill score of two rows.
    - `horizon`: how many steps of the series the forecasts look ahead.
    - `block_length`: the blocks' mean length; by default `max(2 horizon - 1, round(n^(1/3)))`.

    **Returns:** `.estimate`, `.lower` and `.upper`, shape `(...)`. The ends are NaN for a row with
    a NaN or infinite loss, or one that does not vary or drifts like a random walk. With fewer than
    `max(8, 3 block_length)` cases all are. Where all are NaN, `.reason` says why.

    **Reference:** Politis and Romano (1994).
    """
    checked_share(level, "level")
    checked_count(horizon, "horizon")
    checked_count(resamples, "resamples", 100, MOST_RESAMPLES)
    series = as_rows(losses, "losses")
    if not series.ndim:
        raise ValueError("`losses` must have shape [..., cases], got ().")
    n = series.shape[-1]
    block = max(2 * horizon - 1, round(n ** (1 / 3))) if block_length is None else block_length
    checked_count(block, "block_length")

    def of_means(means: np.ndarray) -> np.ndarray:
        found = means if statistic is None else np.asarray(statistic(means))
        if found.shape[-1:] != means.shape[-1:]:
            raise ValueError(
                "`statistic` must keep the last axis, which holds resamples of the means, but it "
                f"took the shape {means.shape} to {found.shape}."
            )
        return found

    with np.errstate(invalid="ignore", divide="ignore"):
        means = series.sum(axis=-1, keepdims=True) / n
        estimate = of_means(means)[..., 0][()]
        if reason := too_few(n, max(8, 3 * block, 3 * horizon)):
            return Interval(
                estimate, estimate * math.nan, estimate * math.nan, level, block, reason
            )
        deviations = resampled_deviations(series.reshape(-1, n), block, resamples, seed)
        resampled = of_means(means + deviations.reshape(*series.shape[:-1], resamples))
        tail = (1 - level) / 2
        scale, degrees = small_sample_law(n, block, horizon)
        widening = scale * special.stdtrit(degrees, tail) / special.ndtri(tail)
        ends = np.quantile(resampled, [tail, 1 - tail], axis=-1)
        # An interval without width would claim a certainty that no sample can give.
        varies = np.ptp(resampled, axis=-1) > _ROUNDING * np.abs(estimate)
        lower, upper = np.where(varies, estimate + widening * (ends - estimate), np.nan)
        if np.isnan(lower).all():
            reason = not_finite(series) or "it does not vary between resamples, or is not finite"
        # What each case adds to the statistic: for a plain mean, the case itself.
        influence = n * of_means(means + (series - means) / n)
        error = mean_error(influence, horizon)
        low, high = error.interval(estimate, level)
        ends = np.where(low < lower, low, lower), np.where(high > upper, high, upper)
        lower, upper = np.where(error.drifts, np.nan, ends)
    if not reason and np.isnan(lower).all():
        reason = f"the series {DRIFTS}"
    return Interval(estimate, lower, upper, level, block, reason)
