"""The continuous ranked probability score, and its scaled form."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..execution import Formula, check_pairing, score_cases
from ..families import Family, moment_requirements
from ..forecasts import Data, Ensemble, Forecast, Quantiles, Requirement, TabulatedCdf, omits_nan
from ..kernels import ensemble_crps, is_worth_sorting_once, weighted_crps
from ..numerics import divide
from ._empirical import EmpiricalLaw
from ._estimators import ensembles_only, fair_requirements, fairness_of
from ._quantiles import quantile_crps
from ._weighting import PairScore, PointFunction, pair_formula, score_weighted


def crps(
    forecast: Ensemble | Family | Quantiles | TabulatedCdf,
    outcome: Data,
    *,
    estimator: str | float = "ecdf",
    nan_policy: str = "propagate",
    chain: PointFunction | None = None,
    outcome_weight: PointFunction | None = None,
    rescale: PointFunction | None = None,
    centre: Data | None = None,
    where: Data | None = None,
) -> Data:
    """Continuous ranked probability score, `E|X - y| - E|X - X'| / 2`.

    **Arguments:**

    - `forecast`: an `Ensemble`, a family, a `TabulatedCdf`, or `Quantiles`. For quantiles it is
      twice a weighted mean of the pinball losses. Evenly spaced levels count alike, as in `wis`.
      Any others count by the length of the part of [0, 1] that is nearest to each.
    - `outcome`: shape `[*batch]`.
    - `estimator`: for ensembles. `"ecdf"` scores the members' own law. `"fair"` divides the second
      term by `1 - Σw²`, which makes it unbiased for the law that the members were drawn from. A
      number from 0 to 1 is the weight on the fair score in a mix of the two (almost fair).
    - `nan_policy`: `"omit"` skips NaN members. A case with too few left is NaN.
    - `chain`, `outcome_weight`, `rescale`: for ensembles, at most one. Each is a JAX function `v`
      of one point.
        - `chain` gives the threshold-weighted score, that of `v(X)` at `v(y)`.
        - `outcome_weight` gives `v(y)` times the score of the members reweighted by `v`. It is 0
          where `v(y)` is, and otherwise NaN if too few members have weight.
        - `rescale` gives the vertically rescaled score about `centre`, which is 0 by default.
    - `where`: cases to score; the others are 0, with zero gradient.

    **Returns:** shape `[*batch]`, in the outcome's unit.

    **Reference:** Gneiting and Raftery (2007); Ferro (2014) for the fair score; Allen, Ginsbourger
    and Ziegel (2023) for the weighted forms.
    """
    if chain is None and outcome_weight is None and rescale is None and centre is None:
        options = fairness_of(estimator, forecast, "crps"), omits_nan(nan_policy)
        return score_cases(_CRPS, forecast, outcome, where, *options)
    functions = {"chain": chain, "outcome_weight": outcome_weight, "rescale": rescale}
    option = next((name for name, given in functions.items() if given is not None), "centre")
    ensembles_only(option, forecast, "crps")
    call = (_WEIGHTED, _Crps(), forecast, outcome, where, estimator, nan_policy, centre)
    return score_weighted(*call, **functions)


def scaled_crps(
    forecast: Ensemble,
    outcome: Data,
    *,
    estimator: str | float = "ecdf",
    nan_policy: str = "propagate",
    where: Data | None = None,
) -> Data:
    """`E|X - y| / E|X - X'| + ln(E|X - X'|) / 2`, which weighs cases alike whatever their spread.

    The arguments are those of `crps`; `estimator` chooses the estimate of `E|X - X'|`. Where all
    members are equal the score is not defined, and is NaN.

    Members are `[*batch, m]`; outcomes and the result are `[*batch]`.

    **Reference:** Bolin and Wallin (2023), with the sign of a loss.
    """
    check_pairing(_SCALED, forecast, outcome)
    if forecast.n_members == 1:
        raise ValueError("`scaled_crps` needs at least two `members`, got one.")
    options = fairness_of(estimator, forecast, "scaled_crps"), omits_nan(nan_policy)
    return score_cases(_SCALED, forecast, outcome, where, *options)


def _crps(forecast: Any, outcome: Array, fairness: float, omit_nan: bool) -> Array:
    if isinstance(forecast, Quantiles):
        return quantile_crps(forecast, outcome)
    if not isinstance(forecast, Ensemble):
        return forecast._crps(outcome)
    # An infinite outcome is kept from the kernels, where it could meet a member in inf - inf.
    is_infinite, far = jnp.isinf(outcome), float(jnp.finfo(outcome.dtype).max) ** 0.5
    outcome = jnp.where(is_infinite, jnp.sign(outcome) * far, outcome)
    if forecast.weights is None and not is_worth_sorting_once(forecast.members, outcome):
        score = ensemble_crps(forecast.members, outcome, fairness, omit_nan)
    else:
        score = weighted_crps(*forecast.present(omit_nan), outcome, fairness)
    return score + jnp.where(is_infinite, jnp.inf, 0)


class _Crps(PairScore):
    def __call__(self, forecast: Any, outcome: Array, fairness: float, omit_nan: bool) -> Array:
        return _crps(forecast, outcome, fairness, omit_nan)


def _scaled(forecast: Ensemble, outcome: Array, fairness: float, omit_nan: bool) -> Array:
    law = EmpiricalLaw(forecast, omit_nan)
    # The CRPS at any point gives the spread. At the mean, the difference does not cancel.
    anchor = law.anchor()
    mean = jax.lax.stop_gradient(anchor + law.offset(anchor))
    spread = 2 * (law.distance(mean) - _crps(forecast, mean, 0.0, omit_nan))
    spread *= law.spread_factor(fairness)
    return divide(law.distance(outcome), spread) + jnp.log(spread) / 2


def _requirements(
    forecast: Forecast, outcome: Array, fairness: float, _omit_nan: bool
) -> list[Requirement]:
    return fair_requirements(forecast, fairness) + moment_requirements(forecast, outcome, 1)


_CRPS = Formula("crps", _crps, (Ensemble, Family, Quantiles, TabulatedCdf), _requirements)
_WEIGHTED = pair_formula("crps", Ensemble)
_SCALED = Formula("scaled_crps", _scaled, (Ensemble,), _requirements)
