"""A call as a function of one case, for the lane compiler, and whether that suits the call."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import Data, shape_of
from ..kernels import lanes
from ..numerics import Shape
from ._formula import Arguments, Program
from ._rules import under_the_rules

_LARGEST_REPEATED = 32  # numbers in a forecast that is prepared anew for each case that shares it

Type = tuple[Shape, Any, bool]
"""A shape, a dtype and whether that is weak, as a Python number's is."""


class OneCase(NamedTuple):
    case: lanes.Case
    """Takes the leaves of `(option_arrays, arguments, where)`."""
    batches: list[Shape]
    """The batch shape of each leaf."""
    batch: Shape
    results: Any
    """The structure of the result."""


def one_case(
    program: Program,
    tree: tuple[list[Data], Arguments, Any],
    structure: Any,
    types: tuple[Type, ...],
) -> OneCase | None:
    """`None` if many outcomes share a large forecast, which the formulas for a batch prepare once.

    `tree` is `(option_arrays, arguments, where)`, and its leaves have these types.
    """
    _, arguments, where = tree
    shapes = (*program.formula.batch_shapes(arguments), shape_of(where))
    return _for_batch(program, structure, types, shapes, jax.config.jax_enable_x64)  # pyright: ignore[reportAttributeAccessIssue]


@functools.lru_cache(maxsize=256)
def _for_batch(
    program: Program, structure: Any, types: tuple[Type, ...], shapes: tuple[Shape, ...], x64: bool
) -> OneCase | None:
    options, arguments, where = structure.children()
    trees = zip((options, *arguments.children(), where), ((), *shapes), strict=True)
    batches = [shape for tree, shape in trees for _ in range(tree.num_leaves)]
    events = tuple(
        (shape[len(own) :], *rest) for (shape, *rest), own in zip(types, batches, strict=True)
    )
    batch = jnp.broadcast_shapes(*shapes)
    for (event, *_), own in list(zip(events, batches, strict=True))[options.num_leaves :]:
        if math.prod(event) > _LARGEST_REPEATED and 4 * math.prod(own) <= math.prod(batch):
            return None
    case, results = _traced(program, structure, events, x64)
    return OneCase(case, batches, batch, results)


@functools.lru_cache(maxsize=256)
def _traced(
    program: Program, structure: Any, types: tuple[Type, ...], _x64: bool
) -> tuple[lanes.Case, Any]:
    """It serves every batch length."""
    results = []

    def of_leaves(*leaves: Array) -> list[Array]:
        found, own = jax.tree.flatten(under_the_rules(program, *structure.unflatten(leaves)))
        results.append(own)
        return found

    avals = [jax.ShapeDtypeStruct(shape, dtype, weak_type=weak) for shape, dtype, weak in types]
    return lanes.Case(of_leaves, avals), results[0]
