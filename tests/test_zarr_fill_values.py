"""A chunk that was never written is not scored as data, nor a dry day as missing."""

import json
import pickle

import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

import elicit_jax as ej
from elicit_jax.cli import app

NAN = np.nan


def store(path, values, attrs=(), dtype="f4", zarr_format=3, **options):
    """Written by Zarr itself, in chunks of two. Where `values` are NaN, nothing is written."""
    group, values = zarr.open_group(path, mode="w", zarr_format=zarr_format), np.array(values)
    for name, own in (("x", np.arange(len(values))), ("v", values)):
        if zarr_format == 3:
            options["dimension_names"] = ["x"]
        chosen = {"shape": own.shape, "chunks": (2,), "dtype": dtype, **options}
        array = group.create_array(name, **chosen | ({"fill_value": 0} if name == "x" else {}))
        array.attrs.update({"_ARRAY_DIMENSIONS": ["x"]} if zarr_format == 2 else {})
        for i in np.flatnonzero(~np.isnan(own)):
            array[i] = own[i]
    group["v"].attrs.update(dict(attrs))
    return path


@pytest.mark.parametrize(
    ("values", "options", "wanted"),
    [
        ([1, 2, 3, 4], {"zarr_format": 2}, [1, 2, 3, 4]),
        ([0, 2, 0, 4], {}, [0, 2, 0, 4]),
        ([0, 0, 0, 4], {"dtype": "i2", "config": {"write_empty_chunks": True}}, [0, 0, 0, 4]),
        ([0, 2, 0, 4], {"zarr_format": 2, "fill_value": None}, [0, 2, 0, 4]),
        ([0, 2, 9, 4], {"zarr_format": 2, "attrs": {"missing_value": 9}}, [0, 2, NAN, 4]),
        ([0, 2, 9, 4], {"zarr_format": 2, "attrs": {"_FillValue": 9}}, [0, 2, NAN, 4]),
        ([0, 2, 0, 0], {"zarr_format": 2, "attrs": {"missing_value": 0}}, [NAN, 2, NAN, NAN]),
        ([0, NAN, NAN, NAN], {"fill_value": -999}, [0, NAN, NAN, NAN]),
        ([0, NAN, NAN, NAN], {"fill_value": 255, "dtype": "u1"}, [0, NAN, NAN, NAN]),
        ([0, NAN, NAN, NAN], {"fill_value": -999, "zarr_format": 2}, [0, NAN, NAN, NAN]),
    ],
    ids=str,
)
def test_what_is_not_in_doubt_is_read(tmp_path, values, options, wanted):
    dataset = ej.xarray.open_zarr(store(tmp_path / "a.zarr", values, **options))
    assert_array_equal(pickle.loads(pickle.dumps(dataset))["v"], wanted)
    assert_array_equal(dataset["x"], range(len(wanted)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": "i2"},
        {"dtype": "u1"},
        {"dtype": "i2", "attrs": {"_FillValue": -9}},
        {"shards": (4,)},
        {"zarr_format": 2},
        {"zarr_format": 2, "dtype": "i2"},
        {"zarr_format": 2, "dtype": "i2", "fill_value": None},
    ],
    ids=str,
)
def test_an_absent_chunk_is_in_doubt_until_it_is_explained(tmp_path, options):
    path = store(tmp_path / "a.zarr", [5, 6, NAN, NAN, 7, 8], **options)
    with pytest.raises(ValueError, match="lacks 1 of the 3 chunks of 'v'"):
        ej.xarray.open_zarr(path)
    for zeros, absent in (("data", 0), ("unwritten", NAN), ("missing", NAN)):
        found = ej.xarray.open_zarr(path, zeros=zeros)["v"]
        assert_array_equal(found, [5, 6, absent, absent, 7, 8])


def test_rain_that_stops_short_is_in_doubt(tmp_path):
    with pytest.raises(ValueError, match="lacks 1 of the 3 chunks"):
        ej.xarray.open_zarr(store(tmp_path / "a.zarr", [0, 2, 0, 4, NAN, NAN]))


def test_one_zero_in_zarr_2_is_in_doubt(tmp_path):
    path = store(tmp_path / "a.zarr", [1] * 39 + [0], zarr_format=2)
    with pytest.raises(ValueError, match="has zeros"):
        ej.xarray.open_zarr(path)
    for zeros, last in (("data", 0), ("unwritten", 0), ("missing", NAN)):
        assert_array_equal(ej.xarray.open_zarr(path, zeros=zeros)["v"][-1], last)


def test_a_fill_value_of_zarr_3_holds_through_xarray_too(tmp_path):
    path = store(tmp_path / "a.zarr", [1, 1, NAN, NAN], fill_value=-999)
    data = xr.open_zarr(path, consolidated=False)["v"]
    scores = ej.xarray.score(ej.properties.Mean().score, data, xr.zeros_like(data))
    assert_array_equal(scores, [1, 1, NAN, NAN])


@pytest.mark.parametrize("options", [{}, {"zarr_format": 2, "fill_value": None}], ids=str)
def test_a_dataset_that_xarray_opened_is_checked(tmp_path, options):
    path = store(tmp_path / "a.zarr", [5, 6, NAN, NAN], **options)
    dataset = xr.open_zarr(path, consolidated=False)
    with pytest.raises(ValueError, match=r"lacks 1 of the 2 chunks .*ej.xarray.open_zarr"):
        ej.xarray.score(ej.properties.Mean().score, dataset, dataset)
    with pytest.raises(ValueError, match="lacks 1 of the 2 chunks"):
        ej.xarray.score(ej.crps, dataset, xr.DataArray(1.0), form=ej.Normal)
    dataset = ej.xarray.open_zarr(path, zeros="data")
    assert not ej.xarray.score(ej.properties.Mean().score, dataset, dataset)["v"].any()


def test_the_command_reads_zarr_alike(tmp_path):
    def run(*flags):
        files = [str(tmp_path / "f.zarr"), "--truth", str(tmp_path / "t.zarr")]
        result = CliRunner().invoke(app, ["score", *files, "--format", "json", *flags])
        rows = json.loads(result.stdout or "[]")
        return [(row["n"], row["absolute_error"]) for row in rows], result.stderr

    packed = {"chunks": (2,), "dtype": "i2", "scale_factor": 0.5, "add_offset": 9, "_FillValue": -9}
    forecast = xr.Dataset({"v": ("x", np.ones(6))}, {"x": range(6)})
    forecast.to_zarr(tmp_path / "f.zarr", consolidated=False, encoding={"v": packed})
    store(tmp_path / "t.zarr", [0, 1, 0, 0, 0, 1])
    assert "t.zarr lacks 1 of the 3 chunks" in run()[1]
    assert run("--zarr-zeros", "data")[0] == [(6, 4 / 6)]
    store(tmp_path / "t.zarr", [0, 1, 0, 1, 0, 1], zarr_format=2)
    assert "Give --zarr-zeros data" in run()[1]
    assert run("--zarr-zeros", "data")[0] == [(6, 0.5)]
    (tmp_path / "f.zarr/v/c/1").unlink()
    assert "f.zarr lacks 1 of the 3 chunks" in run()[1]
    assert run("--zarr-zeros", "unwritten")[0] == [(4, 0.5)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": "i2"},
        {"dtype": "i2", "attrs": {"_FillValue": -9}},
        {"dtype": "i1", "attrs": {"dtype": "bool"}},
        {"dtype": "i1", "attrs": {"dtype": "bool"}, "zarr_format": 2},
        {"dtype": "bool"},
        {"dtype": "bool", "zarr_format": 2},
        {"zarr_format": 2, "fill_value": None},
    ],
    ids=str,
)
def test_dry_neighbours_do_not_show_that_an_absent_chunk_is_dry(tmp_path, options):
    nearly_dry, gap = [0] * 9 + [1], [NAN] * 10
    path = store(tmp_path / "a.zarr", nearly_dry + gap + nearly_dry, chunks=(10,), **options)
    with pytest.raises(ValueError, match="lacks 1 of the 3 chunks"):
        ej.xarray.open_zarr(path)
    for zeros, middle in (("data", [0] * 10), ("unwritten", gap)):
        found = ej.xarray.open_zarr(path, zeros=zeros)["v"]
        assert_array_equal(found, nearly_dry + middle + nearly_dry)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_events_that_xarray_wrote_keep_their_gaps(tmp_path, zarr_format):
    events, path = [True, False, False, False, False, True], tmp_path / "a.zarr"
    options = {"consolidated": False, "zarr_format": zarr_format}
    xr.Dataset({"v": ("x", events)}).to_zarr(path, encoding={"v": {"chunks": (2,)}}, **options)
    with pytest.raises(ValueError, match="lacks 1 of the 3 chunks"):
        ej.xarray.open_zarr(path)
    assert_array_equal(ej.xarray.open_zarr(path, zeros="data")["v"], events)
    assert_array_equal(ej.xarray.open_zarr(path, zeros="unwritten")["v"], [1, 0, NAN, NAN, 0, 1])
