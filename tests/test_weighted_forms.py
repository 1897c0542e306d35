"""Threshold-weighted, outcome-weighted and vertically rescaled scores."""

import definitions
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elicit_jax as ej

RNG = np.random.default_rng(0)
MEMBERS, OUTCOME, WEIGHTS = RNG.normal(size=(5, 2)), RNG.normal(size=2), RNG.uniform(size=5)


def bump(point):
    """Takes mpmath's arrays and JAX's, of a number or a vector."""
    return 1 / (1 + (point**2).sum())


def cube(point):
    return point**3


def is_high(point):
    return point > 1


def scored(score, **options):
    """The score of the case with a missing member added, and the case as vectors."""
    d = 1 if score is ej.crps else 2
    members, weights = np.append(MEMBERS, [[np.nan, 0]], axis=0), np.append(WEIGHTS, 1)
    if score is ej.crps:
        call = ej.Ensemble(members[:, 0], weights), OUTCOME[0]
    else:
        call = ej.VectorEnsemble(members, weights), OUTCOME
    return score(*call, nan_policy="omit", **options), MEMBERS[:, :d], OUTCOME[:d]


@pytest.mark.parametrize("score", [ej.crps, ej.energy_score])
def test_chain(score):
    got, members, outcome = scored(score, chain=cube, estimator="fair")
    want = definitions.score(definitions.euclidean, members**3, outcome**3, WEIGHTS, 1)
    assert_allclose(got, float(want), rtol=1e-12)


def test_outcome_weight():
    got, members, outcome = scored(ej.variogram_score, outcome_weight=bump)
    weights = WEIGHTS * list(map(bump, members))
    want = definitions.score(definitions.variogram(), members, outcome, weights)
    assert_allclose(got, bump(outcome) * float(want), rtol=1e-12)


@pytest.mark.parametrize(
    ("score", "distance", "centre", "fairness"),
    [
        (ej.crps, definitions.euclidean, None, 1),
        (ej.energy_score, definitions.euclidean, [1.0, -2.0], 0),
        (ej.kernel_score, definitions.gaussian(), None, 0.5),
    ],
)
def test_rescale(score, distance, centre, fairness):
    got, members, outcome = scored(score, rescale=bump, centre=centre, estimator=fairness)
    point = definitions.exact(centre or 0 * outcome)

    def of_rescaled_kernel(a, b):
        return (bump(a) ** 2 + bump(b) ** 2) / 2 - bump(a) * bump(b) * (1 - distance(a, b))

    own = definitions.rescaled(distance, bump, point)
    own = of_rescaled_kernel if score is ej.kernel_score else own
    want = definitions.score(own, members, outcome, WEIGHTS, fairness)
    assert_allclose(got, float(want), rtol=1e-12)


@pytest.mark.usefixtures("x64")
def test_rescaling_by_an_indicator_is_censoring():
    """Allen et al. (2023): centred on the threshold, it is the threshold-weighted CRPS."""
    members = np.array([[0, 2, 3.5], [0, 2, 3.5], [0, -1, 0.5], [0, -1, 0.5], [np.nan, 2, 3]])
    outcome = np.array([0.5, 3, 0.5, 3, 3])

    def with_gradient(**options):
        def score(x, y):
            return ej.crps(ej.Ensemble(x), y, **options)

        return jax.jit(jax.vmap(jax.value_and_grad(score)))(members, outcome)

    chained = with_gradient(chain=lambda x: jnp.where(x > 1, x, 1))
    assert np.isnan(chained[0][-1])  # although the function loses a NaN
    for got, want in zip(with_gradient(rescale=is_high, centre=1), chained, strict=True):
        assert_allclose(got, want, atol=1e-15)


def test_outcome_weight_where_no_member_has_weight():
    forecast = ej.Ensemble([[0.0, 0.5], [0.0, 0.5], [0.0, 3.0], [0.0, np.nan]])
    got = ej.crps(forecast, [0.0, 2.0, 2.0, 0.0], outcome_weight=is_high)
    assert_array_equal(got, [0, np.nan, 1, np.nan])


def test_a_nan_made_by_the_chain_is_not_omitted():
    forecast = ej.Ensemble([[4.0, np.nan], [4.0, -1.0]])
    assert_array_equal(ej.crps(forecast, 1.0, chain=jnp.sqrt, nan_policy="omit"), [1, np.nan])


def test_a_negative_weight_is_invalid():
    members = np.array([[1.0, 2.0], [3.0, -1.0]])
    with pytest.raises(ValueError, match=r"`members` must .*`outcome_weight`.* at index \(1, 1\)"):
        ej.crps(ej.Ensemble(members), 1.0, outcome_weight=jnp.sign)
    got = ej.crps(ej.Ensemble(jnp.asarray(members)), 1.0, outcome_weight=jnp.sign)
    assert_array_equal(got, [0.25, np.nan])


@pytest.mark.parametrize(
    ("forecast", "options", "error", "message"),
    [
        (ej.Normal(0, 1), {"chain": cube}, TypeError, "`chain` applies to ensembles only"),
        (ej.Normal(0, 1), {"rescale": bump}, TypeError, "`rescale` applies to ensembles only"),
        (ej.Ensemble(OUTCOME), {"chain": cube, "rescale": bump}, TypeError, "one weighting only"),
        (ej.Ensemble(OUTCOME), {"centre": 1}, TypeError, "together with `rescale`"),
        (ej.Ensemble(OUTCOME), {"chain": 1.0}, TypeError, "must be a function"),
        (ej.Ensemble(OUTCOME), {"chain": jnp.ravel}, ValueError, "to a number"),
        (ej.Ensemble(OUTCOME), {"rescale": bump, "centre": [1, 2]}, ValueError, "`centre`"),
    ],
)
def test_wrong_calls(forecast, options, error, message):
    with pytest.raises(error, match=message):
        ej.crps(forecast, 0.0, **options)
