"""Scoring NumPy data: in chunks that stay in cache, padded to a few lengths that compile once."""

import collections
import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from ..forecasts import Data, shape_of
from ..kernels import THREADS, in_threads
from ..numerics import fresh_view
from ._formula import Program
from ._traced import Arguments, run
from ._violations import raise_if_invalid

Shape = tuple[int, ...]
Index = tuple[int | slice, ...]

_CHUNK_BYTES = 8 << 20
_SMALLEST_CHUNK_BYTES = 8 << 10

_WORTH_A_THREAD = {False: 1 << 20, True: 1 << 17}  # bytes, by whether the formulas are long
_MOST_THREADS = 8  # these saturate the memory bus; XLA has its own for the arithmetic
_ALIGNMENT = 64  # JAX copies an array that starts anywhere else


# Kept between calls, because first touching fresh pages takes longer than scoring them.
_spare_memory: collections.deque[np.ndarray] = collections.deque(maxlen=_MOST_THREADS)


def run_on_host(
    program: Program, option_arrays: list[Data], arguments: Arguments, where: Any, batch: Shape
) -> Any:
    """`run` for host data: NumPy out, and a `ValueError` for invalid input."""
    trees = (*arguments, where)
    shapes = (*program.formula.batch_shapes(arguments), shape_of(where))
    leaves, structure = jax.tree.flatten(trees)
    leaves = list(map(fresh_view, leaves))
    events = [
        _event_shape(leaf, shape, batch)
        for tree, shape in zip(trees, shapes, strict=True)
        for leaf in jax.tree.leaves(tree)
    ]

    def score(chunk: list[Data]) -> Any:
        *chunk_arguments, chunk_where = structure.unflatten(chunk)
        return run(program, option_arrays, tuple(chunk_arguments), chunk_where)

    # x64 keeps float64 and int64 whole. It is local to this thread, and leaves float32 alone.
    with jax.enable_x64(True):
        if math.prod(batch) <= 1:
            result = jax.tree.map(np.array, score(leaves))
        else:
            is_long = bool(program.formula.accepts) and arguments[0].has_long_formulas
            result = _in_chunks(score, leaves, events, batch, _WORTH_A_THREAD[is_long])
        # Invalid data gives NaN, so a result without one needs no second look at the data.
        for scores in jax.tree.leaves(result):
            if scores.size and math.isnan(scores.min()):
                raise_if_invalid(program, option_arrays, arguments, scores, batch)
    return jax.tree.map(lambda scores: scores[()], result) if not batch else result


def _event_shape(leaf: Data, own_batch: Shape, batch: Shape) -> Shape | None:
    """`None` for a leaf that all cases share, which is passed whole."""
    return None if not own_batch and batch else shape_of(leaf)[len(own_batch) :]


def _in_chunks(
    score: Callable[[list[Data]], Any],
    leaves: list[Data],
    events: list[Shape | None],
    batch: Shape,
    least_bytes: int,
) -> Any:
    batched = [(i, event) for i, event in enumerate(events) if event is not None]
    row_bytes = sum(leaves[i].itemsize * math.prod(event) for i, event in batched)
    n = math.prod(batch)
    # Several chunks occupy the threads, and waste less on padding. Each costs a call.
    share = max(n // 8, least_bytes // row_bytes)
    at_once = max(n, _SMALLEST_CHUNK_BYTES // row_bytes)
    rows = _power_of_two(min(_CHUNK_BYTES // 2 // row_bytes, share, at_once))

    layouts = {i: ((rows, *event), leaves[i].dtype) for i, event in batched}

    def score_block(buffers: dict[int, np.ndarray], sources: Any, shape: Shape) -> Any:
        count = math.prod(shape)
        for i, event in batched:
            buffers[i][:count].reshape(shape + event)[...] = sources[i]
            buffers[i][count:] = buffers[i][0]  # padding as valid as the data, for `jax.debug_nans`
        scores = score([buffers.get(i, leaf) for i, leaf in enumerate(leaves)])
        return jax.tree.map(lambda s: np.asarray(s)[:count].reshape(shape + s.shape[1:]), scores)

    if n <= rows:
        with _borrowed(layouts) as buffers:
            return jax.tree.map(np.array, score_block(buffers, leaves, batch))

    whole = {i: np.broadcast_to(leaves[i], batch + event) for i, event in batched}
    blocks = iter(list(_blocks(batch, rows)))
    device = jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]
    lock, result = threading.Lock(), []

    def work() -> None:
        with jax.enable_x64(True), jax.default_device(device), _borrowed(layouts) as buffers:
            for index, shape in blocks:
                scores = score_block(buffers, {i: a[index] for i, a in whole.items()}, shape)
                with lock:
                    if not result:
                        result.append(
                            jax.tree.map(functools.partial(_widened, shape, batch), scores)
                        )
                for out, part in zip(*map(jax.tree.leaves, (result, scores)), strict=True):
                    out[index] = part

    # One thread more than the cores keeps them busy while another waits for its result.
    in_threads(work, min(THREADS + 1, _MOST_THREADS, -(-n // rows)))
    return result[0]


def _widened(shape: Shape, batch: Shape, scores: np.ndarray) -> np.ndarray:
    return np.empty(batch + scores.shape[len(shape) :], scores.dtype)


def _blocks(batch: Shape, rows: int) -> Iterator[tuple[Index, Shape]]:
    """Cut the batch into blocks of at most `rows` cases. A flat reshape could copy it all."""
    axis = next(i for i in range(len(batch)) if math.prod(batch[i + 1 :]) <= rows)
    inner = batch[axis + 1 :]
    step = rows // math.prod(inner)
    for outer in np.ndindex(batch[:axis]):
        for first in range(0, batch[axis], step):
            yield (*outer, slice(first, first + step)), (min(step, batch[axis] - first), *inner)


def _power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()


@contextlib.contextmanager
def _borrowed(layouts: dict[int, tuple[Shape, np.dtype]]) -> Iterator[dict[int, np.ndarray]]:
    """Aligned buffers of the given shapes and dtypes."""
    sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in layouts.values()]
    needed = sum(sizes) + _ALIGNMENT * len(sizes)
    usual = _CHUNK_BYTES + 4096
    try:
        memory = _spare_memory.pop() if needed <= usual else np.empty(needed, np.uint8)
    except IndexError:
        memory = np.empty(usual, np.uint8)
    buffers, address, end = {}, memory.ctypes.data, 0
    for (i, (shape, dtype)), size in zip(layouts.items(), sizes, strict=True):
        start = end + -(address + end) % _ALIGNMENT
        buffers[i], end = np.ndarray(shape, dtype, memory.data, start), start + size
    yield buffers
    if len(memory) == usual:
        _spare_memory.append(memory)
