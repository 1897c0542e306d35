"""The CPU's threads: using them from Python, and keeping XLA's use of them fast."""

import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ._placement import is_likely_for_cpu

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.lru_cache(maxsize=1)
def _pool(_process: int) -> ThreadPoolExecutor:
    """Keyed on the process, because threads do not survive a fork."""
    return ThreadPoolExecutor(THREADS + 1)


def in_threads(work: Callable[[], None], count: int) -> None:
    """Run `work`, which takes jobs from a shared queue, in this thread and up to `count` in all."""
    others = [_pool(os.getpid()).submit(work) for _ in range(count - 1)]
    try:
        work()
    finally:
        # The queue is empty by now. Waiting for a helper that has no thread yet could deadlock.
        started = [other for other in others if not other.cancel()]
    for other in started:
        other.result()


def in_even_parts(head: Callable[..., Any], tail: Callable[..., Any], *trees: Any) -> Any:
    """Give `head` a number of rows that divides among the threads, and `tail` the few left over.

    Otherwise XLA puts a bounds check in its loop, which stops vectorisation and costs a factor of 5
    to 10. Scalars in the trees are passed whole.
    """
    n = max(len(leaf) for leaf in jax.tree.leaves(trees) if leaf.ndim)
    cut = n - n % math.lcm(THREADS, 4)  # XLA gives mid-sized work to fewer threads than it has
    if n < 256 or cut in (0, n):
        return head(*trees)
    leaves, structure = jax.tree.flatten(trees)
    halves = [_split(leaf, cut) if leaf.ndim else (leaf, leaf) for leaf in leaves]
    heads, tails = map(structure.unflatten, zip(*halves, strict=True))
    parts = jax.lax.optimization_barrier([head(*heads), tail(*tails)])
    return jax.tree.map(lambda *both: jnp.concatenate(both), *parts)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _split(array: Array, cut: int) -> tuple[Array, Array]:
    return array[:cut], array[cut:]


@_split.defjvp
def _split_jvp(cut: int, primals: tuple[Array], tangents: tuple[Array]) -> Any:
    """So a gradient is joined from finished parts too, where slices would pad and add them."""
    parts = jax.lax.split(*tangents, (cut, len(*primals) - cut))
    return _split(*primals, cut), tuple(jax.lax.optimization_barrier(parts))


def vectorised(function: Callable[..., Any], *trees: Any) -> Any:
    """Call a function that treats each row alone, in even parts if it gains from that."""
    shapes = {leaf.shape for leaf in jax.tree.leaves(trees)} - {()}
    lengths = {shape[:1] for shape in shapes}
    if not is_likely_for_cpu() or len(lengths) != 1 or not lengths <= shapes:
        return function(*trees)
    ((n,),) = lengths
    # Slicing would move data between devices, were the batch to be sharded.
    is_long_and_whole = isinstance(n, int) and n >= 1 << 15 and math.gcd(n, jax.device_count()) == 1
    return in_even_parts(function, function, *trees) if is_long_and_whole else function(*trees)
