"""Scoring NumPy data that the lane compiler leaves to XLA.

It goes in chunks that stay in the cache, padded to a power of two so that few lengths compile.
"""

import math
import threading
from typing import Any

import jax
import numpy as np

from ..forecasts import Shape, shape_of
from ..kernels import in_threads
from ..numerics import aligned_empty
from ._formula import Inputs, Program
from ._one_case import LARGEST_REPEATED
from ._slabs import Slab, extent, own_part, slabs
from ._traced import run

_LEAST_BYTES, _WORTH_A_THREAD, _MOST_BYTES = 8 << 10, 256 << 10, 4 << 20


def score_in_chunks(program: Program, inputs: Inputs, batch: Shape) -> Any:
    option_arrays, arguments, where = inputs
    leaves, structure = jax.tree.flatten((arguments, where))
    # A view has a new identity, so JAX remembers no float32 conversion of it.
    leaves = [leaf.view() if type(leaf) is np.ndarray else leaf for leaf in leaves]
    if (n := math.prod(batch)) <= 1:
        return jax.tree.map(np.array, run(program, option_arrays, *structure.unflatten(leaves)))
    batches = program.formula.leaf_batches(inputs)[len(option_arrays) :]

    # Where a large forecast meets many outcomes, a chunk is `[forecasts, outcomes of each]`, so
    # that the formula can prepare each forecast once.
    forecast = (1,) * (len(batch) - len(batches[0])) + batches[0]
    is_large = math.prod(shape_of(leaves[0])[len(batches[0]) :]) > LARGEST_REPEATED
    varying = [i for i, size in enumerate(batch) if forecast[i] == size]
    repeating = [i for i in range(len(batch)) if i not in varying]
    is_grouped = is_large and repeating and math.prod(forecast) > 1
    groups = [varying, repeating] if is_grouped else [list(range(len(batch)))]
    order = [axis for group in groups for axis in group]

    case_bytes = sum(
        leaf.nbytes / n if is_grouped else leaf.nbytes / math.prod(own)
        for leaf, own in zip(leaves, batches, strict=True)
        if math.prod(own) > 1
    )
    # Several chunks occupy the threads, and waste less on padding. Each costs a call.
    share = max(n / 16, _WORTH_A_THREAD / case_bytes)
    rows = _power_of_two(min(_MOST_BYTES / case_bytes, share, max(n, _LEAST_BYTES / case_bytes)))
    jobs = slabs(batch, rows, order)

    def lengths(box: Shape) -> list[int]:
        return [math.prod(box[axis] for axis in group) for group in groups]

    padded = list(map(_power_of_two, lengths(extent(jobs[0])))) if is_grouped else [rows]

    def chunk(leaf: Any, own: Shape, slab: Slab) -> Any:
        event = shape_of(leaf)[len(own) :]
        if math.prod(own) == 1:
            return leaf.reshape((1,) * len(groups) + event) if own else leaf
        part = leaf[own_part(slab, own)][(None,) * (len(batch) - len(own))]
        is_whole = not is_grouped or own != batches[0]
        box = extent(slab) if is_whole else part.shape[: len(batch)]
        copy = aligned_empty((*(padded if is_whole else [padded[0], 1]), *event), leaf.dtype)
        _in_box(copy, lengths(box), box, order)[...] = part
        # The padding is as valid as the data, so that loops end and `jax.debug_nans` is quiet.
        for axis, length in reversed(list(enumerate(lengths(box)))):
            copy.swapaxes(0, axis)[length:] = copy.swapaxes(0, axis)[0]
        return copy

    device = jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]
    lock, results = threading.Lock(), []

    def widened(scores: np.ndarray) -> np.ndarray:
        return np.empty(batch + scores.shape[len(groups) :], scores.dtype)

    def score(slab: Slab) -> None:
        chunks = [chunk(leaf, own, slab) for leaf, own in zip(leaves, batches, strict=True)]
        with jax.enable_x64(True), jax.default_device(device):  # each is local to a thread
            scores = jax.device_get(run(program, option_arrays, *structure.unflatten(chunks)))
        with lock:
            if not results:
                results.append(jax.tree.map(widened, scores))
        for out, part in zip(*map(jax.tree.leaves, (results, scores)), strict=True):
            out[slab] = _in_box(part, lengths(extent(slab)), extent(slab), order)

    in_threads(score, jobs)
    return results[0]


def _in_box(chunk: np.ndarray, lengths: list[int], box: Shape, order: list[int]) -> np.ndarray:
    """A view of a chunk's cases without the padding, with the batch's own axes."""
    cases, event = chunk[tuple(map(slice, lengths))], chunk.shape[len(lengths) :]
    split = cases.reshape(*(box[axis] for axis in order), *event, copy=False)
    return np.moveaxis(split, range(len(order)), order)


def _power_of_two(at_least: float) -> int:
    return 1 << max(int(at_least) - 1, 0).bit_length()
