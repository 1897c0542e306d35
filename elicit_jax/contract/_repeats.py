"""A small call on NumPy data goes straight to its kernel, once one like it has passed the checks.

Checks and planning take several times as long as such a kernel. They read only types, shapes and
strides, so their outcome is remembered.
"""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from jax.tree_util import tree_flatten

from ..kernels import lanes
from ._formula import Formula, Program, split
from ._in_place import direct_call
from ._stand_ins import may_hold_code

# Other types may carry labels or masks, or lie on a device.
PLAIN = frozenset([np.ndarray, float, int, bool, np.float32, np.float64, np.int64])
_STATIC = frozenset([type(None), float, int, bool, str])

Slot = list[Callable[[list[np.ndarray]], Any] | None]
"""Empty until a call has passed the checks. Then it holds the direct call, if there is one."""


def repeated(formula: Formula, options: tuple[Any, ...], data: Any) -> Any:
    """The scores, or `None` if the call must take the long way, which also explains a NaN.

    `data` is the arguments and `where`.
    """
    slot, arrays = _look_up(formula, options, data)
    if not (slot and slot[0]):
        return None
    outputs, structure = slot[0](arrays)
    for scores in outputs:
        if math.isnan(np.minimum.reduce(scores, None)):
            return None
    return structure.unflatten(outputs)


def remember(formula: Formula, options: tuple[Any, ...], data: Any) -> None:
    """Note that this call has passed the checks."""
    slot, arrays = _look_up(formula, options, data)
    if not slot:
        skeleton, option_arrays = split(options)
        slot.append(direct_call(Program(formula, skeleton), (option_arrays, *data), arrays))


def _look_up(formula: Formula, options: Any, data: Any) -> tuple[Slot, list[np.ndarray]]:
    leaves, structure = tree_flatten(tree := (options, data))
    if may_hold_code(tree, leaves, structure) or not lanes.is_available():
        return [None], []
    count = structure.children()[0].num_leaves
    static = [None if type(leaf) is np.ndarray else leaf for leaf in leaves[:count]]
    leaves[:count] = [leaf for leaf in leaves[:count] if type(leaf) is np.ndarray]
    kinds = tuple(map(type, leaves))
    if not (PLAIN.issuperset(kinds) and _STATIC.issuperset(map(type, static))):
        return [None], []
    arrays = list(map(np.asarray, leaves))
    layouts = [(own.shape, own.strides, own.dtype) for own in arrays]
    return _remembered((formula, structure, kinds, *static, *layouts)), arrays


@functools.lru_cache(maxsize=256)
def _remembered(_key: Hashable) -> Slot:
    return []
