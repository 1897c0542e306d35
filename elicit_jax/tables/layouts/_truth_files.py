"""Outcomes in tables of their own: oracle output, or time series with or without versions."""

import dataclasses
from typing import Any, NamedTuple

import polars as pl

from .._columns import FILE, LEVEL, ROW, TYPE, TYPE_ID, VALUE, column_key
from .._dates import as_iso
from .._errors import InputError, error_at, first_where, reject_repeats
from .._labels import is_missing
from .._options import Options
from .._tasks import TARGET_DATE_IDS, Tasks
from ..formats import Landmarks, Reader, Table
from ._truth import ORACLE_VALUE, Truth, build_truth, read_outcomes

_OUTCOME_COLUMNS = (ORACLE_VALUE, "observation", "observed", "value")
_VERSION, _ISSUED = "as_of", "__as_of"
_ADVICE = " Name the column of outcomes with --outcome."


class Outcomes(NamedTuple):
    table: Table
    column: str


def truth_tables(
    sources: list[Any], tasks: Tasks, options: Options, reader: Reader
) -> list[Outcomes]:
    names = [column_key(options.outcome)] if options.outcome else _OUTCOME_COLUMNS
    labels = [*tasks.ids, *TARGET_DATE_IDS, TYPE, TYPE_ID, _VERSION]
    found = []
    for source in sources:
        table = reader.read(source, Landmarks(names, labels, advice=_ADVICE))
        if (column := next((name for name in names if name in table), None)) is None:
            raise InputError(table.path, f"there is no column `{'` or `'.join(names)}`.{_ADVICE}")
        found.append(Outcomes(table, column))
    return found


def read_truth(
    outcomes: list[Outcomes],
    tasks: Tasks,
    options: Options,
    date_column: str | None = None,
    as_text: bool = False,
) -> Truth:
    """The tables add up. They may overlap where they agree."""
    keys = [_key_columns(table, column, tasks, date_column) for table, column in outcomes]
    ids = list(dict.fromkeys(name for columns in keys for name in columns))
    parts = []
    for (table, column), columns in zip(outcomes, keys, strict=True):
        if lacking := [name for name in ids if name not in columns]:
            cause = f"there is no column `{lacking[0]}`, which another --truth table has."
            raise InputError(table.path, cause)
        rows = table.rows.select(FILE, ROW).with_columns(
            *(table.labels(columns[n], tasks.vocabularies[n].respell).alias(n) for n in ids),
            *read_outcomes(table, column, tasks, as_text),
        )
        # In oracle output, `as_of` only records where the one version came from.
        if column != ORACLE_VALUE and _VERSION in table:
            rows = _with_versions(rows, table, ids)
        elif options.as_of:
            raise InputError(table.path, "--as-of needs a time series with a column `as_of`.")
        else:
            given = rows if as_text else rows.drop_nulls(VALUE)
            reject_repeats(given, [*ids, TYPE, TYPE_ID, LEVEL], "it repeats the outcome in")
        parts.append(rows)
    rows, version = pl.concat(parts, how="diagonal"), None
    if _ISSUED in rows.columns:
        rows = _newest(rows, ids, options.as_of)
        if rows.is_empty():
            cause = f"it has no version as of {options.as_of or 'any date'}."
            raise InputError(outcomes[0].table.path, cause)
        version = rows.select(pl.col(_ISSUED).max()).item()
    sources = [(table.path, column) for table, column in outcomes]
    return dataclasses.replace(build_truth(sources, rows, ids), version=version)


def _key_columns(
    table: Table, outcome: str, tasks: Tasks, date_column: str | None
) -> dict[str, str]:
    """The table's column for each task id that it has. Its dates are those of the targets."""
    columns = {name: name for name in tasks.ids if name in table and name != outcome}
    dates = [name for name in (date_column, *TARGET_DATE_IDS) if name and str(name) in table]
    is_by_origin = {tasks.date_id, tasks.horizon_id} <= set(columns)
    if dates and not is_by_origin and tasks.target_date_id not in columns:
        if tasks.target_date_id:
            # A `date` that the forecasts have beside their target's is when they were made.
            columns.pop(dates[0], None)
            columns[tasks.target_date_id] = dates[0]
        elif outcome != ORACLE_VALUE and dates[0] not in columns:
            cause = f"no task id, such as `target_end_date`, goes with its column `{dates[0]}`."
            raise InputError(table.path, cause)
    if not columns:
        raise InputError(table.path, f"it has none of the task ids ({', '.join(tasks.ids)}).")
    return columns


def _versions(texts: list[str]) -> dict[str, str | None]:
    return {**dict.fromkeys(texts), **as_iso([text for text in texts if not is_missing(text)])}


def _with_versions(rows: pl.DataFrame, table: Table, ids: list[str]) -> pl.DataFrame:
    versions = table.labels(_VERSION, _versions)
    if row := first_where(rows, versions.is_null()):
        raise error_at(row, f"`{_VERSION}` is missing.")
    rows = rows.with_columns(versions.alias(_ISSUED))
    reject_repeats(rows, [*ids, _ISSUED], "it repeats the outcome in")
    return rows.with_columns(pl.col(_ISSUED).cast(pl.String))


def _newest(rows: pl.DataFrame, ids: list[str], as_of: str | None) -> pl.DataFrame:
    """Each unit's last version. One that is missing there has been withdrawn."""
    version = pl.col(_ISSUED)
    if as_of:
        rows = rows.filter(version.str.head(len(as_of)) <= as_of)
    return rows.filter(version.is_null() | (version == version.max().over(ids)))
