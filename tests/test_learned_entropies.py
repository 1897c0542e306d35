import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_entropies import P, Q

import elicit_jax as ej
from elicit_jax.entropies import InputConvex, Power, is_convex


@pytest.fixture(scope="module")
def network():
    return jax.jit(lambda key: InputConvex(3, width=8, depth=3, key=key))(jax.random.key(0))


def test_convex_for_any_parameters(network):
    rng = np.random.default_rng(0)
    for scale in [0.1, 1, 30]:
        entropy = jax.tree.map(lambda a, s=scale: s * rng.normal(size=a.shape), network)
        assert is_convex(entropy, 3 * rng.normal(size=(40, 3)))
    assert ej.audit(network, 3).strict


def test_gradients_reach_every_parameter(network):
    gradient = jax.jit(jax.grad(lambda entropy: entropy.score(ej.Categorical(P), 0)))(network)
    assert all((np.abs(leaf) > 0).all() for leaf in jax.tree.leaves(gradient))
    with pytest.raises(ValueError, match="length 3"):
        network.score(ej.Bernoulli(0.5), 0)


def test_gradient_of_divergences_in_gamma():
    def total(gamma):
        entropy = Power(gamma)
        between = entropy.divergence(ej.Categorical(logits=np.log(P)), ej.Categorical(Q))
        return between + entropy.pairwise_divergence([P], [Q])[0, 0]

    def by_definition(gamma):
        return np.sum(Q**gamma - P**gamma - gamma * P ** (gamma - 1) * (Q - P))

    want = (by_definition(2.5 + 1e-6) - by_definition(2.5 - 1e-6)) / 1e-6
    assert_allclose(jax.jit(jax.grad(total))(2.5), want, atol=1e-5)


def test_the_example_beats_its_baseline():
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "learn_an_entropy.py"))
    errors = example["learn"](steps=150)[1]
    assert errors["learned"] < 0.8 * errors["best multiple of Brier"]
