"""Verdicts: the reference table, statistics that are not in it, and the evidence for each."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from statistics_table import NO, P0, TABLE, U, Y, expectile, variance

import elicit_jax as ej
from elicit_jax import properties as P
from elicit_jax.properties.derived import make_statistic
from elicit_jax.properties.derived._survey import Survey, in_float64


def evaluate(statistic, *p):
    with jax.enable_x64(True):
        return np.asarray(jax.vmap(lambda one: jnp.asarray(statistic(one)))(np.array(p)))


def check_witness(statistic, witness):
    p, q, t = witness.p, witness.q, witness.t
    assert_allclose([p.sum(), q.sum()], 1)
    assert min(p.min(), q.min()) >= 0
    at_p, at_q, mixed = evaluate(statistic, p, q, (1 - t) * p + t * q)
    assert_allclose(at_p, at_q, atol=1e-9)
    assert np.abs(mixed - at_p).max() > 1e-3


def check_certificate(statistic, certificate):
    points = np.array([certificate.p, *certificate.q])
    assert np.ptp(evaluate(statistic, *points), axis=0).max() < 1e-9
    jacobians = evaluate(jax.jacobian(lambda p: jnp.asarray(statistic(p))), *points)
    w = jacobians - jacobians @ points[..., None]
    products = w[0] @ np.linalg.pinv(w[1:]) @ np.array([[0, 1], [-1, 0]])
    span, z = (products + products.mT).reshape(-1, 4).T, certificate.matrix
    assert_allclose(span @ np.linalg.lstsq(span, z.ravel(), rcond=1e-9)[0], z.ravel(), atol=1e-6)
    assert np.linalg.eigvalsh(z)[0] > -1e-7
    assert_allclose(np.trace(z), 1)


def check_score(statistic, found, n):
    """Apart from the audit: on other distributions, and through the public function."""
    p = np.random.default_rng(99).dirichlet(np.full(n, 2), 40)
    reports = evaluate(statistic, *p)
    outcomes = np.arange(n) if found.statistic.support is None else found.statistic.support
    risk = p @ found.score(reports[:, None], np.tile(outcomes, (40, 1))).T
    assert (risk.argmin(axis=1) == np.arange(40)).all()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", TABLE)
def test_reference_table(name, seed):
    row = TABLE[name]
    found = ej.elicit(row.statistic, n_outcomes=row.n, seed=seed)
    assert (found.route or found.verdict, found.nonseparable) == (row.result, row.nonseparable)
    assert (found.verdict == "elicitable") == (found.score is not None)
    assert not jax.config.jax_enable_x64
    if row.result == NO:
        check_witness(row.statistic, found.witness)
    elif row.result == "no_smooth_score":  # Example 1
        check_certificate(row.statistic, found.witness)
        assert_allclose(found.witness.matrix, [[1, 0], [0, 0]], atol=1e-3)
    elif found.score and seed == 0:
        check_score(row.statistic, found, row.n)
    if row.value is not None and seed == 0:
        assert_allclose(evaluate(row.statistic, P0)[0], row.value, atol=1e-6)


@pytest.mark.parametrize("name", [name for name, row in TABLE.items() if row.span])
def test_span_of_the_influence_functions(name):
    with in_float64():
        statistic = make_statistic(TABLE[name].statistic, TABLE[name].n, None)
        assert len(Survey(statistic, np.random.default_rng(0)).span) == TABLE[name].span


def test_blocks_of_lemma_16():
    assert ej.elicit(TABLE["22"].statistic, n_outcomes=5).blocks == [[0, 1], [2]]


OTHERS = {
    "geometric mean": (lambda p, x: jnp.exp(p @ jnp.log(x)), "scalar"),
    "odds": (lambda p, x: p @ (x > 2) / (p @ (x <= 2)), "scalar"),
    "mean above 2": (lambda p, x: p @ (x * (x > 2)) / (p @ (x > 2)), "scalar"),
    "huber": (P.Huber(0.7), "scalar"),
    "tiny units": (lambda p, x: 1e-9 * (p @ x), "scalar"),
    "large offset": (lambda p, x: [p @ (x + 1000), variance(p, x + 1000)], "ratio"),
    "mean and variation": (lambda p, x: [p @ x, variance(p, x) ** 0.5 / (p @ x)], "ratio"),
    "mean and expectile": (lambda p, x: [p @ x, expectile(p, x, 0.8)], "sum"),
    "gini": (lambda p, x: p @ jnp.abs(x[:, None] - x) @ p, NO),
    "shortfall alone": (lambda p, x: P.VarEs(0.3)(p, x)[1], NO),
    "folded near a corner": (lambda p, x: jnp.abs(p @ x - 0.5), NO),
    "mean and deviation": (lambda p, x: [p @ x, p @ jnp.abs(x - p @ x)], "no_smooth_score"),
    "var and es": (P.VarEs(0.3), "undecided"),
    "mode": (lambda p, x: jnp.argmax(p), "undecided"),
    "stopped gradient": (lambda p, x: p @ (x - jax.lax.stop_gradient(p @ x / 2)) ** 2, "undecided"),
}


@pytest.mark.parametrize("n", [8, 100])
@pytest.mark.parametrize("name", OTHERS)
def test_other_statistics(name, n):
    (statistic, result), x = OTHERS[name], np.linspace(0.3, 5, n)
    found = ej.elicit(statistic, support=x)
    assert (found.route or found.verdict) == result
    if result == NO:
        check_witness(lambda p: statistic(p, jnp.asarray(x)), found.witness)


@pytest.mark.parametrize("fold", [jnp.abs, jnp.square])
def test_a_fold_that_distant_outcomes_hide(fold):
    x = np.array([-1, 0, 1, 10, 100, 1000, 10_000.0])
    found = ej.elicit(lambda p, x: fold(p @ x), support=x)
    check_witness(lambda p: fold(p @ x), found.witness)


def test_slight_curvature_is_not_taken_for_flatness():
    found = ej.elicit(
        lambda p, x: p @ x - variance(p, x) / 2, support=np.linspace(-0.003, 0.003, 9)
    )
    assert found.verdict in ("undecided", NO)


def test_conjecture_14_fails():
    """No link of a ratio in its second coordinate alone, yet totally nonseparable."""
    statistic = TABLE["20"].statistic

    def loss(r, index):
        u = jnp.asarray(U)[index]
        return (u - r[0]) ** 2 + (jnp.exp(u) - jnp.exp(r[1]) * (1 + r[1] - r[0])) ** 2

    assert P.audit_score(loss, statistic, n_outcomes=5).passed
    reports = evaluate(statistic, P0, P0[::-1])
    for score in (loss, ej.elicit(statistic, n_outcomes=5).score):
        assert P.separability(score, reports, np.arange(5)).totally_nonseparable


def test_a_nonseparable_verdict_comes_with_such_a_score():
    x = np.linspace(-2, 2, 5)  # here x and x² are uncorrelated, so the plain choice would separate
    found = ej.elicit(lambda p, x: [p @ x, p @ x**2], support=x)
    assert found.nonseparable
    assert P.separability(found.score, [0.2, 1.5], x).totally_nonseparable


def conjecture_19(r, y):
    return -(y * r[0] - r[0] ** 2 / 2 + r[1] * (y**2 - y * r[0] + r[0] ** 2 / 3) - r[1] ** 2 / 2)


def test_conjecture_19_fails():
    y = np.array([0.0, 2.0])  # mean 1 and variance 1
    assert_allclose([-conjecture_19(r, y).mean() for r in [(1, 1), (1, 4 / 3)]], [4 / 3, 25 / 18])


@pytest.mark.parametrize(
    ("loss", "known"),
    [
        (lambda r, y: 0 * r + y, P.Mean()),
        (lambda r, y: (r + 0.01 - y) ** 2, P.Mean()),
        (P.Expectile(0.79).score, P.Expectile(0.8)),
        (conjecture_19, P.MeanVariance()),
        (lambda r, y: (r[0] - y) ** 2, P.MeanVariance()),
    ],
    ids=["constant", "shifted", "wrong level", "conjecture 19", "not strict"],
)
def test_audit_rejects(loss, known):
    assert not P.audit_score(loss, known, support=Y).passed
    assert P.audit_score(known.score, known, support=Y).passed


def test_example_2():
    """Types t₂ <= t₁ are mixtures of three outcomes. The report 0 is scored outside Theorem 11."""
    types = jnp.array([[0.0, 0], [1, 0], [1, 1]])

    def loss(r, index):
        return -jnp.where(r > 0, 2 * r * types[index, 0] - r**2, -types[index, 1])

    p = np.array([0.5, 0.25, 0.25])
    assert_allclose([-p @ loss(r, np.arange(3)) for r in (0.5, 0.0)], [0.25, -0.25])
    assert P.audit_score(loss, lambda p: p @ types[:, 0], n_outcomes=3).passed


@pytest.mark.usefixtures("x64")
def test_example_3():
    """A quantile with a linear piece spliced in, on which alone it can be coupled to a mean."""
    level, width = 0.3, 0.1

    def spliced(p, x):
        excess = p @ (x > 0) - (1 - level)
        below, above = P.Quantile(level)(p, x), P.Quantile(level - width)(p, x) + width
        return jnp.where(excess < 0, below, jnp.where(excess <= width, excess, above))

    z = jax.scipy.special.ndtri((np.arange(200_000) + 0.5) / 200_000)
    values = [spliced(np.full(len(z), 1 / len(z)), z + mean) for mean in (-0.5, 0.65, 1.5)]
    assert_allclose(values, [-1.024401, 0.042154, 0.758379], atol=2e-5)
    # Smooth on the linear piece alone, which must not pass for the whole.
    found = ej.elicit(lambda p, x: [spliced(p, x), p @ x], support=[-2, -1, 1, 2, 3])
    assert (found.verdict, found.nonseparable) == ("undecided", None)
