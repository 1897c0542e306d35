"""Rows that hold one quantile, draw or probability each, to rows that hold a forecast each."""

import numpy as np
import polars as pl

from .._columns import FILE, LEVEL, ROW, TYPE, TYPE_ID, VALUE, distinct, recode
from .._errors import InputError, error_at, first_where, repeat_error
from ..formats import Table


def read_levels(table: Table, name: str, texts: pl.Series, named: dict[str, float]) -> pl.Series:
    """The quantile levels or thresholds that `texts` spell, unless `named` has them."""
    numeric = [text for text in distinct(texts) if text not in named]
    numbers = table.numbers(name, pl.Series(numeric, dtype=pl.String))
    levels = {**named, **dict(zip(numeric, map(tidy_level, numbers), strict=True))}
    return recode(texts, levels, pl.Float64).alias(LEVEL)


def tidy_level(level: float | None) -> float | None:
    """Levels that were computed, or once stored in float32, differ in their last digits."""
    if level is None or abs(level) > 1e30:
        return level
    narrow = np.float32(level)
    return round(float(str(narrow)) if abs(float(narrow) - level) < 1e-14 else level, 9)


def check_entries(entries: pl.DataFrame, id_column: str) -> None:
    kind, level = pl.col(TYPE), pl.col(LEVEL)
    lacks_id = kind.is_in(["quantile", "sample", "pmf", "cdf"]) & pl.col(TYPE_ID).is_null()
    lacks_level = kind.is_in(["quantile", "cdf"]) & level.is_null()
    out_of_range = (kind == "quantile") & ~level.is_between(0, 1)
    if row := first_where(entries, lacks_id | lacks_level | out_of_range):
        if row[LEVEL] is None:
            raise error_at(row, f"a {row[TYPE]} row needs a value in `{id_column}`.")
        raise error_at(row, f"the quantile level {row[TYPE_ID]!r} is not between 0 and 1.")


def gather(entries: pl.DataFrame, unit: list[str]) -> tuple[pl.DataFrame, list[InputError]]:
    """The forecasts, and an error for each file that has an entry twice or shares one."""
    if entries[LEVEL].has_nulls():  # draws and categories are put in the order of their labels
        labels = sorted(distinct(entries[TYPE_ID]))
        ranks = recode(entries[TYPE_ID], {text: i for i, text in enumerate(labels)}, pl.Float64)
        entries = entries.with_columns(pl.col(LEVEL).fill_null(ranks).fill_null(0.0))
    forecasts = entries.sort(LEVEL).group_by(unit).agg(TYPE_ID, LEVEL, VALUE, pl.col(FILE).first())
    levels = forecasts[LEVEL].explode(empty_as_null=False).to_numpy()
    is_repeat = levels[1:] == levels[:-1]
    is_repeat[forecasts[LEVEL].list.len().cum_sum().to_numpy()[:-1] - 1] = False
    return forecasts, _repeats(entries, unit) if is_repeat.any() else []


def _repeats(entries: pl.DataFrame, unit: list[str]) -> list[InputError]:
    """Nothing says which of two files is right, so each gets an error."""
    keys = [*unit, LEVEL]
    repeated = entries.filter(pl.struct(keys).is_duplicated())
    later = repeated.filter(~pl.struct(keys).is_first_distinct())
    errors = []
    for row in pl.concat([later, repeated]).unique(FILE, keep="first").sort(FILE).to_dicts():
        elsewhere = (pl.col(FILE) != row[FILE]) | (pl.col(ROW) != row[ROW])
        other = repeated.filter(elsewhere, *(pl.col(key).eq_missing(row[key]) for key in keys))
        cause = "it repeats the forecast in"
        errors.append(repeat_error(row, other.row(0, named=True), [*unit, TYPE_ID], cause))
    return errors
