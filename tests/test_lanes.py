"""The lane compiler against XLA, mpmath and the edges of memory."""

import ctypes
import functools
import math
import mmap
import re
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal
from test_rules import every_pair, with_gradient

import elicit_jax as ej
from elicit_jax.kernels import lanes
from elicit_jax.kernels.lanes import _graph, _kernel, _machine

pytestmark = pytest.mark.skipif(not lanes.is_available(), reason="the lane compiler is off")


@pytest.fixture(autouse=True)
def on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def case_of(function, *arrays):
    types = [jax.ShapeDtypeStruct(a.shape[1:], a.dtype) for a in arrays]
    return lanes.Case(lambda *own: jax.tree.leaves(function(*own)), types)


def in_lanes(function, *arrays, processor=None, empty=np.empty):
    """`vmap(function)`, which fails if the compiler leaves it to XLA."""
    case, placed = case_of(function, *arrays), list(map(lanes.Placed.of_cases, arrays))
    layouts = [own.layout for own in placed] + ["packed"] * len(case.outputs)
    kernel = _kernel.Kernel(_graph.graph_of(case.jaxpr), layouts, processor)
    results = [empty((len(arrays[0]), *own.shape), own.dtype) for own in case.outputs]
    given, _, strides = zip(*placed, strict=True)
    lanes.call(kernel, given, strides, results, len(arrays[0]))
    return results


def assert_equals_xla(function, *arrays, rtol=0.0, **options):
    want = jax.tree.leaves(jax.jit(jax.vmap(function))(*arrays))
    for got, own in zip(in_lanes(function, *arrays, **options), want, strict=True):
        assert (got.shape, got.dtype) == (own.shape, own.dtype)
        assert_allclose(got, own, rtol, atol=rtol) if rtol else assert_array_equal(got, own)


# Random formulas. The numbers are small multiples of 1/4, so that no order of a sum rounds.


def whole(x):
    return x.astype(jnp.int32)


def halving(x, y):
    def step(state):
        return state[0] - 1, jnp.roll(state[1], 1, -1) + y

    return lax.while_loop(lambda state: state[0] > 0, step, (jnp.abs(whole(x).sum() % 4), x))[1]


def swapping(x, y):
    (a, b), rows = lax.scan(
        lambda c, row: ((c[1], c[0] + row), c[0]), (x[0], y[0]), y, reverse=True
    )
    return rows + a - b


STEPS = [
    lambda x, y: x + y,
    lambda x, y: jnp.clip(jnp.round(x), -4, 4) * jnp.clip(jnp.floor(y), -4, 4),
    lambda x, y: jnp.where(x < y, -x, jnp.abs(y)),
    lambda x, y: jnp.maximum(x, y) - jnp.minimum(x, 0.5),
    lambda x, y: jnp.sign(x) + jnp.isfinite(y) + jnp.ceil(y),
    lambda x, y: (whole(x) // whole(y) % 7 + lax.rem(whole(y), whole(x)) % 5).astype(x.dtype),
    lambda x, y: (((whole(x) << whole(y)) ^ ~(whole(y) >> whole(x))) & 15).astype(x.dtype),
    lambda x, y: x + y.sum(0),
    lambda x, y: x - y.max(-1, keepdims=True) + y.min(),
    lambda x, y: x + (y > 0).any(0) - (y > -2).all(-1, keepdims=True),
    lambda x, y: x + y.argmax(-1, keepdims=True) - y.argmin(0),
    lambda x, y: jnp.cumsum(x, -1) - lax.cummax(y, 0, reverse=True),
    lambda x, y: jnp.sort(x, 0) + jnp.sort(y, -1, descending=True),
    lambda x, y: jnp.take_along_axis(x, jnp.argsort(y, -1), -1),
    lambda x, y: jnp.take_along_axis(x, whole(y), 0, mode="fill", fill_value=3),
    lambda x, y: x + y.ravel()[whole(x)],
    lambda x, y: x.at[whole(y[0, 0]), 0].add(2.0).at[-1].set(y[0]),
    lambda x, y: x.T.reshape(x.shape) + y[::-1],
    lambda x, y: jnp.concatenate([x[:, 1:], y[:, :1]], 1) + jnp.stack(list(y)[::-1]),
    lambda x, y: (
        lax.pad(x, x[0, 0], [(1, -1, 0), (0, 1, 1)])[:, 1::2]
        + lax.pad(y, y[0, 0], [(0, 0, 0), (0, 1, 1)])[:, ::2]
    ),
    lambda x, y: lax.dynamic_update_slice(x, y[:1, :2], (whole(y[0, 0]), whole(x[0, 0]))),
    lambda x, y: x + lax.dynamic_slice_in_dim(y, whole(x[0, -1]), 1, 1),
    lambda x, y: jnp.sign(x) @ (jnp.sign(y).T @ jnp.sign(x)) % 8,
    lambda x, y: jnp.tile(x, (2, 1))[1 : len(x) + 1],
    lambda x, y: lax.switch(whole(y[0, 0]), [lambda: x, lambda: y + 1, lambda: halving(x, y)]),
    halving,
    swapping,
]


def draw(rng, shape, dtype, special=0.03):
    numbers = rng.integers(-12, 13, shape) / 4
    rare = rng.choice([np.nan, np.inf, -np.inf, -0.0], shape)
    return np.where(rng.random(shape) < special, rare, numbers).astype(dtype)


@pytest.mark.parametrize("step", range(len(STEPS)))
@pytest.mark.parametrize("shape", [(3, 2), (2, 19)])
def test_each_step_equals_xla(step, shape):
    assert_equals_xla(STEPS[step], *draw(np.random.default_rng(step), (2, 37, *shape), "f"))


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(STEPS), *[st.integers(0, 9)] * 2), min_size=2, max_size=5),
    st.tuples(st.integers(1, 40), st.integers(1, 5), st.integers(2, 21)),
    st.sampled_from("fd"),
)
def test_random_formulas_equal_xla(program, shape, dtype):
    def formula(*values):
        for step, i, j in program:
            values = (*values, step(values[i % len(values)], values[j % len(values)]))
        return values[-2:], values[-1].sum()

    with jax.enable_x64(dtype == "d"):
        assert_equals_xla(formula, *draw(np.random.default_rng(shape), (2, *shape), dtype, 0.01))


@pytest.mark.parametrize("m", [1, 2, 7, 16, 33, 64, 65, 130, 257, 1000])
def test_sorts(m):
    x = draw(np.random.default_rng(m), (19, m), "f")
    assert_equals_xla(lambda x: (jnp.sort(x), jnp.argsort(x), jnp.argsort(whole(x))), x)


def test_integers_at_their_limits():
    ends = np.int32([0, 1, -1, 2, 31, 32, 33, -(2**31), 2**31 - 1])
    a, b = (grid.ravel() for grid in np.meshgrid(ends, ends))
    operations = [lax.div, lax.rem, lax.shift_left, lax.shift_right_logical, lax.mul, lax.max]
    for dtype in ("i", "I", "b"):
        assert_equals_xla(
            lambda a, b: [f(a, b) for f in operations], a.astype(dtype), b.astype(dtype)
        )
    floats = np.float32([np.nan, np.inf, -np.inf, 3e9, -3e9, 2**31, -1.5, 255.9, 256])
    assert_equals_xla(lambda x: [x.astype(dtype) for dtype in "iIbB?"], floats)


# Elementary functions

SIZES = np.geomspace(1e-30, 700, 900)
SIGNED = np.concatenate([SIZES, -SIZES, np.linspace(-28, 28, 1201)])
FUNCTIONS = {
    "exp": (lax.exp, mpmath.exp, SIGNED),
    "expm1": (lax.expm1, mpmath.expm1, SIGNED),
    "log": (lax.log, mpmath.log, np.append(SIZES, np.linspace(0.5, 2, 1000))),
    "log1p": (lax.log1p, mpmath.log1p, np.append(SIZES, np.linspace(-0.999, 2, 1000))),
    "logistic": (lax.logistic, mpmath.sigmoid, SIGNED),
    "tanh": (lax.tanh, mpmath.tanh, SIGNED),
    "erf": (lax.erf, mpmath.erf, SIGNED),
    "erfc": (lax.erfc, mpmath.erfc, SIGNED),
    "rsqrt": (lax.rsqrt, lambda x: 1 / mpmath.sqrt(x), SIZES),
    "pow": (lambda x: x**1.25, lambda x: x**1.25, SIZES),
    "sin": (lax.sin, mpmath.sin, SIGNED),
    "i0e": (lax.bessel_i0e, lambda x: mpmath.besseli(0, x) / mpmath.exp(abs(x)), SIGNED[::3]),
    "i1e": (lax.bessel_i1e, lambda x: mpmath.besseli(1, x) / mpmath.exp(abs(x)), SIGNED[::3]),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for name in FUNCTIONS for dtype in ("f" if name in ("i0e", "i1e") else "fd")],
)
def test_within_two_ulp_or_no_worse_than_xla(name, dtype):
    function, exact, points = FUNCTIONS[name]
    x, info = points.astype(dtype), np.finfo(dtype)
    edges = np.array([0, -0.0, np.inf, -np.inf, np.nan, info.max, -info.max, -1, 1], dtype)
    with jax.enable_x64(dtype == "d"), mpmath.workdps(30):
        want = [exact(mpmath.mpf(float(own))) for own in x]
        kept = [
            i for i, own in enumerate(want) if 4 * float(info.tiny) < abs(own) < float(info.max)
        ]
        ours, xla = (
            max(abs(float(got[i]) - want[i]) / float(np.spacing(abs(got[i]))) for i in kept)
            for got in (in_lanes(function, x)[0], np.asarray(jax.jit(function)(x)))
        )
        assert ours <= max(2, xla)
        assert_equals_xla(function, edges, rtol=10 * float(info.eps))


def test_powers_of_special_numbers():
    ends = np.float32([0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, np.inf, -np.inf, np.nan, 1e30])
    x, y = (grid.ravel() for grid in np.meshgrid(ends, ends))
    with np.errstate(all="ignore"):
        assert_allclose(in_lanes(lax.pow, x, y)[0], x**y, 2e-7)


def test_numpy_and_jit_agree_on_subnormal_numbers():
    x = np.float32([[1e-40, 2e-40], [1e-20, 3e-20]])
    score = jax.jit(lambda x: ej.crps(ej.Ensemble(x), 0.0))
    assert_array_equal(ej.crps(ej.Ensemble(x), 0.0), score(x))
    assert x[0, 0] * np.float32(2) > 0  # the thread's own mode is restored


# Memory


def guarded(shape, dtype, at_end=True):
    """An array next to a page that may not be touched."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    inner = size + -size % mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * mmap.PAGESIZE), np.uint8)
    for offset in (0, mmap.PAGESIZE + inner):
        page = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(page, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = mmap.PAGESIZE + (inner - size) * at_end
    return memory[start : start + size].view(dtype).reshape(shape)


def without_avx512():
    host = _machine.host()
    if "+avx2" not in host.features:
        pytest.skip("needs a processor with AVX2")
    return host._replace(cpu="haswell", features="")


@pytest.mark.parametrize("processor", [lambda: None, without_avx512], ids=["host", "avx2"])
@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize(("n", "k"), [(1, 1), (5, 3), (17, 16), (33, 21), (64, 2)])
def test_nothing_outside_an_array_is_touched(n, k, at_end, processor):
    def formula(x, index, mask):
        return jnp.where(mask, x[index], 0), jnp.sort(x) + mask, x > 0

    def placed(array):
        own = guarded(array.shape, array.dtype, at_end)
        own[...] = array
        return own

    rng = np.random.default_rng(n)
    x, mask = draw(rng, (n, k), "f"), rng.random(n) < 0.7
    index = rng.choice([0, k - 1, k, -k - 1, 2**31 - 1, -(2**31)], n).astype("i")
    options = {"processor": processor(), "empty": functools.partial(guarded, at_end=at_end)}
    for layout in (placed(x), placed(x.T).T, placed(x[::-1])[::-1]):
        assert_equals_xla(formula, layout, placed(index[::-1])[::-1], placed(mask), **options)


def every_kind(x, y):
    return [step(x, y) for step in STEPS]


def test_every_step_runs_with_avx2_alone():
    arrays = draw(np.random.default_rng(0), (2, 21, 3, 9), "f")
    assert_equals_xla(every_kind, *arrays, processor=without_avx512())


def test_code_is_written_for_aarch64():
    case = case_of(lambda x, y: every_kind(jnp.exp(x), lax.erfc(y)), *np.zeros((2, 1, 3, 9), "f"))
    arm = _machine.Processor("aarch64-unknown-linux-gnu", "neoverse-n1", "")
    kernel = _kernel.Kernel(_graph.graph_of(case.jaxpr), ["packed"] * (2 + len(STEPS)), arm)
    header = _machine.object_code(kernel.text, arm)[:20]
    assert (header[:4], header[18]) == (b"\x7fELF", 183)  # the machine's number in ELF


# Scores


def crps(members, outcome):
    return ej.crps(ej.Ensemble(members), outcome)


@every_pair
def test_every_score_is_compiled_and_has_one_answer(pair):
    data = pair.draw((21,))
    program = jax.jit(lambda data: pair(data)).lower(data)
    assert "@elicit_jax_" in program.as_text()
    assert_array_equal(program.compile()(data), pair(data))
    gradient = with_gradient(pair).lower(data).as_text()
    assert "@elicit_jax_" in gradient
    assert not re.search(r"stablehlo\.(exponential|log|sort|while)", gradient)


def test_value_and_gradient_take_one_pass():
    both = jax.jit(jax.value_and_grad(lambda x: crps(x, 0.0).sum()))
    assert both.lower(np.zeros((99, 7), "f")).as_text().count("@elicit_jax_") == 1


@pytest.mark.parametrize("shape", [(5, 35), (20, 3, 7)])
def test_members_first_are_read_in_place_under_jit(shape):
    def both(x, axis):
        score = lambda x: ej.crps(ej.Ensemble(x, x * x, axis), 0.5).sum()  # noqa: E731
        return jax.value_and_grad(score)(x)

    x, both = (
        np.random.default_rng(0).normal(size=shape).astype("f"),
        jax.jit(both, static_argnums=1),
    )
    (value, gradient), (want, want_gradient) = both(x, 0), both(np.moveaxis(x, 0, -1), -1)
    assert_allclose(value, want, 1e-6)
    assert_allclose(gradient, np.moveaxis(want_gradient, -1, 0), atol=1e-6)
    program = jax.jit(lambda x: ej.crps(ej.Ensemble(x, axis=0), 0.5)).lower(x).compile()
    assert " transpose(" not in program.as_text()


def test_threads_that_compile_at_once_end_with_one_function(monkeypatch):
    """If one replaced another's, it would free code that is running."""
    together, load = threading.Barrier(4, timeout=60), _kernel._load.__wrapped__
    monkeypatch.setattr(_kernel, "_load", lambda *own: (together.wait(), load(*own))[1])
    kernel = case_of(jnp.exp, np.zeros(1, "f")).kernel(("packed", "packed"), 100)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: kernel.loaded, range(4))) == {kernel.loaded}


def test_threads_share_a_long_batch():
    x = np.random.default_rng(0).normal(size=(300_001, 3)).astype("f")
    want = np.abs(x).mean(1) - np.abs(x[:, None] - x[..., None]).mean((1, 2)) / 2
    assert_array_equal(got := crps(x, 0.0), jax.jit(crps)(x, 0.0))
    assert_allclose(got, want, 1e-5, 1e-6)


def test_an_unknown_primitive_is_left_to_xla():
    class Gamma(ej.Entropy):
        def __call__(self, p):
            return lax.lgamma(p + 1).sum()

    slopes = [float(mpmath.digamma(1 + p)) for p in (0.25, 0.75)]
    want = 0.75 * (slopes[1] - slopes[0]) - math.lgamma(1.25) - math.lgamma(1.75)
    for convert in (np.asarray, jnp.asarray):
        assert_allclose(Gamma().score(ej.Categorical(convert([[0.25, 0.75]])), 0), [want], 1e-5)


def test_a_forked_worker_tells_missing_from_invalid_data():
    code = """
        import multiprocessing, numpy as np, jax, elicit_jax as ej
        def job(scale):
            try:
                return ej.crps(ej.Normal(np.zeros(3), np.array(scale)), np.array([1, np.nan, 2]))
            except ValueError as error:
                return str(error)
        jax.jit(lambda x: x + 1)(np.ones(10**6)).block_until_ready()  # starts XLA's threads
        with multiprocessing.get_context("fork").Pool(1) as pool:
            missing, invalid = pool.map_async(job, [[0.0, 1, 0], [1, 1, -2.5]]).get(60)
        np.testing.assert_array_equal(missing, [1, np.nan, 2])
        assert invalid == "`scale` must not be negative, got -2.5 at index 2.", invalid
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(code)], check=True, capture_output=True)


def test_a_thread_that_outlives_the_main_one_still_scores():
    code = """
        import threading, numpy as np, elicit_jax as ej
        from elicit_jax import crps, evaluate
        forecast, outcome = ej.Normal(np.zeros(10**6), 0.0), np.full(10**6, 2.0)
        def job():
            threading.main_thread().join()
            print(crps(forecast, outcome).mean())
            print(evaluate(crps, forecast, outcome, mean=True, chunk_size=10**5))
        threading.Thread(target=job).start()
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    assert done.stdout.split() == ["2.0", "2.0"], done.stderr


def test_a_forked_worker_scores_numpy_arrays():
    code = """
        import multiprocessing, numpy as np, elicit_jax as ej
        def job(n):
            return ej.crps(ej.Normal(np.zeros(n), 1.0), np.ones(n)).mean()
        want = job(300_000)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert np.isclose(pool.apply_async(job, (3_000_000,)).get(60), want)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(code)], check=True, capture_output=True)


def test_a_user_s_function_sees_the_sign_of_a_zero():
    forecast, outcome = ej.Ensemble(np.array([[-0.0], [1.0]])), np.full(2, 0.3)
    assert_array_equal(ej.crps(forecast, outcome, chain=lambda x: jnp.copysign(1.0, x)), [2, 0])
