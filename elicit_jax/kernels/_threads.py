"""The CPU's threads, from Python."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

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
