"""Log scores that judge a density only within an interval.

**Reference:** Diks, Panchenko and van Dijk (2011).
"""

import jax.numpy as jnp
from jaxtyping import Array

from ..execution import Formula, check_pairing, score_cases
from ..families import Censored, Family, Truncated, density_requirements, per_case
from ..forecasts import Data
from ..numerics.special import log_add


def censored_log_score(
    forecast: Family,
    outcome: Data,
    *,
    lower: Data | None = None,
    upper: Data | None = None,
    where: Data | None = None,
) -> Data:
    """`-ln p(y)` for `lower <= y <= upper`, else `-ln` of the probability outside those bounds.

    They broadcast against the batch, and an absent one is infinite. Outcomes and the result are
    `[*batch]`.

    **Reference:** Diks, Panchenko and van Dijk (2011).
    """
    check_pairing(_CENSORED, forecast, outcome)
    return score_cases(_CENSORED, Censored(forecast, lower, upper), outcome, where)


def conditional_log_score(
    forecast: Family,
    outcome: Data,
    *,
    lower: Data | None = None,
    upper: Data | None = None,
    where: Data | None = None,
) -> Data:
    """`-ln(p(y) / P(lower <= X <= upper))` for `y` in that interval, and else 0.

    It judges the density's shape within the interval, and not the interval's probability.

    **Reference:** Diks, Panchenko and van Dijk (2011).
    """
    check_pairing(_CONDITIONAL, forecast, outcome)
    return score_cases(_CONDITIONAL, Truncated(forecast, lower, upper), outcome, where)


def _is_outside(forecast: Censored | Truncated, outcome: Array) -> Array:
    lower, upper = forecast._bounds()
    return (outcome < lower) | (outcome > upper)


@per_case
def _censored(forecast: Censored, outcome: Array) -> Array:
    base, (lower, upper) = forecast.base, forecast._bounds()
    under = -jnp.inf if forecast.lower is None else base._log_tails_before(lower)[0]
    over = -jnp.inf if forecast.upper is None else base._log_tails(upper)[1]
    outside = log_add(under + jnp.zeros_like(outcome), over + jnp.zeros_like(outcome))
    return 0 - jnp.where(_is_outside(forecast, outcome), outside, base._log_density(outcome))


@per_case
def _conditional(forecast: Truncated, outcome: Array) -> Array:
    return jnp.where(_is_outside(forecast, outcome), 0, -forecast._log_density(outcome))


_CENSORED = Formula("censored_log_score", _censored, (Family,), density_requirements)
_CONDITIONAL = Formula("conditional_log_score", _conditional, (Family,), density_requirements)
