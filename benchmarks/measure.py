"""Timing a workload through each call, or a job, beside its peers, and checking that they agree."""

import dataclasses
import functools
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .jobs import Job
from .peers import Peer
from .results import Row
from .timing import Timing, timed
from .workload import CALLS, Call, Workload

_SMALL_LENGTH = 100
_EVEN = 16  # a length that fills whole vectors
_GPU_LENGTHS = 16  # times those of a CPU


@dataclasses.dataclass(frozen=True)
class Plan:
    seed: int = 0
    scale: float = 1.0
    calls: Sequence[str] = tuple(CALLS)

    def generator(self, name: str) -> np.random.Generator:
        """Its own for each name, so that a row does not depend on which others run."""
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])


def measure_workload(workload: Workload, plan: Plan) -> Iterator[Row]:
    rng, on_cpu = plan.generator(workload.name), jax.default_backend() == "cpu"
    usual = workload.length * plan.scale * (1 if on_cpu else _GPU_LENGTHS)
    lengths = {False: usual, True: min(usual, _SMALL_LENGTH)}
    lengths = {small: max(2, round(n * rng.uniform(0.8, 1.2))) for small, n in lengths.items()}
    odd, even = lengths[False] | 1, lengths[False] // _EVEN * _EVEN
    draw = functools.cache(lambda n: workload.draw(rng, n))

    @functools.cache
    def arrays(n: int, float64: bool, on_host: bool) -> Sequence[Any]:
        host = [_widened(a) if float64 else a for a in draw(n)]
        return host if on_host else jax.block_until_ready(jax.device_put(host))

    @functools.cache
    def floor_ms(float64: bool) -> float:
        return timed(_read, *arrays(odd, float64, False)).best_ms

    @functools.cache
    def of_peer(peer: Peer, call: Call) -> Timing | str:
        function, on_host = _at_its_best(peer, call.interface), call.interface == "numpy"
        found = _attempt(function, arrays(length_of(call), call.float64, on_host))
        if isinstance(found, str) or call.small or not (peer.traced and even and on_cpu):
            return found
        # XLA vectorises some formulas only at an even length. The peer counts at its faster one.
        other = _attempt(function, arrays(even, call.float64, on_host))
        best = found.best_ms if isinstance(other, str) else other.best_ms * odd / even
        return dataclasses.replace(found, best_ms=min(found.best_ms, best))

    def length_of(call: Call) -> int:
        return lengths[True] if call.small else odd

    for name in plan.calls:
        call = CALLS[name]
        if call.interface == "grad" and not workload.differentiable:
            continue
        jax.clear_caches()  # so that each first call compiles
        with jax.enable_x64(call.float64):
            given = arrays(length_of(call), call.float64, call.interface == "numpy")
            ours = timed(_through(call.interface, workload.ours), *given)
            rivals = {
                peer.name: of_peer(peer, call._replace(interface=interface))
                for peer in workload.peers
                if (on_cpu or peer.traced)  # a CPU is no match for a GPU
                and (interface := _peer_interface(workload, peer, call.interface))
            }
            floor = None if call.small else floor_ms(call.float64)
        target = (workload.targets if on_cpu else workload.gpu_targets).get(name)
        row = Row(workload.name, name, _shape(given), floor_ms=floor, target=target)
        yield _raced(row, ours, rivals, _agree)


def measure_job(job: Job, plan: Plan) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        arguments = job.prepare(plan.generator(job.name), Path(folder))
        jax.clear_caches()
        ours = timed(job.ours, *arguments)
        rivals = {name: _attempt(call, arguments) for name, call in job.peers.items()}
        limit = job.limit_seconds and 1e3 * job.limit_seconds
        row = Row(job.name, "call", target=job.target, limit_ms=limit)
        yield _raced(row, ours, rivals, job.agree)


def _attempt(peer: Callable[..., Any], arguments: Sequence[Any]) -> Timing | str:
    """A peer's timing, or why there is none: it may lack a backend, or run out of memory."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return timed(peer, *arguments)
    except Exception as error:
        return type(error).__name__


def _raced(
    row: Row, ours: Timing, rivals: dict[str, Timing | str], agree: Callable[[Any, Any], bool]
) -> Row:
    unusable = {
        name: timing if isinstance(timing, str) else "NaN"
        for name, timing in rivals.items()
        if isinstance(timing, str) or (_has_nan(timing.result) and not _has_nan(ours.result))
    }
    timings = {name: timing for name, timing in rivals.items() if name not in unusable}
    best = min(timings, key=lambda name: timings[name].best_ms, default=None)
    return dataclasses.replace(
        row,
        ms=ours.best_ms,
        first_call_ms=ours.first_ms,
        peak_mb=ours.peak_mb,
        peer=best,
        peer_peak_mb=timings[best].peak_mb if best else None,
        peers_ms={name: timing.best_ms for name, timing in timings.items()},
        unusable=unusable,
        disagreeing=[name for name, t in timings.items() if not agree(ours.result, t.result)],
    )


def _through(interface: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def with_gradient(first: jax.Array, *rest: jax.Array) -> tuple[Any, jax.Array]:
        value, pull_back = jax.vjp(lambda x: function(x, *rest), first)
        return value, pull_back(jax.tree.map(jnp.ones_like, value))[0]

    if interface == "grad":
        return jax.jit(with_gradient)
    return jax.jit(function) if interface == "jit" else function


def _peer_interface(workload: Workload, peer: Peer, ours: str) -> str | None:
    """A JAX peer always runs under `jit`, and starts from NumPy arrays only if we do."""
    if not peer.traced:
        return None if ours == "grad" else "numpy"
    if ours == "numpy" and not workload.races_jit_from_numpy:
        return None
    return "jit" if ours == "jax" else ours


def _at_its_best(peer: Peer, interface: str) -> Callable[..., Any]:
    if not (peer.traced and interface == "numpy"):
        return _through(interface, peer.call)
    jitted = jax.jit(peer.call)
    return lambda *arrays: jax.tree.map(np.asarray, jitted(*arrays))


@jax.jit
def _read(*arrays: jax.Array) -> list[jax.Array]:
    return [a.sum(dtype=a.dtype) for a in arrays]


def _widened(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float64) if array.dtype == np.float32 else array


def _shape(arrays: Sequence[np.ndarray]) -> str:
    return " x ".join(f"{size:,}" for size in arrays[0].shape)


def _has_nan(result: Any) -> bool:
    arrays = (a for a in jax.tree.leaves(result) if isinstance(a, np.ndarray | jax.Array))
    return any(a.dtype.kind == "f" and np.isnan(a).any() for a in arrays)


def _agree(ours: Any, theirs: Any) -> bool:
    values, *rest = zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True)
    close = functools.partial(np.isclose, rtol=1e-3, atol=2e-5, equal_nan=True)
    # Random float32 members tie now and then, and peers' gradients break ties where we do not.
    return close(*values).all() and all(close(*pair).mean() > 0.999 for pair in rest)
