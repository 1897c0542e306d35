"""Whether two forecasters' mean losses differ by more than noise."""

import dataclasses
import math
from typing import Literal, get_args

import numpy as np

from .._arguments import check_choice, checked_count, checked_share
from ..forecasts import Data
from ..numerics import bartlett_weights, long_run_covariance, newey_west_lags
from ._losses import Series, as_pair, no_variation, not_finite, too_few
from ._mean_error import DRIFTS, MeanError, cosine_count, mean_error, squared_cosines

Method = Literal["adaptive", "cosine", "hln", "hac", "original"]
DEFAULT_METHOD: Method = "adaptive"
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
    skewness: float = 0.0
    """Of the mean difference, where the method allows for it."""

    @property
    def _error(self) -> MeanError:
        return MeanError(self.standard_error, self.degrees_of_freedom, self.skewness)

    @property
    def statistic(self) -> float:
        """Negative where `a` has the lower mean loss."""
        return float(self._error.statistic(self.mean_difference))

    @property
    def p_value(self) -> float:
        """Two-sided."""
        return float(self._error.p_value(self.mean_difference))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The mean differences that the test does not reject at `1 - level`."""
        lower, upper = self._error.interval(self.mean_difference, checked_share(level, "level"))
        return float(lower), float(upper)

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
    a: Data, b: Data, *, horizon: int = 1, method: Method = DEFAULT_METHOD
) -> DieboldMariano:
    """Test that two forecasters have the same expected loss.

    The statistic is `t = mean(d) / sqrt(V / n)` for `d = a - b`, so a negative one favours `a`.
    With `g_k` the autocovariances of `d` and `h` the horizon, `V` and the reference law are:

    - `"cosine"`: the mean square of the first `B = floor(min(n^(2/3), n / (1.5 h)))` cosine
      coefficients of `d`; t with `B` degrees.
    - `"adaptive"`: that, with a smaller `B` where `d` is correlated beyond the horizon, and the
      statistic `t / sqrt(1 + max(0, -s t))`, where `s` is the skewness of `mean(d)`. Only this
      method holds its level on short, dependent and skewed series.
    - `"original"`: `g_0 + 2 (g_1 + ... + g_(h-1))`; normal.
    - `"hln"`: that, divided by `(n + 1 - 2h + h (h - 1) / n) / n`; t with `n - 1` degrees.
    - `"hac"`: Bartlett weights on `max(h - 1, floor(4 (n / 100)^(2/9)))` lags; normal.

    **Arguments:**

    - `a`, `b`: losses on the same cases, in order of time, shape `(n,)`.
    - `horizon`: how many steps of the series the forecasts look ahead.

    **Returns:** `.statistic`, the two-sided `.p_value` and `.interval()`. They are NaN, and
    `.reason` says why, for fewer than `max(5, 3 h)` cases (`"hln"`: `5 h`; the normal law:
    `max(50, 15 h)`), losses that are NaN or infinite, a difference that does not vary or is 0 in
    all but 4 cases, `V <= 0`, or with `"adaptive"` a difference that drifts like a random walk.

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
    found = _error_of_mean(centred, horizon, method)
    if found.drifts:
        return dataclasses.replace(result, reason=f"the difference {DRIFTS}")
    error, degrees, skewness = map(float, found)
    if error <= 1e-6 * np.linalg.norm(centred) / n:
        advice = " (try the default method)" if method in ("hln", "original") else ""
        return dataclasses.replace(result, reason=f"the estimated variance is not positive{advice}")
    return dataclasses.replace(
        result, standard_error=float(scale * error), degrees_of_freedom=degrees, skewness=skewness
    )


def fewest_cases(horizon: int, method: Method = DEFAULT_METHOD) -> int:
    if method in ("adaptive", "cosine"):
        return max(_FEWEST, 3 * horizon)
    # The normal law ignores the noise in the variance, which is great in a short series.
    return _FEWEST * horizon if method == "hln" else max(50, 15 * horizon)


def _error_of_mean(centred: Series, h: int, method: Method) -> MeanError:
    n = len(centred)
    if method == "adaptive":
        return mean_error(centred, h)
    if method == "cosine":
        count = cosine_count(n, h)
        return MeanError(math.sqrt(squared_cosines(centred)[:count].mean() / n), count)
    weights = bartlett_weights(newey_west_lags(n, h)) if method == "hac" else np.ones(h - 1)
    variance = max(long_run_covariance(centred[:, None], weights).item(), 0)
    if method == "hln":
        return MeanError(math.sqrt(variance / (n + 1 - 2 * h + h * (h - 1) / n)), n - 1)
    return MeanError(math.sqrt(variance / n), math.inf)
