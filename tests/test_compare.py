"""`ej.compare` against definitions and published figures, and its tests' levels and power."""

import itertools
import json
import math

import numpy as np
import polars as pl
import pytest
from scipy import stats

from elicit_jax import compare
from elicit_jax.compare._bootstrap import resampled_deviations
from elicit_jax.compare._confidence_set import _by_range


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def overlapping(rng, h, *shape):
    """Errors of forecasts `h` steps ahead, with variance 1."""
    shocks = rng.normal(size=(*shape[:-1], shape[-1] + h - 1))
    return sum(shocks[..., i : i + shape[-1]] for i in range(h)) / math.sqrt(h)


def rejections(differences, **options):
    tests = (compare.diebold_mariano(d, 0 * d, **options) for d in differences)
    return np.mean([test.p_value <= 0.05 for test in tests])


def test_inflation_reproduces_the_reference(shared_data):
    expected = json.loads((shared_data / "expected.json").read_text())["inflation"]
    expected = expected["diebold_mariano"]
    table = pl.read_csv(shared_data / "inflation" / "inflation_mean.csv")
    a, b = ((table[name] - table["rlz"]) ** 2 for name in ("spf", "michigan"))
    cases = [("hac", 4, "bartlett_lags4", "statistic", "p_normal")]
    for h in (1, 4, 5):
        cases.append(("original", h, f"rectangular_h{h}", "statistic", "p_normal"))
        cases.append(("hln", h, f"rectangular_h{h}", "statistic_hln", "p_hln_t"))
    for method, h, entry, statistic, p in cases:
        test = compare.diebold_mariano(a, b, horizon=h, method=method)
        assert test.statistic == pytest.approx(expected[entry][statistic], rel=1e-9)
        assert test.p_value == pytest.approx(expected[entry][p], rel=1e-9)


@pytest.mark.parametrize("scale", [1e-170, 1, 1e170])
def test_one_step_ahead_is_the_paired_t_test(rng, scale):
    a, b = rng.exponential(size=(2, 30))
    test = compare.diebold_mariano(scale * a, scale * b, method="hln")
    paired = stats.ttest_rel(a, b)
    assert (test.statistic, test.p_value) == pytest.approx(tuple(paired))
    assert np.divide(test.interval(0.9), scale) == pytest.approx(paired.confidence_interval(0.9))
    assert f"p = {paired.pvalue:.3g}" in str(test)


def test_variances_follow_their_definitions(rng):
    n, h, d = 64, 3, overlapping(rng, 3, 64)
    g = [(d[k:] - d.mean()) @ (d[: n - k] - d.mean()) / n for k in range(4)]
    waves = np.cos(np.pi * np.outer(range(1, 15), np.arange(n) + 0.5) / n)
    variances = {
        "original": g[0] + 2 * (g[1] + g[2]),
        "hln": (g[0] + 2 * (g[1] + g[2])) * n / (n + 1 - 2 * h + h * (h - 1) / n),
        "hac": g[0] + 2 * (0.75 * g[1] + 0.5 * g[2] + 0.25 * g[3]),
        "cosine": np.mean(2 / n * (waves @ d) ** 2),
    }
    for method, variance in variances.items():
        test = compare.diebold_mariano(d, 0 * d, horizon=h, method=method)
        assert test.statistic == pytest.approx(d.mean() / math.sqrt(variance / n))


@pytest.mark.parametrize(
    ("method", "n", "h"),
    [
        ("hln", 10, 1),
        ("hln", 200, 4),
        ("original", 400, 4),
        ("hac", 400, 1),
        ("cosine", 12, 4),
        ("cosine", 28, 4),
    ],
)
def test_diebold_mariano_holds_its_level_and_has_power(rng, method, n, h):
    noise = overlapping(rng, h, 1000, n)
    assert 0.03 < rejections(noise, horizon=h, method=method) < 0.075
    assert rejections(noise[:200] + 6 * math.sqrt(h / n), horizon=h, method=method) > 0.8


SOME = np.random.default_rng(1).exponential(size=40)
UNTESTABLE = {
    "too few": (SOME[:4], SOME[4:8]),
    r"cases (0": ([], []),
    "constant": (SOME + 0.1, SOME),
    "differ by a constant": (SOME.astype("f") + 0.1, SOME.astype("f")),
    "NaN in 1 of 40": (np.r_[np.nan, SOME[1:]], SOME),
    "infinite": (np.r_[np.inf, SOME[1:]], np.r_[np.inf, SOME[:-1]]),
}


@pytest.mark.parametrize("why", UNTESTABLE)
def test_what_cannot_be_tested_has_a_reason_and_no_p_value(why):
    a, b = UNTESTABLE[why]
    test, found = compare.diebold_mariano(a, b), compare.model_confidence_set({"a": a, "b": b})
    assert np.isnan([test.p_value, test.statistic, *test.interval(), *found.p_values]).all()
    assert why in str(test)
    assert why in str(found)
    assert found.included == ["a", "b"]


def test_rounding_is_no_difference():
    a, b = SOME, np.nextafter(SOME, np.inf)
    assert "identical" in compare.diebold_mariano(a, b).reason
    assert compare.e_values(a, b).p_value == pytest.approx(1)
    assert list(compare.model_confidence_set([a, b, a]).p_values) == [1, 1, 1]


def test_a_few_wins_among_ties_or_a_short_series_under_the_normal_law_give_no_p_value():
    wins = [
        compare.diebold_mariano(np.arange(1000) < k, np.zeros(1000), method="hln") for k in (4, 5)
    ]
    assert "differ in too few cases (4" in wins[0].reason
    assert wins[1].statistic == pytest.approx(math.sqrt(5 * 999 / 995))
    for method in ("hac", "original"):
        assert "too few" in compare.diebold_mariano(SOME[:20], SOME[20:], method=method).reason


def test_a_negative_variance_gives_no_p_value():
    test = compare.diebold_mariano(
        np.resize([1.0, -0.9], 40), np.zeros(40), horizon=2, method="hln"
    )
    assert math.isnan(test.p_value)
    assert "not positive" in test.reason


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compare.diebold_mariano(SOME[:, None], SOME), "series of one length"),
        (lambda: compare.diebold_mariano(SOME, SOME, horizon=0), "`horizon`"),
        (lambda: compare.diebold_mariano(SOME, SOME, method="t"), "`method`"),
        (lambda: compare.model_confidence_set(SOME), "models, cases"),
        (lambda: compare.model_confidence_set({"a": SOME, "b": SOME[1:]}), "one length"),
        (lambda: compare.model_confidence_set(np.ones((6000, 2))), "at most"),
        (lambda: compare.model_confidence_set(np.ones((200, 12))), "Transpose"),
        (lambda: compare.bootstrap_interval(SOME, statistic=np.median), "last axis"),
        (lambda: compare.bootstrap_interval([SOME, SOME], statistic=lambda m: m.sum(1)), "last"),
        (lambda: compare.bootstrap_interval(SOME, resamples=10**10), "`resamples`"),
        (lambda: compare.model_confidence_set([SOME], alpha=5), "`alpha`"),
        (lambda: compare.e_values(SOME, 0 * SOME, bound=1), "at index 0"),
        (lambda: compare.e_values(SOME, SOME, bound=np.inf), "finite"),
        (lambda: compare.relative_skill([[1, -1]]), "index 0, 1"),
        (lambda: compare.relative_skill({"a": SOME}, baseline="b"), "`baseline`"),
        (lambda: compare.skill_score(SOME[:, None], SOME), "none of them"),
        (lambda: compare.adjust_p_values([2]), "between 0 and 1"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_bootstrap_has_the_variance_of_politis_and_romano(rng):
    n, block, series = 50, 5, overlapping(rng, 3, 1, 50)
    centred, lags = series[0] - series.mean(), np.arange(1, n)
    circular = np.array([centred @ np.roll(centred, lag) / n for lag in lags])
    exact = (centred.var() + 2 * ((1 - lags / n) * (1 - 1 / block) ** lags) @ circular) / n
    assert resampled_deviations(series, block, 40_000, 0).var() == pytest.approx(exact, rel=0.03)


@pytest.mark.parametrize(("n", "h"), [(12, 1), (100, 1), (60, 4)])
def test_bootstrap_intervals_cover_and_are_not_idle(rng, n, h):
    found = compare.bootstrap_interval(overlapping(rng, h, 600, n), horizon=h, resamples=400)
    assert 0.91 < np.mean((found.lower < 0) & (found.upper > 0)) < 0.98
    assert np.mean(found.lower > -5 * math.sqrt(h / n)) > 0.85


def test_bootstrap_intervals_of_functions_and_of_bad_rows(rng):
    losses = rng.exponential(size=(2, 400))
    losses *= [[1], [2]] / losses.mean(axis=1, keepdims=True)
    skill = compare.bootstrap_interval(losses, statistic=lambda m: 1 - m[0] / m[1])
    assert skill.estimate == pytest.approx(compare.skill_score(*losses))
    assert 0.3 < skill.lower < 0.5 < skill.upper < 0.7
    losses[0, 3] = np.inf
    assert list(np.isnan(compare.bootstrap_interval(losses).upper)) == [True, False]
    assert "infinite" in str(compare.bootstrap_interval(losses[0]))
    assert "too few" in str(compare.bootstrap_interval(SOME[:7]))
    assert "too few" in str(compare.bootstrap_interval([]))
    assert "does not vary" in str(compare.bootstrap_interval(SOME + 0.1 - SOME))


def test_a_frames_columns_are_its_models():
    frame = pl.DataFrame({"a": SOME, "b": 3 * SOME})
    assert compare.bootstrap_interval(frame).estimate == pytest.approx(frame.mean().row(0))
    assert compare.skill_score(frame, 2 * SOME) == pytest.approx([0.5, -0.5])
    many = dict(enumerate(SOME[:12] * SOME[:13, None]))
    assert len(compare.model_confidence_set(many).p_values) == 13


def test_one_sort_equals_stepwise_elimination(rng):
    means, deviations = rng.normal(size=9), rng.normal(size=(9, 50)) * rng.uniform(0.1, 3, (9, 1))
    pairs = deviations[:, None] - deviations
    errors, left = np.sqrt(np.mean(pairs**2, axis=-1)), list(range(9))
    for model, observed, resampled, rivals in _by_range(means, deviations, errors):
        among = list(itertools.permutations(left, 2))
        worst = max(((means[i] - means[j]) / errors[i, j], i, j) for i, j in among)
        assert (observed, model, *rivals) == pytest.approx(worst)
        assert resampled == pytest.approx(np.max([pairs[ij] / errors[ij] for ij in among], axis=0))
        left.remove(model)
    assert len(left) == 1


@pytest.mark.parametrize("statistic", ["range", "max"])
def test_the_confidence_set_holds_its_level_and_has_power(rng, statistic):
    def excluded(losses, **options):
        options |= {"statistic": statistic, "resamples": 200}
        return [compare.model_confidence_set(x, seed=i, **options).excluded for i, x in losses]

    def rate(losses, **options):
        return np.mean([bool(out) for out in excluded(enumerate(losses), **options)])

    noise = rng.normal(size=(150, 10, 100))
    assert rate(noise) < 0.08
    assert rate(noise, small_sample=False) > 0.15
    assert rate(overlapping(rng, 4, 100, 10, 30), horizon=4) < 0.1
    noise[:, 3] += 1
    assert np.mean([out == [3] for out in excluded(enumerate(noise[:50]))]) > 0.8


@pytest.mark.parametrize(("statistic", "method"), [("range", "R"), ("max", "max")])
def test_the_confidence_set_agrees_with_arch(rng, statistic, method):
    arch = pytest.importorskip("arch.bootstrap")
    losses = overlapping(rng, 2, 6, 300) + np.array([0, 0, 0.1, 0.2, 0.3, 1])[:, None]
    theirs = arch.MCS(losses.T, 0.05, reps=5000, method=method, seed=0)
    theirs.compute()
    ours = compare.model_confidence_set(
        losses, statistic=statistic, small_sample=False, resamples=5000
    )
    assert ours.p_values == pytest.approx(theirs.pvalues.sort_index()["Pvalue"].values, abs=0.03)


def test_twins_leave_together_and_frames_keep_their_names(rng):
    good, bad = rng.normal(size=(2, 200)) + np.array([[0], [1]])
    frame = pl.DataFrame({"bad": bad, "good": good, "same": bad, "between": (good + bad) / 2})
    for statistic in ("range", "max"):
        found = compare.model_confidence_set(frame, statistic=statistic)
        assert (found.included, found.excluded) == (["good"], ["bad", "same", "between"])
    assert "1 of 4 models" in str(found)


@pytest.mark.parametrize("h", [1, 2, 3])
def test_evidence_has_mean_at_most_one_under_the_best_stopping_rule(h):
    # Each difference is a shock that is known h - 1 steps before it is scored.
    n, shocks = 7, np.array(list(itertools.product([-1.0, 1.0], repeat=7)))
    paths = np.array([compare.e_values(d, 0 * d, horizon=h).for_a for d in shocks])
    best = paths[:, -1]
    for t in reversed(range(n - 1)):
        unknown = 2 ** max(n - t - h, 0)
        best = np.maximum(paths[:, t], best.reshape(-1, unknown).mean(axis=1).repeat(unknown))
    assert best.mean() <= 1 + 1e-12
    assert h > 1 or best.mean() == pytest.approx(1)


def test_e_values_hold_their_level_when_always_checked_and_have_power(rng):
    def rate(differences, **options):
        return np.mean([compare.e_values(d, 0 * d, **options).p_value <= 0.05 for d in differences])

    wild = overlapping(rng, 4, 300, 200) * np.abs(rng.standard_cauchy((300, 200)))
    skewed = (rng.random((300, 200)) < 0.1) - 0.1
    assert rate(wild, horizon=4) <= 0.05 < rate(wild)
    assert rate(skewed, bound=1) <= 0.05
    assert rate(skewed[:50] + 0.1, bound=1.01) > 0.9
    assert rate(overlapping(rng, 4, 50, 200) + 1, horizon=4) > 0.9


def test_e_values_never_look_ahead_and_survive_overflow(rng):
    a, b = rng.normal(size=(2, 5000)) + np.array([[0], [5]])
    whole, early = (compare.e_values(a[:n], b[:n], horizon=2) for n in (5000, 31))
    assert whole.values[:31] == pytest.approx(early.values)
    assert (whole.p_value, whole.values[-1]) == (0, np.inf)
    assert f"index {early.first_rejection()}, in favour of a" in str(whole)
    missing = compare.e_values([1, np.nan], [0, 0])
    assert math.isnan(missing.p_value)
    assert "NaN" in str(missing)


def test_relative_skill_and_skill_scores_by_hand():
    scores = {"a": [1, 2, np.nan], "b": [2, 4, 3], "c": [np.nan, np.nan, 12], "d": [np.nan] * 3}
    skill = np.array([0.5 ** (1 / 2), (2 / 4) ** (1 / 3), 4 ** (1 / 2), np.nan])
    assert compare.relative_skill(scores) == pytest.approx(skill, nan_ok=True)
    scaled = compare.relative_skill(scores, baseline="b")
    assert scaled == pytest.approx(skill / skill[1], nan_ok=True)
    assert compare.skill_score([[1, 2], [6, 6]], [2, 4]) == pytest.approx([0.5, -1])
    assert np.isnan([compare.skill_score([1], [x]) for x in (0, np.inf, np.nan)]).all()


def test_adjusted_p_values(rng):
    holm = compare.adjust_p_values([[0.04, np.nan], [0.01, 0.03]], "holm")
    assert holm.ravel() == pytest.approx([0.06, np.nan, 0.03, 0.06], nan_ok=True)
    p = rng.random(50) ** 3
    assert compare.adjust_p_values(p) == pytest.approx(stats.false_discovery_control(p))
