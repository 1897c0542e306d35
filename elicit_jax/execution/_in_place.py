"""Scoring NumPy data where it lies, with the lane compiler."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from ..forecasts import Shape
from ..kernels import THREADS, in_threads, lanes, on_cpu
from ._formula import Inputs, Program
from ._one_case import OneCase, one_case, types_of
from ._slabs import Slab, extent, slabs

_JOBS_PER_THREAD = 3  # a few, in case one thread is slower
# Of a kernel's chunks in one job: enough to pay for a call from Python, and few enough that an
# interrupt is heeded at once.
_FEWEST_CHUNKS, _MOST_CHUNKS = 8, 512
_COPIED_BYTES = 1 << 20  # of a slab that cannot be read in place, so that it stays in the cache


class _Plan(NamedTuple):
    found: OneCase
    kernel: lanes.Kernel
    whole: list[np.ndarray]
    placed: list[Any]
    most: int
    """The cases in one job."""


def _plan(program: Program, inputs: Inputs) -> _Plan | None:
    if not lanes.is_available():
        return None
    leaves, structure = jax.tree.flatten(inputs)
    arrays = list(map(np.asarray, leaves))
    found = one_case(program, inputs, structure, types_of(leaves))
    if not found or not (n := math.prod(found.batch)):
        return None
    whole, placed = _placed(found, arrays)
    layouts: list[lanes.Layout] = [own.layout if own else "packed" for own in placed]
    layouts.extend("packed" for _ in found.case.outputs)
    if not (kernel := found.case.kernel(tuple(layouts), n)):
        return None
    chunks = -(-n // (kernel.chunk * THREADS * _JOBS_PER_THREAD))
    most = kernel.chunk * min(max(chunks, _FEWEST_CHUNKS), _MOST_CHUNKS)
    return _Plan(found, kernel, whole, placed, most)


def direct_call(
    program: Program, inputs: Inputs, arrays: list[np.ndarray]
) -> Callable[[list[np.ndarray]], Any] | None:
    """For a call that is one job: from arrays laid out as its leaves, results and their tree."""
    if program.formula.narrowed(inputs[1])[0] is not inputs[1][0]:
        return None
    with on_cpu():
        plan = _plan(program, inputs)
    if not (plan and all(plan.placed) and math.prod(plan.found.batch) <= plan.most):
        return None
    for own, array in zip(plan.placed, arrays, strict=True):
        if array.size > 1 and own.array.ctypes.data != array.ctypes.data:  # it needs a copy
            return None
    kernel, found, strides = plan.kernel, plan.found, [own.stride for own in plan.placed]
    types = [(found.batch + own.shape, own.dtype) for own in found.case.outputs]
    n, structure = math.prod(found.batch), found.results

    def call(arrays: list[np.ndarray]) -> tuple[list[Any], Any]:
        outputs = list(itertools.starmap(np.empty, types))
        lanes.call(kernel, arrays, strides, outputs, n)
        return outputs if found.batch else [out[()] for out in outputs], structure

    return call


def score_in_place(program: Program, inputs: Inputs) -> Any:
    """The scores, or `None` if they are left to XLA."""
    if not (plan := _plan(program, inputs)):
        return None
    found, kernel, whole, placed, most = plan
    n = math.prod(batch := found.batch)
    outputs = [np.empty((n, *own.shape), own.dtype) for own in found.case.outputs]
    shape = (n,) if all(placed) else batch

    def score(slab: Slab) -> None:
        start = int(np.ravel_multi_index([cut.start for cut in slab], shape))
        stop = start + math.prod(extent(slab))
        parts = [
            own.cut(start, stop) if own else lanes.Placed(np.ascontiguousarray(a[slab]), "packed")
            for own, a in zip(placed, whole, strict=True)
        ]
        arrays, _, strides = zip(*parts, strict=True)
        lanes.call(kernel, arrays, strides, [out[start:stop] for out in outputs], stop - start)

    if copied := sum(a.nbytes for a, own in zip(whole, placed, strict=True) if not own) / n:
        most = min(most, max(kernel.lanes, int(_COPIED_BYTES / copied)))
    _ = kernel.loaded  # now, or each thread would compile it
    in_threads(score, slabs(shape, most))
    return found.results.unflatten([out.reshape(batch + out.shape[1:]) for out in outputs])


def _placed(found: OneCase, arrays: list[np.ndarray]) -> tuple[list[np.ndarray], list[Any]]:
    """Each array broadcast to the batch, and as the kernel reads it: `None` if it needs copying."""
    whole, placed, batch = [], [], found.batch
    for array, is_shared, own in zip(arrays, found.shared, found.case.inputs, strict=True):
        if is_shared:
            placed.append(lanes.Placed.shared(array))
        else:
            if array.shape != batch + own.shape:
                array = np.broadcast_to(array, batch + own.shape)
            placed.append(_with_one_batch_axis(array, batch))
        whole.append(array)
    return whole, placed


def _with_one_batch_axis(array: np.ndarray, batch: Shape) -> lanes.Placed | None:
    if len(batch) != 1:
        axes = [own for own in zip(batch, array.strides, strict=False) if own[0] > 1]
        if any(outer != size * inner for (_, outer), (size, inner) in itertools.pairwise(axes)):
            return None
        array = array.reshape(math.prod(batch), *array.shape[len(batch) :])
    return lanes.Placed.of_cases(array)
