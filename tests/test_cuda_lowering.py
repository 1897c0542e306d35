"""Programs for an NVIDIA GPU, made without one: through jax-triton and JAX's CUDA plugin."""

import importlib.util
import os
import re
import sys
import threading

import jax
import numpy as np
import pytest
from jax._src.lib import gpu_triton
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose
from scipy import stats
from test_rules import COLLECTIVES, every_pair, with_gradient

import elicit_jax as ej
from elicit_jax.kernels import _crps, _placement, _plain, _row_kernel, _triton

triton = pytest.importorskip("triton", reason="Triton is built for Linux only")


def crps(x):
    return ej.crps(ej.Ensemble(x), x[..., 0] + 1)


def weighted_crps(x):
    return ej.crps(ej.Ensemble(x, x * x), x[..., 0])


def of_vectors(score, **options):
    return lambda x: score(ej.VectorEnsemble(x), x[..., 0, :] + 1, **options)


def gradient(score):
    return jax.grad(lambda x: score(x).sum())


def lowered(score, shape, dtype="f"):
    traced = jax.jit(lambda x: score(x)).trace(jax.ShapeDtypeStruct(shape, dtype))
    return traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.fixture(autouse=True)
def _no_trial_yet(monkeypatch):
    monkeypatch.setattr(_triton, "_has_failed", threading.Event())
    _triton.proved_form.cache_clear()
    yield
    _triton.proved_form.cache_clear()


@pytest.fixture
def kernels(monkeypatch):
    """Trusts every kernel, and lists the PTX of each that is compiled."""
    if not (importlib.util.find_spec("jax_cuda13_plugin") or os.environ.get("CI")):
        pytest.skip("needs JAX's CUDA plugin, which `.ci/run` installs")
    from triton.backends.nvidia.compiler import CUDABackend

    compiled, make_ptx = [], CUDABackend.make_ptx

    def assemble(backend, module, metadata, options, capability):
        compiled.append(make_ptx(backend, module, metadata, options, capability))
        cubin = backend.make_cubin(compiled[-1], metadata, options, capability)
        assert cubin.startswith(b"\x7fELF")
        return compiled[-1]

    monkeypatch.setattr(CUDABackend, "make_ptx", assemble)
    monkeypatch.setattr(gpu_triton, "get_compute_capability", lambda device: 90)
    monkeypatch.setattr(_triton, "proved_form", lambda choose, _, target, *__: choose(target))
    yield compiled
    monkeypatch.undo()


@every_pair
def test_every_score_lowers_with_products_in_full_precision(pair, kernels):
    """By default a GPU would round their factors to 10 bits."""
    data, where = pair.draw(), np.ones(8, bool)
    for traced in [
        jax.jit(lambda own: pair(own)).trace(data),
        with_gradient(pair).trace(data, where=where),
    ]:
        products = re.findall(
            r"dot_general.*", traced.lower(lowering_platforms=("cuda",)).as_text()
        )
        assert all("HIGHEST, HIGHEST" in product for product in products)


@pytest.mark.parametrize(
    ("score", "shape", "dtype"),
    [
        (crps, (2**26 + 1, 50), "f"),
        (crps, (3, 5, 1000), "f"),
        (crps, (8, 100), "d"),
        (weighted_crps, (8, 50), "f"),
        (of_vectors(ej.energy_score), (8, 50, 8), "f"),
        (of_vectors(ej.kernel_score), (8, 3, 1), "f"),
        (of_vectors(ej.variogram_score), (8, 50, 32), "f"),
        (of_vectors(ej.variogram_score, order=1.3, estimator="fair"), (8, 12, 1776), "f"),
    ],
)
def test_kernels_assemble_for_sm_90(score, shape, dtype, kernels):
    with jax.enable_x64(dtype == "d"):
        assert all("triton" in lowered(own, shape, dtype) for own in (score, gradient(score)))


def test_a_new_batch_length_compiles_no_kernel(kernels):
    for n in (1, 16, 333):
        assert "triton" in lowered(gradient(crps), (n, 300 + n // 2))
    assert len(kernels) == 1


def test_the_switch_turns_triton_off(kernels, monkeypatch):
    monkeypatch.setenv("ELICIT_JAX_XLA_ONLY", "1")
    assert "triton" not in lowered(crps, (7, 41))


def _raising(*arrays):
    raise TypeError("an unexpected keyword")


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        (None, r"jax_triton.*`cuda` extra"),
        (_raising, "TypeError: an unexpected keyword"),
        (lambda *arrays: [1.01 * _plain.crps(*arrays)[0]], "were off by"),
        (lambda *arrays: [_plain.crps(*arrays)[0].at[-1].set(np.nan)], "were off by nan"),
    ],
    ids=["missing", "raises", "wrong", "nan"],
)
def test_a_failed_trial_warns_once_and_takes_the_plain_form(form, cause, monkeypatch):
    monkeypatch.setattr(_triton, "_first_gpu", lambda: jax.devices("cpu")[0])
    monkeypatch.setitem(sys.modules, "jax_triton", None)
    if form:
        monkeypatch.setattr(_crps._value_kernel, "_triton", lambda target: form)
    with pytest.warns(RuntimeWarning, match=cause) as warned:
        programs = [lowered(crps, (9, m)) for m in (42, 43)]
    assert len(warned) == 1
    assert all("stablehlo.sort" in text and "triton" not in text for text in programs)


def test_a_form_that_passes_its_trial_is_used(monkeypatch):
    def marked(*arrays):
        return jax.lax.optimization_barrier(_plain.crps(*arrays))

    monkeypatch.setattr(_triton, "_first_gpu", lambda: jax.devices("cpu")[0])
    monkeypatch.setattr(_crps._value_kernel, "_triton", lambda target: marked)
    assert "optimization_barrier" in lowered(crps, (9, 44))


@pytest.mark.parametrize(
    ("score", "shape", "spec", "on_one_device"),
    [
        (crps, (64, 45), ("a",), (32, 45)),
        (crps, (3, 64, 45), (None, ("b", "a")), (3, 16, 45)),
        (of_vectors(ej.kernel_score), (64, 9, 3), ("b",), (32, 9, 3)),
    ],
)
def test_under_auto_axes_a_kernel_gets_one_devices_cases(
    score, shape, spec, on_one_device, monkeypatch
):
    seen = []

    def stand_in(kernel, context, target, static):
        def form(*arrays, **static):
            seen.append(arrays[0].shape)
            return kernel._plain(*arrays, **static)

        return form if kernel._triton and not target.local else None

    monkeypatch.setattr(_row_kernel.RowKernel, "_triton_form", stand_in)
    mesh = Mesh(np.reshape(jax.devices("cpu"), (2, 2)), ("a", "b"))
    members = np.random.default_rng(0).normal(size=shape).astype("f")
    sharded = jax.device_put(members, NamedSharding(mesh, PartitionSpec(*spec)))
    program = jax.jit(gradient(score)).lower(sharded).compile()
    assert seen[-1] == on_one_device
    assert not COLLECTIVES.search(program.as_text())
    assert_allclose(program(sharded), gradient(score)(members), atol=1e-6)


def test_sums_over_counts_are_tested_only_now_and_then(monkeypatch):
    monkeypatch.setattr(_placement, "is_likely_for_cpu", lambda: False)
    monkeypatch.setenv(_placement.SWITCH, "1")
    law, counts = stats.hypergeom(700, 300, 200), np.arange(201)
    outcome = np.array([60.0, 85.0, 99.0])
    expected = ((law.cdf(counts) - (counts >= outcome[:, None])) ** 2).sum(1)

    def score(y):
        return ej.crps(ej.Hypergeometric(300.0, 400.0, 200.0), y)

    jax.clear_caches()
    with jax.enable_x64(True):
        assert "dense<32>" in lowered(score, (3,), "d")
        assert_allclose(jax.jit(score)(outcome), expected, rtol=1e-11)
    jax.clear_caches()
