"""The tools around entropies that are not functions of a batch alone."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import elicit_jax as ej
from elicit_jax import entropies

from .jobs import Job, unprepared

_SHANNON = entropies.Shannon()
_CHECKS = (
    entropies.is_convex,
    entropies.is_symmetric,
    entropies.is_homogeneous,
    entropies.is_separately_convex,
    entropies.is_jointly_convex,
)


def _vectors(k: int, *lengths: int) -> Callable[..., tuple[Any, ...]]:
    return lambda rng, _: tuple(rng.dirichlet(np.ones(k), n).astype("f") for n in lengths)


def _events(events: int, count: int) -> Callable[..., tuple[Any, ...]]:
    def prepare(rng: np.random.Generator, _: Any) -> tuple[Any, ...]:
        # Half the events are conjunctions of others, so that random probabilities are incoherent.
        worlds, half = rng.random((count, events)) < 0.5, events // 2
        worlds[:, :half] = worlds[:, -half:] & np.roll(worlds[:, -half:], 1, axis=1)
        return rng.random(events), worlds, _SHANNON

    return prepare


def _gains(probs: np.ndarray, worlds: np.ndarray, entropy: ej.Entropy) -> Any:
    return entropies.coherence_gains(probs, probs[::-1], worlds, entropy)


def _between_ensembles(p: np.ndarray, q: np.ndarray) -> Any:
    return entropies.Kernel().divergence(ej.Ensemble(p), ej.Ensemble(q[:, :20]))


def jobs(scale: float) -> Iterator[Job]:
    bind = functools.partial
    few, some, many = (max(4, int(usual * scale)) for usual in (1000, 10_000, 100_000))
    pairwise = _SHANNON.pairwise_divergence
    yield Job(f"pairwise_divergence {few:,} x 2,000 x 100", _vectors(100, few, 2000), pairwise)
    yield Job(
        f"directional_derivative {many:,} x 10",
        _vectors(10, many, many),
        lambda p, q: _SHANNON.directional_derivative(p, q - p),
    )
    yield Job(f"centroid {many:,} x 10", _vectors(10, many), bind(entropies.centroid, _SHANNON))
    slopes = bind(entropies.subdifferential, _SHANNON)
    yield Job(f"subdifferential {some:,} x 10", _vectors(10, some), slopes)
    yield Job(
        f"Kernel divergence {some:,} x (50, 20)", _vectors(50, some, some), _between_ensembles
    )
    yield Job(
        f"InputConvex gradient {some:,} x 10",
        lambda *given: (
            entropies.InputConvex(10, key=jax.random.key(0)),
            *_vectors(10, some)(*given),
        ),
        jax.jit(jax.grad(lambda entropy, p: entropy.score(ej.Categorical(p), 0).mean())),
    )
    yield Job("audit, 10 outcomes", unprepared, bind(ej.audit, ej.brier_score, 10))
    for check in _CHECKS:
        yield Job(f"{check.__name__}, 10 outcomes", unprepared, bind(check, _SHANNON, 10))
    is_bregman = bind(entropies.is_bregman, _SHANNON.divergence, 10)
    yield Job("is_bregman, 10 outcomes", unprepared, is_bregman)
    size = f"20 events, {some:,} worlds"
    yield Job(f"make_coherent, {size}", _events(20, some), ej.make_coherent, limit_seconds=1)
    yield Job(f"coherence_gains, {size}", _events(20, some), _gains)
