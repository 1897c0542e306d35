"""Data for the tuned forms of the sums over pairs, and their comparison with the plain forms."""

import functools

import jax
import numpy as np
from numpy.testing import assert_allclose

from elicit_jax.kernels import _pairs


def pair_arrays(m, d, *, n=5, scale=1.0, shared=None):
    """The first cases have equal members, a member on the outcome, and a missing value."""
    rng = np.random.default_rng(m)
    members, outcome = (np.round(rng.normal(size=s), 1) * scale for s in [(n, m, d), (n, d)])
    members[0, 1], members[1, 0], members[2, -1, -1] = members[0, 0], outcome[1], np.nan
    arrays = [members, outcome, rng.dirichlet(np.ones(m), n), rng.uniform(1, 1.2, n)]
    arrays += [] if shared is None else [rng.uniform(0.5, 2, shared) * d**0.5]
    return [array.astype("f") for array in arrays]


def assert_equals_plain(name, arrays, options, alone, both):
    """`alone` is the result of the form for the value, and `both` that with the gradient."""
    plain = functools.partial(getattr(_pairs, f"_{name}").plain_with_gradient, **options)
    want, both = (list(map(np.array, own)) for own in (jax.jit(plain)(*arrays), both))
    for results in (want, both):  # the weights sum to 1, which leaves their slopes a free constant
        results[3] -= results[3].mean(-1, keepdims=True)
    assert np.isnan([want[0][2], alone[0][2], both[0][2]]).all()
    for got, own in zip([*alone, *both], [want[0], *want], strict=True):
        got, own = (np.delete(a, 2, axis=0) for a in (got, own))
        assert_allclose(got, own, rtol=0, atol=1e-5 * np.abs(own).max(), equal_nan=False)
