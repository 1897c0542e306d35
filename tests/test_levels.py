"""The default tests and intervals on short, overlapping, skewed and persistent series."""

import math

import numpy as np
import pytest
from scipy import signal, stats

from elicit_jax import compare

LAWS = {
    "normal": stats.norm(),
    "chi-squared": stats.chi2(1),
    "log-normal": stats.lognorm(1),
    "t(3)": stats.t(3),
}


def series(law, shape, horizon=1, correlation=0.0):
    """Of mean 0: sums of `horizon` shocks of variance 1, passed through an AR(1) filter."""
    *rows, n = shape
    shocks = LAWS[law].rvs((*rows, n + 60), random_state=np.random.default_rng(0))
    shocks = (shocks - LAWS[law].mean()) / LAWS[law].std()
    return signal.lfilter(np.ones(horizon), [1, -correlation], shocks)[..., -n:]


def p_values(differences, horizon=1):
    tests = (compare.diebold_mariano(d, 0 * d, horizon=horizon) for d in differences)
    return np.array([test.p_value for test in tests])


@pytest.mark.parametrize(
    ("law", "n", "horizon", "correlation"),
    [
        ("normal", 8, 1, 0),
        ("normal", 20, 4, 0),
        ("normal", 40, 8, 0),
        ("chi-squared", 30, 1, 0),
        ("log-normal", 30, 1, 0),
        ("log-normal", 200, 1, 0),
        ("chi-squared", 24, 4, 0),
        ("log-normal", 60, 4, 0),
        ("t(3)", 30, 1, 0),
        ("normal", 50, 1, 0.5),
        ("log-normal", 200, 2, 0.9),
    ],
)
def test_the_default_holds_its_level(law, n, horizon, correlation):
    found = p_values(series(law, (2000, n), horizon, correlation), horizon)
    assert 0.02 < np.mean(found < 0.05) < 0.08
    assert np.isnan(found).mean() < 0.02


@pytest.mark.parametrize(
    ("law", "n", "horizon", "shift"),
    [("normal", 30, 1, 0.55), ("normal", 40, 4, 2), ("chi-squared", 30, 1, 0.55)],
)
def test_the_default_has_power(law, n, horizon, shift):
    assert np.mean(p_values(series(law, (2000, n), horizon) + shift, horizon) < 0.05) > 0.7


def test_a_slow_swing_under_noise_is_found():
    swing, noise = series("normal", (500, 1000), 1, 0.9), series("t(3)", (500, 1000))
    assert np.mean(p_values(swing / 4 + noise) < 0.05) < 0.08


@pytest.mark.parametrize("scale", [1e-170, 1, -1e170])
def test_the_default_follows_its_definition(scale):
    d = series("log-normal", (27,)) - 0.6
    waves = np.cos(np.pi * np.outer(range(1, 10), np.arange(27) + 0.5) / 27)
    variance = np.mean(2 / 27 * (waves @ d) ** 2)
    t = d.mean() / math.sqrt(variance / 27)
    skewness = stats.skew(d, bias=False) * math.sqrt(max(variance / d.var(), 1) / 27)
    assert skewness * t < 0
    statistic = t / math.sqrt(1 - skewness * t)
    test = compare.diebold_mariano(scale * d, 0 * d)
    assert test.statistic == pytest.approx(np.sign(scale) * statistic)
    assert test.p_value == pytest.approx(2 * stats.t.sf(abs(statistic), 9))


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
@pytest.mark.parametrize("correlation", [0, 0.7])
def test_the_interval_ends_where_the_test_begins_to_reject(level, correlation):
    d = series("log-normal", (60,), 2, correlation)
    ends = compare.diebold_mariano(d, 0 * d, horizon=2).interval(level)
    assert p_values([d - end for end in ends], 2) == pytest.approx(1 - level)


def test_a_drifting_difference_has_a_reason_and_no_answer():
    d = np.linspace(1, 3, 60) + series("normal", (60,)) / 20
    test, interval = compare.diebold_mariano(d, 0 * d), compare.bootstrap_interval(d)
    found = compare.model_confidence_set([d, 0 * d])
    assert np.isnan([test.p_value, *test.interval(), interval.lower, *found.p_values]).all()
    assert all("drifts" in result.reason for result in (test, interval, found))


@pytest.mark.parametrize(("law", "n", "correlation"), [("log-normal", 30, 0), ("normal", 200, 0.8)])
def test_the_bootstraps_allow_for_skew_and_slow_swings(law, n, correlation):
    losses = series(law, (600, n), 1, correlation)
    found = compare.bootstrap_interval(losses, resamples=200)
    assert np.mean((found.lower > 0) | (found.upper < 0)) < 0.08
    sets = (compare.model_confidence_set([d, 0 * d], resamples=200) for d in losses)
    assert np.mean([bool(one.excluded) for one in sets]) < 0.08


def test_a_statistic_that_is_flat_at_the_estimate_keeps_its_interval():
    losses = series("normal", (100,))
    losses -= losses.mean() + 0.1
    found = compare.bootstrap_interval(losses, statistic=lambda means: np.maximum(means, 0))
    assert found.lower == 0 < found.upper
