"""The loop over a batch: a graph of one case, compiled for given layouts of its arguments."""

import ctypes
import functools
import hashlib
import math
import threading
from collections.abc import Sequence
from typing import Any

from ._arrays import shared_array, stored
from ._blocks import Block, Layout, Memory
from ._code import OFFSET, Code, Register, UnsupportedError
from ._graph import Graph
from ._machine import Loaded, Processor, flush_subnormals, host
from ._storage import is_lazy
from ._walk import Walk

_MOST_SCRATCH_BYTES = 4 << 20  # beyond, a block of cases leaves the cache
_CHUNK_WORK = 200_000  # instructions; far more than it takes to hand a chunk to a thread
_SIGNATURE = "void @kernel(ptr %table, i64 %start, i64 %stop, ptr noalias align 64 %scratch)"
_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, *[ctypes.c_int64] * 2, ctypes.c_void_p)

_assigning = threading.Lock()


class Kernel:
    """`function(table, start, stop, scratch)` computes the cases from `start` to below `stop`.

    The layouts, and the table's pairs of an address and a stride, are those of the arguments and
    then the results. There must be a case, and `scratch` must start at a multiple of 64 bytes.
    """

    def __init__(
        self, graph: Graph, layouts: Sequence[Layout], processor: Processor | None = None
    ) -> None:
        self.processor = processor or host()
        self._loaded: Loaded | None = None
        code = _empty_code(graph, layouts, self.processor)
        once, per_block = _write(code, graph, layouts, self.processor)
        if code.scratch_bytes > _MOST_SCRATCH_BYTES:
            raise UnsupportedError("a case too large for the cache")
        self.text = code.text(_SIGNATURE, 'nounwind "min-legal-vector-width"="512"')
        self.lanes, self.scratch_bytes, self._work = code.lanes, code.scratch_bytes, per_block
        self.chunk = code.lanes * max(1, int(max(_CHUNK_WORK, 10 * once) / per_block))
        """How many cases are worth a thread's while."""

    def is_wasted_on(self, cases: int) -> bool:
        """Whether most lanes would idle through long work, which XLA vectorises within a case."""
        return 4 * cases <= self.lanes and self._work > 10 * _CHUNK_WORK

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.text, self.processor, self.chunk)).encode()).hexdigest()[
            :32
        ]

    @property
    def loaded(self) -> Loaded:
        """Compiled at first use, and never replaced: that would free code that may be running."""
        if self._loaded is None:
            first = _load(self.text, self.processor)
            with _assigning:
                self._loaded = self._loaded or first
        return self._loaded

    @functools.cached_property
    def function(self) -> Any:
        return _TYPE(self.loaded.address)


def _empty_code(graph: Graph, layouts: Sequence[Layout], processor: Processor) -> Code:
    own = [x for x, layout in zip(graph.inputs, layouts, strict=False) if layout != "shared"]
    widest = max((x.dtype.itemsize for x in graph.outputs if x.dtype.kind == "f"), default=4)
    # A formula of scalars is one long chain of steps. Two vectors give the processor two chains.
    is_scalar = all(math.prod(x.shape) == 1 for x in own + graph.outputs)
    lanes = processor.vector_bytes // widest * (2 if is_scalar else 1)
    return Code(lanes, 0 if processor.has_mask_registers else widest)


@functools.lru_cache(maxsize=64)
def _load(text: str, processor: Processor) -> Loaded:
    """Equal formulas share their code, however they were traced."""
    return Loaded(text, "kernel", processor)


def _write(
    code: Code, graph: Graph, layouts: Sequence[Layout], processor: Processor
) -> tuple[float, float]:
    """Returns the work of the steps that all cases share, and of a block of cases."""
    restore, walk = flush_subnormals(code, processor), Walk(code, graph)

    def memory(i: int, layout: Layout) -> Memory:
        pointer = code.named(f"load ptr, ptr {code.step('%table', 'i64', 2 * i)}")
        return Memory(
            pointer, code.load(code.step("%table", "i64", 2 * i + 1), OFFSET, True), layout
        )

    every = [memory(*own) for own in enumerate(layouts)]
    own = {x: at for x, at in zip(graph.inputs, every, strict=False) if at.layout != "shared"}
    varying = set(own)
    for node in graph.steps:
        if not varying.isdisjoint(node.inputs):
            varying.add(node)

    for x, at in zip(graph.inputs, every, strict=False):
        if x not in own:
            value = shared_array(code, at.pointer, x.shape, x.dtype)
            walk.known[x] = value if x.shape else stored(value)
    walk.write(node for node in graph.steps if node not in varying)
    read = {x for node in graph.steps if node in varying for x in node.inputs}
    for x in graph.steps:
        if x in read and x not in varying and is_lazy(x) and walk.known[x].cost > 2:
            walk.known[x] = stored(walk.known[x])

    once = code.work
    start, stop = (Register(OFFSET, True, "i64", name) for name in ("%start", "%stop"))
    with code.counting(start, stop, code.lanes, repeats=1) as first:
        block, used = Block(code, first, stop), read.union(graph.outputs)
        walk.known.update(
            {x: block.load(at, x.shape, x.dtype) for x, at in own.items() if x in used}
        )
        walk.write(node for node in graph.steps if node in varying)
        for at, value in zip(every[len(graph.inputs) :], walk.outputs(), strict=True):
            block.store(at, value)
    code.do(restore)
    code.do("ret void")
    return once, code.work - once
