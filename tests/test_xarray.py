"""Labelled arrays are matched by name and label, or refused."""

import pickle

import dask
import numpy as np
import pytest
import xarray as xr
from grids import (
    AREAS,
    GRID,
    HOUR,
    LEADS,
    MEMBERS,
    TIMES,
    TRUTH,
    assert_same,
    crps,
    truth_after_leads,
)

import elicit_jax as ej

score = ej.xarray.score
CRPS = crps(MEMBERS, TRUTH)
LEVELS = [0.1, 0.5, 0.9]


def nothing_computed():
    def refuse(*_, **__):
        raise AssertionError("computed")

    return dask.config.set(scheduler=refuse)


OUTCOMES = {
    "as it is": TRUTH,
    "transposed": TRUTH.T,
    "north first": TRUTH.isel(lat=slice(None, None, -1)),
    "shuffled": TRUTH.isel(lon=[1, 2, 0], time=[3, 0, 1, 2, 5, 4]),
    "float32 grid": TRUTH.assign_coords(lon=TRUTH.lon.astype("f")).isel(lon=[1, 2, 0]),
    "long names": TRUTH.rename(lat="latitude", lon="longitude", time="valid_time"),
    "no labels": TRUTH.drop_vars("lon"),
    "an analysis": TRUTH.assign_coords(number=0),
    "units spelt out": TRUTH.assign_attrs(units="millimetres"),
    "in a dataset": xr.Dataset({"rain": TRUTH, "snow": 2 * TRUTH}),
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_outcomes_are_matched_by_name_and_label(name):
    forecast = MEMBERS.assign_coords(zone=("lat", list("pttp")), start=("number", range(5)))
    found = score(ej.crps, forecast, OUTCOMES[name])
    assert_same(found, CRPS)
    assert set(found.coords) == {"time", "lat", "lon", "zone"}
    assert found.dims == ("time", "lat", "lon")


@pytest.mark.parametrize(
    ("forecast", "outcome", "message"),
    [
        (MEMBERS, TRUTH.assign_coords(lon=TRUTH.lon + 0.01), "'lon' .* only the forecast has 0.1"),
        (MEMBERS.isel(time=slice(5)), TRUTH, "only the outcome has 2020-02-02T12"),
        (MEMBERS, TRUTH.isel(lon=[0, 0, 1]), "0.1 is repeated"),
        (MEMBERS, TRUTH.drop_vars("lon").isel(lon=[0]), "length 3 in the forecast, 1"),
        (MEMBERS, TRUTH.rename(lon="x"), "Only the forecast has the dimensions 'lon'"),
        (MEMBERS.assign_coords(level=500), TRUTH.assign_coords(level=850), "500 where .* 850"),
        (MEMBERS.assign_coords(level=500), TRUTH.expand_dims(level=[500, 850]), "500 where"),
        (MEMBERS, TRUTH.isel(time=0), "'time' differs"),
        (MEMBERS, TRUTH.assign_attrs(units="m"), "'mm' and the outcome's 'm'"),
        (MEMBERS, MEMBERS, "outcome has the dimension 'number'"),
        (MEMBERS.rename(number="draw"), TRUTH, "Name it as `member_dim`"),
        (MEMBERS.expand_dims(member=2), TRUTH, "'member', 'number' could be"),
        (MEMBERS.to_dataset(name="snow"), TRUTH.to_dataset(), "no variable 'snow'"),
        (LEADS, TRUTH, "its start .* or its valid time. Give `time_is"),
        (LEADS.rename(time="init_time"), TRUTH.assign_coords(time=TIMES + HOUR), "none of the"),
        (
            LEADS.rename(time="init_time").assign_coords(prediction_timedelta=[0, 1]),
            TRUTH,
            "no units",
        ),
    ],
)
def test_what_does_not_belong_together_is_refused(forecast, outcome, message):
    with pytest.raises(ValueError, match=message):
        score(ej.crps, forecast, outcome)


@pytest.mark.parametrize(
    ("first", "second", "are_same"),
    [
        ("m s**-1", "m/s", True),
        ("kg m-2 s-1", "kg/m^2/s", True),
        ("K", "degrees_Kelvin", True),
        ("degC", "°C", True),
        ("mb", "hPa", True),
        ("(0 - 1)", "1", True),
        ("K", "degC", False),
        ("Pa", "hPa", False),
        ("mm/day", "mm", False),
        ("1", "%", False),
        ("1e-3 m", "m", False),
        ("Mm", "mm", False),
    ],
)
def test_units(first, second, are_same):
    call = (ej.crps, MEMBERS.assign_attrs(units=first), TRUTH.assign_attrs(units=second))
    if are_same:
        assert_same(score(*call), CRPS)
    else:
        with pytest.raises(ValueError, match="units"):
            score(*call)


def test_the_member_dimension_is_explicit_then_declared_then_named():
    two = MEMBERS.rename(number="draw", lon="member")
    two["draw"].attrs["standard_name"] = "realization"
    assert_same(score(ej.crps, two, TRUTH.rename(lon="member")), CRPS.rename(lon="member"))
    outcome = TRUTH.isel(lon=0, drop=True)
    assert_same(score(ej.crps, two, outcome, "member"), crps(two, outcome, "member"))


@pytest.mark.parametrize("chunks", [{"time": 3}, {"number": 2, "lat": 2}, None])
def test_dask_arrays_stay_lazy_and_pickle(chunks):
    forecast = MEMBERS if chunks is None else MEMBERS.chunk(chunks)
    with nothing_computed():
        found = score(ej.crps, forecast, TRUTH[:, ::-1].chunk(time=2), estimator="fair")
        mean = ej.xarray.mean(found, where=TRUTH.chunk() > 0)
    assert found.dtype == np.float64
    wanted = crps(MEMBERS, TRUTH, fair=True)
    assert_same(pickle.loads(pickle.dumps(found)).compute(), wanted)
    assert_same(mean.compute(), wanted.weighted(AREAS).mean())


def test_lazy_scores_of_one_array_stay_apart_and_may_have_no_axes():
    one = MEMBERS[:, 0, 0, 0].chunk(2), TRUTH[0, 0, 0]
    found = dask.compute(*(score(ej.crps, *one, estimator=own) for own in ("ecdf", "fair")))
    for own, fair in zip(found, (False, True), strict=True):
        assert_same(own, crps(MEMBERS, TRUTH, fair=fair)[0, 0, 0])


def test_fields_of_different_single_times_are_refused():
    with pytest.raises(ValueError, match="has 2020-01-31 where the outcome has 2020-02-01"):
        score(ej.crps, MEMBERS[:, 0], TRUTH[2])


def test_a_lead_without_labels_is_not_scored_at_the_start():
    forecast = LEADS.drop_vars("prediction_timedelta")
    with pytest.raises(ValueError, match="time_is"):
        score(ej.crps, forecast, TRUTH[:5])
    with pytest.raises(ValueError, match="must be durations"):
        score(ej.crps, forecast, TRUTH[:5], time_is="start")
    assert_same(score(ej.crps, forecast, TRUTH, time_is="valid"), crps(forecast, TRUTH))


def test_joining_members_keeps_blocks_small():
    with dask.config.set({"array.chunk-size": 8 * TRUTH.size}):
        found = score(ej.crps, MEMBERS.chunk(number=1), TRUTH)
    assert 5 * np.prod(found.data.chunksize) <= TRUTH.size


@pytest.mark.parametrize("lazily", [lambda own: own, lambda own: own.chunk(2)])
def test_valid_time_is_start_plus_lead(lazily):
    truth = lazily(TRUTH)
    wanted = crps(LEADS, truth_after_leads())
    assert wanted.isnull().sum() == 12
    in_hours = ("prediction_timedelta", [0, 24], {"units": "hours"})
    declared = LEADS.time.assign_attrs(standard_name="forecast_reference_time")
    with nothing_computed():
        found = [
            score(ej.crps, LEADS, truth, time_is="start"),
            score(
                ej.crps, LEADS.assign_coords(time=declared, prediction_timedelta=in_hours), truth
            ),
            score(ej.crps, LEADS.rename(time="init_time", prediction_timedelta="ahead"), truth),
            score(ej.crps, LEADS.rename(prediction_timedelta="step"), truth),
            score(
                ej.crps,
                LEADS.assign_coords(valid_time=LEADS.time + LEADS.prediction_timedelta),
                truth,
            ),
            score(ej.crps, LEADS, ej.xarray.at_valid_time(truth, LEADS, time_is="start")),
        ]
    for own in found:
        np.testing.assert_allclose(own, wanted)
    assert_same(score(ej.crps, LEADS, truth, time_is="valid").compute(), crps(LEADS, TRUTH))
    one_lead = score(ej.crps, LEADS.isel(prediction_timedelta=1), truth, time_is="start")
    np.testing.assert_allclose(one_lead, wanted[:, 1])


def test_datasets_are_scored_by_variable():
    forecasts = xr.Dataset({"rain": MEMBERS, "twice": 2 * MEMBERS, "edges": ("x", [0, 1])})
    forecasts = forecasts.assign_coords(lat=forecasts.lat.assign_attrs(bounds="edges"))
    found = score(ej.crps, forecasts, xr.Dataset({"rain": TRUTH, "twice": 2 * TRUTH}))
    assert list(found) == ["rain", "twice"]
    assert_same(ej.xarray.mean(found, "time")["twice"], 2 * CRPS.mean("time"))


def test_one_climatology_meets_every_time():
    climatology = MEMBERS.isel(time=0, drop=True)
    assert_same(
        score(ej.crps, climatology, TRUTH.T.chunk(time=3)).compute(), crps(climatology, TRUTH)
    )


def test_quantiles_and_reports():
    quantiles = MEMBERS.quantile(LEVELS, "number")
    pinball = ((quantiles > TRUTH) - quantiles["quantile"]) * (quantiles - TRUTH)
    assert_same(score(ej.quantile_score, quantiles.chunk(quantile=1), TRUTH).compute(), pinball)
    parts = score(ej.wis_parts, quantiles.chunk(), TRUTH).compute()
    assert list(parts) == list(ej.WisParts._fields)
    assert_same(sum(parts.values()), 2 * pinball.mean("quantile"))
    assert_same(
        score(ej.properties.Quantile(LEVELS).score, quantiles, TRUTH), pinball.sum("quantile")
    )
    with pytest.raises(ValueError, match="has the levels"):
        score(ej.properties.Quantile(LEVELS[::-1]).score, quantiles, TRUTH)
    point = MEMBERS.mean("number")
    assert_same(score(ej.properties.Mean().identify, point, TRUTH), TRUTH - point)
    assert_same(score(lambda x, y: x - y, point, TRUTH, form=np.asarray), point - TRUTH)


def test_families_events_and_vectors():
    loc, scale = MEMBERS.mean("number"), MEMBERS.std(["number", "time"]).isel(lon=[2, 0, 1])
    wanted = ((TRUTH - loc) / scale) ** 2 / 2 + np.log(scale * (2 * np.pi) ** 0.5)
    assert_same(score(ej.log_score, {"scale": scale, "loc": loc}, TRUTH, form=ej.Normal), wanted)
    parameters = xr.Dataset({"loc": loc, "scale": scale.sortby("lon")})
    assert_same(score(ej.log_score, parameters, TRUTH, form=ej.Normal), wanted)
    prob, event = (MEMBERS > 2).mean("number").assign_attrs(units="1"), TRUTH > 2
    assert_same(score(ej.brier_score, prob, event, form=ej.Bernoulli), (prob - event) ** 2)

    def norm(gaps):
        return (gaps**2).sum(list(GRID)) ** 0.5

    energy = norm(MEMBERS - TRUTH).mean("number")
    energy -= norm(MEMBERS - MEMBERS.rename(number="other")).mean(["number", "other"]) / 2
    found = score(ej.energy_score, MEMBERS.chunk(lat=2), TRUTH.T, vector_dim=list(GRID))
    assert_same(found.compute(), energy)


def test_invalid_input_is_named_by_its_labels_unless_masked():
    scale = xr.ones_like(TRUTH)
    scale[4, 1, 2] = -1
    call = (ej.log_score, {"loc": 0.0, "scale": scale.chunk(time=3)}, TRUTH)
    with pytest.raises(ValueError, match=r"`scale` .* at time=2020-02-02, lat=-30.0, lon=240.1\."):
        score(*call, form=ej.Normal).compute()
    found = score(*call, form=ej.Normal, where=(scale > 0).T[::-1]).compute()
    assert_same(found, (TRUTH**2 + np.log(2 * np.pi)).where(scale > 0, 0) / 2)


def test_latitude_weights_are_the_areas_of_the_bands():
    weights = ej.xarray.latitude_weights
    assert_same(weights(TRUTH[:, [3, 1, 0, 2]]), (AREAS / AREAS.mean())[[3, 1, 0, 2]])
    region = xr.Dataset(coords={"latitude": [60, 50, 40]})
    assert_same(weights(region), weights(region, "cos"))  # on an even grid, without the poles
    no_tropics = xr.Dataset(coords={"lat": [-50, -40, -30, 30, 40, 50]})
    assert_same(weights(no_tropics), weights(no_tropics, "cos"))
    assert weights(TRUTH, "cos").values.tolist() == [0, 2, 2, 0]
    with pytest.raises(ValueError, match=r"lie in \[-90, 90\]"):
        weights(xr.Dataset(coords={"lat": [0, 120]}))


def test_means():
    mean, by_time = ej.xarray.mean, xr.DataArray(np.arange(6.0), {"time": TIMES})
    assert_same(mean(CRPS, list(GRID)), CRPS.weighted(AREAS).mean(list(GRID)))
    assert_same(mean(CRPS, latitude="none"), CRPS.mean())
    assert_same(mean(CRPS, weights=by_time[::-1]), CRPS.weighted(AREAS * by_time).mean())
    assert_same(mean(CRPS, weights=AREAS), CRPS.weighted(AREAS).mean())
    holes = CRPS.where(TRUTH > 1)
    assert mean(holes).isnull()
    assert_same(mean(holes, "lat", where=TRUTH > 1), holes.weighted(AREAS).mean("lat"))
    assert mean(xr.DataArray(np.float32([2**30, 1, 1, 2]))) == 2**28 + 1
    with pytest.raises(ValueError, match="not negative"):
        mean(CRPS, weights=-by_time)


def test_agrees_with_scores():
    peer = pytest.importorskip("scores.probability")
    wanted = peer.crps_for_ensemble(MEMBERS, TRUTH, "number", preserve_dims="all")
    assert_same(score(ej.crps, MEMBERS, TRUTH), wanted)
