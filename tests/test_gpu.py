"""What only a device can show: that the kernels launch there, and give the definitions' values."""

import subprocess
import sys
import textwrap

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elicit_jax as ej

pytestmark = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs an NVIDIA GPU")


def on_gpu(score, *arrays):
    """The scores and their gradients, by way of Triton."""

    def both(*arrays):
        value, pull_back = jax.vjp(score, *arrays)
        return value, *pull_back(jnp.ones_like(value))

    programs = [jax.jit(function).lower(*arrays) for function in (score, both)]
    assert all("triton" in program.as_text() for program in programs)
    alone, (value, *gradients) = (jax.device_get(p.compile()(*arrays)) for p in programs)
    assert_allclose(alone, value, rtol=1e-5)
    return value, *gradients


def crps_by_definition(x, y, w):
    """With its gradient in the members."""
    x, y, w = (np.asarray(a, float) for a in (x, y, w))
    w, errors, gaps = w / w.sum(-1, keepdims=True), x - y[:, None], x[:, :, None] - x[:, None]
    spread, pull = (np.einsum("nij,nj->ni", own(gaps), w) for own in (np.abs, np.sign))
    return (w * (np.abs(errors) - spread / 2)).sum(-1), w * (np.sign(errors) - pull)


def draw(m, dtype="f"):
    """Half of the cases have ties. The last program is not full."""
    rng, n = np.random.default_rng(m), min(133, 2 + 10**7 // m**2)
    members, outcome = rng.normal(size=(n, m)), rng.normal(size=n)
    members[: n // 2], outcome[: n // 2] = members[: n // 2].round(1), outcome[: n // 2].round(1)
    return [a.astype(dtype) for a in (members, outcome, rng.exponential(size=(n, m)))]


def crps(members, outcome, weights=None, **options):
    return ej.crps(ej.Ensemble(members, weights), outcome, **options)


@pytest.mark.parametrize(
    ("m", "dtype", "rtol"),
    [*((m, "f", 1e-5) for m in (33, 64, 65, 200, 1000, 4097)), (51, "d", 1e-12), (600, "d", 1e-12)],
)
def test_crps_equals_its_definition(m, dtype, rtol):
    members, outcome, _ = draw(m, dtype)
    with jax.enable_x64(dtype == "d"):
        value, gradient, _ = on_gpu(crps, members, outcome)
    want, want_gradient = crps_by_definition(members, outcome, np.ones_like(members))
    assert_allclose(value, want, rtol)
    assert_allclose(gradient, want_gradient, atol=rtol / m)


@pytest.mark.parametrize("m", [33, 100, 1000])
def test_weighted_crps_equals_its_definition(m):
    arrays = draw(m)
    value, gradient, *_ = on_gpu(crps, *arrays)
    want, want_gradient = crps_by_definition(*arrays)
    assert_allclose(value, want, 1e-5)
    assert_allclose(gradient, want_gradient, atol=1e-5 / m)


def test_missing_and_infinite_members():
    members, outcome, _ = draw(51)
    members[0, 7], members[1, 9], members[2, :2], outcome[3] = np.nan, np.inf, -np.inf, np.nan
    assert_array_equal(on_gpu(crps, members, outcome)[0][:4], [np.nan, np.inf, np.inf, np.nan])
    omitted = on_gpu(lambda *a: crps(*a, nan_policy="omit"), members, outcome)[0]
    want = crps_by_definition(np.delete(members[:1], 7, 1), outcome[:1], np.ones((1, 50)))[0]
    assert_allclose(omitted[:4], [*want, np.inf, np.inf, np.nan], 1e-5)


@pytest.mark.parametrize(("m", "d"), [(2, 2), (50, 8), (70, 16)])
@pytest.mark.parametrize("estimator", ["ecdf", "fair"])
@pytest.mark.parametrize("score", [ej.energy_score, ej.kernel_score, ej.variogram_score])
def test_sums_over_pairs_equal_the_cpus_in_float64(score, estimator, m, d):
    def of_arrays(members, outcome):
        return score(ej.VectorEnsemble(members), outcome, estimator=estimator)

    rng = np.random.default_rng(m)
    arrays = [rng.normal(size=shape).astype("f") for shape in [(9, m, d), (9, d)]]
    got = on_gpu(of_arrays, *arrays)
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        value, pull_back = jax.vjp(of_arrays, *(jnp.asarray(a, float) for a in arrays))
        want = jax.device_get([value, *pull_back(jnp.ones_like(value))])
    for own, right in zip(got, want, strict=True):
        assert_allclose(own, right, rtol=1e-4, atol=1e-5 * np.abs(right).max())


def test_the_variogram_of_pressure_beside_temperature():
    members = (np.random.default_rng(0).normal(size=(50, 20, 2)) + np.array([101325, 288])).astype(
        "f"
    )
    outcome = members[:, 0] + np.float32(0.5)
    x, y = (np.sqrt(np.abs(np.diff(a.astype(float))))[..., 0] for a in (members, outcome))
    value, *_ = on_gpu(lambda x, y: ej.variogram_score(ej.VectorEnsemble(x), y), members, outcome)
    assert_allclose(value, 2 * (x.mean(-1) - y) ** 2, 1e-3)


def test_more_than_two_billion_members():
    if jax.devices()[0].memory_stats()["bytes_limit"] < 30e9:
        pytest.skip("needs a GPU with 40 GB")
    n, row = 2**31 // 100 + 1000, np.arange(100, dtype="f")
    outcome = jnp.arange(n) % 7
    scores = jax.jit(lambda y: crps(row + y[:, None], 2 * y))(outcome)
    want = crps_by_definition(np.tile(row, (7, 1)), np.arange(7), np.ones((7, 100)))[0]
    assert_allclose(scores[-50:], want[np.asarray(outcome[-50:])], 1e-5)


def python(code):
    start = "import jax, jax.numpy as jnp, numpy as np, elicit_jax as ej\n"
    command = [sys.executable, "-c", start + textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr[-3000:]


def test_numpy_data_stays_on_the_host():
    python("""
        x, y = np.random.default_rng(0).normal(size=(2, 100_000, 5))
        ej.crps(ej.Normal(x, 1.0), y), ej.energy_score(ej.VectorEnsemble(x[..., None]), y[:, :1])
        want = ej.evaluate(ej.crps, ej.Ensemble(x), y[:, 0], mean=True)
        gpu = jax.devices()[0]
        assert gpu.memory_stats()["peak_bytes_in_use"] == 0
        got = ej.evaluate(ej.crps, ej.Ensemble(x), y[:, 0], mean=True, devices=[gpu])
        assert gpu.memory_stats()["peak_bytes_in_use"] > 0
        np.testing.assert_allclose(got, want, 1e-12)
    """)


def test_auto_axes_get_the_kernels():
    """JAX can pretend that this GPU is the first of four."""
    python("""
        import re
        jax.config.update("jax_mock_gpu_topology", "1x4x1")
        jax.config.update("jax_cuda_visible_devices", "0")
        mesh = jax.sharding.Mesh(jax.devices(), "cases")
        sharding = jax.NamedSharding(mesh, jax.P("cases"))
        for shape, score in [
            ((64, 50), lambda x: ej.crps(ej.Ensemble(x), x[:, 0] + 1)),
            ((64, 9, 3), lambda x: ej.kernel_score(ej.VectorEnsemble(x), x[:, 0] + 1)),
        ]:
            x = np.random.default_rng(0).normal(size=shape).astype("f")
            sharded = jax.make_array_from_callback(shape, sharding, x.__getitem__)
            gradient = jax.jit(jax.grad(lambda x: score(x).sum()))
            text = gradient.lower(sharded).compile().as_text()
            assert "triton" in text and not re.search("all-gather|all-to-all|all-reduce", text)
            own = gradient(sharded).addressable_data(0)
            np.testing.assert_allclose(own, gradient(x[:16]), atol=1e-6)
    """)
