"""The GPU kernels without a GPU: in Triton's interpreter, and through its compiler."""

import importlib.util
import os
import pickle
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pair_forms import assert_equals_plain, pair_arrays

import elicit_jax as ej
from elicit_jax.kernels import _plain

triton = pytest.importorskip("triton", reason="Triton is built for Linux only")


def interpreted(calls, folder):
    (folder / "calls").write_bytes(pickle.dumps(calls))
    script = Path(__file__).with_name("triton_interpreter.py")
    subprocess.run(
        [sys.executable, script, folder / "calls", folder / "results"],
        env={**os.environ, "TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
        check=True,
    )
    return pickle.loads((folder / "results").read_bytes())


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")

    def check(kernel, constants):
        signature = {n: "constexpr" if n in constants else "*fp32" for n in kernel.arg_names}
        source = ASTSource(kernel, signature, constants)
        compiled = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": 1})
        return ".target sm_90" in compiled.asm["ptx"] and compiled.asm["cubin"][:4] == b"\x7fELF"

    return check


@pytest.mark.parametrize("m", [33, 64, 200])
def test_kernel_equals_the_plain_form(m, tmp_path):
    rng = np.random.default_rng(m)
    members, outcome = (np.round(rng.normal(size=s), 1).astype("f") for s in [(9, m), 9])
    members[0, 3], members[1, :2], members[2], outcome[3] = np.nan, np.inf, outcome[2], np.nan
    members[4, 0], members[5] = -np.inf, rng.normal(size=m)
    arrays = (members, outcome, *(rng.uniform(size=(2, 9)).astype("f") / m))
    calls = [("crps", arrays, {"with_slope": own}) for own in (False, True)]
    (alone, untouched), (value, slope) = interpreted(calls, tmp_path)

    want_value, want_slope = map(np.asarray, jax.jit(_plain.crps_and_slope)(*arrays))
    for got in (alone, value):
        assert_allclose(got, want_value, rtol=1e-5)
    present = ~np.isnan(want_value)
    assert_allclose(slope[present], want_slope[present], rtol=1e-5, atol=1e-6)
    assert (untouched == 7).all()


@pytest.mark.parametrize("with_slope", [False, True])
@pytest.mark.parametrize("m", [50, pytest.param(1000, marks=pytest.mark.exhaustive)])
def test_kernel_compiles_for_sm_90(m, with_slope, compiles):
    from elicit_jax.kernels._triton import crps_kernel, launch_plan

    assert compiles(crps_kernel, launch_plan(2**26 + 1, m, with_slope)[1])


def test_pair_kernels_equal_the_plain_forms(tmp_path):
    cases = [
        ("radial", pair_arrays(37, 3, scale=1e24), {}),
        ("radial", pair_arrays(2, 1, scale=1e-24), {}),
        ("radial", pair_arrays(37, 3, shared=(3,)), {}),
        ("variogram", pair_arrays(3, 36), {"order": 0.5, "fair": False}),
        ("variogram", pair_arrays(4, 5, shared=(5, 5)), {"order": 1.3, "fair": True}),
    ]
    calls = [
        (name, arrays, {**options, "with_gradient": own})
        for name, arrays, options in cases
        for own in (False, True)
    ]
    results = interpreted(calls, tmp_path)
    for case, alone, both in zip(cases, results[::2], results[1::2], strict=True):
        assert_equals_plain(*case, alone, both)


@pytest.mark.parametrize("with_gradient", [False, True])
@pytest.mark.parametrize(
    ("name", "m", "d", "shared", "options"),
    [
        ("radial", 50, 8, None, {}),
        ("radial", 3, 1, (1,), {}),
        ("variogram", 50, 32, None, {"order": 0.5, "fair": False}),
        ("variogram", 12, 1776, (1776, 1776), {"order": 1.3, "fair": True}),
    ],
)
def test_pair_kernels_compile_for_sm_90(
    name, m, d, shared, options, with_gradient, compiles, monkeypatch
):
    from elicit_jax.kernels import _triton, _triton_pairs

    launches = []

    def launch(kernel, arrays, shapes, grid, constants):
        launches.append(compiles(kernel, constants))
        return list(map(np.zeros, shapes))

    monkeypatch.setattr(_triton, "launch", launch)
    form = getattr(_triton_pairs, name)
    form(*pair_arrays(m, d, shared=shared), **options, with_gradient=with_gradient)
    assert launches == [True]


def test_a_gpu_takes_the_kernel():
    if jax.default_backend() != "gpu" or not importlib.util.find_spec("jax_triton"):
        pytest.skip("needs a GPU and the cuda extra")
    members = np.zeros((8, 50), np.float32)
    score = jax.jit(lambda x: ej.crps(ej.Ensemble(x), 0.0))
    assert "triton" in score.lower(members).as_text()
    for vector_score in (ej.energy_score, ej.variogram_score):
        score = jax.jit(lambda x, own=vector_score: own(ej.VectorEnsemble(x), x[:, 0]))
        assert "triton" in score.lower(members.reshape(8, 10, 5)).as_text()
