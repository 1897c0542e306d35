"""The energy, variogram and kernel scores against their definitions."""

import functools
import itertools

import definitions
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elicit_jax as ej

SCORES = {
    "energy": (ej.energy_score, definitions.euclidean),
    "variogram": (ej.variogram_score, definitions.variogram()),
    "gaussian": (ej.kernel_score, definitions.gaussian()),
}


def laplace(a, b):
    return jnp.exp(-jnp.linalg.norm(a - b))


def hard_ensembles(m, d, scales):
    """float32 points `[case, m + 1, d]` from each family of faults. The last is the outcome."""
    base = np.random.default_rng(d).normal(size=(m + 1, d))

    def near(gap):
        return np.concatenate([base[:2], base[1] + gap * base[2:3], base[3:]])

    families = {
        "plain": base,
        **{f"offset {offset:g}": base + offset for offset in (280, -1e5)},
        **{f"two members {gap:g} apart": near(gap) for gap in (0.3, 1e-2, 1e-5)},
        "equal members": near(0),
        "member on the outcome": np.concatenate([base[:-1], base[2:3]]),
        "two clusters": base / 1000 + base[np.arange(m + 1) % 2],
        "far outcome": np.concatenate([near(1e-4)[:-1], base[-1:] * 1e5]),
        "far first member": np.concatenate([base[:1] * 1e4, base[1:]]),
        **{f"scale {scale:g}": base * scale for scale in scales},
    }
    return list(families), np.float32(list(families.values()))


@pytest.mark.optimised
@pytest.mark.parametrize(
    ("name", "d", "estimator"),
    [("energy", 3, 0), ("energy", 24, 1), ("variogram", 3, 0), ("gaussian", 3, 1)],
)
def test_float32_is_accurate_in_hard_cases(name, d, estimator):
    score, distance = SCORES[name]
    labels, points = hard_ensembles(5, d, [1e-12] if name == "gaussian" else [1e24, 1e-24, 1e-19])

    def of_one(members, outcome):
        return score(ej.VectorEnsemble(members), outcome, estimator=estimator)

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(of_one)))(points[:, :-1], points[:, -1])
    alone = of_one(points[:, :-1], points[:, -1])
    places = list(itertools.product(range(3), range(2)))
    for i, (label, (*members, outcome)) in enumerate(zip(labels, points, strict=True)):
        want = float(definitions.score(distance, members, outcome, fairness=estimator))
        # The fair score of a far member is a small difference of terms of its size.
        size = float(definitions.score(distance, members, outcome))
        assert_allclose([values[i], alone[i]], want, rtol=0, atol=1e-5 * size, err_msg=label)
        want = definitions.gradient(distance, members, outcome, places, fairness=estimator)
        got = [slopes[i][place] for place in places]
        assert_allclose(got, want, rtol=0, atol=1e-4 * np.abs(want).max(), err_msg=label)


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    return rng.normal(size=(5, 3)), rng.normal(size=3), rng.uniform(size=5)


PAIR_WEIGHTS = np.arange(9.0).reshape(3, 3)


@pytest.mark.parametrize(
    ("score", "distance"),
    [
        SCORES["energy"],
        (
            functools.partial(ej.variogram_score, order=1.3, pair_weights=PAIR_WEIGHTS),
            definitions.variogram(1.3, PAIR_WEIGHTS),
        ),
        (functools.partial(ej.kernel_score, bandwidth=[1, 2, 3]), definitions.gaussian([1, 2, 3])),
        (
            functools.partial(ej.kernel_score, kernel=laplace),
            lambda a, b: -definitions.mp.expm1(-definitions.euclidean(a, b)),
        ),
    ],
    ids=["energy", "variogram", "gaussian", "laplace"],
)
@pytest.mark.usefixtures("x64")
def test_weights_missing_members_and_almost_fair(score, distance, case):
    members, outcome, weights = case
    members[3] = members[2]
    padded = np.concatenate([[[0, np.nan, 0]], members])

    @jax.jit
    @jax.value_and_grad
    def both(members, weights):
        return score(ej.VectorEnsemble(members, weights), outcome, estimator=0.7, nan_policy="omit")

    for own in (weights, weights * [1, 1e12, 1, 1, 1]):
        value, slope = both(padded, np.append(5, own))
        options = {"weights": own, "fairness": 0.7}
        assert_allclose(value, float(definitions.score(distance, *case[:2], **options)), rtol=1e-12)
        want = definitions.gradient(distance, members, outcome, [(2, 0), (2, 1), (2, 2)], **options)
        assert_allclose(slope[3], want, rtol=1e-9)
        assert_array_equal(slope[0], 0)
    assert np.isnan(both(padded, np.array([1.0, 1, 0, 0, 0, 0]))[0])


def test_scores_that_are_special_cases_of_each_other(case):
    members, outcome, _ = case
    line = ej.Ensemble(members[:, 0])
    want = ej.crps(line, outcome[0])
    assert_allclose(ej.energy_score(ej.VectorEnsemble(members[:, :1]), outcome[:1]), want)
    assert_allclose(ej.kernel_score(line, outcome[0], kernel=lambda a, b: abs(a - b)), want)
    linear = ej.kernel_score(ej.VectorEnsemble(members), outcome, kernel=jnp.dot)
    assert_allclose(linear, np.sum((members.mean(0) - outcome) ** 2) / 2)
    one = ej.VectorEnsemble([[[1.0], [2.0]], [[1.0], [np.nan]]])
    assert_array_equal(ej.variogram_score(one, [0.0]), [0, np.nan])


def test_an_infinite_member_has_infinite_energy(case):
    members, outcome, _ = case
    members[0, 1] = np.inf
    forecast = ej.VectorEnsemble(members, [[1, 1, 1, 1, 1], [0, 1, 1, 1, 1]])
    rest = float(definitions.score(definitions.euclidean, members[1:], outcome))
    assert_allclose(ej.energy_score(forecast, outcome), [np.inf, rest])


@pytest.mark.parametrize("name", ["energy", "variogram"])
def test_one_ensemble_for_many_outcomes(name, case):
    score, distance = SCORES[name]
    outcomes = np.random.default_rng(1).normal(size=(20, 3))
    got = score(ej.VectorEnsemble(case[0]), outcomes, estimator="fair")
    want = [float(definitions.score(distance, case[0], y, fairness=1)) for y in outcomes]
    assert_allclose(got, want, rtol=1e-12)


@pytest.mark.usefixtures("x64")
def test_options_have_gradients(case):
    members, outcome, _ = case
    forecast = ej.VectorEnsemble(np.stack([members, members * np.nan]))
    keep = np.array([True, False])

    def by_pairs(h):
        return ej.variogram_score(forecast, outcome, pair_weights=h, where=keep).sum()

    def by_bandwidth(h):
        return ej.kernel_score(forecast, outcome, bandwidth=h, where=keep).sum()

    def powers(x):
        return np.abs(x[..., None] - x[..., None, :]) ** 0.5

    squares = (powers(members).mean(0) - powers(outcome)) ** 2
    assert_allclose(jax.grad(by_pairs)(PAIR_WEIGHTS), squares)
    assert_allclose(jax.vmap(by_pairs)(np.eye(9).reshape(9, 3, 3)), squares.ravel())
    up, down = (definitions.score(definitions.gaussian(2 + h), *case[:2]) for h in (1e-6, -1e-6))
    assert_allclose(jax.grad(by_bandwidth)(2.0), float(up - down) / 2e-6, rtol=1e-8)
    assert np.isnan(by_bandwidth(jnp.array(-2.0)))


@pytest.mark.parametrize(
    ("score", "options", "error", "message"),
    [
        (ej.variogram_score, {"order": 0}, ValueError, "`order`"),
        (ej.variogram_score, {"pair_weights": -PAIR_WEIGHTS}, ValueError, r"index \(0, 1\)"),
        (ej.variogram_score, {"pair_weights": np.ones(3)}, ValueError, r"shape \(3, 3\)"),
        (ej.kernel_score, {"bandwidth": 0}, ValueError, "`bandwidth` must be finite and positive"),
        (ej.kernel_score, {"bandwidth": [1, 2]}, ValueError, r"shape \(3,\)"),
        (ej.kernel_score, {"bandwidth": 1, "kernel": laplace}, TypeError, "not both"),
        (ej.kernel_score, {"kernel": jnp.multiply}, ValueError, "to a number"),
        (ej.energy_score, {"estimator": "best"}, ValueError, "`estimator`"),
    ],
)
def test_bad_options_raise(score, options, error, message, case):
    with pytest.raises(error, match=message):
        score(ej.VectorEnsemble(case[0]), case[1], **options)


def test_bad_shapes_raise(case):
    members, outcome, _ = case
    for wrong in (members[:, 0], 1.0, outcome[:1]):
        with pytest.raises(ValueError, match="`outcome` needs the members' 3 dimensions"):
            ej.energy_score(ej.VectorEnsemble(members), wrong)
    with pytest.raises(ValueError, match=r"`members` needs shape"):
        ej.VectorEnsemble(outcome)
    with pytest.raises(ValueError, match="each of the 5 members"):
        ej.VectorEnsemble(members, outcome)
    with pytest.raises(ValueError, match="two `members`"):
        ej.energy_score(ej.VectorEnsemble(members[:1]), outcome, estimator="fair")
