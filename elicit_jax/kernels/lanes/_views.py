"""Primitives that only say which entry of an argument each entry of the result is.

Each rule takes the code, the node, its arguments' values and an index of the result.
"""

import functools
import math
from collections.abc import Callable, Sequence

from jax import lax

from ._arrays import Value, as_index
from ._code import BOOL, Code, Index, Register
from ._elementwise import RULES, convert
from ._graph import Node

Indices = Sequence[Index]


def _broadcast(code: Code, node: Node, inputs: Sequence[Value], index: Indices) -> Register:
    axes = zip(node.params["broadcast_dimensions"], inputs[0].shape, strict=True)
    return inputs[0](*(index[axis] if size > 1 else 0 for axis, size in axes))


def _iota(code: Code, node: Node, inputs: Sequence[Value], index: Indices) -> Register:
    i = index[node.params["dimension"]]
    return code.constant(i, node.dtype) if isinstance(i, int) else convert(code, i, node.dtype)


def _reshape(code: Code, node: Node, inputs: Sequence[Value], index: Indices) -> Register:
    """Axes are split and joined in the smallest groups that have one size on both sides."""
    (x,), axes = inputs, node.params.get("dimensions") if node.op == "reshape" else None
    order = list(axes or range(len(x.shape)))
    new = [(i, size) for i, size in zip(index, node.shape, strict=True) if size > 1]
    found: list[Index] = [0] * len(x.shape)
    place: Index = 0
    held = 1  # the size of the new axes that have been joined in `place` and not yet used up
    for axis in reversed(order):
        size = x.shape[axis]
        while held % size:
            i, own = new.pop()
            place, held = code.affine(i, held, place), held * own
        held //= size
        place, found[axis] = (0, place) if held == 1 else code.divmod(place, size)
    return x(*found)


def _transpose(code: Code, node: Node, inputs: Sequence[Value], index: Indices) -> Register:
    order = list(node.params["permutation"])
    return inputs[0](*(index[order.index(axis)] for axis in range(len(order))))


def _slice(code: Code, node: Node, inputs: Sequence[Value], index: Indices) -> Register:
    strides = node.params["strides"] or [1] * len(index)
    starts = map(int, node.params["start_indices"])
    return inputs[0](*map(code.affine, index, map(int, strides), starts, strict=True))


def _reverse(code: Code, node: Node, inputs: Sequence[Value], index: Indices) -> Register:
    own = list(index)
    for axis in node.params["dimensions"]:
        own[axis] = code.affine(own[axis], -1, node.shape[axis] - 1)
    return inputs[0](*own)


def _window(
    code: Code,
    inside: Value,
    offsets: Indices,
    steps: Sequence[int],
    outside: Callable[[], Register],
) -> Register:
    """`inside` where each offset is in range and a multiple of its step, or else `outside`."""
    if not math.prod(inside.shape):
        return outside()
    index, tests = [], []
    for offset, step, size in zip(offsets, steps, inside.shape, strict=True):
        index.append(code.divmod(code.clamp(offset, (size - 1) * step), step)[0])
        nearest = code.affine(index[-1], step, 0)
        if not isinstance(offset, int):
            tests.append(code.binary("icmp eq", offset, code.index(nearest)))
        elif offset != nearest:
            return outside()
    if not tests:
        return inside(*index)
    return code.select(_all(code, tests), inside(*index), outside())


def _all(code: Code, tests: Sequence[Register]) -> Register:
    return functools.reduce(functools.partial(code.binary, "and"), tests, code.constant(True, BOOL))


def _pad(code: Code, node: Node, inputs: Sequence[Value], index: Indices) -> Register:
    config = node.params["padding_config"]
    offsets = [code.affine(i, 1, -int(low)) for i, (low, _, _) in zip(index, config, strict=True)]
    return _window(code, inputs[0], offsets, [int(gap) + 1 for *_, gap in config], inputs[1])


def _starts(
    code: Code, starts: Sequence[Value], whole: Sequence[int], part: Sequence[int]
) -> Indices:
    own = zip(starts, whole, part, strict=True)
    return [as_index(code, start(), a - b) if a > b else 0 for start, a, b in own]


def _dynamic_slice(code: Code, node: Node, inputs: Sequence[Value], index: Indices) -> Register:
    starts = _starts(code, inputs[1:], inputs[0].shape, node.shape)
    return inputs[0](*(code.affine(i, 1, start) for i, start in zip(index, starts, strict=True)))


def _dynamic_update(code: Code, node: Node, inputs: Sequence[Value], index: Indices) -> Register:
    starts = _starts(code, inputs[2:], node.shape, inputs[1].shape)
    offsets = [code.affine(start, -1, i) for i, start in zip(index, starts, strict=True)]
    return _window(code, inputs[1], offsets, [1] * len(index), lambda: inputs[0](*index))


def _gather(code: Code, node: Node, inputs: Sequence[Value], index: Indices) -> Register:
    """As StableHLO specifies it."""
    (x, indices), axes = inputs, node.params["dimension_numbers"]
    batch = [i for axis, i in enumerate(index) if axis not in axes.offset_dims]
    offsets = (index[axis] for axis in axes.offset_dims)
    single = (*axes.collapsed_slice_dims, *axes.operand_batching_dims)
    own = [0 if axis in single else next(offsets) for axis in range(len(x.shape))]
    for axis, source in zip(
        axes.operand_batching_dims, axes.start_indices_batching_dims, strict=True
    ):
        own[axis] = batch[source]
    in_range = []
    for position, axis in enumerate(axes.start_index_map):
        given = indices(*batch, position)
        start = as_index(code, given, x.shape[axis] - int(node.params["slice_sizes"][axis]))
        in_range.append(RULES["eq"](code, given, convert(code, start, given.dtype)))
        own[axis] = code.affine(own[axis], 1, start)
    if node.params["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
        return x(*own)
    fill = code.constant(node.params["fill_value"], node.dtype)
    return code.select(_all(code, in_range), x(*own), fill)


VIEWS: dict[str, Callable[[Code, Node, Sequence[Value], Indices], Register]] = {
    "broadcast_in_dim": _broadcast,
    "iota": _iota,
    "reshape": _reshape,
    "squeeze": _reshape,
    "transpose": _transpose,
    "slice": _slice,
    "rev": _reverse,
    "pad": _pad,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update,
    "gather": _gather,
}
