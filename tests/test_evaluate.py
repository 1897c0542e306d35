"""`evaluate` gives what one call would, a chunk at a time."""

import functools
import json
import socket
import subprocess
import sys
import threading
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import elicit_jax as ej
from elicit_jax.execution import slabs
from elicit_jax.execution.streaming import _pages, _progress

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(6, 10, 3)), RNG.normal(size=(6, 10))
LEVELS = (0.25, 0.5, 0.75)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def one_device():
    """Each device compiles for itself."""
    with jax.default_device(jax.devices()[0]):
        yield


def crps_by_definition(x, y):
    spread = np.abs(x[..., None] - x[..., None, :]).mean((-1, -2))
    return np.abs(x - y[..., None]).mean(-1) - spread / 2


def distance(forecast, outcome):
    return np.abs(forecast - outcome)


@given(st.lists(st.integers(0, 5), max_size=3), st.integers(1, 40), st.randoms())
def test_slabs_cover_each_case_once(shape, most, random):
    seen = np.zeros(shape, int)
    for slab in slabs(tuple(shape), most, random.sample(range(len(shape)), len(shape))):
        assert seen[slab].size <= most
        seen[slab] += 1
    assert (seen == 1).all()


CALLS = {
    "fair": (functools.partial(ej.crps, estimator="fair"), ej.Ensemble(X), Y),
    "members first": (ej.crps, ej.Ensemble(X.T.copy(), axis=0), Y.T.copy()),
    "shared forecasts": (ej.crps, ej.Ensemble(X[0]), Y),
    "one outcome": (ej.wis, ej.Quantiles(X, LEVELS), 0.5),
    "levels": (ej.quantile_score, ej.Quantiles(X, LEVELS), Y),
    "parts": (ej.wis_parts, ej.Quantiles(X, LEVELS), Y),
    "family": (ej.log_score, ej.Normal(Y[:, :1].astype("f"), 2.0), Y.astype("f")),
    "reports": (ej.properties.Quantile(LEVELS).score, X, Y),
    "one report": (functools.partial(ej.properties.Quantile(LEVELS).identify), X[0, 0], Y),
    "bare members": (lambda x, y: ej.crps(ej.Ensemble(x), y), X.astype(">f8"), Y),
    "bare vectors": (lambda x, y: np.square(x - y).sum(-1), X, X[::-1]),
    "bare vector members": (lambda x, y: distance(x.mean(-2), y).sum(-1), X, X[:, 0]),
    "density": (ej.hyvarinen_score, ej.LogDensity(lambda y, z: -((y - z[0]) ** 2), X), Y),
    "masked": (ej.crps, ej.Ensemble(X), np.ma.masked_less(Y, 0)),
    "empty": (ej.crps, ej.Ensemble(X[:0]), Y[:0]),
    "one case": (ej.crps, ej.Ensemble(X[0, 0]), 0.5),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.usefixtures("one_device")
def test_chunks_give_the_scores_of_one_call(name):
    score, forecast, outcome = CALLS[name]
    found, wanted = ej.evaluate(score, forecast, outcome, chunk_size=6), score(forecast, outcome)
    assert type(found) is type(wanted)
    for own, other in zip(*map(jax.tree.leaves, (found, wanted)), strict=True):
        np.testing.assert_allclose(own, other, rtol=8 * np.finfo(own.dtype).eps, strict=True)


@pytest.mark.usefixtures("one_device")
def test_weighted_grouped_and_masked_means():
    rng = np.random.default_rng(1)
    weights, groups, where = (
        rng.random((6, 1)),
        rng.choice([0, 1, 3], 10),
        rng.random(Y.shape) < 0.7,
    )
    where[1] = False
    forecast, outcome = ej.Quantiles(X, LEVELS), np.where(where, Y, np.nan)
    losses = ((Y[..., None] < X) - np.array(LEVELS)) * (X - Y[..., None])
    call = functools.partial(ej.evaluate, forecast=forecast, outcome=outcome, chunk_size=10)

    out = np.full(X.shape, 7.0)
    means = call(ej.quantile_score, weights=weights, groups=groups, where=where, out=out)
    np.testing.assert_allclose(out, losses * where[..., None])
    assert means.shape == (4, 3)
    assert np.isnan(means[2]).all()
    for g in (0, 1, 3):
        shares = (weights * where * (groups == g)).ravel()
        np.testing.assert_allclose(means[g], np.average(losses.reshape(-1, 3), 0, shares))
    parts = call(ej.wis_parts, mean=True, where=where)
    assert isinstance(parts, ej.WisParts)
    assert sum(parts) == pytest.approx(2 * losses[where].mean())
    assert np.isnan(call(ej.wis, mean=True))


def test_means_are_summed_in_float64():
    errors = np.float32([2**30, *[1] * 999])
    for options in ({"mean": True}, {"weights": np.float32(1)}, {"groups": 0}):
        assert ej.evaluate(distance, errors, 0.0, chunk_size=300, **options) == (2**30 + 999) / 1000
    assert ej.evaluate(distance, [np.inf, 2.0], 0.0, weights=[0, 1]) == 2


@pytest.mark.parametrize("where", [None, np.arange(10) != 1])
@pytest.mark.usefixtures("one_device")
def test_errors_name_the_index_in_the_whole_array(where):
    call = functools.partial(ej.evaluate, where=where, chunk_size=5)
    weights, labels = np.ones(X.shape), np.zeros(10)
    weights[4, 7, 2] = weights[5, 0, 0] = labels[8] = -1
    with pytest.raises(ValueError, match=r"`weights` .* got -1. at index \(4, 7, 2\)\.$"):
        call(ej.crps, ej.Ensemble(X, weights), Y)
    with pytest.raises(ValueError, match=r"`outcome` .* at index 8\.$"):
        call(ej.brier_score, ej.Bernoulli(logit=Y), labels)
    with pytest.raises(ValueError, match=r"`weights` .* at index \(4, 0\)\.$"):
        call(distance, Y, Y, weights=weights[:, 7, 2:])
    with pytest.raises(ValueError, match=r"`groups` .* got -1 at index 8\.$"):
        call(distance, Y, Y, groups=labels.astype(np.int8))
    assert np.isfinite(
        ej.evaluate(ej.brier_score, ej.Bernoulli(logit=Y), labels, where=labels == 0)
    ).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": np.empty((6, 9))}, r"shape \(6, 10\), got \(6, 9\)"),
        ({"out": np.empty((6, 10), int)}, "array of floats"),
        ({"out": np.broadcast_to(0.0, (6, 10))}, "read-only"),
        ({"groups": Y}, "must be integers"),
        ({"groups": 20240101}, "from 0 to"),
        ({"where": Y}, "must be boolean"),
        ({"weights": np.ones(6)}, "do not broadcast"),
        ({"chunk_size": 0}, "positive integer"),
        ({"score": lambda x, y: np.sum(x - y)}, "one value for each case"),
        ({"score": ej.properties.Mean()}, "must be a function"),
        ({"score": ej.crps}, "needs a forecast"),
        ({"outcome": ej.Ensemble(X)}, "forecast comes first"),
    ],
)
def test_bad_calls(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ej.evaluate(**{"score": distance, "forecast": Y, "outcome": Y, **options})


def test_every_device_works_at_once():
    devices, together = [], threading.Barrier(len(jax.devices("cpu")), timeout=60)

    def score(forecast, outcome):
        together.wait()
        devices.extend((forecast := jnp.asarray(forecast)).devices())
        return forecast

    values = Y.ravel()[: together.parties]
    np.testing.assert_array_equal(ej.evaluate(score, values, 0.0, chunk_size=1), values)
    assert sorted(devices, key=str) == sorted(jax.devices("cpu"), key=str)


def test_only_the_chosen_devices_work():
    used, chosen = set(), [jax.devices()[-1], jax.devices("cpu")[1]]

    def score(forecast, outcome):
        used.update((forecast := jnp.asarray(forecast)).devices())
        return np.asarray(forecast) - outcome

    got = ej.evaluate(score, np.arange(8.0), 1.0, chunk_size=2, devices=chosen)
    assert got.tolist() == list(range(-1, 7))
    assert used == set(chosen)


def test_only_long_work_on_a_terminal_shows_a_bar(monkeypatch, capsys):
    def shown(**options):
        ej.evaluate(distance, Y, Y, chunk_size=10, **options)
        out, err = capsys.readouterr()
        assert not out
        return err

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    assert not shown()
    monkeypatch.setenv("FORCE_COLOR", "1")  # rich then takes stderr for a terminal
    assert "Scoring" in shown()
    assert not shown(progress=False)
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 1000)
    assert not shown()


def resident_bytes(path):
    """Of this process's maps of the file."""
    maps = Path("/proc/self/smaps").read_text().split(f"{path}\n")[1:]
    return 1024 * sum(int(own.split("Rss:")[1].split()[0]) for own in maps)


@on_linux
@pytest.mark.parametrize("layout", ["members last", "members first", "scattered", "fortran"])
def test_a_memory_map_does_not_stay_in_memory(tmp_path, monkeypatch, layout):
    values = np.arange(24 << 20, dtype=np.int32)
    values.tofile(path := tmp_path / "members")
    if layout == "scattered":
        monkeypatch.setattr(_pages, "_MOST_MAPPED", 0)

    def laid_out(flat):
        if layout == "fortran":
            return flat.reshape(3, 64, -1).T
        return flat.reshape(-1, 3) if layout == "members last" else flat.reshape(3, -1).T

    members, seen = laid_out(np.memmap(path, np.int32, "r")), []
    out = np.memmap(tmp_path / "scores", np.float64, "w+", shape=members.shape[:-1])

    def score(x, y):
        seen.append(resident_bytes(path))
        return x[..., 0] + x[..., 2] - y

    outcome = np.broadcast_to(np.int32(1), out.shape)
    with jax.default_device(jax.devices()[0]):
        assert ej.evaluate(score, members, outcome, out=out, chunk_size=1 << 18) is out
    assert max(seen) < values.nbytes / 3
    assert layout == "fortran" or resident_bytes(tmp_path / "scores") < out.nbytes / 4
    stored = np.fromfile(tmp_path / "scores").reshape(out.shape)
    assert np.array_equal(stored, score(laid_out(values), 1))


def test_a_copy_on_write_map_keeps_its_changes(tmp_path):
    np.save(path := tmp_path / "values.npy", np.zeros(1 << 16))
    values, out = np.load(path, mmap_mode="c"), np.load(path, mmap_mode="c")
    values[::2] = 2
    assert ej.evaluate(distance, np.asarray(values), 0.0, mean=True, out=out, chunk_size=5000) == 1
    assert values.mean() == out.mean() == 1
    assert not np.load(path).any()


SHARE = """
import functools, json, sys
import jax, numpy as np
from jax._src.lib import _jax
import elicit_jax as ej

rank, address = int(sys.argv[1]), sys.argv[2]
gloo = _jax.make_gloo_tcp_collectives
_jax.make_gloo_tcp_collectives = functools.partial(gloo, hostname="127.0.0.1")
jax.distributed.initialize(
    address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
x, y, groups = (np.load(sys.argv[3])[name] for name in ("x", "y", "groups"))
def call(share, **options):
    try:
        return ej.evaluate(ej.crps, ej.Ensemble(x[share]), y[share], **options).tolist()
    except (ValueError, RuntimeError) as error:
        return str(error)
own = slice(2, None) if rank else slice(2)
found = {
    "grouped": call(own, groups=groups[own], chunk_size=10),
    "one has nothing": call(slice(6 * rank), mean=True),
    "alone": call(own, mean=True, across_processes=False),
    "one fails": call(own, weights=1.0 - 2 * rank),
}
open(f"{sys.argv[3]}.{rank}", "w").write(json.dumps(found))
"""


def test_two_processes_share_their_means(tmp_path, monkeypatch):
    groups = np.array([[0], [1], [1], [2], [2], [0]])
    np.savez(path := tmp_path / "data.npz", x=X, y=Y, groups=groups)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")
    command = [sys.executable, "-c", SHARE]
    processes = [subprocess.Popen([*command, rank, address, path]) for rank in "01"]
    try:
        assert [process.wait(180) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    scores = crps_by_definition(X, Y)
    found = [json.loads(Path(f"{path}.{rank}").read_text()) for rank in "01"]
    for own, share in zip(found, (scores[:2], scores[2:]), strict=True):
        wanted = [scores[groups[:, 0] == g].mean() for g in range(3)]
        assert own["grouped"] == pytest.approx(wanted, rel=1e-13)
        assert own["one has nothing"] == pytest.approx(scores.mean(), rel=1e-13)
        assert own["alone"] == pytest.approx(share.mean(), rel=1e-13)
    assert "failed in process 1" in found[0]["one fails"]
    assert "`weights` must be" in found[1]["one fails"]


@pytest.mark.parametrize("chunk_size", [None, 7])
def test_a_function_that_stops_an_iteration_leaves_no_unwritten_result(chunk_size):
    def exhausted(forecast, outcome):
        return next(iter(()))

    with pytest.raises(RuntimeError, match="StopIteration"):
        ej.evaluate(exhausted, ej.Ensemble(X), Y, out=np.empty(Y.shape), chunk_size=chunk_size)
