"""The HTML report: its numbers, its file, and what a browser makes of it."""

import html
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import elicit_jax as ej
from elicit_jax.report import write_report
from elicit_jax.report._calibration import coverage_curves, reliability_curves
from elicit_jax.report._standings import standings
from elicit_jax.tables._panels import panels

NAMES = ["<script>alert(1)</script>", 'x"><img src=x>', "$x$", "_lead", "long" * 60, "模型{{ 1 }}"]


def points(models, weeks, seed=0):
    rng = np.random.default_rng(seed)
    model, week, place, horizon = np.indices((len(models), weeks, 2, 2)).reshape(4, -1)
    errors = rng.normal(size=(len(models), weeks + 1, 2))[model, week + horizon, place]
    table = {
        "model": np.array(models)[model],
        "forecast_date": np.datetime64("2025-01-04") + np.timedelta64(7, "D") * week,
        "location": place,
        "horizon": horizon + 1,
        "predicted": errors * (1 + model),
        "observed": 0.0,
    }
    return pl.DataFrame(table)


@pytest.fixture(scope="module")
def scored():
    table = points(NAMES, 20).with_columns(
        target=pl.lit("<b>flu"), observed=pl.when(pl.int_range(pl.len()) % 80 > 0).then(0.0)
    )
    quantiles = (
        table.with_columns(pl.col("predicted") + 4 * (level - 0.5), quantile_level=level)
        for level in (0.25, 0.5, 0.75)
    )
    return ej.tables.score_forecasts(pl.concat(quantiles))


def headings(page):
    return re.findall(r"<h3[^>]*>(.*?)</h3>", page)


def page_of(scored, folder, **options):
    write_report(scored, folder / "report.html", **options)
    return (folder / "report.html").read_text("utf-8")


def test_a_browser_shows_every_part_and_names_stay_text(scored, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    page_of(scored, tmp_path, baseline="$x$")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync dump-dom enable-logging=stderr"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    command = [browser, *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "report.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    dom = re.sub(r'(<bdi class="name"|<th scope="col") title="[^"]*"', r"\1", shown.stdout)
    assert "CONSOLE" not in shown.stderr  # no blocked request, and no malformed figure
    assert "default-src 'none'" in dom
    assert not re.search(r"<(script|img|link|iframe)|url\(|href=\"[^#]|<b>flu", dom)
    assert {html.unescape(name) for name in re.findall(r"<bdi[^>]*>(.*?)</bdi>", dom)} == {*NAMES}
    assert headings(dom)[:6] == [
        "Leaderboard",
        "Pairwise comparisons",
        "Score parts",
        "Scores over time",
        "Scores by horizon",
        "Coverage",
    ]
    assert (dom.count("<line "), dom.count("<polyline ")) == (len(NAMES) - 1, len(NAMES))
    assert "no outcome" in dom
    assert set(re.findall(r'href="#(.*?)"', dom)) <= set(re.findall(r'id="(.*?)"', dom))


def test_intervals_cover_the_true_skill_of_an_unbalanced_panel():
    tables = [
        points(["a", "b", "c"], 60, seed).sample(fraction=0.8, seed=seed).with_columns(target=seed)
        for seed in range(400)
    ]
    truth, covered = {"a": 1, "b": 4, "c": 9}, []
    for panel in panels(ej.tables.score_forecasts(pl.concat(tables))):
        for row in standings(panel, "a")["rows"][1:]:
            value = truth[row["board"]["model"]]
            covered.append([low < value < high for low, high in (row["ends"], row["mean_ends"])])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.025)


def test_curves_by_hand():
    counts = {"model": "a", "probability": [0.2, 0.4, 1], "happened": [1, 0, 2], "n": 2}
    (curve,) = reliability_curves(pl.DataFrame(counts), ["a"])
    assert curve["points"] == "20,75 40,75 100,0"
    parts = [
        getattr(curve["corp"], name) for name in ("miscalibration", "discrimination", "uncertainty")
    ]
    assert parts == pytest.approx([1 / 6 - 1 / 8, 1 / 4 - 1 / 8, 1 / 4])
    counts = {"model": "a", "level": [0.75, 0.25], "below": [4, 1], "n": 4}
    (curve,) = coverage_curves(pl.DataFrame(counts), ["a"])
    assert (curve["points"], curve["gap"]) == ("25,75 75,0", 0.25)


@pytest.mark.parametrize(
    ("table", "options", "expected"),
    [
        ({"a": [0.0, 0.5], "b": [1, 1], "y": [1, 1]}, {"probabilities": "a,b"}, "Reliability"),
        ({"a": [1.0], "y": [1.0]}, {"points": "a,"}, "Leaderboard"),
        ({"a": np.ones(200), "b": np.arange(200), "y": 1}, {"points": "a,b"}, "Scores by forecast"),
    ],
)
def test_tables_without_dates_and_with_perfect_or_infinite_scores(
    tmp_path, table, options, expected
):
    scored = ej.tables.score_forecasts(pl.DataFrame(table), outcome="y", **options)
    page = page_of(scored, tmp_path, baseline="a")
    assert expected in headings(page)
    assert not re.search(r"\b(nan|inf|None)\b", page)


def test_the_page_says_what_scale_it_is_on_and_names_no_folder(tmp_path):
    points(["a", "b"], 2).with_columns(pl.col("predicted").abs()).write_csv(tmp_path / "t.csv")
    page = page_of(ej.tables.score_forecasts(tmp_path / "t.csv", transform="log1p"), tmp_path)
    assert page.index("scored after log1p") < page.index("<nav")
    assert tmp_path.name not in page


def test_a_failure_changes_no_file(scored, tmp_path, monkeypatch):
    old = tmp_path / "old.html"
    old.write_text("kept")
    for path, baseline in [
        (old, "?"),
        (tmp_path / "no" / "a.html", None),
        (tmp_path / "a.csv", None),
    ]:
        with pytest.raises(ej.tables.InputError):
            write_report(scored, path, baseline=baseline)

    def fill_the_disk(path, text, encoding):
        path.write_bytes(text[:10].encode(encoding))
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(ej.tables.InputError, match="No space left"):
        write_report(scored, old)
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], "kept")


def test_every_output_type_of_a_real_hub_has_its_section(shared_data, tmp_path):
    scored = ej.tables.score_forecasts(shared_data / "hub_example")
    page = page_of(scored, tmp_path)
    assert headings(page).count("Leaderboard") == scored.scores["output_type"].n_unique() == 7
    assert not re.search(r"\b(nan|inf|None)\b", page)
