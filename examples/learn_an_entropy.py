"""Learn the proper score that measures what a bad forecast costs one decision maker.

A grower picks the cheapest of three actions under a forecast of mild weather, frost or hail. We see
only the regret of past decisions, and fit an entropy whose divergence predicts it.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

import elicit_jax as ej

# Rows: do nothing, heat the orchard, put up nets.
COSTS = jnp.array([[0.0, 3.0, 2.0], [1.0, 1.0, 3.0], [0.6, 3.6, 0.8]])


def decisions(key, count):
    forecast, truth = jax.random.dirichlet(key, jnp.ones(3), (2, count))
    risks, taken = truth @ COSTS.T, jnp.argmin(forecast @ COSTS.T, axis=-1)
    return forecast, truth, risks[jnp.arange(count), taken] - risks.min(-1)


def error(entropy, forecast, truth, regret):
    return jnp.mean((entropy.divergence(forecast, truth) - regret) ** 2)


def learn(steps=2000):
    keys = jax.random.split(jax.random.key(0), 2)
    data = jax.jit(decisions, static_argnums=1)(keys[0], 2000)
    train, test = [a[:1000] for a in data], [a[1000:] for a in data]
    entropy = ej.entropies.InputConvex(3, key=keys[1])
    optimiser = optax.adam(0.1)

    @jax.jit
    def step(entropy, state):
        updates, state = optimiser.update(jax.grad(error)(entropy, *train), state)
        return eqx.apply_updates(entropy, updates), state

    state = optimiser.init(entropy)
    for _ in range(steps):
        entropy, state = step(entropy, state)

    brier = ej.entropies.Quadratic().divergence(*train[:2])
    best_brier = ej.entropies.Mahalanobis(jnp.eye(3) * (brier @ train[2]) / (brier @ brier))
    rivals = {"learned": entropy, "best multiple of Brier": best_brier}
    return entropy, {name: float(error(each, *test)) ** 0.5 for name, each in rivals.items()}


if __name__ == "__main__":
    entropy, errors = learn()
    for name, value in errors.items():
        print(f"{name:23} root mean square error in the regret {value:.3f}")
    print(ej.audit(entropy, 3))
