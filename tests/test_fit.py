import json
import runpy
from functools import partial
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import elicit_jax as ej
from elicit_jax.estimation._result import Fit

EXAMPLES = Path(__file__).parents[1] / "examples"
RNG = np.random.default_rng(0)
NOISE = RNG.standard_t(6, 400)


class Line(eqx.Module):
    coefficients: np.ndarray

    def __call__(self, design):
        return design @ self.coefficients


@pytest.mark.parametrize(("loc", "scale"), [(3, 2), (1e6, 1e-2), (-2e-9, 1e-9), (0, 1e9)])
def test_normal_estimates_and_their_errors_in_any_unit(loc, scale):
    y = loc + scale * NOISE
    found = ej.fit(ej.log_score, ej.Normal(0.0, 1.0), y)
    assert found.converged
    assert_allclose(
        [found.model.loc - loc, found.model.scale], [y.mean() - loc, y.std()], rtol=1e-5
    )
    errors = y.std() / 20 * np.array([1, np.sqrt(stats.kurtosis(y) + 2) / 2])
    assert_allclose(jax.tree.leaves(found.standard_errors), errors, rtol=1e-4)


def test_weighted_regression_has_the_sandwich_errors():
    year = np.linspace(1990, 2020, 400)
    design, weights = np.column_stack([np.ones(400), year]), np.linspace(0, 2, 400)
    y = 0.3 * year + NOISE * (year - 1980)
    bread = np.linalg.inv(design.T @ (weights[:, None] * design))
    want = bread @ design.T @ (weights * y)
    terms = design * (weights * (y - design @ want))[:, None]
    y[0] = design[0, 1] = np.nan
    found = ej.fit(ej.properties.Mean().score, Line(np.zeros(2)), y, inputs=design, weights=weights)
    assert_allclose(found.model.coefficients, want, rtol=1e-7)
    errors = np.sqrt(np.diag(bread @ terms.T @ terms @ bread))
    assert_allclose(found.standard_errors.coefficients, errors, rtol=1e-5)
    with pytest.raises(ValueError, match="scores nan at index 0"):
        ej.fit(ej.properties.Mean().score, Line(np.zeros(2)), y, inputs=design)


def test_a_loss_with_kinks():
    y = np.random.default_rng(1).normal(size=4001)
    found = ej.fit(ej.properties.Quantile(0.5).score, 3.0, y)
    assert found.converged
    assert found.model == pytest.approx(np.median(y), abs=1e-3)
    assert found.standard_errors == pytest.approx(np.sqrt(np.pi / 2 / 4001), rel=0.15)
    y[y.argmax()] = 1e9
    with_outlier = ej.fit(ej.properties.Quantile(0.5).score, 3.0, y)
    assert with_outlier.standard_errors == pytest.approx(found.standard_errors, rel=0.05)
    tied = ej.fit(ej.properties.Quantile(0.5).score, 3.3, np.round(y))
    assert tied.converged
    assert tied.model == pytest.approx(0, abs=1e-4)


def test_constrained_parameters():
    labels = np.repeat([0, 1, 2], [10, 30, 60])
    found = ej.fit(ej.brier_score, ej.Categorical(jnp.full(3, 1 / 3)), labels)
    shares = np.array([0.1, 0.3, 0.6])
    assert isinstance(found.model.probs, jax.Array)
    assert_allclose(found.model.probs, shares, rtol=1e-6)
    assert_allclose(found.standard_errors.probs, np.sqrt(shares * (1 - shares) / 100), rtol=1e-5)
    y = NOISE.reshape(-1, 2) @ [[1, 0.5], [0, 2]]
    found = ej.fit(ej.log_score, ej.MultivariateNormal(np.zeros(2), np.eye(2)), y)
    assert_allclose(found.model.covariance, np.cov(y.T, ddof=0), rtol=1e-7)


@pytest.mark.parametrize(("gamma", "best"), [(1.2, 1.003136), (1.15, 4.093675)])
@pytest.mark.parametrize("start", [1.0, 4.0])
def test_the_better_of_two_optima_wins(gamma, best, start):
    grid = np.linspace(-8, 18, 1000)
    density = 0.8 * stats.norm.pdf(grid) + 0.2 * stats.norm.pdf(grid, 10)
    score = partial(ej.pseudospherical_score, gamma=jnp.array(gamma))
    found = ej.fit(score, ej.Normal(0.0, start), grid, weights=density, fixed="loc")
    assert found.model.scale == pytest.approx(best, abs=1e-5)


def test_a_robust_fit_leaves_a_small_cluster_for_a_large_one():
    y = np.where(np.arange(400) < 100, 25, 0) + stats.norm.ppf(RNG.uniform(size=400))
    found = ej.fit(partial(ej.power_score, gamma=2), ej.Normal(25.0, 1.0), y, enlarged=True)
    assert_allclose([found.model.loc, found.model.scale], [0, 1], atol=0.2)
    assert abs(found.mass - 0.75) < 3 * found.mass_standard_error < 0.1


def test_the_mass_stops_at_one():
    y, score = stats.uniform.ppf(np.linspace(0, 1, 400)), partial(ej.power_score, gamma=2)
    plain, enlarged = (ej.fit(score, ej.Normal(0.0, 1.0), y, enlarged=e) for e in (False, True))
    assert enlarged.converged
    assert enlarged.mass == 1
    assert enlarged.model.scale == pytest.approx(plain.model.scale)
    with pytest.raises(ValueError, match="does not depend on the mass"):
        ej.fit(partial(ej.pseudospherical_score, gamma=2), ej.Normal(0.0, 1.0), y, enlarged=True)
    with pytest.raises(TypeError, match="needs a score of densities"):
        ej.fit(ej.crps, ej.Normal(0.0, 1.0), y, enlarged=True)


def test_a_fit_without_a_minimum_has_not_converged():
    design = np.column_stack([np.ones(400), NOISE])

    def logistic(logit, y):
        return ej.log_score(ej.Bernoulli(logit=logit), y)

    separable = ej.fit(logistic, Line(np.zeros(2)), NOISE > 0, inputs=design)
    collinear = ej.fit(logistic, Line(np.zeros(2)), NOISE[::-1] > 0, inputs=np.ones((400, 2)))
    collapsed = ej.fit(ej.log_score, ej.Normal(0.0, 1.0), np.full(400, 2.0))
    dummy = np.arange(400) < 20
    design = np.column_stack([np.ones(400), dummy])
    partly_separable = ej.fit(logistic, Line(np.zeros(2)), dummy | (NOISE > 0), inputs=design)
    for found in (partly_separable, separable, collinear, collapsed):
        assert not found.converged
        assert found.message
        assert np.isnan(jax.tree.leaves(found.standard_errors)[0]).all()


@pytest.mark.optimised
def test_figure_1(tmp_path):
    example = runpy.run_path(str(EXAMPLES / "robust_scale.py"))
    limits = {  # the bias by the power and the pseudospherical score, and the mass
        1.1: (1.345829, 1.345520, 0.997827),
        1.25: (1.084545, 1.073626, 0.978885),
        1.35: (0.724344, 0.606926, 0.921325),
        1.4: (0.410760, 0.207226, 0.852677),
        1.5: (0.202025, 0.070237, 0.822062),
        1.75: (0.164917, 0.016336, 0.806571),
        2.0: (0.188103, 0.006290, 0.802907),
    }
    want = np.array(list(limits.values()))[:, [0, 1, 1, 2]]
    assert_allclose(example["population"](limits), want, atol=2e-6)
    tolerances = [  # finite-sample bias and four standard errors
        (0.035, 0.035, 0.035, 0.0002),
        (0.05, 0.05, 0.05, 0.002),
        (0.035, 0.025, 0.025, 0.006),
        (0.02, 0.017, 0.017, 0.006),
        (0.02, 0.017, 0.017, 0.007),
    ]
    means = example["main"](tmp_path / "figure.png")
    assert (np.abs(means - want[[0, 1, 4, 5, 6]]) < tolerances).all()
    assert (tmp_path / "figure.png").stat().st_size


def test_innsbruck_rain(shared_data):
    expected = json.loads((shared_data / "expected.json").read_text("utf-8"))["rainibk"]
    want = expected["regression_train"]["normal_min_crps"]
    example = runpy.run_path(str(EXAMPLES / "innsbruck_rain.py"))
    fitted, scores = example["main"](next((shared_data / "rainibk").glob("*.csv")))
    assert fitted.converged
    assert_allclose([*fitted.model.loc, *fitted.model.log_scale], want["theta"], atol=1e-5)
    assert fitted.mean_loss == pytest.approx(want["mean_crps"], rel=1e-9)
    assert round(float(scores["regression"]), 3) == 0.876


def test_a_robust_fit_finds_distant_data():
    found = ej.fit(partial(ej.power_score, gamma=1.5), ej.Normal(0.0, 1.0), 30 + NOISE)
    assert found.converged
    assert found.model.loc == pytest.approx(30, abs=0.2)


def test_what_is_estimated():
    class Shifted(eqx.Module):
        slope: jax.Array
        intercept: float

        def __call__(self, y, x):
            return -jnp.sum((y - self.slope * x - self.intercept) ** 2) / 2

    x = np.linspace(-1, 1, 400)
    model = ej.LogDensity(Shifted(jnp.array(0.0), 0.0), x[:, None])
    found = ej.fit(ej.hyvarinen_score, model, (1 + 2 * x + NOISE)[:, None]).model.fn
    assert_allclose([found.slope, found.intercept], np.polyfit(x, 1 + 2 * x + NOISE, 1), rtol=1e-6)
    with pytest.raises(ValueError, match="one loss for each case"):
        ej.fit(lambda f, y: (f - y) ** 2, Line(np.zeros((1, 1))), NOISE, inputs=x[:, None])


def test_a_number_that_a_function_reads_may_change():
    def score(report, y):
        return (report - shift - y) ** 2

    def chain(x):
        return jnp.maximum(x, shift)

    for shift in (0.0, 5.0):
        assert ej.fit(score, 0.0, NOISE).model == pytest.approx(NOISE.mean() + shift)
        assert ej.crps(ej.Ensemble([1.0]), 7.0, chain=chain) == 7 - max(1, shift)


def test_a_fit_prints_its_estimates():
    model, errors = (ej.Censored(ej.Normal(*own), 0.0) for own in [(1.5, 2.0), (0.1, 0.2)])
    result = Fit(model, errors, True, 0.25, 1.0, 0.0, "")
    assert str(result).splitlines() == [
        "Converged. Mean loss 0.25.",
        "base.loc: 1.5 ± 0.1",
        "base.scale: 2 ± 0.2",
        "lower: 0, not estimated",
    ]


@pytest.mark.parametrize("model", [ej.Normal, lambda x: ej.Normal(x, 1.0)])
def test_a_model_must_hold_its_starting_values(model):
    with pytest.raises(TypeError, match="starting values"):
        ej.fit(ej.crps, model, [0.0, 1.0])
