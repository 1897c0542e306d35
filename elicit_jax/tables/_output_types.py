"""Scoring one model's forecasts of one output type.

Each scorer takes forecasts that have an outcome and no missing value, and yields them in groups,
with columns of scores added, or with a `REASON` why they have none.
"""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from .. import scores
from ..forecasts import Categorical, Ensemble, Quantiles, sum_tolerance
from ._oracle import OUTCOME
from ._rows import LEVEL, TYPE_ID
from ._submissions import VALUE
from ._tasks import Categories, Tasks

REASON = "reason"


def unscored(forecasts: pl.DataFrame, reason: str) -> pl.DataFrame:
    return forecasts.with_columns(pl.lit(reason).alias(REASON))


def _matrix(forecasts: pl.DataFrame, fill: float, places: pl.Series, width: int) -> np.ndarray:
    """The lists of values as rows, each value at its place."""
    matrix = np.full((forecasts.height, width), fill)
    rows = np.arange(forecasts.height).repeat(forecasts[VALUE].list.len().to_numpy())
    matrix[rows, places.to_numpy()] = forecasts[VALUE].explode().to_numpy()
    return matrix


def _with_scores(forecasts: pl.DataFrame, metrics: dict[str, np.ndarray]) -> pl.DataFrame:
    return forecasts.with_columns(pl.Series(n, a, pl.Float64) for n, a in metrics.items())


def _quantiles(forecasts: pl.DataFrame, _tasks: Tasks) -> Iterator[pl.DataFrame]:
    for group in forecasts.partition_by(LEVEL):
        levels, outcome = group[LEVEL][0].to_list(), group[OUTCOME].to_numpy()
        values = group[VALUE].list.to_array(len(levels)).to_numpy()
        forecast = Quantiles(values, levels)
        metrics = {"wis": scores.wis(forecast, outcome)}
        if forecast.is_symmetric:
            metrics |= scores.wis_parts(forecast, outcome)._asdict()
        if (median := forecast.index_of(0.5)) is not None:
            metrics["absolute_error"] = np.abs(values[:, median] - outcome)
        for percent in (50, 95):
            if bounds := forecast.central_interval(percent / 100):
                lower, upper = values[:, list(bounds)].T
                metrics[f"coverage_{percent}"] = 1.0 * ((lower <= outcome) & (outcome <= upper))
        yield _with_scores(group, metrics)


def _samples(forecasts: pl.DataFrame, _tasks: Tasks) -> Iterator[pl.DataFrame]:
    # Sample counts within a factor of two are padded to one width, so that few programs compile.
    count = pl.col(VALUE).list.len()
    for _, group in forecasts.group_by(count.log(2).ceil(), maintain_order=True):
        counts = group[VALUE].list.len().to_numpy()
        places = group.select(pl.int_ranges(count).explode()).to_series()
        members = Ensemble(_matrix(group, np.nan, places, counts.max()))
        policy = "propagate" if counts.min() == counts.max() else "omit"
        crps = scores.crps(members, group[OUTCOME].to_numpy(), nan_policy=policy)
        yield _with_scores(group, {"crps": crps})


def _pmf(forecasts: pl.DataFrame, tasks: Tasks) -> Iterator[pl.DataFrame]:
    given = pl.col(TYPE_ID).list.sort()
    for _, group in forecasts.group_by(*tasks.target_ids, given, maintain_order=True):
        categories = _categories_of(group.row(0, named=True), tasks)
        if categories is None:
            yield unscored(group, "a category that tasks.json does not list for the target")
            continue
        index = {name: place for place, name in enumerate(categories.names)}
        places = group[TYPE_ID].explode().replace_strict(index)
        probs = _matrix(group, 0.0, places, len(categories.names))
        labels = group[OUTCOME].replace_strict(index, default=-1).to_numpy()

        tolerance = sum_tolerance(np.dtype(float))
        valid = (probs >= 0).all(axis=1) & (np.abs(probs.sum(axis=1) - 1) <= tolerance)
        yield unscored(group.filter(~valid), "probabilities that are negative or do not sum to 1")
        yield unscored(
            group.filter(valid & (labels < 0)), "an outcome that is none of the categories"
        )
        usable = valid & (labels >= 0)
        named = [
            scores.log_score,
            scores.brier_score,
            *([scores.rps] if categories.ordered else []),
        ]
        forecast = Categorical(probs[usable])
        metrics = {score.__name__: score(forecast, labels[usable]) for score in named}
        yield _with_scores(group.filter(usable), metrics)


def _categories_of(forecast: dict, tasks: Tasks) -> Categories | None:
    """The target's shortest list that has all the forecast's categories. Rounds may differ."""
    fitting = (
        categories
        for categories in tasks.categories
        if all(str(forecast.get(name)) == value for name, value in categories.target.items())
        and set(forecast[TYPE_ID]) <= set(categories.names)
    )
    return min(fitting, key=lambda categories: len(categories.names), default=None)


SCORERS: dict[str, Callable[[pl.DataFrame, Tasks], Iterator[pl.DataFrame]]] = {
    "quantile": _quantiles,
    "sample": _samples,
    "pmf": _pmf,
}
