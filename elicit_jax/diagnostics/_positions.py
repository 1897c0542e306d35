"""Where outcomes lie in forecast distributions: the mass below them, and up to them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..execution import Formula, check_pairing, score_cases
from ..families import Family
from ..forecasts import Data, Ensemble, Forecast, TabulatedCdf, check_cases, mantissa_bits, rounded
from ._cases import Cases, Vector, as_floats, as_given, omits_missing, on_host, select_cases

Law = Ensemble | Family | TabulatedCdf


def checked_forecast(
    caller: str, forecast: Any, outcome: Any, *kinds: type[Forecast], weights: Data | None = None
) -> Any:
    check_pairing(Formula(caller, _masses, kinds), forecast, outcome)
    check_cases(forecast, outcome, weights=weights)
    return on_host(forecast)


def in_float64(formula: Formula, forecast: Forecast, outcome: Data, *options: Any) -> Any:
    """Only one side is widened, so that the rules still put float32 outcomes on their atoms."""
    outcome = as_given(outcome, "outcome")
    if isinstance(forecast, Family) and outcome.dtype == np.float32:
        forecast = jax.tree.map(lambda a: np.asarray(a, np.float64), forecast)
    else:
        outcome = outcome.astype(np.float64, copy=False)
    return jax.tree.map(np.asarray, score_cases(formula, forecast, outcome, None, *options))


def masses(forecast: Law, x: Data, omit: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mass below `x`, up to it, and in all. For members without weights these are counts."""
    x = as_given(x, "outcome")
    bits = mantissa_bits(x)
    if isinstance(forecast, TabulatedCdf):
        bits = min(bits, mantissa_bits(forecast.thresholds))
    elif isinstance(forecast, Ensemble) and (forecast.members.dtype, x.dtype) == ("f", "d"):
        x = _decimals_in_float32(x)
    return in_float64(_MASSES, forecast, x, omit, bits)


def _decimals_in_float32(x: np.ndarray) -> np.ndarray:
    """Round values of up to 7 digits, such as 0.1, so that they tie with float32 members.

    The others keep their digits, which may be there to break ties.
    """
    with np.errstate(all="ignore"):
        digits = x * 10 ** (6 - np.floor(np.log10(np.abs(x))))
        return np.where(np.abs(digits - digits.round()) < 1e-7, x.astype(np.float32), x)


def case_masses(
    forecast: Law, outcome: Data, weights: Data | None, nan_policy: str
) -> tuple[Cases, Vector, Vector, Vector]:
    below, up_to, total = masses(forecast, outcome, omits_missing(nan_policy))
    arrays = {"outcome": as_floats(outcome, "outcome"), "forecast": below + up_to + total}
    cases = select_cases(arrays, weights, nan_policy)
    return cases, cases.pick(below), cases.pick(up_to), cases.pick(total)


def _masses(forecast: Law, x: Array, omit: bool, bits: int) -> tuple[Array, Array, Array]:
    """Members and thresholds are compared with `x` in so many bits."""
    if isinstance(forecast, Ensemble):
        return _of_members(forecast, x, omit, bits)
    if isinstance(forecast, TabulatedCdf):
        below, up_to = (
            _interpolated(forecast, x, compare, bits) for compare in (jnp.less, jnp.less_equal)
        )
    else:
        up_to = jnp.exp(forecast._log_tails(x)[0])
        below = jnp.exp(forecast._log_tails_before(x)[0]) if forecast._has_atoms else up_to
    return (
        jnp.minimum(below, up_to),
        up_to,
        jnp.where(forecast.has_missing(), jnp.nan, 1 + 0 * up_to),
    )


def _of_members(forecast: Ensemble, x: Array, omit: bool, bits: int) -> tuple[Array, Array, Array]:
    members, weights = forecast.members, 1.0 if forecast.weights is None else forecast.weights
    members, x = rounded(members, bits), rounded(x, bits)
    terms = [
        jnp.where(members < x[..., None], weights, 0),
        jnp.where(members <= x[..., None], weights, 0),
        jnp.where(
            jnp.isnan(members + jnp.zeros_like(x)[..., None]), 0 if omit else jnp.nan, weights
        ),
    ]
    # One reduction with three results is one pass, with nothing stored for each member.
    below, up_to, total = jax.lax.reduce(
        [term.astype(x.dtype) for term in terms],
        [jnp.zeros((), x.dtype)] * 3,
        lambda a, b: [one + other for one, other in zip(a, b, strict=True)],
        [terms[0].ndim - 1],
    )
    return below, up_to, jnp.where(total == 0, jnp.nan, total)


def _interpolated(forecast: TabulatedCdf, x: Array, compare: Any, bits: int) -> Array:
    knots, probs, x = forecast.thresholds, forecast.probs, x[..., None]
    is_passed = compare(rounded(knots, bits), rounded(x, bits))
    is_inside = is_passed[..., :-1] & ~is_passed[..., 1:]
    share = ((x - knots[..., :-1]) / jnp.where(is_inside, jnp.diff(knots), 1)).clip(0, 1)
    inside = jnp.where(is_inside, probs[..., :-1] + share * jnp.diff(probs), 0)
    return jnp.where(is_passed[..., -1], 1, inside.sum(-1))


_MASSES = Formula("pit", _masses, (Ensemble, Family, TabulatedCdf))
