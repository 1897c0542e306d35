"""Local scores, which depend on the forecast only around the outcome."""

from typing import Any

from jaxtyping import Array

from ..entropies import Fisher
from ..execution import Formula, score_cases
from ..families import Family, MultivariateNormal, density_requirements
from ..forecasts import ClassForecast, Data

_FISHER = Fisher()


def log_score(
    forecast: ClassForecast | Family | MultivariateNormal,
    outcome: Data,
    *,
    where: Data | None = None,
) -> Data:
    """Minus the natural logarithm of the outcome's probability or density. Nothing is clipped.

    It is the score of Shannon's entropy. Outcomes are `[*batch]`, or `[*batch, d]` for a
    `MultivariateNormal`. For an ensemble, score its `kernel_density`.

    **Reference:** Gneiting and Raftery (2007).
    """
    return score_cases(_LOG, forecast, outcome, where)


def hyvarinen_score(forecast: Any, outcome: Data, *, where: Data | None = None) -> Data:
    """`2 Δ ln p(y) + ‖∇ ln p(y)‖²`, which needs no normalising constant.

    It takes a family with a smooth density, a `MultivariateNormal`, or a `LogDensity`.

    Outcomes are `[*batch]` or `[*batch, d]`, and the result is `[*batch]`.

    **Reference:** Ovcharov (2018), as the score of the Fisher entropy.
    """
    return _FISHER.score(forecast, outcome, where=where)


def _log(forecast: ClassForecast | Family | MultivariateNormal, outcome: Array) -> Array:
    # A certain forecast scores 0, not -0.
    if isinstance(forecast, ClassForecast):
        return 0 - forecast._log_prob(outcome)
    return 0 - forecast._log_density(outcome)


_LOG = Formula("log_score", _log, (ClassForecast, Family, MultivariateNormal), density_requirements)
