"""The GPU kernels without a GPU: in Triton's interpreter, and through its compiler."""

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


def rows(m, dtype="f", n=9):
    """The first cases have missing and infinite values, and all but the last have ties."""
    rng = np.random.default_rng(m)
    members, outcome = (np.round(rng.normal(size=s), 1) for s in [(n, m), n])
    members[0, 3], members[1, :2], members[2], outcome[3] = np.nan, np.inf, outcome[2], np.nan
    members[4, 0], members[-1] = -np.inf, rng.normal(size=m)
    return [a.astype(dtype) for a in (members, outcome, *(rng.uniform(size=(2, n)) / m))]


@pytest.mark.parametrize(("m", "dtype"), [(17, "f"), (33, "d"), (64, "f"), (200, "f"), (1100, "f")])
def test_sorting_kernels_equal_the_plain_forms(m, dtype, tmp_path, x64):
    arrays = rows(m, dtype)
    untied = [a[-1:] for a in arrays]
    weighted = np.float32([arrays[0][1:], np.random.default_rng(0).exponential(size=(8, m))])
    calls = [
        ("crps", arrays, {"with_slope": False, "omit_nan": False}),
        ("crps", arrays, {"with_slope": False, "omit_nan": True}),
        ("crps", arrays, {"with_slope": True, "omit_nan": False}),
        ("crps", untied, {"with_slope": True, "omit_nan": False}),
        ("tail_masses", weighted, {}),
    ]
    (alone,), (omitting,), (value, slope), of_untied, masses = interpreted(calls, tmp_path)

    want_value, want_slope = map(np.asarray, jax.jit(_plain.crps_and_slope)(*arrays))
    for got in (alone, value):
        assert_allclose(got, want_value, rtol=1e-5)
    present = ~np.isnan(want_value)
    assert_allclose(slope[present], want_slope[present], rtol=1e-5, atol=1e-6)
    assert_allclose(of_untied[1], want_slope[-1:], rtol=1e-5, atol=1e-6)
    moved = _plain.on_outcome_if_missing(arrays[0], arrays[1][:, None])
    assert_allclose(omitting, jax.jit(_plain.crps)(moved, *arrays[1:])[0], rtol=1e-5)
    assert_allclose(masses, jax.jit(_plain.tail_masses)(*weighted), rtol=1e-5)


def test_pair_kernels_equal_the_plain_forms(tmp_path):
    far_apart = pair_arrays(6, 3)
    for points in far_apart[:2]:
        points += np.float32([101325, 288, 0])
    cases = [
        ("variogram", far_apart, {"order": 0.5, "fair": False}),
        ("variogram", far_apart, {"order": 1.3, "fair": True}),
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
