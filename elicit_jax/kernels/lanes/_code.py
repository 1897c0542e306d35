"""The text of one LLVM function, whose vectors hold one case in each SIMD lane."""

import contextlib
import itertools
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

BOOL, BYTE, INDEX, OFFSET = map(np.dtype, (bool, np.uint8, np.int32, np.int64))

_FLOATS = {4: "float", 8: "double"}
_MOST_STACK_BYTES = 64 << 10  # a thread on macOS has 512 kB
_LARGEST_ON_STACK = 16  # vectors; LLVM keeps such an array in registers if it can


class UnsupportedError(Exception):
    """The lane compiler leaves this formula to XLA."""


class Register(NamedTuple):
    """A number for each lane, or one that all lanes share."""

    dtype: np.dtype
    is_shared: bool
    type: str
    name: str
    is_constant: bool = False
    factors: tuple[Register, ...] = ()
    """If it is a product of floats."""
    mask: Register | None = None
    """If it is a truth value that is also held as integers, with all bits set or none."""

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Index = int | Register


def scalar_type(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return _FLOATS[dtype.itemsize]
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


class Code:
    """Instructions are appended in order. One that is repeated in its scope is written once."""

    def __init__(self, lanes: int, mask_bytes: int = 0) -> None:
        """`mask_bytes` is the width of a comparison's result, if the processor has no mask type."""
        self.lanes, self._mask_bytes, self.scratch_bytes = lanes, mask_bytes, 0
        self.work = 0.0
        """Roughly how many instructions will run."""
        self._globals: dict[str, None] = {}
        self._variables: list[str] = []
        self._lines: list[str] = []
        self._scopes: list[dict[Hashable, Any]] = [{}]
        self._numbers, self._stack_bytes, self._repeats = itertools.count(), 0, 1.0

    def text(self, signature: str, attributes: str = "") -> str:
        body = "\n".join(self._variables + self._lines)
        return "\n".join([*self._globals, f"define {signature} {attributes} {{\n{body}\n}}\n"])

    def __len__(self) -> int:
        return len(self._lines)

    # Instructions

    def type(self, dtype: np.dtype, is_shared: bool = False) -> str:
        return scalar_type(dtype) if is_shared else f"<{self.lanes} x {scalar_type(dtype)}>"

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)
        self.work += self._repeats

    def named(self, instruction: str) -> str:
        """Write an instruction that has a result, even if it has been written before."""
        name = f"%v{next(self._numbers)}"
        self.do(f"{name} = {instruction}")
        return name

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """`make()`, or what it gave for this key in a scope that is still open."""
        for scope in reversed(self._scopes):
            if key in scope:
                return scope[key]
        self._scopes[-1][key] = result = make()
        return result

    def pure(self, instruction: str) -> str:
        return self.once(instruction, lambda: self.named(instruction))

    def compute(self, dtype: np.dtype, is_shared: bool, instruction: str) -> Register:
        return Register(dtype, is_shared, self.type(dtype, is_shared), self.pure(instruction))

    def constant(self, value: Any, dtype: np.dtype) -> Register:
        if dtype.kind == "f":  # LLVM spells both widths as the bits of a double
            name = "0x" + struct.pack(">d", dtype.type(value)).hex()
        else:
            name = str(int(value))
        return Register(dtype, True, scalar_type(dtype), name, is_constant=True)

    def splat(self, x: Register) -> Register:
        """The same number in every lane."""
        if not x.is_shared:
            return x
        vector = self.type(x.dtype)
        if x.is_constant:
            return Register(x.dtype, False, vector, f"splat ({x})", is_constant=True)
        first = self.compute(x.dtype, False, f"insertelement {vector} poison, {x}, i32 0")
        return self.shuffle(first, first, [0] * self.lanes)

    def alike(self, *operands: Register) -> Sequence[Register]:
        return operands if all(x.is_shared for x in operands) else list(map(self.splat, operands))

    def shuffle(self, a: Register, b: Register, order: Sequence[int]) -> Register:
        return self.compute(a.dtype, False, f"shufflevector {a}, {b}, {self.per_lane(order)}")

    def per_lane(self, numbers: Sequence[int], dtype: np.dtype = INDEX) -> Register:
        entries = ", ".join(f"{scalar_type(dtype)} {number}" for number in numbers)
        return Register(dtype, False, self.type(dtype), f"<{entries}>", is_constant=True)

    def binary(self, opcode: str, a: Register, b: Register) -> Register:
        a, b = self.alike(a, b)
        dtype = BOOL if "cmp" in opcode else a.dtype
        return self.compute(dtype, a.is_shared, f"{opcode} {a}, {b.name}")

    def logic(self, opcode: str, a: Register, b: Register) -> Register:
        """`and`, `or` or `xor`."""
        if a.dtype != BOOL or not self._mask_bytes or (a.is_shared and b.is_shared):
            return self.binary(opcode, a, b)
        mask = self.binary(opcode, self._as_mask(a), self._as_mask(b))
        return self.binary("icmp slt", mask, self.constant(0, mask.dtype))._replace(mask=mask)

    def _as_mask(self, x: Register) -> Register:
        if x.mask is not None:
            return x.mask
        integers, floats = (np.dtype(f"{kind}{self._mask_bytes}") for kind in "if")
        mask = self.cast("sext", x, integers)
        if x.is_shared:
            return mask
        # The fence costs nothing. It keeps LLVM from packing each operand into bytes and back.
        fenced = self.intrinsic("arithmetic.fence", self.cast("bitcast", mask, floats))
        return self.cast("bitcast", fenced, integers)

    def select(self, condition: Register, yes: Register, no: Register) -> Register:
        condition, yes, no = self.alike(condition, yes, no)
        return self.compute(yes.dtype, yes.is_shared, f"select {condition}, {yes}, {no}")

    def cast(self, opcode: str, x: Register, dtype: np.dtype) -> Register:
        return self.compute(dtype, x.is_shared, f"{opcode} {x} to {self.type(dtype, x.is_shared)}")

    def suffix(self, dtype: np.dtype, is_shared: bool = False) -> str:
        """How an intrinsic's name spells a type."""
        scalar = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else scalar_type(dtype)
        return scalar if is_shared else f"v{self.lanes}{scalar}"

    def call(self, result: str, function: str, *arguments: Any) -> str:
        """The text of a call, after declaring the function. Arguments start with their types."""
        texts = list(map(str, arguments))
        types = (t[: t.index(">") + 1] if t[0] == "<" else t.split()[0] for t in texts)
        self._globals[f"declare {result} @{function}({', '.join(types)})"] = None
        return f"call {result} @{function}({', '.join(texts)})"

    def intrinsic(self, name: str, *operands: Register) -> Register:
        x, *rest = self.alike(*operands)
        function = f"llvm.{name}.{self.suffix(x.dtype, x.is_shared)}"
        return self.compute(x.dtype, x.is_shared, self.call(x.type, function, x, *rest))

    def any_lane(self, mask: Register) -> Register:
        if mask.is_shared:
            return mask
        function = f"llvm.vector.reduce.or.{self.suffix(BOOL)}"
        return self.compute(BOOL, True, self.call("i1", function, mask))

    # Indices stay Python integers for as long as they are known.

    def index(self, i: Index) -> Register:
        return self.constant(i, INDEX) if isinstance(i, int) else i

    def affine(self, i: Index, factor: int, offset: Index) -> Index:
        """`i * factor + offset`."""
        if isinstance(i, int):
            i *= factor
        elif factor != 1:
            i = self.binary("mul nsw", i, self.index(factor))
        if isinstance(i, int) and isinstance(offset, int):
            return i + offset
        if i == 0 or offset == 0:
            return offset if i == 0 else i
        return self.binary("add nsw", self.index(i), self.index(offset))

    def clamp(self, i: Index, last: int) -> Index:
        if isinstance(i, int):
            return min(max(i, 0), last)
        return self.intrinsic("smin", self.intrinsic("smax", i, self.index(0)), self.index(last))

    def divmod(self, i: Index, divisor: int) -> tuple[Index, Index]:
        """Of an index that is not negative."""
        if isinstance(i, int) or divisor == 1:
            return divmod(i, divisor) if isinstance(i, int) else (i, 0)
        quotient = self.binary("udiv", i, self.index(divisor))
        return quotient, self.affine(quotient, -divisor, i)

    def ravel(self, index: Sequence[Index], shape: Sequence[int]) -> Index:
        place: Index = 0
        for i, size in zip(index, shape, strict=True):
            place = self.affine(place, size, i)
        return place

    # Memory

    def allocate(self, count: int, dtype: np.dtype) -> str:
        """A pointer to room for so many vectors, which is the same in every pass of a loop."""
        size, name = -(-count * self.lanes * dtype.itemsize // 64) * 64, f"%m{next(self._numbers)}"
        if count == 1 or (
            count <= _LARGEST_ON_STACK and self._stack_bytes + size <= _MOST_STACK_BYTES
        ):
            self._variables.append(f"{name} = alloca [{count} x {self.type(dtype)}], align 64")
            self._stack_bytes += size
        else:
            self._variables.append(
                f"{name} = getelementptr i8, ptr %scratch, i64 {self.scratch_bytes}"
            )
            self.scratch_bytes += size
        return name

    def table(self, array: np.ndarray) -> str:
        """A pointer to the array's bytes."""
        name, escaped = f"@t{next(self._numbers)}", "\\" + array.tobytes().hex("\\")
        self._globals[f'{name} = private constant [{array.nbytes} x i8] c"{escaped}", align 8'] = (
            None
        )
        return name

    def step(self, pointer: str, element: str, count: Index) -> str:
        """The pointer, moved on by so many elements of a type."""
        if count == 0:
            return pointer
        return self.pure(f"getelementptr {element}, ptr {pointer}, {self.index(count)}")

    def load(self, pointer: str, dtype: np.dtype, is_shared: bool = False) -> Register:
        kind = self.type(dtype, is_shared)
        return Register(dtype, is_shared, kind, self.named(f"load {kind}, ptr {pointer}, align 1"))

    def store(self, x: Register, pointer: str) -> None:
        self.do(f"store {x}, ptr {pointer}, align 1")

    # Control flow. What changes from one pass to the next is kept in memory.

    def _label(self) -> str:
        return f"b{next(self._numbers)}"

    @contextlib.contextmanager
    def _scope(self, repeats: float) -> Iterator[None]:
        self._scopes.append({})
        outer, self._repeats = self._repeats, self._repeats * repeats
        yield
        self._repeats = outer
        self._scopes.pop()

    @contextlib.contextmanager
    def only_if(self, condition: Register, share: float = 0.5) -> Iterator[None]:
        """`share` guesses how often the condition holds."""
        inside, after = self._label(), self._label()
        self.do(f"br {condition}, label %{inside}, label %{after}\n{inside}:")
        with self._scope(share):
            yield
        self.do(f"br label %{after}\n{after}:")

    @contextlib.contextmanager
    def loop(self, repeats: float) -> Iterator[Callable[[Register], None]]:
        """Yields a function that leaves the loop unless a condition holds."""
        head, after = self._label(), self._label()

        def go_on_if(condition: Register) -> None:
            rest = self._label()
            self.do(f"br {condition}, label %{rest}, label %{after}\n{rest}:")

        self.do(f"br label %{head}\n{head}:")
        with self._scope(repeats):
            yield go_on_if
        self.do(f"br label %{head}\n{after}:")

    @contextlib.contextmanager
    def counting(
        self, start: Register, stop: Register, by: int, repeats: float
    ) -> Iterator[Register]:
        """A loop from `start` to below `stop`, which runs at least once."""
        counter = f"%m{next(self._numbers)}"
        self._variables.append(f"{counter} = alloca {start.type}")
        self.store(start, counter)
        with self.loop(repeats) as go_on_if:
            yield (i := self.load(counter, start.dtype, is_shared=True))
            self.store(following := self.binary("add nsw", i, self.constant(by, i.dtype)), counter)
            go_on_if(self.binary("icmp slt", following, stop))

    def repeat(self, n: int, body: Callable[[Index], None], unrolled: bool = False) -> None:
        if unrolled or n <= 1:
            for i in range(n):
                body(i)
        else:
            with self.counting(self.index(0), self.index(n), 1, n) as i:
                body(i)
