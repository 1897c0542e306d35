"""The command as a process of its own."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME and /dev/full")

QUANTILES = "predicted,observed,quantile_level\n1,2,0.25\n3,2,0.75\n"
POINTS = "model,predicted,observed\nŁódź,1,2\n"


@pytest.fixture
def run(tmp_path):
    def run(table, *options, stdout=subprocess.PIPE, **variables):
        (tmp_path / "table.csv").write_text(table, "utf-8")
        command = [sys.executable, "-m", "elicit_jax", "score", "table.csv", *options]
        environment = {k: v for k, v in os.environ.items() if "COMPILATION_CACHE" not in k}
        environment |= {"XDG_CACHE_HOME": str(tmp_path), **variables}
        streams = {"stdout": stdout, "stderr": subprocess.PIPE}
        return subprocess.run(command, cwd=tmp_path, env=environment, **streams)

    return run


def test_compiled_programs_are_kept_privately_and_damaged_ones_replaced(run, tmp_path, monkeypatch):
    monkeypatch.setenv("ELICIT_JAX_XLA_ONLY", "1")  # the lane compiler needs no cache
    cold = run(QUANTILES, JAX_LOG_COMPILES="1")
    entries = list(tmp_path.glob("elicit_jax/*-cache"))
    assert entries
    for entry in entries:
        os.truncate(entry, 100)
    mending, warm = run(QUANTILES), run(QUANTILES, JAX_LOG_COMPILES="1")
    assert cold.stdout == mending.stdout == warm.stdout != b""
    assert b"cache hit" not in cold.stderr
    assert b"cache" not in mending.stderr
    assert b"cache hit" in warm.stderr
    assert (tmp_path / "elicit_jax").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(("form", "name"), [("table", rb"\u0141"), ("csv", "Łódź".encode())])
def test_any_name_prints_in_any_encoding(run, form, name):
    done = run(POINTS, "--format", form, PYTHONIOENCODING="cp1252")
    assert done.returncode == 0
    assert name in done.stdout


def test_output_that_cannot_be_written_is_not_done(run):
    with open("/dev/full", "wb") as full:
        done = run(POINTS, stdout=full)
    assert done.returncode == 2
    assert done.stderr.endswith(b"error: No space left on device.\n")
    reading, writing = os.pipe()
    os.close(reading)
    done = run(POINTS, stdout=writing)
    os.close(writing)
    assert done.returncode == 141
    assert b"rror" not in done.stderr
