"""Scores of quantile forecasts, all sums of the pinball loss."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..execution import Formula, check_pairing, score_cases
from ..forecasts import Data, Quantiles
from ..kernels import row_sum
from ..numerics import pinball, ramp, times

# Gaps that differ by this share are even: it allows for levels such as 0.083, 0.167, 0.25.
_EVEN_SPACING = 0.03


class WisParts(NamedTuple):
    """The three parts of the weighted interval score, which add up to it."""

    dispersion: Data
    overprediction: Data
    underprediction: Data


def quantile_score(forecast: Quantiles, outcome: Data, *, where: Data | None = None) -> Data:
    """The pinball loss `(1{y < q} - level) (q - y)` of each quantile, shape `[*batch, k]`.

    **Reference:** Gneiting (2011).
    """
    return score_cases(_QUANTILE, forecast, outcome, where)


def wis(forecast: Quantiles, outcome: Data, *, where: Data | None = None) -> Data:
    """Weighted interval score: twice the mean pinball loss over the levels, which may be any.

    Quantiles are `[*batch, k]`; outcomes and the result are `[*batch]`.

    **Reference:** Bracher, Ray, Gneiting and Reich (2021).
    """
    return score_cases(_WIS, forecast, outcome, where)


def wis_parts(forecast: Quantiles, outcome: Data, *, where: Data | None = None) -> WisParts:
    """Split `wis` into the intervals' width and the penalties for lying over or under the outcome.

    With central intervals `[l, u]` at levels `a/2` and `1 - a/2`, a median `m` if there is one, and
    `k` levels in all, each part is `2 / k` times:

    - dispersion: `Σ (a/2) (u - l)`
    - overprediction: `Σ (l - y)₊ + (m - y)₊ / 2`
    - underprediction: `Σ (y - u)₊ + (y - m)₊ / 2`

    The levels must be symmetric about 1/2.

    **Reference:** Bracher, Ray, Gneiting and Reich (2021).
    """
    check_pairing(_WIS_PARTS, forecast, outcome)
    if not forecast.is_symmetric:
        raise ValueError(
            f"`wis_parts` needs `levels` symmetric about 0.5, got {forecast.levels}. "
            "`wis` takes any levels."
        )
    return score_cases(_WIS_PARTS, forecast, outcome, where)


def interval_score(
    forecast: Quantiles, outcome: Data, *, coverage: float | None = None, where: Data | None = None
) -> Data:
    """`u - l + (l - y)₊ / a + (y - u)₊ / (1 - b)`, for the quantiles `l`, `u` at levels `a < b`.

    Quantiles are `[*batch, k]`; outcomes and the result are `[*batch]`.

    **Arguments:**

    - `forecast`: two quantiles, whose tails may differ, with or without the median.
    - `coverage`: picks a central interval among more quantiles; 0.9 takes levels 0.05 and 0.95.

    **Reference:** Winkler (1972); Gneiting and Raftery (2007).
    """
    check_pairing(_INTERVAL, forecast, outcome)
    return score_cases(_INTERVAL, forecast, outcome, where, *_interval_bounds(forecast, coverage))


def _interval_bounds(forecast: Quantiles, coverage: float | None) -> tuple[int, int]:
    levels = forecast.levels
    if coverage is None:
        order = np.argsort(levels).tolist()
        if len(order) == 3 and order[1] == forecast.index_of(0.5):
            del order[1]
        if len(order) != 2:
            raise ValueError(
                f"`interval_score` needs two levels, or `coverage=` to pick two, got {levels}."
            )
        lower, upper = order
    elif 0 < coverage < 1 and (bounds := forecast.central_interval(coverage)):
        lower, upper = bounds
    else:
        raise ValueError(
            f"`coverage` must be between 0 and 1 and match two of the levels {levels}, "
            f"got {coverage}."
        )
    if not 0 < levels[lower] < levels[upper] < 1:
        raise ValueError(f"An interval needs two distinct `levels` inside (0, 1), got {levels}.")
    return lower, upper


def _levels_and_complements(forecast: Quantiles) -> tuple[tuple[float, ...], tuple[float, ...]]:
    return forecast.levels, tuple(1 - level for level in forecast.levels)


def _quantile(forecast: Quantiles, outcome: Array) -> Array:
    zeros = jnp.zeros_like(forecast.values)  # gives the levels the batch's sharding
    levels = (zeros + np.asarray(a, outcome.dtype) for a in _levels_and_complements(forecast))
    return pinball(forecast.values, outcome[..., None], *levels)


def mean_quantile_score(forecast: Quantiles, outcome: Array) -> Array:
    """Twice the mean pinball loss."""
    total = row_sum(pinball, forecast.values, outcome, *_levels_and_complements(forecast))
    return total * (2 / len(forecast.levels))


def quantile_crps(forecast: Quantiles, outcome: Array) -> Array:
    """Twice the integral of the pinball loss over the levels, each of which stands for its cell."""
    levels = np.array(forecast.levels)
    order = np.argsort(levels)
    gaps = np.diff(levels[order])
    if len(gaps) < 2 or np.ptp(gaps) <= _EVEN_SPACING * gaps.mean():
        return mean_quantile_score(forecast, outcome)
    widths = np.diff(np.r_[0, levels[order][:-1] + gaps / 2, 1])[np.argsort(order)]
    slopes = (tuple((2 * widths * own).tolist()) for own in (levels, 1 - levels))
    return row_sum(pinball, forecast.values, outcome, *slopes)


def _interval(forecast: Quantiles, outcome: Array, lower: int, upper: int) -> Array:
    low, high = forecast.values[..., lower], forecast.values[..., upper]
    over = ramp(low - outcome) / forecast.levels[lower]
    return high - low + over + ramp(outcome - high) / (1 - forecast.levels[upper])


def _wis_parts(forecast: Quantiles, outcome: Array) -> WisParts:
    k = len(forecast.levels)
    rank = np.argsort(np.argsort(forecast.levels, kind="stable"))
    side = np.sign(2 * rank - (k - 1))  # -1 for lower bounds, 0 for the median, 1 for upper bounds
    tail = np.minimum(*_levels_and_complements(forecast))
    middle = forecast.values[..., int(np.argmax(rank == k // 2))]

    def part(term: Callable[..., Array], per_case: Array, factors: np.ndarray) -> Array:
        return row_sum(term, forecast.values, per_case, tuple((2 / k * factors).tolist()))

    # Widths are measured from a middle quantile, since sums of raw values would cancel.
    dispersion = part(_offset, jnp.where(jnp.isinf(middle), 0, middle), side * tail)
    over = part(_excess, outcome, (1 - side) / 2)
    under = part(_shortfall, outcome, (1 + side) / 2)
    return WisParts(dispersion, over, under)


def _offset(value: Array, origin: Array, factor: Array) -> Array:
    return times(factor, value - origin)


def _excess(value: Array, outcome: Array, factor: Array) -> Array:
    return times(factor, ramp(value - outcome))


def _shortfall(value: Array, outcome: Array, factor: Array) -> Array:
    return times(factor, ramp(outcome - value))


_QUANTILE = Formula("quantile_score", _quantile, (Quantiles,))
_WIS = Formula("wis", mean_quantile_score, (Quantiles,))
_WIS_PARTS = Formula("wis_parts", _wis_parts, (Quantiles,))
_INTERVAL = Formula("interval_score", _interval, (Quantiles,))
