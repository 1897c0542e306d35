"""The accuracy that docs/accuracy.md states, over the regions of `sweep.py`."""

import json

import jax
import numpy as np
import pytest
from sweep import SWEEPS, TABLE

import elicit_jax as ej

ROWS = json.loads(TABLE.read_text())


def errors(name, dtype, scores):
    """For each score, each row's error in the value and its worst error in a gradient."""
    sweep, rows = SWEEPS[name], np.array(ROWS[name])
    width = 1 + len(sweep.parameters[0])
    y, *parameters = rows[:, :width].T.astype(dtype)
    references = rows[:, width:].reshape(len(rows), 3, -1)
    laws = np.unique(rows[:, 1:width], axis=0, return_inverse=True)[1]
    for i in scores:
        score = (ej.crps, ej.log_score, lambda law, y: law.cdf(y))[i]

        def total(free, rest, y, score=score):
            values = score(sweep.build(*free, *rest), y)
            return values.sum(), values

        with jax.enable_x64(dtype is np.float64), np.errstate(all="ignore"):
            both = jax.jit(jax.grad(total, has_aux=True))
            slopes, values = both(parameters[: sweep.free], parameters[sweep.free :], y)
            got = np.array([values, *slopes], float).T
            want = np.where(np.isinf(references[:, i].astype(dtype)), np.inf, references[:, i])
            sizes = np.abs(want)
            # A logarithm's absolute error is its density's relative one. A gradient that crosses 0
            # is judged beside its usual size for that law.
            sizes[:, 0] = np.maximum(sizes[:, 0], (1e-30, 1, 1e-30)[i])
            for law in np.unique(laws):
                own = (laws == law) & np.isfinite(want).all(1)
                sizes[laws == law, 1:] += np.median(np.abs(want[own, 1:]), axis=0) + 1e-30
            sizes[:, 1:] += 1e-3 * sizes[:, 1:].max(1, keepdims=True, initial=0)
            error = np.where(got == want, 0, np.abs(got - want) / sizes)
        error[np.isinf(want[:, 0]), 1:] = 0
        yield error[:, 0], error[:, 1:].max(1, initial=0), got, want


@pytest.mark.optimised
@pytest.mark.parametrize("name", SWEEPS)
def test_float32(name):
    for value, gradient, *_ in errors(name, np.float32, (0, 1)):
        assert value.max() < 1e-4
        assert np.median(value) < 1e-6
        assert gradient.max() < 2e-3


@pytest.mark.parametrize("name", SWEEPS)
def test_float64(name):
    for value, gradient, *_ in errors(name, np.float64, (0, 1, 2)):
        assert value.max() < 1e-10
        assert gradient.max() < (1e-5 if name == "Mixture Logistic" else 1e-10)
