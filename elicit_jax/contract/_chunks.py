"""Cutting NumPy arrays into chunks that JAX can read in place.

JAX copies an array that does not start at a multiple of 64 bytes, as NumPy's seldom do, and into
fresh pages, which is slow. So the cuts are placed where they are aligned, and a chunk that is still
not is copied into a buffer that is kept between calls.
"""

import collections
import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..forecasts import Shape
from ..numerics import ALIGNMENT

Index = tuple[int | slice, ...]

CHUNK_BYTES = 8 << 20
MOST_THREADS = 8  # these saturate the memory bus; XLA has its own for the arithmetic

_spare_memory: collections.deque[np.ndarray] = collections.deque(maxlen=MOST_THREADS)


class Source:
    """An array `[*batch, *event]`, to be read `rows` cases at a time."""

    def __init__(self, array: np.ndarray, event: Shape, rows: int) -> None:
        case_stride = abs(array.strides[array.ndim - len(event) - 1])
        self.array, self.rows = array, rows
        self.is_transposed = len(event) == 1 and 0 < case_stride < abs(array.strides[-1])
        """As with members that come first in memory. XLA turns them faster than NumPy does."""
        # Rows a power of two apart would evict each other from the cache.
        self.chunk_shape = (
            (*event, rows + ALIGNMENT // array.itemsize) if self.is_transposed else (rows, *event)
        )

    def chunk(self, index: Index, shape: Shape, buffer: np.ndarray) -> np.ndarray:
        """The cases at `index`, which have this batch shape."""
        block = self.array[index]
        is_whole = math.prod(shape) == self.rows and not self.is_transposed
        if is_whole and block.flags.c_contiguous and block.ctypes.data % ALIGNMENT == 0:
            return block.reshape(self.chunk_shape)
        fill(buffer.T[: self.rows] if self.is_transposed else buffer, block, shape)
        return buffer


def fill(chunk: np.ndarray, cases: np.ndarray, shape: Shape) -> None:
    """Copy cases of this batch shape to the top of a chunk."""
    count = math.prod(shape)
    chunk[:count].reshape(shape + chunk.shape[1:])[...] = cases  # splitting an axis never copies
    chunk[count:] = chunk[0]  # padding as valid as the data, for `jax.debug_nans`


def flattens(array: np.ndarray, ndim: int) -> bool:
    """Whether its first axes make one without a copy."""
    axes = [own for own in zip(array.shape[:ndim], array.strides, strict=False) if own[0] > 1]
    return all(outer == size * inner for (_, outer), (size, inner) in itertools.pairwise(axes))


def blocks(batch: Shape, rows: int, arrays: Sequence[np.ndarray]) -> Iterator[tuple[Index, Shape]]:
    """Cut the arrays' batch into blocks of at most `rows` cases."""
    axis = next(i for i in range(len(batch)) if math.prod(batch[i + 1 :]) <= rows)
    inner = batch[axis + 1 :]
    step = rows // math.prod(inner)
    early = _rows_to_alignment(arrays) if len(batch) == 1 and rows > 4 * ALIGNMENT else 0
    cuts = [0, *range(step - early, batch[axis], step), batch[axis]]
    for outer in np.ndindex(batch[:axis]):
        for first, end in itertools.pairwise(cuts):
            yield (*outer, slice(first, end)), (end - first, *inner)


def _rows_to_alignment(arrays: Sequence[np.ndarray]) -> int:
    """How much to shorten the first block, so that the most bytes of the others are aligned."""
    places = [(array.ctypes.data, array.strides[0]) for array in arrays if array.flags.c_contiguous]

    def aligned_bytes(rows: int) -> int:
        return sum(size for start, size in places if (start - rows * size) % ALIGNMENT == 0)

    return max(range(ALIGNMENT // 4), key=aligned_bytes)


@contextlib.contextmanager
def borrowed_buffers(sources: dict[int, Source]) -> Iterator[dict[int, np.ndarray]]:
    """An aligned chunk for each source."""
    sizes = [math.prod(own.chunk_shape) * own.array.itemsize for own in sources.values()]
    needed = sum(sizes) + ALIGNMENT * len(sizes)
    usual = CHUNK_BYTES + 4096
    try:
        memory = _spare_memory.pop() if needed <= usual else np.empty(needed, np.uint8)
    except IndexError:
        memory = np.empty(usual, np.uint8)
    buffers, address, end = {}, memory.ctypes.data, 0
    for (i, own), size in zip(sources.items(), sizes, strict=True):
        start = end + -(address + end) % ALIGNMENT
        buffers[i] = np.ndarray(own.chunk_shape, own.array.dtype, memory.data, start)
        end = start + size
    yield buffers
    if len(memory) == usual:
        _spare_memory.append(memory)
