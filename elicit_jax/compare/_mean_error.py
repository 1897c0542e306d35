"""The error of a series' mean, for series that may be short, dependent and skewed."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import fft, special

_Each = Float[np.ndarray, "*batch"] | float
_Squares = Float[np.ndarray, "*batch frequencies"]

DRIFTS = "drifts so slowly that these cases do not show its mean"
_FEWEST_COSINES = 3
_DRIFT = 0.75  # a spectrum that is flat over fewer cosines than this is like a random walk's
# An AR(1) spectrum with correlation r loses 7% on average over the frequencies up to
# 0.15 π (1 - r) / √r.
_FLAT_SHARE = 0.15
# How many standard errors a correlation needs to count. Slower bands have more chances to mislead.
_EVIDENCE, _EVIDENCE_IF_SLOW, _EVIDENCE_OF_DRIFT = 1.65, 2.33, 3.0


class MeanError(NamedTuple):
    """The law of a mean about its true value: Student's t, stretched on the side of the skew.

    A sample that misses a long tail has too small a variance just when its mean is off. So a true
    mean that lies `u` standard errors towards that tail is judged with the variance that goes with
    it, `1 + skewness * u` times the sample's, as in Wilson's interval for a share. Towards the
    short tail the variance is left as it is, since the skewness is itself an estimate.
    """

    standard_error: _Each
    degrees: _Each
    skewness: _Each = 0.0
    """Of the mean, not of a case."""

    @property
    def drifts(self) -> Bool[np.ndarray, "*batch"] | np.bool_:
        """Whether the series is so like a random walk that no law holds."""
        return np.isnan(self.degrees)

    def inflation(self, mean: _Each) -> _Each:
        """The variance that goes with a true mean of 0, over the sample's."""
        return 1 + np.maximum(-self.skewness * mean / self.standard_error, 0)

    def statistic(self, mean: _Each) -> _Each:
        """Follows Student's t where the true mean is 0."""
        return mean / self.standard_error / np.sqrt(self.inflation(mean))

    def p_value(self, mean: _Each) -> _Each:
        return 2 * special.stdtr(self.degrees, -np.abs(self.statistic(mean)))

    def interval(self, mean: _Each, level: float) -> tuple[_Each, _Each]:
        """The true means whose p-value is at least `1 - level`."""
        t = -special.stdtrit(self.degrees, (1 - level) / 2)

        def reach(skewness: _Each) -> _Each:
            half = t * np.maximum(skewness, 0) / 2
            return self.standard_error * t * (half + np.sqrt(1 + half**2))

        return mean - reach(-self.skewness), mean + reach(self.skewness)


def cosine_count(n: int, horizon: int) -> int:
    """Few enough that the spectrum of overlapping errors is nearly flat over their frequencies."""
    return int(min(n ** (2 / 3) + 1e-9, n / (1.5 * horizon)))


def squared_cosines(series: Float[np.ndarray, "*batch n"]) -> _Squares:
    """Slowest first. Where the spectrum is flat, each estimates n times the mean's variance."""
    return np.asarray(fft.dct(series, norm="ortho"))[..., 1:] ** 2


def skewness_of_mean(centred: Float[np.ndarray, "*batch n"], variance: _Each) -> _Each:
    """`variance` is the long-run one. Dependence leaves fewer cases to average the skew away."""
    n, squares = centred.shape[-1], centred**2
    second, third = squares.sum(-1), np.vecdot(squares, centred)
    of_a_case = third / second**1.5 * n * (n - 1) ** 0.5 / (n - 2)  # adjusted for a small sample
    share = np.maximum(variance / second, 1 / n)
    return of_a_case * np.sqrt(share)


def mean_error(series: Float[np.ndarray, "*batch n"], horizon: int) -> MeanError:
    """From the cosines over which the spectrum is flat. NaN if the series drifts or is constant.

    The series needs 5 cases, and 3 for each step of the horizon.
    """
    n = series.shape[-1]
    with np.errstate(invalid="ignore", divide="ignore"):
        centred = series - series.mean(-1, keepdims=True)
        scale = np.abs(centred).max(-1)  # so that powers neither overflow nor vanish
        centred /= scale[..., None]
        squares, most = squared_cosines(centred), cosine_count(n, horizon)
        flat = _flat_count(squares, horizon)
        count = np.floor(flat).clip(_FEWEST_COSINES, most)
        count = np.where(flat < _DRIFT, np.nan, count)
        is_counted = np.arange(most) < count[..., None]
        variance = np.vecdot(squares[..., :most], is_counted) / count
        skewness = skewness_of_mean(centred, variance)
    return MeanError(scale * np.sqrt(variance / n), count, skewness)


def _flat_count(squares: _Squares, horizon: int) -> Float[np.ndarray, "*batch"]:
    """Over how many cosines the spectrum is flat, once the slope of the overlap is taken out.

    The first m cosines describe the series smoothed to m + 1 points. Where neighbouring points are
    clearly correlated, the spectrum is taken to fall like that of an AR(1) series. Halving m again
    and again also finds a slow swing under quick noise.
    """
    n = squares.shape[-1] + 1
    m, evidence = min(n // horizon, n - 1, int(4 * n ** (2 / 3))), _EVIDENCE
    angles = np.arange(1, m + 1) * (np.pi / 2 / n)
    whitened = squares[..., :m] * (np.sin(angles) / np.sin(horizon * angles)) ** 2
    count = np.full(squares.shape[:-1], np.inf)
    while m >= 4:
        np.minimum(count, _flat_count_in(whitened[..., :m], evidence), out=count)
        m, evidence = m // 2, _EVIDENCE_IF_SLOW
    return count


def _flat_count_in(band: _Squares, evidence: float) -> Float[np.ndarray, "*batch"]:
    """Infinite where the band's correlation is not clear."""
    m = band.shape[-1]
    angles = np.arange(1, m + 1) * (np.pi / (m + 1))
    r = band @ np.cos(angles) / band.sum(-1)
    flat = _FLAT_SHARE * (m + 1) * (1 - r) / np.sqrt(r)
    flat = np.where(r > _EVIDENCE_OF_DRIFT / m**0.5, flat, np.maximum(flat, _DRIFT))
    return np.where(r > evidence / m**0.5, flat, np.inf)
