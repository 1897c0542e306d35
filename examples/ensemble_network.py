"""Train a network that samples an ensemble of global fields on the almost-fair CRPS.

The network runs in bfloat16, the batch is sharded over all devices, rows of the grid count by
their area, and points without observations are masked. The fields are simulated, so the best
possible score is known.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import elicit_jax as ej

LATITUDE, N_LONGITUDES = np.linspace(-85, 85, 18, dtype=np.float32)[:, None], 36
AREA = ej.latitude_weights(LATITUDE)
OBSERVED = np.random.default_rng(0).random((len(LATITUDE), N_LONGITUDES)) < 0.7


def true_law(today):
    return ej.Normal(today - jnp.sin(2 * today), 0.2 + jnp.abs(LATITUDE) / 90 + 0 * today)


def simulate(key, days):
    first, second = jax.random.split(key)
    today = jax.random.normal(first, (days, *OBSERVED.shape))
    return today, jnp.where(OBSERVED, true_law(today).sample(second), jnp.nan)


def predict(network, today, key, n_members):
    """One member for each draw of noise, as `[days, latitude, longitude, members]`."""
    noise = jax.random.normal(key, (*today.shape, n_members))
    inputs = jnp.broadcast_arrays(today[..., None], jnp.abs(LATITUDE)[..., None] / 90, noise)
    halved = jax.tree.map(lambda a: a.astype(jnp.bfloat16) if eqx.is_array(a) else a, network)
    at_points = jnp.vectorize(halved, signature="(3)->()")
    return ej.Ensemble(at_points(jnp.stack(inputs, -1).astype(jnp.bfloat16)))


def mean_crps(forecast, tomorrow, **options):
    """Scores are computed in float32. The mask keeps the NaN outcomes out of the gradient."""
    return ej.average(ej.crps(forecast, tomorrow, where=OBSERVED, **options), AREA, OBSERVED)


def main(steps=1500):
    mesh = jax.make_mesh((jax.device_count(),), ("days",), (AxisType.Auto,))
    by_day = NamedSharding(mesh, PartitionSpec("days"))
    network = eqx.nn.MLP(3, "scalar", 32, 2, jax.nn.gelu, key=jax.random.key(0))
    optimiser = optax.adam(optax.cosine_decay_schedule(0.02, steps))
    state = optimiser.init(eqx.filter(network, eqx.is_array))

    @eqx.filter_jit
    def step(network, state, key):
        data_key, noise_key = jax.random.split(key)
        today, tomorrow = eqx.filter_shard(simulate(data_key, 2 * mesh.size), by_day)

        def loss(network):
            return mean_crps(predict(network, today, noise_key, 4), tomorrow, estimator=0.95)

        updates, state = optimiser.update(eqx.filter_grad(loss)(network), state)
        return eqx.apply_updates(network, updates), state

    for key in jax.random.split(jax.random.key(1), steps):
        network, state = step(network, state, key)

    @eqx.filter_jit
    def on_new_days(network):
        today, tomorrow = simulate(jax.random.key(2), 20)
        members, law = predict(network, today, jax.random.key(3), 16), true_law(today)
        return {
            "network": mean_crps(members, tomorrow, estimator="fair"),
            "the true law": mean_crps(law, tomorrow),
            "the true mean alone": mean_crps(ej.Ensemble(law.loc[..., None]), tomorrow),
        }

    scores = on_new_days(network)
    for name, score in scores.items():
        print(f"{name:20} CRPS {score:.3f}")
    return scores


if __name__ == "__main__":
    main()
