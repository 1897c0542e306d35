"""Two numbers of different precisions are equal if they are equal in the coarser one."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elicit_jax as ej
from elicit_jax import diagnostics

# float32 rounds 0.1 up and 0.7 down.
MEMBERS = np.array([[0.0, 0.1, 0.7, 1.0], [0.1, 0.1, 0.7, 0.7], [0.1, 0.3, 0.7, 0.9]])
OUTCOME, THRESHOLDS = np.array([0.1, 0.7, 0.3]), np.array([0.1, 0.7])
LEVELS = [0.2, 0.4, 0.6, 0.8]
MEDIAN = ej.properties.Quantile(0.5)


def curves(result):
    return [result.scores, result.left_limits]


def positions(result):
    return [result.lower, result.upper]


# Each takes members, outcomes and thresholds.
CALLS = {
    "brier": lambda x, y, t: ej.brier_score(ej.Ensemble(x), y, threshold=t[0]),
    "rps": lambda x, y, t: ej.rps(ej.Ensemble(x), y, thresholds=t, normalise=True),
    "ranks": lambda x, y, t: diagnostics.rank_histogram(ej.Ensemble(x), y).frequencies,
    "pit": lambda x, y, t: positions(diagnostics.pit(ej.Ensemble(x), y)),
    "jumps": lambda x, y, t: positions(diagnostics.pit(ej.TabulatedCdf(x, LEVELS), y)),
    "coverage": lambda x, y, t: diagnostics.coverage(ej.Ensemble(x), y).quantile_coverage,
    "quantiles": lambda x, y, t: diagnostics.coverage(ej.Quantiles(x, LEVELS), y).strictly_below,
    "calibration": lambda x, y, t: diagnostics.calibration_test(x[:, 1], y, MEDIAN).means,
    "weighted": lambda x, y, t: ej.crps(ej.Ensemble(x), y, outcome_weight=lambda v: v > 0.1),
    "identify": lambda x, y, t: ej.properties.Quantile(LEVELS).identify(x, y),
    "var": lambda x, y, t: ej.properties.VarEs(0.5).identify(x[:, [2, 0]], y),
    "murphy": lambda x, y, t: curves(diagnostics.murphy(x[:, 2], y, MEDIAN, thresholds=t)),
    "murphy's peak": lambda x, y, t: diagnostics.murphy(x[:2, 1], y[:1], MEDIAN).scores.max(),
    "by threshold": lambda x, y, t: curves(
        diagnostics.crps_by_threshold(ej.Ensemble(x), y, thresholds=t)
    ),
    "by counting": lambda x, y, t: curves(
        diagnostics.crps_by_threshold(ej.Ensemble(np.tile(x, (4, 1))), np.tile(y, 4), thresholds=t)
    ),
    "law by threshold": lambda x, y, t: curves(
        diagnostics.crps_by_threshold(ej.TabulatedCdf(x, LEVELS), y, thresholds=t)
    ),
    "mixture's ends": lambda x, y, t: ej.log_score(
        ej.Mixture(ej.Uniform(x[0, ::2], x[0, 1::2])), y[:2]
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_ties_hold_in_every_mix_of_precisions(call):
    given = MEMBERS, OUTCOME, THRESHOLDS
    want = call(*given)
    for dtypes in itertools.product("df", repeat=3):
        got = call(*(array.astype(own) for array, own in zip(given, dtypes, strict=True)))
        assert_allclose(got, want, atol=1e-6, err_msg=str(dtypes))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_an_outcome_on_a_threshold_does_not_exceed_it(dtype):
    below = ej.Ensemble(np.zeros(4))
    for threshold in (0.1, 0.3):
        assert ej.brier_score(below, dtype(threshold), threshold=threshold) == 0


def test_float64_members_keep_their_digits_beside_a_float32_outcome():
    forecast = ej.Ensemble(np.array([0.1, 0.1 + 1e-12]))
    assert_array_equal(ej.brier_score(forecast, np.float32(0.1), threshold=0.1), 0.25)


@pytest.mark.parametrize(
    "options", [{}, {"order": 1}, {"order": 2}, {"order": 1.3, "estimator": "fair"}]
)
@pytest.mark.parametrize("is_shared", [False, True], ids=["tuned", "plain"])
@pytest.mark.optimised
def test_the_variogram_of_pressure_beside_temperature(options, is_shared):
    rng, centre = np.random.default_rng(0), np.array([101325, 288, 0.01])
    members = np.float32(centre + rng.normal(size=(6, 3) if is_shared else (16, 6, 3)))
    outcome = np.float32(centre + 3 * rng.normal(size=(16, 3)))
    # Without the last pair, which is the only one whose coordinates are close.
    pair_weights = np.array([[0, 1, 1], [1, 0, 0], [1, 0, 0]])

    def powers(points):
        points = np.float64(points)
        return np.abs(points[..., None] - points[..., None, :]) ** options.get("order", 0.5)

    squares = (powers(members).mean(-3) - powers(outcome)) ** 2
    bias = powers(members).var(-3, ddof=1) / 6 * ("estimator" in options)
    got = ej.variogram_score(
        ej.VectorEnsemble(members), outcome, pair_weights=pair_weights, **options
    )
    assert got.dtype == np.float32
    want, size = (np.sum(pair_weights * own, (-1, -2)) for own in (squares - bias, squares + bias))
    assert_allclose(got / size, want / size, rtol=0, atol=1e-5)


@pytest.mark.parametrize(("of_levels", "of_weights"), ["fd", "df", "ff"])
def test_a_probability_reaches_a_level_that_it_equals_in_float32(of_levels, of_weights):
    levels, outcome = np.arange(1, 10) / 10, np.arange(10) + 0.5
    forecast = ej.Ensemble(np.arange(10.0), np.full(10, 0.1, of_weights))
    found = diagnostics.coverage(
        forecast, outcome, levels=levels.astype(of_levels), intervals=np.array([0.8], of_levels)
    )
    # The quantile at k / 10 is the member k - 1.
    assert_allclose(found.quantile_coverage, levels - 0.1, atol=1e-12)
    assert_allclose(found.interval_coverage, 0.8)
    table = ej.TabulatedCdf([0.0, 1, 2, 3], np.array([0, 0.7, 0.7, 1], of_weights))
    assert (
        diagnostics.coverage(table, 1.5, levels=np.array([0.7], of_levels)).quantile_coverage == 0
    )
