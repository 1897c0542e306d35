"""Scores of quantiles, and of tabulated distribution functions."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import elicit_jax as ej

from .peers import Peer, by_hand, scoringrules, sr
from .workload import Workload

_NUMBERS = 8_000_000
_LEVELS = np.r_[0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99]  # those of the forecast hubs


def _work(
    score: Callable[..., Any], levels: np.ndarray, peers: list[Peer], **rest: Any
) -> Workload:
    def draw(rng: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
        return np.sort(rng.standard_normal((n, len(levels)), "f")), rng.standard_normal(n, "f")

    def ours(values: Any, outcome: Any) -> Any:
        return score(ej.Quantiles(values, levels), outcome)

    name = f"{score.__name__}, {len(levels)} levels"
    return Workload(name, _NUMBERS // len(levels), draw, ours, peers, **rest)


def _levels_like(values: Any) -> Any:
    return (jnp if isinstance(values, jax.Array) else np).asarray(_LEVELS, values.dtype)


def _pinball(values: jax.Array, outcome: jax.Array) -> jax.Array:
    error = values - outcome[:, None]
    return ((error > 0) - _levels_like(values)) * error


def _parts(values: jax.Array, outcome: jax.Array) -> tuple[jax.Array, ...]:
    k, y = len(_LEVELS), outcome[:, None]
    lower, upper = values[:, : k // 2 + 1], values[:, k // 2 :][:, ::-1]
    share = np.r_[np.ones(k // 2), 0.5].astype(values.dtype) * (2 / k)
    width = _levels_like(values)[: k // 2 + 1] * (upper - lower)
    return tuple(own @ share for own in (width, jax.nn.relu(lower - y), jax.nn.relu(y - upper)))


def workloads(_rng: np.random.Generator) -> Iterator[Workload]:
    wis = scoringrules(lambda q, y: sr.crps_quantile(y, q, _levels_like(q)))
    wis += by_hand(lambda q, y: _pinball(q, y).mean(-1) * 2)
    yield _work(ej.wis, _LEVELS, wis, targets={"jit": 5, "numpy": 3}, quick=True)
    yield _work(ej.wis_parts, _LEVELS, by_hand(_parts))
    each = scoringrules(lambda q, y: sr.quantile_score(y[:, None], q, _levels_like(q)))
    yield _work(ej.quantile_score, _LEVELS, each + by_hand(_pinball))
    interval = scoringrules(lambda q, y: sr.interval_score(y, q[:, 0], q[:, 1], 0.1))
    yield _work(ej.interval_score, np.array([0.05, 0.95]), interval)

    thresholds = np.linspace(-3, 3, 10, dtype=np.float32)
    yield Workload(
        "crps, 10 thresholds",
        150_000,
        lambda rng, n: (np.sort(rng.random((n, 10), "f")), rng.standard_normal(n, "f")),
        lambda probs, outcome: ej.crps(ej.TabulatedCdf(thresholds, probs), outcome),
    )
