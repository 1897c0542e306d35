"""Named scores of `Categorical` and `Bernoulli` forecasts. Outcomes are class indices."""

import jax.numpy as jnp
from jaxtyping import Array

from ..contract import Formula, score_cases
from ..forecasts import Bernoulli, ClassForecast, Data
from ..kernels import row_sum
from ..numerics import differs, exceeds


def brier_score(forecast: ClassForecast, outcome: Data, *, where: Data | None = None) -> Data:
    """`Σ_j (p_j - 1{y = j})²` for a `Categorical`, and `(p - y)²` for a `Bernoulli`.

    Two classes therefore give twice the binary score.

    **Reference:** Brier (1950).
    """
    return score_cases(_BRIER, forecast, outcome, where)


def rps(
    forecast: ClassForecast, outcome: Data, *, normalise: bool = False, where: Data | None = None
) -> Data:
    """Ranked probability score of `k` ordered classes, `Σ_j (p_0 + ... + p_j - 1{y <= j})²`.

    It is the score of the `Kernel` entropy on the class indices. `normalise` divides it by `k - 1`.

    **Reference:** Epstein (1969).
    """
    return score_cases(_RPS, forecast, outcome, where, bool(normalise))


# The Brier and ranked scores are sums of squares. Their derived forms are differences of terms near
# 1, which in float32 lose any score below 1e-7 and can come out negative.
def _brier(forecast: ClassForecast, outcome: Array) -> Array:
    if isinstance(forecast, Bernoulli):
        return forecast.miss_prob(outcome) ** 2
    probs = forecast.class_probs()
    return row_sum(_squared_miss, probs, outcome, range(probs.shape[-1]))


def _squared_miss(prob: Array, outcome: Array, label: Array) -> Array:
    return (prob - (1 - differs(outcome, label))) ** 2


def _rps(forecast: ClassForecast, outcome: Array, normalise: bool) -> Array:
    if isinstance(forecast, Bernoulli):
        return _brier(forecast, outcome)
    cumulative = jnp.cumsum(forecast.class_probs(), axis=-1)
    k = cumulative.shape[-1]
    score = row_sum(_squared_step_miss, cumulative, outcome, range(k))
    return score / max(k - 1, 1) if normalise else score


def _squared_step_miss(cumulative: Array, outcome: Array, label: Array) -> Array:
    return (cumulative - (1 - exceeds(outcome, label))) ** 2


_CLASSES = (ClassForecast,)
_BRIER = Formula("brier_score", _brier, _CLASSES)
_RPS = Formula("rps", _rps, _CLASSES)
