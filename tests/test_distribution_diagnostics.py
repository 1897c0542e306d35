import io
import json

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.io import netcdf_file

import elicit_jax as ej
from elicit_jax import diagnostics as dg

N = 40
RNG = np.random.default_rng(0)
MEMBERS, Y = RNG.integers(0, 6, (N, 5)).astype(float), RNG.integers(0, 6, N).astype(float)
RATE, WEIGHTS, SHARES = RNG.uniform(1, 4, N), RNG.uniform(0.1, 2, N), RNG.uniform(0.1, 1, (N, 5))


def differenced_cdf(lower, upper, bins):
    edges = np.arange(1, bins + 1)[:, None] / bins
    inside = (edges - lower) / np.where(upper > lower, upper - lower, 1)
    return np.diff(np.where(edges >= upper, 1, inside * (edges > lower)), axis=0, prepend=0)


def test_pit_is_the_differenced_mean_of_uniform_laws():
    shares = SHARES / SHARES.sum(1, keepdims=True)
    table = ej.TabulatedCdf([0, 2, 2, 4], [0.1, 0.3, 0.7, 0.9])
    index = Y.astype(int)
    for forecast, lower, upper in [
        (ej.Poisson(RATE), stats.poisson.cdf(Y - 1, RATE), stats.poisson.cdf(Y, RATE)),
        (ej.Normal(RATE, 1.0), stats.norm.cdf(Y, RATE), stats.norm.cdf(Y, RATE)),
        (ej.Ensemble(MEMBERS), np.mean(MEMBERS.T < Y, 0), np.mean(MEMBERS.T <= Y, 0)),
        (
            ej.Ensemble(MEMBERS, SHARES),
            *(np.sum(shares.T * c, 0) for c in (MEMBERS.T < Y, MEMBERS.T <= Y)),
        ),
        (
            table,
            np.array([0, 0.2, 0.3, 0.8, 0.9, 1])[index],
            np.array([0.1, 0.2, 0.7, 0.8, 1, 1])[index],
        ),
    ]:
        found = dg.pit(forecast, Y, bins=7, weights=WEIGHTS)
        assert_allclose([found.lower, found.upper], [lower, upper], atol=1e-13)
        want = differenced_cdf(lower, upper.clip(0, 1), 7) @ WEIGHTS / WEIGHTS.sum()
        assert_allclose(found.frequencies, want, atol=1e-13)


def test_pit_is_exactly_flat_under_the_forecast_and_randomises_by_seed():
    counts, forecast = np.arange(N), ej.Poisson(np.full(N, 3.0))
    found = dg.pit(forecast, counts, weights=stats.poisson.pmf(counts, 3))
    assert_allclose(found.density, 1, atol=1e-12)
    first, again, other = (dg.pit(forecast, counts, seed=seed).upper for seed in (0, 0, 1))
    assert np.all((found.lower <= first) & (first <= found.upper))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_float32_outcome_finds_its_atom():
    forecast = ej.Censored(ej.Normal(0.0, 1.0), lower=0.1)
    found = dg.pit(forecast, jnp.full(N, 0.1, jnp.float32))
    assert_allclose([found.lower[0], found.upper[0]], [0, stats.norm.cdf(0.1)], rtol=1e-13)


def test_rank_histogram_shares_ties():
    want = np.zeros(6)
    for members, y, weight in zip(MEMBERS, Y, WEIGHTS, strict=True):
        ranks = np.arange(np.sum(members < y), np.sum(members <= y) + 1)
        want[ranks] += weight / len(ranks) / WEIGHTS.sum()
    found = dg.rank_histogram(ej.Ensemble(MEMBERS.T, axis=0), Y, weights=WEIGHTS)
    assert_allclose(found.frequencies, want)
    assert found.n_tied == np.any(MEMBERS.T == Y, 0).sum()
    drawn = dg.rank_histogram(ej.Ensemble(np.zeros((N, 5))), np.zeros(N), seed=0).counts
    assert_allclose(drawn, drawn.round())
    assert drawn.min() > 0


def test_glosea4_ranks(shared_data):
    with netcdf_file(shared_data / "glosea4/glosea4_surface_temperature.nc", mmap=False) as file:
        field = np.array(file.variables["surface_temperature"].data, np.float32)
    want = json.loads((shared_data / "expected.json").read_text())["glosea4"]["rank_histogram"]
    forecast = ej.Ensemble(field[1:], axis=0)
    assert dg.rank_histogram(forecast, field[0]).n_tied == want["points_with_a_tie"]
    # The reference counts the members that are strictly below.
    assert_allclose(
        dg.rank_histogram(forecast, field[0].astype(float) - 1e-9).counts, want["counts"]
    )


def test_coverage_of_laws_is_that_of_their_quantiles():
    levels = np.array([0.1, 0.2, 0.4, 0.5, 0.6, 0.8, 0.9])
    for law, values in [
        (ej.Poisson(RATE), stats.poisson.ppf(levels, RATE[:, None])),
        (ej.Normal(RATE, 1.0), stats.norm.ppf(levels, RATE[:, None])),
        (ej.Ensemble(MEMBERS), np.quantile(MEMBERS, levels, 1, method="inverted_cdf").T),
    ]:
        inside = [(values[:, i] <= Y) & (values[:, -1 - i] >= Y) for i in (2, 1, 0)]
        for found in (
            dg.coverage(ej.Quantiles(values[:, ::-1], levels[::-1]), Y, weights=WEIGHTS),
            dg.coverage(law, Y, levels=levels, intervals=[0.2, 0.6, 0.8], weights=WEIGHTS),
        ):
            assert_allclose(found.intervals, [0.2, 0.6, 0.8])
            assert_allclose(found.interval_coverage, np.average(inside, 1, WEIGHTS))
            assert_allclose(found.quantile_coverage, np.average(values.T >= Y, 1, WEIGHTS))
            assert_allclose(found.strictly_below, np.average(values.T > Y, 1, WEIGHTS))


def test_spread_and_skill():
    found = dg.spread_skill(ej.Ensemble(MEMBERS + 1e6), Y + 1e6, weights=WEIGHTS, bins=3)
    variance, squared = MEMBERS.var(1, ddof=1) * 6 / 5, (MEMBERS.mean(1) - Y) ** 2
    assert_allclose([found.spread**2, found.rmse**2], np.average([variance, squared], 1, WEIGHTS))
    assert_allclose(found.binned_share @ found.binned_rmse**2, found.rmse**2)
    assert np.all(np.diff(found.binned_spread) > 0)
    found = dg.spread_skill(ej.Normal(RATE, 2.0), Y)
    assert_allclose([*found.binned_spread, found.ratio], [2, 2 / np.mean((RATE - Y) ** 2) ** 0.5])
    draws = np.random.default_rng(0).normal(size=(20_000, 4))
    assert_allclose(dg.spread_skill(ej.Ensemble(draws[:, 1:]), draws[:, 0]).ratio, 1, atol=0.02)


def test_auc_is_the_chance_of_the_right_order():
    report, event = MEMBERS[:, 0], Y > 2
    pairs = np.outer(WEIGHTS[event], WEIGHTS[~event])
    order = (1 + np.sign(np.subtract.outer(report[event], report[~event]))) / 2
    for given in (report, ej.Bernoulli(report / 5), ej.Bernoulli(logit=100 * report)):
        assert_allclose(dg.roc(given, event, weights=WEIGHTS).auc, np.average(order, weights=pairs))
    found = dg.roc(report, event)
    assert_allclose(found.hit_rate, np.mean(report[event] >= found.thresholds[:, None], 1))


@pytest.mark.parametrize("shares", [None, SHARES])
def test_an_ensembles_brier_scores_integrate_to_its_crps(shares):
    forecast = ej.Ensemble(MEMBERS, shares)
    found = dg.crps_by_threshold(forecast, Y, weights=WEIGHTS)
    assert_allclose(found.integral, ej.average(ej.crps(forecast, Y), WEIGHTS), rtol=1e-12)
    given = dg.crps_by_threshold(forecast, Y, thresholds=[3, 1.5])
    for threshold, score in zip(given.thresholds, given.scores, strict=True):
        prob = np.average(threshold >= MEMBERS, 1, shares)
        assert_allclose(score, np.mean((prob - (threshold >= Y)) ** 2))


def test_counting_gives_the_brier_scores_of_many_tied_cases():
    values, theta = np.random.default_rng(0).poisson(2, (6, 5000)).astype(float), np.arange(8) / 2
    found = dg.crps_by_threshold(ej.Ensemble(values[1:], axis=0), values[0], thresholds=theta)
    for scores, shift in ((found.scores, 0), (found.left_limits, 0.1)):
        events = values[..., None] <= theta - shift
        assert_allclose(scores, np.mean((events[1:].mean(0) - events[0]) ** 2, 0), rtol=1e-12)


def test_a_laws_brier_scores_integrate_to_its_crps():
    for forecast in (ej.Normal(RATE, 1.0), ej.TabulatedCdf([0, 2, 2, 4], [0.1, 0.3, 0.7, 0.9])):
        found = dg.crps_by_threshold(forecast, Y)
        assert_allclose(found.integral, ej.crps(forecast, Y).mean(), rtol=1e-3)


def _corp(x, y, **options):
    return dg.corp(x[:, 0], y, **options)


CALLS = {  # from members and outcomes, with a number to compare
    "murphy": (lambda x, y, **o: dg.murphy(x[:, 0], y, thresholds=[1, 2.5], **o), "scores"),
    "corp": (_corp, "miscalibration"),
    "roc": (lambda x, y, **o: dg.roc(x[:, 0], np.mod(y, 2), **o), "auc"),
    "test": (lambda x, y, **o: dg.calibration_test(x[:, 0], y, resamples=19, **o), "means"),
    "pit": (lambda x, y, **o: dg.pit(ej.Ensemble(x), y, **o), "frequencies"),
    "ranks": (lambda x, y, **o: dg.rank_histogram(ej.Ensemble(x), y, **o), "frequencies"),
    "coverage": (lambda x, y, **o: dg.coverage(ej.Ensemble(x), y, **o), "interval_coverage"),
    "spread": (lambda x, y, **o: dg.spread_skill(ej.Ensemble(x), y, **o), "ratio"),
    "crps": (lambda x, y, **o: dg.crps_by_threshold(ej.Ensemble(x), y, **o), "integral"),
}


@pytest.mark.parametrize(("call", "field"), CALLS.values(), ids=CALLS)
def test_missing_cases_are_refused_or_counted(call, field):
    x, y = MEMBERS.copy(), Y.copy()
    x[0], y[1] = np.nan, np.nan
    with pytest.raises(ValueError, match=r'must not be missing.*nan_policy="omit"'):
        call(x, y)
    found = call(x, y, nan_policy="omit")
    assert (found.n, found.n_missing) == (N - 2, 2)
    assert "38 cases (2 left out as missing)" in repr(found)
    assert_allclose(getattr(found, field), getattr(call(x[2:], y[2:]), field))
    assert_allclose(getattr(found, field), getattr(call(x, y, weights=np.arange(N) > 1), field))
    with pytest.raises(ValueError, match="no cases to use"):
        call(x, y * np.nan, nan_policy="omit")


@pytest.mark.parametrize(("call", "field"), CALLS.values(), ids=CALLS)
def test_weights_repeat_cases_and_any_array_will_do(call, field):
    counts = np.arange(N) % 3
    weighted = call(jnp.asarray(MEMBERS), Y.tolist(), weights=counts.tolist())
    repeated = call(np.repeat(MEMBERS, counts, 0), np.repeat(Y, counts))
    assert_allclose(getattr(weighted, field), getattr(repeated, field), rtol=1e-12)
    assert np.asarray(getattr(weighted, field)).dtype == np.float64
    with pytest.raises(ValueError, match="`weights` must not be negative"):
        call(MEMBERS, Y, weights=counts - 1)
    with pytest.raises(ValueError, match="batch shapes"):
        call(MEMBERS, Y[:, None])


@pytest.mark.parametrize("name", ["pit", "coverage", "spread", "crps"])
def test_omitted_members_are_skipped(name):
    (call, field), padded = CALLS[name], np.where(np.arange(5) == 2, np.nan, MEMBERS)
    want = getattr(call(np.delete(MEMBERS, 2, 1), Y), field)
    assert_allclose(getattr(call(padded, Y, nan_policy="omit"), field), want)


def test_ranks_among_fewer_members_are_spread():
    members = np.tile([0.0, 1.0, np.nan, np.nan, np.nan], (N, 1))
    found = dg.rank_histogram(ej.Ensemble(members), np.full(N, 0.5), nan_policy="omit")
    assert_allclose(found.frequencies, [0, 0, 0.5, 0.5, 0, 0], atol=1e-15)


def test_bad_calls_are_named():
    with pytest.raises(TypeError, match=r"Call `rank_histogram\(ej.Ensemble"):
        dg.rank_histogram(MEMBERS, Y)
    with pytest.raises(ValueError, match="equal weight"):
        dg.rank_histogram(ej.Ensemble(MEMBERS, SHARES), Y)
    with pytest.raises(ValueError, match="`scale` must"):
        dg.pit(ej.Normal(RATE, -1.0), Y)
    with pytest.raises(ValueError, match=r"no quantile at the level 0\.05"):
        dg.coverage(ej.Quantiles(MEMBERS[:, :2], [0.25, 0.75]), Y, intervals=0.9)
    with pytest.raises(ValueError, match="both outcomes"):
        dg.roc(Y, np.ones(N))
    with pytest.raises(ValueError, match="`report` must be finite"):
        dg.corp([0, np.inf], [0, 1])


def test_plots_have_labels_keep_names_as_text_and_stay_light():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    x, y = np.random.default_rng(0).normal(size=(2, 20_000))
    large = dg.murphy({"_a": x, r"$\nonsense{$": -x}, y)
    pair = dg.murphy({"_a": Y / 2, r"$\nonsense{$": MEMBERS[:, 0]}, Y).difference()
    test = dg.calibration_test(RATE, Y, covariates={r"$\nonsense{$": RATE}, resamples=19)
    results = [large, pair, test, *(call(MEMBERS, Y) for call, _ in CALLS.values())]
    for result, ax in zip(results, figure.subplots(3, 4).flat, strict=True):
        assert result.plot(ax) is ax
        assert ax.get_xlabel()
        assert ax.get_ylabel()
    figure.savefig(io.BytesIO(), format="png", dpi=30)  # mathtext would fail here
    first = figure.axes[0]
    assert len(first.get_legend().get_texts()) == 2
    assert len(first.lines[0].get_xdata()) <= 8000
    assert first.lines[0].get_ydata().max() == max(
        large.scores[0].max(), large.left_limits[0].max()
    )
