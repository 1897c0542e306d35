"""The derived score as a loss: its values, its head, and training through it."""

import functools
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from statistics_table import Y, expectile, expectiles, fresh_row, variance

import elicit_jax as ej
from elicit_jax import properties as P

STATISTICS = {
    "mean": lambda p, x: p @ x,
    "expectile": lambda p, x: expectile(p, x, 0.8),
    "mean and sd": lambda p, x: [p @ x, variance(p, x) ** 0.5],
    "expectiles": expectiles,
    "mean and expectile": lambda p, x: [p @ x, expectile(p, x, 0.8)],
}


@functools.cache
def found(name):
    return ej.elicit(STATISTICS[name], support=Y)


def test_the_mean_gets_half_the_squared_error():
    reports, outcomes = np.array([1, 2.5, 4, 8]), np.array([2, -30, 4.4, 8])
    # The loss is 0 at the best report that the support allows.
    want = ((reports - outcomes) ** 2 - (outcomes.clip(1, 8) - outcomes) ** 2) / 2
    assert_allclose(found("mean").score(reports, outcomes), want, atol=1e-9)


@pytest.mark.parametrize("name", STATISTICS)
def test_consistent_for_outcomes_off_the_support(name):
    x = np.sort(np.random.default_rng(0).gamma(4, 1, 50))
    with jax.enable_x64(True):
        truth = jnp.asarray(STATISTICS[name](jnp.full(50, 0.02), jnp.asarray(x)))
        slope = np.asarray(jax.grad(lambda r: found(name).score(r, x).mean())(truth))
    assert_allclose(slope, 0, atol=1e-9)
    truth = np.asarray(truth)
    for change in np.eye(truth.size).reshape(-1, *truth.shape):
        lower, best, upper = (
            found(name).score(truth + h * change, x).mean() for h in (-0.01, 0, 0.01)
        )
        assert best < min(lower, upper)


@pytest.mark.parametrize("name", [*STATISTICS, "osband"])
def test_any_head_input_gives_a_valid_report(name):
    result = ej.elicit(fresh_row("24").statistic, n_outcomes=5) if name == "osband" else found(name)
    sizes = jnp.array([0.1, 3, 30, 1e4])[:, None, None]
    z = sizes * jax.random.normal(jax.random.key(0), (4, 100, result.head_size))
    value, gradient = jax.jit(jax.value_and_grad(lambda z: result.score(result.head(z), 3).sum()))(
        z
    )
    assert value.dtype == jnp.float32
    assert np.isfinite(value)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize(
    ("name", "report"),
    [
        ("mean", 8.01),
        ("mean and sd", [4, 0.9]),
        ("mean and sd", [4, 3.5]),
        ("expectiles", [4, 3]),
        ("expectiles", [1.1, 7.9]),
        ("expectiles", [4, 4.05]),
    ],
)
def test_a_report_that_no_distribution_has_is_invalid(name, report):
    with pytest.raises(ValueError, match="`report` must be the statistic of some distribution"):
        found(name).score(report, 3)
    assert np.isnan(found(name).score(jnp.asarray(report), 3))


def test_outcomes_off_the_support_are_refused_where_the_score_would_be_wrong():
    """On three points any two statistics fix the distribution, which says nothing of others."""
    result = ej.elicit(lambda p, x: [p @ x, p @ x**3 + variance(p, x) ** 2], support=[1, 2, 4])
    assert result.verdict == "elicitable"
    assert "only outcomes that are points of the support" in str(result)
    report = result.head(np.zeros(3))
    assert np.isfinite(result.score(report, 2))
    with pytest.raises(ValueError, match="`outcome` must be a point of the support"):
        result.score(report, 2.5)


@pytest.mark.parametrize(
    "statistic", [lambda p, x: p[-1], lambda p, x: p[:2].sum(), lambda p, x: p @ (x > x.mean())]
)
def test_statistics_that_pick_outcomes_by_position(statistic):
    result = ej.elicit(statistic, support=Y)
    happened = jax.vmap(statistic, (0, None))(jnp.eye(5), jnp.asarray(Y))
    assert_allclose(jax.jit(result.identify)(0.3, Y), happened - 0.3, atol=1e-6)
    assert_allclose(jax.jacobian(jax.jit(result.score))(0.3, Y), 0.3 - happened, atol=1e-5)
    with pytest.raises(ValueError, match="`outcome` must be a point of the support"):
        result.score(0.3, 20)


def test_a_statistic_that_insists_on_its_number_of_points():
    def mean(p, x):
        assert len(p) == 5
        return p @ x

    identify = ej.identification(mean, support=Y)
    with pytest.raises(ValueError, match="`outcome` must be a point of the support"):
        identify(np.mean(Y), 20)


def test_the_result_is_a_property():
    stack = P.Stack(found("mean").derived, P.Quantile(0.5))
    assert_allclose(stack.score([3, 3], 5), 2 + 1)


def test_training_matches_the_hand_written_loss():
    example = Path(__file__).parents[1] / "examples" / "train_from_a_statistic.py"
    for derived, by_hand in runpy.run_path(str(example))["errors"].values():
        assert derived < min(by_hand + 0.015, 0.04)
