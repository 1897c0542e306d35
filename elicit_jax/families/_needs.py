"""What each kind of score needs of a family, beyond its being valid. Other forecasts pass."""

import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import Forecast, Requirement
from ._counts import Counts
from ._density_nodes import MOST_COUNTED_NODES
from ._family import Family, Needs
from ._integrals import MOST_ATOMS


def density_requirements(forecast: Forecast, outcome: Array, *_options: object) -> Needs:
    if not isinstance(forecast, Family):
        return []
    return forecast._density_requirements() + _countable(forecast, outcome)


def moment_requirements(forecast: Forecast, outcome: Array, order: int) -> Needs:
    if not isinstance(forecast, Family):
        return []
    lower, upper = forecast._moment_requirements(order)
    spread = forecast._density_requirements() if order > 1 else []
    return (
        lower
        + upper
        + spread
        + ([] if isinstance(forecast, Counts) else _countable(forecast, outcome))
    )


def _countable(family: Family, outcome: Array) -> Needs:
    """A discrete law that is valid and whole scores NaN only if it has too many atoms to sum."""
    if not family._is_discrete:
        return []
    need = f"span at most {MOST_ATOMS} values ({MOST_COUNTED_NODES} for an entropy of your own)"
    is_whole, centre = ~family.has_missing() & ~jnp.isnan(outcome), family.likely_outcome()
    return [Requirement("forecast", need, is_whole, centre, gives_nan=True)]
