"""Scaled CRPS, scores of moments and of events, the ranked log score and tabulated CDFs."""

import itertools

import definitions
import jax
import mpmath as mp
import numpy as np
import pytest
import scipy.integrate
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import elicit_jax as ej


def test_scaled_crps():
    rng = np.random.default_rng(0)
    base, weights = rng.normal(size=7), np.float32(rng.uniform(size=6))
    far = np.append(base[:-1], 1e6)
    points = np.float32([base, base + 1e5, base * 1e24, base * 1e-24, far, far[::-1]])
    got = ej.scaled_crps(ej.Ensemble(points[:, :-1], weights), points[:, -1], estimator="fair")
    w = np.float64(weights) / np.float64(weights).sum()
    for value, (*x, y) in zip(got, np.float64(points), strict=True):
        spread = w @ np.abs(np.subtract.outer(x, x)) @ w / (1 - w @ w)
        assert_allclose(value, w @ np.abs(x - y) / spread + np.log(spread) / 2, rtol=2e-6)
    assert np.isnan(ej.scaled_crps(ej.Ensemble([1.0, 1.0]), 2.0))


def test_error_spread_score():
    members = np.array([0.0, 1, 2, 9])
    spread, error = members.std(ddof=1), members.mean() - 1
    want = (spread**2 - error**2 - error * spread * scipy.stats.skew(members, bias=False)) ** 2
    nan = np.nan
    rows = np.float32([[*members, nan], [*members + 1e5, nan], [3] * 5, [0, 1, nan, nan, nan]])
    got = ej.error_spread_score(
        ej.Ensemble(rows), np.float32([1, 1e5 + 1, 1, 1]), nan_policy="omit"
    )
    assert_allclose(got, [want, want, 16, nan], rtol=1e-5)
    with pytest.raises(ValueError, match="three `members`"):
        ej.error_spread_score(ej.Ensemble([0, 1]), 1)


def test_error_spread_score_with_weights():
    """The unbiased moments are means over distinct members."""
    x, w = np.array([0.0, 1, 2, 9]), np.array([0.1, 0.2, 0.4, 0.3])
    i, j = np.array(list(itertools.permutations(range(4), 2))).T
    variance = np.average((x[i] - x[j]) ** 2 / 2, weights=w[i] * w[j])
    third = w @ (x - w @ x) ** 3 / sum(map(np.prod, itertools.permutations(w, 3)))
    error = w @ x - 1
    want = (variance - error**2 - error * third / variance) ** 2
    assert_allclose(ej.error_spread_score(ej.Ensemble(x, w), 1), want)


@pytest.mark.parametrize(
    "score", [ej.dawid_sebastiani_score, ej.error_spread_score, ej.scaled_crps]
)
def test_a_member_of_weight_zero_may_be_vast(score):
    members = np.float32([[far, 0, 0.001, 0.004] for far in (0, 9.97e36, -np.inf, np.nan)])
    got = score(ej.Ensemble(members, np.float32([0, 1, 2, 1])), np.float32(0.002))
    assert np.isfinite(got[0])
    assert_array_equal(got, [got[0], got[0], got[0], np.nan])


@mp.workdps(60)
def dawid_sebastiani(members, outcome):
    x = definitions.exact(members)
    mean = x.sum(0) / len(x)
    covariance = mp.matrix(((x - mean).T @ (x - mean) / (len(x) - 1)).tolist())
    error = mp.matrix((definitions.exact(outcome) - mean).tolist())
    return float((error.T * covariance**-1 * error)[0] + mp.log(mp.det(covariance)))


def test_dawid_sebastiani_score_of_vectors():
    base = np.random.default_rng(0).normal(size=(9, 3))
    correlated = base @ [[1, 1, 0], [0, 0.01, 0], [0, 0, 1]]
    singular = [
        base[:, [0, 1, 1]],
        base * [1, 1, 0],
        np.where(np.arange(9)[:, None] < 5, np.nan, base),
    ]
    points = np.float32(
        [base, base + 1e5, base * [1e20, 1, 1e-5], base * 1e-24, correlated, *singular]
    )
    members = np.concatenate([points[:, :-1], np.full_like(points[:, :1], np.nan)], axis=1)
    got = ej.dawid_sebastiani_score(ej.VectorEnsemble(members), points[:, -1], nan_policy="omit")
    assert_allclose(got[:-3], [dawid_sebastiani(p[:-1], p[-1]) for p in points[:-3]], rtol=2e-5)
    assert np.isnan(got[-3:]).all()
    with pytest.raises(ValueError, match="more `members` than dimensions"):
        ej.dawid_sebastiani_score(ej.VectorEnsemble(base[:3]), base[0])


def test_fair_brier_score_is_unbiased():
    """Its mean over all ensembles drawn from a law is that law's own score."""
    members = np.array(list(itertools.product([0.0, 1.0], repeat=3)))
    chance = np.prod(np.where(members, 0.3, 0.7), axis=-1)
    for weights in (None, [1, 2, 4]):
        scores = ej.brier_score(ej.Ensemble(members, weights), 1, threshold=0, estimator="fair")
        assert_allclose(chance @ scores, 0.7**2)


def test_rps_of_an_ensemble():
    members, thresholds = np.float32([0.1, 0.1, 0.5, 2, np.nan]), [0.1, 1]
    outcomes = np.float32([0.1, 0.2, 1, 3])
    got = ej.rps(
        ej.Ensemble(members), outcomes, thresholds=thresholds, nan_policy="omit", normalise=True
    )
    want = ej.rps(ej.Categorical([0.5, 0.25, 0.25]), [0, 1, 1, 2], normalise=True)
    assert_allclose(got, want, rtol=1e-6)


def test_events_need_thresholds_and_an_ensemble():
    with pytest.raises(TypeError, match=r"threshold=\.\.\."):
        ej.brier_score(ej.Ensemble([0, 1]), 1)
    with pytest.raises(TypeError, match="`thresholds` applies to ensembles only"):
        ej.rps(ej.Bernoulli(0.5), 1, thresholds=[0])
    with pytest.raises(TypeError, match="`estimator` applies to ensembles only"):
        ej.brier_score(ej.Bernoulli(0.5), 1, estimator="fair")
    for bad in ([0, 1], np.nan):
        with pytest.raises(ValueError, match="`threshold` must"):
            ej.brier_score(ej.Ensemble([0, 1]), 1, threshold=bad)


def test_ranked_log_score():
    probs = np.array([0.2, 0.3, 0.5, 0.0])
    want = [-np.log(0.2 * 0.5), -np.log(0.8 * 0.5), -np.log(0.8 * 0.5), np.inf]
    assert_allclose(ej.ranked_log_score(ej.Categorical(probs), np.arange(4)), want)
    slope = jax.grad(lambda p: ej.ranked_log_score(ej.Categorical(p), 0))(probs)
    assert np.isfinite(slope).all()
    assert_allclose(ej.ranked_log_score(ej.Bernoulli(0.2), [0, 1]), -np.log([0.8, 0.2]))


def test_ranked_log_score_of_extreme_logits():
    logits = np.float32([[0, 1000, -np.inf], [0, -30, -np.inf], [0, 0, -np.inf], [0, np.nan, 0]])
    score = jax.value_and_grad(lambda z, y: ej.ranked_log_score(ej.Categorical(logits=z), y))
    values, slopes = jax.jit(jax.vmap(score))(logits, np.array([0, 0, 2, 0]))
    assert_allclose(values, [1000, np.exp(-30), np.inf, np.nan], rtol=1e-5)
    assert_allclose(slopes[:2], [[-1, 1, 0], [-np.exp(-30), np.exp(-30), 0]], rtol=1e-5)


def test_crps_of_dense_quantiles_nears_that_of_the_law():
    levels = (np.arange(1000) + 0.5) / 1000
    got = ej.crps(ej.Quantiles(scipy.stats.norm.ppf(levels), levels), 0.7)
    assert_allclose(got, ej.crps(ej.Normal(0, 1), 0.7), rtol=1e-4)


def test_crps_of_a_tabulated_cdf_is_its_integral():
    thresholds, probs = np.array([0.0, 1, 1, 2.5, 4]), np.array([0.1, 0.3, 0.6, 0.6, 0.9])
    outcomes = np.array([-1, 0, 0.25, 1, 3, 4, 6])

    def integral(y):
        def square(t):
            return (np.interp(t, thresholds, probs, left=0, right=1) - (y <= t)) ** 2

        return scipy.integrate.quad(square, -2, 7, points=[*thresholds, y])[0]

    want = list(map(integral, outcomes))
    assert_allclose(ej.crps(ej.TabulatedCdf(thresholds, probs), outcomes), want, rtol=1e-12)
    shifted = ej.TabulatedCdf(np.float32(thresholds + 1e5), np.float32(probs))
    assert_allclose(ej.crps(shifted, np.float32(outcomes + 1e5)), want, rtol=1e-6)
    # The slope in the outcome is 2 cdf - 1, with the cdf halfway up any jump.
    slopes = jax.vmap(jax.grad(lambda y: ej.crps(ej.TabulatedCdf(thresholds, probs), y)))(outcomes)
    assert_allclose(slopes, 2 * np.array([0, 0.05, 0.15, 0.45, 0.7, 0.95, 1]) - 1, atol=1e-6)


def test_a_tabulated_cdf_must_not_decrease():
    for name, arrays in {"thresholds": ([1, 0], [0, 1]), "probs": ([0, 1], [1, 0])}.items():
        with pytest.raises(ValueError, match=f"`{name}` must not decrease"):
            ej.crps(ej.TabulatedCdf(*arrays), 0)
    with pytest.raises(ValueError, match="of one length"):
        ej.TabulatedCdf([0, 1, 2], [0, 1])
