import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import elicit_jax as ej

SCORES = np.array([[1.0, 2.0], [np.nan, 4.0]])
KEEP = ~np.isnan(SCORES)


@pytest.mark.parametrize("place", [np.asarray, jnp.asarray])
@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({}, np.nan),
        ({"axis": 0}, [np.nan, 3]),
        ({"where": KEEP}, 7 / 3),
        ({"where": KEEP, "weights": [1, 3]}, 19 / 7),
        ({"where": KEEP, "weights": [[1], [3]], "axis": (0,)}, [1, 3.5]),
        ({"where": KEEP, "weights": [[1, 1], [-1, 2]]}, 11 / 4),
        ({"where": [False, False]}, np.nan),
    ],
)
def test_means(place, options, want):
    got = ej.average(place(SCORES), **options)
    assert isinstance(got, jax.Array) == (place is jnp.asarray)
    assert_allclose(got, want, rtol=1e-6)


def test_masked_cases_get_zero_gradient():
    by_score, by_weight = jax.grad(ej.average, (0, 1))(SCORES, np.where(KEEP, 1, np.nan), KEEP)
    assert_allclose(by_score, KEEP / 3, rtol=1e-6)
    assert_allclose(by_weight, np.where(KEEP, SCORES - 7 / 3, 0) / 3, rtol=1e-5)


@pytest.mark.parametrize("score", [np.inf, np.nan])
def test_a_case_of_weight_0_does_not_count(score):
    assert ej.average([score, 2], [0, 1]) == 2
    assert ej.evaluate(ej.crps, ej.Ensemble([0.0]), [score, 2], weights=[0, 1]) == 2
    value, slopes = jax.value_and_grad(ej.average)(jnp.array([score, 2]), jnp.array([0, 1]))
    assert_allclose([value, *slopes], [2, 0, 1])


def test_long_sums_keep_their_precision():
    mean = ej.average(np.full((1 << 20, 2), 0.1, np.float32), axis=0)
    assert mean.dtype == np.float32
    assert (mean == np.float32(0.1)).all()
    assert_allclose(ej.average(jnp.ones(5000, jnp.bfloat16), where=True), 1)


def test_bad_weights_and_shapes():
    with pytest.raises(
        ValueError, match=r"`weights` must be finite and not negative, got -1 at index 1"
    ):
        ej.average(SCORES, [1, -1])
    assert np.isnan(ej.average(jnp.ones(2), jnp.array([3, -1])))
    with pytest.raises(ValueError, match="none of them"):
        ej.average(np.ones(3), np.ones((3, 1)))
