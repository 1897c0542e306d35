"""A user's function means what it computes now: at each call, in gradients, and in no cache."""

import functools
import gc
import types
import weakref

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

import elicit_jax as ej
from elicit_jax.execution import _one_case, _traced
from elicit_jax.forecasts import POSITIVE, Requirement, as_data, parameter

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(6, 5)), rng.normal(size=6)
P = np.array([0.2, 0.8])


def crps(x, y):
    return abs(x - y[:, None]).mean(-1) - abs(x[:, None] - x[..., None]).mean((1, 2)) / 2


def power_loss(gamma):
    return (gamma - 1) * (P**gamma).sum() - gamma * P[0] ** (gamma - 1)


def weibull_loss(k, y=2.0):
    return -np.log(k) - (k - 1) * np.log(y) + y**k


def gaussian_kernel_loss(t):
    def k(a, b):
        return np.exp(-t * (a - b) ** 2)

    return k(X[:, None], X[..., None]).mean((1, 2)) / 2 + 0.5 - k(X, Y[:, None]).mean(-1)


class Power(ej.Entropy):
    read: object

    def __call__(self, p):
        return jnp.sum(p ** self.read())


class DensityPower(ej.DensityEntropy):
    read: object = eqx.field(static=True)

    def __call__(self, p, weights=1.0):
        return jnp.sum(weights * p ** self.read())


class ScaledMean(ej.properties.Property):
    read: object

    @property
    def report_shape(self):
        return ()

    def __call__(self, p, x):
        return p @ x

    def _loss(self, report, outcome):
        return self.read() * (report - outcome) ** 2

    def _identify(self, report, outcome):
        return outcome - report


def weibull(read):
    class Weibull(ej.Family):
        scale: float = parameter(POSITIVE)

        def __init__(self, scale):
            self.scale = as_data(scale, "scale")

        def _support(self):
            return 0.0, jnp.inf

        def _log_density(self, x):
            k, z = read(), x / self.scale
            return jnp.log(k / self.scale) + (k - 1) * jnp.log(z) - z**k

        def _log_tails(self, x):
            log_upper = -((jnp.maximum(x, 0) / self.scale) ** read())
            return jnp.log(-jnp.expm1(log_upper)), log_upper

    return Weibull(1.0)


class OutsideExponential:
    def __init__(self, read):
        self.read = read

    def log_prob(self, x):
        return jnp.log(self.read()) - self.read() * x

    def cdf(self, x):
        return -jnp.expm1(-self.read() * x)


def root_of(read, inverse=True):
    back = (lambda t: t ** read()) if inverse else None
    return ej.Transformed(ej.Exponential(1.0), lambda e: e ** (1 / read()), back)


def of(score, *arguments, **options):
    return functools.partial(score, *arguments, **options)


# Each maps a function that reads a number to a call, beside the call's value for that number.
USES = {
    "chain": (
        lambda read: of(ej.crps, ej.Ensemble(X), Y, chain=lambda v: jnp.minimum(v, read() - 1)),
        lambda t: crps(np.minimum(X, t - 1), np.minimum(Y, t - 1)),
    ),
    "outcome_weight": (
        lambda read: of(ej.crps, ej.Ensemble(X), Y, outcome_weight=lambda v: 0 * v + read()),
        lambda t: t * crps(X, Y),
    ),
    "kernel": (
        lambda read: of(
            ej.kernel_score, ej.Ensemble(X), Y, kernel=lambda a, b: jnp.exp(-read() * (a - b) ** 2)
        ),
        gaussian_kernel_loss,
    ),
    "Kernel": (
        lambda read: of(
            ej.entropies.Kernel(lambda a, b: read() * jnp.abs(a - b)).score, ej.Ensemble(X), Y
        ),
        lambda t: t * crps(X, Y),
    ),
    "Entropy": (lambda read: of(Power(read).score, ej.Categorical(P), 0), power_loss),
    "DensityEntropy": (
        lambda read: of(DensityPower(read).score, ej.Exponential(1.0), 1.0),
        lambda t: (t - 1) / t - t * np.exp(1 - t),
    ),
    "Separable": (
        lambda read: of(ej.entropies.Separable(lambda p: p ** read()).score, ej.Categorical(P), 0),
        power_loss,
    ),
    "LogDensity": (
        lambda read: of(ej.hyvarinen_score, lambda y: -read() * y**2 / 2, Y),
        lambda t: (t * Y) ** 2 - 2 * t,
    ),
    "coherence_gains": (
        lambda read: of(
            ej.entropies.coherence_gains,
            [0.2],
            [0.5],
            [[0], [1]],
            lambda forecast, y: read() * ej.brier_score(forecast, y),
        ),
        lambda t: t * np.array([0.04 - 0.25, 0.64 - 0.25]),
    ),
    "Ratio": (
        lambda read: of(ej.properties.Ratio(jnp.sin, lambda y: y + read()).identify, 0.5, Y),
        lambda t: np.sin(Y) - 0.5 * (Y + t),
    ),
    "Quantile": (
        lambda read: of(ej.properties.Quantile(0.5, lambda y: read() * y).score, 0.0, Y),
        lambda t: t * abs(Y) / 2,
    ),
    "Linked": (
        lambda read: of(
            ej.properties.Linked(ej.properties.Mean(), jnp.exp, lambda r: r / read()).score, 1.0, Y
        ),
        lambda t: (1 / t - Y) ** 2,
    ),
    "Property": (lambda read: of(ScaledMean(read).score, 0.0, Y), lambda t: t * Y**2),
    "Transformed": (lambda read: of(ej.log_score, root_of(read), 2.0), weibull_loss),
    "bisection": (lambda read: of(ej.log_score, root_of(read, False), 2.0), weibull_loss),
    "quantile": (lambda read: of(root_of(read).quantile, 0.5), lambda t: np.log(2) ** (1 / t)),
    "Truncated": (
        lambda read: of(ej.log_score, ej.Truncated(root_of(read), np.full(3, 1.2)), 2.0),
        lambda t: np.full(3, weibull_loss(t) - 1.2**t),
    ),
    "Family": (lambda read: of(ej.log_score, weibull(read), 2.0), weibull_loss),
    "inversion": (lambda read: of(weibull(read).quantile, 0.5), lambda t: np.log(2) ** (1 / t)),
    "Distribution": (
        lambda read: of(ej.log_score, ej.Distribution(OutsideExponential(read)), 2.0),
        lambda t: 2 * t - np.log(t),
    ),
}
every_use = pytest.mark.parametrize(("build", "want"), USES.values(), ids=USES)


def programs():
    return _traced.run._cache_size() + _one_case._traced.cache_info().misses


def slope(function, t):
    return (np.sum(function(t + 1e-6)) - np.sum(function(t - 1e-6))) / 2e-6


@every_use
def test_a_sweep_follows_its_value_and_compiles_once(build, want):
    state = types.SimpleNamespace(value=1.25)
    call = build(lambda: state.value)
    assert_allclose(call(), want(1.25), rtol=1e-6)
    before = programs()
    for state.value in (1.4, 1.75):
        assert_allclose(call(), want(state.value), rtol=1e-6)
    assert programs() == before


@every_use
def test_what_a_function_closes_over_receives_its_gradient(build, want):
    gradient = jax.grad(lambda t: build(lambda: t)().sum())
    assert_allclose(gradient(1.5), slope(want, 1.5), rtol=1e-3)
    mapped = jax.jit(jax.vmap(gradient))(jnp.array([1.25, 1.75]))
    assert_allclose(mapped, [slope(want, 1.25), slope(want, 1.75)], rtol=1e-3)


@pytest.fixture
def _only_new_garbage():
    """Looking through all that earlier tests have left would take seconds."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.mark.usefixtures("_only_new_garbage")
@pytest.mark.parametrize("name", sorted({*USES} - {"Family", "inversion"}))
@pytest.mark.parametrize("kind", [np.asarray, jnp.asarray])
def test_a_discarded_function_is_released(name, kind):
    def once():
        field = kind(np.full(1000, 1.5, np.float32))
        USES[name][0](lambda: jnp.mean(field))()
        return weakref.ref(field)

    field = once()
    gc.collect()
    assert field() is None


class Floor:
    def __init__(self, level):
        self.level = level

    def __call__(self, v):
        return jnp.maximum(v, self.level[0])

    def method(self, v):
        return self(v)


class FloorModule(eqx.Module):
    level: np.ndarray
    __call__ = Floor.__call__


def floor_at(level, v):
    return jnp.max(jnp.append(level, v))


@pytest.mark.parametrize("place", [np.asarray, jnp.asarray])
@pytest.mark.parametrize(
    "wrap",
    [Floor, FloorModule, lambda level: Floor(level).method, lambda level: of(floor_at, level)],
    ids=["object", "module", "method", "partial"],
)
def test_a_function_follows_an_array_that_is_changed_in_place(wrap, place):
    level = np.zeros(1)
    chain = wrap(level)
    for level[0] in (0.0, 0.5, -1.0):
        got = ej.crps(ej.Ensemble(place(X)), Y, chain=chain)
        assert_allclose(got, crps(np.maximum(X, level), np.maximum(Y, level)), atol=1e-6)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["plain", "jitted"])
def test_new_lambdas_share_one_program(wrap):
    counts = []
    for level in np.array([[0.0], [0.5], [1.0]]):
        got = ej.crps(ej.Ensemble(X), Y, chain=wrap(lambda v, t=level: floor_at(t, v)))
        assert_allclose(got, crps(np.maximum(X, level), np.maximum(Y, level)), atol=1e-12)
        counts.append(programs())
    assert len(set(counts)) == 1


def test_a_function_may_change_what_it_does():
    def chain(v):
        return jax.lax.cond(v > 0, lambda: step(v) * scale, lambda: v)

    for step, scale in [(jnp.sin, 1.0), (jnp.tanh, 1.0), (jnp.tanh, 2.0)]:
        x, y = (np.where(a > 0, getattr(np, step.__name__)(a) * scale, a) for a in (X, Y))
        assert_allclose(ej.crps(ej.Ensemble(X), Y, chain=chain), crps(x, y), atol=1e-12)


@pytest.mark.parametrize("is_reverse", [False, True])
def test_a_custom_derivative_follows_what_only_its_rule_reads(is_reverse):
    for factor in (1.0, 3.0):
        if is_reverse:
            same = jax.custom_vjp(lambda v: v)
            same.defvjp(lambda v: (v, None), lambda _, step, c=factor: (c * step,))
        else:
            same = jax.custom_jvp(lambda v: v)
            same.defjvps(lambda step, *_, c=factor: c * step)
        loss = of(ej.crps, ej.Ensemble(np.zeros(3)), chain=same)
        assert_allclose(jax.grad(loss)(1.0), factor)


def scaled_by_rule(factors, is_reverse):
    def scaled(v):
        return (v * factors).mean()

    if is_reverse:
        ruled = jax.custom_vjp(scaled)
        ruled.defvjp(lambda v: (ruled(v), None), lambda _, step: (scaled(step),))
    else:
        ruled = jax.custom_jvp(scaled)
        ruled.defjvps(lambda step, *_: scaled(step))
    return ruled


@pytest.mark.parametrize("is_reverse", [False, True])
def test_a_custom_derivative_follows_a_float64_array_in_float32(is_reverse):
    factors = np.ones(2)
    with jax.enable_x64(False):
        loss = of(ej.crps, ej.Ensemble(jnp.zeros(3)), chain=scaled_by_rule(factors, is_reverse))
        for factors[:] in (1.0, 2.0, 3.0):
            assert_allclose([loss(1.0), jax.grad(loss)(1.0)], factors, rtol=1e-6)


def test_a_shared_program_does_not_read_the_array_of_an_earlier_rule():
    earlier, later = np.full((2, 5), 2.0)
    ej.crps(ej.Ensemble(jnp.zeros(3)), 1.0, chain=scaled_by_rule(earlier, True))
    earlier[:] = 7
    loss = of(ej.crps, ej.Ensemble(jnp.zeros(3)), chain=scaled_by_rule(later, True))
    assert_allclose(jax.grad(loss)(1.0), 2, rtol=1e-6)


def test_an_entropy_follows_an_attribute_of_its_class():
    class Own(ej.Entropy):
        gamma = 2.0

        def __call__(self, p):
            return jnp.sum(p**self.gamma)

    for Own.gamma in (2.0, 3.0):
        assert_allclose(Own().score(ej.Categorical(P), 0), power_loss(Own.gamma))


def test_the_library_s_own_functions_are_not_traced_again(monkeypatch):
    calls = [
        of(ej.entropies.Kernel().score, ej.Ensemble(X), Y),
        of(ej.entropies.Power(3.0).score, ej.Categorical(P), 0),
        of(ej.log_score, ej.Transformed(ej.Normal(0.0, 1.0), jnp.exp, jnp.log), 1.0),
    ]
    first = [call() for call in calls]
    monkeypatch.delattr(jax, "make_jaxpr")
    for call, want in zip(calls, first, strict=True):
        assert_allclose(call(), want)


def tempered(read):
    class Tempered(ej.Categorical):
        def class_probs(self):
            return jax.nn.softmax(read() * jnp.log(self.probs))

    return of(ej.brier_score, Tempered(P), 0)


def stretched(read):
    class Stretched(ej.Normal):
        def _placement(self):
            return self.loc, read() * self.scale

    return of(ej.log_score, Stretched(0.0, 1.0), 2.0)


def sharpened(read):
    class Sharpened(ej.StudentT):
        @staticmethod
        def _unit_log_density(z, *shapes):
            return -read() * shapes[0] * jnp.abs(z)

    return of(ej.log_score, ej.Mixture(Sharpened([3.0, 3.0], 0.0, 1.0)), 2.0)


def tempered_loss(t):
    return 2 / (1 + 4**-t) ** 2


@pytest.mark.parametrize(
    ("build", "want"),
    [
        (tempered, tempered_loss),
        (stretched, lambda t: 2 / t**2 + np.log(2 * np.pi * t**2) / 2),
        (sharpened, lambda t: 6 * t),
    ],
)
def test_an_override_in_a_forecast_is_followed(build, want):
    state = types.SimpleNamespace(value=1.25)
    call = build(lambda: state.value)
    for state.value in (1.25, 1.75):
        assert_allclose(call(), want(state.value), rtol=1e-6)
    before = programs()
    call()
    assert programs() == before


def test_what_an_override_closes_over_receives_its_gradient_or_is_refused():
    gradient = jax.grad(lambda t: tempered(lambda: t)())
    for t in (1.25, 1.75):
        assert_allclose(gradient(t), slope(tempered_loss, t), rtol=1e-3)
    with pytest.raises(TypeError, match=r"`Stretched\._placement` reads a value"):
        jax.grad(lambda t: stretched(lambda: t)())(1.5)


def test_a_family_s_requirements_are_followed():
    most = 5.0

    class Narrow(ej.Normal):
        def requirements(self, outcome, eps):
            return [Requirement("scale", "be small", self.scale > most, self.scale)]

    assert_allclose(ej.log_score(Narrow(0.0, 2.0), 0.0), np.log(8 * np.pi) / 2)
    most = 1.0
    with pytest.raises(ValueError, match="`scale` must be small"):
        ej.log_score(Narrow(0.0, 2.0), 0.0)


class Affine(eqx.Module):
    coefficients: jax.Array

    def __call__(self, x):
        return self.coefficients[0] + self.coefficients[1] * x


def test_the_gradient_reaches_a_module_through_quadrature():
    def transformed(module):
        return ej.crps(ej.Transformed(ej.Normal(0.0, 1.0), module), 0.7)

    start = jnp.array([0.2, 1.5])
    want = jax.grad(lambda own: ej.crps(ej.Normal(*own), 0.7))(start)
    assert_allclose(jax.grad(transformed)(Affine(start)).coefficients, want, rtol=1e-3)


def test_a_transform_may_have_a_value_for_each_case():
    def loss(k, n=7):
        base = ej.Exponential(np.ones(n))
        return ej.log_score(ej.Transformed(base, lambda e: e ** (1 / k), lambda t: t**k), 2.0)

    k = np.linspace(0.6, 1.8, 7)
    assert_allclose(loss(k), weibull_loss(k), rtol=1e-9)
    gradient = jax.grad(lambda k: loss(k).sum())(jnp.asarray(k))
    assert_allclose(gradient, -1 / k + (2**k - 1) * np.log(2), atol=1e-4)
    with pytest.raises(ValueError, match="must be elementwise"):
        loss(k, ())


@pytest.mark.parametrize("way", ["auto", "explicit", "shard_map"])
def test_users_code_runs_on_sharded_batches(way):
    def loss(slope, loc, y):
        def bent(x):
            return slope * x + jax.nn.softplus(x) + jax.lax.cond(True, lambda: 2 * x, lambda: x)

        law = ej.Transformed(ej.Normal(loc, 1.0), bent)
        members = ej.Ensemble(loc[:, None] + jnp.arange(3.0))
        return ej.log_score(law, y) + ej.crps(members, y, chain=bent)

    def gradient(each):
        return jax.jit(jax.grad(lambda *given: each(*given).sum(), (0, 1)))

    loc, y = jnp.linspace(-1, 1, 8), jnp.linspace(0.1, 2, 8)
    want = gradient(loss)(1.5, loc, y)
    kind = AxisType.Auto if way == "auto" else AxisType.Explicit
    mesh = jax.make_mesh((4,), ("cases",), (kind,), devices=jax.devices("cpu"))
    cases = PartitionSpec("cases")
    loc, y = jax.device_put((loc, y), NamedSharding(mesh, cases))
    with jax.set_mesh(mesh):
        mapped = jax.shard_map(loss, in_specs=(PartitionSpec(), cases, cases), out_specs=cases)
        got = gradient(mapped if way == "shard_map" else loss)(1.5, loc, y)
    jax.tree.map(functools.partial(assert_allclose, rtol=1e-4), got, want)


def test_a_derived_loss_follows_its_statistic():
    def once():
        values = np.array([0.0, 1.0, 3.0])
        found = ej.elicit(lambda p: p @ values, n_outcomes=3)
        for values[2] in (3.0, 5.0):
            assert_allclose(found.score(2.0, [0, 1, 2]), (values - 2) ** 2 / 2, atol=1e-6)
            assert_allclose(found.identify(2.0, [0, 1, 2]), values - 2, atol=1e-6)
        values[:] = 1
        with pytest.raises(ValueError, match="has changed since `elicit` was called"):
            found.score(2.0, 0)
        return weakref.ref(values)

    values = once()
    gc.collect()
    gc.collect()  # JAX's weak caches let go in the first
    assert values() is None


def test_a_statistic_that_reads_a_tracer_is_refused():
    with pytest.raises(ValueError, match="must be a plain number or array"):
        jax.grad(lambda t: ej.elicit(lambda p: t * p[0], n_outcomes=2).score(0.5, 0))(1.0)


class Line(eqx.Module):
    level: float
    offset: object

    def __call__(self, inputs):
        return self.level + self.offset() + 0 * inputs


def test_a_fit_follows_its_model_and_its_score():
    def once():
        shifts = np.zeros(2)
        model = Line(0.0, lambda: shifts[0])

        def score(report, outcome):
            return (report + shifts[1] - outcome) ** 2

        for shifts[:] in [(0, 0), (1, 0), (1, 2)]:
            found = ej.fit(score, model, Y, inputs=np.zeros(6))
            assert_allclose(found.model.level, Y.mean() - shifts.sum(), atol=1e-6)
        return weakref.ref(shifts)

    shifts = once()
    gc.collect()
    assert shifts() is None


def test_a_model_without_its_inputs_is_named():
    with pytest.raises(TypeError, match=r"`Line` maps inputs .* inputs=\.\.\."):
        ej.fit(ej.properties.Mean().score, Line(0.0, float), Y)


def test_evaluate_follows_its_score():
    level = np.zeros(1)
    score = of(ej.crps, chain=Floor(level))
    for level[0] in (0.0, 0.5):
        want = crps(np.maximum(X, level), np.maximum(Y, level))
        assert_allclose(ej.evaluate(score, ej.Ensemble(X), Y, chunk_size=2), want, atol=1e-12)


N = 100_000
BUFFERS = {
    "outcome": lambda x, own: ej.crps(ej.Ensemble(x), own),
    "parameter": lambda x, own: ej.crps(ej.Normal(own, 1.0), x[:, 0]),
    "where": lambda x, own: ej.crps(ej.Ensemble(x), 0.0, where=own.view(bool)[:N]),
    "weights": lambda x, own: ej.average(ej.crps(ej.Ensemble(x), 0.0), own),
    "constant": lambda x, own: ej.crps(ej.Ensemble(x), 0.0, chain=lambda v: v * jnp.mean(own)),
    "gradient": lambda x, own: jax.grad(lambda x: ej.crps(ej.Ensemble(x), own).sum())(x),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("call", BUFFERS.values(), ids=BUFFERS)
def test_a_buffer_may_be_refilled_once_the_call_returns(call, dtype):
    members, memory = jnp.asarray(rng.normal(size=(N, 8)), np.float32), np.empty(N + 16, dtype)
    own = memory[-memory.ctypes.data % 64 // memory.itemsize :][:N]  # which JAX reads in place
    own[:] = 1
    want = np.array(call(members, own))
    for _ in range(3):
        own[:] = 1
        got = call(jnp.sort(members, axis=0) * 0 + members, own)  # it waits for the sort
        own[:] = 0
        assert_allclose(got, want, rtol=1e-5)
