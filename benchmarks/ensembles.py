"""The scores of ensembles other than the plain CRPS, and their peers."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import elicit_jax as ej

from .peers import BACKENDS, Peer, scoringrules_peers, sr
from .workloads import Workload, standard_normal

Targets = dict[str, float | None]

_UNTARGETED: Targets = {"jit": None, "numpy": None}
_THRESHOLDS = (-1.0, 0.0, 1.0)


def _peers(name: str, backends: tuple[str, ...] = BACKENDS, **options: Any) -> list[Peer]:
    def call(settings: dict[str, str], members: Any, outcome: Any) -> Any:
        return getattr(sr, name)(outcome, members, **options, **settings)

    return scoringrules_peers(name, call, backends)


def _workload(
    name: str,
    shape: tuple[int, ...],
    score: Callable[..., Any],
    peers: list[Peer],
    targets: Targets = _UNTARGETED,
    **options: Any,
) -> Workload:
    kind = ej.VectorEnsemble if len(shape) == 3 else ej.Ensemble
    return Workload(
        f"{name} {' x '.join(f'{size:,}' for size in shape)}",
        standard_normal(shape, (shape[0], *shape[2:])),
        lambda members, outcome: score(kind(members), outcome, **options),
        peers,
        targets,
    )


def _above_zero(x: Any) -> Any:
    return jnp.maximum(x, 0)


def _is_positive(x: Any) -> Any:
    return x > 0


def _scaled_crps(members: jax.Array, outcome: jax.Array) -> jax.Array:
    m = members.shape[-1]
    spread = jnp.sort(members) @ jnp.arange(1.0 - m, m, 2) * (2 / m**2)
    return jnp.abs(members - outcome[:, None]).mean(-1) / spread + jnp.log(spread) / 2


def _error_spread(members: jax.Array, outcome: jax.Array) -> jax.Array:
    m, mean, variance = members.shape[-1], members.mean(-1), members.var(-1, ddof=1)
    third = jnp.sum((members - mean[:, None]) ** 3, -1) * (m / (m - 1) / (m - 2))
    error = mean - outcome
    return (variance - error**2 - error * third / variance) ** 2


def _fair_rps(thresholds: tuple[float, ...]) -> list[Peer]:
    def call(members: jax.Array, outcome: jax.Array) -> Any:
        m = members.shape[-1]
        probs = [(members <= t).mean(-1) for t in thresholds]
        pairs = zip(probs, thresholds, strict=True)
        return sum((p - (outcome <= t)) ** 2 - p * (1 - p) / (m - 1) for p, t in pairs)

    return [Peer("by hand", call, True)]


def _vector_scores(odd: Callable[[int], int], on_gpu: bool) -> Iterator[Workload]:
    def targets(on_cpu: float, gpu: float | None) -> Targets:
        return {"jit": gpu} if on_gpu else {"jit": on_cpu, "numpy": on_cpu}

    # These peers hold every pair of members, or of coordinates, for all cases at once.
    lean = ("numba", "jax")
    short, long = (odd(2**13), 50, 8), (odd(2**8), 50, 1024)
    energy, variogram = _peers("es_ensemble", lean), _peers("vs_ensemble", lean, p=0.5)
    yield _workload("energy", short, ej.energy_score, energy, targets(2, 3))
    yield _workload("energy", long, ej.energy_score, energy, targets(4, None))
    yield _workload("variogram", (odd(2**10), 50, 32), ej.variogram_score, variogram, targets(2, 4))
    yield _workload("kernel", short, ej.kernel_score, _peers("gksmv_ensemble", lean))
    covariance = _peers("dssmv_ensemble", ("numpy", "jax"))
    yield _workload("dawid_sebastiani", short, ej.dawid_sebastiani_score, covariance)
    # The peers' gradients are NaN: they take the root of each member's distance to itself.
    yield _workload("energy gradient", short, ej.energy_score, [], {"grad": None})
    yield _workload(
        "variogram gradient", (odd(2**10), 50, 32), ej.variogram_score, [], {"grad": None}
    )


def _scalar_scores(odd: Callable[[int], int]) -> Iterator[Workload]:
    shape, lean = (odd(2**15), 50), ("numba", "jax")
    yield _workload("tw crps", shape, ej.crps, _peers("twcrps_ensemble", a=0.0), chain=_above_zero)
    for name, option in [("ow", "outcome_weight"), ("vr", "rescale")]:
        peers = _peers(f"{name}crps_ensemble", ("numba",), a=0.0)  # it fails under `jit`
        yield _workload(f"{name} crps", shape, ej.crps, peers, **{option: _is_positive})
    yield _workload("kernel", shape, ej.kernel_score, _peers("gksuv_ensemble", lean))
    yield _workload("scaled crps", shape, ej.scaled_crps, [Peer("by hand", _scaled_crps, True)])
    by_hand = [Peer("by hand", _error_spread, True)]  # scoringrules' skewness lacks a factor
    yield _workload("error spread", shape, ej.error_spread_score, by_hand)
    fair = {"estimator": "fair"}
    yield _workload("fair brier", shape, ej.brier_score, _fair_rps((0.0,)), threshold=0.0, **fair)
    rivals = _fair_rps(_THRESHOLDS)
    yield _workload("fair rps", shape, ej.rps, rivals, thresholds=_THRESHOLDS, **fair)


def _tables(n: int, k: int) -> Iterator[Workload]:
    def draw_classes(rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        return rng.dirichlet(np.full(k, 5), n).astype(np.float32), rng.integers(k, size=n)

    def peer(settings: dict[str, str], probs: Any, labels: Any) -> Any:
        return sr.rls_score(labels + 1, probs, **settings)

    yield Workload(
        f"ranked log {n:,} x {k}",
        draw_classes,
        lambda probs, labels: ej.ranked_log_score(ej.Categorical(probs), labels),
        scoringrules_peers("rls_score", peer, ("numpy", "numba")),  # it fails under `jit`
        _UNTARGETED,
    )

    def draw_cdf(rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        return np.sort(rng.random((n, k), np.float32)), rng.standard_normal(n, np.float32)

    thresholds = np.linspace(-3, 3, k, dtype=np.float32)
    yield Workload(
        f"crps tabulated {n:,} x {k}",
        draw_cdf,
        lambda probs, outcome: ej.crps(ej.TabulatedCdf(thresholds, probs), outcome),
        [],
        _UNTARGETED,
    )


def ensemble_workloads(scale: float, on_gpu: bool) -> Iterator[Workload]:
    """`scale` multiplies the batch lengths."""

    def odd(n: int) -> int:
        return int(n * scale * (16 if on_gpu else 1)) | 1

    yield from _vector_scores(odd, on_gpu)
    yield from _scalar_scores(odd)
    yield from _tables(odd(2**17), 10)
