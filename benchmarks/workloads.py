"""What is timed, and the ratio to the fastest peer that each row aims at."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

import elicit_jax as ej

from . import peers


@dataclasses.dataclass(frozen=True)
class Workload:
    name: str
    draw: Callable[[np.random.Generator], tuple[np.ndarray, ...]]
    ours: Callable[..., Any]
    peers: list[peers.Peer]
    targets: dict[str, float | None]
    """For each interface to time, the least ratio that is wanted, if there is one."""
    against_jit_from_numpy: bool = True
    """Whether our call on NumPy arrays also races peers whose data is already on the device."""


class Cubic(ej.Entropy):
    def __call__(self, p: Any) -> Any:
        return jnp.sum(p**3)


def standard_normal(
    *shapes: tuple[int, ...],
) -> Callable[[np.random.Generator], tuple[np.ndarray, ...]]:
    return lambda rng: tuple(rng.standard_normal(shape, np.float32) for shape in shapes)


def _ensemble(n: int, m: int, targets: dict[str, float | None]) -> Workload:
    return Workload(
        f"crps {n:,} x {m}",
        standard_normal((n, m), (n,)),
        lambda members, outcome: ej.crps(ej.Ensemble(members), outcome),
        peers.ensemble_crps(m),
        targets,
    )


def _crps_targets(m: int, on_gpu: bool) -> dict[str, float | None]:
    if on_gpu:
        gradient = 5 if m <= 64 else 3 if m <= 256 else 2
        return {"jit": 4 if m <= 64 else 2.5, "grad": gradient}
    jit, numpy = (8, 5) if m <= 16 else (4, 3) if m <= 64 else (2, 2)
    return {"jit": jit, "jax": None, "numpy": numpy, "grad": 5 if m <= 16 else 4}


def _class_scores(n: int, k: int) -> Iterator[Workload]:
    def draw(rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        return rng.standard_normal((n, k), np.float32), rng.integers(k, size=n, dtype=np.int32)

    def row(name: str, score: Any, rivals: list[peers.Peer], target: float) -> Workload:
        def ours(logits: Any, labels: Any) -> Any:
            return score(ej.Categorical(logits=logits), labels)

        targets = {"jit": target, "numpy": None, "grad": None}
        return Workload(f"{name} {n:,} x {k}", draw, ours, rivals, targets)

    yield row("log_score", ej.log_score, peers.log_score_from_logits(), 1 / 1.1)
    brier = peers.by_hand(lambda p, own: (p * p).sum(-1) - 2 * own + 1)
    yield row("brier_score", ej.brier_score, brier, 1 / 1.25)
    spherical = peers.by_hand(lambda p, own: 1 - own / jnp.linalg.norm(p, axis=-1))
    yield row("spherical_score", ej.spherical_score, spherical, 1 / 1.25)
    cubic = peers.by_hand(lambda p, own: 2 * (p**3).sum(-1) - 3 * own**2)
    yield row("own entropy", Cubic().score, cubic, 1 / 1.25)


def workloads(scale: float, on_gpu: bool) -> Iterator[Workload]:
    """`scale` multiplies the batch lengths. Most are odd, because round ones flatter."""

    def odd(n: int) -> int:
        return int(n * scale * (8 if on_gpu else 1)) | 1

    yield _ensemble(odd(2**21) - 1, 8, _crps_targets(8, on_gpu))
    for n, m in [(1_500_000, 11), (10**6, 16), (400_000, 33), (2**18, 50), (200_000, 64)]:
        yield _ensemble(odd(n), m, _crps_targets(m, on_gpu))
    for n, m in [(200_000, 65), (2**16, 200), (2**14, 1000)]:
        yield _ensemble(odd(n), m, _crps_targets(m, on_gpu))
    yield _ensemble(100, 20, {"numpy": None if on_gpu else 1 / 1.5, "jax": None})

    levels = np.linspace(0.05, 0.95, 19, dtype=np.float32)
    n = odd(600_000)
    yield Workload(
        f"wis {n:,} x 19",
        standard_normal((n, 19), (n,)),
        lambda values, outcome: ej.wis(ej.Quantiles(values, levels), outcome),
        peers.wis(levels),
        {"jit": None if on_gpu else 5, "numpy": None if on_gpu else 3, "grad": None},
    )

    def draw_normal(rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        loc, spread, outcome = standard_normal(*[(odd(2**22),)] * 3)(rng)
        return loc, np.abs(spread) + np.float32(0.5), outcome

    for score, peer in [(ej.crps, "crps_normal"), (ej.log_score, "logs_normal")]:
        yield Workload(
            f"{score.__name__} normal {odd(2**22):,}",
            draw_normal,
            lambda loc, spread, outcome, score=score: score(ej.Normal(loc, spread), outcome),
            peers.normal(peer),
            {"jit": 1 / 1.1, "numpy": None if on_gpu else 5, "grad": None},
            against_jit_from_numpy=False,
        )

    yield from _class_scores(odd(2**19), 10)
    yield from _class_scores(odd(2**13), 1000)
