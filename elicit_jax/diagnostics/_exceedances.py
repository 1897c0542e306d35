"""Tests of quantiles, (VaR, ES) and probabilities, where the chance of each hit is known.

With few exceedances their sample variance is too small just when their mean is off, and the usual
Wald test rejects far too often. Here the indicators have the covariance that calibration implies,
and the statistic's law is simulated.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.optimize import Bounds, minimize
from scipy.special import chdtrc

from ..properties import Property, Quantile, VarEs
from ._cases import Vector
from ._wald import ALWAYS_SIMULATED, BLOCK_SIZE, Basis, Finding, simulated_p_value, undecided

Hits = Float[np.ndarray, "*draws k n"]

_LEAST_EXPECTED = 250  # exceedances for each instrument, for the limit law to hold
_TAIL_SHAPE = 0.25  # of the simulated excesses: that of Student's t with 4 degrees, as in returns


class Exceedances(NamedTuple):
    levels: Vector
    hits: Hits
    """`1{y <= quantile}`. At a tie it is the share in [0, 1] that is kindest to the forecast."""
    shortfalls: Vector | None
    """`hit - (VaR - y)₊ / (VaR - ES)`, which has mean 0 and is uncorrelated with the hits."""
    n_tied: int

    @property
    def values(self) -> Float[np.ndarray, "n k"]:
        """An identification function that is equivalent to the property's."""
        rest = [] if self.shortfalls is None else [self.shortfalls]
        return np.vstack([self.levels[:, None] - self.hits, *rest]).T


def exceedances_of(
    own: Property, report: np.ndarray, outcome: Vector, basis: Basis
) -> Exceedances | None:
    """`None` for other properties, and where an ES does not lie beyond its VaR."""
    if type(own) is Quantile and len(np.unique(own.levels)) == np.size(own.levels):
        levels, gaps = np.atleast_1d(own.levels), report.reshape(len(outcome), -1).T - outcome
        return Exceedances(levels, _hits(levels, gaps, basis), None, int(np.sum(gaps == 0)))
    if type(own) is VarEs:
        (var, es), levels = own._sign * report.T, np.array([own._mass])
        gaps = var - own._sign * outcome
        if np.all(es < var):
            hits = _hits(levels, gaps[None], basis)
            shortfalls = hits[0] - np.maximum(gaps, 0) / (var - es)
            return Exceedances(levels, hits, shortfalls, int(np.sum(gaps == 0)))
    return None


def check_tail(own: Property, report: np.ndarray) -> None:
    """Another convention of sign or order would otherwise pass for a failed backtest."""
    if type(own) is VarEs and np.all(own._sign * (report[:, 1] - report[:, 0]) > 0):
        raise ValueError(
            f"No `report` has its ES in the {own.tail} tail, beyond its VaR: the first is "
            f"{report[0]}. Give (VaR, ES) in that order and in the outcome's sign, with "
            '`VarEs(0.025)` for returns or `VarEs(0.975, "upper")` for losses.'
        )


def count_in_words(own: Property, report: np.ndarray, outcome: np.ndarray) -> str:
    """The exceedances of a VaR or a single quantile, beside their expected number."""
    if type(own) is VarEs:
        hits, level, place = own._sign * (report[:, 0] - outcome) >= 0, own._mass, "beyond the VaR"
    elif type(own) is Quantile and not own.report_shape:
        hits, level, place = outcome <= report, np.ravel(own.levels)[0], "below the quantile"
    else:
        return ""
    return f"Outcomes at or {place}: {hits.sum():,}, against {level * len(hits):,.1f} expected."


def _hits(levels: Vector, gaps: Hits, basis: Basis) -> Hits:
    """At an atom, calibration needs only `P(y < q) <= level <= P(y <= q)`."""
    hits, is_tied = (gaps > 0).astype(float), gaps == 0
    if not is_tied.any():
        return hits
    precision = _precision(levels)

    def distance(shares: Vector) -> tuple[float, Vector]:
        hits[is_tied] = shares
        sums = (hits - levels[:, None]) @ basis
        return np.sum(sums * (precision @ sums)), 2 * (precision @ sums @ basis.T)[is_tied]

    start = np.full(is_tied.sum(), 0.5)
    best = minimize(distance, start, jac=True, method="L-BFGS-B", bounds=Bounds(0, 1))
    hits[is_tied] = best.x
    return hits


def _precision(levels: Vector) -> np.ndarray:
    return np.linalg.inv(np.minimum.outer(levels, levels) - np.outer(levels, levels))


def exceedance_test(
    found: Exceedances, basis: Basis, resamples: int, rng: np.random.Generator
) -> Finding:
    levels, (n, q), has_es = found.levels, basis.shape, found.shortfalls is not None
    rarest = float(np.diff(np.r_[0, np.sort(levels), 1]).min())
    is_one_sided, note = not np.ptp(found.hits) and not found.n_tied, ""
    if is_one_sided and n * (chance := _chance_of_other_side(found)) < 1:
        return undecided(
            f"Too few cases: none is an exceedance, and {n * chance:.2g} are expected."
        )
    if has_es and not found.hits.any():
        note = "There are no exceedances, so only the VaR is tested."
    statistic = float(_statistic(levels, found.hits, found.shortfalls, basis))
    if _is_large(basis / np.sqrt(rarest), rarest):
        p_value = float(chdtrc(q * (len(levels) + has_es), statistic))
        return Finding(statistic, p_value, "chi-squared", note)

    def of_draws(uniform: np.ndarray) -> np.ndarray:
        is_hit, shortfalls = uniform[:, None] <= levels[:, None], None
        if has_es:  # generalised Pareto excesses of mean 1
            shortfalls, tail = np.zeros(uniform.shape), uniform[is_hit[:, 0]] / levels[0]
            shortfalls[is_hit[:, 0]] = 1 - (tail**-_TAIL_SHAPE - 1) * (1 / _TAIL_SHAPE - 1)
        return _statistic(levels, is_hit, shortfalls, basis)

    simulated = _simulated(of_draws, found.hits.shape, resamples, rng)
    return Finding(statistic, simulated_p_value(statistic, simulated), "simulation", note)


def event_test(
    prob: Vector, outcome: Vector, basis: Basis, resamples: int, rng: np.random.Generator
) -> Finding | None:
    """`None` where probabilities of 0 and 1 leave an instrument no variance."""
    variances, axes = np.linalg.eigh((basis.T * prob * (1 - prob)) @ basis)
    if variances[0] <= 1e-12 * variances[-1]:
        return None
    if not np.ptp(outcome) and (expected := np.sum(np.abs(prob - outcome))) < 1:
        return undecided(f"Too few cases: all end alike, and {expected:.2g} others are expected.")
    whitened = basis @ axes / np.sqrt(variances)

    def statistic_of(events: np.ndarray) -> np.ndarray:
        return np.sum(((events - prob) @ whitened) ** 2, -1)

    statistic = float(statistic_of(outcome))
    if _is_large(whitened, prob * (1 - prob)):
        return Finding(statistic, float(chdtrc(basis.shape[1], statistic)), "chi-squared")
    simulated = _simulated(lambda u: statistic_of(u <= prob), (1, len(prob)), resamples, rng)
    return Finding(statistic, simulated_p_value(statistic, simulated), "simulation")


def _is_large(whitened: Basis, variances: Vector | float) -> bool:
    """Whether so many rare cases carry each instrument that the limit law holds."""
    n, q = whitened.shape
    kurtosis = np.sum(variances * np.sum(whitened**2, 1) ** 2)
    return n > ALWAYS_SIMULATED and kurtosis * _LEAST_EXPECTED < q


def _simulated(
    statistic_of: Callable[[np.ndarray], np.ndarray],
    shape: tuple[int, ...],
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The statistic of `count` series of uniform numbers in (0, 1], for hits of this shape."""
    at_once = max(BLOCK_SIZE // math.prod(shape), 1)
    sizes = (min(at_once, count - done) for done in range(0, count, at_once))
    return np.concatenate([statistic_of(1 - rng.random((size, shape[-1]))) for size in sizes])


def _chance_of_other_side(found: Exceedances) -> float:
    return float(1 - found.levels.min() if found.hits.any() else found.levels.max())


def _statistic(
    levels: Vector, hits: Hits, shortfalls: np.ndarray | None, basis: Basis
) -> np.ndarray:
    sums = (hits - levels[:, None]) @ basis
    total = np.sum(sums * (_precision(levels) @ sums), (-2, -1))
    if shortfalls is None:
        return total
    sums = (shortfalls @ basis)[..., None]
    covariance = (shortfalls[..., None, :] ** 2 * basis.T) @ basis
    inverse = np.linalg.pinv(covariance, rtol=1e-10, hermitian=True)
    return total + (sums.mT @ inverse @ sums)[..., 0, 0]
