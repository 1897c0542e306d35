"""Temporary memory, as XLA plans it, grows no faster than the input. Nothing is run."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import elicit_jax as ej
from elicit_jax.kernels import _plain_pairs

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


def test_a_shared_covariance_is_factorised_once():
    def loss(means, covariance):
        return ej.log_score(ej.MultivariateNormal(means, covariance), jnp.zeros(200))

    assert temporaries_per_input_byte(loss, (3000, 200), (200, 200)) < 10
    means = np.random.default_rng(0).normal(size=(30, 200)).astype("f")
    want = (means**2).sum(-1) / 8 + 100 * np.log(8 * np.pi)
    law = ej.MultivariateNormal(jnp.asarray(means), 4 * jnp.eye(200))
    assert law.covariance.strides[0] == 0
    for score in (ej.log_score, jax.vmap(ej.log_score, (0, None))):
        np.testing.assert_allclose(score(law, np.zeros(200, "f")), want, 1e-5)


def test_one_mixture_is_not_copied_for_each_outcome():
    def score(members, outcome):
        return ej.log_score(ej.kernel_density(ej.Ensemble(members), 0.1), outcome)

    types = (jax.ShapeDtypeStruct((size,), np.float32) for size in (10_000, 20_000))
    with jax.default_device(jax.devices("cpu")[0]):
        assert jax.jit(score).lower(*types).compile().memory_analysis().temp_size_in_bytes < 2e7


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


def laplace(a, b):
    return jnp.exp(-jnp.linalg.norm(a - b))


@pytest.mark.parametrize(
    ("score", "m", "d"),
    [
        (ej.energy_score, 1000, 2),
        (ej.energy_score, 1000, 20),
        (ej.variogram_score, 4, 1000),
        (functools.partial(ej.kernel_score, kernel=laplace), 1000, 2),
        (ej.dawid_sebastiani_score, 200, 100),
    ],
)
def test_vector_scores(score, m, d):
    def loss(members, outcome):
        return score(ej.VectorEnsemble(members), outcome)

    assert temporaries_per_input_byte(loss, (257, m, d), (257, d)) < 20


@pytest.mark.parametrize(
    ("form", "m", "d"),
    [
        (_plain_pairs.radial, 1000, 2),
        (functools.partial(_plain_pairs.variogram, order=0.5, fair=True), 4, 1000),
    ],
)
def test_plain_sums_over_pairs(form, m, d):
    assert temporaries_per_input_byte(form, (257, m, d), (257, d), (257, m), (257,)) < 20


def test_gradient_in_the_pair_weights():
    def loss(pair_weights, members):
        return ej.variogram_score(
            ej.VectorEnsemble(members), members[:, 0], pair_weights=pair_weights
        )

    assert temporaries_per_input_byte(loss, (300, 300), (257, 4, 300)) < 20


@pytest.mark.parametrize("score", [ej.energy_score, ej.variogram_score])
def test_one_vector_ensemble_is_not_copied_for_each_outcome(score):
    def loss(members, outcome):
        return score(ej.VectorEnsemble(members), outcome)

    assert temporaries_per_input_byte(loss, (1000, 3), (100_000, 3)) < 20
