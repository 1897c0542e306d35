"""The arrays of one case: functions from an index to a register, which may read scratch memory.

An array is computed where it is read, so elementwise steps fuse into the loops that use them.
"""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from ._code import BOOL, BYTE, INDEX, Code, Index, Register, scalar_type

Shape = tuple[int, ...]

_LONGEST_UNROLLED = 16
_MOST_UNROLLED_COST = 600


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    code: Code
    shape: Shape
    dtype: np.dtype
    make: Callable[..., Register]
    cost: float = 1
    """Roughly how many instructions one entry takes."""

    def __call__(self, *index: Index) -> Register:
        """An entry. Each index is in range, and may differ between the lanes."""
        return self.code.once((self, *index), lambda: self.make(*index))


def scalar(code: Code, x: Register) -> Value:
    return Value(code, (), x.dtype, lambda: x, cost=0)


def is_worth_unrolling(count: int, cost: float) -> bool:
    return count <= _LONGEST_UNROLLED and count * cost <= _MOST_UNROLLED_COST


def for_each(
    code: Code, shape: Shape, cost: float, body: Callable[..., None], *outer: Index
) -> None:
    """`body(*index)` for every index of the shape."""
    if not shape:
        return body(*outer)
    unrolled = is_worth_unrolling(math.prod(shape), cost)
    code.repeat(shape[0], lambda i: for_each(code, shape[1:], cost, body, *outer, i), unrolled)


def in_memory(dtype: np.dtype) -> np.dtype:
    """LLVM would pack a vector of booleans into bits."""
    return BYTE if dtype == BOOL else dtype


def packed(code: Code, x: Register) -> Register:
    return code.cast("zext", x, BYTE) if x.dtype == BOOL else x


def unpacked(code: Code, x: Register, dtype: np.dtype) -> Register:
    return code.binary("icmp ne", x, code.constant(0, BYTE)) if dtype == BOOL else x


def _read(code: Code, pointer: str, dtype: np.dtype, place: Index, per_lane: bool) -> Register:
    """Entry `place` of an array of vectors, or else of numbers that all lanes share."""
    raw = in_memory(dtype)
    if isinstance(place, int) or place.is_shared:
        at = code.step(pointer, code.type(raw, not per_lane), place)
        return unpacked(code, code.load(at, raw, not per_lane), dtype)
    if per_lane:
        place = code.affine(place, code.lanes, code.per_lane(range(code.lanes)))
    pointers = f"<{code.lanes} x ptr> {code.step(pointer, scalar_type(raw), place)}"
    function = f"llvm.masked.gather.{code.suffix(raw)}.v{code.lanes}p0"
    vector, every = code.type(raw), code.splat(code.constant(True, BOOL))
    call = code.call(vector, function, pointers, "i32 1", every, f"{vector} poison")
    return unpacked(code, Register(raw, False, vector, code.named(call)), dtype)


def shared_array(code: Code, pointer: str, shape: Shape, dtype: np.dtype) -> Value:
    """A C-ordered array that is the same for every case."""
    return Value(
        code, shape, dtype, lambda *i: _read(code, pointer, dtype, code.ravel(i, shape), False)
    )


def constant(code: Code, array: np.ndarray) -> Value:
    if not array.shape:
        return scalar(code, code.constant(array, array.dtype))
    table = shared_array(code, code.table(array), array.shape, array.dtype)

    def entry(*index: Index) -> Register:
        is_known = all(isinstance(i, int) for i in index)
        return code.constant(array[index], array.dtype) if is_known else table(*index)  # pyright: ignore

    return Value(code, array.shape, array.dtype, entry)


class Buffer:
    """Scratch memory for an array: for each of its entries in C order, a vector of the cases'."""

    def __init__(self, code: Code, shape: Shape, dtype: np.dtype) -> None:
        self.code, self.shape, self.dtype = code, shape, dtype
        self._pointer = code.allocate(max(1, math.prod(shape)), in_memory(dtype))

    def slot(self, place: Index) -> str:
        return self.code.step(self._pointer, self.code.type(in_memory(self.dtype)), place)

    def get(self, *index: Index) -> Register:
        place = self.code.ravel(index, self.shape)
        return _read(self.code, self._pointer, self.dtype, place, per_lane=True)

    def set(self, x: Register, *index: Index) -> None:
        """The index is the same in all lanes."""
        code = self.code
        code.store(packed(code, code.splat(x)), self.slot(code.ravel(index, self.shape)))

    def fill(self, value: Value, *outer: Index, where: Register | None = None) -> None:
        """Write the part that starts with the indices `outer`, perhaps for some lanes only."""

        def put(*index: Index) -> None:
            x = value(*index)
            if where is not None:
                x = self.code.select(where, x, self.get(*outer, *index))
            self.set(x, *outer, *index)

        for_each(self.code, value.shape, value.cost, put)

    def view(self) -> Value:
        """What it holds now. The view must not be read once the buffer has been written again."""
        if not self.shape:
            return scalar(self.code, self.get())
        return Stored(self.code, self.shape, self.dtype, self.get, buffer=self)


@dataclasses.dataclass(frozen=True, eq=False)
class Stored(Value):
    buffer: Buffer = dataclasses.field(kw_only=True)


def copied(value: Value) -> Buffer:
    buffer = Buffer(value.code, value.shape, value.dtype)
    buffer.fill(value)
    return buffer


def stored(value: Value) -> Value:
    """Computed now, once."""
    if not value.shape:
        return scalar(value.code, value())
    return value if isinstance(value, Stored) else copied(value).view()


def as_index(code: Code, x: Register, last: int) -> Register:
    """An integer from the data, moved into `0..last` so that it may address memory."""
    limits = np.iinfo(x.dtype)
    if limits.min < 0:
        x = code.intrinsic("smax", x, code.constant(0, x.dtype))
    x = code.intrinsic("umin", x, code.constant(min(last, limits.max), x.dtype))
    if x.dtype.itemsize == INDEX.itemsize:
        return x._replace(dtype=INDEX)
    return code.cast("trunc" if x.dtype.itemsize > INDEX.itemsize else "zext", x, INDEX)
