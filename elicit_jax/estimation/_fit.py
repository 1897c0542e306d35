"""`fit`: reading its arguments, and choosing the searches to run."""

import functools
import types
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
import numpy as np

from ..entropies import Entropy
from ..forecasts import Data, Forecast, as_data, check_cases, check_rows
from ..kernels import on_cpu
from ._free import lay_out
from ._landscape import Landscape
from ._objective import Objective, forecast_of
from ._result import Fit, as_fit, estimates

if TYPE_CHECKING:
    from ._minimum import Optimum

_MOST_PARAMETERS = 1000


def fit(
    score: Callable[[Any, Data], Data],
    model: Any,
    outcome: Data,
    *,
    inputs: Any = None,
    weights: Data | None = None,
    enlarged: bool = False,
    fixed: str | Collection[str] = (),
) -> Fit:
    """Find the parameters with the least mean `score(forecast, outcome)`, in float64.

    **Arguments:**

    - `score`: any score. Bind its options with `functools.partial`.
    - `model`: a forecast to start from, or an equinox module that maps all of `inputs` to one. A
      forecast's parameters stay in their ranges; its bounds and counts are not estimated. A
      module's parameters are its floating fields. For a property's score it is a bare report.
    - `weights`: one for each case, not negative. Only their ratios matter.
    - `enlarged`: also estimate a `mass` of at most 1 that multiplies the density, so that the model
      may leave contaminated cases unexplained. It is meant for `power_score`.
    - `fixed`: names of parameters that keep their starting values, such as `"loc"`.

    **Returns:** a `Fit`. Its standard errors are the sandwich estimate for independent cases.

    **Reference:** Ovcharov (2018), "Proper scoring rules and Bregman divergence", (4) to (8).
    """
    if isinstance(score, Entropy):
        score = score.score
    if not callable(score):
        raise TypeError(
            "Call `fit(score, model, outcome)`, with a function such as `ej.crps` first."
        )
    if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves((model, outcome, inputs))):
        raise TypeError("`fit` cannot run under `jit`, `vmap` or `grad`. Call it in a loop.")
    if isinstance(model, type | types.FunctionType):
        raise TypeError(
            "`model` must hold the starting values: a forecast such as `ej.Normal(0.0, 1.0)`, "
            "or an equinox module with floating fields. It cannot be a class or a plain function."
        )
    if inputs is not None and not callable(model):
        raise TypeError("`inputs` needs a `model` that is a module, which maps them to a forecast.")
    if isinstance(model, list | tuple):
        model = np.asarray(model, np.float64)
    if isinstance(model, Forecast):
        check_cases(model, outcome, weights=weights)
    check_rows(outcome, weights, inputs=inputs)
    inputs = jax.tree.map(
        lambda a: np.asarray(as_data(a, "inputs")), inputs, is_leaf=_is_list_of_numbers
    )
    outcome = np.asarray(as_data(outcome, "outcome"))
    with on_cpu(), np.errstate(all="ignore"):
        layout, start = lay_out(model, [fixed] if isinstance(fixed, str) else fixed)
        if len(start) > _MOST_PARAMETERS:
            raise ValueError(
                f"`fit` takes at most {_MOST_PARAMETERS} parameters, got {len(start)}. "
                "Train a larger model with optax."
            )
        start = np.append(start, 0.0) if enlarged else start
        data = _filled(outcome, inputs, weights)
        objective = Objective(layout, enlarged, score, model, *data, start)
        losses, slopes = objective.losses_and_slopes(start)
        weights = _shares(weights, losses.shape)
        if not (is_finite := np.isfinite(losses) | (weights == 0)).all():
            score(forecast_of(model, inputs), outcome)  # which names an invalid argument itself
            index = tuple(map(int, np.argwhere(~is_finite)[0]))
            raise ValueError(
                f"The starting model scores {losses[index]} at index {', '.join(map(str, index))}. "
                "Give a case with missing data the weight 0, "
                "and start where every outcome is possible."
            )
        if enlarged:
            _check_mass_matters(losses[weights > 0], slopes[weights > 0])
        found = _optimum(objective, weights, start, enlarged)
        values, errors = estimates(layout, found)
    return as_fit(layout, model, found, values, errors, enlarged)


def _is_list_of_numbers(value: Any) -> bool:
    return isinstance(value, list) and not any(map(eqx.is_array, jax.tree.leaves(value)))


def _filled(outcome: np.ndarray, inputs: Any, weights: Data | None) -> tuple[np.ndarray, Any]:
    """Cases of weight 0 get the data of another, where their own would spoil the gradient."""
    if weights is None:
        return outcome, inputs
    is_unused = np.asarray(weights) == 0
    other = np.unravel_index(is_unused.argmin(), is_unused.shape)

    def fill(data: np.ndarray, is_lost: Any) -> np.ndarray:
        if data.shape[: is_unused.ndim] != is_unused.shape:
            return data
        rows = np.expand_dims(is_unused, tuple(range(is_unused.ndim, data.ndim)))
        return np.where(rows & is_lost, data[other], data)

    # A model may read other cases' inputs, so those stay as far as they can.
    return fill(outcome, True), jax.tree.map(lambda own: fill(own, ~np.isfinite(own)), inputs)


def _shares(weights: Data | None, shape: tuple[int, ...]) -> np.ndarray:
    if not shape or 0 in shape:
        raise ValueError(f"`fit` needs a loss for each of several cases, got shape {shape}.")
    weights = np.ones(shape) if weights is None else np.array(as_data(weights, "weights"), float)
    if weights.shape != shape:
        raise ValueError(f"`weights` must have the cases' shape {shape}, got {weights.shape}.")
    if not (np.all((weights >= 0) & (weights < np.inf)) and weights.any()):
        raise ValueError("`weights` must be finite and not negative, and some must be positive.")
    return weights / weights.sum()


def _check_mass_matters(losses: np.ndarray, slopes: np.ndarray) -> None:
    if np.all(np.abs(slopes[:, -1]) <= 1e-12 * np.abs(losses).max()):
        raise ValueError(
            "This score does not depend on the mass. Enlarge `ej.power_score` instead."
        )


def _optimum(
    objective: Objective, weights: np.ndarray, start: np.ndarray, enlarged: bool
) -> "Optimum":
    from ._search import best_optimum  # SciPy's optimisers are slow to import

    mean_and_gradient = functools.partial(objective.mean_and_gradient, jnp.asarray(weights))
    counts = weights > 0

    def search(start: np.ndarray, *held: float) -> "Optimum":
        """Over the parameters before those that are held."""

        def mean(free: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = mean_and_gradient(np.append(free, held))
            return value, gradient[: len(free)]

        def cases(free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            losses, slopes = objective.losses_and_slopes(np.append(free, held))
            return losses[counts], slopes[counts][:, : len(free)]

        return best_optimum(Landscape(mean, cases, weights[counts]), start)

    if not enlarged:
        return search(start)
    # The mass is either below its bound of 1, or on it.
    found, bounded = search(start), search(start[:-1], 0.0)
    covariance = None if bounded.covariance is None else np.pad(bounded.covariance, (0, 1))
    bounded = bounded._replace(free=np.append(bounded.free, 0.0), covariance=covariance)
    is_pressed = mean_and_gradient(bounded.free)[1][-1] <= 0
    return found if found.free[-1] < 0 and not (is_pressed and bounded.beats(found)) else bounded
