import itertools
import json

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from scipy.stats import norm, t

import elicit_jax as ej
from elicit_jax.diagnostics import corp, murphy
from elicit_jax.diagnostics._tabulated import tabulated
from elicit_jax.properties import Expectation, Expectile, Huber, Linked, Mean, Quantile, Ratio


class Own(ej.Property):
    """A known property in a class of the user's, which takes the general path."""

    base: ej.Property
    sign: float = eqx.field(static=True, default=1.0)
    report_shape = ()

    def __call__(self, p, x):
        return self.base(p, x)

    def _loss(self, report, outcome):
        return self.base._loss(report, outcome)

    def _identify(self, report, outcome):
        return self.sign * self.base._identify(report, outcome)


KNOWN = {  # each with its level, and the size of the elementary score at a distance
    "mean": (Mean(), 0.5, np.abs),
    "quantile": (Quantile(0.3), 0.3, np.ones_like),
    "expectile": (Expectile(0.8), 0.8, np.abs),
    "huber": (Huber(0.75, 0.4), 0.4, lambda gap: np.minimum(np.abs(gap), 0.75)),
}


def elementary(name, x, y, thresholds):
    _, level, size = KNOWN[name]
    theta = np.asarray(thresholds)[:, None]
    is_between = (np.minimum(x, y) <= theta) & (theta < np.maximum(x, y))
    return is_between * np.abs((y < x) - level) * size(y - theta)


def tied_sample(seed, n=40):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=n)
    a, b, y = np.round(4 * (signal + rng.normal(size=(3, n)))) / 4
    return a, b, y, rng.uniform(0.1, 2, n)


@pytest.fixture(scope="module")
def expected(shared_data):
    return json.loads((shared_data / "expected.json").read_text())


@pytest.mark.parametrize("name", KNOWN)
@pytest.mark.parametrize("offset", [0, 2.0**40])
def test_murphy_is_the_definition_on_both_sides_of_every_knot(name, offset):
    for seed in range(8):
        a, b, y, w = tied_sample(seed)
        found = murphy({"a": a + offset, "b": b + offset}, y + offset, KNOWN[name][0], weights=w)
        theta = found.thresholds - offset
        assert set(theta) >= {*a, *b, *y}
        for x, at, before in zip((a, b), found.scores, found.left_limits, strict=True):
            assert_allclose(at, elementary(name, x, y, theta) @ w / w.sum(), rtol=1e-13)
            assert_allclose(before, elementary(name, x, y, theta - 1e-11) @ w / w.sum(), atol=1e-10)


@pytest.mark.parametrize(("name", "factor"), [*zip(KNOWN, (4, 1, 2, 2), strict=True)])
def test_murphy_integrates_to_the_score(name, factor):
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    found = murphy(x, y, own := KNOWN[name][0])
    area = (found.scores[:-1] + found.left_limits[1:]) @ np.diff(found.thresholds) / 2
    assert_allclose(factor * area, own.score(x, y).mean(), rtol=1e-12)


def test_murphy_keeps_its_digits_beside_an_outlier_and_takes_thresholds_in_any_order():
    x, _, y, w = tied_sample(1)
    x[0], y[0], theta = -3e17, -1e17, [1.1, -0.3, 0.25, 1.1, 50.0]
    found = murphy(x, y, Mean(), thresholds=theta, weights=w)
    assert_allclose(found.scores, elementary("mean", x, y, theta) @ w / w.sum(), rtol=1e-13)


@pytest.mark.parametrize("name", ["quantile", "huber"])
def test_a_users_property_gives_what_the_known_one_does(name):
    a, b, y, w = tied_sample(2)
    known, reports = KNOWN[name][0], {"a": a, "b": b}
    general = murphy(reports, y, Own(known), weights=w)
    fast = murphy(reports, y, known, weights=w, thresholds=general.thresholds)
    assert set(general.thresholds) >= {*a, *b, *y}
    assert_allclose(general.scores, fast.scores, atol=1e-14)
    assert_allclose(general.left_limits, fast.left_limits, atol=1e-14)
    assert_allclose(general.dominance().leads, fast.dominance().leads, atol=1e-3)
    assert (general.dominance().is_exact, fast.dominance().is_exact) == (False, True)
    general, fast = (corp(a, y, own, weights=w) for own in (Own(known), known))
    assert_allclose(general.recalibrated, fast.recalibrated, atol=1e-12)
    assert_allclose(general.miscalibration, fast.miscalibration, rtol=1e-12)


def test_a_derived_property_gives_what_the_known_one_does():
    found = ej.elicit(lambda p: p[1], n_outcomes=2)
    rng = np.random.default_rng(0)
    y = rng.random(40) < (x := rng.uniform(0.05, 0.95, 40))
    derived, known = corp(x, y, found), corp(x, y)
    assert_allclose(derived.recalibrated, known.recalibrated, atol=1e-7)
    assert_allclose(2 * derived.miscalibration, known.miscalibration, rtol=1e-6)
    table = tabulated(derived._ordered.balance, derived._ordered.reports)
    assert_allclose(table.take(np.arange(40)[::-1])(x), y[np.argsort(-x)] - x, atol=1e-6)
    band = derived.band(resamples=20)
    assert np.mean((band.lower <= band.reports) & (band.reports <= band.upper)) > 0.9
    curves = (murphy(x, y, own, thresholds=[0.3]).scores for own in (found, Mean()))
    assert_allclose(next(curves), 2 * next(curves), rtol=1e-6)


def test_ratios_are_weighted_means():
    x, _, y, _ = tied_sample(3)
    own, mass = Ratio(lambda y: y * jnp.maximum(y, 0), lambda y: jnp.maximum(y, 0)), y.clip(0)
    scale, theta = mass.mean(), [0.5, 1.0, 2.0]
    assert_allclose(
        murphy(x, y, own, thresholds=theta).scores,
        scale * murphy(x, y, weights=mass, thresholds=theta).scores,
    )
    assert_allclose(corp(x, y, own).miscalibration, scale * corp(x, y, weights=mass).miscalibration)
    assert_allclose(corp(x, y, Expectation(jnp.square)).recalibrated, corp(x, y**2).recalibrated)


def test_a_falling_link_turns_the_axis_round():
    a, b, y, _ = tied_sample(4)
    own = Linked(Quantile(0.3), jnp.negative, jnp.negative)
    linked, plain = murphy(-a, y, own), murphy(a, y, Quantile(0.3))
    assert_array_equal(linked.thresholds, -plain.thresholds[::-1])
    assert_allclose(linked.scores, plain.left_limits[::-1])
    linked, plain = corp(-b, y, own), corp(b, y, Quantile(0.3))
    assert_array_equal(linked.recalibrated, -plain.recalibrated[::-1])
    assert_allclose(linked.band(resamples=9).lower, -plain.band(resamples=9).upper[::-1])


@pytest.mark.parametrize("name", KNOWN)
def test_dominance_agrees_with_a_fine_grid(name):
    rng, verdicts = np.random.default_rng(0), set()
    grid = np.add.outer(np.arange(-1, 6, 0.25), [0, -1e-9]).ravel()
    for a, b, y in rng.integers(0, 5, (150, 3, 3)):
        gap = (elementary(name, a, y, grid) - elementary(name, b, y, grid)).mean(1)
        leaders = "a" * int(gap.min() < -1e-7) + "b" * int(gap.max() > 1e-7)
        found = murphy({"a": a, "b": b}, y, KNOWN[name][0], thresholds=0).dominance()
        assert found.dominant == (leaders if len(leaders) == 1 else None)
        assert_allclose(found.leads, [-gap.min(), gap.max()], atol=1e-8)
        verdicts.add(found.dominant)
    assert verdicts == {"a", "b", None}


def test_the_difference_band_is_newey_and_wests():
    a, b, y, _ = tied_sample(5, 60)
    found = murphy({"a": a, "b": b}, y, thresholds=[0.0, 0.6]).difference(lags=2, level=0.9)
    gaps = elementary("mean", a, y, [0, 0.6]) - elementary("mean", b, y, [0, 0.6])
    centred = gaps - gaps.mean(1, keepdims=True)
    kernel = np.maximum(1 - np.abs(np.subtract.outer(range(60), range(60))) / 3, 0)
    error = np.sqrt(np.sum(centred @ kernel * centred, 1)) / 60
    assert_allclose(found.upper, gaps.mean(1) + t.ppf(0.95, 30) * error)
    # Copies of a case at the same time are no more evidence.
    a, b, y = (np.column_stack([v, v]) for v in (a, b, y))
    twice = murphy({"a": a, "b": b}, y, thresholds=[0.0, 0.6]).difference(lags=2)
    assert_allclose(twice.standard_error, error)


@pytest.mark.parametrize("own", [Expectile(0.8), Own(Expectile(0.8))], ids=["known", "own"])
def test_the_difference_band_with_weights_and_an_unbalanced_panel(own):
    a, b, y, w = tied_sample(6, 120)
    w, theta = w * (np.arange(120) % 5 > 0), np.linspace(3, -3, 25)
    a2, b2, y2, w2 = (v.reshape(40, 3) for v in (a, b, y, w))
    found = murphy({"a": a2, "b": b2}, y2, own, thresholds=theta, weights=w2).difference(lags=3)
    gaps = elementary("expectile", a, y, theta) - elementary("expectile", b, y, theta)
    mean = np.average(gaps, 1, w)
    terms = ((gaps - mean[:, None]) * w / w.sum()).reshape(25, 40, 3).sum(-1)
    kernel = np.maximum(1 - np.abs(np.subtract.outer(range(40), range(40))) / 4, 0)
    assert_allclose(found.difference, mean, atol=1e-15)
    assert_allclose(found.standard_error**2, np.sum(terms @ kernel * terms, 1), atol=1e-15)


def test_a_quantiles_band_keeps_its_width_without_exceedances():
    y = np.arange(20.0)  # as a third of all samples are, if 25 is the 95% quantile
    found = murphy(
        {"a": 0 * y + 24, "b": 0 * y + 26}, y, Quantile(0.95), thresholds=25
    ).difference()
    assert_allclose(found.standard_error, np.sqrt(0.05 * 0.95 / 20))
    assert found.lower < 0 < found.upper


def test_there_is_no_band_at_a_threshold_that_few_times_reach():
    a, y = np.arange(20.0), np.random.default_rng(0).normal(10, 5, 20)
    thresholds = [13.5, 14.5, 15.5, 30]  # which 6, 5, 4 and 0 reports exceed
    for shaped in (np.asarray, lambda v: np.column_stack([v, v])):
        curves = murphy({"a": shaped(a), "b": shaped(0 * a)}, shaped(y), thresholds=thresholds)
        found = curves.difference(lags=0)
        assert np.isnan([found.lower, found.upper]).tolist() == [[False, False, True, True]] * 2
        assert_allclose(found.difference, curves.scores[0] - curves.scores[1], atol=1e-15)
        assert "absent at 2," in repr(found)
    overlapping = curves.difference(horizon=2, lags=1)
    assert np.isnan(overlapping.lower).tolist() == [
        False,
        True,
        True,
        True,
    ]


def test_the_difference_band_covers_for_overlapping_forecasts():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        a, b, y = np.lib.stride_tricks.sliding_window_view(rng.normal(size=(3, 403)), 4, 1).sum(-1)
        found = murphy({"a": a, "b": b}, y, thresholds=0.0)
        bands = found.difference(horizon=4), found.difference(), found.difference(lags=0)
        covered.append([band.lower[0] < 0 < band.upper[0] for band in bands])
    told, untold, without_lags = np.mean(covered, 0)
    assert without_lags < 0.9 < 0.92 < min(told, untold)


def test_inflation(shared_data, expected):
    table, want = pl.read_csv(shared_data / "inflation/inflation_mean.csv"), expected["inflation"]
    for key, own in {"mean": Mean(), "median": Quantile(0.5)}.items():
        reports = table.select("spf", "michigan")
        found = murphy(reports, table["rlz"], own, thresholds=want["murphy"]["theta"])
        assert_allclose(found.scores, [want["murphy"][key][who] for who in found.names], rtol=1e-12)
        assert found.dominance().dominant is None
    assert_allclose(corp(table["spf"], table["rlz"]).score, want["mse"]["spf"], rtol=1e-12)


@pytest.mark.parametrize(
    ("key", "options"),
    [
        ("brier", {}),
        ("log", {"score": ej.log_score}),
        ("log", {"property": ej.entropies.Shannon()}),
    ],
)
def test_niamey(shared_data, expected, key, options):
    table = pl.read_csv(shared_data / "niamey/precip_niamey_2016.csv")
    for name, want in expected["niamey"][key].items():
        found = corp(table[name], table["obs"], **options)
        parts = found.score, found.miscalibration, found.discrimination, found.uncertainty
        assert_allclose(parts, [float(want[k]) for k in ("score", "mcb", "dsc", "unc")], rtol=1e-12)
        levels = expected["niamey"]["recalibrated_levels"][name]
        assert_allclose(np.unique(found.recalibrated.round(13)), levels, atol=1e-12)


def statistic_of(name, y, w):
    """The least root of the summed identification function."""
    _, level, size = KNOWN[name]
    if name == "quantile":
        return min(v for v in y if w @ (y <= v) >= level * w.sum() - 1e-12)

    def total(r):
        return w @ ((level - (y <= r)) * size(y - r)) - 1e-13

    return brentq(total, y.min() - 1, y.max() + 1, xtol=1e-13)


@pytest.mark.parametrize("name", KNOWN)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_corp_is_the_min_max_formula_with_ties_pooled(name, is_weighted):
    for seed in range(4):
        x, _, y, w = tied_sample(seed)
        x, w = np.round(x), w if is_weighted else np.ones(len(x))
        found = corp(x, y, own := KNOWN[name][0], weights=w)
        assert_array_equal(found.reports, reports := np.unique(x))
        table = np.full((len(reports), len(reports)), np.nan)
        for i, j in itertools.combinations_with_replacement(range(len(reports)), 2):
            inside = (reports[i] <= x) & (x <= reports[j])
            table[i, j] = statistic_of(name, y[inside], w[inside])
        fit = np.array([table[: k + 1, k:].min(1).max() for k in range(len(reports))])
        assert_allclose(found.recalibrated, fit, atol=1e-10)
        best, constant = (
            np.average(own.score(report, y), weights=w)
            for report in (fit[reports.searchsorted(x)], np.full(len(x), table[0, -1]))
        )
        assert_allclose([found.discrimination, found.uncertainty], [constant - best, constant])
        assert_allclose(found.score, found.miscalibration + best)


def test_corp_takes_a_fit_on_the_edge_of_the_domain():
    found = corp([0.5, 1, 2, 3], [0, 0, 3, 1], Mean.poisson())
    assert_array_equal(found.recalibrated, [0, 0, 2, 2])
    assert_allclose(found.score - found.miscalibration, (3 * np.log(1.5) + np.log(0.5)) / 2)


@pytest.mark.parametrize("kind", ["probability", "mean", "quantile"])
def test_consistency_bands_hold_calibrated_curves_and_not_biased_ones(kind):
    rng, shares = np.random.default_rng(0), []
    for _ in range(15):
        x, noise = rng.uniform(0.1, 0.7, 250), rng.normal(size=250)
        y = x * (1 + (noise - norm.ppf(0.3) * (kind == "quantile")) / 2)
        y = norm.cdf(noise) < x if kind == "probability" else y
        own = KNOWN["quantile" if kind == "quantile" else "mean"][0]
        fits = (corp(report, y, own) for report in (x, x + 0.29))
        pairs = [(fit.recalibrated, fit.band(resamples=40)) for fit in fits]
        shares.append([np.mean((b.lower <= fit) & (fit <= b.upper)) for fit, b in pairs])
    calibrated, biased = np.mean(shares, 0)
    assert 0.8 < calibrated < 0.95
    assert biased < 0.15


@pytest.mark.parametrize("kind", ["probability", "mean", "quantile"])
def test_a_band_of_pooled_cases_has_the_width_that_theory_gives(kind):
    rng, n = np.random.default_rng(0), 30_000
    x = np.repeat([0.2, 0.5], n // 2)
    y = rng.random(n) < x if kind == "probability" else x + rng.normal(size=n)
    band = corp(x, y, Quantile(0.5) if kind == "quantile" else Mean()).band()
    spread = {"probability": np.sqrt([0.16, 0.25]), "mean": 1, "quantile": np.sqrt(np.pi / 2)}[kind]
    assert_allclose(band.upper - band.lower, 2 * 1.645 * spread / np.sqrt(n / 2), rtol=0.2)


def test_an_outlier_leaves_a_medians_band_alone():
    x, y = np.zeros(40), np.random.default_rng(0).normal(size=40)
    bands = (corp(x, np.where(y == y.max(), top, y), Quantile(0.5)).band() for top in (5, 1e9))
    assert_allclose(next(bands)[1:3], next(bands)[1:3], rtol=0.05)


@pytest.mark.parametrize("diagnostic", [murphy, corp])
def test_properties_without_the_method_are_refused(diagnostic):
    x, _, y, _ = tied_sample(0)
    with pytest.raises(ValueError, match="single numbers"):
        diagnostic(np.column_stack([x, x]), y, ej.properties.VarEs(0.1))
    with pytest.raises(ValueError, match="changes sign upwards"):
        diagnostic(x, y, Own(Huber(0.75, 0.4), -1.0))
    with pytest.raises(TypeError, match="must be a property"):
        diagnostic(x, y, "mean")


def test_bad_calls_are_named():
    x, b, y, _ = tied_sample(0)
    with pytest.raises(ValueError, match="by name"):
        murphy([x, b], y)
    with pytest.raises(ValueError, match="needs two forecasters"):
        murphy(x, y).dominance()
    with pytest.raises(ValueError, match="Too few cases"):
        murphy({"a": x, "b": b}, y).difference(horizon=9)
    with pytest.raises(ValueError, match=r"`prob` must lie in \[0, 1\], got 1.5 at index 1"):
        corp([0.5, 1.5], [0, 1], score=ej.log_score)
    with pytest.raises(ValueError, match="A band needs 10 cases"):
        corp(x[:5], y[:5]).band()
    with pytest.raises(ValueError, match="has no best report"):
        corp(x, y, Ratio(lambda y: y, lambda y: y > 0))
    with pytest.raises(ValueError, match="consistent for the property"):
        corp([0.9, 0.9, 0.9], [1, 1, 0], score=lambda forecast, y: np.abs(forecast.prob - y))
