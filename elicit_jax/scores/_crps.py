"""The continuous ranked probability score."""

import numbers

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..contract import Formula, score_cases
from ..families import Family
from ..forecasts import Data, Ensemble, Requirement, omits_nan
from ..kernels import ensemble_crps, ensemble_crps_in_numpy, is_worth_sorting_once, weighted_crps

_FAIRNESS = {"ecdf": 0.0, "fair": 1.0}


def crps(
    forecast: Ensemble | Family,
    outcome: Data,
    *,
    estimator: str | float = "ecdf",
    nan_policy: str = "propagate",
    where: Data | None = None,
) -> Data:
    """Continuous ranked probability score, `E|X - y| - E|X - X'| / 2`.

    **Arguments:**

    - `forecast`: an `Ensemble` or a `Normal`.
    - `outcome`: shape `[*batch]`.
    - `estimator`: for ensembles. `"ecdf"` scores the members' own law. `"fair"` divides the second
      term by `1 - Σw²`, which makes it unbiased for the law that the members were drawn from. A
      number from 0 to 1 is the weight on the fair score in a mix of the two (almost fair).
    - `nan_policy`: `"omit"` skips NaN members. A case with too few left is NaN.
    - `where`: cases to score; the others are 0, with zero gradient.

    **Returns:** shape `[*batch]`, in the outcome's unit.

    **Reference:** Gneiting and Raftery (2007); Ferro (2014) for the fair score.
    """
    fairness = _fairness(estimator)
    if fairness and isinstance(forecast, Family):
        raise TypeError("`estimator` applies to ensembles only. Call `crps(forecast, outcome)`.")
    if fairness and isinstance(forecast, Ensemble) and forecast.members.shape[-1] == 1:
        raise ValueError(f"`estimator={estimator!r}` needs at least two `members`, got one.")
    return score_cases(_CRPS, forecast, outcome, where, fairness, omits_nan(nan_policy))


def _fairness(estimator: str | float) -> float:
    if isinstance(estimator, str) and estimator in _FAIRNESS:
        return _FAIRNESS[estimator]
    if isinstance(estimator, numbers.Real) and 0 <= float(estimator) <= 1:
        return float(estimator)
    raise ValueError(
        f'`estimator` must be "ecdf", "fair" or a Python number from 0 to 1, got {estimator!r}.'
    )


def _crps(forecast: Ensemble | Family, outcome: Array, fairness: float, omit_nan: bool) -> Array:
    if isinstance(forecast, Family):
        return forecast._crps(outcome)
    if forecast.weights is None and not is_worth_sorting_once(forecast.members, outcome):
        return ensemble_crps(forecast.members, outcome, fairness, omit_nan)
    return weighted_crps(*forecast.empirical_law(omit_nan), outcome, fairness)


def _in_numpy(
    forecast: Ensemble | Family, outcome: Data, fairness: float, omit_nan: bool
) -> np.ndarray | None:
    if not isinstance(forecast, Ensemble) or forecast.weights is not None or omit_nan:
        return None
    members, outcome = forecast.members, np.asarray(outcome)
    alike = members.shape[:-1] == outcome.shape and members.dtype == outcome.dtype
    if alike and members.dtype.char in "fd":
        return ensemble_crps_in_numpy(members, outcome, fairness)
    return None


def _requirements(
    forecast: Ensemble | Family, _outcome: Array, fairness: float, _omit_nan: bool
) -> list[Requirement]:
    if not (fairness and isinstance(forecast, Ensemble) and forecast.weights is not None):
        return []
    alone = jnp.sum(forecast.weights != 0, axis=-1) == 1
    need = "be positive for two members or more under the fair estimator"
    return [Requirement("weights", need, alone, forecast.weights)]


_CRPS = Formula("crps", _crps, (Ensemble, Family), _requirements, _in_numpy)
