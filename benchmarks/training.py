"""Whole steps of training: the network, the loss, its gradient and Adam's update."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

import elicit_jax as ej

from .jobs import Job
from .peers import BY_HAND, scoringrules_named
from .properties import STATISTICS, expectile_loss, normal_loss, ratio_loss

Loss = Callable[[jax.Array, jax.Array], jax.Array]
"""Of the network's outputs `[cases, size]` and the outcomes."""

_FEATURES, _WIDTH = 16, 128
_OPTIMISER = optax.adam(1e-3)


def _state(rng: np.random.Generator, size: int, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """A network of two hidden layers with `size` outputs, and a batch of outcomes of `shape`."""
    network = eqx.nn.MLP(_FEATURES, size, _WIDTH, 2, key=jax.random.key(0))
    weights = [(layer.weight, layer.bias) for layer in network.layers]
    data = rng.standard_normal((shape[0], _FEATURES), "f"), rng.standard_normal(shape, "f")
    return weights, _OPTIMISER.init(weights), *jax.device_put(data)


def _step(loss: Loss) -> Callable[..., Any]:
    def mean_loss(weights: Any, inputs: jax.Array, outcomes: jax.Array) -> jax.Array:
        for matrix, bias in weights[:-1]:
            inputs = jax.nn.relu(inputs @ matrix.T + bias)
        return loss(inputs @ weights[-1][0].T + weights[-1][1], outcomes).mean()

    @jax.jit
    def step(weights: Any, state: Any, inputs: jax.Array, outcomes: jax.Array) -> Any:
        value, gradient = jax.value_and_grad(mean_loss)(weights, inputs, outcomes)
        updates, state = _OPTIMISER.update(gradient, state)
        return value, optax.apply_updates(weights, updates), state

    return step


def _ensemble_job(name: str, m: int, shape: tuple[int, ...], ours: Loss, peers: Any) -> Job:
    """`shape` is that of the outcomes: cases, then places or dimensions."""
    layout = (shape[0], m, shape[1]) if "energy" in name else (*shape, m)

    def of_members(score: Loss) -> Any:
        step = _step(lambda outputs, outcomes: score(outputs.reshape(layout), outcomes))
        # Only the losses are compared: scoringrules' energy score has a NaN gradient.
        return lambda *state: jax.block_until_ready(step(*state))[0]

    return Job(
        f"training step, {name}, {' x '.join(map(str, layout))}",
        lambda rng, _: _state(rng, m * shape[1], shape),
        of_members(ours),
        {peer: of_members(score) for peer, score in peers.items()},
        target=2,
    )


def _fair_crps(members: jax.Array, outcomes: jax.Array) -> jax.Array:
    return ej.crps(ej.Ensemble(members), outcomes, estimator="fair")


def _energy(members: jax.Array, outcomes: jax.Array) -> jax.Array:
    return ej.energy_score(ej.VectorEnsemble(members), outcomes)


def _traced(name: str, *estimators: str) -> dict[str, Loss]:
    peers = (scoringrules_named(name, ("jax",), estimator=own) for own in estimators)
    return {peer.name: peer.call for own in peers for peer in own}


_WRITTEN: dict[str, Loss] = {
    "ratio": lambda z, y: ratio_loss(z[:, 0], y),
    "expectile": lambda z, y: expectile_loss(z[:, 0], y),
    "mean and variance": lambda z, y: normal_loss(jnp.stack([z[:, 0], jnp.exp(z[:, 1])], -1), y),
    "two expectiles": lambda z, y: expectile_loss(z[:, 0], y) + expectile_loss(z[:, 1], y),
}


def _derived_job(name: str, n: int) -> Job:
    @functools.cache
    def found() -> Any:
        return ej.elicit(STATISTICS[name], support=np.linspace(-3, 3, 9))

    return Job(
        f"training step, derived loss for {name}, {n}",
        lambda rng, _: _state(rng, max(2, found().head_size), (n,)),
        _step(lambda z, y: found().score(found().head(z[:, : found().head_size]), y)),
        {BY_HAND: _step(_WRITTEN[name])},
        target=0.8,
        agree=lambda ours, _: np.isfinite(ours[0]),  # two losses for one statistic may differ
    )


def jobs(scale: float) -> Iterator[Job]:
    n = max(2, int(512 * scale))
    for m in (8, 50):
        peers = _traced("crps_ensemble", "fair", "pwm")
        yield _ensemble_job("fair crps", m, (n, 32), _fair_crps, peers)
    for m, d in [(16, 8), (50, 8), (16, 64)]:
        peers = _traced("es_ensemble", "nrg")
        yield _ensemble_job("energy score", m, (n, d), _energy, peers)
    yield from (_derived_job(name, n) for name in _WRITTEN)
