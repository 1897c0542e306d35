"""Whether two forecasters' mean losses differ by more than noise."""

import dataclasses
import math
from typing import Literal, get_args

import numpy as np
from scipy import fft, special

from .._arguments import check_choice, checked_count, checked_share
from ..forecasts import Data
from ..numerics import bartlett_weights, long_run_covariance, newey_west_lags
from ._losses import Series, as_pair, no_variation, not_finite, too_few

Method = Literal["hln", "hac", "original", "cosine"]
_FEWEST = 5


@dataclasses.dataclass(frozen=True, repr=False)
class DieboldMariano:
    """The result of `diebold_mariano`. Where there is a `reason`, the test's numbers are NaN."""

    method: Method
    n: int
    horizon: int
    mean_difference: float
    """The mean of `a - b`."""
    standard_error: float = math.nan
    degrees_of_freedom: float = math.nan
    """Of the reference t law; infinite for the normal law."""
    reason: str | None = None
    """Why no test could be made."""

    @property
    def statistic(self) -> float:
        """Negative where `a` has the lower mean loss."""
        return self.mean_difference / self.standard_error

    @property
    def p_value(self) -> float:
        """Two-sided."""
        return float(2 * special.stdtr(self.degrees_of_freedom, -abs(self.statistic)))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The mean differences that the test does not reject at `1 - level`."""
        checked_share(level, "level")
        half = self.standard_error * special.stdtrit(self.degrees_of_freedom, (1 + level) / 2)
        return float(self.mean_difference - half), float(self.mean_difference + half)

    def __repr__(self) -> str:
        title = f"Diebold-Mariano ({self.method}, {self.n} cases, horizon {self.horizon})"
        if self.reason:
            return f"{title}: no test, because {self.reason}."
        lower, upper = self.interval()
        better = "a" if self.mean_difference < 0 else "b"
        verdict = f"{better} is better" if self.p_value <= 0.05 else "the difference could be noise"
        return (
            f"{title}: at the 5% level, {verdict}.\n"
            f"Mean of a - b: {self.mean_difference:.4g} (95% interval {lower:.4g} to {upper:.4g}); "
            f"statistic {self.statistic:.3f}, p = {self.p_value:.3g}."
        )


def diebold_mariano(
    a: Data, b: Data, *, horizon: int = 1, method: Method = "hln"
) -> DieboldMariano:
    """Test that two forecasters have the same expected loss.

    The statistic is `mean(d) / sqrt(V / n)` for `d = a - b`, so a negative one favours `a`. With
    `g_k` the autocovariances of `d` and `h` the horizon, `V` and the reference law are:

    - `"original"`: `g_0 + 2 (g_1 + ... + g_(h-1))`; normal.
    - `"hln"`: that, divided by `(n + 1 - 2h + h (h - 1) / n) / n`; t with `n - 1` degrees.
    - `"hac"`: Bartlett weights on `max(h - 1, floor(4 (n / 100)^(2/9)))` lags; normal.
    - `"cosine"`: the mean square of the first `B = floor(min(n^(2/3), n / (1.5 h)))` cosine
      coefficients of `d`; t with `B` degrees. It holds its level best on short, dependent series.

    **Arguments:**

    - `a`, `b`: losses on the same cases, in order of time, shape `(n,)`.
    - `horizon`: how many steps of the series the forecasts look ahead.

    **Returns:** `.statistic`, the two-sided `.p_value` and `.interval()`. They are NaN, and
    `.reason` says why, for fewer than `5 h` cases (`"cosine"`: `max(5, 3 h)`; the normal law:
    `max(50, 15 h)`), losses that are NaN or infinite, a difference that does not vary or is 0 in
    all but 4 cases, or `V <= 0`.

    **Reference:** Diebold and Mariano (1995); Harvey, Leybourne and Newbold (1997); Newey and West
    (1987); Lazarus, Lewis, Stock and Watson (2018).
    """
    checked_count(horizon, "horizon")
    check_choice(method, "method", get_args(Method))
    a, b, rounding = as_pair(a, b)
    n = len(a)
    with np.errstate(invalid="ignore"):
        difference = a - b
        result = DieboldMariano(method, n, horizon, float(difference.mean()) if n else math.nan)
    needed = fewest_cases(horizon, method)
    if reason := too_few(n, needed) or not_finite(a, b) or no_variation(difference, rounding):
        return dataclasses.replace(result, reason=reason)
    # Ties add no evidence, yet four equal wins among them would give p = 0.046.
    if (count := np.count_nonzero(np.abs(difference) > rounding)) < _FEWEST:
        reason = f"the losses differ in too few cases ({count}, where {_FEWEST} are needed)"
        return dataclasses.replace(result, reason=reason)

    centred = difference - result.mean_difference
    scale = np.abs(centred).max()  # so that squares neither overflow nor vanish
    centred /= scale
    variance, degrees = _long_run_variance(centred, horizon, method)
    if variance <= 1e-12 * np.mean(centred**2):
        advice = ' (method="cosine" gives one that is)' if method in ("hln", "original") else ""
        return dataclasses.replace(result, reason=f"the estimated variance is not positive{advice}")
    error = float(scale * math.sqrt(variance / n))
    return dataclasses.replace(result, standard_error=error, degrees_of_freedom=degrees)


def fewest_cases(horizon: int, method: Method) -> int:
    if method == "cosine":
        return max(_FEWEST, 3 * horizon)
    # The normal law ignores the noise in the variance, which is great in a short series.
    return _FEWEST * horizon if method == "hln" else max(50, 15 * horizon)


def _long_run_variance(centred: Series, h: int, method: Method) -> tuple[float, float]:
    """`V`, and the degrees of freedom."""
    n = len(centred)
    if method == "cosine":
        # Few enough that the spectrum of overlapping errors is nearly flat over their frequencies.
        count = int(min(n ** (2 / 3) + 1e-9, n / (1.5 * h)))
        waves = np.asarray(fft.dct(centred, norm="ortho"))[1 : count + 1]
        return float(np.mean(waves**2)), count
    weights = bartlett_weights(newey_west_lags(n, h)) if method == "hac" else np.ones(h - 1)
    variance = long_run_covariance(centred[:, None], weights).item()
    if method == "hln":
        return variance * n / (n + 1 - 2 * h + h * (h - 1) / n), n - 1
    return variance, math.inf
