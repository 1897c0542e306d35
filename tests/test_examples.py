"""The examples at reduced size, and the losses in another library's training loop."""

import math
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import optax
import pytest
from flax import nnx

import elicit_jax as ej

pytestmark = pytest.mark.optimised  # their steps take longer than compiling them


def run(name, *arguments):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / name))["main"](*arguments)


def test_an_entropy_can_resist_noisy_labels():
    accuracy = run("noisy_labels.py", 700)
    assert accuracy["log score, clean labels"] > 0.95
    assert accuracy["own entropy"] > accuracy["log score"] + 0.1


def test_an_ensemble_network_nears_the_true_law():
    scores = run("ensemble_network.py", 80)
    assert scores["network"] < 1.1 * scores["the true law"] < scores["the true mean alone"]


def test_quantile_regression_beats_constant_quantiles():
    scores = run("quantile_regression.py", 200)
    assert scores["regression"] < 0.8 * scores["the same for all"]


def test_a_volatility_model_beats_historical_simulation():
    difference = run("value_at_risk.py", 100)
    assert difference.statistic < 0
    assert difference.p_value < 0.05


def test_the_timed_formulas_agree():
    assert run("time_on_a_gpu.py", 1000, [8]) < 1e-5


def test_a_loss_drops_into_flax():
    x, noise = jax.random.normal(jax.random.key(0), (2, 2000))
    model = nnx.Linear(1, 2, rngs=nnx.Rngs(0))
    optimiser = nnx.Optimizer(model, optax.adam(0.05), wrt=nnx.Param)

    def loss(model):
        loc, log_scale = model(x[:, None]).T
        return ej.average(ej.crps(ej.Normal(loc, jnp.exp(log_scale)), 2 * x + noise / 2))

    @nnx.jit
    def step(model, optimiser):
        optimiser.update(model, nnx.grad(loss)(model))

    for _ in range(200):
        step(model, optimiser)
    assert model.kernel[0].tolist() == pytest.approx([2, 0], abs=0.05)
    assert model.bias[...].tolist() == pytest.approx([0, math.log(0.5)], abs=0.05)
