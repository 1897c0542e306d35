"""Ovcharov's sections 3 to 5: divergences, the cone and regularity."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from test_entropies import BURG, EDGE, NAIVE_SHANNON, OUTCOMES, TABLE, Own, P, Q

import elicit_jax as ej
from elicit_jax import entropies
from elicit_jax.entropies import (
    FromDivergence,
    Kernel,
    Mahalanobis,
    Power,
    Quadratic,
    Separable,
    Shannon,
    Spherical,
)

MAX, TIE, ACROSS = TABLE["max"][0], np.array([0.4, 0.4, 0.2]), np.array([1.0, -1, 0])
FORM = Mahalanobis([[2.0, 1.0], [1.0, 3.0]])
LINE = np.array([0.5, 1, 2, 3.5])


def close(got, want):
    assert_allclose(got, want, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("entropy", "want"),
    [
        (Quadratic(), [1, 1]),
        (Shannon(), [0.386294, 0.306853]),
        (BURG, [0.306853, 0.193147]),
        (Power(3), [4, 5]),
    ],
)
def test_divergence_of_numbers(entropy, want):
    close([entropy.divergence(1, 2), entropy.divergence(2.0, 1.0)], want)


def test_only_quadratic_forms_are_symmetric():
    points = np.array([[1.0, 0], [0, 2]])
    close(FORM.pairwise_divergence(points, points), [[0, 10], [10, 0]])
    assert entropies.is_symmetric(FORM, points + 1e6)
    found = entropies.is_symmetric(Own(jax.nn.logsumexp), points)
    assert not found
    close(found.gap, 1.006842 - 0.828725)


def test_convexity_by_the_sign_of_the_divergence():
    found = entropies.is_convex(Own(lambda p: -p @ p), [P, Q])
    assert not found
    close(found.gap, 0.155)
    affine = Own(lambda p: p @ jnp.array([3.0, -1, 7]) + 1)
    close(affine.divergence(2 * P, 0.8 * Q), 0)
    close(MAX.divergence(P, [0.1, 0.3, 0.6]), 0)
    assert all(entropies.is_convex(entropy, 3) for entropy in [affine, Shannon(), MAX])
    # Convex, but autodiff's slope at the kink is no subgradient.
    assert not entropies.is_convex(Separable(lambda x: abs(x - 1) - 0.5 * abs(1 - x)), [1.0, 2.0])


@pytest.mark.parametrize(
    ("entropy", "points", "jointly", "separately"),
    [
        (Shannon(), LINE, True, True),
        (Power(1.5), LINE, True, True),
        (BURG, LINE, False, False),
        (Power(3), LINE, False, False),
        (Power(3), [1.0, 1.2, 1.5], False, True),  # d is convex in a where a > x / 2
        (MAX, 3, False, False),
        (Own(lambda p: p @ p + (p.sum() - 1) * jnp.exp(p[0])), 3, True, True),
    ],
)
def test_joint_and_separate_convexity(entropy, points, jointly, separately):
    assert entropies.is_jointly_convex(entropy, points).passed == jointly
    assert entropies.is_separately_convex(entropy, points).passed == separately


@pytest.mark.usefixtures("x64")
def test_hessian_of_a_divergence():
    hessian = jax.jit(jax.hessian(lambda z: BURG.divergence(z[0], z[1])))(jnp.array([1.0, 2.0]))
    close(np.linalg.eigvalsh(hessian), [-0.075184, 3.325184])


def test_the_mean_minimises():
    x = np.array([1.0, 2.0, 4.0])
    close(entropies.centroid(Shannon(), x, P), [2.8, 0.305543])
    close(P @ Shannon().divergence([2.0], x[:, None]), 0.447665)
    close(Shannon().divergence(2.0, 2.8), 0.142122)
    close(entropies.centroid(Shannon(), x**2, 5 * P).mean, 9.4)
    close(entropies.centroid(Quadratic(), [P, Q]).information, 0.155 / 4)


@pytest.mark.parametrize(
    ("divergence", "given", "rebuilt"),
    [
        (lambda p, q: q @ jnp.log(q / p), 0.239278, 0.239278),
        (lambda p, q: p @ jnp.log(p / q), 0.218012, 0.264170),
        (lambda p, q: jnp.sum((p**0.5 - q**0.5) ** 2), 0.112715, 0.124622),
        (lambda p, q: -jnp.sum((p - q) ** 2), -0.155, -0.155),
    ],
)
def test_whether_a_divergence_is_bregman(divergence, given, rebuilt):
    close(divergence(P, Q), given)
    close(FromDivergence(divergence, np.full(3, 1 / 3)).divergence(P, Q), rebuilt)
    assert entropies.is_bregman(divergence, 3).passed == (given == rebuilt > 0)


def test_checks_refuse_bad_points():
    for points, words in [(1000, "2 to 200"), ([np.nan], "finite"), ([-1.0, -2.0], "domain")]:
        with pytest.raises(ValueError, match=words):
            entropies.is_convex(BURG, points)


@pytest.mark.parametrize("name", ["shannon", "quadratic", "power 1.5"])
def test_divergence_between_class_forecasts(name):
    entropy, *_, forward, _ = TABLE[name]
    logits = ej.Categorical(logits=np.log([P, Q]) + 2)
    close(entropy.divergence(logits, ej.Categorical(Q)), [forward, 0])
    close(entropy.divergence(ej.Categorical(P), logits)[1], forward)
    expected = Q @ entropy.score(ej.Categorical(P), OUTCOMES)
    close(entropy.expected_score(logits, ej.Categorical(Q))[0], expected)


def test_divergence_from_logits_that_underflow():
    def divergence(logits):
        return Shannon().divergence(ej.Categorical(logits=logits), ej.Categorical(EDGE))

    value, gradient = jax.jit(jax.value_and_grad(divergence))(jnp.array([0.0, -200, -300]))
    assert_allclose(value, 100 - np.log(2), rtol=1e-6)
    close(gradient, [0.5, -0.5, 0])
    binary = Shannon().divergence(ej.Bernoulli(logit=[0.0, -800.0]), ej.Bernoulli(0.25))
    close(binary, np.array([np.log(2), 200]) - special.entr([0.25, 0.75]).sum())


def test_bad_pairs_are_named():
    with pytest.raises(ValueError, match=r"`q.prob` must lie in \[0, 1\], got 1.5 at index 1"):
        Quadratic().divergence(ej.Bernoulli(0.5), ej.Bernoulli([0.2, 1.5]))
    assert np.isnan(Quadratic().divergence(ej.Bernoulli(0.5), ej.Bernoulli(jnp.array(1.5))))
    with pytest.raises(ValueError, match="2 classes, but `q` has 3"):
        Quadratic().divergence(ej.Bernoulli(0.5), ej.Categorical(P))
    for p, q in [(P, ej.Categorical(P)), (ej.Ensemble(P), ej.Ensemble(Q))]:
        with pytest.raises(TypeError, match="does not apply"):
            Quadratic().divergence(p, q)


def test_divergence_between_ensembles():
    x, y = np.array([0.0, 1.0, 3.0]), np.array([[2.0, 2.0], [0.5, 4.0], [2.0, np.nan]])
    # The integral of (F - G)², interval by interval.
    second = 0.5 * 0.2**2 + 0.5 * 0.05**2 + 2 * 0.25**2 + 0.75**2
    got = Kernel().divergence(ej.Ensemble(x, P), ej.Ensemble(y, [1, 3]), nan_policy="omit")
    close(got, [0.54, second, 0.54])
    close(Kernel().divergence(P, Q), np.sum(np.cumsum(P - Q) ** 2))


@pytest.mark.parametrize(
    ("kernel", "matrix"),
    [
        (lambda a, b: a == b, lambda a, b: 1.0 * (a == b)),
        (lambda a, b: jnp.sin(a - b) / (a - b), lambda a, b: np.sinc((a - b) / np.pi)),
        (lambda a, b: 1 / (a + b), lambda a, b: 1 / (a + b)),
        (jnp.minimum, np.minimum),
    ],
    ids=["indicator", "0 over 0", "pole at 0", "brownian"],
)
def test_hard_kernels(kernel, matrix):
    x = np.array([1.0, 1.0, 3.0])
    want = matrix(x[:, None], x).mean() / 2 - matrix(x, 3.0).mean()
    close(Kernel(kernel).score(ej.Ensemble([*x, np.nan]), 3.0, nan_policy="omit"), want)


@pytest.mark.usefixtures("x64")
def test_gradients_of_a_kernel_with_a_cusp_and_parameters():
    def score(z):
        def kernel(a, b):
            return z[0] * a * b * jnp.exp(-jnp.sqrt((a - b) ** 2 / z[1]))

        return Kernel(kernel).score(ej.Ensemble(z[2:]), 2.0)

    def by_definition(z):
        x = np.append(z[2:], 2.0)
        matrix = z[0] * np.outer(x, x) * np.exp(-np.abs(x[:, None] - x) / z[1] ** 0.5)
        return matrix[:-1, :-1].mean() / 2 - matrix[-1, :-1].mean()

    z = np.array([1.5, 0.7, 0.5, 1.0, 3.0])
    want = [(by_definition(z + h) - by_definition(z - h)) / 2e-6 for h in 1e-6 * np.eye(5)]
    close(jax.jit(jax.grad(score))(z), want)


@pytest.mark.parametrize(
    "entropy", [Shannon(), NAIVE_SHANNON, Power(1.01), Separable(lambda p: -jnp.sqrt(p))]
)
def test_pairwise_divergence_with_zeros_and_nan(entropy):
    p = np.pad([P, EDGE, [0, 1, 0], [np.nan] * 3], [(0, 0), (0, 1)])
    q = np.pad([Q, EDGE, [0.1, 0.9, 0], [0.5, 0.5, np.nan], P], [(0, 0), (0, 1)])
    want = entropy.divergence(*np.broadcast_arrays(p[:, None], q))
    assert_allclose(entropy.pairwise_divergence(p, q), want, atol=1e-12, rtol=1e-12)


@pytest.mark.parametrize(("entropy", "matrix"), [(Quadratic(), np.eye(2)), (FORM, FORM.matrix)])
def test_pairwise_divergence_on_a_large_offset(entropy, matrix):
    p, q = np.split(np.float32(1e5 + np.random.default_rng(0).normal(size=(12, 2))), [5])
    change = np.float64(q - p[:, None])
    got = entropy.pairwise_divergence(p, q)
    assert got.dtype == np.float32
    assert_allclose(got, np.sum(change @ matrix * change, axis=-1), atol=1e-5)


def test_pairwise_divergence_is_a_differentiable_matrix_product(monkeypatch):
    p, q = jnp.array(np.array([P, Q])), jnp.array(np.array([Q, P, TIE]))
    slopes = jax.jit(jax.grad(lambda *a: Shannon().pairwise_divergence(*a).sum(), (0, 1)))(p, q)
    ratios = np.array(q) / np.array(p)[:, None]
    assert_allclose(slopes[0], (1 - ratios).sum(1), atol=1e-5)
    assert_allclose(slopes[1], np.log(ratios).sum(0), atol=1e-5)
    monkeypatch.setenv("ELICIT_JAX_XLA_ONLY", "1")  # as for a large set, or on a GPU
    text = jax.jit(Shannon().pairwise_divergence).lower(jnp.ones((7, 3)), q[:2]).as_text()
    assert "HIGHEST" in text
    assert "7x2x3" not in text


@pytest.mark.parametrize(
    ("entropy", "rewards", "constant"),
    [
        (Quadratic(), [-0.56, 0.24], -0.38),
        (Spherical(), [0.389331, 0.489898], 0),
        (Shannon(), [-1.668681, -1.010291], -1),
    ],
)
def test_affine_scores(entropy, rewards, constant):
    close(-entropy.expected_score([2 * P, 0.8 * Q], 0.8 * Q), rewards)
    close(-entropy.expected_score(P, 0 * P), constant)
    assert entropies.is_homogeneous(entropy, [P, Q]).passed == (constant == 0)


def test_a_score_that_ignores_scale_need_not_be_linear():
    shifted = Own(lambda p: jnp.linalg.norm(p) + 1)
    close(-shifted.expected_score([P, 2 * P], Q), 1.486664)
    close(entropies.is_homogeneous(shifted, [P]).gap, 1)
    close([e.subgradient(P) @ P for e in [Spherical(), Quadratic()]], [0.616441, 0.76])


def test_expected_scores_along_a_line():
    line = P + np.linspace(0, 1, 5)[:, None] * (Q - P)
    log = [-1.278999, -1.163795, -1.092864, -1.052997, -1.039721]
    close(-Shannon().expected_score(line, Q), log)
    close(-MAX.expected_score(line, Q), [0.25, 0.25, 0.25, 0.5, 0.5])
    close(-Quadratic().expected_score(P, Q), 0.22)
    close(Shannon().expected_score(EDGE, [EDGE, P]), [np.log(2), np.inf])


@pytest.mark.parametrize("name", TABLE)
def test_the_homogeneous_gradient_is_the_score(name):
    entropy = TABLE[name][0]
    want = -entropy.score(ej.Categorical(P), OUTCOMES)
    assert_allclose(entropy.homogeneous().subgradient(3 * P), want, atol=1e-14, rtol=0)


def test_the_homogeneous_extension():
    close(jax.jit(jax.vmap(Quadratic().homogeneous()))(np.array([2 * P, 0 * P])), [0.76, 0])
    extended = Shannon().homogeneous()
    close(extended.score(ej.Categorical(EDGE), OUTCOMES), [0.693147, 0.693147, np.inf])
    assert entropies.is_homogeneous(extended, [2 * P, Q])


OUT = np.array([0, 0, 1]) - EDGE
DERIVATIVES = {
    "shannon": (
        Shannon(),
        [P, EDGE, EDGE, EDGE, [0.5, 0.5, 1e-20], P, P],
        [Q - P, OUT, -OUT, ACROSS, OUT, 0 * P, P * np.nan],
        [-0.249346, -np.inf, np.inf, 0, np.log(2e-20), 0, np.nan],
    ),
    "naive": (NAIVE_SHANNON, EDGE, [OUT, ACROSS, ACROSS + OUT / 1000], [-np.inf, 0, -np.inf]),
    "power": (Power(1.5), EDGE, [OUT, 1e6 * ACROSS], [-1.060660, 0]),
    "max": (MAX, TIE, [ACROSS, -ACROSS], [1, 1]),
    "norm": (Spherical(), 0 * P, [3.0, 4, 0], 5),
    "kink on a face": (Own(lambda p: abs(p[0] - p[1] + 3 * p[2])), EDGE, [-1.0, 0, 1], 2),
}


@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-6), (np.float32, 1e-3)])
@pytest.mark.parametrize("name", DERIVATIVES)
def test_one_sided_derivatives(name, dtype, atol):
    entropy, p, direction, want = DERIVATIVES[name]
    direction = np.array(direction, dtype)
    got = entropy.directional_derivative(np.array(p, dtype), direction)
    length = np.fmax(np.abs(direction).max(-1), 1)
    assert_allclose(got / length, want / length, atol=atol, rtol=0)


def test_difference_quotients_fall_to_the_derivative():
    t = np.array([1e-2, 1e-4, 1e-8])
    rows = [
        (Shannon(), [-4.907006, -9.517143, -18.727534]),
        (Power(1.5), [-0.958004, -1.050634, -1.060560]),
    ]
    for entropy, quotients in rows:
        points = np.array([EDGE, *(EDGE + t[:, None] * OUT), P, Q])
        heights = -entropy.expected_score(points, points)
        close((heights[1:4] - heights[0]) / t, quotients)
        assert entropy.directional_derivative(EDGE, OUT) < min(quotients)
        assert entropy.directional_derivative(P, Q - P) <= heights[5] - heights[4]
    close(Power(1.01).directional_derivative(EDGE, OUT), -1.01 * 0.5**0.01)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("entropy", "exists", "unique"),
    [
        (Shannon(), [1, 1, 0, 0], [1, 1, 0, 0]),
        (Power(1.5), [1, 1, 1, 0], [1, 1, 0, 0]),
        (MAX, [1, 1, 1, 0], [1, 0, 0, 0]),
    ],
)
def test_whether_a_subgradient_exists_and_is_unique(entropy, exists, unique, dtype):
    found = entropies.subdifferential(entropy, np.array([P, TIE, EDGE, P * np.nan], dtype))
    assert_array_equal(found, [exists, unique])


def test_a_kink_across_the_simplex_leaves_the_score_unique():
    entropy = Own(lambda p: p @ p + abs(p.sum() - 1))
    assert entropies.subdifferential(entropy, Q) == (True, True)
    assert entropies.subdifferential(entropy, Q, on_simplex=False) == (True, False)
