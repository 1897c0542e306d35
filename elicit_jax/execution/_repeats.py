"""A small call on NumPy data goes straight to its kernel, once one like it has passed the checks.

Checks and planning take several times as long as such a kernel. They read only types, shapes and
strides, so their outcome is remembered.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jax.tree_util import tree_flatten

from ..kernels import lanes
from ._formula import Arguments, Formula, Program, split
from ._in_place import direct_call
from ._one_case import slot_for
from ._stand_ins import is_known_without_code

# Other types may carry labels or masks, or lie on a device.
PLAIN = frozenset([np.ndarray, float, int, bool, np.float32, np.float64, np.int64])
_STATIC = frozenset([type(None), float, int, bool, str])

Slot = list[Callable[[list[np.ndarray]], Any] | None]
"""Empty until a call has passed the checks. Then it holds the direct call, if there is one."""


def repeated(formula: Formula, options: tuple[Any, ...], arguments: Arguments, where: Any) -> Any:
    """The scores, or `None` if the call must take the long way, which also explains a NaN."""
    slot, arrays = _look_up(formula, options, arguments, where)
    if not (slot and slot[0]):
        return None
    outputs, structure = slot[0](arrays)
    for scores in outputs:
        if math.isnan(np.minimum.reduce(scores, None)):
            return None
    return structure.unflatten(outputs)


def remember(formula: Formula, options: tuple[Any, ...], arguments: Arguments, where: Any) -> None:
    """Note that this call has passed the checks."""
    slot, arrays = _look_up(formula, options, arguments, where)
    if not slot:
        skeleton, option_arrays = split(options)
        inputs = option_arrays, arguments, where
        slot.append(direct_call(Program(formula, skeleton), inputs, arrays))


def _look_up(
    formula: Formula, options: Any, arguments: Arguments, where: Any
) -> tuple[Slot, list[np.ndarray]]:
    # The long way searches this same tree for a user's code, which a key must not keep alive.
    leaves, structure = tree_flatten((arguments, options))
    if not (is_known_without_code(structure) and lanes.is_available()):
        return [None], []
    count = structure.children()[0].num_leaves
    static = [None if type(leaf) is np.ndarray else leaf for leaf in leaves[count:]]
    data = [leaf for leaf in leaves[count:] if type(leaf) is np.ndarray] + leaves[:count]
    if where is not None:
        data.append(where)
    kinds = tuple(map(type, data))
    if not (PLAIN.issuperset(kinds) and _STATIC.issuperset(map(type, static))):
        return [None], []
    arrays = list(map(np.asarray, data))
    layouts = [(own.shape, own.strides, own.dtype) for own in arrays]
    return slot_for((formula, structure, kinds, *static, *layouts)), arrays
