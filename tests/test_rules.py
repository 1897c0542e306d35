"""The rules for every score, checked for every pair of score and forecast."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal
from pairs import KINDS, PAIRS, PROPERTY_PAIRS, SCORES

import elicit_jax as ej

every_pair = pytest.mark.parametrize("pair", PAIRS + PROPERTY_PAIRS)
CLOSE = {"rtol": 2e-5, "atol": 2e-6}
COLLECTIVES = re.compile("all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter")


def with_gradient(pair):
    @jax.jit
    def both(data, **options):
        value, pull_back = jax.vjp(lambda data: pair(data, **options), data)
        return value, pull_back(jnp.ones_like(value))[0]

    return both


def spoiled(data, name, value, case=2):
    copy = {key: array.copy() for key, array in data.items()}
    copy[name][case] = value
    return copy


def others(array, case=2):
    return np.delete(np.asarray(array), case, axis=0)


def test_every_public_score_is_paired():
    public = {name for name in dir(ej.scores) if name.islower() and not name.startswith("_")}
    assert public <= set(SCORES)


@pytest.mark.parametrize("pair", PAIRS)
def test_wrong_calls_show_the_right_one(pair):
    forecast, outcome = pair.split(pair.draw())
    takes_quantiles = (
        pair.kind is KINDS["quantiles"] or getattr(pair.score, "func", pair.score) is ej.crps
    )
    foreign = ej.Bernoulli(0.5) if takes_quantiles else ej.Quantiles([0], [0.5])
    shown = forecast.shown_as or type(forecast).__name__
    for arguments in [(outcome, forecast), (outcome, outcome), (foreign, outcome)]:
        with pytest.raises(TypeError, match=rf"Call .*\(ej\.{shown}\("):
            pair.score(*arguments)


@every_pair
def test_batch_axes_broadcast(pair):
    data = pair.draw((2, 4))
    for name in ["outcome", "forecast"]:
        for index in [(0, 0), (slice(None), slice(1)), 0]:
            part = {
                k: a[index] if (k == "outcome") == (name == "outcome") else a
                for k, a in data.items()
            }
            full = {k: np.broadcast_to(a, data[k].shape) for k, a in part.items()}
            want = pair(full)
            assert want.shape[:2] == (2, 4)
            assert_allclose(pair(part), want, **CLOSE)
            if index == 0:
                assert_allclose(pair(jax.device_put(part)), want, **CLOSE)

    data = pair.draw()
    with pytest.raises(ValueError, match=r"\(8, 8\)"):
        pair({**data, "outcome": data["outcome"][:, None]})
    with pytest.raises(ValueError, match=r"\(8, 8\)"):
        pair(data, where=np.ones((8, 1), bool))
    assert pair(pair.draw((0,))).shape[0] == 0


@every_pair
def test_precision_and_kind_of_result(pair):
    data = pair.draw(dtype=np.float64)
    exact = pair(data)
    assert type(exact) is np.ndarray
    assert exact.dtype == np.float64
    assert exact.flags.writeable
    assert not jax.config.jax_enable_x64
    with jax.enable_x64(True):
        assert_allclose(exact, np.asarray(pair(jax.device_put(data))), rtol=1e-12, atol=1e-14)

    single = pair(pair.draw())
    assert type(single) is np.ndarray
    assert single.dtype == np.float32
    assert_allclose(single, exact, **CLOSE)

    half = {name: jnp.asarray(array, jnp.bfloat16) for name, array in data.items()}
    for result in [pair({**data, "outcome": jnp.asarray(data["outcome"])}), pair(half)]:
        assert isinstance(result, jax.Array)
        assert result.dtype == jnp.float32
        assert_allclose(result, exact, rtol=0.1, atol=0.05)


@every_pair
@pytest.mark.usefixtures("x64")
def test_transforms(pair):
    data = pair.draw((4,), np.float64)
    assert_allclose(jax.vmap(pair.score)(*pair.split(data)), pair(data), rtol=1e-12, atol=1e-14)

    rng = np.random.default_rng(1)
    direction = {name: rng.normal(size=array.shape) for name, array in data.items()}
    if pair.kind.classes:
        direction["outcome"] *= 0
    if "probs" in direction:
        direction["probs"] -= direction["probs"].mean(-1, keepdims=True)
    if "covariance" in direction:
        direction["covariance"] += direction["covariance"].mT

    def along(t):
        return pair({name: data[name] + t * direction[name] for name in data}).sum()

    @jax.jit
    def derivatives(t):
        slope = jax.grad(along)
        return jax.jvp(along, (t,), (1.0,))[1], slope(t), jax.hessian(along)(t), jax.grad(slope)(t)

    h = 1e-6
    forward, reverse, curvature, twice_reverse = derivatives(0.0)
    mapped = jax.grad(lambda data: jax.vmap(pair)(data).sum())(data)
    by_vmap = sum(jnp.sum(mapped[name] * direction[name]) for name in data)
    assert_allclose(
        [forward, reverse, by_vmap], (along(h) - along(-h)) / (2 * h), rtol=1e-6, atol=1e-8
    )
    difference = (derivatives(h)[1] - derivatives(-h)[1]) / (2 * h)
    assert_allclose([curvature, twice_reverse], difference, rtol=1e-6, atol=1e-8)


@every_pair
def test_bad_cases_stay_apart(pair):
    data, both = pair.draw(), with_gradient(pair)
    everywhere, keep = np.ones(8, bool), np.arange(8) != 2
    clean, clean_gradient = both(data, where=everywhere)
    assert_allclose(pair(data), clean, **CLOSE)
    for name, value in [*((name, np.nan) for name in data), *pair.kind.invalid.items()]:
        bad = spoiled(data, name, value)
        if np.isnan(value):
            assert np.isnan(pair(bad)[2]).all()
        else:
            with pytest.raises(ValueError, match=rf"`{name}` must .* at index \(?2\b"):
                pair(bad)
        assert_allclose(pair(bad, where=keep), (clean.T * keep).T, **CLOSE)

        for where, left in [(everywhere, np.nan), (keep, 0.0)]:
            got, gradient = both(bad, where=where)
            assert_array_equal(got[2], left)
            assert_array_equal(others(got), others(clean))
            for key in data:
                assert_array_equal(gradient[key][2], left)
                assert_array_equal(others(gradient[key]), others(clean_gradient[key]))


@every_pair
def test_one_missing_entry_reaches_its_case(pair):
    data = pair.draw()
    for name in [name for name in data if data[name].ndim >= 2]:
        for entry in [1, -1]:
            missing = np.isnan(pair(spoiled(data, name, np.nan, (2, entry, 0)[: data[name].ndim])))
            assert_array_equal(missing.reshape(8, -1).any(-1), np.arange(8) == 2)


@every_pair
def test_sharded_batches_stay_sharded(pair):
    data, keep = pair.draw(), np.arange(8) != 2
    want = with_gradient(pair)(data, where=keep)
    for axis_type in [AxisType.Auto, AxisType.Explicit]:
        mesh = jax.make_mesh((4,), ("cases",), (axis_type,), devices=jax.devices("cpu"))
        sharding = NamedSharding(mesh, PartitionSpec("cases"))
        sharded, sharded_keep = jax.device_put((data, keep), sharding)
        with jax.set_mesh(mesh):
            compiled = with_gradient(pair).lower(sharded, where=sharded_keep).compile()
            got = compiled(sharded, where=sharded_keep)
        assert not COLLECTIVES.search(compiled.as_text())
        assert got[0].sharding.is_equivalent_to(sharding, got[0].ndim)
        jax.tree.map(lambda a, b: assert_allclose(a, b, **CLOSE), got, want)

    # Under Explicit axes, each other way of calling traces with other types.
    one = {name: array[0] for name, array in data.items()}
    with jax.set_mesh(mesh):
        mapped = jax.vmap(pair.score)(*pair.split(sharded))
        shared = pair({**one, "outcome": sharded["outcome"]})
        gradient = jax.jit(jax.grad(lambda data: jax.vmap(pair)(data).sum()))
        assert not COLLECTIVES.search(gradient.lower(sharded).compile().as_text())
    for value in [mapped, pair(sharded)]:
        assert value.sharding.is_equivalent_to(sharding, value.ndim)
        assert_allclose(value, pair(data), **CLOSE)
    assert_allclose(shared, pair({**one, "outcome": data["outcome"]}), **CLOSE)


@every_pair
def test_a_training_step_inside_shard_map(pair):
    data, cases = pair.draw(), PartitionSpec("cases")
    mesh = jax.make_mesh((4,), ("cases",), (AxisType.Auto,), devices=jax.devices("cpu"))
    split = jax.shard_map(lambda data: pair(data), mesh=mesh, in_specs=cases, out_specs=cases)
    got, want = with_gradient(split)(data), with_gradient(pair)(data)
    jax.tree.map(lambda a, b: assert_allclose(a, b, **CLOSE), got, want)


@pytest.mark.parametrize(
    "score",
    [
        lambda x: ej.crps(ej.Ensemble(x, axis=0), 0.5),
        lambda x: ej.log_score(ej.Categorical(logits=x.T), 5),
        lambda x: ej.energy_score(ej.VectorEnsemble(x), np.zeros(3, "f")),
    ],
    ids=["members", "classes", "vectors"],
)
def test_a_case_may_lie_on_several_devices(score):
    x, both = np.random.default_rng(0).normal(size=(8, 3)).astype("f"), with_gradient(score)
    want = both(x)
    with jax.set_mesh(jax.make_mesh((4,), ("m",), devices=jax.devices("cpu"))):
        got = both(jax.device_put(x, PartitionSpec("m")))
    jax.tree.map(lambda a, b: assert_allclose(a, b, **CLOSE), got, jax.device_get(want))


@every_pair
def test_long_odd_batches_agree_with_short_ones(pair):
    """Long batches take other code in XLA, in the kernels and on the host."""
    n, cases = 2**15 + 3, np.array([0, 1, 2, 3, -4, -3, -2, -1])
    data = pair.draw((n,))
    first = next(iter(data))
    data[first][1] = data["outcome"][-1] = np.nan
    data[first].reshape(n, -1)[2, -1] = np.nan
    want = pair({name: array[cases] for name, array in data.items()})
    assert_allclose(pair(data)[cases], want, **CLOSE)
    assert_allclose(np.asarray(pair(jax.device_put(data)))[cases], want, **CLOSE)
