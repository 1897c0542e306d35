"""Every family and wrapper against the definitions, through SciPy's laws and quadrature."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from laws import LAWS, continuous, discrete
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import elicit_jax as ej

OUTCOMES = np.array([-1.0, 0, 0.4, 1, 2, 3, 9])
LEVELS = np.array([0.01, 0.3, 0.52, 0.97])
CLOSE = {"rtol": 1e-9, "atol": 1e-11}


def assert_matches(forecast, law):
    y = jnp.asarray(OUTCOMES)
    mean = law.expect(lambda x: x)
    density = [law.density(y) for y in OUTCOMES]
    assert_allclose(forecast.cdf(y), [law.cdf(y) for y in OUTCOMES], **CLOSE)
    assert_allclose(np.exp(-ej.log_score(forecast, y)), density, **CLOSE)
    assert_allclose(ej.crps(forecast, y), [law.crps(y) for y in OUTCOMES], **CLOSE)
    assert_allclose(forecast.quantile(jnp.array(LEVELS)), list(map(law.quantile, LEVELS)), **CLOSE)
    variance = law.expect(lambda x: (x - mean) ** 2)
    want = (OUTCOMES - mean) ** 2 / variance + np.log(variance)
    assert_allclose(ej.dawid_sebastiani_score(forecast, y), want, **CLOSE)
    squares = law.expect(lambda x: law.density(x))
    assert_allclose(ej.quadratic_score(forecast, y), squares - 2 * np.array(density), **CLOSE)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("name", [name for name in LAWS if name != "squared censored normal"])
def test_a_law_meets_its_definitions(name):
    assert_matches(*LAWS[name])


def test_a_transformed_law_keeps_its_atom():
    forecast, law = LAWS["squared censored normal"]
    assert_allclose(ej.crps(forecast, OUTCOMES), [law.crps(y) for y in OUTCOMES], **CLOSE)
    density = [law.density(y) for y in OUTCOMES]
    assert_allclose(np.exp(-ej.log_score(forecast, OUTCOMES)), density, **CLOSE)
    # The density has a pole at 0, and its square no integral.
    assert ej.power_score(forecast, 1.0, gamma=2.0) == np.inf
    assert ej.power_score(forecast, 1.0, gamma=1.5) == pytest.approx(
        law.expect(lambda x: law.density(x) ** 0.5) / 2 - 1.5 * law.density(1.0) ** 0.5
    )


@pytest.mark.usefixtures("x64")
def test_numpyro_distributions():
    dist = pytest.importorskip("numpyro.distributions")
    assert_matches(
        ej.Distribution(dist.Weibull(1.5, 2.0)), continuous(stats.weibull_min(2, 0, 1.5))
    )
    shifted = dist.TransformedDistribution(dist.Gamma(2.0), dist.transforms.AffineTransform(1, 2))
    assert_allclose(ej.crps(ej.Distribution(shifted), 3.0), ej.crps(ej.Gamma(2, 0.5, loc=1), 3.0))
    assert ej.Distribution(dist.Pareto(1.0, 0.8)).mean() == np.inf
    loc = jnp.arange(6.0).reshape(3, 2)
    mixed = dist.MixtureSameFamily(dist.Categorical(jnp.array([0.3, 0.7])), dist.Normal(loc))
    want = ej.crps(ej.Mixture(ej.Normal(loc, 1.0), [3, 7]), 1.0)
    assert_allclose(ej.crps(ej.Distribution(mixed), 1.0), want, **CLOSE)
    counts = ej.Distribution(dist.Poisson(1.7))
    want = [discrete(stats.poisson(1.7)).crps(y) for y in OUTCOMES]
    assert_allclose(ej.crps(counts, OUTCOMES), want, **CLOSE)

    def total(wrap, loc, scale):
        return ej.crps(wrap(loc, scale), OUTCOMES).sum()

    arguments = jnp.linspace(-1, 1, 7), 2.0
    want = jax.grad(total, (1, 2))(ej.Normal, *arguments)
    got = jax.grad(total, (1, 2))(lambda *own: ej.Distribution(dist.Normal(*own)), *arguments)
    jax.tree.map(lambda a, b: assert_allclose(a, b, **CLOSE), got, want)
    # Its `log_prob` broadcasts to the batch shape that it was built with.
    uniform = ej.Distribution(dist.Uniform(-np.arange(1.0, 8), 10.0))
    assert_allclose(jax.vmap(ej.log_score)(uniform, OUTCOMES), np.log(np.arange(11, 18)))


def test_moments_and_their_absence():
    heavy = ej.StudentT([0.5, 1.5, 3], 2.0, 3.0)
    assert_allclose(heavy.mean(), [np.nan, 2, 2])
    assert_allclose(heavy.variance(), [np.inf, np.inf, 27])
    assert_allclose(ej.GPD([0.5, 1.0]).mean(), [2, np.inf])
    with pytest.raises(ValueError, match=r"`df` must be above 1 .* at index 0"):
        ej.crps(heavy, 0.0)
    with pytest.raises(ValueError, match=r"`xi` must be below 0\.5"):
        ej.dawid_sebastiani_score(ej.GEV(0.5), 0.0)
    # Quadrature follows a tail that barely has a variance, and sees one that has no CRPS.
    pareto = ej.Transformed(ej.Exponential(np.float32([2.2, 1.5, 0.4])), jnp.exp, jnp.log)
    assert_allclose(pareto.variance(), stats.pareto([2.2, 1.5, 0.4]).var(), rtol=1e-3)
    assert ej.crps(pareto, 2.0)[2] == np.inf


def test_bounds_make_any_tail_light_enough():
    law = stats.cauchy()
    want = continuous(law).integral(lambda t: (law.cdf(t) - (t >= 1)) ** 2 * (-2 < t < 3), -2, 1, 3)
    assert ej.crps(ej.Censored(ej.StudentT(1.0), -2, 3), 1.0) == pytest.approx(want, rel=1e-9)


@pytest.mark.usefixtures("x64")
def test_samples_follow_the_law_and_carry_gradients():
    def draws(concentration):
        return ej.Gamma(concentration, 2.0).sample(jax.random.key(0), 4000)

    sample, slope = jax.jvp(draws, (jnp.array([0.5, 3.0]),), (jnp.ones(2),))
    assert sample.shape == (4000, 2)
    assert stats.kstest(np.asarray(sample[:, 1]), stats.gamma(3, 0, 0.5).cdf).pvalue > 0.01
    levels, h = stats.gamma([0.5, 3], 0, 0.5).cdf(sample), np.array([[[1e-6]], [[-1e-6]]])
    high, low = stats.gamma(np.array([0.5, 3]) + h, 0, 0.5).ppf(levels)
    assert_allclose(slope, (high - low) / 2e-6, rtol=1e-6, atol=1e-8)


def test_quantiles_at_the_ends_and_on_steps():
    assert_array_equal(ej.Binomial(5, 0.5).quantile([0, 1 / 32, 0.5, 1]), [0, 0, 2, 5])
    assert_array_equal(ej.GEV(0.5).quantile([0, 1]), [-2, np.inf])
    assert ej.Normal(np.zeros(3), 1.0).quantile([[0.1], [0.9]]).shape == (2, 3)
    with pytest.raises(ValueError, match=r"`level` must lie in \[0, 1\], got 2\. at index 1"):
        ej.Normal(0, 1).quantile([0.5, 2])


@pytest.mark.parametrize(
    ("build", "value", "slope"),
    [
        (lambda x: ej.Poisson(x), 2.0, -2.0),
        (lambda x: ej.Binomial(3, x), 2.0, -6.0),
        (lambda x: ej.NegativeBinomial(2.0, mu=x), 2.0, -2.0),
        (lambda x: ej.LogNormal(0.0, x), 1.0, -(np.pi**-0.5)),
        (lambda x: ej.Censored(ej.Normal(1.0, x), 0.0), 1.0, -(np.pi**-0.5)),
    ],
)
def test_a_point_forecast_has_its_one_sided_gradient(build, value, slope):
    got = jax.value_and_grad(lambda x: ej.crps(build(x), 2.0))(0.0)
    assert_allclose(got, [value, slope], rtol=2e-5)


@pytest.mark.parametrize(
    ("forecast", "message"),
    [
        (lambda: ej.Uniform(1.0, [2, 1]), "`upper` must be above `lower`"),
        (lambda: ej.Binomial([3, 2.5], 0.5), "`count` must be a whole number"),
        (lambda: ej.NegativeBinomial(2, [0.5, 0]), r"`prob` must lie in \(0, 1\]"),
        (lambda: ej.Hypergeometric(2, 2, [4, 5]), "`draws` must be at most"),
        (lambda: ej.Truncated(ej.Exponential(1.0), upper=[1, -1]), "`upper` must leave"),
        (lambda: ej.Truncated(ej.Normal(0, 1), lower_mass=[0, 0.1]), "must be 0 on an infinite"),
        (lambda: ej.Transformed(ej.Uniform([0, -1], 2), jnp.square), "`fn` must be defined and"),
    ],
)
def test_invalid_parameters_are_named(forecast, message):
    with pytest.raises(ValueError, match=f"{message}.* at index 1"):
        ej.log_score(forecast(), 1.0)


def test_too_wide_a_sum_is_refused():
    with pytest.raises(ValueError, match=r"`forecast` at index 1 must span at most"):
        ej.crps(ej.Censored(ej.NegativeBinomial(1, mu=[3, 1e6]), lower=1), 2.0)


def test_only_the_cases_that_need_it_take_the_careful_route():
    """Each result is then the same in any company, and under `vmap`."""
    loc = np.float32([0.5, -30, 1, -12] * 50)
    forecast = ej.Truncated(ej.Normal(loc, 1.0), lower=0.0)
    want = [continuous(stats.truncnorm(-m, np.inf, m), 1).crps(0.125) for m in loc[:4].tolist()]
    assert_allclose(ej.crps(forecast, 0.125), want * 50, rtol=2e-4)
    mapped = jax.jit(jax.vmap(ej.crps, (0, None))).trace(forecast, 0.125)
    assert "stablehlo.case" in mapped.lower(lowering_platforms=("cuda",)).as_text()


def test_long_formulas_run_inside_shard_map():
    mesh, cases = jax.make_mesh((4,), ("cases",), devices=jax.devices("cpu")), jax.P("cases")
    df = jax.device_put(jnp.linspace(2, 9, 8), jax.NamedSharding(mesh, cases))
    slope = jax.grad(lambda df: ej.crps(ej.StudentT(df), 0.5).sum())
    got = jax.jit(jax.shard_map(slope, mesh=mesh, in_specs=cases, out_specs=cases))(df)
    assert_allclose(got, slope(jnp.linspace(2, 9, 8)), rtol=1e-5)


def test_many_components_agree_with_few():
    loc, scale = np.array([0.0, 1, 5, 2]), np.array([1, 2, 0.5, 3])
    few, many = (ej.Mixture(ej.Normal(np.tile(loc, k), np.tile(scale, k))) for k in (1, 2))
    for score in (ej.crps, ej.log_score):
        assert_allclose(score(many, OUTCOMES), score(few, OUTCOMES), rtol=1e-13)


def test_multivariate_normal():
    loc, covariance, y = [1.0, -1], np.array([[2, 0.6], [0.6, 0.5]]), np.array([[0.0, 0], [3, 1]])
    forecast, precision = ej.MultivariateNormal(loc, covariance), np.linalg.inv(covariance)
    want = -stats.multivariate_normal(loc, covariance).logpdf(y)
    assert_allclose(ej.log_score(forecast, y), want)
    assert_allclose(ej.dawid_sebastiani_score(forecast, y), 2 * want - 2 * np.log(2 * np.pi))
    slopes = (y - loc) @ precision
    assert_allclose(ej.hyvarinen_score(forecast, y), (slopes**2).sum(-1) - 2 * precision.trace())
    assert_allclose(np.cov(forecast.sample(jax.random.key(0), 20000).T), covariance, atol=0.05)
    with pytest.raises(ValueError, match="`covariance` must be symmetric"):
        ej.log_score(ej.MultivariateNormal(loc, np.tril(covariance)), y)


def test_kernel_density():
    members = np.array([[0.0, 1, 1.5, 4, 9], [0, 0, 0, 0, 2]])
    spreads = np.array([stats.iqr(members[0]) / 1.34, members[1].std(ddof=1)])
    want = -np.log(stats.norm(members, 1.06 * spreads[:, None] * 5**-0.2).pdf(0.7).mean(-1))
    assert_allclose(ej.log_score(ej.kernel_density(ej.Ensemble(members)), 0.7), want)
    padded = ej.Ensemble(np.pad(members, ((0, 0), (1, 0)), constant_values=np.nan))
    assert_allclose(ej.log_score(ej.kernel_density(padded, nan_policy="omit"), 0.7), want)
    assert np.isnan(ej.log_score(ej.kernel_density(padded, 1.0), 0.7)).all()


def test_scores_within_an_interval():
    law, y, bounds = stats.logistic(0.5, 1.5), np.array([-1.0, 1, 9]), {"lower": 0, "upper": 2}
    inside, forecast = law.cdf(2) - law.cdf(0), ej.Logistic(0.5, 1.5)
    want = -np.log([1 - inside, law.pdf(1), 1 - inside])
    assert_allclose(ej.censored_log_score(forecast, y, **bounds), want)
    want = [0, -np.log(law.pdf(1) / inside), 0]
    assert_allclose(ej.conditional_log_score(forecast, y, **bounds), want)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    "function",
    [
        lambda b: ej.Censored(ej.Normal(0.0, 1.0), b).variance(),
        lambda b: ej.Truncated(ej.GPD(0.1, b), lower_mass=0.3).mean(),
        lambda b: ej.crps(ej.Mixture(ej.Censored(ej.Normal([0.0, 1], 1.0), [b, -1.0])), 1.0),
        lambda b: ej.quadratic_score(ej.Mixture(ej.Uniform([-0.5, b], [1.5, 3.0])), 0.1),
        lambda b: ej.crps(ej.Transformed(ej.Censored(ej.Normal(b, 1.0), 0.0), jnp.sqrt), 1.0),
        jax.grad(lambda s: ej.crps(ej.Mixture(ej.Normal([0.0, 1], [s, 0.5])), 0.0)),
    ],
)
def test_gradients_where_points_of_a_law_coincide(function):
    both = jax.jit(jax.value_and_grad(function))
    difference = (both(0.5 + 1e-5)[0] - both(0.5 - 1e-5)[0]) / 2e-5
    assert_allclose(both(0.5)[1], difference, rtol=0, atol=1e-7)


def test_mixtures_of_heavy_tails_and_components_without_weight():
    heavy = ej.Mixture(ej.StudentT([5, 1], np.arange(6).reshape(3, 2)), [[1, 0], [1, 1], [1, 0]])
    assert_allclose(heavy.mean(), [0, np.nan, 4])
    assert ej.Mixture(ej.Uniform([0, 5], [1, 6]), [1, 0]).quantile(1.0) == 1
    one = ej.Mixture(ej.Censored(ej.Normal(0.0, 1.0), [-1.0, 0.0]), [1, 0])
    assert ej.log_score(one, 0.0) == pytest.approx(-stats.norm.logpdf(0))
    assert ej.crps(ej.Mixture(ej.Normal([0, 1], 1), [1, 0]), np.inf) == np.inf


def test_transformations_that_level_off_or_turn():
    base = ej.Normal(0.0, 1.0)
    assert ej.Transformed(base, jax.nn.relu).cdf(0.0) == pytest.approx(0.5)
    squashed = ej.Transformed(base, lambda x: x / jnp.sqrt(1 + x * x))
    assert_allclose(squashed.quantile([0, 1]), [-1, 1])
    assert_array_equal(ej.log_score(ej.Transformed(base, jnp.tanh), [-1, 1]), np.inf)
    merging = ej.Transformed(ej.Poisson(2), lambda k: jnp.minimum(k, 3))
    for turning in (
        ej.Transformed(ej.Normal(10, 1), jnp.square),
        ej.Transformed(base, jnp.floor),
        ej.Transformed(base, lambda x: x - jnp.clip(2 * (x - 0.8), 0, 0.2)),
        ej.Transformed(base, lambda x: x - jnp.clip(x, -0.1, 0.1)),
        merging,
    ):
        with pytest.raises(ValueError, match="`fn` must be defined and increasing"):
            turning.cdf(1.0)


@pytest.mark.parametrize(("of_loc", "of_outcome"), ["fd", "df"])
def test_an_outcome_on_a_bound_in_another_precision(of_loc, of_outcome):
    forecast = ej.Censored(ej.Normal(np.zeros(2, of_loc), 1.0), 0.1)
    want = [-stats.norm.logcdf(0.1), -stats.norm.logpdf(0.2)]
    assert_allclose(ej.log_score(forecast, np.array([0.1, 0.2], of_outcome)), want, rtol=1e-7)


def test_a_bound_that_cuts_nothing_is_no_atom():
    assert ej.log_score(ej.Censored(ej.Exponential(2.0), 0.0), 0.0) == pytest.approx(-np.log(2))


@pytest.mark.optimised
def test_truncation_far_out_in_float32():
    """The law tends to an exponential one of rate `z`."""
    z = np.float32([1e3, 1e4, 1e6])
    forecast, y = ej.Truncated(ej.Normal(-z, 1.0), 0.0), 2 / z
    assert_allclose(ej.crps(forecast, y), (0.5 + 2 * np.exp(-2)) / z, rtol=2e-5)
    value, slope = jax.vmap(jax.value_and_grad(ej.log_score))(forecast, y)
    assert_allclose(value, 2 - np.log(z), rtol=2e-5)
    assert_allclose(slope.base.scale, -2, rtol=2e-5)


def test_masked_members_stay_out_of_a_kernel_density():
    members, keep = jnp.array([[0, 1, 2.5], [np.nan, 1, 2], [1, 1, 1]]), np.arange(3) == 0
    slope = jax.grad(
        lambda x: ej.log_score(ej.kernel_density(ej.Ensemble(x)), 0.5, where=keep).sum()
    )(members)
    assert np.isfinite(slope[0]).all()
    assert_array_equal(slope[1:], 0)


def test_variance_of_a_count_has_a_slope_where_it_is_zero():
    assert jax.grad(lambda rate: ej.Poisson(rate).variance())(0.0) == 1
    assert jax.grad(lambda prob: ej.Binomial(5, prob).variance())(1.0) == -5


@pytest.mark.parametrize(
    "score",
    [
        lambda x: ej.crps(ej.Laplace(x, 1.0), 0.0),
        lambda x: ej.log_score(ej.Truncated(ej.Logistic(x, 1.0), 0.0, 2.0), 1.0),
        lambda x: ej.log_score(ej.Transformed(ej.Normal(x, 1.0), jnp.exp), 1.0),
    ],
    ids=["location and scale", "areas", "transformed"],
)
def test_programs_keep_no_tracers(score, request):
    gc.freeze()  # the check collects garbage many times
    request.addfinalizer(gc.unfreeze)
    with jax.checking_leaks():
        assert jax.eval_shape(score, 0.5).shape == ()


def test_quadrature_at_an_outcome_whose_nodes_overflow():
    forecast = ej.Censored(ej.Mixture(ej.Normal(np.float32([0, 2]), 1.0)), 0.0)
    outcome = np.float32([1e30, 3e38, -1e30])
    assert_allclose(ej.crps(forecast, outcome), np.abs(outcome), rtol=1e-6)


def test_a_count_law_has_its_gradient_on_the_edge_of_its_parameters():
    def slope(law, at):
        return jax.grad(lambda t: ej.crps(ej.Censored(law(t), upper=5.0), 2.0))(at)

    # To first order one count moves by 1, towards the outcome, which gains twice its chance.
    assert_allclose(slope(ej.Poisson, 0.0), -2, 1e-4)
    assert_allclose([slope(lambda p: ej.Binomial(4, p), at) for at in (0.0, 1.0)], [-8, 8], 1e-4)
    mixed = jax.grad(lambda t: ej.log_score(ej.Mixture(ej.Poisson(jnp.stack([t, 2.0]))), 1.0))
    assert_allclose(mixed(0.0), -np.exp(2) / 2, 1e-4)
    assert_allclose(jax.grad(lambda t: ej.Poisson(t).cdf(0.0))(0.0), -1, 1e-4)
    assert_allclose(jax.grad(lambda t: ej.quadratic_score(ej.Poisson(t), 1.0))(0.0), -4, 1e-4)


def test_a_given_inverse_must_undo_the_function():
    base = ej.Normal(np.float32([0, 30]), 1.0)
    for fn, wrong in [(jnp.exp, jnp.log10), (jnp.exp, jnp.exp), (lambda x: 2 * x, lambda y: y)]:
        with pytest.raises(ValueError, match="`inverse` must undo `fn`"):
            ej.Transformed(base, fn, wrong).cdf(1.0)
    pairs = [(jnp.exp, jnp.log), (jax.nn.relu, lambda y: y), (jnp.tanh, jnp.arctanh)]
    for fn, inverse in pairs:
        at = np.float32(fn(0.5))
        assert_allclose(ej.Transformed(base, fn, inverse).cdf(at), base.cdf(0.5), 1e-5)
