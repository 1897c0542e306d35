import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_entropies import BURG, EDGE, NAIVE_SHANNON, OUTCOMES, Own, P, Q

import elicit_jax as ej
from elicit_jax import entropies
from elicit_jax.entropies import Power, Pseudospherical, Separable


def brier(p, y):
    return jnp.sum(p**2) - 2 * p[y]


def double_where(p, y):
    return jnp.where(p[y] > 0, -jnp.log(jnp.where(p[y] > 0, p[y], 1)), 1.0)


def smoothed(p, y):
    return -0.99 * jnp.log(p[y]) - 0.01 * jnp.mean(jnp.log(p))


def slight_focal(p, y):
    return -((1 - p[y]) ** 0.001) * jnp.log(p[y])


IMPROPER = {
    "linear": (lambda p, y: -p[y], 2),
    "focal": (lambda p, y: -((1 - p[y]) ** 2) * jnp.log(p[y]), 10),
    "slight focal": (slight_focal, 100),
    "smoothed": (smoothed, 2),
    "smoothed, many": (smoothed, 30),
    "double where": (double_where, 3),
    "clipped": (lambda p, y: -jnp.log(jnp.maximum(p[y], 1e-7)), 5),
    "tiny and tilted": (lambda p, y: 1e-20 * (brier(p, y) + 1e-5 * p[0]), 3),
    "offset": (lambda p, y: 1e6 + brier(p, y) - 0.01 * p[y], 3),
    "dent": (lambda p, y: brier(p, y) - 1e-3 * jnp.exp(-(((p[0] - 0.37) / 0.01) ** 2)), 20),
    "hidden": (lambda p, y: brier(p, y) - 0.01 * jax.lax.stop_gradient(p[y]), 3),
}


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("loss", "n"), IMPROPER.values(), ids=list(IMPROPER))
def test_an_improper_loss_has_a_witness(loss, n):
    found = ej.audit(loss, n)
    assert not any([found.proper, found.strict, found.order_sensitive])
    truth, forecast, gain = found.witness
    for p in (truth, forecast):
        assert p.min() >= 0
        assert p.sum() == 1
    table = jax.jit(jax.vmap(jax.vmap(loss, (None, 0)), (0, None)))
    own, other = np.array(table(np.array([truth, forecast]), np.flatnonzero(truth)))
    assert 0 < gain < np.inf
    assert_allclose(truth[truth > 0] @ (own - other), gain, rtol=1e-2)
    assert "Not proper" in str(found)


def test_the_witness_is_near_the_worst_case():
    # Under the linear score the gain is max(q) - q·q: 0.125 at Q, and at most 1/6.
    assert 0.16 < ej.audit(lambda p, y: -p[y], 3).witness.gain <= 1 / 6
    assert not jax.config.jax_enable_x64


def test_one_concave_direction_among_many():
    assert not ej.audit(Own(lambda p: p @ p - 0.501 * (p[3] - p[17]) ** 2), 30).proper


def merged(p):
    return NAIVE_SHANNON(jnp.append(p[2:], p[0] + p[1]))


@pytest.mark.parametrize(
    ("entropy", "n"),
    [
        (Own(jnp.max), 2),
        (Own(jnp.max), 20),
        (Own(merged), 6),
        (Separable(lambda p: jnp.where(p < 0.3, p * p, 0.6 * p - 0.09)), 10),
    ],
)
def test_proper_but_not_strict(entropy, n):
    found = ej.audit(entropy, n)
    assert found.proper
    assert found.order_sensitive
    assert not found.strict
    assert found.witness is None
    truth, forecast, _ = found.tie
    assert np.abs(truth - forecast).max() > 1e-3
    assert abs(entropy.divergence(forecast, truth)) < 1e-14


STRICT = {
    "log": (ej.log_score, 30),
    "brier": (ej.brier_score, 2),
    "rps": (ej.rps, 12),
    "method": (entropies.Spherical().score, 3),
    "power 1.01": (Power(1.01), 3),
    "power 50": (functools.partial(ej.power_score, gamma=50), 20),
    "power 300": (Power(300), 20),
    "pseudospherical 3": (Pseudospherical(3), 3),
    "pseudospherical 50": (Pseudospherical(50), 10),
    "tweedie": (entropies.Tweedie(3), 3),
    "burg": (BURG, 3),
    "both ends": (Separable(lambda p: -jnp.log(p) - jnp.log(1 - p)), 2),
    "huge": (lambda p, y: 1e30 * brier(p, y), 3),
    "float32 inside": (lambda p, y: 0.1 * brier(p.astype(jnp.float32), y).astype(float), 3),
    "float32 result": (lambda p, y: (10 + brier(p, y)).astype(jnp.float32), 3),
}


@pytest.mark.parametrize(("loss", "n"), STRICT.values(), ids=list(STRICT))
def test_no_false_alarm(loss, n):
    found = ej.audit(loss, n)
    assert found.strict, str(found)


def test_an_impossible_outcome_may_cost_more():
    def charging(cost):
        return lambda p, y: brier(p, y) + jnp.where(p[y] == 0, cost, 0)

    assert ej.audit(charging(2.0), 3).strict
    assert not ej.audit(charging(-0.01), 3).proper


def test_the_recovered_entropy_gives_back_the_loss():
    found = ej.audit(lambda p, y: -jax.nn.one_hot(y, 3) @ jnp.log(p), 3)
    assert found.strict
    assert "NaN for some forecasts" in " ".join(str(found).split())
    assert_allclose(found.entropy.score(ej.Categorical(P), OUTCOMES), -np.log(P))
    assert_allclose(found.entropy.divergence(P, Q), 0.239278, atol=1e-6)
    entropy = ej.audit(ej.brier_score, 3).entropy
    assert_allclose(entropy.score(ej.Categorical(EDGE), OUTCOMES), [0.5, 0.5, 1.5])


def test_a_loss_in_numpy():
    found = ej.audit(lambda p, y: -np.sqrt(p[y]), 2)
    assert not found.proper
    assert found.entropy is None


@pytest.mark.parametrize(
    ("loss", "n", "words"),
    [
        (brier, 1, "2 to 200 outcomes"),
        (lambda p, y: p, 3, r"one number, got shape \(3,\)"),
        (lambda p, y: jnp.log(p[y] - 0.5), 3, "not finite inside the simplex"),
        (lambda p, y: np.log(p[y]), 50, "cannot trace"),
        (lambda p, y: p[4] * y, 3, "IndexError"),
        (ej.crps, 3, "does not apply to `Categorical`"),
    ],
)
def test_misuse_is_named(loss, n, words):
    with pytest.raises(entropies.LossError, match=words):
        ej.audit(loss, n)
