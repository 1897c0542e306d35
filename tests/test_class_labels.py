"""A class forecast's own methods do not take an outcome that is no class for one."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import elicit_jax as ej

FORECASTS = [
    ej.Categorical([0.25, 0.75]),
    ej.Categorical(logits=np.log([1, 3])),
    ej.Bernoulli(0.75),
    ej.Bernoulli(logit=np.log(3)),
]


@pytest.mark.parametrize("forecast", FORECASTS)
def test_log_prob(forecast):
    assert_allclose(forecast.log_prob([0, 1, np.nan]), np.log([0.25, 0.75, np.nan]), rtol=1e-6)
    for label in (7, -1, 0.5):
        with pytest.raises(ValueError, match=f"a class from 0 to 1, got {label}"):
            forecast.log_prob(label)
        assert_allclose(forecast.log_prob(jnp.array([1, label])), np.log([0.75, np.nan]), rtol=1e-6)


def test_a_look_up_is_not_clipped():
    found = ej.Categorical.at_outcome(jnp.array([2.0, 3.0]), jnp.array([1, 7, -1, 0.5]))
    assert_allclose(found, [3, np.nan, np.nan, np.nan])
