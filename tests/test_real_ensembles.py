"""Real ensembles, against figures computed independently."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.io import netcdf_file

import elicit_jax as ej

ESTIMATORS = {"": "ecdf", "_fair": "fair"}


@pytest.fixture(scope="module")
def expected(shared_data):
    return json.loads((shared_data / "expected.json").read_text())


@pytest.fixture(scope="module")
def glosea4(shared_data):
    """Temperatures `[realization, time, latitude, longitude]`, and the grid."""
    path = shared_data / "glosea4" / "glosea4_surface_temperature.nc"
    with netcdf_file(path, mmap=False) as file:
        names = ("surface_temperature", "latitude", "longitude")
        return [np.array(file.variables[name].data, float) for name in names]


@pytest.mark.parametrize(("suffix", "estimator"), ESTIMATORS.items())
def test_glosea4_crps(glosea4, expected, suffix, estimator):
    (field, latitude, _), want, key = glosea4, expected["glosea4"], f"crps{suffix}"
    scores = ej.crps(ej.Ensemble(field[1:], axis=0), field[0], estimator=estimator)
    assert_allclose(ej.average(scores), want[key], rtol=1e-12)
    assert_allclose(ej.average(scores, axis=(1, 2)), want[f"{key}_by_time"], rtol=1e-12)
    weights, want = np.cos(np.radians(latitude[:, None])), want["coslat_weighted"]
    assert_allclose(ej.average(scores, weights), want[key], rtol=1e-12)
    if estimator == "ecdf":
        assert_allclose(ej.average(scores, weights, axis=(1, 2)), want["crps_by_time"], rtol=1e-12)


@pytest.mark.optimised
@pytest.mark.parametrize(
    ("region", "dtype", "rtol"),
    [("whole_field", np.float32, 1e-5), ("europe_box", np.float64, 1e-12)],
)
def test_glosea4_fields(glosea4, expected, region, dtype, rtol):
    (field, latitude, longitude), want = glosea4, expected["glosea4"][region]
    if region == "europe_box":
        field = field[:, :, (latitude >= 35) & (latitude <= 70)][..., longitude <= 30]
    vectors = field.reshape(13, 6, -1).astype(dtype)
    forecast, outcome = ej.VectorEnsemble(vectors[1:].swapaxes(0, 1)), vectors[0]
    for suffix, estimator in ESTIMATORS.items():
        got = ej.energy_score(forecast, outcome, estimator=estimator)
        assert_allclose(got, want[f"energy{suffix}"], rtol=rtol)
    assert_allclose(ej.variogram_score(forecast, outcome), want["variogram"], rtol=rtol)


def test_rainibk(shared_data, expected):
    table = pl.read_csv(shared_data / "rainibk" / "rainibk.csv", infer_schema_length=None)
    rain = table.drop("date").to_numpy()
    usable = np.ptp(rain[:, 1:], axis=1) > 0
    subsets = {
        "mm_all_rows": rain,
        "sqrt_all_rows": np.sqrt(rain),
        "sqrt_usable": np.sqrt(rain[usable]),
        "sqrt_evaluation": np.sqrt(rain[usable & (table["date"] >= "2005-01-01").to_numpy()]),
    }
    for name, want in expected["rainibk"]["ensemble"].items():
        rows = subsets[name]
        assert len(rows) == want["n"]
        for suffix, estimator in ESTIMATORS.items():
            scores = ej.crps(ej.Ensemble(rows[:, 1:]), rows[:, 0], estimator=estimator)
            assert_allclose(ej.average(scores), want[f"crps{suffix}"], rtol=1e-12)
