"""An ensemble network for El Niño sea temperatures, beside climatology and persistence."""

from importlib import resources
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from ..execution import average
from ..forecasts import Ensemble
from ..scores import crps

_FIRST_YEAR, _FIRST_TEST_YEAR = 1950, 1996
_LEAD, _LAGS = 3, 3
_MEMBERS, _STEPS = 20, 400

DESCRIPTION = f"""\
Sea surface temperature off Peru (Nino 1+2, degrees C; NOAA), forecast {_LEAD} months ahead.
A network that issues {_MEMBERS} members is trained on CRPS with {_FIRST_YEAR} to \
{_FIRST_TEST_YEAR - 1}, and judged on {_FIRST_TEST_YEAR} to 2010."""


def _temperatures() -> Float[np.ndarray, "years 12"]:
    lines = (
        resources.files("elicit_jax.demo").joinpath("elnino.csv").read_text("utf-8").splitlines()
    )
    return np.loadtxt(lines, np.float32, delimiter=",", skiprows=3)[:, 1:]


@eqx.filter_jit
def _train(inputs: Float[Array, "n features"], outcome: Float[Array, " n"]) -> eqx.nn.MLP:
    network = eqx.nn.MLP(inputs.shape[1], _MEMBERS, 16, 1, jnp.tanh, key=jax.random.key(0))
    weights, structure = eqx.partition(network, eqx.is_array)
    optimiser = optax.adamw(optax.cosine_decay_schedule(0.01, _STEPS), weight_decay=0.1)

    def loss(weights: Any) -> Array:
        members = jax.vmap(eqx.combine(weights, structure))(inputs)
        return average(crps(Ensemble(members), outcome))

    def step(_: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        weights, state = carry
        updates, state = optimiser.update(jax.grad(loss)(weights), state, weights)
        return eqx.apply_updates(weights, updates), state

    weights, _ = jax.lax.fori_loop(0, _STEPS, step, (weights, optimiser.init(weights)))  # pyright: ignore[reportArgumentType]
    return eqx.combine(weights, structure)


def compare_forecasters() -> list[dict[str, Any]]:
    """One row for each forecaster. All learn from the training years alone."""
    temperatures, training_years = _temperatures(), _FIRST_TEST_YEAR - _FIRST_YEAR
    # Forecasts are of the departure from each month's normal, which leaves the CRPS unchanged.
    anomalies = temperatures - temperatures[:training_years].mean(axis=0)
    series = anomalies.ravel()
    target = np.arange(_LEAD + _LAGS - 1, series.size)
    recent = series[target[:, None] - _LEAD - np.arange(_LAGS)]
    season = 2 * np.pi * (target % 12) / 12
    inputs = np.column_stack([recent, np.sin(season), np.cos(season)]).astype(np.float32)
    outcome, train = series[target], target < 12 * training_years

    network = _train(jnp.asarray(inputs[train]), jnp.asarray(outcome[train]))
    latest = recent[~train, :1]
    past_changes = outcome[train] - recent[train, 0]
    forecasts = {
        "network": np.asarray(jax.vmap(network)(jnp.asarray(inputs[~train]))),
        "persistence with its past errors": latest + past_changes,
        "persistence": latest,
        "climatology": anomalies[:training_years, target[~train] % 12].T,
    }
    observed = outcome[~train]
    mean = {name: float(average(crps(Ensemble(m), observed))) for name, m in forecasts.items()}
    return [
        {
            "forecaster": name,
            "n": len(observed),
            "crps": score,
            "skill": 1 - score / mean["climatology"],
        }
        for name, score in mean.items()
    ]
