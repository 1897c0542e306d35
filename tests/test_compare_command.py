"""`elicit compare` and `tables.compare` on made-up panels."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import stats
from typer.testing import CliRunner

import elicit_jax as ej
from elicit_jax.cli import app


def forecasts(spreads, weeks=20, horizons=(1,), seed=0, days=7):
    """Point forecasts of 0, whose errors are shared within a date."""
    rng = np.random.default_rng(seed)
    model, week, place, step = np.indices((len(spreads), weeks, 5, len(horizons))).reshape(4, -1)
    errors = rng.normal(size=(len(spreads), weeks))[model, week] + rng.normal(0, 0.3, len(model))
    table = {
        "model": np.array(list(spreads))[model],
        "forecast_date": np.datetime64("2025-01-04") + np.timedelta64(days, "D") * week,
        "location": place,
        "horizon": np.array(horizons)[step],
        "predicted": errors * np.array(list(spreads.values()))[model],
        "observed": 0.0,
    }
    return pl.DataFrame(table)


@pytest.fixture
def run(tmp_path):
    def run(table, *options):
        table.write_csv(tmp_path / "table.csv")
        return CliRunner().invoke(app, ["compare", str(tmp_path / "table.csv"), *options])

    return run


def test_pairs_are_averaged_within_dates_on_shared_tasks(run):
    table = forecasts({"a": 1, "b": 2}).sample(fraction=0.7, shuffle=True, seed=0)
    a, b = (table.filter(model=name) for name in "ab")
    shared = a.join(b, on=["forecast_date", "location"])
    means = shared.group_by("forecast_date").agg(
        (pl.col("predicted", "predicted_right") ** 2).mean()
    )
    paired = stats.ttest_rel(means["predicted"], means["predicted_right"])
    (row,) = json.loads(run(table, "--method", "hln", "--format", "json").stdout)
    assert (row["model"], row["n"], row["dates"]) == ("a", shared.height, means.height)
    assert row["p_value"] == pytest.approx(paired.pvalue)
    assert (row["lower"], row["upper"]) == pytest.approx(paired.confidence_interval())


def test_equal_models_are_rarely_told_apart_and_a_poor_one_is():
    equal = dict.fromkeys("abcde", 1)
    runs = [forecasts(equal, seed=i).with_columns(target=pl.lit(f"t{i}")) for i in range(100)]
    tests = ej.tables.compare(pl.concat(runs))
    assert tests["p_value"].null_count() == 0
    assert tests.filter(pl.col("verdict") != "unclear")["target"].n_unique() <= 8
    tests = ej.tables.compare(forecasts({**equal, "poor": 4}, weeks=60), baseline="poor")
    assert tests["verdict"].to_list() == ["better"] * 5


def test_python_and_the_command_share_their_defaults(run):
    table = forecasts({"a": 1, "b": 1.5, "c": 2}, weeks=30, horizons=(1, 2))
    losses = table.group_by("model", "forecast_date").agg((pl.col("predicted") ** 2).mean())
    losses = losses.pivot("model", index="forecast_date").sort("forecast_date")
    for rows in (
        json.loads(run(table, "--format", "json").stdout),
        ej.tables.compare(table).to_dicts(),
    ):
        pairs = (losses.select(row["model"], row["against"]) for row in rows)
        tests = [ej.compare.diebold_mariano(*pair, horizon=2) for pair in pairs]
        adjusted = ej.compare.adjust_p_values([test.p_value for test in tests])
        for row, test, p in zip(rows, tests, adjusted, strict=True):
            found = [row[name] for name in ("p_value", "p_adjusted", "lower", "upper")]
            assert found == pytest.approx([test.p_value, p, *test.interval()])


def with_end(table, days):
    return table.with_columns(
        target_end_date=pl.col("forecast_date") + pl.duration(days=days * pl.col("horizon"))
    )


NO_HORIZON = with_end(forecasts({"a": 1, "b": 1}, horizons=(1, 4)), 7).drop("horizon")


@pytest.mark.parametrize(
    ("table", "options", "steps"),
    [
        (forecasts({"a": 1, "b": 1}, horizons=(1, 2, 3)), {}, [3]),
        (forecasts({"a": 1, "b": 1}, horizons=(0, 1, 2)), {"by": "horizon"}, [1, 2, 3]),
        (forecasts({"a": 1, "b": 1}, horizons=(1, 2)), {"horizon": np.int64(5)}, [5]),
        (with_end(forecasts({"a": 1, "b": 1}, horizons=(0, 3)), 7), {}, [4]),
        (with_end(forecasts({"a": 1, "b": 1}, horizons=(1, 14)), 1), {}, [2]),
        (with_end(forecasts({"a": 1, "b": 1}, horizons=(1, 2), days=1), 7), {}, [14]),
        (forecasts({"a": 1, "b": 1}, horizons=(1, 10**7)), {}, [10**7]),
        (NO_HORIZON.rename({"forecast_date": "issued"}), {"date": "issued"}, [4]),
        (NO_HORIZON.rename({"forecast_date": "issued"}), {}, [4]),
        (NO_HORIZON.rename({"target_end_date": "week_ending"}), {}, [4]),
    ],
)
def test_the_overlap_is_counted_in_dates(table, options, steps):
    assert ej.tables.compare(table, **options)["steps_ahead"].to_list() == steps


def test_the_table_gives_verdicts_and_keeps_names_as_text(run):
    table = forecasts({"[red]a": 1, "=b\x1b": 5}, weeks=60)
    shown = run(table).stdout
    assert "More than noise: 1 of 1 pairs" in shown
    assert "never beaten: [red]a." in shown
    assert "=b\\x1b" in shown
    assert ",'=b\\x1b," in run(table, "--format", "csv").stdout
    assert "worse than" in run(forecasts({f"m{i}": i + 1 for i in range(12)})).stdout


def test_what_cannot_be_tested_is_said_plainly(run):
    table = forecasts({"a": 1, "b": 5})
    undated = table.rename({"forecast_date": "issued"})
    twins = pl.concat([table.filter(model="a").with_columns(model=pl.lit(m)) for m in "ab"])
    apart = table.filter((pl.col("model") == "a") == (pl.col("location") < 2))
    for given, why in [
        (forecasts({"a": 1, "b": 5}, weeks=4), "too few dates (4, where 5 are needed)"),
        (undated, "--date"),
        (twins, "identical"),
        (apart, "share no task"),
    ]:
        result = run(given)
        assert result.exit_code == 0
        assert why in " ".join(result.stdout.split())
        assert "p_value" not in result.stdout
    assert "More than noise" in run(undated, "--date", "issued").stdout


def test_a_lone_task_id_is_a_series_in_natural_order():
    table = forecasts({"a": 1, "b": 2}, weeks=30).filter(location=0)
    week = pl.format("week {}", pl.col("forecast_date").rank("dense"))
    named = table.with_columns(period=week).drop("forecast_date").reverse()
    assert ej.tables.compare(named).equals(ej.tables.compare(table))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--baseline c", "'c'"),
        ("--metric wis", "squared_error"),
        ("--date day", "no column 'day'"),
        ("--alpha 5", "between 0 and 1"),
        ("--horizon 0", "at least 1"),
        ("--method t", "cosine"),
        ("--adjust none", "holm"),
        ("--where model=a", "no two models"),
    ],
)
def test_bad_input_exits_with_2(run, options, cause):
    result = run(forecasts({"a": 1, "b": 1}), *options.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["--version"], 0, "elicit_jax 0."),
        (["compare", "-h"], 0, "Diebold-Mariano"),
        (["compare", "forecast.nc"], 2, "not gridded files"),
        (["compare", "hub/model-output/a"], 2, "Give the whole hub"),
        (["compare", "."], 2, "A hub is the folder"),
    ],
)
def test_first_tries_get_an_answer(arguments, status, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("hub-config", "model-output/a"):
        (tmp_path / "hub" / folder).mkdir(parents=True)
    result = CliRunner().invoke(app, arguments)
    assert (result.exit_code, text in result.output) == (status, True)
