"""Hubs and tables that invite a wrong reading get the right one, or are refused."""

import bz2
import gzip
import json
import lzma
import math

import polars as pl
import pytest
from hubs import WEEKS, board, elicit, median_hub, refusal, write, write_hub

import elicit_jax as ej
from elicit_jax.tables import _scoring
from elicit_jax.tables._panels import panels
from elicit_jax.tables.layouts import _hub

JOINT = {"sample": {"output_type_id_params": {"compound_taskid_set": ["location"]}}}
TENS = {"location": "A", "target_end_date": WEEKS, "oracle_value": 10}


def trajectories(model, horizons, errors):
    """Two draws in each of two rounds, which miss by `errors` in opposite directions."""
    return [
        {"model": model, "issued": WEEKS[week], "horizon": h, "target_end_date": WEEKS[week + h]}
        | {"location": "A", "output_type": "sample", "output_type_id": s, "value": 10 + s * error}
        for week in range(2)
        for h, error in zip(horizons, errors, strict=True)
        for s in (-1, 1)
    ]


@pytest.mark.parametrize("named_rounds", [False, True])
def test_a_joint_draw_never_spans_two_rounds(tmp_path, named_rounds):
    rows = trajectories("a", [0, 1], [3, 4])
    hub = write_hub(tmp_path, rows, TENS, JOINT, named_rounds=named_rounds)
    scores = ej.tables.score_forecasts(hub).scores.filter(output_type="joint_sample")
    assert scores["issued"].to_list() == WEEKS[:2]
    assert scores["energy_score"].to_list() == pytest.approx([5 - 10 / 4] * 2)
    if not named_rounds:
        assert "no draw spans two rounds" in refusal(hub, "--joint-across", "issued,horizon")


def test_vectors_are_compared_only_with_those_of_the_same_components(tmp_path):
    rows = [
        *trajectories("good", [0, 1, 2], [2, 3, 6]),
        *trajectories("bad", [2, 1, 0], [24, 12, 8]),
        *trajectories("short", [0, 1], [3, 4]),
        *trajectories("late", [1, 2], [6, 8]),
    ]
    scored = ej.tables.score_forecasts(write_hub(tmp_path, rows, TENS, JOINT))
    joint = ej.tables.leaderboard(scored).filter(output_type="joint_sample")
    assert joint["model"].to_list() == ["good", "short", "late", "bad"]
    assert joint["relative_energy_score"].to_list() == pytest.approx([0.5, 1, 1, 2])
    assert next(panels(scored)).models == joint["model"].to_list()


@pytest.mark.parametrize(
    ("rules", "target"),
    [({"value": {"minimum": 0, "maximum": 1}}, {}), ({}, {"target_units": "proportion"})],
)
def test_proportions_are_not_scored_against_counts(tmp_path, rules, target):
    rows = {"model": "a", "date": WEEKS[0], "clade": ["x", "y"], "output_type": "mean"}
    rows |= {"output_type_id": None, "value": [0.75, 0.25]}
    counts = {"clade": ["x", "y"], "oracle_value": [30, 0]}
    hub = write_hub(tmp_path, rows, counts, {"mean": rules}, target=target)
    assert "the outcome 30 (clade=x) is above the maximum of 1" in refusal(hub)
    shares = write(tmp_path / "shares.csv", "clade,value\nx,1.0000001\ny,-0.25\n")
    assert board(hub, "--truth", shares)[0]["squared_error"] == pytest.approx((1 / 16 + 1 / 4) / 2)


def test_skipping_hard_tasks_does_not_win(tmp_path):
    rows = "model,site,observed,predicted\ngood,small,10,11\ngood,big,1000,1050\nbad,small,10,15\n"
    got = board(write(tmp_path / "t.csv", rows), "--baseline", "bad")
    assert [row["model"] for row in got] == ["good", "bad"]
    assert [row["relative_squared_error"] for row in got] == pytest.approx([1 / 5, 5])
    assert [row["scaled_relative_squared_error"] for row in got] == pytest.approx([1 / 25, 1])


def test_an_infinite_log_score_leaves_the_ranking_to_the_brier_score():
    frame = pl.DataFrame({"target": list("xxyy"), "y": 1, "a": [0.0, 1, 0.5, 0.5], "b": 0.25})
    got = ej.tables.score(frame.with_row_index(), outcome="y", probabilities="a,b")
    brier, log = math.sqrt(0.5 / 0.75**2), math.sqrt(1 / 2)
    assert got["relative_brier_score"].to_list() == pytest.approx([brier, 1 / brier, None, None])
    assert got["relative_log_score"].to_list() == pytest.approx([None, None, log, 1 / log])


@pytest.mark.parametrize("hub", ["flusight", "hub_example"])
def test_every_output_type_is_ranked_as_in_the_report(shared_data, hub):
    scored = ej.tables.score_forecasts(shared_data / hub)
    rows = ej.tables.leaderboard(scored)
    for panel in panels(scored):
        own = rows.filter(**panel.key)
        assert own["model"].to_list() == panel.models
        assert own[f"relative_{panel.metric}"].to_list() == pytest.approx(panel.skill)


@pytest.mark.parametrize("command", ["score", "compare"])
def test_a_mistyped_baseline_is_refused_before_scoring(tmp_path, monkeypatch, command):
    monkeypatch.delattr(_scoring, "score_batch")
    hub = median_hub(tmp_path)
    assert "'A' is not among the models" in elicit(command, hub, "--baseline", "A").stderr
    with pytest.raises(ej.tables.InputError, match="'a' is not among the models with scores: b"):
        getattr(ej.tables, command)(hub, baseline="a", exclude="model=a")


@pytest.mark.parametrize(
    ("forecasts", "outcomes"),
    [
        ([90, 10, 55, 0], [1, 0, 1, 0]),
        ([90, 10, 55, 0], ["yes", "no", "yes", "no"]),
        ([0, 80, 1, 0], [0, 1, 0, 1]),
        ([0.9, 0.1, 55, 0], [1, 0, 1, 0]),
        ([0.5, 3, 8, 2] * 10, [1] + [0] * 39),
    ],
)
def test_percentages_are_refused(forecasts, outcomes):
    frame = pl.DataFrame({"predicted": forecasts, "observed": outcomes}, strict=False)
    for options in [{}, {"outcome": "observed", "probabilities": "predicted"}]:
        with pytest.raises(ej.tables.InputError, match="look like percentages"):
            ej.tables.score(frame, **options)


def test_small_counts_and_one_slip_are_no_percentages():
    counts = pl.DataFrame({"predicted": [2, 3, 1.5], "observed": [1, 0, 1]}, strict=False)
    assert ej.tables.score(counts)["absolute_error"].to_list() == [1.5]
    grouped = pl.DataFrame({"predicted": [1000.0], "observed": ["1,000.5"]})
    assert ej.tables.score(grouped)["absolute_error"].to_list() == [0.5]
    slip = pl.DataFrame({"predicted": [0.5] * 39 + [5.0], "observed": [0, 1] * 20})
    assert ej.tables.score_forecasts(slip).unscored.height == 1


@pytest.mark.parametrize("name", ["variable", "Parameter", "units"])
def test_variables_are_not_averaged_together(tmp_path, name):
    rows = {"model": "a", "date": WEEKS[0], name: ["K", "Pa"], "output_type": "median"}
    rows |= {"output_type_id": None, "value": [10.5, 100020.0]}
    hub = write_hub(tmp_path, rows, {name: ["K", "Pa"], "oracle_value": [10, 100000]}, {})
    table = [*hub.glob("model-output/a/*"), "--truth", hub / "target-data/oracle-output.csv"]
    for source in ([hub], table):
        assert [row["absolute_error"] for row in board(*source)] == [0.5, 20]


def test_every_truth_file_counts(tmp_path):
    forecasts = write(tmp_path / "f.csv", "site,predicted\n01,10\n02,20\n03,30\n")

    def truths(*texts):
        paths = [write(tmp_path / f"{i}.csv", text) for i, text in enumerate(texts)]
        return [forecasts, *(f"--truth={path}" for path in paths)]

    first = "site,observed\n01,11\n02,22\n"
    (row,) = board(*truths(first, "value;Site\n22;2\n36,0;3\n"))
    assert (row["n"], row["absolute_error"]) == (3, 3)
    assert "differs from that in row 3 of 0.csv" in refusal(*truths(first, "site,value\n02,23\n"))
    versions = truths(*(f"site,value,as_of\n01,{10 + n},{WEEKS[n]}\n" for n in (2, 1)))
    assert board(*versions)[0]["absolute_error"] == 2
    assert board(*versions, "--as-of", WEEKS[1])[0]["absolute_error"] == 1
    write(forecasts, "site,day,predicted\n01,1,10\n")
    assert "0.csv: there is no column `day`" in refusal(*truths(first, "site,day,value\n1,1,11\n"))


def test_lists_that_are_given_twice_add_up(tmp_path):
    table = write(tmp_path / "t.csv", "y,a,b\n1,2,4\n")
    rows = board(table, "--outcome", "y", "--points", "a", "--points", "b")
    assert [row["absolute_error"] for row in rows] == [1, 3]


@pytest.mark.parametrize(("one", "other"), [("US", "us"), ("06", "6"), ("New York", "new  york")])
def test_a_spelling_does_not_split_a_task(one, other):
    rows = {"model": list("aabb"), "place": [one, "x", other, "x"], "predicted": [90, 2, 60, 2]}
    frame = pl.DataFrame(rows).with_columns(observed=pl.Series([100, 1, 100, 1]))
    assert ej.tables.score(frame)["relative_squared_error"][0] == pytest.approx(
        math.sqrt(101 / 1601)
    )
    assert ej.tables.score(frame, exclude={"place": other})["absolute_error"].to_list() == [1, 1]


def test_spellings_that_tell_rows_apart_stay_apart():
    frame = pl.DataFrame({"code": ["aB", "Ab"], "predicted": [3, 5], "observed": [2, 3]})
    assert ej.tables.score(frame, where="code=Ab")["absolute_error"].to_list() == [2]


def test_a_spelling_does_not_split_a_model():
    models = ["ar", "AR", "ar", "1.1", "1.10"]
    frame = pl.DataFrame({"model": models, "day": range(5), "predicted": 3, "observed": 2})
    got = ej.tables.leaderboard(ej.tables.score_forecasts(frame))
    assert dict(got.select("model", "n").rows()) == {"ar": 3, "1.1": 1, "1.10": 1}


def test_a_spelling_splits_neither_a_forecast_nor_a_category():
    quantiles = {"place": ["US", "us"], "quantile_level": [0.25, 0.75], "predicted": [1, 3]}
    got = ej.tables.score(pl.DataFrame({**quantiles, "observed": 2}))
    assert got.select("n", "wis").rows() == [(1, 0.5)]
    classes = {"model": list("aabb"), "predicted_label": ["low", "high", "Low", "High"]}
    got = ej.tables.score(pl.DataFrame({**classes, "predicted": 0.5, "observed": "low"}))
    assert got["log_score"].to_list() == pytest.approx([math.log(2)] * 2)


@pytest.mark.parametrize("origin", ["origin_date", "date"])
def test_a_horizon_counts_from_the_origin(tmp_path, origin):
    rows = {"model": "a", origin: WEEKS[0], "horizon": [0, 1], "output_type": "mean"}
    rows |= {"output_type_id": None, "value": 1.0}
    series = {origin: WEEKS, "observation": range(len(WEEKS))}
    hub = write_hub(tmp_path, rows, series, {}, series=True)
    assert "whatever the `horizon`" in refusal(hub, "--where", "horizon=1")
    assert board(hub, "--where", "horizon=0")[0]["squared_error"] == 1
    oracle = write(tmp_path / "oracle.csv", f"{origin},oracle_value\n{WEEKS[0]},4\n")
    assert "whatever the `horizon`" in refusal(hub, "--truth", oracle)
    assert board(hub, "--truth", oracle, "--where", "horizon=1")[0]["squared_error"] == 9


@pytest.mark.parametrize(
    ("name", "values"), [("location", "AB"), ("variable", "AB"), ("target_date", WEEKS[:2])]
)
def test_one_outcome_does_not_serve_two_places_variables_or_dates(name, values):
    forecasts = pl.DataFrame({"id": 1, name: list(values), "predicted": [2, 5]})
    with pytest.raises(ej.tables.InputError, match=f"there is no column `{name}`, so several"):
        ej.tables.score(forecasts, truth=pl.DataFrame({"id": 1, "value": 3}))
    implied = forecasts.with_columns(id=pl.Series([1, 2]))
    scored = ej.tables.score_forecasts(implied, truth=pl.DataFrame({"id": [1, 2], "value": 3}))
    assert scored.scores["absolute_error"].to_list() == [1, 2]


def test_scenarios_share_an_outcome_with_a_caution():
    forecasts = pl.DataFrame({"id": 1, "scenario": ["A", "B"], "predicted": [2, 5]})
    scored = ej.tables.score_forecasts(forecasts, truth=pl.DataFrame({"id": 1, "value": 3}))
    assert "has no `scenario`" in scored.cautions[0]


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files_are_read(tmp_path, suffix, packer):
    hub = median_hub(tmp_path)
    want, plain = board(hub), sorted(hub.rglob("*.csv"))
    for path in plain:
        path.with_suffix(f".csv.{suffix}").write_bytes(packer.compress(path.read_bytes()))
    assert board(hub) == want
    for path in plain:
        path.unlink()
    assert board(hub) == want
    packed, truth = (plain[i].with_suffix(f".csv.{suffix}") for i in (0, -1))
    assert board(packed, "--truth", truth)[0]["model"] == "a"
    whole = packed.read_bytes()
    for broken in (whole[:-9], whole[:20] + bytes(30) + whole[50:]):
        packed.write_bytes(broken)
        assert [row["n"] for row in board(hub, status=1)] == [1, 2]


def test_a_round_in_an_unknown_format_counts_as_skipped(tmp_path):
    hub = median_hub(tmp_path)
    write(hub / f"model-output/a/{WEEKS[0]}-a-abstract.md", "")
    assert len(board(hub)) == 2
    write(hub / f"model-output/c/{WEEKS[0]}-c.xlsx", "")
    assert len(board(hub, status=1)) == 2


def test_a_draw_stays_in_a_named_round_that_has_no_date(tmp_path):
    rows = [row | {"target_end_date": WEEKS[2 * WEEKS.index(row["issued"]) + row["horizon"]]}
        for model in "ab" for row in trajectories(model, [0, 1], [3, 4])]  # fmt: skip
    hub = write_hub(tmp_path, rows, TENS, JOINT, named_rounds=True)
    config = json.loads((hub / "hub-config/tasks.json").read_text())
    for one in config["rounds"]:
        del one["model_tasks"][0]["task_ids"]["issued"]
    write(hub / "hub-config/tasks.json", json.dumps(config))
    scored = ej.tables.score_forecasts(hub)
    joint = ej.tables.leaderboard(scored).filter(output_type="joint_sample")
    assert joint["n"].to_list() == [2, 2]
    assert joint["energy_score"].to_list() == pytest.approx([5 - 10 / 4] * 2)
    assert not scored.cautions


def test_a_table_of_proportions_is_not_scored_against_counts(tmp_path):
    table = "clade,observed,predicted\nx,30,0.75\ny,10,0.25\n"
    assert "like proportions" in refusal(write(tmp_path / "t.csv", table))
    outbreak = write(tmp_path / "t.csv", table + "z,0,0.5\nw,0,0.5\nv,1,0.5\n")
    assert board(outbreak)[0]["absolute_error"] == pytest.approx(40.5 / 5)


def test_an_exact_forecast_leaves_its_rivals_in_order():
    errors = {"exact": {1: 0}, "good": {1: 1, 2: 1}, "bad": {2: 4}}
    rows = [(model, site, 7 + e, 7) for model, own in errors.items() for site, e in own.items()]
    scored = ej.tables.score_forecasts(
        pl.DataFrame(rows, ["model", "site", "predicted", "observed"], orient="row")
    )
    found = ej.tables.leaderboard(scored, baseline="bad")
    assert found["model"].to_list() == next(panels(scored)).models == list(errors)
    assert found["relative_squared_error"].to_list() == pytest.approx([0, 1 / 4, 4])
    assert found["scaled_relative_squared_error"].to_list() == pytest.approx([0, 1 / 16, 1])


def test_what_cannot_be_reached_is_not_taken_to_be_absent(tmp_path):
    hub = median_hub(tmp_path)
    (hub / "model-output/c").symlink_to("c")
    result = elicit("score", hub)
    assert result.exit_code == 1
    assert "Skipped model-output/c: cannot be read" in result.stderr
    (hub / "target-data").rename(tmp_path / "moved")
    (hub / "target-data").symlink_to("target-data")
    assert "target-data: cannot be read" in refusal(hub)
    (hub / "hub-config/admin.json").symlink_to("admin.json")
    assert "admin.json: cannot be read" in refusal(hub)


def test_a_partition_that_is_a_link_is_read(tmp_path):
    hub, series = median_hub(tmp_path), tmp_path / "series"
    old, new = series / f"as_of={WEEKS[2]}", tmp_path / "new"
    for folder, outcome in ((old, 0), (new, 10)):
        folder.mkdir(parents=True)
        rows = pl.DataFrame({"reference_date": WEEKS[:2], "observation": outcome})
        rows.write_parquet(folder / "0.parquet")
    (series / f"as_of={WEEKS[3]}").symlink_to(new)
    (old / "circle").symlink_to(series)
    assert [row["absolute_error"] for row in board(hub, "--truth", series)] == [1, 2]
    new.rename(tmp_path / "gone")
    assert "series: cannot be read" in refusal(hub, "--truth", series)


def test_a_hub_that_states_no_range_shows_proportions_by_all_its_models(tmp_path, monkeypatch):
    monkeypatch.setattr(_hub, "_MOST_THREADS", 1)
    monkeypatch.setattr(_hub, "_ENTRIES_IN_A_BATCH", 1)

    def hub(*values):
        rows = {"model": list("aabb"), "date": WEEKS[0], "clade": list("xyxy")}
        rows |= {"output_type": "median", "output_type_id": None, "value": values}
        counts = {"clade": ["x", "y"], "oracle_value": [30, 10]}
        return write_hub(tmp_path, rows, counts, {"median": {}})

    for options in ([], ["--transform", "log1p"]):
        assert "the median outcome is 20" in refusal(hub(0.75, 0.25, 0.5, 0.5), *options)
    assert [row["absolute_error"] for row in board(hub(0.75, 0.25, 28.0, 12.0))] == [2, 19.5]


def test_nothing_is_scaled_by_a_baseline_that_scores_0(tmp_path):
    rows = "model,target,observed,predicted\nlast,x,7,7\nar,x,7,8\nlast,y,7,9\nar,y,7,8\n"
    table = write(tmp_path / "t.csv", rows)
    with pytest.warns(UserWarning, match="the baseline scores 0 in them: 1"):
        found = ej.tables.score(table, baseline="last")
    assert found["scaled_relative_squared_error"].to_list() == pytest.approx([None, None, 0.25, 1])
    assert "the baseline scores 0" in elicit("score", table, "--baseline", "last").stderr
    report = pytest.importorskip("elicit_jax.report")
    report.write_report(ej.tables.score_forecasts(table), tmp_path / "p.html", baseline="last")
    page = (tmp_path / "p.html").read_text("utf-8")
    assert page.count("since the baseline scores 0") == 1
    assert "∞</b>" not in page
