"""Linear quantile regression of diabetes progression, trained on the weighted interval score.

Needs scikit-learn, for the data of Efron, Hastie, Johnstone and Tibshirani (2004).
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.datasets import load_diabetes

import elicit_jax as ej

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


def predict(model, patients):
    """Sorted, so that the quantiles cannot cross."""
    return ej.Quantiles(150 + 50 * jnp.sort(jax.vmap(model)(patients)), LEVELS)


def main(steps=1000):
    patients, progression = load_diabetes(return_X_y=True)
    patients, train, test = patients / patients.std(0), slice(300), slice(300, None)
    model = eqx.nn.Linear(patients.shape[1], len(LEVELS), key=jax.random.key(0))
    optimiser = optax.adamw(optax.cosine_decay_schedule(0.05, steps), weight_decay=0.1)
    state = optimiser.init(model)

    def loss(model):
        return ej.average(ej.wis(predict(model, patients[train]), progression[train]))

    @jax.jit
    def step(model, state):
        updates, state = optimiser.update(jax.grad(loss)(model), state, model)
        return eqx.apply_updates(model, updates), state

    for _ in range(steps):
        model, state = step(model, state)

    forecasts = {
        "regression": predict(model, patients[test]),
        "the same for all": ej.Quantiles(np.quantile(progression[train], LEVELS), LEVELS),
    }
    scores = {}
    for name, forecast in forecasts.items():
        scores[name] = float(ej.average(ej.wis(forecast, progression[test])))
        (covered,) = ej.diagnostics.coverage(
            forecast, progression[test], intervals=[0.9]
        ).interval_coverage
        print(f"{name:17} WIS {scores[name]:.1f}; the 90% interval covers {covered:.0%}")
    return scores


if __name__ == "__main__":
    main()
