"""The rules that are compiled with a formula: precision, invalid input, NaN and masks."""

import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from ..forecasts import Data, Forecast, Requirement, shape_of
from ..kernels import vectorised
from ..numerics import nan_gradient_where
from ._formula import Formula, Program

Arguments = tuple[Any, ...]
Mask = Bool[Array, "*batch"]


@functools.partial(jax.jit, static_argnums=0)
def run(program: Program, option_arrays: list[Data], arguments: Arguments, where: Any) -> Any:
    """The formula's result: NaN for invalid cases, and 0 for masked ones."""
    formula, options = program.formula, program.options(option_arrays)
    arguments, where = jax.tree.map(jnp.asarray, (arguments, where))  # for `jax.disable_jit`
    score = functools.partial(_run, formula, options)
    if _is_one_loop(formula, arguments, where):
        return vectorised(score, arguments, where)
    return score(arguments, where)


def _is_one_loop(formula: Formula, arguments: Arguments, where: Any) -> bool:
    """Whether the formula is a plain loop over one batch axis, which every array has first."""
    if not formula.accepts or arguments[0].has_long_formulas:
        return False
    shapes = (*formula.batch_shapes(arguments), shape_of(where))
    batch = max(shapes, key=len)
    return len(batch) == 1 and all(
        not leaf.ndim or (own == batch and (leaf.ndim == 1 or arguments[0].unrolls_events))
        for tree, own in zip((*arguments, where), shapes, strict=True)
        for leaf in jax.tree.leaves(tree)
    )


def _run(formula: Formula, options: tuple[Any, ...], arguments: Arguments, where: Any) -> Any:
    arguments, dtype, eps = _promote(arguments)
    if where is not None:
        arguments = _shield_masked(formula, options, arguments, where)

    needs = _requirements(formula, arguments, options, eps)
    invalid = any_violation([need for need in needs if not need.gives_nan])
    if formula.accepts:
        # Comparisons and look-ups would lose a missing outcome.
        invalid |= jnp.isnan(arguments[1]).any(range(-arguments[0].outcome_ndim, 0))
        if arguments[0].may_lose_nan:
            invalid |= arguments[0].has_missing()
    shapes = formula.batch_shapes(arguments)
    batch_ndim = max(map(len, shapes))
    every_input = sum(
        leaf.sum(tuple(range(len(shape), leaf.ndim)))
        for argument, shape in zip(arguments, shapes, strict=True)
        for leaf in jax.tree.leaves(argument)
    )

    def finish(value: Array) -> Array:
        def per_case(array: Any) -> Array:
            return _with_event_axes(array, value.ndim - batch_ndim)

        value = value.astype(dtype) * jnp.where(per_case(invalid), jnp.nan, 1).astype(dtype)
        spoiled = per_case(invalid) if formula.spoils_gradients else jnp.isnan(value)
        value += nan_gradient_where(spoiled, per_case(every_input))
        return value if where is None else jnp.where(per_case(where), value, 0)

    return jax.tree.map(finish, formula.compute(*arguments, *options))


def requirements(program: Program, option_arrays: list[Data], arguments: Arguments) -> Any:
    """Every condition that `run` checks, for naming the one that failed."""
    arguments, _, eps = _promote(arguments)
    return _requirements(program.formula, arguments, program.options(option_arrays), eps)


def any_violation(found: list[Requirement]) -> Any:
    """Which cases are invalid."""
    per_case = (r.violated.any(-1) if r.per_entry else r.violated for r in found)
    return functools.reduce(jnp.logical_or, per_case, False)


def _requirements(
    formula: Formula, arguments: Arguments, options: tuple[Any, ...], eps: float
) -> list[Requirement]:
    found = arguments[0].requirements(arguments[1], eps) if formula.accepts else []
    return found + (formula.requirements(*arguments, *options) if formula.requirements else [])


def precision_of(tree: Any) -> Any:
    """The widest float present and at least float32. Without any, JAX's current default."""
    widest = max(_float_types(tree), key=lambda t: t.itemsize, default=jnp.result_type(float))
    return widest if widest.itemsize >= 4 else jnp.dtype(jnp.float32)


def _float_types(tree: Any) -> list[Any]:
    types = map(jax.typeof, jax.tree.leaves(tree))
    return [t.dtype for t in types if jnp.issubdtype(t.dtype, jnp.floating) and not t.weak_type]


def _promote(arguments: Arguments) -> tuple[Arguments, Any, float]:
    """The arguments in one precision, that precision, and the forecast's eps as it was given."""
    dtype = precision_of(arguments)
    eps = max(float(jnp.finfo(own).eps) for own in (*_float_types(arguments[0]), dtype))
    is_mixed = dtype == jnp.float64 and jnp.float32 in _float_types(arguments)
    arguments = jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), arguments)
    if is_mixed and isinstance(arguments[0], Forecast):
        arguments = arguments[0], arguments[0].snapped(arguments[1])
    return arguments, dtype, eps


def _with_event_axes(array: Any, count: int) -> Array:
    return jnp.asarray(array)[(..., *[None] * count)]


def _shield_masked(
    formula: Formula, options: tuple[Any, ...], arguments: Arguments, where: Mask
) -> Arguments:
    """Keep masked data out of derivatives, where a zero cotangent times NaN would be NaN."""
    forecast, outcome = arguments
    if formula.stand_ins:
        return _replace_masked(forecast, outcome, where, formula.stand_ins(*arguments, *options))
    # The values are masked afterwards anyway, so the copy can wait until something is
    # differentiated. That cannot be seen here when it is a parameter inside an entropy.
    if any(isinstance(option, eqx.Module) for option in options):
        return _replace_masked(forecast, outcome, where)
    return _replace_masked_when_differentiated(forecast, outcome, where)


def _replace_masked(
    forecast: Forecast, outcome: Array, where: Mask, stand_ins: tuple[Forecast, Data] | None = None
) -> tuple[Forecast, Array]:
    batch = forecast.batch_shape
    # A forecast that several cases share stays unless all of them are masked.
    padded = (1,) * (where.ndim - len(batch)) + batch
    shared = [axis for axis in range(-where.ndim, 0) if padded[axis] == 1]
    used = where.any(shared, keepdims=True)[(0,) * (len(padded) - len(batch))]

    def keep(mask: Mask, event_ndim: int, data: Array, stand_in: Data) -> Array:
        stand_in = jax.lax.stop_gradient(jnp.asarray(stand_in, data.dtype))
        return jnp.where(_with_event_axes(mask, event_ndim), data, stand_in)

    forecast = jax.tree.map(
        lambda leaf, stand_in: keep(used, leaf.ndim - len(batch), leaf, stand_in),
        forecast,
        stand_ins[0] if stand_ins else forecast.placeholder(),
    )
    likely = stand_ins[1] if stand_ins else forecast.likely_outcome()
    return forecast, keep(where, forecast.outcome_ndim, outcome, likely)


@jax.custom_jvp
def _replace_masked_when_differentiated(
    forecast: Forecast, outcome: Array, where: Mask
) -> tuple[Forecast, Array]:
    return forecast, _replace_masked(forecast, outcome, where)[1]


@_replace_masked_when_differentiated.defjvp
def _replace_masked_jvp(primals: Any, tangents: Any) -> Any:
    return jax.jvp(lambda f, y: _replace_masked(f, y, primals[2]), primals[:2], tangents[:2])
