"""The one pool of threads."""

import collections
import contextlib
import functools
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_WAITING = 8  # further threads, for jobs that wait on a file or a device


@functools.lru_cache(maxsize=1)
def _pool(_process: int) -> ThreadPoolExecutor:
    """Keyed on the process, because threads do not survive a fork."""
    return ThreadPoolExecutor(THREADS + _WAITING)


class _Task[Result]:
    """Work for the pool. Jobs start tasks too, so waiting for a free thread could deadlock."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work, self._future = work, Future[Result]()
        # A pool takes no work once the main thread has ended. Then `result` does it.
        with contextlib.suppress(RuntimeError):
            self._future = _pool(os.getpid()).submit(work)

    def result(self) -> Result:
        return self._work() if self._future.cancel() else self._future.result()

    def stop(self) -> None:
        if not self._future.cancel():
            wait([self._future])


def in_threads[Job](work: Callable[[Job], None], jobs: Sequence[Job]) -> None:
    """Do the jobs, in any order, in this thread and on the other cores."""
    remaining = iter(jobs)

    def take_jobs() -> None:
        try:
            for job in remaining:
                work(job)
        finally:
            collections.deque(remaining, maxlen=0)  # so an error or an interrupt stops the others

    others = [_Task(take_jobs) for _ in range(min(THREADS, len(jobs)) - 1)]
    take_jobs()
    for other in others:
        other.result()


def in_parallel[Job, Result](
    work: Callable[[Job], Result], jobs: Iterable[Job], at_once: int
) -> Generator[Result]:
    """The results in order. Once it is closed, no job is running."""
    if at_once <= 1:
        for job in jobs:  # `map` would take a job's `StopIteration` for the end of the jobs
            yield work(job)
        return
    recent: collections.deque[_Task[Result]] = collections.deque(maxlen=at_once)

    def submit(job: Job) -> _Task[Result]:
        recent.append(_Task(functools.partial(work, job)))
        return recent[-1]

    try:
        yield from in_order(submit, jobs, at_once)
    finally:
        for task in recent:
            task.stop()


def in_order(submit: Callable[[Any], Any], jobs: Iterable[Any], ahead: int) -> Iterator[Any]:
    """The results of the futures that `submit` makes, of which at most `ahead` exist at a time.

    The fixed order makes sums reproducible, and the first error the one that is raised.
    """
    running = collections.deque()
    for job in jobs:
        running.append(submit(job))
        if len(running) >= ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
