"""Calling users' functions in both of JAX's precisions, and as their surroundings change.

JAX remembers its conversion of a NumPy array for as long as a traced program holds it, and reuses
it whether or not x64 is on. A function that closes over a float64 array would therefore fail in
float32 once it had been traced in float64, and the other way round. So no program of ours holds the
original.
"""

import dis
import functools
import numbers
import types
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import jax
import jax.core
import numpy as np


def fresh_view(leaf: Any) -> Any:
    """The same data under a new identity, of which JAX has no memory."""
    return leaf.view() if type(leaf) is np.ndarray else leaf


def call_isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, with copies in place of the NumPy arrays that it closes over."""
    program, shapes = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(*arguments)
    leaves = jax.tree.leaves(arguments)
    in_float64 = any(leaf.dtype == np.float64 for leaf in leaves)

    def copied(constant: Any) -> Any:
        if not isinstance(constant, np.ndarray):
            return constant
        # A float32 program of the user's own may be holding a narrowed conversion.
        return np.array(constant, float if in_float64 and constant.dtype == np.float32 else None)

    outputs = jax.core.eval_jaxpr(program.jaxpr, list(map(copied, program.consts)), *leaves)
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)


def outside_values(leaves: Iterable[Any]) -> tuple[Hashable, ...]:
    """The numbers that functions among the leaves read from globals or closures.

    A cache key that holds them compiles anew when a loop changes one, where `jit` would go on with
    the first.
    """
    functions = [leaf for leaf in leaves if type(leaf) is types.FunctionType]
    named = (f.__globals__.get(name) for f in functions for name in _global_names(f.__code__))
    cells = (cell for f in functions for cell in f.__closure__ or ())
    closed = (cell.cell_contents for cell in cells if cell != types.CellType())
    return tuple(own for own in (*named, *closed) if isinstance(own, numbers.Number))


@functools.lru_cache(maxsize=256)
def _global_names(code: types.CodeType) -> list[str]:
    return [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
