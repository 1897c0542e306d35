"""The diagnostics, against the peers that have them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import elicit_jax as ej

from .jobs import Job, installed

Prepare = Callable[[np.random.Generator, Path], tuple[Any, ...]]

_THRESHOLDS = np.linspace(-4, 4, 1000)
_MEMBERS = 50


def _points(n: int) -> Prepare:
    def prepare(rng: np.random.Generator, _folder: Path) -> tuple[Any, ...]:
        signal, noise = rng.standard_normal((2, n))
        return signal, signal + noise

    return prepare


def _events(n: int) -> Prepare:
    return lambda rng, _folder: (prob := rng.random(n), (rng.random(n) < prob).astype(float))


def _members(n: int) -> Prepare:
    return lambda rng, _folder: (rng.standard_normal((n, _MEMBERS)), rng.standard_normal(n))


def _if_installed(**peers: tuple[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    """Each peer names its module, which its function takes first."""
    found = {
        name.replace("_", "-"): (installed(module), call)
        for name, (module, call) in peers.items()
        if installed(module.partition(".")[0])
    }
    return {name: lambda *a, m=module, f=call: f(m, *a) for name, (module, call) in found.items()}


def _labelled(*arrays: np.ndarray) -> list[Any]:
    xarray = installed("xarray")
    return [xarray.DataArray(a, dims=("case", "member")[: a.ndim]) for a in arrays]


def _murphy(n: int, kind: str, own: ej.Property) -> Job:
    def theirs(scores: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        found = scores.murphy_score(*_labelled(x, y), _THRESHOLDS, functional=kind, alpha=0.9)
        return found["total"].values

    return Job(
        f"murphy, {kind} {n:,} x {len(_THRESHOLDS)}",
        _points(n),
        lambda x, y: ej.diagnostics.murphy(x, y, own, thresholds=_THRESHOLDS).scores,
        _if_installed(scores=("scores.continuous", theirs)),
        target=100,
    )


def _corp(n: int, own: ej.Property, rule: Callable[[Any], Any], target: float) -> Job:
    def ours(x: np.ndarray, y: np.ndarray) -> list[float]:
        found = ej.diagnostics.corp(x, y, own)
        return [found.miscalibration, found.discrimination, found.uncertainty, found.score]

    def theirs(scoring: Any, x: np.ndarray, y: np.ndarray) -> Any:
        return scoring.decompose(y, x, scoring_function=rule(scoring)).row(0)

    peers = _if_installed(model_diagnostics=("model_diagnostics.scoring", theirs))
    return Job(f"corp, {type(own).__name__.lower()} {n:,}", _points(n), ours, peers, target)


def _of_points(medium: int, large: int) -> Iterator[Job]:
    dg, known = ej.diagnostics, ej.properties
    yield _murphy(medium, "expectile", known.Expectile(0.9))
    yield _murphy(medium, "quantile", known.Quantile(0.9))
    yield Job(f"murphy, every threshold {medium:,}", _points(medium), dg.murphy)

    def pair(x: np.ndarray, y: np.ndarray) -> Any:
        return dg.murphy({"a": x, "b": x / 2}, y, thresholds=_THRESHOLDS)

    yield Job(f"murphy, dominance {medium:,}", _points(medium), lambda *a: pair(*a).dominance())
    yield Job(f"murphy, band {medium:,}", _points(medium), lambda *a: pair(*a).difference())
    yield _corp(large, known.Mean(), lambda scoring: scoring.SquaredError(), 2)
    yield _corp(medium, known.Quantile(0.9), lambda scoring: scoring.PinballLoss(0.9), 5)
    for kind, cases in {"probabilities": _events, "means": _points}.items():
        yield Job(f"corp band, {kind} {large:,}", cases(large), lambda *a: dg.corp(*a).band())

    def area(metrics: Any, prob: np.ndarray, y: np.ndarray) -> float:
        return metrics.roc_auc_score(y, prob)

    peers = _if_installed(scikit_learn=("sklearn.metrics", area))
    yield Job(f"roc {large:,}", _events(large), lambda *a: dg.roc(*a).auc, peers)

    def backtest(_x: np.ndarray, y: np.ndarray) -> Any:
        return dg.calibration_test(np.tile([-2.77, -3.31], (len(y), 1)), y, known.VarEs(0.025))

    yield Job("calibration_test, VaR and ES 1,000", _points(1000), backtest)
    yield Job(
        f"calibration_test, mean with a covariate {large:,}",
        _points(large),
        lambda x, y: dg.calibration_test(x, y, covariates=x),
    )
    yield Job(f"pit, normal {large:,}", _points(large), lambda x, y: dg.pit(ej.Normal(x, 1.0), y))


def _of_ensembles(small: int, medium: int, large: int) -> Iterator[Job]:
    dg, grid = ej.diagnostics, _THRESHOLDS[::10]

    def job(name: str, n: int, field: str, peers: dict[str, Any], **options: Any) -> Job:
        def ours(members: np.ndarray, y: np.ndarray) -> Any:
            return getattr(getattr(dg, name)(ej.Ensemble(members), y, **options), field)

        return Job(f"{name} {n:,} x {_MEMBERS}", _members(n), ours, _if_installed(**peers))

    def ranks(scores: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return scores.rank_histogram(*_labelled(x, y), "member").values

    def counted_ranks(xs: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return xs.rank_histogram(*_labelled(y, x), random_for_tied=False).values / len(y)

    def pit(scores: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return scores.Pit(*_labelled(x, y), ensemble_member_dim="member").hist_values(7).values

    def brier(xs: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return xs.threshold_brier_score(*_labelled(y, x), list(grid)).values

    peers = {"scores": ("scores.probability", ranks), "xskillscore": ("xskillscore", counted_ranks)}
    yield job("rank_histogram", medium, "frequencies", peers)
    yield job("pit", small, "frequencies", {"scores": ("scores.probability", pit)}, bins=7)
    peers = {"xskillscore": ("xskillscore", brier)}
    yield job("crps_by_threshold", medium, "scores", peers, thresholds=grid)
    yield job("rank_histogram", large, "frequencies", {})
    yield job("pit", large, "frequencies", {})
    yield job("coverage", large, "interval_coverage", {})
    yield job("spread_skill", large, "ratio", {})


def jobs(scale: float) -> Iterator[Job]:
    small, medium, large = (max(int(n * scale), 100) for n in (1e4, 1e5, 1e6))
    yield from _of_points(medium, large)
    yield from _of_ensembles(small, medium, large)
