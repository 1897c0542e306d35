"""The ensemble CRPS against its definition, at sizes that reach each kernel."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import elicit_jax as ej

ESTIMATORS = {"ecdf": 0.0, "fair": 1.0, 0.9: 0.9}


def definition(members, outcome, weights, fairness):
    """The double sum, with sign(0) = 0. NaN members are left out."""
    missing = jnp.isnan(members)
    members, weights = jnp.where(missing, 0, members), jnp.where(missing, 0, weights)
    weights = weights / weights.sum(-1, keepdims=True)

    def size(gap):
        return jnp.sign(gap) * gap

    pairs = weights[..., None] * weights[..., None, :]
    spread = jnp.sum(pairs * size(members[..., None] - members[..., None, :]), (-1, -2)) / 2
    factor = 1 - fairness + fairness / (1 - jnp.sum(weights**2, -1))
    return jnp.sum(weights * size(members - outcome[..., None]), -1) - factor * spread


def tied(rng, *shape):
    return np.round(rng.normal(size=shape) * 4) / 4


def value_and_gradients(function, *arguments):
    def both(*arguments):
        value, pull_back = jax.vjp(function, *arguments)
        return value, *pull_back(jnp.ones_like(value))

    return [np.asarray(result) for result in jax.jit(both)(*arguments)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("variant", ["plain", "omit", "weighted", "shared", "shared weighted"])
@pytest.mark.parametrize(
    ("m", "estimator"), [(4, "fair"), (11, "ecdf"), (33, 0.9), (65, "fair"), (130, "ecdf")]
)
def test_value_and_gradients_with_ties(m, estimator, variant, dtype):
    rng = np.random.default_rng(m)
    members = tied(rng, 3, 1 if "shared" in variant else 19, m)
    outcome, weights = tied(rng, 3, 19), np.ones_like(members)
    if "weighted" in variant:
        weights = rng.integers(1, 5, members.shape) / 4
        weights[..., 0] = 0
    if variant in ("omit", "shared weighted"):
        members[..., 1] = members[0, :, 0] = np.nan
    options = {
        "estimator": estimator,
        "nan_policy": "omit" if np.isnan(members).any() else "propagate",
    }

    def ours(members, outcome, weights):
        forecast = ej.Ensemble(members, weights if "weighted" in variant else None)
        return ej.crps(forecast, outcome, **options)

    with jax.enable_x64(True):
        want = value_and_gradients(
            lambda *a: definition(*a, ESTIMATORS[estimator]), members, outcome, weights
        )
    arrays = [a.astype(dtype) for a in (members, outcome, weights)]
    with jax.enable_x64(dtype is np.float64):
        got = value_and_gradients(ours, *arrays)
    tolerance = 100 * np.finfo(dtype).eps
    for result, expected in zip(got[: 3 + ("weighted" in variant)], want, strict=False):
        assert_allclose(result, expected, rtol=tolerance, atol=tolerance)
    assert_allclose(ours(*arrays), want[0], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("m", [1, 3, 70])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.usefixtures("x64")
def test_equals_the_score_of_the_kernel_entropy(m, weighted):
    rng = np.random.default_rng(m)
    forecast = ej.Ensemble(tied(rng, 6, m), rng.uniform(size=(6, m)) if weighted else None)
    outcome = tied(rng, 6)
    tuned, derived = (
        jax.vmap(jax.value_and_grad(score, (0, 1)))(forecast, outcome)
        for score in (ej.crps, ej.entropies.Kernel().score)
    )
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-12), tuned, derived)


@given(
    members=st.lists(st.floats(-1e3, 1e3), min_size=6, max_size=6).map(np.array),
    outcome=st.floats(-1e3, 1e3),
    scale=st.sampled_from([-4.0, 0.5]),
    order=st.permutations(range(6)),
)
def test_laws(members, outcome, scale, order):
    score = ej.crps(ej.Ensemble(members), outcome)
    assert 0 <= ej.crps(ej.Ensemble(members), outcome, estimator="fair") <= score * (1 + 1e-12)
    assert ej.crps(ej.Ensemble(members[order]), outcome) == score
    moved = ej.crps(ej.Ensemble(scale * members + 7), scale * outcome + 7)
    assert_allclose(moved, abs(scale) * score, atol=1e-9)
    assert_allclose(ej.crps(ej.Ensemble(members.repeat(2)), outcome), score, atol=1e-9)


@pytest.mark.parametrize("m", [5, 70])
def test_members_are_ranked_before_the_outcome_rounds_them_together(m):
    members = jnp.linspace(0, 1e-3, m)
    gradient = jax.grad(lambda x: ej.crps(ej.Ensemble(x), 1e6))(members)
    assert_allclose(gradient, -(2 * np.arange(m) + 1) / m**2, rtol=1e-6)


@pytest.mark.parametrize("m", [4, 70])
@pytest.mark.parametrize("estimator", ["ecdf", "fair"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("place", [np.asarray, jnp.asarray])
@pytest.mark.optimised
def test_infinite_and_missing_members(m, estimator, weighted, place):
    members = np.tile(np.arange(m, dtype=np.float32), (7, 1))
    members[0, 0], members[1, 0], members[2, :2] = np.inf, -np.inf, (np.inf, np.nan)
    members[3], members[4, 1:], members[5, 0], members[6, 0] = np.nan, np.nan, -np.nan, np.nan
    outcome = np.float32([1, 1, 1, 1, 1, np.nan, np.inf])
    forecast = ej.Ensemble(place(members), np.ones(m, np.float32) if weighted else None)
    assert_array_equal(ej.crps(forecast, outcome, estimator=estimator), [np.inf] * 2 + [np.nan] * 5)
    alone = np.nan if estimator == "fair" else 1
    assert_array_equal(
        ej.crps(forecast, outcome, estimator=estimator, nan_policy="omit"),
        [np.inf, np.inf, np.inf, np.nan, alone, np.nan, np.inf],
    )


def test_a_light_member_far_out_does_not_cancel():
    forecast = ej.Ensemble(np.float32([0, 1]), np.float32([1, 2**-20]))
    assert_allclose(ej.crps(forecast, 0), (1 / (2**20 + 1)) ** 2, rtol=1e-6)


@pytest.mark.parametrize("light", [1e-6, 1e-12])
def test_fair_scores_where_one_weight_is_nearly_all(light):
    forecast = ej.Ensemble(np.float32([1, 2, 3]), np.float32([1, light, light]))
    assert_allclose(ej.crps(forecast, 1.5, estimator="fair"), -0.25, rtol=1e-4)
    assert_allclose(ej.dawid_sebastiani_score(forecast, 1.5), 0.2 + np.log(1.25), rtol=1e-4)


def test_any_member_axis_without_a_copy():
    rng = np.random.default_rng(0)
    members, weights = rng.normal(size=(2, 4, 5, 3)), rng.uniform(size=(4, 5, 3))
    last = ej.Ensemble(np.moveaxis(members, 1, -1).copy(), np.moveaxis(weights, 0, -1))
    for place in (np.asarray, jnp.asarray):
        got = ej.crps(ej.Ensemble(place(members), weights, axis=1), 0.0)
        assert_allclose(got, ej.crps(last, 0.0), rtol=1e-5)
    assert np.shares_memory(ej.Ensemble(members, np.ones(4), axis=1).members, members)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "pwm"}, "`estimator` must be"),
        ({"estimator": 1.5}, "`estimator` must be"),
        ({"nan_policy": "drop"}, "`nan_policy` must be"),
        ({"estimator": "fair"}, "`weights` must be positive for two members"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ej.crps(ej.Ensemble([1.0, 2.0], [1, 0]), 0.0, **options)


@pytest.mark.parametrize("m", [3, 70])
@pytest.mark.parametrize("estimator", ["ecdf", "fair"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", ["f", "d"])
def test_a_member_on_an_infinite_outcome(m, estimator, weighted, dtype):
    members, outcome = np.ones((2, m), dtype), np.array([np.inf, -np.inf], dtype)
    members[:, 0] = outcome
    for place in (np.asarray, jax.numpy.asarray):
        forecast = ej.Ensemble(place(members), np.arange(1, m + 1) if weighted else None)
        assert_array_equal(ej.crps(forecast, outcome, estimator=estimator), [np.inf] * 2)
