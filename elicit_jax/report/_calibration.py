"""Each model's coverage or reliability, as a curve in a square of side 100."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from ..diagnostics import corp

_BINS = 10


def _each_model(counts: pl.DataFrame, models: list[str]) -> Iterator[tuple[dict, pl.DataFrame]]:
    own = counts.filter(pl.col("n") > 0).partition_by("model", as_dict=True)
    for rank, model in enumerate(models, start=1):
        if (model,) in own:
            yield {"rank": rank, "model": model}, own[model,]


def _points(x: np.ndarray, y: np.ndarray) -> str:
    pairs = (f"{100 * a:.3g},{100 - 100 * b:.3g}" for a, b in np.round([x, y], 3).T)
    return " ".join(dict.fromkeys(pairs))


def coverage_curves(coverage: pl.DataFrame, models: list[str]) -> list[dict[str, Any]]:
    """The share of outcomes at or below each quantile, against its level."""
    curves = []
    for label, counts in _each_model(coverage.sort("level"), models):
        level, below, n = counts.select("level", "below", "n").to_numpy().T
        gap = np.abs(below / n - level).max()
        curves.append({**label, "points": _points(level, below / n), "gap": gap})
    return curves


def reliability_curves(events: pl.DataFrame, models: list[str]) -> list[dict[str, Any]]:
    """The CORP curve, the split of the events' Brier score, and how often each probability is."""
    curves = []
    for label, counts in _each_model(events.sort("probability"), models):
        said, happened, n = counts.select("probability", "happened", "n").to_numpy().T
        found = corp(said, np.tile([[1], [0]], len(n)), weights=[happened, n - happened])
        steps = np.flatnonzero(np.diff(found.recalibrated))
        corners = np.unique(np.r_[0, steps, steps + 1, len(found.reports) - 1])
        sizes, _ = np.histogram(said.clip(0, 1), _BINS, (0, 1), weights=n)
        curves.append(
            {
                **label,
                "points": _points(found.reports[corners], found.recalibrated[corners]),
                "bars": np.round(25 * sizes / sizes.max(), 1),
                "corp": found,
            }
        )
    return curves
