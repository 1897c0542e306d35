"""Scores of classes, and the operations of an entropy on batches of vectors."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import elicit_jax as ej
from elicit_jax import entropies

from .peers import Peer, by_hand, scoringrules, scoringrules_named, sr
from .workload import Draw, Workload

_NUMBERS = 4_000_000


class Cubic(ej.Entropy):
    def __call__(self, p: Any) -> Any:
        return jnp.sum(p**3)


def logits_and_labels(k: int) -> Draw:
    return lambda rng, n: (rng.standard_normal((n, k), "f"), rng.integers(k, size=n, dtype="i"))


def _simplex(rng: np.random.Generator, n: int, k: int) -> np.ndarray:
    return rng.dirichlet(np.full(k, 5), n).astype(np.float32)


def _from_logits(k: int) -> Iterator[Workload]:
    targets = {"jit": 2.0, "grad": 2.0} if k <= 100 else {"jit": 1.0, "grad": 1.2}

    def work(name: str, score: Any, peers: list[Peer]) -> Workload:
        def ours(logits: Any, labels: Any) -> Any:
            return score(ej.Categorical(logits=logits), labels)

        name, quick = f"{name}, {k} logits", k == 10 and name in ("log_score", "own entropy")
        return Workload(
            name, _NUMBERS // k, logits_and_labels(k), ours, peers, targets, quick=quick
        )

    def written(formula: Callable[[jax.Array, jax.Array], jax.Array]) -> list[Peer]:
        """`formula(probabilities, the outcome's probability)`."""

        def call(logits: jax.Array, labels: jax.Array) -> jax.Array:
            p = jax.nn.softmax(logits)
            return formula(p, jnp.take_along_axis(p, labels[:, None], axis=-1)[:, 0])

        return by_hand(call)

    in_optax = [Peer("optax", optax.softmax_cross_entropy_with_integer_labels, True)]
    yield work("log_score", ej.log_score, in_optax)
    yield work("brier_score", ej.brier_score, written(lambda p, own: (p * p).sum(-1) - 2 * own + 1))
    spherical = written(lambda p, own: 1 - own / jnp.linalg.norm(p, axis=-1))
    yield work("spherical_score", ej.spherical_score, spherical)
    cubic = written(lambda p, own: 2 * (p**3).sum(-1) - 3 * own**2)
    yield work("own entropy", Cubic().score, cubic)
    if k > 10:
        return
    quadratic = written(lambda p, own: (p * p).sum(-1) - 2 * own)
    yield work("quadratic_score", ej.quadratic_score, quadratic)
    power = written(lambda p, own: 0.5 * (p**1.5).sum(-1) - 1.5 * own**0.5)
    yield work("power_score", functools.partial(ej.power_score, gamma=1.5), power)
    pseudo = written(lambda p, own: -(own**2) / (p**3).sum(-1) ** (2 / 3))
    yield work(
        "pseudospherical_score", functools.partial(ej.pseudospherical_score, gamma=3), pseudo
    )


def _from_probs(k: int) -> Iterator[Workload]:
    def draw(rng: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
        return _simplex(rng, n, k), rng.integers(k, size=n, dtype="i")

    for score, name in [(ej.rps, "rps_score"), (ej.ranked_log_score, "rls_score")]:
        yield Workload(
            f"{score.__name__}, {k} probabilities",
            _NUMBERS // 2 // k,
            draw,
            lambda probs, labels, score=score: score(ej.Categorical(probs), labels),
            scoringrules(lambda p, y, name=name: getattr(sr, name)(y + 1, p)),
            {"jit": 2, "numpy": 2},
        )


def _binary() -> Iterator[Workload]:
    def draw(rng: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
        return rng.uniform(0.01, 0.99, n).astype("f"), rng.integers(2, size=n).astype("f")

    for score in (ej.brier_score, ej.log_score):
        yield Workload(
            f"{score.__name__}, binary",
            _NUMBERS,
            draw,
            lambda prob, outcome, score=score: score(ej.Bernoulli(prob), outcome),
            scoringrules_named(score.__name__),
        )
    yield Workload(
        "log_score, binary logit",
        _NUMBERS,
        draw,
        lambda logit, outcome: ej.log_score(ej.Bernoulli(logit=logit), outcome),
        [Peer("optax", optax.sigmoid_binary_cross_entropy, True)],
        {"jit": 1.0},
    )


def _entropy_operations(k: int) -> Iterator[Workload]:
    def draw(rng: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
        return _simplex(rng, n, k), _simplex(rng, n, k)

    def rise(p: jax.Array, q: jax.Array) -> jax.Array:
        return jnp.sum(3 * p**2 * (q - p), axis=-1)

    def on_cone(p: jax.Array, _: jax.Array) -> jax.Array:
        share = p / p.sum(-1, keepdims=True)
        return 3 * share**2 - 2 * jnp.sum(share**3, axis=-1, keepdims=True)

    cubic, cone = Cubic(), Cubic().homogeneous()
    operations = {
        "subgradient": (lambda p, _: cubic.subgradient(p), lambda p, _: 3 * p**2),
        "divergence": (cubic.divergence, lambda p, q: (q**3 - p**3).sum(-1) - rise(p, q)),
        "expected_score": (cubic.expected_score, lambda p, q: -(p**3).sum(-1) - rise(p, q)),
        "homogeneous subgradient": (lambda p, _: cone.subgradient(p), on_cone),
    }
    for name, (ours, formula) in operations.items():
        yield Workload(f"own entropy, {name}", _NUMBERS // 2 // k, draw, ours, by_hand(formula))
    in_optax = Peer("optax", lambda p, q: optax.losses.convex_kl_divergence(jnp.log(p), q), True)
    shannon = entropies.Shannon().divergence
    yield Workload("Shannon, divergence", _NUMBERS // 2 // k, draw, shannon, [in_optax])


def workloads(_rng: np.random.Generator) -> Iterator[Workload]:
    yield from _from_logits(10)
    yield from _from_logits(1000)
    yield from _from_probs(10)
    yield from _binary()
    yield from _entropy_operations(10)
