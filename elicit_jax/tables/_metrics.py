"""The names of the scores in a table, and the one that ranks."""

import re
from collections.abc import Iterable

import polars as pl

METRICS = (
    "wis",
    "dispersion",
    "overprediction",
    "underprediction",
    "absolute_error",
    "squared_error",
    "coverage_50",
    "coverage_95",
    "crps",
    "energy_score",
    "variogram_score",
    "rps",
    "log_score",
    "brier_score",
)
"""The columns of scores, in the order in which they are shown."""

RANKING = (
    "wis",
    "crps",
    "energy_score",
    "rps",
    "log_score",
    "brier_score",
    "squared_error",
    "absolute_error",
)
SKILL_COLUMNS = tuple(f"{scaled}relative_{name}" for name in RANKING for scaled in ("", "scaled_"))


def metrics_in(columns: Iterable[str]) -> list[str]:
    """The columns that are scores, in order. Coverage may be that of any interval."""
    present = set(columns)
    coverages = [name for name in present if re.fullmatch(r"coverage_\d+(\.\d+)?", name)]
    coverages.sort(key=lambda name: float(name.removeprefix("coverage_")))
    first = METRICS.index("coverage_50")
    ordered = dict.fromkeys([*METRICS[:first], *coverages, *METRICS[first:]])
    return [name for name in ordered if name in present]


def ranking_metric(columns: Iterable[str]) -> pl.Expr:
    """From the mean scores of a group's models, the name of the one that ranks them.

    One infinite log score would leave nothing to compare, so a finite score comes first.
    """
    present = set(columns)
    names = [name for name in RANKING if name in present]
    finite = [(pl.col(name).is_finite().fill_null(False).all(), name) for name in names]
    filled = [(pl.col(name).is_not_null().all(), name) for name in names]
    return pl.coalesce(pl.when(holds).then(pl.lit(name)) for holds, name in (*finite, *filled))
