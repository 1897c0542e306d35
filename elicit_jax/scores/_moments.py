"""Scores that depend on the forecast only through its moments."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..execution import Formula, check_pairing, score_cases
from ..families import Family, MultivariateNormal, moment_requirements
from ..forecasts import Data, Ensemble, VectorEnsemble, omits_nan
from ..kernels import heaviest_member, whitening
from ..numerics import divide, einsum, one_minus_squares
from ._empirical import EmpiricalLaw, members_and_weights


def dawid_sebastiani_score(
    forecast: Ensemble | VectorEnsemble | Family | MultivariateNormal,
    outcome: Data,
    *,
    ddof: int = 1,
    nan_policy: str = "propagate",
    where: Data | None = None,
) -> Data:
    """`(y - mean)² / variance + ln(variance)`, for an `Ensemble` or a family.

    An ensemble's variance has the divisor `m - ddof`, or `1 - ddof Σw²` with weights. Where all
    members are equal the score is not defined, and is NaN.

    For vectors it is `(y - mean)ᵀ C⁻¹ (y - mean) + ln det C`, with the covariance `C`. An ensemble
    needs more members than dimensions, and is NaN where `C` is singular to working precision.

    Outcomes are `[*batch]` or `[*batch, d]`, and the result is `[*batch]`.

    **Reference:** Dawid and Sebastiani (1999).
    """
    if ddof not in (0, 1):
        raise ValueError(f"`ddof` must be 0 or 1, got {ddof!r}.")
    if isinstance(forecast, Ensemble) and forecast.members.shape[-1] == 1:
        raise ValueError("A variance needs at least two `members`, got one.")
    if isinstance(forecast, VectorEnsemble) and forecast.n_members <= forecast.members.shape[-1]:
        raise ValueError(
            "A covariance needs more `members` than dimensions, "
            f"got shape {forecast.members.shape}."
        )
    return score_cases(_DAWID_SEBASTIANI, forecast, outcome, where, ddof, omits_nan(nan_policy))


def error_spread_score(
    forecast: Ensemble, outcome: Data, *, nan_policy: str = "propagate", where: Data | None = None
) -> Data:
    """`(s² - e² - e s g)²`, with the error `e = mean - y`, the spread `s` and the skewness `g`.

    For members `[*batch, m]` and outcomes `[*batch]`. The variance `s²` and the third moment
    `s³ g` are the unbiased estimates, so `g` is the adjusted sample skewness. It needs three
    members. Where all are equal, `s g` is 0.

    **Reference:** Christensen, Moroz and Palmer (2015).
    """
    check_pairing(_ERROR_SPREAD, forecast, outcome)
    if forecast.n_members < 3:
        raise ValueError(f"A skewness needs at least three `members`, got {forecast.n_members}.")
    return score_cases(_ERROR_SPREAD, forecast, outcome, where, omits_nan(nan_policy))


def _dawid_sebastiani(
    forecast: Ensemble | VectorEnsemble | Family | MultivariateNormal,
    outcome: Array,
    ddof: int,
    omit_nan: bool,
) -> Array:
    if isinstance(forecast, MultivariateNormal):
        return jnp.add(*forecast._distance_and_log_determinant(outcome))
    if isinstance(forecast, VectorEnsemble):
        return _of_vectors(*members_and_weights(forecast, omit_nan, power=2), outcome, ddof)
    if isinstance(forecast, Family):
        error, spread = forecast._error_and_spread(outcome)
    else:
        law = EmpiricalLaw(forecast, omit_nan, power=2)
        centre, offset, unit, (second,) = law.central_moments(2)
        error = outcome - centre - offset
        spread = unit * jnp.sqrt(second / law.chance_of_two_distinct() if ddof else second)
    return divide(error, spread) ** 2 + 2 * jnp.log(spread)


def _centred(members: Array, weights: Array, outcome: Array) -> tuple[Array, Array, Array]:
    """`outcome - mean`, the deviations of members `[*batch, m, d]`, and the unit they are in."""
    # Measured from the heaviest member and in units of the range, so that a large offset cannot
    # cancel and no square leaves the floating range. The result does not depend on either choice.
    centre = heaviest_member(members, weights)
    gaps, weights = members - centre[..., None, :], weights[..., None]
    unit = jax.lax.stop_gradient(jnp.where(weights != 0, jnp.abs(gaps), 0).max(-2))
    unit = jnp.where(unit == 0, 1, unit)
    scaled = gaps / unit[..., None, :]
    mean = jnp.sum(weights * scaled, axis=-2)
    return outcome - centre - unit * mean, scaled - mean[..., None, :], unit


def _of_vectors(members: Array, weights: Array, outcome: Array, ddof: int) -> Array:
    error, deviations, unit = _centred(members, weights, outcome)
    if ddof:
        weights = weights / one_minus_squares(weights)[..., None]

    def whitening_of(points: Array) -> tuple[Array, Array]:
        return whitening(einsum("...md,...me->...de", weights[..., None] * points, points))

    # A covariance squares the condition number. Whitening once more mends what that loses, and
    # since the first whitening could be any, it needs no derivative.
    first, first_log = jax.lax.stop_gradient(whitening_of(deviations))
    second, second_log = whitening_of(einsum("...md,...de->...me", deviations, first))
    whitened = einsum("...d,...de->...e", error / unit, first)
    whitened = einsum("...d,...de->...e", whitened, second)
    return jnp.sum(whitened**2, axis=-1) + first_log + second_log + 2 * jnp.log(unit).sum(-1)


def _error_spread(forecast: Ensemble, outcome: Array, omit_nan: bool) -> Array:
    law = EmpiricalLaw(forecast, omit_nan, power=2)
    centre, offset, unit, (second, third) = law.central_moments(2, 3)
    error, variance = outcome - centre - offset, second / law.chance_of_two_distinct()
    third /= law.chance_of_three_distinct()
    skew = unit * divide(third, jnp.where(variance == 0, 1, variance))
    return (unit * unit * variance - error * (error - skew)) ** 2


_DAWID_SEBASTIANI = Formula(
    "dawid_sebastiani_score",
    _dawid_sebastiani,
    (Ensemble, VectorEnsemble, Family, MultivariateNormal),
    lambda own, y, *_: moment_requirements(own, y, 2),
)
_ERROR_SPREAD = Formula("error_spread_score", _error_spread, (Ensemble,))
