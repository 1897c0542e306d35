"""What the benchmark covers, and that it reports what it finds. Nothing here is about speed."""

import importlib
import inspect
import json
import re
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import elicit_jax as ej
from benchmarks import __main__ as runner
from benchmarks import gpu, results, timing
from benchmarks.measure import Plan, measure_workload
from benchmarks.peers import Peer
from benchmarks.workload import Workload, standard_normal
from elicit_jax import scores

# properscoring has them in its docstrings.
pytestmark = pytest.mark.filterwarnings("ignore:.*invalid escape sequence")


@pytest.fixture(autouse=True)
def _briefly(monkeypatch):
    monkeypatch.setattr(timing, "_SECONDS_PER_TIMING", 0)
    monkeypatch.setattr("jax.clear_caches", lambda: None)  # other tests share the caches


def test_every_public_operation_is_timed():
    source = "".join(p.read_text("utf-8") for p in Path(runner.__file__).parent.glob("*.py"))
    functions = [n for n, f in vars(scores).items() if inspect.isfunction(f)]
    kinds = [(ej.properties, ej.Property), (ej, ej.Family)]
    classes = [
        name
        for module, base in kinds
        for name, own in inspect.getmembers(module)
        if inspect.isclass(own) and issubclass(own, base) and own is not base
    ]
    methods = [name for name in vars(ej.Entropy) if not name.startswith("_")]
    names = {*functions, *classes, *methods} - {"Derived", "Distribution"}
    assert len(names) > 60
    assert not [name for name in names if not re.search(rf"\.{name}\b", source)]


def test_rows_have_distinct_names():
    names = []
    for module in (importlib.import_module(f"benchmarks.{name}") for name in runner.GROUPS):
        rng = np.random.default_rng(0)
        names += [work.name for work in getattr(module, "workloads", lambda _: ())(rng)]
        names += [job.name for job in getattr(module, "jobs", lambda _: ())(1.0)]
    assert len(set(names)) == len(names) > 150


def test_wrong_and_failing_peers_are_told_apart():
    peers = [
        Peer("right", lambda x: 2 * x, False),
        Peer("wrong", lambda x: 2.01 * x, False),
        Peer("failing", lambda x: x.no_such_thing, False),
        Peer("lost", lambda x: x * np.nan, False),
    ]
    work = Workload("double", 1000, standard_normal(()), lambda x: x + x, peers, {"numpy": 1e9})
    first, again, other = (
        next(measure_workload(work, Plan(s, calls=["numpy"]))) for s in (0, 0, 1)
    )
    assert first.disagreeing == ["wrong"]
    assert first.unusable == {"failing": "AttributeError", "lost": "NaN"}
    assert set(first.peers_ms) == {"right", "wrong"}
    assert first.shape == again.shape != other.shape
    assert "missed" in results.detail(first)


def test_a_users_entropy_is_timed(tmp_path):
    code = "import elicit_jax as ej\nclass Mine(ej.Entropy):\n def __call__(self, p): return p @ p"
    (tmp_path / "mine.py").write_text(code)
    app = typer.Typer()
    app.command()(runner.main)
    flags = ["--own", f"{tmp_path}/mine.py:Mine", "--only", "properties: Huber", "--call", "grad"]
    result = CliRunner().invoke(app, [*flags, "--scale", "1e-4", "--out", str(tmp_path)])
    assert result.exit_code == 0, result.output
    own, huber = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert (own["work"], own["call"], own["peer"], huber["peer"]) == ("Mine", "grad", None, "optax")
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")


def test_a_workload_that_fails_on_a_gpu_leaves_the_others_their_rows(capsys):
    running = {("scores", name): Future() for name in "abc"}
    running["scores", "a"].set_result([1, 2])
    running["scores", "b"].set_exception(MemoryError("the device is full"))
    running["scores", "c"].set_result([3])
    rows = []
    with pytest.raises(typer.Exit) as stop:
        rows.extend(gpu._rows(running))
    assert (rows, stop.value.exit_code) == ([1, 2, 3], 1)
    assert re.search("the device is full.*scores: b", capsys.readouterr().err, re.DOTALL)
