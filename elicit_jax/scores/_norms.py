"""The scores whose entropies are norms, or powers of one.

For a family, a sum over the classes is the integral of the density plus the sum over any atoms.
"""

from collections.abc import Callable
from typing import Any

from ..entropies import Power, Pseudospherical, Quadratic, Spherical, entropy_loss
from ..execution import Formula, score_cases
from ..families import Family, power_requirements
from ..forecasts import ClassForecast, Data


def quadratic_score(
    forecast: ClassForecast | Family, outcome: Data, *, where: Data | None = None
) -> Data:
    """`Σ p² - 2 p_y`, the score of the `Quadratic` entropy.

    A `Categorical` is `[*batch, k]`; outcomes and the result are `[*batch]`. For a density, sums
    and norms are integrals.

    **Reference:** Gneiting and Raftery (2007).
    """
    return score_cases(_QUADRATIC, forecast, outcome, where)


def spherical_score(
    forecast: ClassForecast | Family, outcome: Data, *, where: Data | None = None
) -> Data:
    """`1 - p_y / ‖p‖₂`, the score of the `Spherical` entropy plus 1.

    A `Categorical` is `[*batch, k]`; outcomes and the result are `[*batch]`. For a density, sums
    and norms are integrals.

    **Reference:** Gneiting and Raftery (2007).
    """
    return score_cases(_SPHERICAL, forecast, outcome, where)


def power_score(
    forecast: ClassForecast | Family, outcome: Data, *, gamma: Data, where: Data | None = None
) -> Data:
    """`(γ - 1) Σ p^γ - γ p_y^(γ - 1)`, the score of the `Power` entropy, for `gamma > 1`.

    A `Categorical` is `[*batch, k]`; outcomes and the result are `[*batch]`. For a density, sums
    and norms are integrals.

    **Reference:** Gneiting and Raftery (2007).
    """
    return score_cases(_POWER, forecast, outcome, where, Power(gamma))


def pseudospherical_score(
    forecast: ClassForecast | Family, outcome: Data, *, gamma: Data, where: Data | None = None
) -> Data:
    """`-(p_y / ‖p‖_γ)^(γ - 1)`, the score of the `Pseudospherical` entropy, for `gamma > 1`.

    A `Categorical` is `[*batch, k]`; outcomes and the result are `[*batch]`. For a density, sums
    and norms are integrals.

    **Reference:** Gneiting and Raftery (2007).
    """
    return score_cases(_PSEUDOSPHERICAL, forecast, outcome, where, Pseudospherical(gamma))


def _formula(name: str, compute: Callable[..., Any]) -> Formula:
    return Formula(name, compute, (ClassForecast, Family), power_requirements)


_QUADRATIC = _formula("quadratic_score", lambda f, y: entropy_loss(f, y, Quadratic()))
_SPHERICAL = _formula("spherical_score", lambda f, y: 1 + entropy_loss(f, y, Spherical()))
_POWER = _formula("power_score", entropy_loss)
_PSEUDOSPHERICAL = _formula("pseudospherical_score", entropy_loss)
