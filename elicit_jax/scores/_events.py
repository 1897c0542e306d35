"""Brier and ranked probability scores of an ensemble, for the events `value <= threshold`."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..forecasts import (
    Data,
    Ensemble,
    Forecast,
    Requirement,
    as_data,
    mantissa_bits,
    omits_nan,
    rounded,
    shape_of,
)
from ._empirical import EmpiricalLaw
from ._estimators import ensembles_only, fair_requirements, fairness_of
from ._weighting import as_option


class Thresholds(NamedTuple):
    """Thresholds, and the mantissa bits in which members and outcome are compared with them.

    That is the coarser precision of the two sides, noted before the rules widen all data.
    """

    values: Data
    member_bits: int
    outcome_bits: int


def event_options(
    name: str,
    forecast: Any,
    outcome: Data,
    option: str,
    thresholds: Data | None,
    estimator: Any,
    nan_policy: str,
) -> tuple[Thresholds | None, float, bool]:
    """The arguments of `event_score` after the outcome. `option` names the thresholds."""
    if thresholds is not None:
        ensembles_only(option, forecast, name)
        given = as_data(thresholds, option), forecast.members, as_data(outcome, "outcome")
        bits, *of_data = map(mantissa_bits, given)
        thresholds = as_option(thresholds, option)
        shape, is_one = shape_of(thresholds), option == "threshold"
        if len(shape) != (0 if is_one else 1) or 0 in shape:
            need = "one number" if is_one else "a vector of numbers"
            raise ValueError(f"`{option}` must be {need}, got shape {shape}.")
        if isinstance(thresholds, np.ndarray) and np.isnan(thresholds).any():
            raise ValueError(f"`{option}` must not be NaN, got {thresholds}.")
        thresholds = Thresholds(thresholds, *(min(bits, own) for own in of_data))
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
    thresholds: Thresholds,
    fairness: float,
    omit_nan: bool,
) -> Float[Array, "*batch"]:
    """The sum over the thresholds of `(P - 1{y <= t})² - (factor - 1) P (1 - P)`."""
    values, member_bits, outcome_bits = thresholds
    forecast = eqx.tree_at(
        lambda own: own.members, forecast, rounded(forecast.members, member_bits)
    )
    law, outcome = EmpiricalLaw(forecast, omit_nan), rounded(outcome, outcome_bits)
    excess = law.spread_factor(fairness) - 1

    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def term(threshold: Array) -> Array:
        above, below = law.tails(rounded(threshold, member_bits))
        happened = outcome > rounded(threshold, outcome_bits)
        return jnp.where(happened, below, above) ** 2 - excess * above * below

    values = jnp.atleast_1d(jnp.asarray(values, outcome.dtype))
    if len(values) == 1:
        return term(values[0])
    zeros = jnp.zeros_like(forecast.members[..., 0]) + jnp.zeros_like(outcome)
    return jax.lax.scan(lambda total, own: (total + term(own), None), zeros, values)[0]
