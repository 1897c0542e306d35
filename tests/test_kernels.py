"""Each tuned form against the plain one, and which form a program gets."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec
from numpy.testing import assert_allclose
from pair_forms import assert_equals_plain, pair_arrays

import elicit_jax as ej
from elicit_jax.kernels import (
    _lane_pairs,
    _lane_rows,
    _numpy_sort,
    _pairs,
    _plain,
    _row_kernel,
    _unrolled,
    _weighted_crps,
)

pytestmark = pytest.mark.optimised


@pytest.fixture(autouse=True)
def on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def crps(members, outcome):
    return ej.crps(ej.Ensemble(members), outcome)


@pytest.mark.parametrize("m", range(1, 65))
def test_network_sorts(m):
    # By the zero-one principle, the first rows prove it for short networks.
    binary = np.array(list(itertools.product([0, 1], repeat=m))) if m <= 14 else np.empty((0, m))
    rows = np.concatenate([binary, np.random.default_rng(m).normal(size=(500, m))])
    wires = list(rows.T)
    for low, high in _unrolled.sorting_network(range(m)):
        wires[low], wires[high] = np.sort([wires[low], wires[high]], axis=0)
    assert np.array_equal(np.stack(wires, axis=1), np.sort(rows))


@pytest.mark.parametrize(("n", "m"), [(5, 1), (9, 12), (3000, 100)])
def test_tuned_forms_equal_the_plain_ones(n, m):
    rng = np.random.default_rng(0)
    members, outcome = (np.round(rng.normal(size=s), 1).astype("f") for s in [(n, m), n])
    base, step, weights = (rng.uniform(size=s).astype("f") / m for s in [n, n, (n, m)])
    row = (members, outcome, base, step)
    forms = [
        (_numpy_sort.crps, _plain.crps, row),
        (_numpy_sort.crps_and_slope, _plain.crps_and_slope, row),
        (_numpy_sort.tail_masses, _plain.tail_masses, (members, weights)),
        (_numpy_sort.weighted_crps, _weighted_crps._plain, (members, weights, outcome)),
    ]
    forms += [
        (_lane_rows.crps, _plain.crps, row),
        (_lane_rows.crps_and_slope, _plain.crps_and_slope, row),
        (_lane_rows.tail_masses, _plain.tail_masses, (members, weights)),
        (_lane_rows.weighted_crps, _weighted_crps._plain, (members, weights, outcome)),
    ]
    if m <= 64:
        forms += [
            (
                lambda *a: [*_unrolled.crps(*a), _unrolled.crps_slope(*a)],
                _plain.crps_and_slope,
                row,
            ),
            (_unrolled.tail_masses, _plain.tail_masses, (members, weights)),
        ]
    for tuned, plain, arrays in forms:
        for got, want in zip(jax.jit(tuned)(*arrays), jax.jit(plain)(*arrays), strict=True):
            assert_allclose(got, want, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "form", [_weighted_crps._plain, _lane_rows.weighted_crps, _numpy_sort.weighted_crps]
)
def test_weighted_forms_at_the_ends_of_the_range(form):
    inf, nan = np.inf, np.nan
    cases = [
        ([0, 1, inf], [1, 1, 0], 2, 1.25),
        ([0, 1, -inf], [1, 1, 1e-9], 2, inf),
        ([0, 1, 3], [1, 1, 0], inf, inf),
        ([0, 1, nan], [1, 1, 0], 2, nan),
        ([0, 1, 3], [1, 1, nan], 2, nan),
        ([0, 1, 3], [1e38, 1e38, 0], 2, 1.25),
        ([0, 1, 3], [1e-37, 1e-37, 0], 2, 1.25),
        ([0, 0, 1e12], [1, 1, 2e-6], 0, 1e12 * (1e-6 / (1 + 1e-6)) ** 2),
    ]
    *arrays, want = (np.float32(column) for column in zip(*cases, strict=True))
    assert_allclose(jax.jit(form)(*arrays)[0], want, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "platform", "arrays", "options"),
    [
        ("radial", "cpu", pair_arrays(50, 8, n=201), {}),
        ("radial", "cpu", pair_arrays(5, 37, shared=(37,)), {}),
        ("radial", "cuda", pair_arrays(4, 32), {}),
        ("variogram", "cpu", pair_arrays(32, 6, n=201), {"order": 1, "fair": False}),
        ("variogram", "cpu", pair_arrays(19, 5, shared=(5, 5)), {"order": 0.5, "fair": True}),
    ],
)
def test_tuned_sums_over_pairs_equal_the_plain_ones(name, platform, arrays, options):
    target = _row_kernel.Target(platform, arrays[0].shape[1:], np.float32, local=True)
    forms = (getattr(_pairs, f"_{name}_form")(target, own) for own in (False, True))
    results = (jax.jit(functools.partial(form, **options))(*arrays) for form in forms)
    assert_equals_plain(name, arrays, options, *results)


@pytest.mark.parametrize(
    ("name", "arrays", "options"),
    [
        ("radial", pair_arrays(50, 8), {}),
        ("radial", pair_arrays(2, 1, scale=1e-24), {}),
        ("radial", pair_arrays(5, 37, shared=(37,)), {}),
        ("variogram", pair_arrays(32, 6), {"order": 1, "fair": False}),
        ("variogram", pair_arrays(19, 5, shared=(5, 5)), {"order": 0.5, "fair": True}),
    ],
)
def test_sums_over_pairs_in_lanes_equal_the_plain_ones(name, arrays, options):
    def result(with_gradient):
        form = functools.partial(getattr(_lane_pairs, name), **options, with_gradient=with_gradient)
        return jax.jit(jax.vmap(lambda *own: form(*own, *arrays[4:])))(*arrays[:4])

    assert_equals_plain(name, arrays, options, result(False), result(True))


def lowered(m, platform):
    traced = jax.jit(crps).trace(jnp.zeros((8, m)), jnp.zeros(8))
    return traced.lower(lowering_platforms=(platform,)).as_text()


def test_choice_of_form(monkeypatch):
    monkeypatch.setenv("ELICIT_JAX_XLA_ONLY", "1")
    for m, platform, form in [
        (64, "cpu", "callback"),
        (32, "cuda", "stablehlo.minimum"),
        (33, "cuda", "stablehlo.sort"),
    ]:
        assert form in lowered(m, platform)


def test_callback_runs_per_shard():
    mesh = jax.make_mesh((4,), ("cases",), devices=jax.devices("cpu"))
    spec = PartitionSpec("cases")
    members = np.random.default_rng(0).normal(size=(8, 70)).astype("f")
    arrays = jax.device_put((members, members[:, 0]), NamedSharding(mesh, spec))
    with jax.set_mesh(mesh):
        for call in [jax.jit(crps), jax.jit(jax.shard_map(crps, in_specs=spec, out_specs=spec))]:
            assert "callback" in call.lower(*arrays).as_text()
            assert_allclose(call(*arrays), crps(members, members[:, 0]), rtol=1e-5)


def test_export_with_a_symbolic_batch():
    (n,) = jax.export.symbolic_shape("n")
    types = [jax.ShapeDtypeStruct(shape, np.float32) for shape in [(n, 70), (n,)]]
    exported = jax.export.export(jax.jit(crps), platforms=["cpu"])(*types)
    members = np.random.default_rng(0).normal(size=(5, 70)).astype("f")
    assert_allclose(exported.call(members, members[:, 0]), crps(members, members[:, 0]), rtol=1e-5)


def test_sums_over_pairs_export_with_a_symbolic_batch():
    def both(x, y):
        forecast = ej.VectorEnsemble(x)
        return ej.energy_score(forecast, y) + ej.variogram_score(forecast, y)

    (n,) = jax.export.symbolic_shape("n")
    types = [jax.ShapeDtypeStruct(shape, np.float32) for shape in [(n, 4, 3), (n, 3)]]
    exported = jax.export.export(jax.jit(both), platforms=["cpu"])(*types)
    arrays = pair_arrays(4, 3)[:2]
    assert_allclose(exported.call(*arrays), both(*arrays), rtol=1e-5)


def test_runs_without_jit():
    with jax.disable_jit():
        assert_allclose(crps(jnp.array([0.0, 1.0, 3.0]), 2.0), 2 / 3, rtol=1e-6)


def test_shared_weights_join_sharded_members():
    sharding = NamedSharding(
        jax.make_mesh((4,), ("cases",), devices=jax.devices("cpu")), PartitionSpec("cases")
    )
    members = jax.device_put(np.tile(np.float32([0, 1, 3]), (8, 1)), sharding)
    assert_allclose(ej.crps(ej.Ensemble(members, [0.2, 0.3, 0.5]), 2), 0.54, rtol=1e-6)
