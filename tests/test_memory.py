"""Temporary memory, as XLA plans it, grows no faster than the input. Nothing is run."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import elicit_jax as ej

pytestmark = pytest.mark.optimised


def temporaries_per_input_byte(loss, *shapes):
    arrays = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    with jax.default_device(jax.devices("cpu")[0]):
        program = jax.jit(jax.value_and_grad(lambda *a: loss(*a).sum())).lower(*arrays).compile()
    return program.memory_analysis().temp_size_in_bytes / sum(4 * a.size for a in arrays)


@pytest.mark.parametrize("m", [16, 64, 200])
def test_ensemble_crps(m):
    assert (
        temporaries_per_input_byte(lambda x, y: ej.crps(ej.Ensemble(x), y), (4097, m), (4097,)) < 2
    )


def test_weighted_crps():
    def loss(weights, members):
        return ej.crps(ej.Ensemble(members, weights), 0.0)

    assert temporaries_per_input_byte(loss, (4096, 32), (4096, 32)) < 8


def test_kernel_entropy():
    def loss(members):
        return ej.entropies.Kernel().score(ej.Ensemble(members), 0.0)

    assert temporaries_per_input_byte(loss, (100, 1000)) < 40


@pytest.mark.parametrize(
    ("score", "build"),
    [
        (ej.crps, ej.Ensemble),
        (ej.wis, lambda values: ej.Quantiles(values, np.linspace(0, 1, 1000))),
        *(
            (s, lambda z: ej.Categorical(logits=z))
            for s in (ej.log_score, ej.brier_score, ej.rps, ej.quadratic_score)
        ),
    ],
)
def test_one_forecast_is_not_copied_for_each_outcome(score, build):
    def loss(values, outcome):
        return score(build(values), outcome, where=outcome > 0)

    assert temporaries_per_input_byte(loss, (1000,), (100_000,)) < 50
    values, outcome = jnp.linspace(0, 1, 1000), jnp.arange(20.0)
    assert jnp.allclose(loss(values, outcome), loss(jnp.tile(values, (20, 1)), outcome), rtol=1e-5)
