"""Scoring NumPy data where it lies, with the lane compiler."""

import collections
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from ..forecasts import Data, Shape
from ..kernels import THREADS, in_threads, is_likely_for_cpu, lanes
from ._chunks import Index, blocks, flattens
from ._formula import Arguments, Program
from ._one_case import one_case

_JOBS_PER_THREAD = 3  # a few, in case one thread is slower
# Of a kernel's chunks in one job: enough to pay for a call from Python, and few enough that an
# interrupt is heeded at once.
_FEWEST_CHUNKS, _MOST_CHUNKS = 8, 512
_COPIED_BYTES = 1 << 20  # of a block that cannot be read in place, so that it stays in the cache


def score_in_place(
    program: Program, option_arrays: list[Data], arguments: Arguments, where: Any
) -> Any:
    """The scores, or `None` if they are left to XLA."""
    if not (lanes.is_available() and is_likely_for_cpu()):
        return None
    given, structure = jax.tree.flatten(tree := (option_arrays, arguments, where))
    arrays = list(map(np.asarray, given))
    types = [
        (a.shape, a.dtype, type(x) in (float, int)) for a, x in zip(arrays, given, strict=True)
    ]
    found = one_case(program, tree, structure, tuple(types))
    if not found or not (n := math.prod(found.batch)):
        return None
    case, batches, batch, results = found
    whole, placed = [], []  # `None` places an array that must be copied, a block at a time
    for array, own, kind in zip(arrays, batches, case.inputs, strict=True):
        is_shared = batch and not own
        whole.append(
            array if is_shared or own == batch else np.broadcast_to(array, batch + kind.shape)
        )
        placed.append(lanes.Placed.shared(array) if is_shared else _in_place(whole[-1], batch))
    layouts: list[lanes.Layout] = [own.layout if own else "packed" for own in placed]
    layouts.extend("packed" for _ in case.outputs)
    if not (kernel := case.kernel(tuple(layouts), n)):
        return None

    outputs = [np.empty((n, *own.shape), own.dtype) for own in case.outputs]

    def score(start: int, stop: int, index: Index = ()) -> None:
        parts = [
            own.cut(start, stop)
            if own
            else lanes.Placed(np.ascontiguousarray(array[index]), "packed")
            for own, array in zip(placed, whole, strict=True)
        ]
        lanes.call(kernel, parts, [out[start:stop] for out in outputs])

    chunks = -(-n // (kernel.chunk * THREADS * _JOBS_PER_THREAD))
    step = kernel.chunk * min(max(chunks, _FEWEST_CHUNKS), _MOST_CHUNKS)
    _ = kernel.loaded  # now, or each thread would compile it
    if not all(placed):
        copied = sum(a.nbytes for a, own in zip(whole, placed, strict=True) if not own) // n
        most = min(step, max(kernel.lanes, _COPIED_BYTES // copied))
        _share_out(score, list(_boxes(batch, most)))
    elif n > step:
        _share_out(score, [(start, min(start + step, n)) for start in range(0, n, step)])
    else:
        lanes.call(kernel, placed, outputs)
    return results.unflatten([out.reshape(batch + out.shape[1:]) for out in outputs])


def _in_place(array: np.ndarray, batch: Shape) -> lanes.Placed | None:
    if len(batch) != 1:
        if not flattens(array, len(batch)):
            return None
        array = array.reshape(math.prod(batch), *array.shape[len(batch) :])
    return lanes.Placed.of_cases(array)


def _boxes(batch: Shape, most: int) -> Iterator[tuple[int, int, Index]]:
    """Parts of the batch: their first case and their end in C order, and their index."""
    start = 0
    for index, shape in blocks(batch, most, []) if batch else [((), ())]:
        yield start, start + math.prod(shape), index
        start += math.prod(shape)


def _share_out(work: Callable[..., None], jobs: Sequence[tuple[Any, ...]]) -> None:
    remaining = iter(jobs)

    def take_jobs() -> None:
        try:
            for job in remaining:
                work(*job)
        finally:
            collections.deque(remaining, maxlen=0)  # so an interrupt stops the other threads too

    in_threads(take_jobs, min(THREADS, len(jobs)))
