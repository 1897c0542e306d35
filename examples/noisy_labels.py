"""Train a digit classifier on the log score, the Brier score and an entropy of your own.

Four training labels in ten are replaced at random. The log score is unbounded, so the network is
pulled hardest by the wrong ones. Needs scikit-learn, for its handwritten digits (Alpaydin and
Kaynak, UCI).
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.datasets import load_digits

import elicit_jax as ej


class Norm(ej.Entropy):
    def __call__(self, p):
        return jnp.sum(p**3) ** (1 / 3)


def train(score, images, labels, steps):
    model = eqx.nn.MLP(64, 10, 128, 1, key=jax.random.key(0))
    optimiser = optax.adam(3e-3)
    state = optimiser.init(eqx.filter(model, eqx.is_array))

    def loss(model):
        return ej.average(score(ej.Categorical(logits=jax.vmap(model)(images)), labels))

    @eqx.filter_jit
    def step(model, state):
        updates, state = optimiser.update(eqx.filter_grad(loss)(model), state)
        return eqx.apply_updates(model, updates), state

    for _ in range(steps):
        model, state = step(model, state)
    return model


def main(steps=1000):
    images, labels = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    is_test = rng.random(len(labels)) < 0.3
    seen, true, unseen = images[~is_test] / 16, labels[~is_test], images[is_test] / 16
    noisy = np.where(rng.random(len(true)) < 0.4, rng.integers(10, size=len(true)), true)

    runs = {
        "log score": (ej.log_score, noisy),
        "Brier score": (ej.brier_score, noisy),
        "own entropy": (Norm().score, noisy),
        "log score, clean labels": (ej.log_score, true),
    }
    accuracy = {}
    for name, (score, given) in runs.items():
        guesses = jax.vmap(train(score, seen, given, steps))(unseen).argmax(-1)
        accuracy[name] = float(np.mean(guesses == labels[is_test]))
        print(f"{name:24} test accuracy {accuracy[name]:.3f}")
    return accuracy


if __name__ == "__main__":
    main()
