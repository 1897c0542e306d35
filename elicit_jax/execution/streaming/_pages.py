"""Reading memory maps without letting their pages pile up in the process's resident memory."""

import contextlib
import mmap
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

_LONGEST_RUN = 32 << 20
_WIDEST_GAP = 256 << 10  # reading through a gap costs less than seeking over it
_HUGE_PAGE = 2 << 20  # touching one byte can map this much around it
_MOST_MAPPED = 256 << 20

# Linux's MADV_PAGEOUT, which Python does not name. Unlike MADV_DONTNEED it keeps private changes.
_PAGE_OUT = 21 if sys.platform == "linux" else None


class _Map(NamedTuple):
    memory: mmap.mmap
    address: int
    advice: int | None
    """How to drop its pages without losing anything."""

    def release(self, run: np.ndarray) -> None:
        low, high = byte_bounds(run)
        start = max(low - low % _HUGE_PAGE - self.address, 0)
        if self.advice is not None:
            with contextlib.suppress(OSError):  # locked pages stay, and that harms no result
                self.memory.madvise(self.advice, start, high - self.address - start)

    def touch(self, run: np.ndarray) -> None:
        low, high = byte_bounds(run)
        # MADV_WILLNEED stops at the disk's read-ahead size. NumPy gives up the GIL while it waits
        # only in a loop of over 500 steps.
        step = min(mmap.PAGESIZE, (high - low) // 512 or 1)
        np.frombuffer(self.memory, np.uint8, high - low, low - self.address)[::step].max()


def fetched(view: np.ndarray) -> np.ndarray:
    """The view with its pages read, or a copy if they are too scattered to hold at once."""
    if (source := _map_of(view)) is None:
        return view
    runs = list(_runs(view))
    if sum(_span(view[run]) + _HUGE_PAGE for run in runs) <= _MOST_MAPPED:
        for run in runs:
            source.touch(view[run])
        return view
    copy = np.empty_like(view)
    for run in runs:
        copy[run] = view[run]
        source.release(view[run])
    return copy


def release(view: np.ndarray) -> None:
    """Hand the view's pages back to the system, if it is part of a memory map."""
    if (source := _map_of(view)) is not None:
        for run in _runs(view):
            source.release(view[run])


def _map_of(view: np.ndarray) -> _Map | None:
    owner, base = view, view.base
    while not isinstance(base, mmap.mmap):
        if base is None:
            return None
        owner, base = base, base.obj if type(base) is memoryview else getattr(base, "base", None)
    if not view.size or not view.ndim:
        return None
    whole = np.frombuffer(base, np.uint8)
    is_the_file = not whole.flags.writeable or getattr(owner, "mode", None) in ("r+", "w+")
    advice = getattr(mmap, "MADV_DONTNEED", None) if is_the_file else _PAGE_OUT
    return _Map(base, whole.ctypes.data, advice)


def _span(view: np.ndarray) -> int:
    low, high = byte_bounds(view)
    return high - low


def _runs(view: np.ndarray) -> Iterator[tuple[slice, ...]]:
    """Parts of the view that each lie in one short stretch of the file, such as one member's."""
    steps = [1] * view.ndim
    span = view.itemsize
    for axis in np.argsort(np.abs(view.strides)):
        size, stride = view.shape[axis], abs(view.strides[axis])
        if size > 1 and stride - span > _WIDEST_GAP:
            break
        steps[axis] = min(size, max(_LONGEST_RUN // max(stride, 1), 1))
        span += (steps[axis] - 1) * stride
        if steps[axis] < size:
            break
    for place in np.ndindex(*(-(-n // step) for n, step in zip(view.shape, steps, strict=True))):
        yield tuple(slice(i * step, (i + 1) * step) for i, step in zip(place, steps, strict=True))
