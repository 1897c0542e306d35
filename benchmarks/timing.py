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


@dataclasses.dataclass(frozen=True)
class Timing:
    result: Any
    first_ms: float
    best_ms: float
    peak_mb: float | None


def timed(call: Callable[..., Any], *arguments: Any) -> Timing:
    """The first call, which compiles, and the fastest of those that fit the time allowed."""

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
    if jax.default_backend() != "cpu" and hasattr(call, "lower"):
        peak = _on_device_mb(call, arguments)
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


def _on_device_mb(jitted: Any, arguments: tuple[Any, ...]) -> float:
    planned = jitted.lower(*arguments).compile().memory_analysis()
    return (planned.temp_size_in_bytes + planned.output_size_in_bytes) / 1e6
