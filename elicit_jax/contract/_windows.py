"""Handing chunks of a NumPy array to JAX, without a copy where its memory allows.

JAX copies an array that does not start at a multiple of 64 bytes, as NumPy's seldom do. So it gets
a flat window that starts a little earlier, and the compiled program cuts the chunk out of it.
"""

import collections
import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..forecasts import Shape

Index = tuple[int | slice, ...]

CHUNK_BYTES = 8 << 20
MOST_THREADS = 8  # these saturate the memory bus; XLA has its own for the arithmetic
_ALIGNMENT = 64

# Kept between calls, because first touching fresh pages takes longer than scoring them.
_spare_memory: collections.deque[np.ndarray] = collections.deque(maxlen=MOST_THREADS)


class Layout(NamedTuple):
    """How a chunk of shape `(rows, *event)` lies in its window."""

    rows: int
    event: Shape
    cases_last: bool
    """As with members that come first in memory, which NumPy is slow to transpose."""

    @property
    def size(self) -> int:
        return self.rows * math.prod(self.event)

    def shaped(self, flat: Any) -> Any:
        if not self.cases_last:
            return flat.reshape(self.rows, *self.event)
        return flat.reshape(*self.event, self.rows).transpose(-1, *range(len(self.event)))

    def chunk_in(self, window: Array, start: Array) -> Array:
        if self.cases_last:  # always a copy, which starts with the window
            return self.shaped(jnp.asarray(window)[: self.size])
        cut = jax.lax.dynamic_slice_in_dim(window, start, self.size, allow_negative_indices=False)
        return self.shaped(cut)


class Source:
    """An array `[*batch, *event]`, to be read `rows` cases at a time."""

    def __init__(self, array: np.ndarray, event: Shape, rows: int) -> None:
        case_stride = abs(array.strides[array.ndim - len(event) - 1])
        cases_last = len(event) == 1 and 0 < case_stride < abs(array.strides[-1])
        self.array, self.layout = array, Layout(rows, event, cases_last)
        self.window_size = self.layout.size + _ALIGNMENT // array.itemsize
        is_in_place = array.flags.c_contiguous and array.flags.aligned and not cases_last
        self._flat, self._address = array.reshape(-1) if is_in_place else None, array.ctypes.data

    def window(self, index: Index, shape: Shape, buffer: np.ndarray) -> tuple[np.ndarray, int]:
        """A window with the cases at `index`, which have this shape, and where they start in it."""
        block, itemsize = self.array[index], self.array.itemsize
        if self._flat is not None and math.prod(shape) == self.layout.rows:
            start = block.ctypes.data % _ALIGNMENT // itemsize
            first = (block.ctypes.data - self._address) // itemsize - start
            if 0 <= first <= len(self._flat) - self.window_size:
                return self._flat[first : first + self.window_size], start
        fill(self.layout.shaped(buffer[: self.layout.size]), block, shape)
        return buffer, 0


def fill(chunk: np.ndarray, cases: np.ndarray, shape: Shape) -> None:
    """Copy cases of this batch shape to the top of a chunk."""
    count = math.prod(shape)
    chunk[:count].reshape(shape + chunk.shape[1:])[...] = cases  # splitting an axis never copies
    chunk[count:] = chunk[0]  # padding as valid as the data, for `jax.debug_nans`


@contextlib.contextmanager
def borrowed_buffers(sources: dict[int, Source]) -> Iterator[dict[int, np.ndarray]]:
    """An aligned window for each source."""
    sizes = [source.window_size * source.array.itemsize for source in sources.values()]
    needed = sum(sizes) + _ALIGNMENT * len(sizes)
    usual = CHUNK_BYTES + 4096
    try:
        memory = _spare_memory.pop() if needed <= usual else np.empty(needed, np.uint8)
    except IndexError:
        memory = np.empty(usual, np.uint8)
    buffers, address, end = {}, memory.ctypes.data, 0
    for (i, source), size in zip(sources.items(), sizes, strict=True):
        start = end + -(address + end) % _ALIGNMENT
        buffers[i], end = memory[start : start + size].view(source.array.dtype), start + size
    yield buffers
    if len(memory) == usual:
        _spare_memory.append(memory)
