"""The rules that are compiled with a formula: precision, invalid input, NaN and masks."""

import contextvars
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import Data, Requirement, any_violation
from ..numerics import Shape, nan_gradient_where, tangent_only
from ._formula import Arguments, Formula, Program
from ._masks import shield_masked, with_event_axes
from ._precision import promote


def under_the_rules(
    program: Program, option_arrays: list[Data], arguments: Arguments, where: Any
) -> Any:
    """The formula's result: NaN for invalid cases, and 0 for masked ones."""
    # A user's formula may call a score from inside `casewise`. Traces of this are cached for all
    # callers, so it must not see that.
    options = program.options(option_arrays)
    return contextvars.Context().run(_run, program.formula, options, arguments, where)


def _run(formula: Formula, options: tuple[Any, ...], arguments: Arguments, where: Any) -> Any:
    arguments, dtype, eps = promote(_with_whole_cases(formula, arguments))
    if where is not None:
        arguments = shield_masked(formula, options, arguments, where)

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
            return with_event_axes(array, value.ndim - batch_ndim)

        value = value.astype(dtype) * jnp.where(per_case(invalid), jnp.nan, 1).astype(dtype)
        spoiled = per_case(invalid) if formula.spoils_gradients else jnp.isnan(value)
        value += nan_gradient_where(spoiled, per_case(every_input))
        return value if where is None else jnp.where(per_case(where), value, 0)

    result = formula.compute(*arguments, *options)
    moved = arguments[0]._for_derivatives(formula.name) if formula.accepts else arguments[0]
    if moved is not arguments[0]:
        near = formula.compute(moved, *arguments[1:], *options)
        result = jax.tree.map(lambda a, b: jax.lax.stop_gradient(a) + tangent_only(b), result, near)
    return jax.tree.map(finish, result)


def _with_whole_cases(formula: Formula, arguments: Arguments) -> Arguments:
    """Gather members or classes that an Explicit axis spreads over several devices."""

    def gathered(batch: Shape, leaf: Array) -> Array:
        sharding = jax.typeof(leaf).sharding
        if not any(tuple(sharding.spec)[len(batch) :]):
            return leaf
        cases = jax.P(*tuple(sharding.spec)[: len(batch)])
        return jax.sharding.reshard(leaf, jax.NamedSharding(sharding.mesh, cases))

    own = zip(formula.batch_shapes(arguments), arguments, strict=True)
    return tuple(jax.tree.map(functools.partial(gathered, batch), tree) for batch, tree in own)


def requirements(program: Program, option_arrays: list[Data], arguments: Arguments) -> Any:
    """Every condition that `run` checks, for naming the one that failed."""
    arguments, _, eps = promote(arguments)
    return _requirements(program.formula, arguments, program.options(option_arrays), eps)


def _requirements(
    formula: Formula, arguments: Arguments, options: tuple[Any, ...], eps: float
) -> list[Requirement]:
    found = arguments[0].requirements(arguments[1], eps) if formula.accepts else []
    return found + (formula.requirements(*arguments, *options) if formula.requirements else [])
