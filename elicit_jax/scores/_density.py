"""Local scores, which depend on the forecast only around the outcome."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..contract import Formula, score_cases
from ..families import Family
from ..forecasts import ClassForecast, Data, Forecast, Requirement


def log_score(
    forecast: ClassForecast | Family, outcome: Data, *, where: Data | None = None
) -> Data:
    """Minus the natural logarithm of the outcome's probability or density. Nothing is clipped.

    It is the score of Shannon's entropy, and takes `Categorical`, `Bernoulli` and `Normal`
    forecasts with outcomes `[*batch]`.

    **Reference:** Gneiting and Raftery (2007).
    """
    return score_cases(_LOG, forecast, outcome, where)


def hyvarinen_score(forecast: Family, outcome: Data, *, where: Data | None = None) -> Data:
    """`2 (ln p)''(y) + (ln p)'(y)²`, for `Normal` forecasts and outcomes `[*batch]`.

    **Reference:** Ovcharov (2018), as the score of the Fisher entropy.
    """
    return score_cases(_HYVARINEN, forecast, outcome, where)


def density_requirements(forecast: Forecast, *_: object) -> list[Requirement]:
    return forecast._density_requirements() if isinstance(forecast, Family) else []


def _log(forecast: ClassForecast | Family, outcome: Array) -> Array:
    if isinstance(forecast, Family):
        return -forecast._log_density(outcome)
    return 0 - forecast.log_prob(outcome)  # a certain forecast scores 0, not -0


def _hyvarinen(forecast: Family, outcome: Array) -> Array:
    ones = jnp.ones_like(outcome)

    def log_density_and_slope(y: Array) -> tuple[Array, Array]:
        return jax.jvp(forecast._log_density, (y,), (ones,))

    (_, slope), (_, curvature) = jax.jvp(log_density_and_slope, (outcome,), (ones,))
    return 2 * curvature + slope**2


_LOG = Formula("log_score", _log, (ClassForecast, Family), density_requirements)
_HYVARINEN = Formula("hyvarinen_score", _hyvarinen, (Family,), density_requirements)
