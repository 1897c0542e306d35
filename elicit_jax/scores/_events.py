"""Brier and ranked probability scores of an ensemble, for the events `value <= threshold`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..forecasts import Data, Ensemble, Forecast, Requirement, omits_nan, shape_of
from ._empirical import EmpiricalLaw
from ._estimators import ensembles_only, fair_requirements, fairness_of
from ._weighting import as_option


def event_options(
    name: str, forecast: Any, option: str, thresholds: Data | None, estimator: Any, nan_policy: str
) -> tuple[Data | None, float, bool]:
    """The arguments of `event_score` after the outcome. `option` names the thresholds."""
    if thresholds is not None:
        ensembles_only(option, forecast, name)
        thresholds = as_option(thresholds, option)
        shape, is_one = shape_of(thresholds), option == "threshold"
        if len(shape) != (0 if is_one else 1) or 0 in shape:
            need = "one number" if is_one else "a vector of numbers"
            raise ValueError(f"`{option}` must be {need}, got shape {shape}.")
        if isinstance(thresholds, np.ndarray) and np.isnan(thresholds).any():
            raise ValueError(f"`{option}` must not be NaN, got {thresholds}.")
    elif isinstance(forecast, Ensemble):
        raise TypeError(
            f"An ensemble's events need `{option}`. "
            f"Call `{name}(ej.Ensemble(...), outcome, {option}=...)`."
        )
    return thresholds, fairness_of(estimator, forecast, name), omits_nan(nan_policy)


def event_requirements(
    forecast: Forecast, _outcome: Array, _thresholds: Any, fairness: float, *_: Any
) -> list[Requirement]:
    return fair_requirements(forecast, fairness)


def event_score(
    forecast: Ensemble,
    outcome: Float[Array, "*batch"],
    thresholds: Data,
    fairness: float,
    omit_nan: bool,
) -> Float[Array, "*batch"]:
    """The sum over the thresholds of `(P - 1{y <= t})² - (factor - 1) P (1 - P)`."""
    law = EmpiricalLaw(forecast, omit_nan)
    excess = law.spread_factor(fairness) - 1

    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def term(threshold: Array) -> Array:
        above, below = law.tails(threshold)
        return jnp.where(outcome > threshold, below, above) ** 2 - excess * above * below

    thresholds = jnp.atleast_1d(jnp.asarray(thresholds, outcome.dtype))
    if len(thresholds) == 1:
        return term(thresholds[0])
    zeros = jnp.zeros_like(forecast.members[..., 0]) + jnp.zeros_like(outcome)
    return jax.lax.scan(lambda total, own: (total + term(own), None), zeros, thresholds)[0]
