"""Ovcharov's Theorem 2.7."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from test_entropies import NAIVE_SHANNON, Own

import elicit_jax as ej
from elicit_jax.entropies import Power, Pseudospherical, Quadratic, Shannon, coherence_gains
from elicit_jax.entropies.coherence._projection import project

NESTED = [[0, 0], [0, 1], [1, 1]]
VENN = [[0, 0, 0, 0], [1, 0, 0, 1], [0, 1, 0, 1], [1, 1, 1, 1]]
DIE = [[f % 2 == 0, f <= 3, f >= 5, f == 6, f in (2, 3, 5)] for f in range(1, 7)]
BRIER, LOG = (Quadratic(), ej.brier_score), (Shannon(), Shannon())
INF = np.inf

TABLE = [
    (NESTED, [0.9, 0.4], BRIER, [0.65, 0.65], [0.125, 0.625, 0.125]),
    (NESTED, [0.9, 0.4], LOG, [0.710102] * 2, [0.336958, 1.638303, 0.336958]),
    (NESTED, [1, 0.4], LOG, [0.863514, 0.931757], [INF, INF, 0.698862]),
    (NESTED, [1, 0.0], LOG, [1 / 3, 2 / 3], [INF] * 3),
    (VENN, [0.7, 0.6, 0.1, 0.8], BRIER, [0.6, 0.5, 0.2, 0.9], [0.04] * 4),
    (VENN, [0.7, 0.6, 0.1, 0.8], LOG, [0.573026, 0.463161, 0.161903, 0.874284], [0.111618] * 4),
    (VENN, [0.9, 0.2, 0.5, 0.6], BRIER, [0.75, 0.35, 0.35, 0.75], [0.09, 0.09, 0.69, 0.09]),
    (
        VENN,
        [0.9, 0.2, 0.5, 0.6],
        LOG,
        [0.786061, 1 / 3, 1 / 3, 0.786061],
        [0.240105, 0.240105, 1.829132, 0.240105],
    ),
    (
        DIE,
        [0.3, 0.8, 0.6, 0.5, 0.4],
        BRIER,
        [0.4, 0.6, 0.4, 0.4, 0.4],
        [0.1, 0.3, 0.1, 0.7, 0.1, 0.1],
    ),
    (
        DIE,
        [0.3, 0.8, 0.6, 0.5, 0.4],
        LOG,
        [0.387690, 0.612310, 0.387690, 0.387690, 0.4],
        [0.227189, 0.617455, 0.227189, 1.546717, 0.293954, 0.227189],
    ),
]


@pytest.mark.parametrize(("worlds", "probs", "rule", "repaired", "gains"), TABLE)
def test_published_repairs(worlds, probs, rule, repaired, gains):
    got = ej.make_coherent(probs, worlds, rule[0])
    assert isinstance(got, np.ndarray)
    assert_allclose(got, repaired, atol=1e-6)
    assert_allclose(coherence_gains(probs, got, worlds, rule[1]), gains, atol=1e-6)


@pytest.mark.parametrize("entropy", [Quadratic(), Shannon(), Pseudospherical(10)])
def test_coherent_probabilities_are_kept(entropy):
    for probs in [[0.3, 0.6], [0.0, 1.0], [0.0, 0.25], [0.005, 0.01]]:
        assert_array_equal(ej.make_coherent(probs, NESTED, entropy), probs)


def test_rare_events_keep_their_digits():
    probs = np.array([1e-20, 1e-40])
    assert_allclose(ej.make_coherent(probs, NESTED, Shannon()), [1e-30, 1e-30], rtol=1e-9)


@pytest.mark.parametrize("entropy", [NAIVE_SHANNON, Pseudospherical(10)])
def test_any_entropy_gains_its_divergence_in_every_world(entropy):
    rng = np.random.default_rng(0)
    worlds = rng.random((12, 6)) < 0.35
    probs = np.stack([rng.random((8, 6)), rng.beta(0.2, 0.2, (8, 6)), rng.random((8, 6)).round(1)])
    repaired = ej.make_coherent(probs, worlds, entropy)
    hull = np.vstack([worlds.T, np.ones(12)])
    assert max(optimize.nnls(hull, [*g, 1])[1] for g in repaired.reshape(-1, 6)) < 1e-12
    gains = coherence_gains(probs, repaired, worlds, entropy).min(-1)
    least = entropy.divergence(ej.Bernoulli(probs), ej.Bernoulli(repaired)).sum(-1)
    assert (gains[:2] >= least[:2] - 1e-9).all()
    assert (gains[2] >= -1e-12).all()


def test_many_worlds_take_few_passes_in_float32():
    rng = np.random.default_rng(0)
    worlds = rng.random((10_000, 20)) < 0.5
    worlds[:, :10] = worlds[:, 10:] & np.roll(worlds[:, 10:], 1, axis=1)
    solve = jax.jit(lambda f, worlds: project(Shannon(), f, worlds, jnp.ones(10_000, bool)))
    for probs in np.float32(rng.random((3, 20))):
        found = solve(probs, np.float32(worlds))
        assert found.converged
        assert found.passes <= 40
        g = np.float64(found.pairs[:, 1])
        slopes = special.logit(g) - special.logit(probs)
        assert g @ slopes - (worlds @ slopes).min() < 1e-4  # this bounds the excess divergence


def test_jit_gradients_and_invalid_cases():
    def first(probs, gamma):
        repaired = ej.make_coherent(probs, NESTED, Power(gamma))
        return repaired[0, 0], repaired

    probs = jnp.array([[0.9, 0.4], [1.5, 0.4]])
    slopes, repaired = jax.jit(jax.grad(first, (0, 1), has_aux=True))(probs, 1.5)

    def by_definition(a, b, gamma):
        def slope(x):
            return x ** (gamma - 1) - (1 - x) ** (gamma - 1)

        return optimize.brentq(lambda g: 2 * slope(g) - slope(a) - slope(b), 0, 1, xtol=1e-15)

    z = np.array([0.9, 0.4, 1.5])
    want = [(by_definition(*z + h) - by_definition(*z - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    assert_allclose(repaired, [[by_definition(*z)] * 2, [np.nan] * 2], atol=1e-5)
    assert_allclose([*slopes[0][0], slopes[1]], want, atol=1e-4)
    assert np.isnan(slopes[0][1]).all()


def test_misuse_is_named():
    for probs, worlds, entropy, words in [
        ([0.5, 1.5], NESTED, Quadratic(), r"lie in \[0, 1\], got 1.5"),
        ([0.5, 0.5], [[0, 2]], Quadratic(), "only 0 and 1, got 2"),
        ([0.5, 0.5], VENN, Quadratic(), r"\[worlds, events\]"),
        (np.zeros(501), np.zeros((1, 501)), Quadratic(), "At most 500"),
        ([0.9, 0.4], NESTED, Own(lambda p: -p @ p), "did not converge.*strictly convex"),
    ]:
        with pytest.raises(ValueError, match=words):
            ej.make_coherent(probs, worlds, entropy)
    assert np.isnan(ej.make_coherent([0.5, np.nan], NESTED, Quadratic())).all()


@pytest.mark.parametrize("place", [np.asarray, jnp.asarray])
def test_a_steep_entropy_gains_in_every_world_near_0_and_1(place):
    entropy = Own(lambda p: -jnp.log(p).sum())
    gaps = np.random.default_rng(0).uniform([0.2, 1], [1, 1.2], (50, 2))
    near_ends = [1 - 1e-4 * gaps, 1 - 1e-6 * gaps, 1e-6 * gaps[:, ::-1]]
    probs = np.float32(np.concatenate(near_ends))
    repaired = np.float64(ej.make_coherent(place(probs), NESTED, entropy))
    assert coherence_gains(np.float64(probs), repaired, NESTED, entropy).min() > -3e-5
    assert np.max(repaired[:, 0] - repaired[:, 1]) <= (1e-15 if place is np.asarray else 1e-5)
