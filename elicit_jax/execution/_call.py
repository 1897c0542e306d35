"""The entry of every score: types, shapes, and the choice between NumPy and JAX results."""

import contextlib
import functools
import math
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax.extend.core import find_top_trace

from .. import kernels
from ..forecasts import (
    Data,
    Forecast,
    as_data,
    check_cases,
    check_labels,
    common_batch_shape,
    for_jax,
    shape_of,
)
from ..numerics import Shape, private_copy
from ._formula import Arguments, Formula, Program
from ._host import run_on_host
from ._repeats import PLAIN, remember, repeated
from ._stand_ins import is_known_without_code, with_current_code
from ._traced import run

_HOST_TYPES = (np.ndarray, float, int, bool)  # tested first, because `jax.Array` is slow to test

with jax.core.eval_context():
    _OUTSIDE_TRANSFORMS = type(find_top_trace(()))


def _is_outside_transforms() -> bool:
    return isinstance(find_top_trace(()), _OUTSIDE_TRANSFORMS)


def is_host_call(inputs: Any) -> bool:
    """Whether a call holds no JAX array and is outside every transform."""
    return _is_outside_transforms() and not any(
        type(leaf) not in _HOST_TYPES and isinstance(leaf, jax.Array)
        for leaf in jax.tree.leaves(inputs)
    )


def as_mask(where: Any) -> Data:
    mask = np.asarray(where) if type(where) is bool else as_data(where, "where")
    if (dtype := getattr(mask, "dtype", type(mask).__name__)) != np.bool_:
        raise TypeError(f"`where` must be boolean, got {dtype}.")
    return mask


def check_pairing(formula: Formula, forecast: Any, outcome: Any) -> None:
    """Raise a `TypeError` that shows the right call, unless this is one."""
    if isinstance(forecast, formula.accepts) and not isinstance(outcome, Forecast):
        return
    name, kinds = formula.name, [k for kind in formula.accepts for k in _concrete_kinds(kind)]
    if isinstance(outcome, Forecast):
        fault = f"`{name}` takes the forecast first and the observed outcome second"
    elif isinstance(forecast, Forecast):
        fault = f"`{name}` does not apply to `{type(forecast).__name__}` forecasts"
    else:
        fault = f"`{name}` needs a forecast, not a bare {type(forecast).__name__}"
    calls = " or ".join(f"`{name}(ej.{kind}(...), outcome)`" for kind in kinds)
    raise TypeError(f"{fault}. Call {calls}.")


def _concrete_kinds(kind: type[Forecast]) -> list[str]:
    if kind.shown_as:
        return [kind.shown_as]
    return [k for sub in kind.__subclasses__() for k in _concrete_kinds(sub)] or [kind.__name__]


def score_cases(formula: Formula, forecast: Any, outcome: Any, where: Any, *options: Any) -> Any:
    """Apply a score's formula under the rules. Options are static, apart from arrays in them."""
    is_plain = type(outcome) in PLAIN and _is_outside_transforms()
    scores = repeated(formula, options, (forecast, outcome), where) if is_plain else None
    if scores is not None:
        return scores
    check_pairing(formula, forecast, outcome)
    check_cases(forecast, outcome, where=where)
    outcome = as_data(outcome, "outcome")
    if forecast.outcome_ndim:
        forecast.check_outcome(shape_of(outcome))
    own, outcome_batch = formula.batch_shapes((forecast, outcome))
    shapes = {"forecast": own, "outcome": outcome_batch}
    if where is not None:
        where = as_mask(where)
        shapes["where"] = where.shape
    scores = _dispatch(formula, options, (forecast, outcome), where, common_batch_shape(shapes))
    if is_plain:
        remember(formula, options, (forecast, outcome), where)
    return scores


def apply_to_vectors(formula: Formula, vectors: dict[str, Any], *options: Any) -> Any:
    """Apply a function of named arrays `[*batch, k]` under the rules for shapes and precision."""
    check_labels(**vectors)
    vectors = {name: as_data(vector, name) for name, vector in vectors.items()}
    lengths = {shape_of(vector)[-1:] for vector in vectors.values()}
    if len(lengths) > 1 or lengths & {(), (0,)}:
        given = " and ".join(f"`{name}` {shape_of(vector)}" for name, vector in vectors.items())
        raise ValueError(f"`{formula.name}` needs vectors of one length, got shapes {given}.")
    batch = common_batch_shape({name: vector.shape[:-1] for name, vector in vectors.items()})
    return _dispatch(formula, options, tuple(vectors.values()), None, batch)


def _dispatch(
    formula: Formula,
    options: tuple[Any, ...],
    arguments: Arguments,
    where: Any,
    batch: tuple[int, ...],
) -> Any:
    tree = arguments, options
    leaves, structure = jax.tree.flatten(tree)
    on_host = is_host_call((leaves, where))
    if is_known_without_code(structure) and not any(map(callable, leaves)):
        return _execute(formula, where, batch, on_host, tree)
    # These decide with which shapes and types the formula calls the code.
    events = tuple(
        (len(shape), shape_of(leaf)[len(shape) :], *_precision_given(leaf))
        for argument, shape in zip(arguments, formula.batch_shapes(arguments), strict=True)
        for leaf in jax.tree.leaves(argument)
    )
    size = (math.prod(batch) - 1).bit_length() if on_host else batch  # of the host's chunks
    call = functools.partial(_execute, formula, where, batch, on_host)
    with kernels.on_cpu() if on_host else contextlib.nullcontext():
        return with_current_code(call, tree, (formula, events, size, jnp.result_type(float)))


def _precision_given(leaf: Data) -> tuple[Any, bool]:
    return getattr(leaf, "dtype", None), getattr(leaf, "weak_type", False)


def _execute(formula: Formula, where: Any, batch: Shape, on_host: bool, tree: Any) -> Any:
    arguments, options = tree
    if on_host:
        return run_on_host(*Program.split(formula, options), arguments, where, batch)
    rows_first = getattr(arguments[0], "_came_members_first", False)
    arguments = formula.narrowed(arguments)
    if not all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(arguments)):
        arguments = jax.tree.map(for_jax, arguments)
    return run(*Program.split(formula, options), arguments, private_copy(where), rows_first)
