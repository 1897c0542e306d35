"""Axes, areas and missing values are known by their CF attributes, in Python as in the command."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import elicit_jax as ej
from elicit_jax.xarray.files import Request, score_files

ABSOLUTE = {"score": lambda x, y: abs(x - y), "form": np.asarray}
NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}
DAYS = np.datetime64("2030-01-01", "ns") + np.timedelta64(1, "D") * np.arange(5)


@pytest.fixture
def command(tmp_path):
    """The leaderboard of two datasets. The truth is the forecast's grid of zeros by default."""

    def command(forecast, truth=None, **options):
        paths = {"forecast": tmp_path / "f.nc", "truth": tmp_path / "t.nc"}
        forecast.to_netcdf(paths["forecast"], engine="h5netcdf")
        (zeros(forecast) if truth is None else truth).to_netcdf(paths["truth"], engine="h5netcdf")
        return score_files(Request(**paths, **options)).board

    return command


@pytest.fixture
def both(command):
    """Check the mean absolute errors of `t` from the command and from Python."""

    def both(wanted, forecast, truth=None, rtol=1e-9, **options):
        truth = zeros(forecast) if truth is None else truth
        assert_allclose(command(forecast, truth, **options)["absolute_error"], wanted, rtol)
        scores = ej.xarray.score(forecast=forecast, outcome=truth, **ABSOLUTE, **options)
        assert list(scores) == ["t"]
        for own in (scores, scores["t"].chunk()):
            mean = ej.xarray.mean(own, where=scores["t"].notnull())
            assert_allclose(mean["t"] if own is scores else mean, wanted, rtol)

    return both


def zeros(dataset):
    return dataset.assign(t=dataset["t"].copy(data=np.zeros(dataset["t"].shape)))


def bands(*edges):
    return np.abs(np.diff(np.sin(np.radians(edges))))


# Areas


@pytest.mark.parametrize("wrap", [np.asarray, jnp.asarray], ids=["numpy", "jax"])
def test_latitude_weights_are_areas(wrap):
    def weights(latitude):
        return np.asarray(ej.latitude_weights(wrap(latitude)))

    def shares(own):
        return own / own.sum()

    uneven = shares(bands(-90, -75, -30, 45, 90))
    assert_allclose(shares(weights([-90, -60, 0, 90])), uneven, 1e-6)
    assert_allclose(shares(weights([[90], [-90], [0], [-60]]))[:, 0], uneven[[3, 0, 2, 1]], 1e-6)
    assert_allclose(shares(weights([[-90, -60, 0, 90]] * 3)), [uneven / 3] * 3, 1e-6)
    for even in ([60, 50, 40], [-50, -40, -30, 30, 40, 50], [10], 10, [5, 5], [[0, 5], [20, 25]]):
        assert_allclose(weights(even), np.cos(np.radians(even)), 1e-6)
    assert weights(np.float32([10, 20])).dtype == np.float32


def test_latitude_weights_trace_and_refuse_what_is_no_latitude():
    assert_allclose(jax.jit(ej.latitude_weights)(jnp.array([60, 0, 91])), [0.5, 1, np.nan], 1e-6)
    slope = jax.grad(lambda shift: ej.latitude_weights(jnp.array([30.0, 40]) + shift)[0])(0.0)
    assert_allclose(slope, -np.radians(0.5), 1e-5)
    with pytest.raises(ValueError, match="got 91 at index 1"):
        ej.latitude_weights([0, 91])


@pytest.mark.parametrize(
    ("name", "attrs", "scale"),
    [
        ("Y", NORTH, 1),
        ("Y", {"units": "degreeN"}, -1),
        ("Y", {"standard_name": "latitude", "units": "radians"}, np.pi / 180),
        ("y", {"standard_name": "grid_latitude", "units": "degrees"}, 1),
        ("rlat", {}, 1),
    ],
)
def test_latitude_is_known_by_its_attributes(both, name, attrs, scale):
    grid = xr.Dataset({"t": (name, [0.0, 0, 9])}, {name: (name, scale * np.r_[0, 40, 80], attrs)})
    wanted = np.average(grid["t"], weights=bands(-20, 20, 60, 90))
    both(wanted, grid)
    both(wanted, grid.drop_attrs(), zeros(grid))
    both(wanted, grid.drop_vars(name), zeros(grid))


def test_what_is_no_row_of_a_grid_is_not_weighted(both):
    values = {"t": ("lat", [0.0, 0, 9])}
    both(3, xr.Dataset(values, {"lat": ("lat", [0, 40, 80], {"units": "km"})}))
    stations = {"y": ("site", [0, 40, 80], NORTH), "x": ("site", [0, 5, 9], EAST)}
    stations["z"] = ("site", [5, 900, 20], {"positive": "up"})
    both(3, xr.Dataset({"t": ("site", [0.0, 0, 9])}, stations))
    rng = np.random.default_rng(0)
    scattered = {name: (("a", "b"), rng.uniform(0, 80, (4, 4))) for name in ("lat", "lon")}
    both(7.5, xr.Dataset({"t": (("a", "b"), np.arange(16.0).reshape(4, 4))}, scattered))


@pytest.mark.parametrize("step", [1, -1])
def test_bounds_give_the_areas(both, step):
    values = np.arange(9.0).reshape(3, 3) ** 2
    grid = xr.Dataset(
        {
            "t": (("lat", "lon"), values),
            "rows": (("nv", "lat"), np.array([[-5, 5, 75], [5, 75, 85]])[::step], NORTH),
            "columns": (("lon", "nv"), [[355, 5], [5, 35], [35, 55]]),
        },
        {
            "lat": ("lat", [0, 40, 80], {"bounds": "rows"}),
            "lon": ("lon", [0, 20, 45], {"bounds": "columns"}),
        },
    )
    rows = bands(-5, 5, 75, 85)
    wanted = np.average(values, weights=np.outer(rows, [10, 30, 20]))
    both(wanted, grid.isel(lat=slice(None, None, step)), zeros(grid))
    both(wanted, grid[["t"]], zeros(grid).isel(lat=slice(None, None, step)))
    both(wanted, grid.set_coords(["rows", "columns"]))
    assert_allclose(ej.xarray.mean(grid)["t"], wanted)
    assert_allclose(ej.xarray.latitude_weights(grid), rows / rows.mean())


def test_cell_measures_are_weights_and_flags_are_no_forecasts(both, command, tmp_path):
    links = {"cell_measures": "volume: absent area: cell", "ancillary_variables": "flag  gone"}
    grid = xr.Dataset(
        {"t": ("lat", [1.0, 2], links), "cell": ("lat", [3.0, 1]), "flag": ("lat", [0, 1])},
        {"lat": [-10, 10]},
    )
    both(1.25, grid)
    both(1.25, grid.set_coords("cell"))
    both(1.25, grid[["t"]], zeros(grid).isel(lat=[1, 0]))
    both(1.25, grid, zeros(grid).set_coords("cell").assign_coords(cell=("lat", [1.0, 1])))
    both(1.5, grid[["t"]])
    assert command(grid, latitude="none")["absolute_error"].item() == 1.5
    assert command(grid, variables=["flag"])["target"].item() == "flag"
    assert command(grid.assign(cell=("lat", [np.nan, 1])))["n"].item() == 1
    with pytest.raises(ValueError, match="not negative"):
        command(grid.assign(cell=-grid["cell"]))
    command(grid, out=tmp_path / "s.nc")
    assert ej.xarray.mean(xr.load_dataset(tmp_path / "s.nc"))["t_absolute_error"] == 1.25


@pytest.mark.parametrize("links", [{"cell_measures": "area: cell"}, {}])
def test_areas_outlast_the_joining_of_members(command, links):
    rows = {"lat": ("lat", [10, 60], {"bounds": "edges"})}
    one = xr.Dataset(
        {"t": ("lat", [1.0, 2], links), "edges": (("lat", "nv"), [[0, 20], [20, 90]])}, rows
    )
    one = one.assign(cell=("lat", bands(0, 20, 90))) if links else one
    members, truth = xr.concat([one, one], "member", data_vars="all"), zeros(one)[["t"]]
    wanted = np.average([1, 2], weights=bands(0, 20, 90))
    assert_allclose(command(members, truth)["crps"], wanted)
    assert_allclose(ej.xarray.mean(ej.xarray.score(ej.crps, members, truth))["t"], wanted)


def test_curvilinear_grids_are_weighted_by_area(both):
    """A grid whose pole is tilted by 50 degrees keeps the areas of its own rows."""

    def tilted(rows, columns):
        north, east = np.radians(rows), np.radians(columns)
        x, y, z = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
        sine, cosine = np.sin(np.radians(50)), np.cos(np.radians(50))
        angles = np.arcsin(sine * x + cosine * z), np.arctan2(y, cosine * x - sine * z)
        return np.degrees(angles)

    rows, columns = np.meshgrid(np.arange(1.0, 80, 2), np.arange(-20.0, 20, 2), indexing="ij")
    wanted, dims = np.average(rows, weights=np.cos(np.radians(rows))), ("j", "i")
    north, east = tilted(rows, columns)
    centres = {"TLAT": (dims, north, NORTH), "TLONG": (dims, east, EAST)}
    grid = xr.Dataset({"t": (dims, rows)}, centres)
    both(wanted, grid, rtol=1e-3)
    both(wanted, grid.assign_coords(rlat=("j", rows[:, 0]), rlon=("i", columns[0])))
    both(wanted, grid.assign_coords(TLAT=(dims, rows, NORTH), TLONG=(dims, columns, EAST)))
    corners = tilted(rows[..., None] + [-1, -1, 1, 1], columns[..., None] + [-1, 1, 1, -1])
    for name, own in zip(centres, corners, strict=True):
        grid[f"{name}_corners"], grid[name].attrs["bounds"] = (
            ((*dims, "nv"), own),
            f"{name}_corners",
        )
    both(wanted, grid.stack(cell=dims, create_index=False), rtol=1e-3)


# Levels and variables


@pytest.mark.parametrize(
    "coords",
    [
        {"k": ("k", [850, 50], {"units": "hPa"})},
        {"k": ("k", [850, 50], {"units": "millibars"})},
        {"k": ("k", [2, 10], {"standard_name": "altitude"})},
        {"k": ("k", [2, 10], {"positive": "Down"})},
        {"k": ("k", [1, 2], {"standard_name": "model_level_number"})},
        {"p": ("k", [85000, 5000], {"units": "Pa"})},
        {"variable": ("variable", ["t2m", "msl"])},
    ],
    ids=str,
)
def test_levels_and_variables_are_not_averaged_together(both, coords):
    [(dim, *_)] = coords.values()
    grid = xr.Dataset({"t": ((dim, "x"), [[0.0, 2], [100, 100]])}, coords)
    both([1, 100], grid)
    both([1, 100], grid.drop_attrs(), zeros(grid))
    assert ej.xarray.mean(grid["t"], [dim, "x"]) == 50.5


def test_a_length_beside_latitude_and_longitude_is_a_level(both):
    coords = {"Z": ("Z", [0, 10], {"units": "m"}), "lat": [0], "lon": [0]}
    both([1, 100], xr.Dataset({"t": (list(coords), [[[1.0]], [[100]]])}, coords))


def test_heights_of_images_and_levels_of_quantiles_are_averaged():
    assert ej.xarray.mean(xr.DataArray(np.eye(2), dims=("height", "width"))) == 0.5
    quantiles, options = xr.DataArray([0.0, 4], {"level": [0.25, 0.75]}), {"form": ej.Quantiles}
    scores = ej.xarray.score(ej.quantile_score, quantiles, xr.DataArray(1.0), "level", **options)
    assert ej.xarray.mean(scores) == 0.5


def test_levels_are_matched_under_any_name_and_unit_of_pressure(both, command):
    forecast = xr.Dataset({"t": ("p", [1.0, 5])}, {"p": ("p", [850, 500], {"units": "hPa"})})
    truth = xr.Dataset({"t": ("z", [2.0, 0])}, {"z": ("z", [50000, 85000], {"units": "Pa"})})
    both([1, 3], forecast, truth)
    both(3, forecast.isel(p=[1]), truth.isel(z=[0]))
    with pytest.raises(ValueError, match=r"850 where the truth has 500"):
        command(forecast.isel(p=0).expand_dims("x"), truth.isel(z=0).expand_dims("x"))
    with pytest.raises(ValueError, match="in hPa and in m"):
        command(forecast, forecast.assign_coords(p=("p", [850, 500], {"units": "m", "axis": "Z"})))


# Longitudes


@pytest.mark.parametrize("first", [0, -180])
@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("340..20", [340, 350, 0, 10, 20]),
        ("-20..20", [340, 350, 0, 10, 20]),
        ("170..-170", [170, 180, 190]),
        ("170..190", [170, 180, 190]),
        ("100..-60", range(100, 301, 10)),
        ("350..360", [350, 0]),
        ("-10", [350]),
        ("-180..180", range(0, 360, 10)),
    ],
)
def test_a_range_of_longitudes_runs_eastwards(command, first, text, wanted):
    east = np.arange(first, first + 360, 10, "f")[::-1]
    grid = xr.Dataset({"t": ("X", east % 360)}, {"X": ("X", east, EAST)})
    board = command(grid, where=[("X", text)], by=["X"])
    assert sorted(board["absolute_error"]) == sorted(wanted)


def test_longitudes_of_stations_can_be_excluded(command):
    grid = xr.Dataset({"t": ("site", [1.0, 2, 4])}, {"lon": ("site", np.float32([359.9, 0.1, 9]))})
    assert command(grid, exclude=[("lon", "-0.1..0.1")])["absolute_error"].item() == 4


# Times


def hindcast(start, lead, times=DAYS, attrs=None, lead_attrs=None):
    """Perfect for `observed`, one and two days ahead."""
    coords = {start: (start, times[:2], attrs), lead: (lead, [24, 48], lead_attrs)}
    return xr.Dataset({"t": ((start, lead), [[1.0, 2], [2, 3]])}, coords)


def observed(name, times=DAYS):
    return xr.Dataset({"t": (name, np.arange(5.0))}, {name: times})


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize(("start", "time"), [("date", "date"), ("S", "T"), ("time", "day")])
def test_a_lead_counts_whatever_the_times_are_called(both, command, calendar, start, time):
    times = xr.date_range("2032-02-27", periods=5, calendar=calendar)
    forecast, truth = hindcast(start, "L", times, None, {"units": "hrs"}), observed(time, times)
    with pytest.raises(ValueError, match="or its valid time"):
        command(forecast, truth)
    both(0, forecast, truth, time_is="start")
    both(1.5, forecast, truth, time_is="valid")
    both(0, forecast.isel(L=1), truth, time_is="start")
    both(0, forecast.isel({start: 1}), truth, time_is="start")
    forecast[start].attrs["standard_name"] = "forecast_reference_time"
    both(0, forecast, truth)
    board = command(forecast, truth, where=[("valid_time", "2032-02-28")], by=["valid_time.day"])
    assert board.select("valid_time.day", "n").row(0) == (28, 1)


def test_an_outcome_may_be_labelled_by_its_start(both):
    forecast = hindcast("init_time", "lead", lead_attrs={"units": "hours"})
    both(0, forecast, observed("init_time"))
    day = np.timedelta64(1, "D").astype("m8[ns]")
    both(0, forecast, observed("init_time", DAYS - day).assign_coords(step=day))
    both(0, observed("init_time"), observed("init_time"))


def test_an_outcome_is_moved_to_the_valid_time_once():
    forecast = hindcast("time", "lead", lead_attrs={"units": "hours"}).isel(lead=0)["t"]
    truth, step = observed("time")["t"], xr.DataArray(DAYS[1] - DAYS[0])
    moved = ej.xarray.at_valid_time(truth, forecast, time_is="start")
    for outcome in (moved, truth[1:3].assign_coords(step=step)):
        scores = ej.xarray.score(forecast=forecast, outcome=outcome, time_is="start", **ABSOLUTE)
        assert scores.values.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("forecast", "truth", "time_is"),
    [
        (hindcast("time", "k"), observed("time"), "start"),
        (hindcast("time", "fhour"), observed("time"), None),
        (hindcast("time", "lead_days"), observed("time"), None),
        (hindcast("init_time", "k"), observed("time"), None),
        (hindcast("init_time", "k").isel(k=0, drop=True), observed("time"), None),
        (hindcast("init", "lead", np.r_[1990:1995]), observed("time", np.r_[1990:1995]), None),
        (hindcast("time", "lead").drop_vars("time"), xr.Dataset({"t": ("time", [0, 1])}), None),
    ],
)
def test_a_start_is_never_taken_for_the_valid_time(command, forecast, truth, time_is):
    with pytest.raises(ValueError, match="lead"):
        command(forecast, truth, time_is=time_is, by=forecast["t"].dims[1:])
    with pytest.raises(ValueError, match="lead"):
        ej.xarray.score(forecast=forecast, outcome=truth, time_is=time_is, **ABSOLUTE)


def test_padding_without_a_time_meets_no_forecast(command):
    padded = np.where([False, True, False, True, False], np.datetime64("NaT", "ns"), DAYS)
    board = command(observed("time", padded).isel(time=[0, 1, 2]), observed("time", padded))
    assert board.select("n", "absolute_error").row(0) == (2, 0)


def test_a_time_of_any_calendar_counts_once(command):
    truth = observed("time", xr.date_range("2030", periods=5, calendar="noleap"))
    with pytest.raises(ValueError, match="repeats time=2030-01-01"):
        command(truth.isel(time=[0, 1, 0]), truth)


def test_calendars_must_agree(command):
    first, second = (xr.date_range("2030", periods=5, calendar=own) for own in ("noleap", "julian"))
    for other in (DAYS, second):
        with pytest.raises(ValueError, match="calendar"):
            command(observed("time", first), observed("time", other))


# Missing values


@pytest.mark.filterwarnings("ignore:.* has multiple fill values")
@pytest.mark.parametrize(
    ("stored", "attrs"),
    [
        (np.float64([2, -999]), {"valid_range": [0, 100]}),
        (np.int32([2, -999]), {"valid_min": 0}),
        (np.int16([4, 201]), {"valid_max": np.int16(200), "scale_factor": 0.5}),
        (np.float32([2, -999.9]), {"missing_value": -999.9}),
        (np.float32([2, -999]), {"missing_value": "-999"}),
        (np.float32([2, -999]), {"_FillValue": np.float32(-999)}),
    ],
    ids=str,
)
def test_missing_values_hold_in_python_as_in_the_command(command, tmp_path, stored, attrs):
    marked = xr.Dataset({"t": ("time", stored, attrs)}, {"time": DAYS[:2]})
    plain = xr.Dataset({"t": ("time", [1.0, 1])}, {"time": DAYS[:2]})
    assert command(marked, plain).select("n", "absolute_error").row(0) == (1, 1)
    read = xr.load_dataset(tmp_path / "f.nc")
    for own in (marked, read, read.chunk(time=1), read.rename(time="valid_time")):
        for forecast, outcome in ((own, plain), (plain, own)):
            scores = ej.xarray.score(forecast=forecast, outcome=outcome, **ABSOLUTE)
            assert_allclose(scores["t"], [1, np.nan])


@pytest.mark.parametrize("dtype", ["f4", "i2", "u2", "u4", "i8"])
def test_what_netcdf_never_wrote_is_missing(command, tmp_path, dtype):
    fill = {"f4": 9.96921e36, "i2": -32767, "u2": 65535, "u4": 4294967295, "i8": 2 - 2**63}[dtype]
    assert command(xr.Dataset({"t": ("x", np.array([2, fill], dtype))}))["n"].item() == 1
    files = {"forecast": tmp_path / "f.nc", "outcome": tmp_path / "t.nc"}
    scores = ej.xarray.score(**{n: xr.load_dataset(own) for n, own in files.items()}, **ABSOLUTE)
    assert_allclose(scores["t"], [2, np.nan])


def test_a_range_is_not_applied_to_what_only_inherits_it():
    kelvin = {"valid_range": [200, 330]}
    prob, event = (xr.DataArray(own, attrs=kelvin) for own in ([0.5], [1]))
    assert ej.xarray.score(ej.brier_score, prob, event, form=ej.Bernoulli) == 0.25
    normal = {"loc": xr.DataArray([280.0, 0], attrs=kelvin), "scale": xr.DataArray(1, attrs=kelvin)}
    scores = ej.xarray.score(ej.log_score, normal, xr.DataArray([280.0, 280]), form=ej.Normal)
    assert_allclose(scores, [np.log(2 * np.pi) / 2, np.nan])
    unpacked = xr.DataArray([280.0], attrs={"valid_range": np.uint16([7500, 65535])})
    with pytest.raises(ValueError, match="packed units"):
        ej.xarray.score(forecast=unpacked, outcome=unpacked, **ABSOLUTE)


@pytest.mark.parametrize("has_row_bounds", [False, True])
@pytest.mark.parametrize(
    ("longitudes", "widths"),
    [
        ([0, 120, 240, 360], [1, 2, 2, 1]),
        ([180, 0, -180], [1, 2, 1]),
        ([0, 1, 3, 7], [1, 1.5, 3, 4]),
        ([1, 5, 358, 359], [3, 4, 1, 1.5]),
        ([0, 30, 120, 240], [75, 60, 105, 120]),
        ([0, 10, 20, 180, 190, 200], [1] * 6),
    ],
    ids=str,
)
def test_columns_count_by_their_widths(both, longitudes, widths, has_row_bounds):
    errors = np.arange(len(longitudes)) ** 2.0
    grid = xr.Dataset({"t": (("lat", "lon"), [errors] * 2)}, {"lat": [0, 30], "lon": longitudes})
    if has_row_bounds:
        grid["edges"], grid["lat"].attrs["bounds"] = (("lat", "end"), [[-5, 5], [5, 40]]), "edges"
    both(np.average(errors, weights=widths), grid)


def totals(first, last, method="sum"):
    """Of 1, from the `first` to the `last` hour after each day begins."""
    edges = DAYS[:, None] + np.timedelta64(1, "h") * np.array([first, last])
    data = {"t": ("time", np.ones(5), {"cell_methods": f"time: {method}"})}
    found = xr.Dataset(data | {"edges": (("time", "end"), edges)})
    found = found.assign_coords(time=("time", DAYS, {"bounds": "edges"}))
    found["time"].encoding["units"] = "hours since 2030-01-01"
    return found


@pytest.mark.parametrize("period", [(-6, 0), (0, 24)], ids=str)
def test_totals_of_different_periods_are_refused(both, command, period):
    forecast, truth = totals(*period), zeros(totals(-24, 0))
    with pytest.raises(ValueError, match=r"the outcome -24 to \+0 hours.*--ignore bounds"):
        command(forecast, truth)
    with pytest.raises(ValueError, match="same periods"):
        ej.xarray.score(forecast=forecast, outcome=truth, **ABSOLUTE)
    assert command(forecast, truth, ignore=["bounds"])["absolute_error"].item() == 1
    both(1, totals(-24, 0), truth)
    both(1, totals(*period, "point"), truth)


def test_the_bounds_of_a_lead_give_its_period(both, command):
    lead = ("step", [24], {"units": "hours", "bounds": "span"})
    forecast = xr.Dataset(
        {"t": (("init", "step"), np.ones((2, 1))), "span": (("step", "end"), [[18, 24]])},
        {"init": DAYS[:2], "step": lead},
    )
    both(1, forecast, zeros(totals(-6, 0)))
    with pytest.raises(ValueError, match=r"covers -6 to \+0 hours"):
        command(forecast, zeros(totals(-24, 0)))
    with pytest.raises(ValueError, match=r"covers -6 to \+0 hours"):
        ej.xarray.score(forecast=forecast, outcome=totals(-24, 0), **ABSOLUTE)


def test_running_totals_are_scored_at_the_lead_that_fits(command):
    forecast = xr.Dataset(
        {"t": (("init", "step"), [[1.0, 2.0]]), "span": (("step", "end"), [[0, 24], [0, 48]])},
        {"init": DAYS[:1], "step": ("step", [24, 48], {"units": "hours", "bounds": "span"})},
    )
    truth = zeros(totals(-24, 0))
    with pytest.raises(ValueError, match=r"covers -48 to \+0 hours"):
        command(forecast, truth)
    assert command(forecast, truth, where=[("step", "24h")])["absolute_error"].item() == 1


def statistic(methods, units):
    attrs = {"cell_methods": methods, "units": units}
    return xr.Dataset({"t": ("time", np.ones(5), attrs)}, {"time": DAYS})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("time: maximum", "time: minimum"),
        ("area: mean time: max", "area: time: mean"),
        ("time: point", "time: maximum (comment: point)"),
        ("time: sum", "time: mean"),
        tuple(f"time: {own} within days time: mean over days" for own in ("maximum", "minimum")),
    ],
)
def test_different_statistics_over_time_are_refused(command, first, second):
    forecast, truth = statistic(first, "mm"), zeros(statistic(second, "mm"))
    with pytest.raises(ValueError, match=r"`cell_methods` are .*--ignore cell_methods"):
        command(forecast, truth)
    with pytest.raises(ValueError, match="the same statistic"):
        ej.xarray.score(forecast=forecast["t"], outcome=truth["t"], **ABSOLUTE)
    assert command(forecast, truth, ignore=["cell_methods"])["absolute_error"].item() == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("realization: mean time: MAX", "area: mean time: maximum (interval: 1 hr)"),
        ("time: maximum within days time: mean over days", "time: maximum"),
        ("area: minimum", "time: maximum"),
        ("time: sum", "time: mean"),
    ],
)
def test_spellings_of_one_statistic_are_scored(both, first, second):
    both(1, statistic(first, "mm/day"), zeros(statistic(second, "mm/day")))
