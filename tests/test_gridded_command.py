"""`elicit score` on NetCDF and Zarr."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xarray as xr
from grids import AREAS, LEADS, MEMBERS, TRUTH, assert_same, crps, truth_after_leads
from typer.testing import CliRunner

import elicit_jax as ej
from elicit_jax.cli import app
from elicit_jax.cli._gridded import is_gridded
from elicit_jax.execution.streaming import _progress
from elicit_jax.xarray.files import _blocks, _rows

CRPS = crps(MEMBERS, TRUTH)
CLASHING = {"forecast": MEMBERS.rename(lon="crps"), "truth": TRUTH.rename(lon="crps")}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Write the two files, and score them."""
    monkeypatch.chdir(tmp_path)

    def run(*flags, forecast=MEMBERS, truth=TRUTH, name="f.nc", engine="scipy", **storage):
        for data, path in ((forecast, name), (truth, f"obs{Path(name).suffix}")):
            if data is not None and name.endswith(".zarr"):
                data.to_zarr(path, consolidated=False, mode="w", **storage)
            elif data is not None:
                data.to_netcdf(path, engine=engine, **storage)
        arguments = [
            "score",
            name,
            "--format",
            "json",
            "--truth",
            f"obs{Path(name).suffix}",
            *flags,
        ]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(_blocks, "_BLOCK_BYTES", 1200)


def rows(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def area_mean(scores, keep=()):
    means = scores.weighted(AREAS).mean([dim for dim in scores.dims if dim not in keep])
    return pytest.approx(means.values.ravel().tolist(), rel=1e-12)


def crps_column(result):
    return [row["crps"] for row in rows(result)]


@pytest.mark.parametrize(
    "storage",
    [{}, {"engine": "h5netcdf"}, {"name": "f.zarr"}, {"name": "f.zarr", "zarr_format": 2}],
    ids=str,
)
@pytest.mark.usefixtures("small_blocks")
def test_each_format_gives_the_area_weighted_mean(run, storage):
    truth = TRUTH.rename(lat="latitude").isel(latitude=slice(None, None, -1), lon=[2, 0, 1]).T
    (row,) = rows(run(forecast=MEMBERS.chunk(number=2, time=4, lat=3), truth=truth, **storage))
    assert [row.pop("crps")] == area_mean(CRPS)
    assert [row.pop("squared_error")] == area_mean((MEMBERS.mean("number") - TRUTH) ** 2)
    assert row == {"model": "f", "output_type": "sample", "target": "rain", "n": 72}
    renamed = Path(storage.get("name", "f.nc")).rename("plain")
    assert is_gridded(renamed)
    assert not is_gridded(Path())
    assert not is_gridded(Path(__file__))


def test_glosea4(run, shared_data):
    expected = json.loads((shared_data / "expected.json").read_text())["glosea4"]
    path = shared_data / "glosea4" / "glosea4_surface_temperature.nc"
    members = xr.load_dataarray(path)
    truth = members.isel(realization=0)

    def found(*flags):
        flags = ("--exclude", "realization=0", "--latitude-weights", *flags)
        return crps_column(run(*flags, name=str(path), forecast=None, truth=truth))

    for rule, wanted in (("none", expected), ("cos", expected["coslat_weighted"])):
        assert found(rule) == pytest.approx([wanted["crps"]], rel=1e-9)
        assert found(rule, "--estimator", "fair") == pytest.approx([wanted["crps_fair"]], rel=1e-9)
        assert found(rule, "--by", "time") == pytest.approx(wanted["crps_by_time"], rel=1e-9)
        scores = ej.xarray.score(ej.crps, members[1:], truth.astype(float))
        assert float(ej.xarray.mean(scores, latitude=rule)) == pytest.approx(
            wanted["crps"], rel=1e-9
        )
    grid = ("latitude", "longitude")
    energy = ej.xarray.score(ej.energy_score, members[1:], truth.astype(float), vector_dim=grid)
    np.testing.assert_allclose(energy, expected["whole_field"]["energy"], rtol=1e-9)


@pytest.mark.usefixtures("small_blocks")
def test_leads_meet_the_truth_at_their_valid_time(run):
    wanted, lead = crps(LEADS, truth_after_leads()), "prediction_timedelta"
    result = run("--time-is", "start", "--by", lead, forecast=LEADS)
    assert [(row[lead], row["n"]) for row in rows(result)] == [("0h", 60), ("24h", 48)]
    assert crps_column(result) == area_mean(wanted, [lead])
    assert "valid at start + lead" in result.stderr
    assert "12 unscored for no outcome" in result.stderr
    flags = ("--time-is", "start", "--where", f"{lead}=1d", "--by", "valid_time")
    result = run(*flags, "--exclude", "time=2020-01", forecast=None)
    assert [row["valid_time"] for row in rows(result)] == [
        "2020-02-02T00:00:00",
        "2020-02-02T12:00:00",
    ]
    assert crps_column(result) == area_mean(wanted[2:4, 1], ["time"])
    assert crps_column(run("--time-is", "valid", forecast=None)) == area_mean(crps(LEADS, TRUTH))


@pytest.mark.usefixtures("small_blocks")
def test_filters_groups_and_transforms(run):
    assert crps_column(run("--where", "lat=-30..90", "--exclude", "lon=120.1")) == area_mean(
        CRPS[:, 1:, ::2]
    )
    assert crps_column(run("--where", "lat=-90", "--where", "lat=30")) == area_mean(CRPS[:, ::2])
    assert crps_column(run("--where", "lat=30..-30")) == area_mean(CRPS[:, 1:3])
    bare = MEMBERS.drop_vars("lon")
    assert crps_column(run("--where", "lon=120.1", forecast=bare)) == area_mean(CRPS[..., 1])
    by_position = run("--where", "lon=1", forecast=bare, truth=TRUTH.drop_vars("lon"))
    assert crps_column(by_position) == area_mean(CRPS[..., 1])
    by_month = crps_column(run("--by", "time.month"))
    assert (by_month[:1], by_month[1:]) == (area_mean(CRPS[:2]), area_mean(CRPS[2:]))
    land = (TRUTH[0] > 1.5).astype("i1").drop_vars("time")
    masked = run("--where", "land=1", truth=TRUTH.assign_coords(land=land))
    assert crps_column(masked) == area_mean(CRPS.where(land))
    assert "unscored" not in masked.stderr
    assert crps_column(run("--transform", "sqrt")) == area_mean(crps(MEMBERS**0.5, TRUTH**0.5))


def test_targets_levels_and_models_get_their_own_rows(run):
    factors = xr.DataArray([1.0, 2.0], {"level": [500, 850]})
    point, quantiles = MEMBERS.mean("number"), MEMBERS.quantile([0.5], "number")
    forecast = xr.Dataset({"t": MEMBERS * factors, "p": point, "q": quantiles, "other": point})
    truth = xr.Dataset({"t": TRUTH * factors, "p": TRUTH, "q": TRUTH})
    result = run(forecast=forecast, truth=truth)
    of_point, of_quantiles, low, high = rows(result)
    assert [low["crps"], high["crps"]] == area_mean(CRPS * factors, ["level"])
    assert (low["level"], high["level"], of_point["level"]) == (500, 850, None)
    assert [of_point["absolute_error"]] == area_mean(abs(point - TRUTH))
    assert [of_quantiles["wis"]] == area_mean(abs(quantiles - TRUTH))
    assert "other: not scored" in result.stderr
    unchanged = {"forecast": None, "truth": None}
    (chosen,) = rows(run("--where", "target=t", "--where", "level=850", **unchanged))
    assert [chosen["crps"]] == area_mean(2 * CRPS)
    assert (
        rows(run("--variable", "other=p", **unchanged))[0]["absolute_error"]
        == of_point["absolute_error"]
    )
    table = run("--format", "table", **unchanged).stdout
    assert "output_type: sample, target: t" in table
    assert f"850 72 {high['crps']:.3f}" in " ".join(table.split())
    models = MEMBERS + xr.DataArray([9.0, 0.0], {"model": ["biased", "good"]})
    assert [row["model"] for row in rows(run(forecast=models))] == ["good", "biased"]


def test_missing_values_are_counted(run):
    forecast, truth = MEMBERS.copy(), (10 * TRUTH).round() / 10
    forecast[0, 0, 0, :2], forecast[1, 1, 0, 0] = np.nan, 9.969209968386869e36  # never written
    forecast[0, 3, 0, 0], truth[2, 1] = np.inf, np.nan
    truth.encoding = {"dtype": "int16", "scale_factor": 0.1, "_FillValue": -9999}
    result = run(forecast=forecast, truth=truth)
    assert crps_column(result) == area_mean(crps(forecast.where(forecast < 1e30), truth))
    assert rows(result)[0]["n"] == 65
    for count in (
        "3 unscored for a missing",
        "1 unscored for an infinite",
        "3 unscored for no out",
    ):
        assert count in result.stderr
    assert rows(run("--omit-missing-members", forecast=None, truth=None))[0]["n"] == 68


PACKED = {"scale_factor": np.float32(0.1), "add_offset": np.float32(0.7)}


@pytest.mark.parametrize(
    ("dtype", "attrs", "stored", "kept"),
    [
        ("f4", {"valid_range": [-0.1, 0.1]}, [-0.2, -0.1, 0.1, 9], [-0.1, 0.1]),
        ("f8", {"valid_min": 0}, [-999, 0, 1e9], [0, 1e9]),
        ("i2", {"valid_max": 5}, [-9, 5, 6], [-9, 5]),
        ("i2", {**PACKED, "valid_range": np.int16([3, 9])}, [2, 3, 9, 10], [1, 1.6]),
        ("i2", {**PACKED, "valid_range": np.float32([1, 1.6])}, [2, 3, 9, 10], [1, 1.6]),
        ("i2", {"scale_factor": -2.0, "valid_min": np.int16(1)}, [0, 1, 5], [-2, -10]),
        ("i1", {"_Unsigned": "true", "valid_range": np.int8([1, -2])}, [0, -2, -1], [254]),
        ("i2", PACKED, [-32767, 3], [1]),  # never written
        ("i2", {"_FillValue": 1, "missing_value": 2}, [1, 2, -32767], [-32767]),
    ],
)
def test_what_cf_calls_missing_is_not_scored(run, dtype, attrs, stored, kept):
    marked = xr.DataArray(np.array(stored, dtype), name="rain", attrs=attrs)
    files = marked, xr.DataArray(np.zeros(len(stored)), name="rain")
    for forecast, truth in (files, files[::-1]):
        result = run(forecast=forecast, truth=truth, engine="h5netcdf")
        (row,) = rows(result)
        assert (row["n"], row["absolute_error"]) == (len(kept), pytest.approx(np.abs(kept).mean()))
        assert f"{len(stored) - len(kept)} unscored" in result.stderr
    if "--ignore valid_range" in result.stderr:
        result = run("--ignore", "valid_range", forecast=None, truth=None)
        assert rows(result)[0]["n"] == len(stored)


def test_crossing_quantiles_are_counted_and_sorted_on_request(run):
    right = MEMBERS.quantile([0.9, 0.1, 0.5], "number")
    crossed = right.copy()
    crossed[:, 0] = right.values[::-1, 0]
    for flags, scored, how in (((), crossed, "scored as"), (["--sort-quantiles"], right, "sorted")):
        result = run(*flags, forecast=crossed)
        pinball = ((scored > TRUTH) - scored["quantile"]) * (scored - TRUTH)
        assert [rows(result)[0]["wis"]] == area_mean(2 * pinball.mean("quantile"))
        assert f"12 with crossing quantiles, {how}" in result.stderr


def test_a_lead_is_known_by_its_units(run):
    forecast = LEADS.rename(prediction_timedelta="L")
    forecast["L"] = ("L", [0, 1], {"units": "days"})
    assert "--time-is" in run("--by", "L", forecast=forecast).stderr
    result = run("--by", "L", "--time-is", "start", forecast=None)
    wanted = crps(LEADS, truth_after_leads())
    assert crps_column(result) == area_mean(wanted, ["prediction_timedelta"])


def test_long_work_on_a_terminal_shows_a_bar(run, small_blocks, monkeypatch):
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    assert "Scoring" not in run().stderr
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")  # rich then takes stderr for a terminal
    result = run()
    assert "Scoring" in result.stderr
    assert crps_column(result) == area_mean(CRPS)


def test_out_spares_the_inputs_under_any_name(run):
    rows(run(name="f.zarr"))
    rows(run())
    Path("soft.nc").symlink_to("f.nc")
    Path("hard.nc").hardlink_to("obs.nc")
    for name, out in (("f.nc", "soft.nc"), ("f.nc", "hard.nc"), ("f.zarr", "obs.zarr/rain/s.csv")):
        assert "would overwrite" in run("--out", out, name=name, forecast=None, truth=None).stderr


def test_out_spares_the_linked_arrays_of_a_store(run):
    rows(run(name="f.zarr"))
    Path("f.zarr/rain").symlink_to(Path("f.zarr/rain").rename("moved").resolve())
    Path("s.csv").symlink_to("moved/zarr.json")
    assert "would overwrite" in run("--out", "s.csv", name="f.zarr", forecast=None).stderr


def test_netcdf_on_a_full_disk_fails_cleanly(run, tmp_path):
    """In a process of its own, because HDF5 crashes as it exits if a write has failed."""
    grid = xr.DataArray(np.ones((9, 9000)), {"x": range(9), "y": range(9000)}, name="t")
    rows(run(forecast=grid, truth=grid))
    before = sorted(tmp_path.iterdir())
    code = """
import pathlib, resource
from elicit_jax.xarray.files import Request, score_files

for size in (300_000, 30_000, 10):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    paths = {"forecast": "f.nc", "truth": "obs.nc", "out": "s.nc"}
    try:
        score_files(Request(**{name: pathlib.Path(own) for name, own in paths.items()}))
    except ValueError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == "s.nc: cannot be written: File too large.\n" * 3
    assert sorted(tmp_path.iterdir()) == before


def test_a_full_disk_is_named(run, monkeypatch):
    def refuse(*_, **__):
        raise OSError(28, "No space left on device", "0.part")

    monkeypatch.setattr(pl.DataFrame, "write_parquet", refuse)
    assert "s.csv: cannot be written: No space left on device." in run("--out", "s.csv").stderr


@pytest.mark.usefixtures("small_blocks")
def test_out_holds_each_score(run):
    wanted = crps(LEADS, truth_after_leads())
    for name in ("s.nc", "s.csv", "s.parquet"):
        rows(run("--time-is", "start", "--out", name, forecast=LEADS, name="=1+1.nc"))
    assert_same(xr.load_dataset("s.nc", decode_timedelta=True)["rain_crps"], wanted)
    for table, model in ((pl.read_csv("s.csv"), "'=1+1"), (pl.read_parquet("s.parquet"), "=1+1")):
        np.testing.assert_allclose(table["crps"], wanted.values[wanted.notnull()])
        assert table.row(16)[:8] == (
            *(model, "sample", "rain", "2020-01-31T00:00:00", "24h"),
            *(-30.0, 120.1, "2020-02-01T00:00:00"),
        )


@pytest.mark.usefixtures("small_blocks")
def test_a_damaged_chunk_leaves_no_output(run, tmp_path):
    rows(run("--out", "s.csv", forecast=MEMBERS.chunk(time=1), name="f.zarr"))
    before = Path("s.csv").read_bytes(), sorted(tmp_path.iterdir())
    Path("f.zarr/rain/c/0/5/0/0").write_bytes(b"damaged")
    result = run("--out", "s.csv", forecast=None, name="f.zarr")
    assert result.exit_code == 2
    assert "f.zarr: cannot be read" in result.stderr
    assert (Path("s.csv").read_bytes(), sorted(tmp_path.iterdir())) == before


@pytest.mark.parametrize(
    ("flags", "files", "message"),
    [
        ("", {"forecast": None}, "f.nc: cannot be read: No such file"),
        ("", {"forecast": LEADS}, "Give --time-is start or"),
        ("", {"truth": TRUTH.assign_attrs(units="m")}, "--ignore units"),
        ("", {"truth": TRUTH[:, 1:]}, "only the forecast has -90.0"),
        ("", {"truth": MEMBERS}, "5 values along 'number'"),
        ("", {"truth": TRUTH * np.nan}, "72 unscored for no outcome"),
        ("", {"forecast": MEMBERS.rename(number="draw")}, "--member-dim draw"),
        ("", {"truth": xr.Dataset({"a": TRUTH, "b": TRUTH})}, "--variable NAME=NAME_IN_TRUTH"),
        ("", {"forecast": MEMBERS[:, [0, 1, 0]]}, "repeats time=2020-01-31,"),
        ("", {"forecast": MEMBERS.rename(number="quantile")}, "rain: 'quantile' must be distinct"),
        ("", {"truth": TRUTH.assign_attrs(valid_range="0 9")}, "not a pair of numbers"),
        ("", {"forecast": MEMBERS.rename(lon="target")}, "Rename the dimension 'target'"),
        ("--out s.csv", CLASHING, "Rename the dimension 'crps'"),
        ("--truth f.nc", {}, "takes one --truth"),
        ("--variable snow", {}, "no variable 'snow'"),
        ("--member-dim draw", {}, "no dimension 'draw'"),
        ("--by zone", {}, "no coordinate 'zone'"),
        ("--by number", {}, "cannot be split by 'number'"),
        ("--where zone=1", {}, "no coordinate 'zone'"),
        ("--exclude lat=north", {}, "No 'lat' is 'north'"),
        ("--where time=1999", {}, "No 'time' is '1999'"),
        ("--where lat=30 --exclude lat=30", {}, "no forecast left"),
        ("--transform cube", {}, "log1p or sqrt"),
        ("--out obs.nc", {}, "would overwrite"),
        ("--out s.txt", {}, "must end in"),
        ("--out none/s.csv", {}, "folder that exists"),
        ("--scheduler pigeon://127.0.0.1:1", {}, "No Dask scheduler"),
    ],
)
def test_bad_input_gets_one_message(run, flags, files, message):
    result = run(*flags.split(), **files)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
def test_files_that_are_cut_short_or_in_another_format(run, engine):
    rows(run(engine=engine))
    for content in (Path("f.nc").read_bytes()[:-900], b"GRIB", b""):
        Path("f.nc").write_bytes(content)
        result = run(forecast=None)
        assert result.exit_code == 2
        assert "f.nc: cannot be read" in result.stderr


def test_what_differs_can_be_ignored(run):
    forecast, truth = MEMBERS.assign_coords(height=2.0), TRUTH.assign_coords(height=1.5)
    files = {"forecast": forecast, "truth": truth.assign_attrs(units="kg m-2")}
    assert run("--ignore", "units", **files).exit_code == 2
    assert crps_column(run("--ignore", "units", "--ignore", "height", **files)) == area_mean(CRPS)


def test_the_options_load_no_heavy_package():
    code = "import sys, elicit_jax.cli._gridded; print({'xarray', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two worker processes, all on loopback."""
    import distributed

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    code = (
        "import asyncio, distributed, sys\n"
        "async def main():\n"
        f"    async with distributed.Worker(sys.argv[1], nthreads=1, **{local}) as worker:\n"
        "        await worker.finished()\n"
        "asyncio.run(main())"
    )
    options = {"n_workers": 0, "protocol": "tcp://", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(**local, **options) as own:
        arguments = [sys.executable, "-c", code, own.scheduler_address]
        processes = [subprocess.Popen(arguments, cwd=Path(__file__).parents[1]) for _ in range(2)]
        try:
            own.wait_for_workers(2, timeout=120)
            yield own, processes
        finally:
            for process in processes:
                process.kill()
                process.wait()


@pytest.mark.usefixtures("small_blocks")
def test_a_cluster_that_loses_a_worker_gives_the_same_result(run, cluster, monkeypatch):
    own, processes = cluster
    flags = ("--time-is", "start", "--by", "time")
    files = {"forecast": xr.concat([LEADS] * 3, "model"), "name": "f.nc"}
    alone = run(*flags, **files)
    add, blocks = _rows.Tally.add, []

    def add_and_stop_a_worker(*arguments):
        blocks.append(len(own.scheduler.workers))
        if len(blocks) == 5:
            processes[0].kill()
        add(*arguments)

    monkeypatch.setattr(_rows.Tally, "add", add_and_stop_a_worker)
    shared = run(*flags, "--scheduler", own.scheduler_address, **files)
    assert (rows(shared), shared.stderr) == (rows(alone), alone.stderr)
    assert (len(blocks), blocks[0], blocks[-1]) == (30, 2, 1)
    with own.get_client():
        assert_same(ej.xarray.score(ej.crps, MEMBERS.chunk(time=3), TRUTH).compute(), CRPS)


def test_options_of_the_other_kind_of_input_are_refused(run, tmp_path):
    for flags in (["--baseline", "a"], ["--as-of", "2020-01-01"], ["--common-tasks"]):
        result = run(*flags)
        assert result.exit_code == 2
        assert f"{flags[0]} is for hubs and tables" in result.stderr
    (tmp_path / "table.csv").write_text("predicted,observed\n1.5,2\n")
    result = CliRunner().invoke(app, ["score", "table.csv", "--latitude-weights", "cos"])
    assert result.exit_code == 2
    assert "--latitude-weights is for NetCDF and Zarr" in result.stderr
