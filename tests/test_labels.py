"""Labelled arrays are matched by position, so they are refused wherever their labels disagree."""

import copy
import pickle
import subprocess
import sys

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import elicit_jax as ej
from elicit_jax import compare, diagnostics

N = 12
DAYS, PLACES = pd.date_range("2030-01-01", periods=N), list("abcdefghijkl")
VALUES = np.random.default_rng(0).uniform(0.1, 0.9, (N, N))
FRAME = pd.DataFrame(VALUES, DAYS, PLACES)
GRID = xr.DataArray(VALUES, {"time": DAYS, "station": PLACES})
A, B = FRAME["a"], FRAME["b"]
EVENT = B > 0.5
MEAN = ej.properties.Mean()


class Line(eqx.Module):
    slope: jax.Array

    def __call__(self, x):
        return self.slope * x


# Each takes a series of days, and lets it meet another.
MEETINGS = {
    "outcome": lambda s: ej.crps(ej.Ensemble(FRAME), s),
    "members first": lambda s: ej.crps(ej.Ensemble(FRAME.T, axis=0), s),
    "list of members": lambda s: ej.crps(ej.Ensemble([A, s], axis=0), 0.0),
    "list and outcome": lambda s: ej.crps(ej.Ensemble([A, B], axis=0), s),
    "member weights": lambda s: ej.crps(ej.Ensemble(A, s), 0.0),
    "vector weights": lambda s: ej.energy_score(ej.VectorEnsemble(FRAME, s), VALUES[0]),
    "vector outcome": lambda s: ej.energy_score(ej.VectorEnsemble(FRAME.T), s),
    "quantiles": lambda s: ej.wis(ej.Quantiles(FRAME[["a", "b"]], [0.2, 0.8]), s),
    "classes": lambda s: ej.log_score(ej.Categorical(logits=FRAME), s > 0.5),
    "log_prob": lambda s: ej.Bernoulli(A).log_prob(s > 0.5),
    "tabulated": lambda s: ej.crps(ej.TabulatedCdf(np.arange(N), FRAME.cumsum(axis=1) / N), s),
    "where": lambda s: ej.crps(ej.Normal(0.0, 1.0), A, where=s > 0.5),
    "parameters": lambda s: ej.Normal(A, scale=s).scale,
    "bound": lambda s: ej.Censored(ej.Normal(A, 1.0), s).lower,
    "wrapped": lambda s: ej.log_score(ej.Censored(ej.Normal(A, 1.0), 0.0), s),
    "cdf": lambda s: ej.Normal(A, 1.0).cdf(s),
    "mixture": lambda s: ej.crps(ej.Mixture([ej.Normal(A, 1.0), ej.Normal(B, 2.0)]), s),
    "mixture weights": lambda s: ej.Mixture(ej.Normal(A, 1.0), s).weights,
    "kernel density": lambda s: ej.log_score(ej.kernel_density(ej.Ensemble(FRAME), 1.0), s),
    "covariance": lambda s: ej.MultivariateNormal(s, FRAME.T.cov()).loc,
    "pair weights": lambda s: ej.variogram_score(
        ej.VectorEnsemble(VALUES), s, pair_weights=FRAME.T.cov().abs()
    ),
    "report": lambda s: MEAN.score(A, s),
    "matrix": lambda s: ej.entropies.Mahalanobis(FRAME.T.cov()).divergence(s, VALUES[0]),
    "matrix of a mean": lambda s: ej.properties.Mean(ej.entropies.Mahalanobis(FRAME.T.cov())).score(
        VALUES, s
    ),
    "statistic": lambda s: MEAN(A / A.sum(), s),
    "stacked": lambda s: ej.properties.Stack(MEAN, ej.properties.Quantile(0.5))(A / A.sum(), s),
    "vectors": lambda s: ej.entropies.Quadratic().directional_derivative(A, s),
    "worlds": lambda s: ej.entropies.coherence_gains(s, s, FRAME.T > 0.5, ej.brier_score),
    "average": lambda s: ej.average(A, s),
    "evaluate": lambda s: ej.evaluate(ej.crps, ej.Ensemble(FRAME), A, weights=s),
    "evaluate reports": lambda s: ej.evaluate(MEAN.score, A, s),
    "fit": lambda s: ej.fit(MEAN.score, Line(np.ones(())), A, inputs=s).model.slope,
    "fit's start": lambda s: ej.fit(ej.log_score, ej.Exponential(A), s).mean_loss,
    "fit weights": lambda s: (
        ej.fit(MEAN.score, Line(np.ones(())), A, inputs=B, weights=s).model.slope
    ),
    "roc": lambda s: diagnostics.roc(ej.Bernoulli(s), EVENT).auc,
    "corp": lambda s: diagnostics.corp(A, EVENT, weights=s).score,
    "murphy": lambda s: diagnostics.murphy({"one": A, "other": s}, B).scores,
    "pit": lambda s: diagnostics.pit(ej.Ensemble(FRAME), A, weights=s).frequencies,
    "ranks": lambda s: diagnostics.rank_histogram(ej.Ensemble(FRAME), s).frequencies,
    "coverage": lambda s: diagnostics.coverage(ej.Ensemble(FRAME), s).quantile_coverage,
    "spread": lambda s: diagnostics.spread_skill(ej.Ensemble(FRAME), s).ratio,
    "by threshold": lambda s: diagnostics.crps_by_threshold(ej.Ensemble(FRAME), s).integral,
    "coverage's weights": lambda s: diagnostics.coverage(ej.Ensemble(FRAME), A, weights=s).n,
    "calibration": lambda s: diagnostics.calibration_test(s, A).means,
    "covariates": lambda s: diagnostics.calibration_test(B, A, covariates={"s": s}).means,
    "skill": lambda s: compare.skill_score(FRAME, s),
    "bound of e-values": lambda s: compare.e_values(A, B, bound=s + 1) and 0,
    "divergence": lambda s: ej.entropies.Quadratic().divergence(A, s),
    "two forecasts": lambda s: ej.entropies.Shannon().divergence(ej.Bernoulli(A), ej.Bernoulli(s)),
    "centroid": lambda s: ej.entropies.centroid(ej.entropies.Quadratic(), FRAME, s)[0],
    "bandwidth": lambda s: ej.kernel_score(ej.VectorEnsemble(VALUES), A, bandwidth=s),
    "pair of losses": lambda s: compare.diebold_mariano(A, s).statistic,
    "table of losses": lambda s: compare.relative_skill({"one": A, "other": s}),
}


@pytest.mark.parametrize("meet", MEETINGS.values(), ids=MEETINGS)
def test_an_index_is_checked_wherever_two_meet(meet):
    assert_array_equal(meet(B), meet(B.to_numpy()))
    for other in (B[::-1], B.shift(1, "D"), GRID.sel(station="b")[::-1]):
        with pytest.raises(ValueError, match="have different labels"):
            meet(other)


@pytest.mark.parametrize(
    "call",
    [
        lambda grid: ej.brier_score(ej.Bernoulli(grid.T), grid > 0.5),
        lambda grid: ej.crps(ej.Ensemble(grid.T), grid[:, 0]),
        lambda grid: ej.Normal(grid, grid.T),
        lambda grid: ej.average(grid, grid[:, 0]),
        lambda grid: ej.fit(ej.crps, ej.Normal(0.0, 1.0), grid, weights=grid.T),
        lambda grid: diagnostics.roc(grid.T, grid > 0.5),
    ],
)
@pytest.mark.parametrize("coords", [{}, {"time": np.arange(N) + 5, "station": np.arange(N) + 5}])
def test_square_arrays_do_not_meet_transposed(call, coords):
    with pytest.raises(ValueError, match=r"dimension '(time|station)' .* would meet"):
        call(xr.DataArray(VALUES, coords, ("time", "station")))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (FRAME, FRAME[PLACES[::-1]]),
        (FRAME, A),  # which would be spread along the columns
        (FRAME, GRID.T),
        (pd.Series(VALUES[0]), pd.Series(VALUES[0]).sort_values()),
        (pd.Series(VALUES[0])[:-1], pd.Series(VALUES[0])[1:]),
        (FRAME.stack(), FRAME.T.stack()),
        (A, A.tz_localize("Asia/Tokyo")),
        (A, A.to_period("D")[::-1]),
        (A, A.set_axis(DAYS.strftime("%Y-%d-%m"))),
    ],
)
def test_columns_and_default_indexes_that_disagree(first, second):
    with pytest.raises(ValueError, match="different labels"):
        ej.average(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (GRID, FRAME),
        (GRID, GRID[0]),
        (GRID, GRID[:1]),
        (GRID, GRID.rename(time="valid_time")),
        (GRID, FRAME.tz_localize("UTC")),
        (FRAME, FRAME.to_period("D")),
        (FRAME, FRAME.set_axis(DAYS.strftime("%Y-%m-%d"))),
        (GRID, xr.DataArray(VALUES)),
        (A, B.reset_index(drop=True)),
        (A, B.set_axis(DAYS.as_unit("s"))),
        (A.tz_localize("UTC"), B.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        (A.set_axis(VALUES[0]), B.set_axis(np.float32(VALUES[0]))),
        (FRAME.add_prefix("mean_"), FRAME.add_prefix("sd_")),
    ],
)
def test_labels_that_do_not_conflict_are_accepted(first, second):
    assert_allclose(ej.average(first, second), ej.average(first.values, second.values))


def test_levels_must_be_in_the_order_of_their_labels():
    values = pd.DataFrame([[3.0, 1.0]], columns=[0.9, 0.1])
    assert_allclose(ej.wis(ej.Quantiles(values, values.columns), 2.0), 0.2)
    with pytest.raises(ValueError, match="in one order"):
        ej.Quantiles(values, [0.1, 0.9])
    with pytest.raises(ValueError, match="in one order"):
        ej.properties.Quantile([0.1, 0.9]).score(values, 2.0)


def test_labels_survive_a_copy_and_stay_out_of_the_pytree():
    forecast = ej.Normal(A, 1.0)
    assert jax.tree.structure(forecast) == jax.tree.structure(ej.Normal(A.values, 1.0))
    for again in (copy.deepcopy(forecast), pickle.loads(pickle.dumps(forecast))):
        with pytest.raises(ValueError, match="different labels"):
            ej.crps(again, B[::-1])


def test_bare_arrays_import_neither_library():
    code = (
        "import sys, elicit_jax as ej; ej.average(ej.crps(ej.Ensemble([[1.0, 2.0]]), [0.0]));"
        "assert not {'pandas', 'xarray'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("outcomes", [[1, 1, 1, 0], [True, True, True, False]])
def test_shares_in_order_of_frequency_are_not_read_as_in_order_of_class(outcomes):
    shares = pd.Series(outcomes).value_counts(normalize=True)
    with pytest.raises(ValueError, match="class j is read at position j"):
        ej.Categorical(shares)
    assert_allclose(ej.log_score(ej.Categorical(shares.sort_index()), 1), -np.log(0.75))


def test_latitude_weights_do_not_fall_on_the_longitudes_of_a_square_grid():
    scores = xr.DataArray([[1.0, 1], [4, 4]], {"lat": [0.0, 60], "lon": [0.0, 60]})
    weights = ej.latitude_weights(scores.lat.assign_attrs(valid_range=[-90, 90]))
    with pytest.raises(ValueError, match="'lon' of `scores`"):
        ej.average(scores, weights)
    with pytest.raises(ValueError, match="either of the last two axes"):
        ej.average(scores.values, weights)
    assert_allclose(ej.average(scores.T, weights), 2)
    assert_allclose(ej.average(scores.values, weights.values[:, None]), 2)
    assert_allclose(scores.weighted(weights).mean(), 2)
