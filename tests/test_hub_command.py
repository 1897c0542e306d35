"""`elicit score` on a small made-up hub: its numbers, the forms of its files, and its messages."""

import csv
import io
import json
import math
import os
import re

import polars as pl
import pytest
from typer.testing import CliRunner

import elicit_jax as ej
from elicit_jax.cli import app
from elicit_jax.tables.formats import _typed

IDS = {"origin": ["2025-01-11", "2025-01-18"], "region": ["01", "NA"], "lead": [1, 2]}


def model_task(disease, kind, output_type):
    return {
        "task_ids": {name: {"optional": v} for name, v in {**IDS, "disease": [disease]}.items()},
        "output_type": output_type,
        "target_metadata": [{"target_keys": {"disease": disease}, "target_type": kind}],
    }


CLASSES = {"pmf": {"output_type_id": {"required": ["low", "mid", "high"]}}}
MODEL_TASKS = [
    model_task("cases", "continuous", {"quantile": {}, "sample": {}}),
    model_task("trend", "ordinal", CLASSES),
    model_task("strain", "nominal", CLASSES),
]
ROUND = {"round_id_from_variable": True, "round_id": "origin"}
HEADER = "origin,region,lead,disease,output_type,output_type_id,value\n"
ALPHA = f"""{HEADER}\
2025-01-11,01,1,cases,quantile,0.25,-1
2025-01-11,01,1,cases,quantile,0.5,1
2025-01-11,01,1,cases,quantile,0.75,2
2025-01-11,NA,1,cases,quantile,0.25,1000.5
2025-01-11,NA,1,cases,quantile,0.5,1000.5
2025-01-11,NA,1,cases,quantile,0.75,1000.5
2025-01-11,01,1,cases,sample,a,1
2025-01-11,01,1,cases,sample,b,2
2025-01-11,01,1,cases,sample,c,4
2025-01-11,01,NA,trend,pmf,high,0.5
2025-01-11,01,NA,trend,pmf,low,0.2
2025-01-11,01,NA,trend,pmf,mid,0.3
2025-01-11,01,NA,strain,pmf,low,1
"""
BETA = HEADER + "".join(f"2025-01-11,01,1,cases,quantile,{q},4\n" for q in (0.25, 0.5, 0.75))
ORACLE = """\
origin,region,lead,disease,output_type,output_type_id,oracle_value
2025-01-11,01,1,cases,quantile,NA,3
2025-01-11,NA,1,cases,quantile,NA,1000
2025-01-11,01,NA,trend,pmf,low,1
2025-01-11,01,NA,trend,pmf,mid,0
2025-01-11,01,NA,strain,pmf,mid,1
"""
FILES = {
    "hub-config/tasks.json": json.dumps({"rounds": [{**ROUND, "model_tasks": MODEL_TASKS}]}),
    "model-output/alpha/1-alpha.csv": ALPHA,
    "model-output/beta/1-beta.csv": BETA,
    "target-data/oracle-output.csv": ORACLE,
}
TASKS_FILE, ALPHA_FILE, BETA_FILE, ORACLE_FILE = FILES


@pytest.fixture
def make_hub(tmp_path_factory):
    def make_hub(changes=()):
        hub = tmp_path_factory.mktemp("hub [1]")
        for name, content in {**FILES, **dict(changes)}.items():
            if content is not None:
                (hub / name).parent.mkdir(parents=True, exist_ok=True)
                (hub / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return hub

    return make_hub


@pytest.fixture
def run(make_hub):
    def run(changes=(), *options, form="json"):
        arguments = ["score", make_hub(changes), "--format", form, *options]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    return run


def rows_of(result, exit_code=0):
    assert result.exit_code == exit_code, result.output
    return {(r["model"], r["output_type"], r["disease"]): r for r in json.loads(result.stdout)}


def test_numbers_by_hand(run):
    rows = rows_of(run((), "--baseline", "beta"))
    want = {
        ("alpha", "quantile", "cases"): {
            "n": 2,
            "wis": (11 / 6 + 0.5) / 2,
            "coverage_50": 0,
            "relative_wis": math.sqrt(11 / 6),
            "scaled_relative_wis": 11 / 6,
        },
        ("beta", "quantile", "cases"): {"n": 1, "wis": 1, "overprediction": 1},
        ("alpha", "sample", "cases"): {"crps": 2 / 3},
        ("alpha", "pmf", "trend"): {"rps": 0.8**2 + 0.5**2, "log_score": math.log(5)},
        ("alpha", "pmf", "strain"): {"brier_score": 2, "log_score": "inf"},
    }
    assert set(rows) == set(want)
    for key, metrics in want.items():
        assert {name: rows[key][name] for name in metrics} == pytest.approx(metrics)
    assert "rps" not in rows["alpha", "pmf", "strain"]
    assert "coverage_95" not in rows["alpha", "quantile", "cases"]


def typed(text, write, **overrides):
    table = pl.read_csv(text.encode(), try_parse_dates=True, schema_overrides=overrides)
    return getattr(table, write)(buffer := io.BytesIO()) or buffer.getvalue()


FORMS = {
    "semicolons": lambda t: t.replace(",", ";"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ",").replace("1000,", "1.000,"),
    "grouped digits": lambda t: t.replace("1000.5", '"1,000.5"'),
    "quoted comma": lambda t: re.sub(r"(\d+)\.(\d+)\n", r'"\1,\2"\n', t),
    "tabs": lambda t: t.replace(",", "\t"),
    "windows": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "capitals": str.upper,
    "spaces": lambda t: t.replace(",", ", ").replace("output_type", "Output Type"),
    "title and empty rows": lambda t: "Forecasts, week 2\n\n" + t.replace("\n", "\n\n,,,,,,\n"),
    "month first": lambda t: t.replace("2025-01-11", "1/11/2025"),
    "day first": lambda t: t.replace("2025-01-11", "11.01.25"),
    "month name": lambda t: t.replace("2025-01-11", "11-Jan-2025 00:00:00"),
    "exponents": lambda t: t.replace(",01,1,", ",1.0E+00,1e+00,"),
    "short year": lambda t: t.replace("2025-01-11", "25-01-11"),
    "lost zeros": lambda t: t.replace(",01,1,", ",1,1.0,").replace(",0.5,", ",0.500000000001,"),
    "shuffled": lambda t: "\n".join(
        ",".join(line.split(",")[::-1]) for line in [t.split("\n")[0], *t.split("\n")[:0:-1]]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(run, form):
    changes = {name: FORMS[form](FILES[name]) for name in (ALPHA_FILE, ORACLE_FILE)}
    assert rows_of(run(changes)) == rows_of(run())


def test_other_columns_of_the_oracle_output_are_ignored(run):
    timed = "".join(f"{row},{'noon' if i else 'time'}\n" for i, row in enumerate(ORACLE.split()))
    tasks = FILES[TASKS_FILE].replace('"lead":', '"target_date": {}, "lead":')
    beta = BETA.replace("value", "value,target_date").replace(",4", ",4,2025-01-18")
    result = run({TASKS_FILE: tasks, ORACLE_FILE: timed, ALPHA_FILE: None, BETA_FILE: beta})
    assert rows_of(result)["beta", "quantile", "cases"]["wis"] == 1


def test_typed_files(run):
    partition = "target-data/oracle-output/as_of=2025-02-01/part-0.parquet"
    changes = {
        ALPHA_FILE: None,
        BETA_FILE: None,
        ORACLE_FILE: None,
        "model-output/alpha/1-alpha.gz.parquet": typed(ALPHA, "write_parquet"),
        "model-output/beta/1-beta.arrow": typed(BETA, "write_ipc", output_type_id=pl.Float32),
        "target-data/oracle-output/.DS_Store": "",
        partition: typed(ORACLE, "write_parquet"),
    }
    assert rows_of(run(changes)) == rows_of(run())


TWO_DATES = FILES[TASKS_FILE].replace("2025-01-18", "2025-11-01")
BROKEN = [
    ({TASKS_FILE: None}, r"it has no hub-config/tasks\.json"),
    ({TASKS_FILE: "{\n,"}, r"tasks\.json, row 2: not valid JSON"),
    ({TASKS_FILE: "{}"}, r"tasks\.json: the key 'rounds'"),
    ({ORACLE_FILE: None}, r"oracle-output\.csv: there is no such file"),
    ({ALPHA_FILE: None, BETA_FILE: None}, "model-output: there is no such folder"),
    ({ALPHA_FILE: "", BETA_FILE: ""}, r"1-alpha\.csv: the file is empty"),
    ({BETA_FILE: ""}, r"1-beta\.csv: the file is empty"),
    ({BETA_FILE: BETA.encode("utf-16")}, r"1-beta\.csv, row 1: the text is not UTF-8"),
    ({BETA_FILE: BETA.replace("lead", "step")}, r"1-beta\.csv: there is no column `lead`"),
    ({BETA_FILE: BETA.replace("0.5,4", "0.5,four")}, r"row 3: `value` is 'four', not a number"),
    ({BETA_FILE: "title\n\n" + BETA.replace("0.5,4", "0.5,4,5")}, "row 5: 8 fields, but"),
    ({BETA_FILE: BETA[:-8]}, "row 4: 5 fields, but the header has 7"),
    ({BETA_FILE: BETA.replace("0.5,4", '0.5,"4')}, "row 3: a quotation mark"),
    ({BETA_FILE: BETA.replace("0.5,", "50,")}, "row 3: the quantile level '50'"),
    ({BETA_FILE: BETA.replace("0.75,", "0.50,")}, r"row 4: it repeats the forecast in row 3 \("),
    ({"model-output/beta/2.csv": BETA}, r"2\.csv, row 2: it repeats .* row 2 of .*1-beta\.csv"),
    ({BETA_FILE: BETA.replace("quantile", "quartile")}, "row 2: `output_type` is 'quartile'"),
    ({BETA_FILE: BETA.replace(",1,", ",1.5,")}, "row 2: `lead` is '1.5', not a whole number"),
    ({BETA_FILE: BETA.replace("01-11", "01-41")}, "row 2: `origin` is '2025-01-41', not a date"),
    (
        {TASKS_FILE: TWO_DATES, BETA_FILE: BETA.replace("2025-01-11", "01/11/2025")},
        "row 2: .* could be 2025-01-11 or 2025-11-01",
    ),
    ({ORACLE_FILE: ORACLE.replace("1000", '"1,000"')}, "row 3: .* could be 1000 or 1"),
    ({ORACLE_FILE: ORACLE + "2025-01-11,01,1,cases,mean,NA,4"}, "row 7: its outcome differs"),
    ({ORACLE_FILE: ORACLE.replace("mid,0", "mid,1")}, "row 5: another category was observed"),
    ({ORACLE_FILE: ORACLE.replace("01-11", "01-18")}, "none of its forecasts can be scored"),
    ({ORACLE_FILE: ORACLE.replace("1000", "Inf")}, "row 3: `oracle_value` is infinite"),
    (
        {ORACLE_FILE: "region,oracle_value\n01,3", BETA_FILE: BETA.replace("cases", "trend")},
        "no column `disease`, so several targets",
    ),
    ({"model-output/beta/2.parquet": "text"}, r"2\.parquet: cannot be read"),
]


@pytest.mark.parametrize(("changes", "message"), BROKEN, ids=[message for _, message in BROKEN])
def test_broken_input_gives_one_message(run, changes, message):
    result = run(changes)
    if {name.split("/")[1] for name in changes} - {"tasks.json"} == {"beta"}:
        assert result.exit_code == 1
        assert re.search(f"^Skipped .*{message}", result.stderr, re.M)
        alone = {key for key in rows_of(run()) if key[0] == "alpha"}
        assert alone <= set(rows_of(result, exit_code=1))
    else:
        assert (result.exit_code, result.stdout) == (2, "")
        assert re.fullmatch(f"error: .*{message}.*\n", result.stderr)


def test_a_broken_file_costs_only_its_own_forecasts(run):
    other, sound = "model-output/beta/2.csv", BETA.replace(",01,", ",NA,")
    for broken in [sound + "x", sound + sound.removeprefix(HEADER)]:
        assert rows_of(run({other: broken}), exit_code=1) == rows_of(run())
    assert run({"model-output/bad/1.csv": ""}, "--exclude", "model=bad").exit_code == 0
    assert "1-beta.csv: the file is empty" in run({BETA_FILE: ""}, "--baseline", "beta").stderr


def test_python_warns_of_a_broken_file_and_lists_it(make_hub):
    hub = make_hub({BETA_FILE: BETA.replace("0.5,4", "0.5,four")})
    with pytest.warns(ej.tables.SkippedFileWarning, match="1-beta.csv, row 3"):
        (error,) = ej.tables.score_forecasts(path=hub).skipped
    assert (error.file, error.row) == (hub / BETA_FILE, 3)
    with pytest.warns(ej.tables.SkippedFileWarning, match="1-beta.csv, row 3"):
        assert set(ej.tables.score(path=hub)["model"]) == {"alpha"}


def test_a_reader_that_dies_costs_one_file(run, monkeypatch, tmp_path):
    """Damaged files abort Polars, but which ones depends on its version."""
    script = tmp_path / "dying.py"
    script.write_text(
        _typed._SCRIPT.read_text().replace(
            "    scan =", "    'damaged' in path and __import__('os')._exit(134)\n    scan ="
        )
    )
    monkeypatch.setattr(_typed, "_SCRIPT", script)
    sound = typed(BETA, "write_parquet")
    files = {"model-output/beta/1-damaged.arrow": "", "model-output/beta/2.parquet": sound}
    result = run({BETA_FILE: None, **files})
    assert rows_of(result, exit_code=1) == rows_of(run())
    assert "1-damaged.arrow: cannot be read: it is damaged" in result.stderr


def test_a_file_past_the_limit_is_refused_unread(make_hub):
    hub = make_hub()
    os.truncate(hub / ORACLE_FILE, (4 << 30) + 1)
    with pytest.raises(ej.tables.InputError, match="limit of 4 GiB"):
        ej.tables.score(hub)
    (hub / ORACLE_FILE).unlink()


BAD_OPTIONS = {
    "--baseline gamma": "not among the models with scores: alpha, beta",
    "--by age": "no column 'age'. Choose from model, output_type, origin, region",
    "--where age=1": "--where: there is no column 'age'",
    "--where region=02": "no forecast has region=02. There are: 01, NA",
    "--exclude region=US": "--exclude: no forecast has region=US",
    "--exclude model=gamma": "no forecast has model=gamma",
    "--where lead=x": "not a whole number",
    "--where region": "takes COLUMN=VALUE",
    "--where model=beta --exclude region=01": "leave none of its forecasts",
    "--transform log": "takes log1p or sqrt",
    "--levels 0.4": "no quantile forecast with an outcome has all",
    "--levels 50": "numbers from 0 to 1",
    "--as-of 2025-02-01": "time-series.csv: there is no such file, which --as-of needs",
    "--as-of soon": "YYYY-MM-DD",
    "--category-order low,high": "must name all categories of a target: low, mid, high",
    "--joint-across lead": "no samples with outcomes differ",
    "--members m": "it is for a single table",
    "--out scores.xlsx": "must end in .csv or .parquet",
    "--out no/such/folder.csv": "in a folder that exists",
}


@pytest.mark.parametrize("options", BAD_OPTIONS)
def test_bad_options(run, options):
    result = run((), *options.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert BAD_OPTIONS[options] in result.stderr


def test_where_and_exclude(run):
    kept = run((), "--where", "Region=1", "--where", "output_type=quantile")
    assert {key[0]: row["n"] for key, row in rows_of(kept).items()} == {"alpha": 1, "beta": 1}
    assert "Left out on request, forecasts: 4." in kept.stderr
    assert "Chosen by --where region=1 --where output_type=quantile." in kept.stderr
    either = rows_of(run((), "--where", "disease=trend", "--where", "disease=strain"))
    assert either == rows_of(run((), "--where", "lead=")) == rows_of(run((), "--exclude", "lead=1"))
    assert len(either) == 2


def test_common_tasks(make_hub):
    scored = ej.tables.score_forecasts(make_hub(), common_tasks=True)
    assert scored.scores.filter(output_type="quantile")["wis"].to_list() == pytest.approx(
        [11 / 6, 1]
    )
    assert scored.unscored.select("region", "reason").rows() == [
        ("NA", "a task that another model lacks")
    ]
    assert set(scored.coverage["n"]) == {1}


def test_calibration_counts(make_hub):
    scored = ej.tables.score_forecasts(make_hub())
    alpha = scored.coverage.filter(model="alpha")
    quantiles = alpha.filter(output_type="quantile").select("level", "below", "n").rows()
    assert quantiles == [(0.25, 1, 2), (0.5, 1, 2), (0.75, 1, 2)]
    assert alpha.filter(output_type="sample")["below"].to_list() == [0] * 6 + [1] * 3
    events = scored.events.filter(disease="trend").select("probability", "happened", "n").rows()
    assert events == [(0.2, 1, 1), (0.3, 0, 1), (0.5, 0, 1)]
    assert (scored.date_id, scored.horizon_id) == ("origin", "lead")


def test_transform_leaves_probabilities_alone_and_counts_what_it_cannot_take(run):
    result = run((), "--transform", "log1p")
    rows = rows_of(result)
    assert rows["beta", "quantile", "cases"]["wis"] == pytest.approx(math.log(5 / 4))
    assert rows["alpha", "pmf", "trend"] == rows_of(run())["alpha", "pmf", "trend"]
    assert "1 quantile of cases: a value or outcome that is too low for log1p" in result.stderr


def test_an_order_gives_a_nominal_target_its_rps(run):
    rows = rows_of(run((), "--category-order", "mid,high,low"))
    assert rows["alpha", "pmf", "strain"]["rps"] == pytest.approx(2)


def test_cdf_with_named_thresholds_means_and_medians(run):
    weeks = {"cdf": {"output_type_id": {"required": ["EW52", "EW01", "EW02"]}}}
    tasks = [*MODEL_TASKS, model_task("peak", "date", weeks)]
    cdf = "2025-01-11,01,1,peak,cdf,EW52,{}\n2025-01-11,01,1,peak,cdf,EW01,{}\n"
    points = "2025-01-11,01,1,cases,mean,NA,1\n2025-01-11,01,1,cases,median,,7\n"
    changes = {
        TASKS_FILE: json.dumps({"rounds": [{"model_tasks": tasks}]}),
        ORACLE_FILE: ORACLE + cdf.format(0, 1),
        BETA_FILE: BETA + points + cdf.format(0.1, 0.7),
        ALPHA_FILE: ALPHA + cdf.format(0.7, 0.1),
    }
    result = run(changes)
    rows = rows_of(result)
    assert rows["beta", "cdf", "peak"]["rps"] == pytest.approx(0.1**2 + 0.3**2)
    assert rows["beta", "mean", "cases"]["squared_error"] == 4
    assert rows["beta", "median", "cases"]["absolute_error"] == 4
    assert "1 cdf of peak: probabilities that decrease" in result.stderr
    assert "0 here, but 1 at" in run({**changes, ORACLE_FILE: ORACLE + cdf.format(1, 0)}).stderr


def test_partitioned_time_series_as_of(make_hub):
    tasks = FILES[TASKS_FILE].replace('"origin"', '"target_end_date"')
    changes = {TASKS_FILE: tasks, ORACLE_FILE: None, ALPHA_FILE: None}
    changes[BETA_FILE] = BETA.replace("origin", "target_end_date")
    for version, value in [("2025-01-15", 2), ("2025-01-22", 9)]:
        name = f"target-data/time-series/as_of={version}/region=01/part-0.parquet"
        changes[name] = typed(f"date,observation\n2025-01-11,{value}", "write_parquet")
    hub = make_hub(changes)
    for as_of, version, wis in [(None, "2025-01-22", 5), ("2025-01-21", "2025-01-15", 2)]:
        scored = ej.tables.score_forecasts(hub, as_of=as_of)
        assert scored.scores["wis"].to_list() == pytest.approx([wis])
        assert f"as of {version}" in scored.account()[0]


def test_out_is_whole_or_absent(run, make_hub, tmp_path, monkeypatch):
    formula = {"model-output/=1+1/1.csv": BETA}
    for name in ("scores.csv", "scores.parquet"):
        assert run(formula, "--out", tmp_path / name).exit_code == 0
    text = (tmp_path / "scores.csv").read_text()
    assert text.splitlines()[1].startswith("'=1+1,quantile,2025-01-11,01,1,cases,1.0")
    assert pl.read_parquet(tmp_path / "scores.parquet")["model"].value_counts(sort=True).height == 3

    def fill_the_disk(_, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pl.DataFrame, "write_csv", fill_the_disk)
    assert "No space left" in run((), "--out", tmp_path / "scores.csv").stderr
    assert (tmp_path / "scores.csv").read_text() == text
    assert len(list(tmp_path.iterdir())) == 2
    hub = make_hub()
    with pytest.raises(ej.tables.InputError, match="among the input"):
        ej.tables.score(hub, out=hub / BETA_FILE)
    hub = make_hub({"hub-config/admin.json": '{"model_output_dir": "in"}', "in/b/1.csv": BETA})
    with pytest.raises(ej.tables.InputError, match="among the input"):
        ej.tables.score(hub, out=hub / "in/b/1.csv")


def test_everything_left_out_is_counted(run):
    extra = """\
2025-01-18,01,1,cases,quantile,0.5,1
2025-01-11,NA,1,cases,quantile,0.1,9
2025-01-11,NA,1,cases,quantile,0.5,3
2025-01-11,01,1,cases,sample,a,NA
2025-01-11,01,1,cases,mean,NA,1
2025-01-11,O1,1,cases,quantile,0.5,1
2025-01-11,01,NA,trend,pmf,low,0.9
2025-01-11,01,NA,strain,pmf,other,1
2025-01-11,NA,1,cases,sample,a,998
"""
    result = run(
        {
            BETA_FILE: BETA + extra,
            "model-output/beta/3.xlsx": "",
            "model-output/README.md": "",
            "model-output/beta/4.csv": HEADER,
        }
    )
    for line in [
        "Scored 9 forecasts, left 5 unscored",
        "1 quantile of cases: no outcome",
        r"1 sample of cases: a missing or infinite value \(in .*1-beta.csv\)",
        "1 quantile of cases: a `region` that tasks.json does not list",
        r"No forecasts .*4\.csv",
        "1 pmf of trend: probabilities that are negative or do not sum to 1",
        "1 pmf of strain: a category that tasks.json does not list",
        "crossing quantiles, scored as given: 1",
        "2 different sets of levels",
        "1 to 3 samples",
        r"Not read.*3\.xlsx",
    ]:
        assert re.search(line, result.stderr), line
    assert "README" not in result.stderr
    assert "dispersion" not in rows_of(result)["beta", "quantile", "cases"]


def test_unequal_sample_counts(run):
    four = "".join(f"2025-01-11,NA,1,cases,sample,{i},{1000 + i // 2}\n" for i in range(4))
    rows = rows_of(run({ALPHA_FILE: ALPHA + four}))
    assert rows["alpha", "sample", "cases"]["crps"] == pytest.approx((2 / 3 + 1 / 4) / 2)


def test_model_names_stay_text(run):
    changes = {"model-output/=1+1/1.csv": BETA, "model-output/[red]x\x1b[2J/1.csv": BETA}
    models = {row["model"] for row in csv.DictReader(io.StringIO(run(changes, form="csv").stdout))}
    assert "'=1+1" in models
    assert r"[red]x\x1b[2J" in run(changes, form="table").stdout


def test_demo_network_beats_both_baselines():
    result = CliRunner().invoke(app, ["demo"])
    crps = {name: float(s) for name, s in re.findall(r"^(\w+) +180 +(\S+)", result.stdout, re.M)}
    assert crps["network"] < 0.9 * min(crps["climatology"], crps["persistence"])


def test_infinite_quantiles_count_only_at_levels_0_and_1(run):
    ends = BETA.replace("0.25,4", "0,-Inf").replace("0.75,4", "1,Inf")
    assert rows_of(run({BETA_FILE: ends}))["beta", "quantile", "cases"]["wis"] == pytest.approx(
        1 / 3
    )
    assert (
        "1 quantile of cases: a missing or infinite"
        in run({BETA_FILE: BETA.replace(",4", ",Inf")}).stderr
    )


def test_unlisted_ids_are_named_even_where_the_oracle_does_not_use_them(run):
    oracle = "".join(line.split(",", 1)[1] for line in ORACLE.splitlines(keepends=True))
    for origin in ["2052-01-11", ""]:
        result = run({ORACLE_FILE: oracle, BETA_FILE: BETA.replace("2025-01-11", origin)})
        assert re.search(
            r"a `origin` that tasks.json does not list: 1 \(in .*1-beta", result.stderr
        )


def test_levels_widened_from_float32_are_the_same_levels(run):
    narrow, wide = (BETA.replace("0.25", level) for level in ["0.1", "0.10000000149011612"])
    result = run({ALPHA_FILE: narrow, BETA_FILE: wide})
    assert result.stderr.endswith("Scored 2 forecasts, left 0 unscored.\n")


def test_a_report_names_files_without_their_local_folders(run, tmp_path):
    pytest.importorskip("jinja2")
    (tmp_path / "truth.csv").write_text("region,disease,oracle_value\n01,cases,3\nXX,cases,3\n")
    changes = {
        ALPHA_FILE: ALPHA.replace(",NA,1,", ",XX,1,").replace("c,4", "c,NA"),
        "model-output/beta/2.csv": BETA,
        "model-output/beta/3.xlsx": "",
        "model-output/beta/4.csv": HEADER,
    }
    result = run(changes, "--truth", tmp_path / "truth.csv", "--report", tmp_path / "page.html")
    assert rows_of(result, exit_code=1)["alpha", "quantile", "cases"]["n"] == 2
    for text in (result.stderr, (tmp_path / "page.html").read_text("utf-8")):
        assert tmp_path.parent.name not in text
        assert "in truth.csv, matched" in text
        assert (
            "Skipped model-output/beta/2.csv, row 2: it repeats the forecast in row 2 of 1-beta"
            in text
        )
        assert "(in model-output/alpha/1-alpha.csv)" in text


def test_a_report_that_fails_changes_no_file(run, tmp_path):
    pytest.importorskip("jinja2")
    beta_only = ["--where", "model=beta", "--out", tmp_path / "scores.csv"]
    for name, message in [("page.csv", "must end in .html"), ("no/page.html", "cannot be written")]:
        result = run((), *beta_only, "--report", tmp_path / name)
        assert (result.exit_code, result.stdout, list(tmp_path.iterdir())) == (2, "", [])
        assert message in result.stderr
