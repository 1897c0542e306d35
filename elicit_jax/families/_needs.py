"""What each kind of score needs of a family, beyond its being valid. Other forecasts pass."""

import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import Forecast, Requirement
from ._counts import Counts
from ._density_nodes import MOST_COUNTED_NODES
from ._family import Family, Needs
from ._integrals import MOST_ATOMS

_INTEGRABLE = (
    "have an integral that quadrature can finish in this precision, "
    "but a pole or a tail makes it infinite or nearly so"
)


def density_requirements(forecast: Forecast, *_others: object) -> Needs:
    return forecast._density_requirements() if isinstance(forecast, Family) else []


def moment_requirements(forecast: Forecast, outcome: Array, order: int) -> Needs:
    if not isinstance(forecast, Family):
        return []
    lower, upper = forecast._moment_requirements(order)
    spread = forecast._density_requirements() if order > 1 else []
    is_summed = forecast._is_discrete and not isinstance(forecast, Counts)
    return (
        lower
        + upper
        + spread
        + (_unless_nan(forecast, outcome, _span(MOST_ATOMS)) if is_summed else [])
    )


def power_requirements(forecast: Forecast, outcome: Array, *_options: object) -> Needs:
    if not isinstance(forecast, Family):
        return []
    need = _span(MOST_ATOMS) if forecast._is_discrete else _INTEGRABLE
    return forecast._density_requirements() + _unless_nan(forecast, outcome, need)


def quadrature_requirements(law: Family, forecast: Forecast, outcome: Array) -> Needs:
    """For an integral over the nodes of `law`, which is the forecast or a part of it."""
    return _unless_nan(
        forecast, outcome, _span(MOST_COUNTED_NODES) if law._is_discrete else _INTEGRABLE
    )


def _span(most: int) -> str:
    return f"span at most {most} values for this"


def _unless_nan(forecast: Forecast, outcome: Array, need: str) -> Needs:
    """The reason that is left for a NaN, where the data is valid and nothing is missing."""
    is_whole = ~forecast.has_missing() & jnp.isfinite(outcome)
    return [Requirement("forecast", need, is_whole, None, gives_nan=True)]
