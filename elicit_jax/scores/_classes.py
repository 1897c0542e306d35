"""Named scores of classes: of `Categorical` and `Bernoulli` forecasts, and of ensembles' events."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..execution import Formula, check_pairing, score_cases
from ..forecasts import Bernoulli, ClassForecast, Data, Ensemble
from ..kernels import row_sum
from ..numerics import differs, divide, exceeds
from ._events import event_options, event_requirements, event_score


def brier_score(
    forecast: ClassForecast | Ensemble,
    outcome: Data,
    *,
    threshold: Data | None = None,
    estimator: str | float = "ecdf",
    nan_policy: str = "propagate",
    where: Data | None = None,
) -> Data:
    """`Σ_j (p_j - 1{y = j})²` for a `Categorical`, and `(p - y)²` for a `Bernoulli`.

    Two classes therefore give twice the binary score.

    An `Ensemble` gets the binary score of the event `value > threshold`, for one number
    `threshold`. Its other options are those of `crps`: with equal weights, the fair estimator
    subtracts `p (1 - p) / (m - 1)`.

    A `Categorical` is `[*batch, k]`; a `Bernoulli`, outcomes and the result are `[*batch]`.

    **Reference:** Brier (1950); Ferro (2014) for the fair score.
    """
    check_pairing(_BRIER, forecast, outcome)
    options = event_options(
        "brier_score", forecast, outcome, "threshold", threshold, estimator, nan_policy
    )
    return score_cases(_BRIER, forecast, outcome, where, *options)


def rps(
    forecast: ClassForecast | Ensemble,
    outcome: Data,
    *,
    normalise: bool = False,
    thresholds: Data | None = None,
    estimator: str | float = "ecdf",
    nan_policy: str = "propagate",
    where: Data | None = None,
) -> Data:
    """Ranked probability score of `k` ordered classes, `Σ_j (p_0 + ... + p_j - 1{y <= j})²`.

    It is the score of the `Kernel` entropy on the class indices. `normalise` divides it by `k - 1`.

    For an `Ensemble`, the `k - 1` `thresholds` cut the line into classes, and the score is the sum
    of `brier_score` over them. A value on a threshold is in the class below.

    A `Categorical` is `[*batch, k]`; a `Bernoulli`, outcomes and the result are `[*batch]`.

    **Reference:** Epstein (1969); Ferro (2014) for the fair score.
    """
    check_pairing(_RPS, forecast, outcome)
    options = event_options(
        "rps", forecast, outcome, "thresholds", thresholds, estimator, nan_policy
    )
    return score_cases(_RPS, forecast, outcome, where, *options, bool(normalise))


def ranked_log_score(forecast: ClassForecast, outcome: Data, *, where: Data | None = None) -> Data:
    """`-Σ_j ln P(X <= j)` over the `j >= y`, and `-Σ_j ln P(X > j)` over the others.

    It is the sum of the binary log scores at the `k - 1` cuts between `k` ordered classes, for
    forecasts `[*batch, k]` and class indices `[*batch]`. Nothing is clipped.

    **Reference:** Tödter and Ahrens (2012).
    """
    return score_cases(_RANKED_LOG, forecast, outcome, where)


# The Brier and ranked scores are sums of squares. Their derived forms are differences of terms near
# 1, which in float32 lose any score below 1e-7 and can come out negative.
def _brier(forecast: ClassForecast | Ensemble, outcome: Array, *events: Any) -> Array:
    if isinstance(forecast, Ensemble):
        return event_score(forecast, outcome, *events)
    if isinstance(forecast, Bernoulli):
        return forecast._miss_prob(outcome) ** 2
    probs = forecast.class_probs()
    return row_sum(_squared_miss, probs, outcome, range(probs.shape[-1]))


def _squared_miss(prob: Array, outcome: Array, label: Array) -> Array:
    return (prob - (1 - differs(outcome, label))) ** 2


def _rps(forecast: ClassForecast | Ensemble, outcome: Array, *options: Any) -> Array:
    thresholds, fairness, omit_nan, normalise = options
    if isinstance(forecast, Ensemble):
        score = event_score(forecast, outcome, thresholds, fairness, omit_nan)
        return score / jnp.size(thresholds.values) if normalise else score
    if isinstance(forecast, Bernoulli):
        return _brier(forecast, outcome)
    cumulative = jnp.cumsum(forecast.class_probs(), -1)
    k = cumulative.shape[-1]
    score = row_sum(_squared_step_miss, cumulative, outcome, range(k))
    return score / max(k - 1, 1) if normalise else score


def _squared_step_miss(cumulative: Array, outcome: Array, label: Array) -> Array:
    return (cumulative - (1 - exceeds(outcome, label))) ** 2


def _ranked_log(forecast: ClassForecast, outcome: Array) -> Array:
    probs, logs = forecast.class_probs(), forecast.class_log_probs()
    if logs is None:
        cost = _cost_from_probs
        below, above = _sides(functools.partial(jax.lax.cumsum, axis=probs.ndim - 1), probs)
    else:
        cost, logs = _cost_from_logs, jnp.where(logs == -jnp.inf, _lowest(logs), logs)
        below, above = _sides(functools.partial(jax.lax.cumlogsumexp, axis=logs.ndim - 1), logs)
    zeros, axis = 0 * probs.sum(-1, keepdims=True), probs.ndim - 1
    if outcome.size <= zeros.size:
        is_above = outcome[..., None] > jnp.arange(below.shape[-1], dtype=outcome.dtype)
        hit, miss = jnp.where(is_above, above, below), jnp.where(is_above, below, above)
        return cost(hit, miss).sum(-1) + zeros[..., 0]
    # The score of every class, so that one forecast is not copied for each of many outcomes.
    later = jax.lax.cumsum(jnp.concatenate([cost(below, above), zeros], axis), axis, reverse=True)
    earlier = jax.lax.cumsum(jnp.concatenate([zeros, cost(above, below)], axis), axis)
    return forecast.at_outcome(earlier + later, outcome)


def _sides(running: Any, per_class: Array) -> tuple[Array, Array]:
    """A running total on each side of each cut. Neither is a complement, which would round."""
    return running(per_class)[..., :-1], running(per_class, reverse=True)[..., 1:]


def _cost_from_probs(hit: Array, miss: Array) -> Array:
    """The log score of a cut, from the probabilities of the outcome's side and of the other."""
    odds = jnp.where(hit == 0, jnp.inf, divide(miss, jnp.where(hit == 0, 1, hit)))
    return jnp.log1p(odds)


def _cost_from_logs(hit: Array, miss: Array) -> Array:
    return jnp.where(hit == _lowest(hit), jnp.inf, jax.nn.softplus(miss - hit))


def _lowest(logs: Array) -> Any:
    """It stands in for -inf, whose derivatives would be NaN."""
    return jnp.finfo(logs.dtype).min


_BRIER = Formula("brier_score", _brier, (ClassForecast, Ensemble), event_requirements)
_RPS = Formula("rps", _rps, (ClassForecast, Ensemble), event_requirements)
_RANKED_LOG = Formula("ranked_log_score", _ranked_log, (ClassForecast,))
