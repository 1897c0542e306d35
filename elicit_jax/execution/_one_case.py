"""A call as a function of one case, for the lane compiler, and whether that suits the call."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..kernels import lanes
from ..numerics import Shape
from ._formula import Inputs, Program
from ._rules import under_the_rules

LARGEST_REPEATED = 32  # numbers in a forecast that is prepared anew for each case that shares it

Type = tuple[Shape, Any, bool]
"""A shape, a dtype and whether that is weak, as a Python number's is."""


def types_of(leaves: list[Any]) -> tuple[Type, ...]:
    arrays = zip(map(np.asarray, leaves), leaves, strict=True)
    return tuple([(a.shape, a.dtype, type(leaf) in (float, int)) for a, leaf in arrays])


def case_of(function: Callable[..., list[Array]], types: tuple[Type, ...]) -> lanes.Case:
    avals = [jax.ShapeDtypeStruct(shape, dtype, weak_type=weak) for shape, dtype, weak in types]
    return lanes.Case(function, avals)


class OneCase(NamedTuple):
    case: lanes.Case
    """Takes the leaves of the inputs."""
    shared: list[bool]
    """Whether each leaf holds one case, which stands for all."""
    batch: Shape
    results: Any
    """The structure of the result."""


def one_case(
    program: Program, inputs: Inputs, structure: Any, types: tuple[Type, ...]
) -> OneCase | None:
    """`None` if the formula for a batch would prepare a large forecast once for many outcomes.

    The inputs have this structure, and leaves of these types.
    """
    key = program, structure, types, jax.config.jax_enable_x64  # pyright: ignore[reportAttributeAccessIssue]
    if not (slot := slot_for(key)):
        slot.append(_for_inputs(inputs, *key))
    return slot[0]


@functools.lru_cache(maxsize=512)
def slot_for(_key: Hashable) -> list[Any]:
    """A place for what is found out about a kind of call. It keeps none of the inputs alive."""
    return []


def _for_inputs(
    inputs: Inputs, program: Program, structure: Any, types: tuple[Type, ...], x64: bool
) -> OneCase | None:
    option_arrays, (first, *_), _ = inputs
    batches = program.formula.leaf_batches(inputs)
    pairs = list(zip(types, batches, strict=True))
    events = tuple((shape[len(own) :], *rest) for (shape, *rest), own in pairs)
    batch = jnp.broadcast_shapes(*batches)
    if getattr(first, "is_prepared_once", True) and any(
        math.prod(event) > LARGEST_REPEATED and 4 * math.prod(own) <= math.prod(batch)
        for (event, *_), own in list(zip(events, batches, strict=True))[len(option_arrays) :]
    ):
        return None
    case, results = _traced(program, structure, events, x64)
    shared = [own != batch and math.prod(own) == 1 for own in batches]
    return OneCase(case, shared, batch, results)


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

    return case_of(of_leaves, types), results[0]
