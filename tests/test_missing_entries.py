"""A masked entry, or pandas' NA, is missing in whatever holds it."""

import collections

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import elicit_jax as ej

ROWS = [np.ma.masked_equal(row, -999) for row in ([1.0, 2.0], [-999.0, 3.0], [2.0, 4.0])]


class Variable:
    """As in netCDF4, reading it gives a masked array."""

    def __array__(self, dtype=None, copy=None):
        return np.ma.stack(ROWS)


@pytest.mark.parametrize(
    "members",
    [
        ROWS,
        tuple(ROWS),
        collections.deque(ROWS),
        [row.astype(int) for row in ROWS],
        [jnp.array([1.0, 2.0]), *ROWS[1:]],
        [list(row) for row in ROWS],
        [(1, 2), (pd.NA, 3), (2, 4)],
        [pd.array([1, 2]), pd.array([None, 3]), pd.Series([2, 4])],
        pd.DataFrame([[1, 2], [None, 3], [2, 4]]).convert_dtypes(),
        Variable(),
    ],
)
def test_missing_members(members):
    forecast = ej.Ensemble(members, axis=0)
    assert_allclose(ej.crps(forecast, [1.5, 3.0], nan_policy="omit"), [0.25, 2 / 9], rtol=1e-6)


def test_nested_lists_keep_masks_and_precision():
    members = ej.Ensemble([[row.astype("f") for row in ROWS]] * 2).members
    assert members.dtype == np.float32
    assert_array_equal(members, [[[1, 2], [np.nan, 3], [2, 4]]] * 2)


@pytest.mark.parametrize("missing", [np.ma.masked, pd.NA])
def test_missing_outcomes(missing):
    assert np.isnan(ej.brier_score(ej.Bernoulli(0.5), missing))
    for outcome in ([True, missing], pd.Series([True, None], dtype="boolean")):
        assert_array_equal(ej.brier_score(ej.Bernoulli(0.5), outcome), [0.25, np.nan])


def test_a_statistic_of_masked_points_is_missing():
    assert np.isnan(ej.properties.Mean()([0.5, 0.5], np.ma.masked_equal([1.0, -999.0], -999)))


@pytest.mark.parametrize("attrs", [{"valid_range": [0, 100]}, {"_FillValue": -999.0}])
def test_a_data_array_marks_its_missing_values_outside_ej_xarray_too(attrs):
    outcome = xr.DataArray([2.0, -999.0], attrs=attrs)
    assert_allclose(ej.crps(ej.Ensemble(np.ones((2, 3))), outcome), [1, np.nan])


def test_an_inherited_range_hides_no_value():
    anomalies = xr.DataArray([-1.0, -2.0, 6.0], attrs={"valid_range": [200, 330]})
    assert ej.average(anomalies) == 1
    with pytest.raises(ValueError, match="may have inherited"):
        ej.average(anomalies.assign_attrs(valid_range=[0, 100]))
