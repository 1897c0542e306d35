"""The names of the scores in a table, and the one that ranks."""

from collections.abc import Iterable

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

_RANKING = (
    "wis",
    "crps",
    "energy_score",
    "rps",
    "log_score",
    "brier_score",
    "squared_error",
    "absolute_error",
)


def main_metric(columns: Iterable[str]) -> str:
    """The score by which a group is ranked, among the columns that are filled in it."""
    present = set(columns)
    for name in _RANKING:
        if name in present:
            return name
    raise ValueError(f"`columns` must hold one of {', '.join(_RANKING)}, got {sorted(present)}.")
