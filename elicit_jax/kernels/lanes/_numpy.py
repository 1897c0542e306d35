"""Calling a kernel on NumPy arrays in place. It uses none of XLA, so it works after a fork."""

import ctypes
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ._blocks import Layout
from ._kernel import Kernel


class Placed(NamedTuple):
    """An array as a kernel reads it."""

    array: np.ndarray
    layout: Layout
    stride: int = 0

    @classmethod
    def shared(cls, array: np.ndarray) -> Placed:
        return cls(np.asarray(array, order="C"), "shared")

    @classmethod
    def of_cases(cls, array: np.ndarray) -> Placed | None:
        """For the cases on the first axis. `None` if they must be copied first."""
        size, strides = array.itemsize, array.strides
        if array.flags.c_contiguous:
            return cls(array, "packed")
        if strides[0] == 0:
            return cls.shared(array[0, ...])
        if any(stride % size for stride in strides):
            return None
        if array[0, ...].flags.c_contiguous:
            return cls(array, "strided", strides[0] // size)
        if array.ndim == 2 and strides[0] == size:
            return cls(array, "columns", strides[1] // size)
        return None

    def cut(self, start: int, stop: int) -> Placed:
        return self if self.layout == "shared" else self._replace(array=self.array[start:stop])


def _address(array: np.ndarray) -> int:
    """`array.ctypes.data`, but quick: in NumPy's C API it follows the object's header."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def call(
    kernel: Kernel,
    arguments: Sequence[np.ndarray],
    strides: Sequence[int],
    results: Sequence[np.ndarray],
    cases: int,
) -> None:
    """Fill the results, which are in C order and have at least one case. It releases the GIL."""
    table = []
    for argument, stride in zip(arguments, strides, strict=True):
        table += _address(argument), stride
    for result in results:
        table += _address(result), 0
    scratch = np.empty(kernel.scratch_bytes + 64, np.uint8)
    aligned = (_address(scratch) + 63) // 64 * 64
    kernel.function(struct.pack(f"{len(table)}q", *table), 0, cases, aligned)
