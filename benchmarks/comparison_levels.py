"""How often the tests of `ej.compare` reject at the 5% level, and the report's intervals miss."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import signal, stats

import elicit_jax as ej
from elicit_jax.report._standings import standings
from elicit_jax.tables._panels import panels

_REPEATS = 4000
_PANELS = 1000
_NORMAL, _LOG_NORMAL = stats.norm(), stats.lognorm(1)


def _series(law: Any, shape: tuple[int, ...], horizon: int, correlation: float) -> np.ndarray:
    """Of mean 0 and variance 1: sums of `horizon` shocks, passed through an AR(1) filter."""
    *rows, n = shape
    shocks = law.rvs((*rows, n + 100), random_state=np.random.default_rng(0)) - law.mean()
    series = signal.lfilter(np.ones(horizon), [1, -correlation], shocks)[..., -n:]
    return series / series.std()


def _differences() -> Iterator[tuple[str, np.ndarray, int]]:
    for name, law, n, horizon, correlation, shift in [
        ("Normal", _NORMAL, 30, 1, 0, 0),
        ("Normal", _NORMAL, 20, 4, 0, 0),
        ("Student's t(3)", stats.t(3), 30, 1, 0, 0),
        ("χ²(1)", stats.chi2(1), 30, 1, 0, 0),
        ("Log-normal", _LOG_NORMAL, 10, 1, 0, 0),
        ("Log-normal", _LOG_NORMAL, 30, 1, 0, 0),
        ("Log-normal", _LOG_NORMAL, 40, 4, 0, 0),
        ("Log-normal, shape 1.5", stats.lognorm(1.5), 50, 1, 0, 0),
        ("AR(1), 0.5", _NORMAL, 50, 1, 0.5, 0),
        ("AR(1), 0.9", _NORMAL, 50, 1, 0.9, 0),
        ("AR(1), 0.9", _NORMAL, 200, 1, 0.9, 0),
        ("Power: normal + 0.55", _NORMAL, 30, 1, 0, 0.55),
        ("Power: normal + 0.3", _NORMAL, 100, 1, 0, 0.3),
        ("Power: normal + 1", _NORMAL, 40, 4, 0, 1),
        ("Power: χ²(1) + 0.55", stats.chi2(1), 30, 1, 0, 0.55),
        ("Power: χ²(1) - 0.55", stats.chi2(1), 30, 1, 0, -0.55),
    ]:
        series = _series(law, (_REPEATS, n), horizon, correlation)
        yield f"{name} | {n} | {horizon}", series + shift, horizon


def _rejections(differences: np.ndarray, horizon: int) -> Iterator[float]:
    for method in ("adaptive", "cosine", "hln"):
        tests = (
            ej.compare.diebold_mariano(d, 0 * d, horizon=horizon, method=method)
            for d in differences
        )
        yield np.mean([test.p_value <= 0.05 for test in tests])
    interval = ej.compare.bootstrap_interval(differences, horizon=horizon, resamples=500)
    yield np.nan if interval.reason else np.mean((interval.lower > 0) | (interval.upper < 0))
    sets = [
        ej.compare.model_confidence_set([d, 0 * d], horizon=horizon, resamples=200, seed=seed)
        for seed, d in enumerate(differences)
    ]
    excludes = [bool(one.excluded) for one in sets]
    yield np.nan if all(one.reason for one in sets) else np.mean(excludes)


def _misses(law: Any, dates: int, horizon: int, correlation: float) -> np.ndarray:
    """Of the intervals for the skill and the mean squared error of a model 4 times the baseline."""
    target, model, week = np.indices((_PANELS, 2, dates)).reshape(3, -1)
    errors = _series(law, (_PANELS, 2, dates), horizon, correlation).ravel()
    table = {
        "target": target,
        "model": np.array(["baseline", "model"])[model],
        "forecast_date": np.datetime64("2025-01-04") + np.timedelta64(7, "D") * week,
        "horizon": horizon,
        "predicted": errors * (1 + model),
        "observed": 0.0,
    }
    missed = []
    for panel in panels(ej.tables.score_forecasts(pl.DataFrame(table))):
        row = standings(panel, "baseline")["rows"][panel.models.index("model")]
        intervals = row["ends"], row["mean_ends"]
        missed.append([bool(ends) and not ends[0] < 4 < ends[1] for ends in intervals])
    return np.mean(missed, axis=0)


def _print_row(name: str, shares: Any) -> None:
    cells = ("no answer" if np.isnan(share) else f"{share:.1%}" for share in shares)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    for name, *setting in _differences():
        _print_row(name, _rejections(*setting))
    print()
    for name, law, dates, horizon, correlation in [
        ("Normal", _NORMAL, 12, 1, 0),
        ("Normal", _NORMAL, 60, 1, 0),
        ("Normal", _NORMAL, 28, 4, 0),
        ("Normal, AR(1) 0.8", _NORMAL, 60, 1, 0.8),
        ("Student's t(5)", stats.t(5), 30, 1, 0),
        ("Student's t(3)", stats.t(3), 30, 1, 0),
    ]:
        _print_row(f"{name} | {dates} | {horizon}", _misses(law, dates, horizon, correlation))
