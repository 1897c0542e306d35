"""Inputs on which textbook formulas fail. The references are the definitions in mpmath."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import elicit_jax as ej

CASES = [
    json.loads(line)
    for line in Path(__file__).with_name("hard_cases.jsonl").read_text().splitlines()
]


def cases(keep):
    return pytest.mark.parametrize("case", [c for c in CASES if keep(c)], ids=lambda c: c["id"])


def prepare(case):
    """The case's NumPy arrays by dotted path, and its score as a function of them."""
    is_labelled = case["forecast"]["type"] == "Categorical"
    dtypes = {"outcome": "int32"} if is_labelled else case.get("int_inputs", {})

    def flat(fields, prefix=""):
        for name, value in fields.items():
            if isinstance(value, dict):
                yield from flat(value, f"{prefix}{name}.")
            elif name not in ("type", "levels"):
                yield prefix + name, np.array(value, float).astype(dtypes.get(name, case["dtype"]))

    def build(fields, arrays, prefix=""):
        arguments = {
            name: build(value, arrays, f"{prefix}{name}.")
            if isinstance(value, dict)
            else arrays.get(prefix + name, value)
            for name, value in fields.items()
        }
        return getattr(ej, arguments.pop("type"))(**arguments)

    def score(outcome, **arrays):
        forecast = build(case["forecast"], arrays)
        return getattr(ej, case["score"])(forecast, outcome, **case.get("options", {}))

    return dict(flat({**case["forecast"], "outcome": case["outcome"]})), score


@cases(lambda case: "value" in case)
@pytest.mark.parametrize(
    "mode",
    [
        "numpy",
        "eager",
        pytest.param("jit", marks=pytest.mark.optimised),
    ],
)
def test_value(case, mode):
    arrays, score = prepare(case)
    with jax.enable_x64(case["dtype"] == "float64" and mode != "numpy"):
        if mode != "numpy":
            arrays = jax.tree.map(jnp.asarray, arrays)
        got = (jax.jit(score) if mode == "jit" else score)(**arrays)
    want = np.array(case["value"], float)
    assert got.shape == want.shape
    assert "int_inputs" in case or got.dtype == case["dtype"]
    np.testing.assert_allclose(np.asarray(got), want, rtol=case["rtol"], atol=case["atol"])


@cases(lambda case: "grad" in case or "grad_finite" in case)
@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: f,
        pytest.param(jax.jit, marks=pytest.mark.optimised),
    ],
    ids=["eager", "jit"],
)
def test_gradient(case, wrap):
    arrays, score = prepare(case)
    names = [*case.get("grad", []), *case.get("grad_finite", [])]
    with jax.enable_x64(case["dtype"] == "float64"):
        gradient = wrap(jax.grad(lambda chosen: score(**{**arrays, **chosen})))
        got = jax.tree.map(np.asarray, gradient({name: arrays[name] for name in names}))
    assert all(np.isfinite(got[name]).all() for name in names)
    for name, want in case.get("grad", {}).items():
        np.testing.assert_allclose(got[name], want, rtol=case["grad_rtol"], atol=case["grad_atol"])


@cases(lambda case: case.get("raises"))
def test_invalid_input_raises(case):
    arrays, score = prepare(case)
    with pytest.raises(ValueError, match="`"):
        score(**arrays)
