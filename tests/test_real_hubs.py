"""Real hubs and tables against reference answers that were computed independently."""

import dataclasses
import json
import shutil

import polars as pl
import pytest
from typer.testing import CliRunner

import elicit_jax as ej
from elicit_jax.cli import app


@pytest.fixture(scope="module")
def expected(shared_data):
    return json.loads((shared_data / "expected.json").read_text())


def leaderboard(*arguments):
    result = CliRunner().invoke(app, ["score", *map(str, arguments), "--format", "json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout), result.stderr


NAMES = {
    "ae": "absolute_error",
    "ae_median": "absolute_error",
    "se": "squared_error",
    "brier": "brier_score",
    "energy": "energy_score",
    "variogram": "variogram_score",
}
NO_COLUMNS = {"n_zero_probability", "log_score_finite_only", "max_abs_sum_minus_one"}


def check(rows, output_type, table, *keys, fair=False):
    """Compare every entry of the table that is a leaderboard column under the estimator."""
    found = {
        "|".join(str(row[key]) for key in ("model", *keys)): row
        for row in rows
        if row["output_type"] == output_type
    }
    assert set(found) == set(table)
    for name, want in table.items():
        entries = [entry for entry in set(want) - NO_COLUMNS if entry.endswith("_fair") == fair]
        assert entries
        for entry in entries:
            metric = entry.removesuffix("_fair")
            got = found[name][NAMES.get(metric, metric)]
            assert float(got) == pytest.approx(float(want[entry]), rel=1e-9), (name, entry)


def pooled(scored, baseline):
    """Some references pool the targets, which the command never does."""
    one_target = dataclasses.replace(scored, target_ids=[])
    return ej.tables.leaderboard(one_target, baseline=baseline).to_dicts()


@pytest.mark.parametrize("hub", ["flusight", "hub_example"])
def test_quantile_pmf_and_sample_tables(shared_data, expected, hub, tmp_path):
    want, out = expected[hub], tmp_path / "scores.parquet"
    rows, _ = leaderboard(shared_data / hub, "--baseline", want["baseline"], "--out", out)
    check(rows, "quantile", want["quantile"]["by_model"])
    check(rows, "pmf", want["pmf"]["by_model"])
    for kind in {"mean", "median", "cdf"} & set(want):
        check(rows, kind, want[kind]["by_model"])
    fair, _ = leaderboard(shared_data / hub, "--estimator", "fair", "--where", "output_type=sample")
    for kind, table in [("sample", "marginal"), ("joint_sample", "trajectory")]:
        check(rows, kind, want["sample"][table])
        check(fair, kind, want["sample"][table], fair=True)
    for model, row in want["pmf"]["by_model"].items():
        logs = pl.read_parquet(out).filter(model=model, output_type="pmf")["log_score"]
        assert logs.is_infinite().sum() == row["n_zero_probability"]
        assert logs.filter(logs.is_finite()).mean() == pytest.approx(row["log_score_finite_only"])


def test_flusight_by_horizon_and_what_is_left(shared_data, expected):
    want = expected["flusight"]["quantile"]
    scored = ej.tables.score_forecasts(shared_data / "flusight")
    rows = ej.tables.leaderboard(scored, by="horizon").to_dicts()
    check(rows, "quantile", want["wis_by_model_and_horizon"], "horizon")
    peaks = want["rows_dropped_peak_target"] // len(want["levels"])
    assert f"  {peaks} quantile of peak inc flu hosp: no outcome" in scored.account()

    one = {name: v for name, v in want["one_forecast"].items() if name != "y"}
    keys = {name: one.pop(name) for name in ["model", *scored.task_ids]}
    row = scored.scores.filter(**{**keys, "horizon": int(keys["horizon"])}).to_dicts()
    check(row, "quantile", {keys["model"]: one})


def test_flusight_on_the_log_scale_and_against_its_time_series(shared_data, expected):
    want, hub = expected["flusight"], shared_data / "flusight"
    options = [hub, "--baseline", want["baseline"], "--where", "output_type=quantile"]
    rows, _ = leaderboard(*options, "--transform", "log1p")
    check(rows, "quantile", want["quantile_log1p"]["by_model"])
    rows, _ = leaderboard(*options, "--truth", hub / "target-data/target-hospital-admissions.csv")
    check(rows, "quantile", want["quantile_all_horizons"]["by_model"])


def test_example_hub_as_published(shared_data, expected):
    want, hub = expected["hub_example"], shared_data / "hub_example"
    seven = want["quantile_7_levels"]
    options = ["--levels", ",".join(map(str, seven["levels"])), "--coverage", "50,80,90"]
    series = hub / "target-data/time-series.csv"
    rows, _ = leaderboard(hub, *options, "--baseline", want["baseline"], "--truth", series)
    check(rows, "quantile", seven["by_model"])
    check(rows, "cdf", want["cdf"]["by_model"])
    rows, _ = leaderboard(hub, "--by", "location", "--by", "horizon", "--where", "output_type=pmf")
    check(rows, "pmf", want["pmf"]["by_model_location_horizon"], "location", "horizon")


def test_metrocast(shared_data, expected):
    want = expected["metrocast"]
    scored = ej.tables.score_forecasts(shared_data / "metrocast")
    assert scored.unscored.is_empty()
    rows = ej.tables.leaderboard(scored).to_dicts()
    check(rows, "quantile", want["wis_by_model_and_target"], "target")
    check(pooled(scored, want["baseline"]), "quantile", want["by_model"])


def test_parquet_submission_in_a_hub_and_alone(shared_data, expected, tmp_path):
    want = expected["flusight_parquet"]["by_model"]
    for folder in ["flusight/hub-config", "flusight/target-data", "flusight_parquet/model-output"]:
        shutil.copytree(shared_data / folder, tmp_path / folder.split("/")[1])
    with pytest.warns(UserWarning, match="no outcome"):
        board = ej.tables.score(tmp_path, where={"output_type": "quantile"})
    check(board.to_dicts(), "quantile", want)
    (file,) = tmp_path.rglob("*.parquet")
    truth = tmp_path / "target-data/oracle-output.csv"
    rows, _ = leaderboard(file, "--truth", truth, "--where", "output_type=quantile")
    check(rows, "quantile", want)


@pytest.mark.parametrize("kind", ["quantile", "point", "binary"])
def test_eurocovid(shared_data, expected, kind):
    want, path = expected["eurocovid"][kind], shared_data / f"eurocovid/example_{kind}.csv"
    baseline = expected["eurocovid"]["baseline"]
    scored = ej.tables.score_forecasts(path, coverage=[50, 90, 95])
    rows = ej.tables.leaderboard(scored, baseline=baseline).to_dicts()
    check(rows, kind, want["by_model_and_target_type"], "target_type")
    assert f"Rows without a forecast: {want['rows'] - want['rows_scored']}." in scored.account()
    assert (scored.date_id, scored.horizon_id) == ("forecast_date", "horizon")
    if "by_model" in want:
        check(pooled(scored, baseline), kind, want["by_model"])


@pytest.mark.parametrize("fair", [False, True])
def test_innsbruck_rain_as_a_wide_table(shared_data, expected, fair):
    want, path = expected["rainibk"]["ensemble"], shared_data / "rainibk/rainibk.csv"
    options = [path, "--outcome", "rain", "--members", "rainfc", *["--estimator=fair"] * fair]
    for name, scale in [("mm_all_rows", []), ("sqrt_all_rows", ["--transform", "sqrt"])]:
        check(leaderboard(*options, *scale)[0], "sample", {"rainibk": want[name]}, fair=fair)


def test_niamey_as_a_wide_table(shared_data, expected):
    want = {name: {"brier": row["score"]} for name, row in expected["niamey"]["brier"].items()}
    path = shared_data / "niamey/precip_niamey_2016.csv"
    check(ej.tables.score(path, outcome="obs", probabilities=list(want)).to_dicts(), "binary", want)
