"""What happened: one outcome for each task, as a number, a category, or a place on a cdf."""

import dataclasses
from pathlib import Path

import numpy as np
import polars as pl

from .._columns import (
    FILE,
    LEVEL,
    OUTCOME,
    TYPE,
    TYPE_ID,
    UNDER_OUTCOME,
    VALUE,
    distinct,
    label,
    recode,
    storable,
)
from .._errors import error_at, first_where, reject_repeats, short_name, some_of
from .._labels import is_missing, loosely
from .._tasks import Tasks
from ..formats import Table
from ._hub_rows import read_output_types

ORACLE_VALUE = "oracle_value"


@dataclasses.dataclass(frozen=True)
class Truth:
    sources: list[tuple[Path, str]]
    """Each table, and its column of outcomes."""
    ids: list[str]
    """The task ids that it is keyed on."""
    outcomes: dict[str, pl.DataFrame]
    """The task ids and `OUTCOME`, as a "number", a "category" and a "threshold"."""
    version: str | None = None

    @property
    def path(self) -> Path:
        """The first table, which errors name if they concern all of them."""
        return self.sources[0][0]

    @property
    def is_oracle(self) -> bool:
        """Whether it answers tasks, where a time series only says what happened on its dates."""
        return all(column == ORACLE_VALUE for _, column in self.sources)

    def note(self, source: Path) -> str:
        places = [f"`{column}` in {short_name(path, source)}" for path, column in self.sources]
        version = f", as of {self.version}" if self.version else ""
        return f"Outcomes: {some_of(places)}, matched on {', '.join(self.ids)}{version}."

    def attach(self, forecasts: pl.DataFrame, form: str) -> pl.DataFrame:
        """Add each forecast's `OUTCOME`, or null. Missing task ids match each other."""
        return forecasts.join(self.outcomes[form], on=self.ids, how="left", nulls_equal=True)


def read_outcomes(table: Table, column: str, tasks: Tasks, as_text: bool) -> pl.DataFrame:
    """Each row's number in `VALUE` and its category in `OUTCOME`, with `TYPE` and its ids."""
    if column == ORACLE_VALUE and TYPE in table:
        frame = read_output_types(table, tasks).with_columns(table.numbers(column).alias(VALUE))
        is_indicator = pl.col(TYPE).is_in(["pmf", "cdf"])
        is_observed = (pl.col(TYPE) == "pmf") & (pl.col(VALUE) == 1)
        return frame.with_columns(
            pl.when(pl.col(TYPE) == "pmf").then(TYPE_ID),
            pl.when(is_indicator).then(LEVEL),
            pl.when(is_observed).then(TYPE_ID).alias(OUTCOME),
        )
    nothing = [
        label(None).alias(TYPE),
        label(None).alias(TYPE_ID),
        pl.lit(None, pl.Float64).alias(LEVEL),
    ]
    if not (as_text or tasks.categories):
        numbers = table.numbers(column).alias(VALUE)
        return numbers.to_frame().with_columns(*nothing, label(None).alias(OUTCOME))
    texts = table.labels(column)
    names = {text: tasks.category_names.find(text) for text in distinct(texts)}
    if as_text:
        names = {text: name or (None if is_missing(text) else text) for text, name in names.items()}
    is_word = {t: as_text or bool(n and isinstance(loosely(t), str)) for t, n in names.items()}
    digits = recode(texts, {text: text for text in names if not is_word[text]})
    frame = pl.DataFrame({VALUE: table.numbers(column, digits), OUTCOME: recode(texts, names)})
    return frame.with_columns(nothing)


def build_truth(sources: list[tuple[Path, str]], rows: pl.DataFrame, ids: list[str]) -> Truth:
    """From `read_outcomes` beside the task ids. Outcomes that conflict are an error."""
    value, columns = pl.col(VALUE), {storable(path): column for path, column in sources}
    rows = rows.filter(value.is_not_null() | pl.col(OUTCOME).is_not_null())
    rows = rows.unique(
        [*ids, TYPE, TYPE_ID, LEVEL, VALUE, OUTCOME], keep="first", maintain_order=True
    )
    if row := first_where(rows, value.is_infinite()):
        raise error_at(row, f"`{columns[row[FILE]]}` is infinite.")
    is_indicator = pl.col(TYPE).is_in(["pmf", "cdf"]).fill_null(False)
    if row := first_where(rows, is_indicator & ~value.is_in([0.0, 1.0])):
        raise error_at(row, f"`{ORACLE_VALUE}` of a {row[TYPE]} row is {row[VALUE]:g}, not 0 or 1.")

    # The other output types all hold the observation, and a hub need not list each of them.
    numbers = rows.filter(~is_indicator, value.is_not_null())
    numbers = numbers.unique([*ids, VALUE], keep="first", maintain_order=True)
    reject_repeats(numbers, ids, "its outcome differs from that in")
    categories = rows.drop_nulls(OUTCOME).unique([*ids, OUTCOME], keep="first", maintain_order=True)
    reject_repeats(categories, ids, "another category was observed in")

    numbers = numbers.select(*ids, value.alias(OUTCOME))
    just_under = pl.Series(UNDER_OUTCOME, np.nextafter(numbers[OUTCOME].to_numpy(), -np.inf))
    places = [
        _cdf_bounds(rows.filter(pl.col(TYPE) == "cdf"), ids),
        numbers.with_columns(just_under),
    ]
    outcomes = {
        "number": numbers,
        "category": categories.select(*ids, OUTCOME),
        "threshold": pl.concat(places).unique(ids, keep="first"),
    }
    return Truth(sources, ids, outcomes)


def _cdf_bounds(rows: pl.DataFrame, ids: list[str]) -> pl.DataFrame:
    """The two thresholds between which the indicators step from 0 to 1."""
    level, is_reached = pl.col(LEVEL), pl.col(VALUE) == 1
    lowest = level.filter(is_reached).min().fill_null(np.inf)
    if row := first_where(rows, ~is_reached & (level >= lowest.over(ids))):
        raise error_at(row, "the cdf's outcome is 0 here, but 1 at a threshold that is no higher.")
    highest = level.filter(~is_reached).max().fill_null(-np.inf)
    return rows.group_by(ids).agg(lowest.alias(OUTCOME), highest.alias(UNDER_OUTCOME))
