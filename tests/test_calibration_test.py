import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

from elicit_jax.diagnostics import calibration_test
from elicit_jax.properties import Expectile, Mean, MeanVariance, Quantile, Stack, VarEs

RISK = VarEs(0.025)
VAR = stats.norm.ppf(0.025)
VAR_ES = np.array([VAR, -stats.norm.pdf(VAR) / 0.025])


def rejections(draw, own, repeats, **options):
    """At the 5% level. `draw` gives reports, outcomes and covariates."""
    rng, found = np.random.default_rng(0), []
    for seed in range(repeats):
        report, y, covariates = draw(rng)
        test = calibration_test(
            report, y, own, covariates=covariates, resamples=39, seed=seed, **options
        )
        found.append(test.p_value <= 0.05)
    return np.mean(found)


def returns(n, misjudged=1.0, with_covariate=False):
    def draw(rng):
        scale = np.exp(rng.normal(size=n) / 3)
        y = misjudged * scale * rng.normal(size=n)
        return scale[:, None] * VAR_ES, y, scale if with_covariate else None

    return draw


def overlapping(bias):
    def draw(rng):
        return np.zeros(250), bias + np.convolve(rng.normal(size=253), np.ones(4), "valid"), None

    return draw


def test_the_statistic_is_walds():
    rng = np.random.default_rng(0)
    y, z = rng.normal(size=(2, 250))
    report = np.tile([0.1, 1.2], (250, 1))
    found = calibration_test(report, y, MeanVariance(), covariates={"z": z}, lags=2, resamples=19)
    v = np.column_stack([y - 0.1, (y - 0.1) ** 2 - 1.2])
    moments = np.hstack([v, v * z[:, None]])
    mean, gaps = moments.mean(0), np.abs(np.subtract.outer(range(250), range(250)))
    covariance = (moments - mean).T @ np.maximum(1 - gaps / 3, 0) @ (moments - mean) / 250
    assert_allclose(found.statistic, 250 * mean @ np.linalg.solve(covariance, mean))
    assert found.names == ("mean", "mean * z", "variance", "variance * z")
    assert_allclose(found.standard_errors[::2], np.sqrt(np.diag(covariance)[:2] / 250))


def test_large_samples_use_the_limit_laws():
    y = np.random.default_rng(0).normal(size=8000)
    found = calibration_test(np.zeros(8000), y)
    assert_allclose(found.p_value, stats.ttest_1samp(y, 0).pvalue, rtol=1e-3)
    found = calibration_test(np.full(8000, -0.5), y, Quantile(0.3))
    counts = [np.sum(y <= -0.5), np.sum(y > -0.5)]
    assert_allclose(found.p_value, stats.chisquare(counts, [2400, 5600]).pvalue)
    assert_allclose(calibration_test(np.full(8000, 0.3), y <= -0.5).p_value, found.p_value)


def test_a_quantiles_p_value_is_the_binomial_one():
    y = np.where(np.arange(250) < 6, -1.0, 1.0)
    found = calibration_test(np.zeros(250), y, Quantile(0.01), resamples=19_999)
    assert_allclose(found.p_value, stats.binom.sf(5, 250, 0.01), atol=0.004)


@pytest.mark.parametrize(("n", "with_covariate"), [(250, False), (250, True), (1000, False)])
def test_the_backtest_holds_its_level(n, with_covariate):
    assert 0.02 < rejections(returns(n, 1, with_covariate), RISK, 400) < 0.075


def test_the_backtest_has_power_and_is_the_same_in_the_upper_tail():
    assert rejections(returns(250, 1.4), RISK, 40) > 0.85
    report, y, _ = returns(250, 1.1)(np.random.default_rng(0))
    lower, upper = (
        calibration_test(report, y, RISK),
        calibration_test(-report, -y, VarEs(0.975, "upper")),
    )
    assert_allclose([upper.statistic, upper.p_value], [lower.statistic, lower.p_value])
    report, y, _ = returns(1000)(np.random.default_rng(0))
    assert calibration_test(report * [1, 1.3], y, RISK).p_value < 0.01


def test_skewed_values_hold_the_level():
    def draw(rng):
        return np.tile([0.0, 1.0], (50, 1)), rng.normal(size=50), None

    assert rejections(draw, MeanVariance(), 1000) < 0.075


@pytest.mark.parametrize(
    ("n", "sigma", "own", "most"), [(50, 1.5, Mean(), 0.11), (100, 1, MeanVariance(), 0.125)]
)
def test_log_normal_outcomes_nearly_hold_the_level(n, sigma, own, most):
    mean, variance = stats.lognorm(sigma).stats()
    report = np.tile([mean, variance], (n, 1)) if own.report_shape else np.full(n, mean)
    assert rejections(lambda rng: (report, rng.lognormal(0, sigma, n), None), own, 600) < most


def test_errors_that_are_correlated_beyond_the_horizon_hold_the_level():
    def draw(rng):
        return np.zeros(200), signal.lfilter([1], [1, -0.8], rng.normal(size=250))[50:], None

    assert rejections(draw, Mean(), 600) < 0.08


def test_a_bias_that_follows_a_slow_covariate_is_no_dependence():
    time = np.linspace(-1, 1, 200)
    y = 2 * time + np.random.default_rng(0).normal(size=200)
    found = calibration_test(np.zeros(200), y, covariates=time)
    assert (found.p_value < 0.001, found.reason) == (True, None)


def test_a_bias_under_fading_weights_is_no_dependence():
    y = np.random.default_rng(0).normal(5, 1, 2000)
    found = calibration_test(np.zeros(2000), y, weights=0.95 ** np.arange(2000)[::-1])
    assert found.p_value < 0.001


def test_independent_cases_may_come_in_any_order():
    y = np.random.default_rng(0).normal(0.5, 1, 200)
    assert "lags=0" in calibration_test(np.zeros(200), np.sort(y)).note
    assert calibration_test(np.zeros(200), np.sort(y), lags=0).p_value < 0.001


def test_rare_events_hold_the_level_and_show_bias():
    def events(factor):
        def draw(rng):
            prob = rng.uniform(0, 0.02, 250)
            return prob, rng.random(250) < factor * prob, prob

        return draw

    assert 0.02 < rejections(events(1), Mean(), 400) < 0.075
    assert rejections(events(5), Mean(), 40) > 0.85


def test_overlapping_forecasts_need_their_lags():
    assert 0.02 < rejections(overlapping(0), Mean(), 300, horizon=4) < 0.08
    assert rejections(overlapping(0), Mean(), 100, lags=0) > 0.2
    assert rejections(overlapping(1), Mean(), 40, horizon=4) > 0.8


def test_covariates_find_what_the_mean_hides():
    x, noise = np.random.default_rng(0).normal(size=(2, 250))
    report, y = np.zeros(250), x + noise
    assert calibration_test(report, y).p_value > 0.05
    alone = calibration_test(report, y, covariates=x)
    assert alone.p_value < 0.001
    repeated = calibration_test(report, y, covariates=np.column_stack([x, 1e9 * x, 0.1 + report]))
    assert (repeated.df, "add no moment" in repeated.note) == (2, True)
    assert_allclose(repeated.statistic, alone.statistic)


def test_true_quantiles_of_counts_are_not_rejected():
    rng, levels = np.random.default_rng(0), [0.1, 0.5, 0.9]
    rate = rng.uniform(0.2, 5, 1000)
    report, y = stats.poisson.ppf(levels, rate[:, None]), rng.poisson(rate)
    found = calibration_test(report, y, Quantile(levels), covariates=rate, resamples=99)
    assert (found.p_value > 0.5, "ties" in found.note) == (True, True)
    assert calibration_test(report + 1, y, Quantile(levels), resamples=99).p_value == 0.01
    stacked = calibration_test(report, y, Stack(Quantile(levels)))
    assert np.isnan(stacked.p_value)
    assert "on a jump" in stacked.note


@pytest.mark.parametrize(
    ("report", "y", "own", "options", "reason"),
    [
        (np.zeros(5), np.arange(5.0), Mean(), {}, "Too few cases"),
        (np.zeros(50), np.arange(50.0), Mean(), {"horizon": 9}, "Too few cases"),
        (np.zeros(50), np.arange(50.0), Mean(), {"weights": 0.1 ** np.arange(50)}, "Too few cases"),
        (np.arange(50.0), np.arange(50.0), Mean(), {}, "the same in every case"),
        (np.arange(50.0), np.arange(50.0) + 0.1, Mean(), {}, "the same in every case"),
        (np.ones((50, 2)), np.arange(50) % 2, MeanVariance(), {}, "the same in every case"),
        (np.linspace(0, 0.02, 50), np.zeros(50), Mean(), {}, "all end alike"),
        (np.linspace(0, 2, 50), np.zeros(50), Mean(), {}, "outcome is the same"),
        (np.zeros(50), np.linspace(1, 2, 50), Expectile(0.01), {}, "none is an exceedance"),
        (np.zeros(50), np.arange(50.0), Mean(), {}, "drifts"),
        (np.zeros(50), np.ones(50), Quantile(0.01), {}, "none is an exceedance"),
        (np.zeros(250), np.ones(250), Quantile(0.01), {"horizon": 2}, "no exceedances"),
    ],
)
def test_no_p_value_without_evidence(report, y, own, options, reason):
    found = calibration_test(report, y, own, **options)
    assert np.isnan([found.p_value, found.statistic]).all()
    assert reason in found.reason
    assert "No p-value" in repr(found)


def test_without_exceedances_only_the_var_is_tested():
    found = calibration_test(np.tile(VAR_ES, (250, 1)), np.zeros(250), RISK)
    assert "only the VaR is tested" in found.note
    assert stats.binom.pmf(0, 250, 0.025) < found.p_value < 0.15


def test_a_panel_is_refused():
    with pytest.raises(ValueError, match="needs one series"):
        calibration_test(np.zeros((25, 2)), np.ones((25, 2)))


def test_a_backtest_counts_the_exceedances():
    report, y = np.tile(VAR_ES, (250, 1)), np.r_[np.full(9, -3.0), np.zeros(241)]
    for given in [
        (report, y, RISK),
        (-report, -y, VarEs(0.975, "upper")),
        (report[:, 0], y, Quantile(0.025)),
    ]:
        assert ": 9, against 6." in str(calibration_test(*given, resamples=19))


@pytest.mark.parametrize("report", [-VAR_ES, VAR_ES[::-1]], ids=["positive", "swapped"])
def test_another_convention_is_not_a_failed_backtest(report):
    with pytest.raises(ValueError, match="in that order and in the outcome's sign"):
        calibration_test(np.tile(report, (250, 1)), np.zeros(250), RISK)
