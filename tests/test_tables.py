"""Long and wide tables, as files and as frames."""

import datetime
import io
import itertools
import math
import re

import numpy as np
import polars as pl
import pytest

import elicit_jax as ej

LONG = """\
model,location,forecast_date,quantile_level,predicted,observed
a,01,2025-01-18,0.25,-1,3
a,01,2025-01-18,0.5,1,3
a,01,2025-01-18,0.75,2,3
a,NA,2025-02-01,0.25,1000.5,1000
a,NA,2025-02-01,0.5,1000.5,1000
a,NA,2025-02-01,0.75,1000.5,1000
"""
WIDE = """\
location,forecast_date,y,q0.75,q0.5,q0.25
01,2025-01-18,3,2,1,-1
NA,2025-02-01,1000,1000.5,1000.5,1000.5
"""
AS_WIDE = {"outcome": "y", "quantiles": "q"}
WANT = [("01", "2025-01-18", pytest.approx(11 / 6)), ("NA", "2025-02-01", pytest.approx(0.5))]


@pytest.fixture
def read(tmp_path):
    def read(text, truth=None, **options):
        (tmp_path / "a.csv").write_bytes(text.encode())
        if truth:
            (tmp_path / "truth.csv").write_text(truth)
            options["truth"] = tmp_path / "truth.csv"
        return ej.tables.score_forecasts(tmp_path / "a.csv", **options)

    return read


def wis_of(scored):
    return scored.scores.select("location", "forecast_date", "wis").rows()


FORMS = {
    "clean": str,
    "german": lambda t: t.replace(",", ";").replace(".", ",").replace("1000", "1.000"),
    "windows": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "capitals": str.upper,
    "separator line": lambda t: "sep=;\n" + t.replace(",", ";"),
    "quotes after spaces": lambda t: re.sub(r",([^,\n]*)", r', "\1"', t),
    "wrapped header": lambda t: t.replace("forecast_date", '"Forecast\ndate"'),
    "title with the prefix": lambda t: "Flu, quantiles, quarter 1\n" + t,
    "title and empty rows": lambda t: "y,,,,,\n\n" + t.replace("\n", "\n\n , ,,,,\n"),
    "month first": lambda t: re.sub(r"2025-(..)-(..)", r"\1/\2/2025 0:00", t),
    "day first": lambda t: re.sub(r"2025-(..)-(..)", r"\2.\1.2025", t),
    "row names": lambda t: "".join(f'"{i or ""}",{r}\n' for i, r in enumerate(t.splitlines())),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(read, form):
    assert wis_of(read(FORMS[form](LONG))) == WANT
    assert wis_of(read(FORMS[form](WIDE), **AS_WIDE)) == WANT


def test_frames():
    frame = pl.read_csv(
        LONG.encode(), try_parse_dates=True, schema_overrides={"location": pl.String}
    )
    assert wis_of(ej.tables.score_forecasts(frame.lazy())) == WANT
    truth = frame.select("location", "observed").unique()
    where = {"forecast_date": [datetime.date(2025, 1, 18)]}
    board = ej.tables.score(frame.drop("observed"), truth=truth, where=where)
    assert board.select("model", "n", "wis").rows() == [("a", 1, pytest.approx(11 / 6))]

    pandas = pytest.importorskip("pandas")
    other = pandas.DataFrame(frame.to_dict(as_series=False))
    other = other.astype(
        {"forecast_date": "datetime64[s]", "observed": "Int64", "model": "category"}
    )
    assert wis_of(ej.tables.score_forecasts(other.set_index("location"))) == WANT
    with pytest.raises(TypeError, match="Polars or pandas"):
        ej.tables.score([1, 2])
    with pytest.raises(TypeError, match="no option `transfrom`"):
        ej.tables.score(frame, transfrom="sqrt")


def test_the_unit_is_reported_and_can_be_set(read):
    assert "Forecast unit: model, forecast_date, location." in read(LONG).account()[0]
    stray = "".join(f"{row},{i or 'line'}\n" for i, row in enumerate(LONG.splitlines()))
    with pytest.raises(ej.tables.InputError, match="a column such as `line` splits them"):
        read(stray)
    assert wis_of(read(stray, unit="location,forecast_date")) == WANT


def test_a_column_that_follows_the_model_is_noticed(read):
    table = "model,team,id,predicted,observed\na,x,1,2,3\nb,y,1,4,3\n"
    assert "No two models have a task in common" in read(table).cautions[0]
    assert not read(table, unit="id").cautions


AMBIGUOUS_NAMES = WIDE.replace("q0.", "q")
BROKEN = [
    (LONG + LONG.splitlines()[1], {}, r"row 8: it repeats the forecast in row 2 \(model=a, loc"),
    (
        LONG.replace("2,3", "2,4"),
        {},
        r"row 4: its outcome differs from that in row 2 \(location=01",
    ),
    (re.sub("2025-..-..", "01/02/2025", LONG), {}, "could be 2025-01-02 or 2025-02-01"),
    (LONG.replace("2025-02-01", "13/02/2025").replace("2025-01-18", "1/18/2025"), {}, "same form"),
    (LONG.replace("\na,NA", "\n,NA"), {}, "row 5: there is a forecast, but `model` is blank"),
    (LONG.replace("location", "sample_id"), {}, "both `quantile_level` and `sample_id`"),
    (LONG.replace("observed", "seen"), {}, "no column `observed`"),
    (LONG.replace("location", "n"), {}, "`n` has the name of a result column"),
    (LONG.replace("location", "Forecast Date"), {}, "two columns named `forecast_date`"),
    (LONG.replace(",", ";").replace("1000\n", "1.000\n"), {}, "could be 1 or 1000"),
    (LONG.splitlines()[0], {}, "it holds no forecasts"),
    (LONG, {"as_of": "2025-01-01"}, "needs a --truth table"),
    (LONG, {"unit": "place"}, "no column 'place'"),
    (LONG.replace("quantile_level", "quantile"), {}, "rename the column `quantile` to `quantile_l"),
    (WIDE + "Total,,1003,1002.5,1001.5,999.5", AS_WIDE, "row 4: 'Total' is no forecast"),
    (WIDE.replace("q0.", "q."), AS_WIDE, "give --levels, with one level for each of q.5, q.25"),
    (WIDE, {}, "For a wide table, give --outcome"),
    (WIDE, {"quantiles": "q"}, "needs --outcome"),
    (WIDE, {"outcome": "y", "members": "m"}, "no column is called 'm'"),
    (WIDE, {"outcome": "y", "members": "y,q0.5"}, "is that of the outcomes"),
    (WIDE + WIDE.splitlines()[1], AS_WIDE, "row 4: it repeats the forecast in row 2"),
    (AMBIGUOUS_NAMES, AS_WIDE, "give --levels, with one level for each of q5, q25, q75"),
    ("model,predicted,observed\n" + "".join(f"{i},2,3\n" for i in range(2001)), {}, "2,000 models"),
    (
        "id,quantile_level,predicted,observed\n"
        + "".join(f"{i},{i / 1000},1,1\n{i},0.9,1,1\n" for i in range(201)),
        {},
        "limit of 200 different sets",
    ),
]


@pytest.mark.parametrize(("text", "options", "message"), BROKEN, ids=[case[2] for case in BROKEN])
def test_broken_tables(read, text, options, message):
    with pytest.raises(ej.tables.InputError, match=message):
        read(text, **options)


def test_levels_are_stated_or_chosen(read):
    assert wis_of(read(AMBIGUOUS_NAMES, **AS_WIDE, levels=[0.5, 0.25, 0.75])) == WANT
    assert wis_of(read(WIDE.replace("q0.", "q."), **AS_WIDE, levels=[0.5, 0.25, 0.75])) == WANT
    dotted = read("y,q.05,q.5\n1,0,0\n", **AS_WIDE)
    assert dotted.coverage["level"].to_list() == [0.05, 0.5]
    assert "wide table (q.05, q.5)" in dotted.notes[0]
    uneven = LONG + "a,01,2025-01-18,0.9,9,3\n"
    assert "All have --levels 0.25,0.5,0.75" in read(uneven).cautions[0]
    assert wis_of(read(uneven, levels="0.25,0.5,0.75")) == WANT
    assert read(uneven, levels=[0.9]).unscored["location"].to_list() == ["NA"]


def test_crossing_quantiles_are_counted_and_sorted_on_request(read):
    crossing = WIDE.replace("2,1,-1", "-1,1,2")
    given, mended = (read(crossing, **AS_WIDE, sort_quantiles=sort) for sort in (False, True))
    assert given.scores["wis"][0] == pytest.approx(2 / 3 * (0.25 * 1 + 0.5 * 2 + 0.75 * 4))
    assert wis_of(mended) == WANT
    assert mended.cautions == ["Forecasts with crossing quantiles, sorted: 1."]


def test_versions_of_a_time_series(read):
    forecasts = "location,target_end_date,predicted\n01,2025-01-18,5\n02,2025-01-18,5\n"
    series = "location,date,value,as_of\n1,1/18/2025,1,2025-01-20\n2,1/18/2025,2,2025-01-20\n"
    revised = series + "1,1/18/2025,4,2025-01-27\n2,1/18/2025,NA,2025-02-03\n"
    for as_of, errors in [("2025-01-26", [4, 3]), ("2025-01-27", [1, 3]), (None, [1])]:
        assert read(forecasts, revised, as_of=as_of).scores["absolute_error"].to_list() == errors
    with pytest.raises(ej.tables.InputError, match="no version as of 2025-01-01"):
        read(forecasts, revised, as_of="2025-01-01")
    with pytest.raises(ej.tables.InputError, match=r"row 4: it repeats the outcome in row 2 \(loc"):
        read(forecasts, series + "01,1/18/2025,7,2025-01-20\n")


def test_a_time_series_is_matched_on_the_date_that_is_forecast(read):
    series = "date,value\n2025-01-01,1\n2025-01-08,3\n"
    scored = read("date,target_date,predicted\n2025-01-01,2025-01-08,10\n", series)
    assert (scored.scores["absolute_error"].to_list(), scored.cautions) == ([7], [])
    ahead = "date,horizon,predicted\n2025-01-01,0,10\n2025-01-01,7,10\n"
    with pytest.raises(ej.tables.InputError, match="`date` could be when a forecast was made"):
        read(ahead, series)
    renamed = read(ahead.replace("date", "target_date"), series)
    assert renamed.scores["absolute_error"].to_list() == [9, 9]
    ahead = ahead.replace("01,7", "08,7")
    assert read(ahead, series, where={"horizon": ["7"]}).scores["absolute_error"].to_list() == [7]
    assert "`date` is taken for the date that is forecast" in read(ahead, series).cautions[0]


def test_categories(read):
    rows = zip(["high", "low", "mid"], [0.5, 0.2, 0.3], strict=True)
    long = "observed,predicted_label,predicted\n" + "".join(f"low,{n},{p}\n" for n, p in rows)
    wide = "y,p_high,p_low,p_mid\nLow,0.5,0.2,0.3\n"
    order = ["low", "mid", "high"]
    factor = pl.read_csv(long.encode(), schema_overrides={"observed": pl.Enum(order)})
    assert "rps" not in read(long).scores.columns
    for scored in [
        read(long, category_order=order),
        read(wide, outcome="y", categories="p_", category_order="low,mid,high"),
        ej.tables.score_forecasts(factor),
    ]:
        got = scored.scores.select("rps", "log_score").row(0)
        assert got == pytest.approx((0.8**2 + 0.5**2, math.log(5)))


def test_binary_and_point_forecasts(read):
    table = "id,predicted,observed\n1,0.2,{}\n2,0.6,{}\n3,1.5,{}\n"
    for outcomes, order in [("011", None), (["FALSE", "TRUE", "TRUE"], None), ("ZAA", "Z,A")]:
        scored = read(table.format(*outcomes), category_order=order)
        assert scored.scores["brier_score"].to_list() == pytest.approx([0.04, 0.16])
        assert scored.unscored["reason"].to_list() == ["a probability outside [0, 1]"]
    assert read(table.format(*"ZAA")).scores.is_empty()
    assert read(table.replace("id", "sample").format(*"012"), unit="sample").scores.height == 3
    for scored in [
        read(table.format(*"012")),
        read(table.format(*"011"), outcome="observed", points="predicted"),
    ]:
        assert scored.scores["squared_error"].to_list() == pytest.approx([0.04, 0.16, 0.25])


def test_a_prefix_takes_only_numbered_members_and_a_hole_is_counted(read):
    scored = read("month,m10,m2,m1,y\nMay,1,2,4,3\nJune,1,,4,3\n", outcome="y", members="m")
    assert scored.scores.select("month", "crps").rows() == [("May", pytest.approx(2 / 3))]
    assert scored.unscored["reason"].to_list() == ["a missing or infinite value"]


def test_joint_samples_are_aligned_by_label():
    rng = np.random.default_rng(0)
    draws, outcomes = rng.normal(size=(4, 3, 2)), rng.normal(size=(4, 2))
    rows = [
        (place, h, f"2025-01-1{h}", f"s{place}{i}", draws[place, i, h], outcomes[place, h])
        for place, i, h in itertools.product(*map(range, draws.shape))
    ]
    rows[-1] = (*rows[-1][:3], "stranger", *rows[-1][4:])
    rows[-7] = (*rows[-7][:4], None, rows[-7][5])
    names = ["place", "horizon", "target_end_date", "sample_id", "predicted", "observed"]
    frame = pl.DataFrame(rows, names, orient="row").with_columns(forecast_date=pl.lit("2025-01-10"))
    scored = ej.tables.score_forecasts(frame[rng.permutation(len(rows))], joint_across="horizon")

    joint = scored.scores.filter(output_type="joint_sample")
    assert joint["place"].to_list() == [0, 1]
    for row, x, y in zip(joint.to_dicts(), draws, outcomes, strict=False):
        spread = np.linalg.norm(x[:, None] - x, axis=-1).mean()
        assert row["energy_score"] == pytest.approx(
            np.linalg.norm(x - y, axis=-1).mean() - spread / 2
        )
        gap = np.sqrt(abs(y[0] - y[1])) - np.sqrt(abs(x[:, 0] - x[:, 1])).mean()
        assert row["variogram_score"] == pytest.approx(2 * gap**2)
    assert scored.unscored.filter(output_type="joint_sample")["reason"].to_list() == [
        "a missing or infinite value",
        "components whose draws have different labels",
    ]


def test_transformed_rows_of_scoringutils_are_not_averaged_with_the_rest(read):
    scored = read("id,scale,predicted,observed\n1,natural,9,5\n1,log,2,3\n")
    board = ej.tables.leaderboard(scored)
    assert board.select("scale", "absolute_error").rows() == [("log", 1), ("natural", 4)]


@pytest.mark.parametrize(
    ("name", "encoding", "cause"),
    [
        ("a.csv", "cp1252", "row 5: the text is not UTF-8"),
        ("a.csv", "utf-16", "row 1: the text is not UTF-8"),
        ("a.txt", "utf-16", "name must end in .csv"),
    ],
)
def test_what_else_excel_saves_is_refused_with_the_remedy(tmp_path, name, encoding, cause):
    (tmp_path / name).write_text(LONG.replace("NA", "Zürich"), encoding)
    with pytest.raises(ej.tables.InputError, match=f'{cause}.*save it as "CSV UTF-8"'):
        ej.tables.score(tmp_path / name)


def test_names_keep_their_quotation_marks_and_accents_have_one_form(read):
    names = ['"a"', '"a" b', "a", 'a "b"']
    frame = pl.DataFrame({"model": names, "id": 1, "predicted": 2, "observed": 3})
    assert sorted(ej.tables.score(frame)["model"]) == names
    assert read(frame.write_csv()).scores["model"].to_list() == names
    scored = read("city,predicted\nZu\u0308rich,2\n", "city,value\nZ\u00fcrich,5\n")
    assert scored.scores.select("city", "absolute_error").rows() == [("Z\u00fcrich", 3)]


def test_durations_are_task_ids(tmp_path):
    leads = [datetime.timedelta(hours=6), datetime.timedelta(days=1)]
    frame = pl.DataFrame({"lead_time": leads, "predicted": [2, 5], "observed": 3})
    frame.write_parquet(tmp_path / "a.parquet")
    for table in (frame, tmp_path / "a.parquet"):
        board = ej.tables.score(table, by="lead_time")
        assert dict(board.select("lead_time", "absolute_error").rows()) == {"6h": 1, "1d": 2}


def test_an_unnamed_index_of_dates_is_the_date(read):
    want = [("2025-01-01", 1), ("2025-01-01 06:00:00", 2)]
    table = ",site,predicted,observed\n2025-01-01 00:00,a,2,3\n2025-01-01 06:00,a,5,3\n"
    assert read(table).scores.select("date", "absolute_error").rows() == want
    pandas = pytest.importorskip("pandas")
    frame = pandas.read_csv(io.StringIO(table), index_col=0, parse_dates=True)
    assert ej.tables.score_forecasts(frame).scores.select("date", "absolute_error").rows() == want


def test_a_minus_sign_tells_categories_apart(read):
    scored = read("y,p_-1,p_0,p_1\n-1,0.2,0.3,0.5\n", outcome="y", categories="p_")
    assert scored.scores["log_score"].to_list() == pytest.approx([math.log(5)])
