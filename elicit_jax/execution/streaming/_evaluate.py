"""Streaming host arrays through a score, a slab at a time on each device."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from ...forecasts import Data, Shape, check_cases, common_batch_shape, shape_of
from ...kernels import host_devices, in_parallel
from .._call import as_mask
from .._slabs import Slab, slabs
from ._cases import Argument, Score, as_cases, unread
from ._means import Sums, Totals, sums_of
from ._part import Part
from ._progress import progress_bar
from ._results import Results, check_out

_WORKING_BYTES = 32  # for each case: its score, and the float64 terms of a mean
# Shared by the threads. Smaller slabs map each huge page of a members-first file several times.
_ALL_SLABS_BYTES = 256 << 20


def evaluate(
    score: Score,
    forecast: Any,
    outcome: Data,
    *,
    mean: bool = False,
    weights: Data | None = None,
    groups: Data | None = None,
    where: Data | None = None,
    out: Any = None,
    chunk_size: int | None = None,
    progress: bool = True,
    devices: Sequence[Any] | None = None,
    across_processes: bool = True,
) -> Any:
    """`score(forecast, outcome)` for NumPy arrays and memory maps of any size, or its mean.

    The cases go through the devices in chunks, and the next chunk is read meanwhile.

    **Arguments:**

    - `score`: any function of a forecast and an outcome that treats each case alone. Give it
      options with `functools.partial`.
    - `forecast`: a forecast, a property's report, or a bare array with the cases on its first axes.
    - `mean`: return `Σ w s / Σ w`, summed in float64. `weights` and `groups` each imply it.
    - `weights`: non-negative and finite. They, `groups` and `where` broadcast against the batch.
    - `groups`: whole numbers from 0. Entry `g` of the result is the mean of group `g`.
    - `where`: cases to score. The others are 0, or do not count in a mean, and may be invalid.
    - `out`: an array for the score of each case, such as a memory map. A tuple of them if the
      score returns one.
    - `chunk_size`: the most cases in a chunk. By default they fill up to 128 MB.
    - `progress`: whether work that takes over two seconds shows a bar, if stderr is a terminal.
    - `devices`: where to score, such as `jax.local_devices()`. By default the CPU, or
      `jax.default_device` if one is set.
    - `across_processes`: under `jax.distributed`, whether means cover the cases that all the
      processes pass. Each process must then make the call.

    **Returns:** what the score would, `[*batch, ...]`; or float64 means, `[...]` or
    `[groups, ...]`. A NaN score gives a NaN mean unless it is masked or has weight 0. So does an
    empty group.
    """
    wants_means = mean or weights is not None or groups is not None
    is_shared = wants_means and across_processes and jax.process_count() > 1
    totals = Totals()
    with _joined(totals) if is_shared else contextlib.nullcontext():
        score, first, second = as_cases(score, forecast, outcome)
        events = [len(shape_of(own.tree)) - len(own.batch) for own in (first, second)]
        check_cases(forecast, outcome, events, weights=weights, groups=groups, where=where)
        whole = {"forecast": first, "outcome": second, **_per_case(weights, groups, where)}
        batch = common_batch_shape({name: own.batch for name, own in whole.items()})
        check_out(out)
        results = Results(batch, out) if out is not None or not wants_means else None

        def work(slab: Slab) -> tuple[Any, Sums | None]:
            with Part(whole, slab) as part:
                scores = part.scores(score)
                if results is not None:
                    results.write(part, scores)
                like = jax.tree.map(lambda s: np.empty(s.shape[len(part.shape) :]), scores)
                return like, sums_of(part, scores) if wants_means else None

        devices, like = list(devices or host_devices()), None
        jobs = slabs(batch, _slab_size(whole, chunk_size, len(devices)), _axis_order(whole, batch))
        parts = _on_devices(work, jobs, devices)
        with progress_bar(len(jobs), progress) as advance, contextlib.closing(parts):
            for like, sums in parts:  # noqa: B007
                if sums is not None:
                    totals.add(sums)
                advance()
    if results is None or wants_means:
        return totals.means(like, groups is not None)
    return (
        out if out is not None else jax.tree.map(lambda a: a if a.ndim else a[()], results.arrays)
    )


@contextlib.contextmanager
def _joined(totals: Totals) -> Iterator[None]:
    try:
        yield
    except Exception:
        totals.join_processes(has_failed=True)  # or the others would wait for ever
        raise
    totals.join_processes(has_failed=False)


def _per_case(weights: Any, groups: Any, where: Any) -> dict[str, Argument]:
    given = {"weights": weights, "groups": groups, "where": where}
    arrays = {name: unread(own, name) for name, own in given.items() if own is not None}
    if where is not None:
        arrays["where"] = as_mask(arrays["where"])
    if groups is not None and (dtype := np.result_type(arrays["groups"])).kind not in "iub":
        raise TypeError(
            f"`groups` must be integers, got {dtype}. "
            "`np.unique(labels, return_inverse=True)` numbers any labels."
        )
    return {name: Argument(own, shape_of(own)) for name, own in arrays.items()}


def _slab_size(whole: dict[str, Argument], chunk_size: int | None, n_devices: int) -> int:
    if chunk_size is not None:
        if not isinstance(chunk_size, int | np.integer) or chunk_size < 1:
            raise ValueError(f"`chunk_size` must be a positive integer, got {chunk_size!r}.")
        return int(chunk_size)
    room = _ALL_SLABS_BYTES // (n_devices + 1)
    fitting = room // (sum(own.case_bytes for own in whole.values()) + _WORKING_BYTES)
    return 1 << max(fitting.bit_length() - 1, 0)  # a power of two needs no padding


def _axis_order(whole: dict[str, Argument], batch: Shape) -> list[int]:
    """The order in which the largest array lies in memory, so that its file is read only once."""
    arrays = [(array, len(own.batch)) for own in whole.values() for array in own.arrays]
    strides = [0] * len(batch)
    if arrays:
        largest, ndim = max(arrays, key=lambda pair: _stored_bytes(pair[0]))
        strides[len(batch) - ndim :] = largest.strides[:ndim]
    return sorted(range(len(batch)), key=lambda axis: -abs(strides[axis]))


def _stored_bytes(array: np.ndarray) -> int:
    return array[tuple(slice(None if stride else 1) for stride in array.strides)].nbytes


def _on_devices(
    work: Callable[[Slab], Any], jobs: list[Slab], devices: list[Any]
) -> Generator[Any]:
    def run(job: tuple[Slab, Any]) -> Any:
        # x64 keeps float64 whole in a function that calls JAX itself.
        with jax.default_device(job[1]), jax.enable_x64(True):
            return work(job[0])

    placed = zip(jobs, itertools.cycle(devices))
    # One thread more than the devices reads, and copies to a device, while they compute.
    return in_parallel(run, placed, min(len(devices) + 1, len(jobs)))
