"""The tests and ratios that compare forecasters."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import elicit_jax as ej

from .jobs import Job, installed

_MODELS = 50


def _losses(models: int, cases: int) -> Callable[[np.random.Generator, Path], tuple[np.ndarray]]:
    def prepare(rng: np.random.Generator, _folder: Path) -> tuple[np.ndarray]:
        steps = np.linspace(0, 8 / np.sqrt(cases), models)[:, None]
        return (rng.exponential(size=(models, cases)) + steps,)

    return prepare


def _with_gaps(rng: np.random.Generator, folder: Path, tasks: int) -> tuple[np.ndarray]:
    (scores,) = _losses(_MODELS, tasks)(rng, folder)
    return (np.where(rng.random(scores.shape) < 0.2, np.nan, scores),)


def _scored_hub(rng: np.random.Generator, folder: Path, places: int) -> tuple[Any, Path]:
    levels = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
    model, week, place, horizon, level = np.indices((_MODELS, 30, places, 4, 5)).reshape(5, -1)
    centres = rng.normal(size=len(model) // 5).repeat(5)
    table = {
        "model": model.astype(str),
        "forecast_date": np.datetime64("2025-01-04") + np.timedelta64(7, "D") * week,
        "location": place,
        "horizon": horizon + 1,
        "quantile_level": levels[level],
        "predicted": centres + (level - 2) * (0.5 + model / _MODELS),
        "observed": rng.normal(size=(34, places))[week + horizon, place],
    }
    return ej.tables.score_forecasts(pl.DataFrame(table)), folder / "report.html"


def _write_report(scored: Any, path: Path) -> None:
    from elicit_jax.report import write_report

    write_report(scored, path)


def _our_set(losses: np.ndarray, statistic: Any) -> np.ndarray:
    return ej.compare.model_confidence_set(losses, statistic=statistic, small_sample=False).p_values


def _arch_set(losses: np.ndarray, statistic: str) -> np.ndarray:
    from arch.bootstrap import MCS

    found = MCS(losses.T, 0.05, method="R" if statistic == "range" else "max", seed=0)
    found.compute()
    return found.pvalues.sort_index().to_numpy().ravel()


def _our_interval(losses: np.ndarray) -> list[float]:
    found = ej.compare.bootstrap_interval(losses[0], block_length=20)
    return [found.lower, found.upper]


def _arch_interval(losses: np.ndarray) -> np.ndarray:
    from arch.bootstrap import StationaryBootstrap

    resampler = StationaryBootstrap(20, losses[0], seed=0)
    return resampler.conf_int(np.mean, 2000, method="percentile").ravel()


def _scores_statistic(losses: np.ndarray) -> float:
    import xarray as xr
    from scores.stats.statistical_tests import diebold_mariano

    series = xr.DataArray(
        (losses[0] - losses[1])[None],
        dims=["lead", "time"],
        coords={"lead": [1], "h": ("lead", [4])},
    )
    found = diebold_mariano(series, "lead", "h", method="HLN", statistic_distribution="t")
    return found["dm_test_stat"].item()


def _peer(name: str, call: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    return {name: call} if installed(name) else {}


def jobs(scale: float) -> Iterator[Job]:
    def count(usual: int, least: int = 100) -> int:
        return max(least, int(usual * scale))

    bind, n = functools.partial, count(500)
    for statistic in ("range", "max"):
        yield Job(
            f"model_confidence_set, {statistic}, {_MODELS} models x {n:,} cases",
            _losses(_MODELS, n),
            bind(_our_set, statistic=statistic),
            _peer("arch", bind(_arch_set, statistic=statistic)),
            target=3,
            # Each has its own draws.
            agree=lambda ours, theirs: np.abs(ours - theirs).mean() < 0.05,
        )
    n = count(100_000)
    yield Job(
        f"relative_skill, {_MODELS} models x {n:,} tasks",
        bind(_with_gaps, tasks=n),
        ej.compare.relative_skill,
        limit_seconds=1,
    )
    yield Job(
        f"skill_score, {_MODELS} models x {n:,} cases",
        _losses(_MODELS, n),
        lambda losses: ej.compare.skill_score(losses, losses[0]),
    )
    yield Job(
        f"diebold_mariano, {n:,} cases",
        _losses(2, n),
        lambda losses: ej.compare.diebold_mariano(*losses, horizon=4).statistic,
    )
    yield Job(
        f"diebold_mariano, hln, {n:,} cases",
        _losses(2, n),
        lambda losses: ej.compare.diebold_mariano(*losses, horizon=4, method="hln").statistic,
        _peer("scores", _scores_statistic),
    )
    yield Job(
        f"e_values, {n:,} cases",
        _losses(2, n),
        lambda losses: ej.compare.e_values(*losses, horizon=4).values,
    )
    yield Job(
        f"adjust_p_values, {n:,} tests",
        lambda rng, _folder, n=n: (rng.random(n),),
        ej.compare.adjust_p_values,
    )
    n = count(10_000, 1000)
    yield Job(
        f"bootstrap_interval, {n:,} cases",
        _losses(1, n),
        _our_interval,
        _peer("arch", _arch_interval),
        agree=lambda ours, theirs: np.allclose(ours, theirs, atol=0.1 * np.ptp(theirs), rtol=0),
    )
    places = count(50, 2)
    size, prepare = f"{_MODELS} models x {120 * places:,} tasks", bind(_scored_hub, places=places)
    yield Job(f"tables.compare, {size}", prepare, lambda scored, _path: ej.tables.compare(scored))
    if installed("jinja2"):
        yield Job(f"write_report, {size}", prepare, _write_report)
