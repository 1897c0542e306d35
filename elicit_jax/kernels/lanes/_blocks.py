"""Moving a block of cases between the caller's arrays and the lanes.

The last block of a batch may be short. It goes through a copy, in which the spare lanes repeat the
last case. So nothing outside an array is read or written, and every lane holds real data.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ._arrays import Buffer, Shape, Value, for_each, in_memory, packed, stored, unpacked
from ._code import BOOL, OFFSET, Code, Index, Register, scalar_type

Layout = Literal["shared", "packed", "strided", "columns"]
"""One case for all; C order; C order within a case, with any step between the cases; or the cases
next to each other, with any step between the entries of one."""

_LINE = 64  # bytes in a line of the cache
_MOST_SHUFFLED = 4  # entries of a case; longer rows take fewer steps by tiles
_PREFETCH_AHEAD = 4096  # bytes, at least


class Memory(NamedTuple):
    pointer: str
    stride: Register
    """The step, in entries, that the layout leaves open."""
    layout: Layout


class _Matrix(NamedTuple):
    """The entries of a block's cases, with the steps between them."""

    code: Code
    pointer: str
    dtype: np.dtype
    case_step: Register
    entry_step: Register

    def at(self, case: Index, entry: Index) -> str:
        code, pointer = self.code, self.pointer
        for i, step in ((entry, self.entry_step), (case, self.case_step)):
            wide = code.constant(i, OFFSET) if isinstance(i, int) else code.cast("sext", i, OFFSET)
            if i != 0:
                pointer = code.step(
                    pointer, scalar_type(self.dtype), code.binary("mul", wide, step)
                )
        return pointer


class Block:
    def __init__(self, code: Code, first: Register, stop: Register) -> None:
        self.code, self.first = code, first
        left, lanes = code.binary("sub", stop, first), code.constant(code.lanes, OFFSET)
        self.is_short = code.binary("icmp slt", left, lanes)
        last = code.binary("sub", code.intrinsic("smin", left, lanes), code.constant(1, OFFSET))
        self.last_lane = code.cast("trunc", last, np.dtype(np.int32))

    def load(self, memory: Memory, shape: Shape, dtype: np.dtype) -> Value:
        code, size, raw = self.code, math.prod(shape), in_memory(dtype)
        is_scattered = size == 1 and memory.layout == "strided"
        needs_copy = code.constant(True, BOOL) if is_scattered else self.is_short
        given, copy, source = self._matrices(memory, size, raw, needs_copy)
        self._copy_if(needs_copy, given, copy, size, fills=True)
        if size == 1:
            x = unpacked(code, code.load(source.pointer, raw), dtype)
            return Value(code, shape, dtype, lambda *_: x, cost=0)
        buffer = Buffer(code, shape, dtype)

        def column(i: Index) -> None:
            self._ask_for(code.step(source.at(0, i), "i8", 4 * _LINE))
            code.store(code.load(source.at(0, i), raw), buffer.slot(i))

        def tile(start: Index) -> None:
            if memory.layout == "packed":
                self._prefetch(given, size, start)
            rows = [self._load_row(source.at(i, start), size, raw) for i in range(code.lanes)]
            for i, x in enumerate(self._transposed(rows)[:size]):
                code.store(x, buffer.slot(code.affine(start, 1, i)))

        if memory.layout == "columns":
            code.repeat(size, column)
        elif memory.layout == "packed" and size <= _MOST_SHUFFLED:
            self._prefetch(given, size, 0)
            vectors = [code.load(source.at(0, i * code.lanes), raw) for i in range(size)]
            for i in range(size):
                x = self._picked(vectors, range(i, size * code.lanes, size))
                code.store(x, buffer.slot(i))
        else:
            self._for_tiles(size, tile)
        return buffer.view()

    def store(self, memory: Memory, value: Value) -> None:
        code, size, raw = self.code, math.prod(value.shape), in_memory(value.dtype)
        given, copy, target = self._matrices(memory, size, raw, self.is_short)

        def tile(start: Index) -> None:
            places = (code.affine(start, 1, min(i, size - 1)) for i in range(code.lanes))
            columns = [code.load(buffer.slot(place), raw) for place in places]
            for i, x in enumerate(self._transposed(columns)):
                # A masked store is slow on many processors. A later row overwrites any excess.
                room = size * (code.lanes - i if memory.layout == "packed" else 1)
                self._store_row(target.at(i, start), size, room, x)

        def column(*index: Index) -> None:
            x = packed(code, code.splat(value(*index)))
            code.store(x, target.at(0, code.ravel(index, value.shape)))

        if size == 1 or memory.layout == "columns":
            for_each(code, value.shape, value.cost, column)
        else:
            buffer = stored(value).buffer  # pyright: ignore[reportAttributeAccessIssue]
            if memory.layout == "packed" and size <= _MOST_SHUFFLED:
                columns = [code.load(buffer.slot(i), raw) for i in range(size)]
                order = [i * code.lanes + lane for lane in range(code.lanes) for i in range(size)]
                for i, own in enumerate(itertools.batched(order, code.lanes, strict=True)):
                    code.store(self._picked(columns, own), target.at(0, i * code.lanes))
            else:
                self._for_tiles(size, tile)
        self._copy_if(self.is_short, copy, given, size, fills=False)

    def _matrices(
        self, memory: Memory, size: int, raw: np.dtype, needs_copy: Register
    ) -> tuple[_Matrix, _Matrix, _Matrix]:
        """The block in the caller's array, room for a copy, and the one of the two to use."""
        code = self.code
        one, lanes, row = (code.constant(n, OFFSET) for n in (1, code.lanes, size))
        steps = {
            "packed": (row, one),
            "strided": (memory.stride, one),
            "columns": (one, memory.stride),
        }
        own, in_copy = (
            steps[memory.layout],
            (one, lanes) if memory.layout == "columns" else (row, one),
        )
        start = code.step(memory.pointer, scalar_type(raw), code.binary("mul", self.first, own[0]))
        room = code.allocate(size, raw)
        pointer = code.pure(f"select {needs_copy}, ptr {room}, ptr {start}")
        chosen = (
            a if a == b else code.select(needs_copy, a, b)
            for a, b in zip(in_copy, own, strict=True)
        )
        return (
            _Matrix(code, start, raw, *own),
            _Matrix(code, room, raw, *in_copy),
            _Matrix(code, pointer, raw, *chosen),
        )

    def _copy_if(
        self, condition: Register, source: _Matrix, target: _Matrix, size: int, fills: bool
    ) -> None:
        """Number by number. `fills` says whether the target has room for the spare lanes."""
        code = self.code

        def copy(lane: Index, entry: Index) -> None:
            case = code.intrinsic("smin", code.index(lane), self.last_lane)
            x = code.load(source.at(case, entry), source.dtype, is_shared=True)
            code.store(x, target.at(lane if fills else case, entry))

        with code.only_if(condition, share=0):
            code.repeat(code.lanes, lambda lane: code.repeat(size, lambda entry: copy(lane, entry)))

    def _picked(self, vectors: list[Register], places: Sequence[int]) -> Register:
        """The entries at these places of the vectors, laid end to end."""
        lanes, result = self.code.lanes, vectors[0]
        order = [place % lanes for place in places]
        for i, vector in enumerate(vectors[1:], 1):
            own = zip(places, order, strict=True)
            order = [lanes + p % lanes if p // lanes == i else kept for p, kept in own]
            result, order = self.code.shuffle(result, vector, order), range(lanes)
        return result

    # Rows become columns, and back, a square tile at a time.

    def _for_tiles(self, size: int, body: Callable[[Index], None]) -> None:
        """`body(a tile's first entry)`. The last tile overlaps the one before."""
        code, last = self.code, max(size - self.code.lanes, 0)
        code.repeat(
            -(-size // code.lanes), lambda t: body(code.clamp(code.affine(t, code.lanes, 0), last))
        )

    def _mask(self, size: int) -> Register:
        return self.code.per_lane([int(i < size) for i in range(self.code.lanes)], BOOL)

    def _load_row(self, pointer: str, size: int, raw: np.dtype) -> Register:
        code, vector = self.code, self.code.type(raw)
        if size >= code.lanes:
            return code.load(pointer, raw)
        arguments = f"ptr {pointer}", "i32 1", self._mask(size), f"{vector} zeroinitializer"
        call = code.call(vector, f"llvm.masked.load.{code.suffix(raw)}.p0", *arguments)
        return Register(raw, False, vector, code.named(call))

    def _store_row(self, pointer: str, size: int, room: int, x: Register) -> None:
        code = self.code
        if room >= code.lanes:
            return code.store(x, pointer)
        function = f"llvm.masked.store.{code.suffix(x.dtype)}.p0"
        code.do(code.call("void", function, x, f"ptr {pointer}", "i32 1", self._mask(size)))

    def _transposed(self, rows: list[Register]) -> list[Register]:
        code, gap = self.code, self.code.lanes // 2
        while gap:
            low = [i + code.lanes - gap if i & gap else i for i in range(code.lanes)]
            orders = low, [i + gap for i in low]
            for i in (i for i in range(code.lanes) if not i & gap):
                rows[i], rows[i + gap] = [
                    code.shuffle(rows[i], rows[i + gap], own) for own in orders
                ]
            gap //= 2
        return rows

    def _prefetch(self, block: _Matrix, size: int, start: Index) -> None:
        """The processor does not foresee many short streams, so each tile asks for a later one."""
        code = self.code
        step = code.lanes * block.dtype.itemsize  # in bytes, for one entry of each case
        ahead = code.step(
            block.pointer, "i8", code.affine(start, step, max(size * step, _PREFETCH_AHEAD))
        )
        for offset in range(0, min(size, code.lanes) * step, _LINE):
            self._ask_for(code.step(ahead, "i8", offset))

    def _ask_for(self, pointer: str) -> None:
        """A hint, which reads nothing and may point anywhere."""
        options = "i32 0", "i32 2", "i32 1"  # to read, into the second cache, as data
        self.code.do(self.code.call("void", "llvm.prefetch.p0", f"ptr {pointer}", *options))
