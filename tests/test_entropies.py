"""Ovcharov's Theorem 4.1: the numbers of Table 1, propriety, and the traps of autodiff."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import elicit_jax as ej
from elicit_jax.entropies import (
    Kernel,
    Power,
    Pseudospherical,
    Quadratic,
    Separable,
    Shannon,
    Spherical,
)

P, Q = np.array([0.2, 0.3, 0.5]), np.array([0.5, 0.25, 0.25])
EDGE, OUTCOMES = np.array([0.5, 0.5, 0.0]), np.arange(3)


class Own(ej.Entropy):
    """Defines only `__call__`, so that everything else is derived."""

    function: object

    def __call__(self, p):
        return self.function(p)


BURG = Separable(lambda p: -jnp.log(p))
NAIVE_SHANNON = Own(lambda p: jnp.sum(p * jnp.log(p)))
MASKED_SHANNON = Own(lambda p: jnp.sum(p * jnp.log(jnp.where(p > 0, p, 1))))

# Φ(p), the rewards S(p, ·), D(p, q) and D(q, p)
TABLE = {
    "shannon": (Shannon(), -1.029653, [-1.609438, -1.203973, -0.693147], 0.239278, 0.218012),
    "quadratic": (Quadratic(), 0.38, [0.02, 0.22, 0.62], 0.155, 0.155),
    "spherical": (Spherical(), 0.616441, [0.324443, 0.486664, 0.811107], 0.125708, 0.126544),
    "power 1.5": (Power(1.5), 0.607313, [0.367164, 0.517927, 0.757004], 0.101239, 0.096958),
    "power 3": (Power(3), 0.16, [-0.2, -0.05, 0.43], 0.16125, 0.1725),
    "pseudo 1.5": (
        Pseudospherical(1.5),
        0.717147,
        [0.528094, 0.646780, 0.834989],
        0.079696,
        0.076484,
    ),
    "pseudo 3": (Pseudospherical(3), 0.542884, [0.135721, 0.305372, 0.848256], 0.182341, 0.198174),
    "burg": (BURG, 3.506558, [1.506558, 3.173225, 4.506558], 0.792511, 0.640822),
    "max": (Own(jnp.max), 0.5, [0, 0, 1], 0.25, 0.3),
}
ENTROPIES = {name: row[0] for name, row in TABLE.items()} | {
    "naive shannon": NAIVE_SHANNON,
    "masked shannon": MASKED_SHANNON,
    "xlogy": Separable(lambda p: jax.scipy.special.xlogy(p, p)),
    "root": Separable(lambda p: p * jnp.sqrt(p)),
    "kernel": Kernel(),
    "both ends": Separable(lambda p: p * jnp.log(p) + (1 - p) * jnp.log(1 - p)),
    "scaled down": Own(lambda p: jnp.sum(p * jnp.log(p / (2 * p.sum())))),
}
every_entropy = pytest.mark.parametrize("entropy", ENTROPIES.values(), ids=list(ENTROPIES))
simplex = (
    st.lists(st.just(0.0) | st.floats(1e-6, 1), min_size=3, max_size=3)
    .filter(sum)
    .map(lambda p: np.array(p) / sum(p))
)


@pytest.mark.parametrize("row", TABLE.values(), ids=list(TABLE))
def test_table_1(row):
    entropy, height, rewards, forward, backward = row
    assert_allclose(entropy(jnp.asarray(P)), height, atol=1e-6)
    for forecast in [ej.Categorical(P), ej.Categorical(logits=np.log(P) + 3)]:
        assert_allclose(-entropy.score(forecast, OUTCOMES), rewards, atol=1e-6)
    assert_allclose(entropy.divergence([P, Q], [Q, P]), [forward, backward], atol=1e-6)


def test_subgradient_and_divergence_off_the_simplex():
    assert_allclose(Shannon().subgradient(P), [-0.609438, -0.203973, 0.306853], atol=1e-6)
    assert_allclose(Quadratic().divergence(2 * P, 0.8 * Q), 0.8)
    assert_allclose(Shannon().divergence(2 * P, 0.8 * Q), 0.658390, atol=1e-6)
    assert_allclose(Power(1.5).subgradient([-4.0, 0.0, 1.0]), [-3, 0, 1.5])
    logsumexp = Own(jax.nn.logsumexp)
    assert_allclose(logsumexp.divergence([1, 0], [0, 2]), 1.006842, atol=1e-6)


def test_score_ignores_the_formula_off_the_simplex():
    odd = Own(lambda p: jnp.sum(p**2) + 7 * (p.sum() - 1) * jnp.exp(p[0]))
    assert_allclose(-odd.score(ej.Categorical(P), OUTCOMES), [0.02, 0.22, 0.62])


@every_entropy
@given(truth=simplex, forecast=simplex)
def test_truth_is_best_on_the_whole_simplex(entropy, truth, forecast):
    def risk(p):
        losses = entropy.score(ej.Categorical(p), OUTCOMES)
        assert not np.isnan(losses).any()
        return truth[truth > 0] @ losses[truth > 0]

    assert risk(forecast) >= risk(truth) - 1e-9


def test_boundary_values():
    forecast = ej.Categorical(EDGE)
    assert_allclose(Shannon().score(forecast, OUTCOMES), [np.log(2), np.log(2), np.inf])
    assert_allclose(Quadratic().score(forecast, OUTCOMES), [-0.5, -0.5, 0.5])
    assert_allclose(Power(1.01).score(forecast, 2), 0.01 * 2 * 0.5**1.01)
    for entropy in [NAIVE_SHANNON, MASKED_SHANNON]:
        assert_allclose(
            entropy.score(forecast, OUTCOMES),
            [0.693147, 0.693147, 708.396419 - np.log(1024)],
            atol=1e-6,
        )
    assert_allclose(
        Shannon().divergence([EDGE, EDGE, P], [EDGE, P, EDGE]), [0, np.inf, 0.713558], atol=1e-6
    )


def test_a_kink_gives_a_subgradient():
    assert_allclose(-Own(jnp.max).score(ej.Categorical([0.4, 0.4, 0.2]), OUTCOMES), [0.5, 0.5, 0])


def test_training_gradients():
    def gradient(entropy, **given):
        return jax.grad(lambda f: entropy.score(f, 0))(ej.Categorical(**given))

    for entropy in [Quadratic(), Own(lambda p: p @ p)]:
        assert_allclose(gradient(entropy, probs=P).probs, [-1.6, 0.6, 1.0], atol=1e-6)
        assert_allclose(
            gradient(entropy, logits=np.log(P)).logits, [-0.392, 0.072, 0.32], atol=1e-6
        )
        assert_allclose(gradient(entropy, probs=EDGE[::-1]).probs, [-2, 1, 1], atol=1e-6)
    for entropy in [Shannon(), NAIVE_SHANNON]:
        assert_allclose(gradient(entropy, logits=np.log(P)).logits, [-0.8, 0.3, 0.5], atol=1e-6)
        assert_allclose(gradient(entropy, logits=[-200.0, 0, -60]).logits, [-1, 1, 0], atol=1e-5)


@every_entropy
def test_gradients_are_finite_for_all_finite_logits(entropy):
    gaps = np.array([0, 1, 20, 44, 60, 87, 104, 1e4, 1e30], np.float32)
    logits = np.stack([0 * gaps, -gaps, gaps / 2], axis=-1)[:, None].repeat(3, axis=1)
    for forecast in [ej.Categorical(logits=logits), ej.Bernoulli(logit=logits[..., 1])]:
        labels = np.minimum(OUTCOMES, 1 + isinstance(forecast, ej.Categorical))
        gradient = jax.grad(lambda f, labels=labels: entropy.score(f, labels).sum())(forecast)
        assert np.isfinite(jax.tree.leaves(gradient)[0]).all()


NAMED = {
    "log": (ej.log_score, Shannon(), 0),
    "brier": (ej.brier_score, Quadratic(), 1),
    "quadratic": (ej.quadratic_score, Quadratic(), 0),
    "spherical": (ej.spherical_score, Spherical(), 1),
    "power": (functools.partial(ej.power_score, gamma=1.3), Power(1.3), 0),
    "pseudo": (functools.partial(ej.pseudospherical_score, gamma=4), Pseudospherical(4), 0),
    "rps": (ej.rps, Kernel(), 0),
}


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("k", [2, 7, 40])
@pytest.mark.parametrize(("score", "entropy", "constant"), NAMED.values(), ids=list(NAMED))
def test_named_scores_equal_the_derived_ones(score, entropy, constant, k):
    rng = np.random.default_rng(k)
    logits, labels = 2 * rng.normal(size=(9, k)), rng.integers(k, size=9)

    def with_gradient(score, build):
        return jax.vmap(jax.value_and_grad(lambda z, y: score(build(z), y)))(logits, labels)

    value, gradient = with_gradient(Own(entropy).score, lambda z: ej.Categorical(logits=z))
    for build in [lambda z: ej.Categorical(logits=z), lambda z: ej.Categorical(jax.nn.softmax(z))]:
        got = with_gradient(score, build)
        assert_allclose(got[0], value + constant, atol=1e-12)
        assert_allclose(got[1], gradient, atol=1e-12)


@pytest.mark.parametrize("name", NAMED)
def test_bernoulli_is_two_classes(name):
    score, prob, outcome = NAMED[name][0], np.array([0.2, 0.7, 0.5]), np.array([True, False, True])
    want = score(ej.Categorical(np.stack([1 - prob, prob], -1)), outcome)
    want = want / 2 if name == "brier" else want
    assert_allclose(score(ej.Bernoulli(prob), outcome), want, rtol=1e-12)
    assert_allclose(score(ej.Bernoulli(logit=np.log(prob / (1 - prob))), outcome), want, rtol=1e-12)


@pytest.mark.parametrize("outcome", [0, [0, 0]], ids=["own", "shared"])
def test_tiny_losses_keep_their_digits(outcome):
    logits = jnp.array([30.0, 0.0, -1.0])
    rest = np.exp([-30.0, -31.0])
    value, gradient = jax.value_and_grad(
        lambda z: ej.log_score(ej.Categorical(logits=z), outcome).mean()
    )(logits)
    assert_allclose(value, rest.sum(), rtol=1e-5)
    assert_allclose(gradient, [-rest.sum(), *rest], rtol=1e-5)
    nearly = ej.Categorical(np.float32([1 - 2**-16, 2**-16]))
    assert_allclose(ej.brier_score(nearly, outcome), 2 * 2.0**-32)
    assert_allclose(ej.rps(nearly, outcome), 2.0**-32)


def test_power_of_a_probability_that_underflows():
    forecast = ej.Categorical(logits=np.float32([0, -200]))
    assert_allclose(ej.power_score(forecast, 1, gamma=1.01), 0.01 - 1.01 * np.exp(-2), rtol=1e-5)
    assert_allclose(ej.pseudospherical_score(forecast, 1, gamma=1.01), -np.exp(-2), rtol=1e-5)


def test_rps_normalised():
    assert_allclose(ej.rps(ej.Categorical(P), 0, normalise=True), (0.8**2 + 0.5**2) / 2)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("kind", [Power, Pseudospherical])
@pytest.mark.parametrize("given", ["probs", "logits"])
def test_gradient_in_gamma_with_a_masked_case(kind, given):
    values = np.array([EDGE, P, [np.nan] * 3])
    with np.errstate(divide="ignore"):
        forecast = ej.Categorical(**{given: values if given == "probs" else np.log(values)})

    def loss(gamma):
        return kind(gamma).score(forecast, [0, 1, 7], where=[True, True, False]).sum()

    assert_allclose(jax.grad(loss)(2.5), (loss(2.5 + 1e-6) - loss(2.5 - 1e-6)) / 2e-6, rtol=1e-6)
    assert np.isnan(loss(jnp.asarray(0.5)))


def test_gradients_reach_fields_and_closures():
    class Scaled(ej.Entropy):
        scale: jax.Array

        def __call__(self, p):
            return self.scale * jnp.sum(p**2)

    forecast = ej.Categorical([P, [np.nan] * 3])
    for build in [Scaled, lambda scale: Separable(lambda p: scale * p**2)]:

        def loss(scale, build=build):
            return build(scale).score(forecast, 2, where=[True, False]).sum()

        assert_allclose(eqx.filter_jit(jax.grad(loss))(jnp.array(3.0)), -0.62, rtol=1e-6)


def test_kernel_entropy_takes_similarities_and_distances():
    members, outcome = np.array([0.0, 1.0, 3.0]), 2.0
    assert_allclose(Kernel().score(ej.Ensemble(members), outcome), 2 / 3)
    for kernel in [lambda a, b: jnp.abs(a - b), lambda a, b: -jnp.abs(a - b)]:
        assert_allclose(Kernel(kernel).score(ej.Ensemble(members, P), outcome), 0.54)
    between = np.exp(-((members[:, None] - members) ** 2)).mean()
    want = between / 2 - np.exp(-((members - outcome) ** 2)).mean()
    gaussian = Kernel(lambda a, b: jnp.exp(-((a - b) ** 2)))
    assert_allclose(gaussian.score(ej.Ensemble(members), outcome), want)


def test_misuse_is_named():
    with pytest.raises(ValueError, match="must map one vector to a scalar"):
        Own(jnp.square).score(ej.Categorical(P), 0)
    with pytest.raises(ValueError, match="`gamma` must be finite and above 1, got 1"):
        Power(1)
    with pytest.raises(ValueError, match="vectors of one length"):
        Quadratic().divergence(P, P[:1])


def test_kernel_with_a_cusp_or_a_constant():
    root = Kernel(lambda a, b: jnp.abs(a - b) ** 0.5)
    for transform in (jax.grad, jax.jacfwd):
        gradient = transform(lambda x: root.score(ej.Ensemble(x), 4.0))(jnp.array([0.0, 4.0]))
        assert_allclose(gradient, [-1 / 8 + 1 / 16, -1 / 16], rtol=1e-6)
    assert Kernel(lambda a, b: 1 + jnp.abs(a - b)).score(ej.Ensemble([1, 1]), 1) == 0.5


@pytest.mark.parametrize("gap", [30.0, 45.0, 60.0, 70.0])
def test_steep_entropies_have_their_gradient_at_tiny_probabilities(gap):
    logits = jnp.array([-gap, 0.0])

    def slope(phi):
        entropy = ej.entropies.Separable(phi)
        return jax.grad(lambda z: entropy.score(ej.Categorical(logits=z), 0))(logits)

    # The losses are 1 / (2 √p) and -ln p, up to terms that are negligible here.
    assert_allclose(slope(lambda p: -jnp.sqrt(p)), np.exp(gap / 2) * np.array([-1, 1]) / 4, 1e-4)
    assert_allclose(slope(lambda p: p * jnp.log(p)), [-1, 1], 1e-5)

    def scaled(t):
        entropy = ej.entropies.Separable(lambda p: t * p * jnp.log(p))
        return entropy.score(ej.Categorical(logits=logits), 0)

    assert_allclose(jax.grad(scaled)(2.0), gap, 1e-4)


def test_a_steep_entropy_has_its_gradient_far_in_the_tail_of_a_density():
    entropy = ej.entropies.Separable(lambda p: -(p**0.75))
    slope = jax.grad(lambda y: entropy.score(ej.Laplace(0.0, 1.0), y))(60.0)
    assert_allclose(slope, 0.75 / 4 * (np.exp(-60) / 2) ** -0.25, 1e-4)
