"""The methods that a user's subclass of a forecast overrides, as they compute now.

Formulas call these methods directly. So each is traced for one case at every call, and the traces
join the key of the compiled program: a change in what a method reads compiles it anew.
"""

import inspect
import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..forecasts import Forecast, shape_of
from ..kernels import no_mesh
from ._formula import split
from ._jaxprs import trace

_NOT_COMPILED = {"cdf", "quantile", "mean", "variance", "sample", "log_prob", "check_outcome"}
_NOT_COMPILED |= {"batch_shape", "outcome_ndim", "_axes_from"}
# The values of a method's last argument, where that is no array.
_OPTIONS: dict[str, tuple[Any, ...]] = {
    "requirements": (1e-7,),
    "_moment_requirements": (1, 2),
    "_growth": (0, 1),
    "empirical_law": (False, True),
    "present": (False, True),
}


class ReadsTracer:
    """For a method that reads a traced value. Equal to nothing, so that every call compiles."""


def traces_of_overrides(
    forecast: Forecast, names: Iterable[str], run: Callable[..., Any] = operator.call
) -> tuple[tuple[str, Hashable], ...]:
    """`run(function, *arguments)` calls a function as the forecast's formulas would."""
    return tuple((n, _traced(forecast, n, run)) for n in names if n not in _NOT_COMPILED)


def _traced(forecast: Forecast, name: str, run: Callable[..., Any]) -> Hashable:
    leaves, structure = jax.tree.flatten(forecast)
    shapes = [shape_of(leaf)[len(forecast.batch_shape) :] for leaf in leaves]
    shapes.append(shapes[0][len(shapes[0]) - forecast.outcome_ndim :])
    types = [jax.ShapeDtypeStruct(shape, jnp.result_type(float)) for shape in shapes]

    def of_one_case(*arrays: Array) -> Any:
        return run(_results, structure.unflatten(arrays[:-1]), name, arrays[-1])

    try:
        with no_mesh():
            arguments = split(tuple(map(np.empty, shapes)))[0]
            traced, tracers = trace(of_one_case, arguments, types, lambda _: True)
    except Exception:  # it needs other arguments than these
        return object()  # equal to nothing, so that every call compiles
    return ReadsTracer() if tracers else traced


def _results(case: Any, name: str, outcome: Array) -> Any:
    """The method's results, with the outcome for each array that it takes."""
    if not callable(method := getattr(case, name)):
        return method
    arguments = []
    for parameter in inspect.signature(method).parameters.values():
        if parameter.kind is parameter.VAR_POSITIONAL and name.startswith("_unit"):
            arguments += case._placement()[2:]  # the shapes of a `LocationScale`
        elif parameter.default is parameter.empty:
            arguments.append(outcome)
    if name in _OPTIONS:
        return [method(*arguments[:-1], option) for option in _OPTIONS[name]]
    return method(*arguments)
