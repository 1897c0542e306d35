"""Probabilities of categories, or of one event: the log, Brier and ranked probability scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from ... import scores
from ...forecasts import Bernoulli, Categorical, sum_tolerance
from .._columns import FILE, MODEL, OUTCOME, TYPE_ID, VALUE, distinct, recode
from .._errors import InputError, first_where
from .._labels import as_event
from .._options import Options
from .._tasks import Categories, Tasks
from ._parts import HITS, POINTS, flat, matrix, unscored, with_arrays


def score_pmf(forecasts: pl.DataFrame, tasks: Tasks, _: Options) -> Iterator[pl.DataFrame]:
    groups: dict[tuple[tuple[str, ...], bool], list[pl.DataFrame]] = {}
    given = pl.col(TYPE_ID).list.eval(pl.element().to_physical())
    for _key, group in forecasts.group_by(*tasks.target_ids, given):
        if categories := _categories_of(group.row(0, named=True), tasks):
            groups.setdefault((categories.names, categories.ordered), []).append(group)
        else:
            yield unscored(group, "a category that tasks.json does not list for the target")
    for (names, ordered), parts in groups.items():
        yield from _score_classes(pl.concat(parts), names, ordered)


def _categories_of(forecast: dict[str, Any], tasks: Tasks) -> Categories | None:
    """The target's shortest list that has all the forecast's categories. Rounds may differ."""
    fitting = (
        categories
        for categories in tasks.categories
        if all(str(forecast.get(name)) == value for name, value in categories.target.items())
        and set(forecast[TYPE_ID]) <= set(categories.names)
    )
    return min(fitting, key=lambda categories: len(categories.names), default=None)


def _score_classes(
    group: pl.DataFrame, names: tuple[str, ...], ordered: bool
) -> Iterator[pl.DataFrame]:
    index = {name: place for place, name in enumerate(names)}
    places = recode(group[TYPE_ID].explode(), index, pl.Int32).to_numpy()
    probs = matrix(group, 0.0, places, len(names))
    labels = recode(group[OUTCOME], index, pl.Int64).fill_null(-1).to_numpy()

    tolerance = sum_tolerance(np.dtype(float))
    valid = (probs >= 0).all(axis=1) & (np.abs(probs.sum(axis=1) - 1) <= tolerance)
    yield unscored(group.filter(~valid), "probabilities that are negative or do not sum to 1")
    yield unscored(group.filter(valid & (labels < 0)), "an outcome that is none of the categories")
    if (usable := valid & (labels >= 0)).any():
        probs, labels = probs[usable], labels[usable]
        named = [scores.log_score, scores.brier_score, *([scores.rps] if ordered else [])]
        metrics = {score.__name__: score(Categorical(probs), labels) for score in named}
        hits = labels[:, None] == np.arange(len(names))
        yield with_arrays(group.filter(usable), {**metrics, POINTS: probs.clip(0, 1), HITS: hits})


def score_binary(forecasts: pl.DataFrame, tasks: Tasks, _: Options) -> Iterator[pl.DataFrame]:
    """The probability is that of the last of two categories."""
    _reject_percentages(forecasts)
    if tasks.categories:
        events = {name: place for place, name in enumerate(tasks.categories[0].names)}
    else:
        events = {text: as_event(text) for text in distinct(forecasts[OUTCOME])}
    happened, probs = recode(forecasts[OUTCOME], events, pl.Float64).to_numpy(), flat(forecasts)
    valid, known = (probs >= 0) & (probs <= 1), ~np.isnan(happened)
    yield unscored(forecasts.filter(~valid), "a probability outside [0, 1]")
    yield unscored(
        forecasts.filter(valid & ~known),
        "an outcome other than 0 and 1, or the two that --category-order names",
    )
    if (usable := valid & known).any():
        probs, happened = probs[usable], happened[usable]
        named = (scores.log_score, scores.brier_score)
        metrics = {score.__name__: score(Bernoulli(probs), happened) for score in named}
        calibration = {POINTS: probs[:, None], HITS: happened[:, None] == 1}
        yield with_arrays(forecasts.filter(usable), {**metrics, **calibration})


def _reject_percentages(forecasts: pl.DataFrame) -> None:
    """Leaving out only the values above 1 would read 1% as certainty.

    A regression may overshoot 1, and one value in twenty may be a slip. Those are left unscored.
    """
    value = pl.col(VALUE).list.first()
    is_large, is_fraction = value.is_between(2, 100), value.is_between(0, 1, closed="none")
    in_percent = 20 * is_large.sum().over(MODEL) > is_fraction.sum().over(MODEL)
    if row := first_where(forecasts, is_large & in_percent):
        cause = (
            f"the forecasts of {row[MODEL]!r} look like percentages, such as {row[VALUE][0]:g}. "
            "Divide them by 100. If they are point forecasts, name their column with --points."
        )
        raise InputError(row[FILE], cause)
