"""Where the blocks run: on this machine's threads, or on a Dask cluster."""

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..._extras import needs_extra
from ...kernels import THREADS, in_order, in_parallel

Runner = Callable[[Iterable[Callable[[], Any]]], Iterator[Any]]

_MOST_THREADS = 8  # each holds a block, and scoring one uses all the cores
_PATIENCE_SECONDS = 30


@contextlib.contextmanager
def workers(scheduler: str | None) -> Iterator[Runner]:
    """A function from jobs to their results, in order."""
    if scheduler is None:
        with contextlib.ExitStack() as stack:
            at_once = min(THREADS + 1, _MOST_THREADS)
            yield lambda jobs: stack.enter_context(
                contextlib.closing(in_parallel(operator.call, jobs, at_once))
            )
        return

    with needs_extra("xarray"):
        import distributed
        from distributed.comm.core import CommClosedError

    def run(jobs: Iterable[Callable[[], Any]]) -> Iterator[Any]:
        # If a worker is lost, the scheduler gives its jobs to the others.
        ahead = 4 * max(sum(client.nthreads().values()), 1)  # pyright: ignore
        return in_order(lambda job: client.submit(job, pure=False), jobs, ahead)

    try:
        client = distributed.Client(scheduler, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
            yield run
        except (
            TimeoutError,
            CommClosedError,
            distributed.KilledWorker,
            distributed.CancelledError,
        ) as error:
            raise ValueError(f"The cluster at {scheduler} did not finish: {error}") from None
