"""`Distribution` tells the batch of another library's law from its components."""

import jax
import numpy as np
import numpyro.distributions as d
import pytest
from numpy.testing import assert_allclose

import elicit_jax as ej


def draws(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape).astype("f")


def mixture(weights, means):
    return d.MixtureSameFamily(d.Categorical(logits=draws(*weights)), d.Normal(draws(*means), 1.0))


LAWS = {
    "shared weights": lambda: mixture((3,), (3, 3)),
    "shared components": lambda: mixture((3, 3), (3,)),
    "part of the batch": lambda: mixture((4, 3), (2, 4, 3)),
    "cube": lambda: mixture((3, 3), (3, 3, 3)),
    "expanded": lambda: mixture((3,), (3,)).expand((3,)),
    "scales by component": lambda: d.MixtureSameFamily(
        d.Categorical(logits=draws(3)), d.Normal(draws(3, 1), np.exp(draws(3)))
    ),
    "list": lambda: d.MixtureGeneral(
        d.Categorical(logits=draws(2)), [d.Normal(draws(2), 1.0), d.Laplace(draws(2) + 1, 2.0)]
    ),
    "nested": lambda: d.MixtureSameFamily(d.Categorical(logits=draws(3)), mixture((3,), (3, 3, 3))),
}


@pytest.mark.parametrize("make", LAWS.values(), ids=LAWS)
def test_it_has_the_objects_own_density(make):
    law = make()
    y = jax.numpy.full(law.batch_shape, 0.5)
    forecast = ej.Distribution(law)
    assert forecast.batch_shape == law.batch_shape
    assert_allclose(ej.log_score(forecast, y), -law.log_prob(y), rtol=1e-5)
