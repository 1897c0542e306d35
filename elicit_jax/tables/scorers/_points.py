"""Point forecasts: the error that is consistent for the mean, the median, or both."""

from collections.abc import Iterator

import polars as pl

from .._columns import OUTCOME, VALUE
from ._parts import Scorer


def score_points(*metrics: str) -> Scorer:
    error = pl.col(VALUE).list.first() - pl.col(OUTCOME)
    errors = {"absolute_error": error.abs(), "squared_error": error**2}

    def score(forecasts: pl.DataFrame, *_: object) -> Iterator[pl.DataFrame]:
        yield forecasts.with_columns(errors[name].alias(name) for name in metrics)

    return score
