"""The CPU's threads, from Python."""

import collections
import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.lru_cache(maxsize=1)
def _pool(_process: int) -> ThreadPoolExecutor:
    """Keyed on the process, because threads do not survive a fork."""
    return ThreadPoolExecutor(THREADS + 1)


def in_threads[Job](work: Callable[[Job], None], jobs: Sequence[Job]) -> None:
    """Do the jobs, in this thread and on the other cores."""
    remaining = iter(jobs)

    def take_jobs() -> None:
        try:
            for job in remaining:
                work(job)
        finally:
            collections.deque(remaining, maxlen=0)  # so an error or an interrupt stops the others

    others = [_pool(os.getpid()).submit(take_jobs) for _ in range(min(THREADS, len(jobs)) - 1)]
    try:
        take_jobs()
    finally:
        # No job is left by now. Waiting for a helper that has no thread yet could deadlock.
        started = [other for other in others if not other.cancel()]
    for other in started:
        other.result()
