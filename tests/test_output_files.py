"""Output neither destroys nor leaks, and a failure to write it has a message and status 2."""

import os
import signal
import subprocess
import sys

import polars as pl
import pytest
from hubs import WEEKS, board, elicit, median_hub, refusal, write

import elicit_jax as ej
from elicit_jax import _output_files

pytestmark = pytest.mark.skipif(os.name != "posix", reason="links, modes and signals are POSIX's")

SUBMISSION = f"model-output/b/{WEEKS[0]}-b.csv"
HEADER = "reference_date,target,output_type,output_type_id,value\n"


def move_out(path, to):
    """Leave a link in its place."""
    path.symlink_to(path.rename(to))
    return to


@pytest.mark.parametrize(
    ("linked", "inside"),
    [
        ("target-data/oracle-output.csv", ""),
        ("hub-config/tasks.json", ""),
        (SUBMISSION, ""),
        ("model-output/b", f"{WEEKS[0]}-b.csv"),
    ],
)
def test_no_input_is_overwritten_through_a_link(tmp_path, linked, inside):
    hub = median_hub(tmp_path)
    real = move_out(hub / linked, tmp_path / "real.csv") / inside
    before = real.read_text()
    (tmp_path / "link.csv").symlink_to(hub / linked / inside)
    for out in (real, tmp_path / "link.csv"):
        assert "among the input" in refusal(hub, "--exclude", "model=b", "--out", out)
    assert real.read_text() == before


def test_neither_a_page_nor_scores_replace_the_outcomes(tmp_path):
    report = pytest.importorskip("elicit_jax.report")
    hub, folder = median_hub(tmp_path), tmp_path / "partitions"
    folder.mkdir()
    pl.read_csv(hub / "target-data/oracle-output.csv").write_parquet(folder / "0.parquet")
    assert "among the input" in refusal(hub, "--truth", folder, "--out", folder / "0.parquet")
    (page := tmp_path / "page.html").symlink_to(hub / SUBMISSION)
    assert "among the input" in refusal(hub, "--report", page)
    with pytest.raises(ej.tables.InputError, match="among the input"):
        report.write_report(ej.tables.score_forecasts(hub), page)


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_keeps_its_permissions(tmp_path, mode):
    out = write(tmp_path / "scores.csv", "")
    out.chmod(mode)
    os.utime(out, (0, 0))
    if os.geteuid() == 0:
        os.chown(out, 1234, 4321)
    old = out.stat()
    ej.tables.score(median_hub(tmp_path), out=out)
    new = out.stat()
    assert (new.st_mode, new.st_uid, new.st_gid) == (old.st_mode, old.st_uid, old.st_gid)
    assert new.st_mtime > old.st_mtime


@pytest.mark.parametrize("linked", ["model-output/b", "model-output"])
def test_sound_submissions_may_lie_outside_the_hub(tmp_path, linked):
    hub = median_hub(tmp_path)
    want = board(hub)
    move_out(hub / linked, tmp_path / "elsewhere")
    assert board(hub) == want
    write(hub / SUBMISSION, "")
    assert f"Skipped {SUBMISSION}: it leads out of the hub" in elicit("score", hub).stderr


@pytest.mark.parametrize(
    "rows",
    [
        f"{WEEKS[0]},cases,median,,PRIVATE\n",
        f"{WEEKS[0]},PRIVATE,median,,1\n",
        f"{WEEKS[0]},cases,sample,PRIVATE,1\n" * 2,
    ],
)
def test_the_report_quotes_nothing_from_outside_the_hub(tmp_path, rows):
    pytest.importorskip("jinja2")
    hub, page = median_hub(tmp_path), tmp_path / "page.html"
    private = write(tmp_path / "home/PRIVATE.csv", HEADER + rows)
    write(tmp_path / "home/PRIVATE.txt", "")
    (hub / "model-output/a/linked.csv").symlink_to(private)
    (hub / "model-output/c").symlink_to(private.parent)
    result = elicit("score", hub, "--report", page)
    assert result.exit_code == 1
    for text in (result.stderr, page.read_text("utf-8")):
        assert "PRIVATE" not in text
        assert "Skipped model-output/a/linked.csv" in text
        assert "Skipped model-output/c" in text


def test_a_bad_path_gets_a_message(tmp_path):
    hub, long = median_hub(tmp_path), tmp_path / f"{'x' * 300}.csv"
    (loop := tmp_path / "loop.csv").symlink_to("loop.csv")
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    for path in (loop, long, long / "a.csv", hub / SUBMISSION / "a.csv"):
        for arguments in ([path], [hub, "--truth", path], [hub, "--out", path]):
            assert refusal(*arguments).startswith("error: ")
    assert "name a plain file" in refusal(hub, "--out", pipe)
    assert elicit("check", f"{long}:f").exit_code == 2
    (hub / "model-output/a/loop.csv").symlink_to("loop.csv")
    assert len(board(hub, status=1)) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_need_not_be_utf_8(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    hub = median_hub(tmp_path / name)
    file = (hub / SUBMISSION).rename(hub / f"model-output/b/{name}.csv")
    truth = hub / "target-data/oracle-output.csv"
    assert board(file, "--truth", truth)[0]["model"] == r"caf\xe9"
    file.parent.rename(hub / "model-output" / name)
    (row,) = board(hub, "--where", f"model={name}", "--out", tmp_path / f"{name}.csv")
    assert (row["model"], row["n"]) == (r"caf\xe9", 2)
    write(hub / f"model-output/a/{name}.csv", f"{HEADER}{WEEKS[0]},cases,median,,1\n")
    assert r"Skipped model-output/a/caf\xe9.csv, row 2: it repeats" in elicit("score", hub).stderr


def test_csv_holds_no_terminal_escapes(tmp_path):
    names = ["a\x1b[2J\x9b", "b\u00a0\u200cb"]
    frame = pl.DataFrame({"model": names, "site\x1b": "\u202ex", "predicted": 3, "observed": 2})
    frame.write_parquet(table := tmp_path / "t.parquet")
    out = tmp_path / "scores.csv"
    shown = elicit("score", table, "--by", "site\x1b", "--format", "csv", "--out", out).stdout
    for text in (shown, out.read_text("utf-8")):
        got = pl.read_csv(text.encode()).select("model", r"site\x1b").rows()
        assert got == [(r"a\x1b[2J\x9b", r"\u202ex"), (names[1], r"\u202ex")]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_nothing_behind(tmp_path, name):
    out = write(tmp_path / "scores.csv", "kept")
    script = f"""
import pathlib, runpy, signal
signal.signal(signal.{name}, signal.SIG_DFL)
written_whole = runpy.run_path({_output_files.__file__!r})["written_whole"]
with written_whole(pathlib.Path({str(out)!r})) as temporary:
    temporary.write_text("half")
    signal.raise_signal(signal.{name})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -getattr(signal, name)
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "kept")


def test_a_hard_link_to_a_file_of_the_hub_is_an_input(tmp_path):
    hub = median_hub(tmp_path)
    (out := tmp_path / "scores.csv").hardlink_to(hub / SUBMISSION)
    assert "among the input" in refusal(hub, "--out", out)
    (other := tmp_path / "other.csv").hardlink_to(write(tmp_path / "unread.csv", ""))
    board(hub, "--out", other)
    assert pl.read_csv(other)["absolute_error"].to_list() == [1, 1, 2, 2]


def test_the_scores_and_the_page_do_not_share_a_file(tmp_path):
    out, page = tmp_path / "scores.csv", tmp_path / "page.html"
    page.symlink_to(out)
    assert "both lead to" in refusal(median_hub(tmp_path), "--out", out, "--report", page)
    assert not out.exists()
