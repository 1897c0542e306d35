"""Entropies of densities. The figures are those of Ovcharov (2018), recomputed."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from laws import LAWS
from numpy.testing import assert_allclose
from scipy import integrate, stats

import elicit_jax as ej
from elicit_jax import entropies as E


class Derived(ej.DensityEntropy):
    """A built-in without its closed forms."""

    entropy: ej.DensityEntropy

    def __call__(self, p, weights=1.0):
        return self.entropy(p, weights)


TABLE_2 = [
    (E.Shannon(), -1.418939, -1.043939),
    (E.Quadratic(), 0.282095, 0.422036),
    (E.Spherical(), 0.531126, 0.662866),
    (E.Power(1.5), 0.515715, 0.632169),
    (E.Pseudospherical(1.5), 0.643092, 0.739904),
]


@pytest.mark.parametrize(("entropy", "height", "reward"), TABLE_2)
def test_the_standard_normal(entropy, height, reward):
    law = ej.Normal(0.0, 1.0)
    assert entropy.score(law, 0.5) == pytest.approx(-reward, abs=1e-6)
    assert Derived(entropy).score(law, 0.5) == pytest.approx(entropy.score(law, 0.5), rel=1e-12)
    assert entropy.expected_score(law, law) == pytest.approx(-height, abs=1e-6)


@pytest.mark.parametrize("name", ["t", "beta", "gev", "censored mixture", "poisson"])
def test_the_functional_derivative_gives_the_closed_form(name):
    forecast, y = LAWS[name][0], np.array([0.0, 1, 2, -4])
    want = ej.pseudospherical_score(forecast, y, gamma=1.7)
    assert_allclose(Derived(E.Pseudospherical(1.7)).score(forecast, y), want, rtol=1e-9, atol=1e-15)


def test_quadrature_follows_location_and_scale_in_float32():
    law = ej.Logistic(*np.float32([[0, 1e6, 0, 5], [1, 0.25, 1e-6, 1e6]]))
    y = law.loc + law.scale * np.float32([0.5, -2, 30, 1])

    def with_gradient(score):
        return jax.jit(jax.vmap(jax.value_and_grad(score)))(law, y)

    got, want = (
        with_gradient(E.Separable(lambda p: p * jnp.log(p)).score),
        with_gradient(ej.log_score),
    )
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=5e-5), got, want)


def test_gradients_reach_the_exponent():
    def loss(gamma, wrap):
        return wrap(E.Power(gamma)).score(ej.Logistic(0.0, 2.0), 0.5)

    h = 1e-6
    want = (loss(1.5 + h, lambda e: e) - loss(1.5 - h, lambda e: e)) / (2 * h)
    for wrap in (lambda e: e, Derived):
        assert jax.grad(loss)(1.5, wrap) == pytest.approx(want, rel=1e-4)


def test_divergences_between_densities():
    p, q = ej.Normal([1.0, 50], [2, 0.1]), ej.Normal(0.0, 1.0)
    kl = np.log(p.scale) + (1 + p.loc**2) / (2 * p.scale**2) - 0.5
    assert_allclose(E.Shannon().divergence(p, q), kl, rtol=1e-10)
    cross = stats.norm(p.loc, np.hypot(p.scale, 1)).pdf(0)
    want = (1 / p.scale + 1) / (2 * np.sqrt(np.pi)) - 2 * cross
    assert_allclose(E.Quadratic().divergence(p, q), want, rtol=1e-10)
    fisher = p.loc**2 / p.scale**4 + (1 - p.scale**-2) ** 2
    assert_allclose(E.Fisher().divergence(p, q), fisher, rtol=1e-10)
    assert E.Shannon().divergence(ej.Poisson(2), ej.Poisson(3)) == pytest.approx(
        3 * np.log(1.5) - 1
    )
    assert E.Shannon().divergence(ej.Exponential(1), q) == np.inf


def test_a_divergence_counts_atoms():
    p, q = stats.norm(1, 2), stats.norm(0, 1)
    inner = integrate.quad(lambda t: q.pdf(t) * (q.logpdf(t) - p.logpdf(t)), 0, np.inf)[0]
    laws = (ej.Censored(ej.Normal(law.mean(), law.std()), 0.0) for law in (p, q))
    assert E.Shannon().divergence(*laws) == pytest.approx(inner + np.log(0.5 / p.cdf(0)) / 2)


def test_a_density_has_only_one_sided_neighbours():
    """Example 3.6: a small multiple of a wider law takes the density below 0 far out."""
    for t, x in [(0.01, 3.758836), (1e-6, 6.220109)]:
        narrow, wide = ej.log_score(ej.Normal(0, [1, 2]), x)
        assert wide - narrow == pytest.approx(np.log(t), abs=1e-5)


def test_hyvarinen_scores():
    assert ej.hyvarinen_score(ej.Logistic(0, 1), 0.5) == pytest.approx(-0.880030, abs=1e-6)
    assert_allclose(E.Fisher().score(lambda x: 7 - x**2 / 2, [0.5, 1]), [-1.75, -1])

    class Energy(eqx.Module):
        precision: jax.Array

        def __call__(self, x, loc):
            return 3 - (x - loc) @ self.precision @ (x - loc) / 2

    precision, loc, y = np.array([[2, 0.5], [0.5, 1]]), np.eye(3, 2), np.arange(6.0).reshape(3, 2)

    def unnormalised(precision):
        return ej.hyvarinen_score(ej.LogDensity(Energy(precision), loc), y).sum()

    def normalised(precision):
        return ej.hyvarinen_score(ej.MultivariateNormal(loc, jnp.linalg.inv(precision)), y).sum()

    got, want = (jax.jit(jax.value_and_grad(f))(precision) for f in (unnormalised, normalised))
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-5), got, want)


class OfClassesOnly(ej.Entropy):
    def __call__(self, p):
        return jnp.sum(p**3)


@pytest.mark.parametrize(
    "call",
    [
        lambda: OfClassesOnly().score(ej.Normal(0, 1), 0),
        lambda: E.Mahalanobis(np.eye(2)).score(ej.Normal(0, 1), 0),
        lambda: E.Shannon().score(ej.Ensemble([0, 1]), 0),
        lambda: E.Fisher().score(ej.Categorical([0.5, 0.5]), 0),
        lambda: ej.hyvarinen_score(ej.Poisson(1), 0),
        lambda: ej.hyvarinen_score(ej.Laplace(0, 1), 0),
        lambda: ej.hyvarinen_score(ej.Censored(ej.Normal(0, 1), 0), 1),
        lambda: E.Shannon().divergence(ej.Poisson(1), ej.Normal(0, 1)),
        lambda: E.Shannon().divergence(ej.Normal(0, 1), [0.5, 0.5]),
    ],
)
def test_a_pairing_without_meaning_raises(call):
    with pytest.raises(TypeError, match=r"does not apply|needs two discrete"):
        call()


class WithoutWeights(ej.DensityEntropy):
    def __call__(self, p, weights=1.0):
        return jnp.sum(p**2)


@pytest.mark.parametrize("entropy", [WithoutWeights(), E.Separable(lambda t: -jnp.log(t))])
def test_an_entropy_that_is_no_integral_is_refused(entropy):
    with pytest.raises(ValueError, match="`entropy` must use its `weights`"):
        entropy.score(ej.Normal(0.0, 1.0), 0.5)


def test_entropies_with_the_same_score():
    law, shifted = ej.Normal(0.0, 1.0), E.Separable(lambda t: (1 - t) ** 2)
    assert shifted.score(law, 0.5) == pytest.approx(-0.422036 + 2, abs=1e-6)
    assert Derived(E.Quadratic().homogeneous()).score(law, 0.5) == pytest.approx(
        -0.422036, abs=1e-6
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda: E.Shannon().divergence(ej.Uniform(0, 1), ej.Beta(0.1, 0.1)),
        lambda: E.Shannon().divergence(ej.Normal(0, 1), ej.StudentT(2)),
        lambda: Derived(E.Shannon()).divergence(ej.Normal(0, 1), ej.Normal(0, 100)),
        lambda: Derived(E.Power(3)).score(ej.Gamma(0.5, 1), 0.5),
    ],
)
def test_an_integral_that_the_nodes_cannot_finish_is_refused(call):
    with pytest.raises(ValueError, match="quadrature can finish"):
        call()


def test_a_kernel_entropy_scores_vectors():
    members, y = ej.VectorEnsemble([[0.0, 0], [1, 0], [0, 2]]), [1.0, 1]
    for kernel in (E.Kernel(), E.Kernel(lambda a, b: jnp.linalg.norm(a - b))):
        assert kernel.score(members, y) == pytest.approx(0.694357, abs=1e-6)
        assert kernel.divergence(members, ej.VectorEnsemble([y])) == pytest.approx(
            0.694357, abs=1e-6
        )
        assert_allclose(jax.grad(kernel.score)(members, y).members[0], -0.124591, atol=1e-6)
