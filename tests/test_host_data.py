"""What users pass that is not a plain float array, and the chunks that host data goes through."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elicit_jax as ej
from elicit_jax.execution import _call, _in_chunks, _in_place, _one_case, _traced


@pytest.mark.parametrize(
    ("loc", "scale", "outcome", "dtype"),
    [
        (0, 1, 2, np.float64),
        (np.arange(3), 1, True, np.float64),
        (np.arange(3), 1, np.float32([2]), np.float32),
        (0.0, 0.1, np.float32([2]), np.float32),
        (np.float32([0, 1]), 0.1, np.arange(2), np.float32),
        (np.float32([0]), 1.0, np.float64([2]), np.float64),
        (np.float16([0]), 0.1, 2, np.float32),
        (np.array([0], ">f4"), 1, 2, np.float32),
    ],
)
def test_precision_follows_the_floats(loc, scale, outcome, dtype):
    assert ej.crps(ej.Normal(loc, scale), outcome).dtype == dtype


def test_float64_is_never_rounded():
    assert_allclose(ej.wis(ej.Quantiles([1 + 1e-12], [0.5]), 1), 1e-12, rtol=1e-3)


def test_large_integers_do_not_wrap_around():
    big = np.array([2**32 + 1])
    for place in (np.asarray, jnp.asarray):
        assert_allclose(ej.crps(ej.Ensemble(place(np.float32([[0]]))), big), 2.0**32)
    assert np.isnan(ej.log_score(ej.Categorical(jnp.array([0.5, 0.5])), big)).all()


def test_masked_arrays_are_missing_data():
    members = np.ma.array([0, 1, 9999, 3], mask=[0, 0, 1, 0])
    assert np.isnan(ej.crps(ej.Ensemble(members), 2))
    assert_allclose(ej.crps(ej.Ensemble(members), 2, nan_policy="omit"), 2 / 3)


def test_host_data_inside_a_transform_gives_jax_data():
    def scaled(factor):
        score = ej.crps(ej.Normal(0.0, np.array([1.0, -1.0])), 0.5)
        assert isinstance(score, jax.Array)
        return factor * score

    for transform in (jax.jit, jax.jacfwd):
        assert_allclose(transform(scaled)(1.0), [0.331404, np.nan], atol=1e-6)


def test_wrong_types_and_shapes_are_named():
    with pytest.raises(TypeError, match="`outcome` must hold real numbers"):
        ej.log_score(ej.Categorical([0.5, 0.5]), ["cat"])
    with pytest.raises(TypeError, match="`where` must be boolean"):
        ej.crps(ej.Normal(0, 1), [1, 2], where=[0, 1])
    with pytest.raises(ValueError, match=r"`loc` \(3, 1\) and `scale` \(3,\)"):
        ej.Normal(np.zeros((3, 1)), np.ones(3))
    with pytest.raises(ValueError, match="`weights` needs one entry for each of the 3 members"):
        ej.Ensemble(np.zeros((2, 3)), np.ones(2))


def test_tolerance_on_the_sum_of_probabilities():
    for dtype in (np.float32, np.float64):
        assert np.isfinite(ej.log_score(ej.Categorical(np.full(3, 0.333, dtype)), 0))
        for probs in ([0.5, 0.4985], [1.0, -1e-20], [1.25, -0.25]):
            with pytest.raises(ValueError, match="`probs` must be non-negative and sum to 1"):
                ej.log_score(ej.Categorical(np.array(probs, dtype)), 0)
    assert np.isfinite(ej.log_score(ej.Categorical(jnp.array([0.5, 0.49], jnp.bfloat16)), 0))


@pytest.fixture(params=["0", "1"], ids=["lanes", "xla"])
def _either_engine(request, monkeypatch):
    monkeypatch.setenv("ELICIT_JAX_XLA_ONLY", request.param)


def in_small_parts(monkeypatch):
    monkeypatch.setattr(_in_chunks, "_MOST_BYTES", 4 << 10)
    monkeypatch.setattr(_in_place, "_COPIED_BYTES", 4 << 10)


@pytest.mark.usefixtures("_either_engine")
@pytest.mark.parametrize("batch", [(1001,), (3, 700), (40, 5, 7)])
def test_chunks_cover_any_layout(batch, monkeypatch):
    rng = np.random.default_rng(0)
    values, outcome = rng.normal(size=(3, *batch[::-1])).T, rng.normal(size=batch[-1:])
    forecast, keep = ej.Quantiles(values, [0.1, 0.5, 0.9]), rng.uniform(size=batch) < 0.9
    scores = (ej.quantile_score, ej.wis_parts)
    want = [score(forecast, outcome, where=keep) for score in scores]
    in_small_parts(monkeypatch)
    for score, expected in zip(scores, want, strict=True):
        assert_allclose(score(forecast, outcome, where=keep), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("forecasts", "outcomes"), [((3, 1), (3, 700)), ((3,), (700, 3)), ((2, 1, 3), (2, 90, 3))]
)
def test_a_climatology_for_each_station_is_not_copied(forecasts, outcomes, monkeypatch):
    rng, seen = np.random.default_rng(0), []
    members, outcome = rng.normal(size=(*forecasts, 40)), rng.normal(size=outcomes)
    spread = np.abs(members[..., None] - members[..., None, :]).mean((-1, -2))
    want = np.abs(members - outcome[..., None]).mean(-1) - spread / 2
    assert_allclose(ej.crps(ej.Ensemble(members), outcome), want, rtol=1e-12)

    def run(program, options, arguments, where):
        seen.append(arguments[0].members.shape)
        return _traced.run(program, options, arguments, where)

    in_small_parts(monkeypatch)
    monkeypatch.setattr(_in_chunks, "run", run)
    assert_allclose(ej.crps(ej.Ensemble(members), outcome), want, rtol=1e-12)
    assert len(seen) > 1
    assert {shape[1:] for shape in seen} == {(1, 40)}


@pytest.mark.usefixtures("_either_engine")
@pytest.mark.parametrize("members_first", [False, True])
def test_chunks_start_anywhere_in_memory(members_first, monkeypatch):
    in_small_parts(monkeypatch)
    memory = np.random.default_rng(0).normal(size=5000).astype(np.float32)
    for offset in range(17):
        members, outcome = memory[offset:][:4096], memory[2 * offset :][:2048]
        members = members.reshape(2, 2048).T if members_first else members.reshape(2048, 2)
        want = np.maximum(members - outcome[:, None], outcome[:, None] - members) / 2
        got = ej.quantile_score(ej.Quantiles(members, [0.25, 0.75]), outcome)
        assert_allclose(got - (members - outcome[:, None]) * [0.25, -0.25], want, atol=1e-6)


def test_first_bad_index_is_named_among_missing_data():
    scale = np.full((400, 500), np.nan)
    scale[300, 7] = scale[399, 0] = -2
    with pytest.raises(ValueError, match=r"got -2\. at index \(300, 7\)"):
        ej.crps(ej.Normal(0, scale), 0)
    with pytest.raises(
        ValueError, match=r"`outcome` must be a class from 0 to 1, got 2\. at index 1\."
    ):
        ej.log_score(ej.Bernoulli(np.full((4, 3), 0.5)), [0, 2, 1])
    with pytest.raises(
        ValueError, match=r"`weights` must not be negative, got -1\. at index \(0, 2\)"
    ):
        ej.crps(ej.Ensemble(np.zeros((2, 3)), [1, 1, -1]), 0)


@pytest.mark.usefixtures("_either_engine")
def test_new_lengths_rarely_compile():
    def compilations():
        return _traced.run._cache_size() + _one_case._traced.cache_info().misses

    before = compilations()
    for n in range(2, 3000, 37):
        ej.crps(ej.Normal(np.zeros(n), np.ones(n)), np.zeros(n))
    assert compilations() - before <= 4


def test_results_do_not_share_memory():
    first = ej.crps(ej.Normal(np.zeros(5000), 1.0), 0.0)
    kept = first.copy()
    ej.crps(ej.Normal(np.ones(5000), 1.0), 0.0)
    assert_array_equal(first, kept)


def test_import_is_light():
    heavy = {"polars", "triton", "optax", "typer", "rich", "xarray", "matplotlib", "scipy.stats"}
    code = "from elicit_jax import crps, elicit, evaluate, fit; import sys; "
    code += f"print({heavy} & {{*sys.modules}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_debugging_settings_leave_valid_calls_alone():
    for setting in (jax.debug_nans(True), jax.disable_jit()):
        with setting:
            assert_allclose(ej.crps(ej.Normal(np.zeros(5), np.ones(5)), 0.5), 0.331404, atol=1e-6)


def test_numpy_arrays_serve_in_both_precisions():
    """JAX would reuse its conversion of each array from the first precision in the second."""
    weights, probs = np.array([1.0, 2.0]), np.array([0.25, 0.75])

    class Weighted(ej.Entropy):
        def __call__(self, p):
            return jnp.sum(weights * p * p)

    def statistic(p):
        return jnp.sum(p * weights)

    traced = jax.jit(lambda y: Weighted().score(ej.Categorical(probs), y))
    own = jax.jit(statistic)
    for _ in range(2):
        assert_allclose(Weighted().score(ej.Categorical(probs), 0), 0.6875)
        assert_allclose(traced(0), 0.6875, rtol=1e-6)
        found = ej.elicit(statistic, n_outcomes=2)
        for loss in [found.score, jax.jit(found.score)]:
            assert_allclose(loss(1.5, 0), 0.125, rtol=1e-6)
        assert own(probs) == 1.75


def test_names_may_first_load_inside_a_transform():
    code = """
import jax, elicit_jax as ej
def first_use(x):
    [getattr(ej, name) for name in ej.__all__]
    return ej.crps(ej.Ensemble([x, x + 1]), 0.0)
with jax.checking_leaks():
    print(jax.jit(first_use)(0.0))
"""
    assert float(subprocess.check_output([sys.executable, "-c", code])) == pytest.approx(0.25)


def test_a_repeated_small_call_reads_its_own_data_and_checks_it(monkeypatch):
    rng = np.random.default_rng(0)

    def layouts():
        x = rng.normal(size=(12, 10))
        shared = np.broadcast_to(x[0, :5], (6, 5))
        return x[:6, :5].copy(), x[:6, :5], x[:5, :6].T, x[::2, ::2], x[6:0:-1, :5], shared

    for _ in range(3):
        for members in layouts():
            for outcome in (rng.normal(size=6), rng.normal(), np.float64(rng.normal())):
                for estimator, pairs in (("ecdf", 25), ("fair", 20)):
                    spread = abs(members[..., None] - members[:, None]).sum((1, 2)) / pairs
                    expected = abs(members.T - outcome).mean(0) - spread / 2
                    found = ej.crps(ej.Ensemble(members), outcome, estimator=estimator)
                    assert_allclose(found, expected, atol=1e-14)

    assert_allclose(ej.log_score(ej.Exponential(1.0), 2.0), 2.0)
    with pytest.raises(ValueError, match="rate"):
        ej.log_score(ej.Exponential(-1.0), 2.0)
    assert np.isnan(ej.log_score(ej.Exponential(1.0), np.nan))
    with monkeypatch.context() as patch:
        patch.setattr(_call, "_dispatch", None)  # the long way
        found = ej.log_score(ej.Exponential(1.0), 3.0)
    assert (type(found), found) == (np.float64, 3.0)
    assert isinstance(jax.jit(lambda: ej.log_score(ej.Exponential(1.0), 3.0) * 1)(), jax.Array)
