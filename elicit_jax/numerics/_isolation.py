"""Keeping users' NumPy arrays out of JAX's hands.

JAX may read an array after the call that passed it has returned, when its owner has refilled it.
JAX also remembers its conversion of an array for as long as a traced program holds it, and reuses
it whether or not x64 is on. A function that closes over a float64 array would therefore fail in
float32 once it had been traced in float64, and the other way round. So no program of ours holds the
original.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.core
import numpy as np

_ALIGNMENT = 64  # JAX reads an array in place if it starts at a multiple of this many bytes
_WORTH_ALIGNING = 1 << 16  # bytes


def private_copy(leaf: Any) -> Any:
    """The data as it is now, in an array that no one else writes to and JAX has no memory of."""
    if type(leaf) is not np.ndarray:
        return leaf
    is_converted = jax.dtypes.canonicalize_dtype(leaf.dtype) != leaf.dtype  # which copies at once
    return leaf.view() if is_converted else aligned_copy(leaf, leaf.dtype)


def aligned_copy(array: Any, dtype: Any) -> np.ndarray:
    """A copy that JAX need not copy again."""
    array = np.asarray(array)
    if array.size * dtype.itemsize < _WORTH_ALIGNING:
        return np.array(array, dtype)
    copy = aligned_empty(array.shape, dtype)
    copy[...] = array
    return copy


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    memory = np.empty(math.prod(shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % _ALIGNMENT)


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

    outputs = jax.core.eval_jaxpr(program, list(map(copied, program.consts)), *leaves)
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)
