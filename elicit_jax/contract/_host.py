"""Scoring NumPy data.

What the lane compiler leaves to XLA goes in chunks that stay in cache, padded to a few lengths that
compile once.
"""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..forecasts import Data, Shape, shape_of
from ..kernels import THREADS, in_threads, on_cpu
from ._chunks import (
    CHUNK_BYTES,
    MOST_THREADS,
    Index,
    Source,
    blocks,
    borrowed_buffers,
    fill,
    flattens,
)
from ._formula import Arguments, Program
from ._in_place import score_in_place
from ._traced import run
from ._violations import raise_if_invalid

_SMALLEST_CHUNK_BYTES = 8 << 10
_WORTH_A_THREAD = {False: 1 << 20, True: 1 << 17}  # bytes, by whether the formulas are long


def run_on_host(
    program: Program, option_arrays: list[Data], arguments: Arguments, where: Any, batch: Shape
) -> Any:
    """`run` for host data: NumPy out, and a `ValueError` for invalid input."""
    with on_cpu():
        result = score_in_place(program, option_arrays, arguments, where)
        if result is None:
            result = _by_xla(program, option_arrays, arguments, where, batch)
        # Invalid data gives NaN, so a result without one needs no second look at the data.
        for scores in jax.tree.leaves(result):
            if scores.size and math.isnan(scores.min()):
                raise_if_invalid(program, option_arrays, arguments, scores, batch)
    return result if batch else jax.tree.map(lambda scores: scores[()], result)


def _by_xla(
    program: Program, option_arrays: list[Data], arguments: Arguments, where: Any, batch: Shape
) -> Any:
    trees = (*arguments, where)
    shapes = (*program.formula.batch_shapes(arguments), shape_of(where))
    leaves, structure = jax.tree.flatten(trees)
    # A view has a new identity, so JAX remembers no float32 conversion of it. No copy is needed,
    # because the results are read before the call returns.
    leaves = [leaf.view() if type(leaf) is np.ndarray else leaf for leaf in leaves]
    # `None` for a leaf that all cases share, which is passed whole.
    events = [
        shape_of(leaf)[len(shape) :] if shape else None
        for tree, shape in zip(trees, shapes, strict=True)
        for leaf in jax.tree.leaves(tree)
    ]

    score = functools.partial(_run_on_leaves, program, structure, option_arrays)
    if math.prod(batch) <= 1:
        return jax.tree.map(np.array, score(leaves))
    is_long = bool(program.formula.accepts) and arguments[0].has_long_formulas
    return _in_chunks(score, leaves, events, batch, _WORTH_A_THREAD[is_long])


@functools.partial(jax.jit, static_argnums=(0, 1, 4, 5, 6))
def _run_on_leaves(
    program: Program,
    structure: Any,
    option_arrays: list[Data],
    leaves: list[Data],
    transposed: tuple[int, ...] = (),
    repeated: tuple[int, ...] = (),
    rows: int = 0,
) -> Any:
    """The leaves in `repeated` hold one case, which stands for all the rows."""
    leaves = [leaf[:, :rows].T if i in transposed else leaf for i, leaf in enumerate(leaves)]
    for i in repeated:
        leaves[i] = jnp.broadcast_to(leaves[i], (rows, *leaves[i].shape))
    *arguments, where = structure.unflatten(leaves)
    return run(program, option_arrays, tuple(arguments), where)


def _in_chunks(
    score: Callable[..., Any],
    leaves: list[Data],
    events: list[Shape | None],
    batch: Shape,
    least_bytes: int,
) -> Any:
    batched = {i: event for i, event in enumerate(events) if event is not None}
    row_bytes = sum(leaves[i].itemsize * math.prod(event) for i, event in batched.items())
    n = math.prod(batch)
    # Several chunks occupy the threads, and waste less on padding. Each costs a call.
    share = max(n // 16, least_bytes // row_bytes)
    at_once = max(n, _SMALLEST_CHUNK_BYTES // row_bytes)
    rows = _power_of_two(min(CHUNK_BYTES // 2 // row_bytes, share, at_once))
    if n <= rows:
        padded = {i: _padded(leaves[i], batch, event, rows) for i, event in batched.items()}
        chunk = [padded.get(i, leaf) for i, leaf in enumerate(leaves)]
        return jax.tree.map(np.array, _cut(score(chunk), batch))

    whole = {i: np.broadcast_to(leaves[i], batch + event) for i, event in batched.items()}
    flat = batch if any(not flattens(a, len(batch)) for a in whole.values()) else (n,)
    repeated = tuple(i for i, array in whole.items() if not any(array.strides[: len(batch)]))
    leaves = [whole[i][(0,) * len(batch)] if i in repeated else a for i, a in enumerate(leaves)]
    sources = {
        i: Source(whole[i].reshape(flat + event), event, rows)
        for i, event in batched.items()
        if i not in repeated
    }
    transposed = tuple(i for i, source in sources.items() if source.is_transposed)
    remaining = iter(list(blocks(flat, rows, [source.array for source in sources.values()])))
    device = jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]
    lock, results = threading.Lock(), []

    def score_block(buffers: dict[int, np.ndarray], index: Index, shape: Shape) -> None:
        chunk = [
            sources[i].chunk(index, shape, buffers[i]) if i in sources else leaf
            for i, leaf in enumerate(leaves)
        ]
        scores = _cut(score(chunk, transposed, repeated, rows), shape)
        with lock:
            if not results:
                results.append(jax.tree.map(functools.partial(_widened, shape, flat), scores))
        for out, part in zip(*map(jax.tree.leaves, (results, scores)), strict=True):
            out[index] = part

    def work() -> None:
        with jax.enable_x64(True), jax.default_device(device), borrowed_buffers(sources) as buffers:
            for block in remaining:
                score_block(buffers, *block)

    # One thread more than the cores keeps them busy while another waits for its result.
    in_threads(work, min(THREADS + 1, MOST_THREADS, -(-n // rows)))
    return jax.tree.map(lambda out: out.reshape(batch + out.shape[len(flat) :]), results[0])


def _padded(leaf: np.ndarray, batch: Shape, event: Shape, rows: int) -> np.ndarray:
    chunk = np.empty((rows, *event), leaf.dtype)
    fill(chunk, leaf, batch)
    return chunk


def _cut(scores: Any, shape: Shape) -> Any:
    count = math.prod(shape)
    return jax.tree.map(lambda s: np.asarray(s)[:count].reshape(shape + s.shape[1:]), scores)


def _widened(shape: Shape, batch: Shape, scores: np.ndarray) -> np.ndarray:
    return np.empty(batch + scores.shape[len(shape) :], scores.dtype)


def _power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()
