"""The time and the memory of one call."""

import contextlib
import ctypes
import dataclasses
import platform
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

_SECONDS_PER_TIMING = 0.15
_MOST_CALLS = 1000
_QUEUED_CALLS = 10
_QUEUES = 5

turn: contextlib.AbstractContextManager = contextlib.nullcontext()
"""Held while the GPU is in use. Processes that share one put a lock here."""


@dataclasses.dataclass(frozen=True)
class Timing:
    result: Any
    first_ms: float
    best_ms: float
    peak_mb: float | None


def timed(call: Callable[..., Any], *arguments: Any) -> Timing:
    """The first call, which compiles, and the fastest of those that fit the time allowed."""
    if jax.default_backend() != "cpu" and hasattr(call, "lower"):
        return _timed_on_gpu(call, arguments)

    def once() -> tuple[Any, float]:
        start = time.perf_counter()
        result = call(*arguments)
        if not isinstance(result, np.ndarray):
            jax.block_until_ready(result)
        return result, time.perf_counter() - start

    result, first = once()
    peak, second = _with_peak_mb(lambda: once()[1])
    times = [second]
    # A call of seconds is not repeated: its noise is small beside its length.
    while min(times) < 1 and (len(times) < 3 or sum(times) < _SECONDS_PER_TIMING):
        times.append(once()[1])
        if len(times) == _MOST_CALLS:
            break
    return Timing(result, 1e3 * first, 1e3 * min(times), peak)


def _with_peak_mb(call: Callable[[], float]) -> tuple[float | None, float]:
    """How far the process's resident memory rises, which only Linux tells, and the result."""
    if platform.libc_ver()[0] != "glibc":
        return None, call()
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be used again unseen
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before, result = _peak_resident_mb(), call()
        return _peak_resident_mb() - before, result
    return None, call()


def _peak_resident_mb() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1.024e-3


def _timed_on_gpu(jitted: Any, arguments: tuple[Any, ...]) -> Timing:
    """Calls are queued, as in training. Waiting for each would take longer than many of them do."""

    def queued(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls - 1):
            compiled(*arguments)
        jax.block_until_ready(compiled(*arguments))
        return (time.perf_counter() - start) / calls

    start = time.perf_counter()
    compiled = jitted.lower(*arguments).compile()
    compiling = time.perf_counter() - start
    with turn:
        first, second = queued(1), queued(1)
        calls = min(_QUEUED_CALLS, int(_SECONDS_PER_TIMING / _QUEUES / second))
        best = min(queued(calls) for _ in range(_QUEUES)) if calls else second
        result = jax.block_until_ready(compiled(*arguments))
    planned = compiled.memory_analysis()
    peak = (planned.temp_size_in_bytes + planned.output_size_in_bytes) / 1e6
    return Timing(jax.device_get(result), 1e3 * (compiling + first), 1e3 * best, peak)
