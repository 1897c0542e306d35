"""The overlap that `tables.compare` allows for, whatever the filters and the layout."""

import polars as pl
import pytest
from hubs import write_hub

import elicit_jax as ej

FIRST = pl.date(2030, 1, 5)
HORIZON = pl.col("horizon")


def table(horizons=range(4), days=range(0, 210, 7), models="abc"):
    """Weekly horizons, counted from each of the days."""
    rows = [(m, day, h) for m in models for day in days for h in horizons]
    return pl.DataFrame(rows, ["model", "day", "horizon"], orient="row").select(
        "model",
        "horizon",
        reference_date=FIRST + pl.duration(days="day"),
        target_end_date=FIRST + pl.duration(days=pl.col("day") + 7 * HORIZON),
        predicted=pl.int_range(pl.len()).sin(),
        observed=2.0,
    )


def in_words(frame, name):
    return frame.with_columns(pl.format("{} wk ahead", HORIZON).alias(name))


ONLY_A_HAS_0 = table().filter((pl.col("model") == "a") | (HORIZON > 0))
YEARS = table().with_columns(year=pl.col("reference_date").rank("dense") + 1990)
DAILY = table([1, 2], range(60))
UNDATED = DAILY.drop("target_end_date")
LAST = {"where": {"horizon": ["3"]}}
CASES = {
    "where": (table(), LAST, [4]),
    "exclude": (table(), {"exclude": {"horizon": ["0"]}}, [4]),
    "the long horizons left out": (table(), {"where": {"horizon": ["1"]}}, [2]),
    "counted from 1": (table(range(1, 4)), LAST, [3]),
    "counted from -1": (table(range(-1, 4)), LAST, [5]),
    "no target date": (table().drop("target_end_date"), LAST, [4]),
    "a model left out": (ONLY_A_HAS_0, {"exclude": {"model": ["a"]}}, [4]),
    "common tasks": (ONLY_A_HAS_0.drop("horizon"), {"common_tasks": True}, [4]),
    "nowcasts": (table(range(-3, 1), models="ab"), {"by": "horizon"}, [1, 2, 3, 4]),
    "words": (
        in_words(table(), "horizon").drop("target_end_date"),
        {"where": {"horizon": ["3 wk ahead"]}},
        [4],
    ),
    "words with gaps": (in_words(table([1, 4]), "horizon").drop("target_end_date"), {}, [4]),
    "a target for each lead": (
        in_words(table(models="ab"), "target").drop("horizon"),
        {},
        [1, 2, 3, 4],
    ),
    "dated by the target": (table([1, 2], range(60)), {"date": "target_end_date"}, [14]),
    "weeks by the column's name": (UNDATED.rename({"horizon": "weeks_ahead"}), {}, [14]),
    "weeks in words": (in_words(UNDATED, "horizon"), {}, [14]),
    "weeks by the outcomes": (
        DAILY.with_columns(observed=pl.col("target_end_date").dt.day()).drop("target_end_date"),
        {},
        [14],
    ),
    "years": (
        YEARS.select(
            "model",
            "predicted",
            "observed",
            forecast_date="year",
            target_date=pl.col("year") + HORIZON,
        ),
        {},
        [4],
    ),
    # The last 14 of 34 dates are a day apart. The 4 weeks from each date hold 208 dates in all.
    "dates that crowd": (table([4], [*range(0, 140, 7), *range(140, 154)]), {}, [6]),
}


def steps(given, **options):
    found = ej.tables.compare(given, **options)
    groups = found.columns[: found.columns.index("model")]
    return found.unique(groups, maintain_order=True)["steps_ahead"].to_list()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", CASES)
def test_nothing_shortens_the_overlap(case):
    given, options, expected = CASES[case]
    assert steps(given, **options) == expected


def test_a_hub_states_the_unit_of_its_horizons(tmp_path):
    rows = UNDATED.filter(pl.col("model") != "c").with_columns(pl.col("reference_date").cast(str))
    truth = rows.select("reference_date", "horizon", oracle_value="observed").unique()
    rows = rows.select("model", "reference_date", "horizon", value="predicted")
    rows = rows.with_columns(output_type=pl.lit("median"), output_type_id=None)
    hub = write_hub(tmp_path, rows, truth, {"median": {}}, target={"time_unit": "week"})
    assert steps(hub) == [14]


def test_forecasts_of_one_outcome_are_not_tested():
    weekly = table(models="ab").with_columns(target=pl.lit("cases"))
    peak = weekly.filter(horizon=0).drop("horizon", "target_end_date")
    both = pl.concat([weekly, peak.with_columns(target=pl.lit("peak"))], how="diagonal")
    found = ej.tables.compare(both)
    assert found["steps_ahead"].to_list() == [4, 30]
    assert found["p_value"].is_null().to_list() == [False, True]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("options", [{}, LAST, {"exclude": {"horizon": ["-1", "0"]}}])
def test_a_horizon_without_outcomes_does_not_count(shared_data, options):
    assert set(steps(shared_data / "flusight", **options)) == {4}
