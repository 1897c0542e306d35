"""Small labelled forecasts, and their scores from the definitions."""

import numpy as np
import xarray as xr

HOUR = np.timedelta64(1, "h")
TIMES = np.datetime64("2020-01-31T00", "ns") + 12 * HOUR * np.arange(6)
GRID = {"lat": [-90.0, -30.0, 30.0, 90.0], "lon": [0.1, 120.1, 240.1]}
# The bands between -90, -60, 0, 60 and 90 degrees.
AREAS = xr.DataArray(np.array([2 - 3**0.5, 3**0.5, 3**0.5, 2 - 3**0.5]), {"lat": GRID["lat"]})


def field(seed, **coords):
    values = np.random.default_rng(seed).gamma(2, size=[len(own) for own in coords.values()])
    return xr.DataArray(values, coords, list(coords), name="rain", attrs={"units": "mm"})


MEMBERS = field(0, number=[0, 1, 2, 4, 5], time=TIMES, **GRID)
TRUTH = field(1, time=TIMES, **GRID)
LEADS = field(
    2, time=TIMES[:5], prediction_timedelta=24 * HOUR * np.arange(2), number=range(5), **GRID
)


def crps(members, outcome, dim="number", fair=False):
    m = members.sizes[dim]
    pairs = abs(members - members.rename({dim: "other"})).sum([dim, "other"], skipna=False)
    return abs(members - outcome).mean(dim, skipna=False) - pairs / (2 * m * (m - fair))


def truth_after_leads():
    """For `LEADS` whose `time` is the start. The last forecast is for a time after the truth's."""
    shifted = [TRUTH.shift(time=-steps).isel(time=slice(5)) for steps in (0, 2)]
    return xr.concat(shifted, LEADS["prediction_timedelta"])


def assert_same(found, wanted):
    found, wanted = (own.reset_coords(drop=True) for own in (found, wanted))
    xr.testing.assert_allclose(found, wanted.transpose(*found.dims), rtol=1e-12, atol=1e-14)
