"""What scorers share.

A scorer takes forecasts that have an outcome and no missing value. It yields each of them once, in
parts that have either columns of scores or a `REASON` why there are none.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from .._columns import FILE, LEVEL, REASON, VALUE
from .._errors import InputError
from .._options import Options
from .._tasks import Tasks

Scorer = Callable[[pl.DataFrame, Tasks, Options], Iterator[pl.DataFrame]]

POINTS, HITS = "__points", "__hits"
"""For calibration: stated probabilities, and whether the event of each came true."""
SET, COUNT, CROSSES = "__set", "__count", "__crosses"
"""For cautions: the levels as text, the number of draws or components, and crossing quantiles."""

_MOST_SHAPES = 200


def unscored(forecasts: pl.DataFrame, reason: str) -> pl.DataFrame:
    return forecasts.with_columns(pl.lit(reason).alias(REASON))


def with_arrays(forecasts: pl.DataFrame, arrays: dict[str, Any]) -> pl.DataFrame:
    return forecasts.with_columns(pl.Series(name, np.asarray(a)) for name, a in arrays.items())


def flat(forecasts: pl.DataFrame, column: str = VALUE) -> np.ndarray:
    return forecasts[column].explode().to_numpy()


def matrix(forecasts: pl.DataFrame, fill: float, places: np.ndarray, width: int) -> np.ndarray:
    """The lists of values as rows, each value at its place."""
    values = np.full((forecasts.height, width), fill)
    rows = np.arange(forecasts.height).repeat(forecasts[VALUE].list.len().to_numpy())
    values[rows, places] = flat(forecasts)
    return values


def by_shape(forecasts: pl.DataFrame, keys: list[pl.Expr], what: str) -> list[pl.DataFrame]:
    """Each group compiles a program of its own, so there must not be too many."""
    if forecasts.select(keys).n_unique() > _MOST_SHAPES:
        cause = f"the forecasts have more than the limit of {_MOST_SHAPES} different {what}."
        raise InputError(forecasts[FILE][0], cause)
    return [group for _, group in forecasts.group_by(keys)]


def by_levels(forecasts: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, np.ndarray, np.ndarray]]:
    """Forecasts that share their levels or thresholds, with those and the values as arrays."""
    for group in by_shape(forecasts, [pl.col(LEVEL)], "sets of levels or thresholds"):
        levels = group[LEVEL][0].to_numpy()
        named = pl.lit(",".join(map(str, levels)), pl.Categorical).alias(SET)
        yield group.with_columns(named), levels, flat(group).reshape(group.height, -1)
