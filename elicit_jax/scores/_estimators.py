"""The `estimator` option of the ensemble scores."""

import numbers

import jax.numpy as jnp
from jaxtyping import Array, Float

from ..forecasts import Forecast, Requirement, Samples
from ..numerics import one_minus_squares

_FAIRNESS = {"ecdf": 0.0, "fair": 1.0}


def fairness_of(estimator: str | float, forecast: object, name: str) -> float:
    """The weight on the fair score that `estimator` asks for, if the forecast can have it."""
    if isinstance(estimator, str) and estimator in _FAIRNESS:
        fairness = _FAIRNESS[estimator]
    elif isinstance(estimator, numbers.Real) and 0 <= float(estimator) <= 1:
        fairness = float(estimator)
    else:
        raise ValueError(
            f'`estimator` must be "ecdf", "fair" or a Python number from 0 to 1, got {estimator!r}.'
        )
    if fairness:
        ensembles_only("estimator", forecast, name)
    if fairness and isinstance(forecast, Samples) and forecast.n_members == 1:
        raise ValueError(f"`estimator={estimator!r}` needs at least two `members`, got one.")
    return fairness


def ensembles_only(option: str, forecast: object, name: str) -> None:
    if isinstance(forecast, Forecast) and not isinstance(forecast, Samples):
        raise TypeError(
            f"`{option}` applies to ensembles only. Call `{name}(forecast, outcome)`, "
            f"or `{name}(ej.Ensemble(...), outcome, {option}=...)`."
        )


def fair_requirements(forecast: Forecast, fairness: float) -> list[Requirement]:
    if not (fairness and isinstance(forecast, Samples) and forecast.weights is not None):
        return []
    alone = jnp.sum(forecast.weights != 0, axis=-1) == 1
    need = "be positive for two members or more under the fair estimator"
    return [Requirement("weights", need, alone, forecast.weights)]


def spread_factor(weights: Float[Array, "*batch m"], fairness: float) -> Float[Array, "*batch"]:
    """What multiplies a sum over pairs of members: 1 for ecdf, and `1 / (1 - Σw²)` for fair."""
    if not fairness:
        return jnp.ones_like(weights[..., 0])
    divisor = one_minus_squares(weights)
    return 1 - fairness + fairness / jnp.where(divisor > 0, divisor, jnp.nan)
