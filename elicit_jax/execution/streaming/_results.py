"""The arrays that take the score of each case."""

import threading
from typing import Any

import jax
import numpy as np

from ...forecasts import Shape
from ._pages import release
from ._part import Part


class Results:
    """The user's `out`, or arrays made once the first scores show their shapes and types."""

    def __init__(self, batch: Shape, out: Any) -> None:
        self._batch, self.arrays, self._lock = batch, out, threading.Lock()

    def write(self, part: Part, scores: Any) -> None:
        leaves, structure = jax.tree.flatten(scores)
        shapes = [self._batch + own.shape[len(part.shape) :] for own in leaves]
        with self._lock:
            if self.arrays is None:
                dtypes = (own.dtype for own in leaves)
                self.arrays = structure.unflatten(map(np.empty, shapes, dtypes, strict=True))
        targets = jax.tree.leaves(self.arrays)
        _check(targets, shapes)
        for target, own in zip(targets, leaves, strict=True):
            view = target[(*part.slab, ...)]
            if part.mask is None:
                view[...] = own
            else:
                view[...] = 0
                view[part.mask] = own
            release(view)


def check_out(out: Any) -> None:
    for array in jax.tree.leaves(out):
        if not isinstance(array, np.ndarray) or array.dtype.kind != "f":
            given = getattr(array, "dtype", "")
            raise TypeError(
                f"`out` must be a NumPy array of floats, got {type(array).__name__} {given}."
            )
        if not array.flags.writeable:
            raise ValueError('`out` is read-only. Open a memory map with mode "w+" or "r+".')


def _check(targets: list[np.ndarray], shapes: list[Shape]) -> None:
    if (given := [target.shape for target in targets]) != shapes:
        wanted, got = (" and ".join(map(str, own)) for own in (shapes, given))
        raise ValueError(f"`out` must have shape {wanted}, got {got}.")
