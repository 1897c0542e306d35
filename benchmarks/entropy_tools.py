"""The tools around entropies, each at its usual size and at ten times that."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import elicit_jax as ej
from elicit_jax import entropies

from .densities import density_cases
from .measure import Row, timed

_Case = tuple[str, Callable[[], Any]]


def _worlds(rng: np.random.Generator, count: int, events: int) -> np.ndarray:
    """Half the events are conjunctions of others, so that random probabilities are incoherent."""
    worlds, half = rng.random((count, events)) < 0.5, events // 2
    worlds[:, :half] = worlds[:, -half:] & np.roll(worlds[:, -half:], 1, axis=1)
    return worlds


def _cases(size: float) -> Iterator[_Case]:
    rng, shannon = np.random.default_rng(0), entropies.Shannon()

    def count(usual: int) -> int:
        return max(4, int(usual * size))

    def simplex(rows: int, k: int) -> jax.Array:
        return jax.device_put(rng.dirichlet(np.ones(k), rows).astype("f"))

    bind = functools.partial
    p, q = simplex(count(1000), 100), simplex(2000, 100)
    yield f"pairwise_divergence {len(p):,} x 2,000 x 100", bind(shannon.pairwise_divergence, p, q)

    p, q = simplex(count(100_000), 10), simplex(count(100_000), 10)
    shape, classes = f"{len(p):,} x 10", (ej.Categorical(logits=p), ej.Categorical(q))
    yield f"divergence from logits {shape}", bind(shannon.divergence, *classes)
    yield f"expected_score {shape}", bind(shannon.expected_score, p, q)
    yield f"homogeneous gradient {shape}", bind(shannon.homogeneous().subgradient, p)
    yield f"directional_derivative {shape}", bind(shannon.directional_derivative, p, q - p)
    yield f"centroid {shape}", bind(entropies.centroid, shannon, p)

    p, learned = simplex(count(10_000), 10), entropies.InputConvex(10, key=jax.random.key(0))
    gradient = jax.jit(jax.grad(lambda entropy, p: entropy.score(ej.Categorical(p), 0).mean()))
    yield f"subdifferential {len(p):,} x 10", bind(entropies.subdifferential, shannon, p)
    yield f"InputConvex gradient {len(p):,} x 10", bind(gradient, learned, p)

    pair = [ej.Ensemble(simplex(count(10_000), members)) for members in (50, 20)]
    yield f"Kernel divergence {len(p):,} x (50, 20)", bind(entropies.Kernel().divergence, *pair)

    n = count(10)
    yield f"audit, {n} outcomes", bind(ej.audit, ej.brier_score, n)
    for check in (entropies.is_convex, entropies.is_symmetric, entropies.is_jointly_convex):
        yield f"{check.__name__}, {n} outcomes", bind(check, shannon, n)
    yield f"is_bregman, {n} outcomes", bind(entropies.is_bregman, shannon.divergence, n)

    for worlds, events in dict.fromkeys([(count(10_000), 20), (10_000, count(20))]):
        arguments = rng.random(events), _worlds(rng, worlds, events), shannon
        name = f"make_coherent {events} events, {worlds:,} worlds"
        yield name, bind(ej.make_coherent, *arguments)


def entropy_tools(scale: float = 1.0) -> Iterator[Row]:
    for size in (scale, 10 * scale):
        for name, call in itertools.chain(_cases(size), density_cases(size)):
            timing = timed(call)
            is_limited = name == "make_coherent 20 events, 10,000 worlds"
            limit = ("limit", 1000, 1000 / timing.best_ms, 1) if is_limited else (None,) * 4
            yield Row(name, "call", timing.best_ms, timing.first_ms, 0, *limit, {}, [])
