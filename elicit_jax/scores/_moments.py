"""Scores that depend on the forecast only through its moments."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..contract import Formula, score_cases
from ..families import Family
from ..forecasts import Data, Ensemble, omits_nan
from ..numerics import divide, is_heaviest, one_minus_squares
from ._density import density_requirements


def dawid_sebastiani_score(
    forecast: Ensemble | Family,
    outcome: Data,
    *,
    ddof: int = 1,
    nan_policy: str = "propagate",
    where: Data | None = None,
) -> Data:
    """`(y - mean)² / variance + ln(variance)`, for `Ensemble` and `Normal` forecasts.

    An ensemble's variance has the divisor `m - ddof`, or `1 - ddof Σw²` with weights. Where all
    members are equal the score is not defined, and is NaN.

    **Reference:** Dawid and Sebastiani (1999).
    """
    if ddof not in (0, 1):
        raise ValueError(f"`ddof` must be 0 or 1, got {ddof!r}.")
    if isinstance(forecast, Ensemble) and forecast.members.shape[-1] == 1:
        raise ValueError("A variance needs at least two `members`, got one.")
    return score_cases(_DAWID_SEBASTIANI, forecast, outcome, where, ddof, omits_nan(nan_policy))


def _dawid_sebastiani(
    forecast: Ensemble | Family, outcome: Array, ddof: int, omit_nan: bool
) -> Array:
    if isinstance(forecast, Family):
        error, spread = forecast._error_and_spread(outcome)
    else:
        error, spread = _error_and_spread(*forecast.empirical_law(omit_nan), outcome, ddof)
    return divide(error, spread) ** 2 + 2 * jnp.log(spread)


def _error_and_spread(
    members: Array, weights: Array, outcome: Array, ddof: int
) -> tuple[Array, Array]:
    # Measured from the heaviest member and in units of the range, so that a large offset cannot
    # cancel and no square leaves the floating range. The result does not depend on either choice.
    centre = jax.lax.stop_gradient(jnp.where(is_heaviest(weights), members, 0).sum(-1))
    unit = jax.lax.stop_gradient(
        jnp.where(weights != 0, jnp.abs(members - centre[..., None]), 0).max(-1)
    )
    scaled = (members - centre[..., None]) / unit[..., None]
    mean = jnp.sum(weights * scaled, axis=-1)
    squares = jnp.sum(weights * (scaled - mean[..., None]) * (scaled - mean[..., None]), axis=-1)
    variance = squares / one_minus_squares(weights) if ddof else squares
    return outcome - centre - unit * mean, unit * jnp.sqrt(variance)


_DAWID_SEBASTIANI = Formula(
    "dawid_sebastiani_score", _dawid_sebastiani, (Ensemble, Family), density_requirements
)
