"""Long tables, with a row for each quantile, draw or category: scoringutils' and the hubverse's."""

import re

import polars as pl

from .._columns import LEVEL, MODEL, TYPE, TYPE_ID, VALUE, column_key, label
from .._errors import InputError
from .._labels import in_one_spelling, is_missing
from .._options import Options
from .._tasks import Tasks
from ..formats import Table
from ._entries import check_entries, gather, read_levels
from ._hub_rows import read_output_types
from ._layout import Layout
from ._truth import ORACLE_VALUE

ID_COLUMNS = {"quantile_level": "quantile", "sample_id": "sample", "predicted_label": "pmf"}
_OTHER_NAMES = {
    **dict.fromkeys(["quantile", "percentile"], "quantile_level"),
    **dict.fromkeys(["sample", "draw", "member", "ensemble_member", "realization"], "sample_id"),
}
_RESERVED = re.compile(
    r"lower|upper|interval_range|boundary|pit_value|(interval|quantile)_coverage.*|.*relative_skill"
)


def scoringutils(table: Table, options: Options) -> Layout | None:
    if "predicted" not in table:
        return None
    found = [name for name in ID_COLUMNS if name in table]
    if len(found) > 1:
        raise InputError(table.path, f"it has both `{found[0]}` and `{found[1]}`. Keep one.")
    if not found:
        _reject_misnamed_ids(table, options)
    id_column = found[0] if found else None
    kind = ID_COLUMNS.get(id_column or "", "point")

    # scoringutils' tables have rows for outcomes that nobody forecast.
    values = table.numbers("predicted").alias(VALUE)
    if marks := [name for name in (MODEL, id_column) if name and name in table]:
        lacking = pl.DataFrame([table.labels(name, _missing).is_null() for name in marks])
        keep = values.is_not_null() | ~lacking.select(pl.all_horizontal(pl.all())).to_series()
        table, values = table.filter(keep), values.filter(keep)

    def forecasts(keys: pl.DataFrame, tasks: Tasks) -> pl.DataFrame:
        ids, levels = label(None), pl.lit(None, pl.Float64)
        if id_column:
            ids = table.labels(id_column)
            levels = read_levels(table, id_column, ids, {}) if kind == "quantile" else levels
        columns = {TYPE: label(kind), TYPE_ID: ids, LEVEL: levels, VALUE: values}
        return _gathered(table, keys.with_columns(**columns), tasks, id_column or "")

    columns = ["predicted", *found, *filter(_RESERVED.fullmatch, table.titles)]
    return Layout("long table", table, columns, "observed", not found, forecasts, found, not found)


def hub_rows(table: Table, _options: Options) -> Layout | None:
    """One submission, or rows exported from a hub."""
    if not (TYPE in table and "value" in table):
        return None

    def forecasts(keys: pl.DataFrame, tasks: Tasks) -> pl.DataFrame:
        values = table.numbers("value").alias(VALUE)
        entries = keys.with_columns(*read_output_types(table, tasks), values)
        return _gathered(table, entries, tasks, TYPE_ID)

    ids = [name for name in (TYPE, TYPE_ID) if name in table]
    return Layout("table of hub rows", table, [*ids, "value"], ORACLE_VALUE, False, forecasts, ids)


def _reject_misnamed_ids(table: Table, options: Options) -> None:
    """Each quantile or draw would be scored as a point forecast."""
    for name, usual in _OTHER_NAMES.items():
        if name in table and name not in map(column_key, options.unit):
            advice = "If each row is a whole forecast, name it in --unit."
            raise InputError(table.path, f"rename the column `{name}` to `{usual}`. {advice}")


def _missing(texts: list[str]) -> dict[str, None]:
    return dict.fromkeys(filter(is_missing, texts))


def _gathered(table: Table, entries: pl.DataFrame, tasks: Tasks, id_column: str) -> pl.DataFrame:
    check_entries(entries, id_column)
    unit, is_pmf = [MODEL, *tasks.ids, TYPE], pl.col(TYPE) == "pmf"
    if entries.select(is_pmf.any()).item():
        names = in_one_spelling(entries.select(*unit, pl.when(is_pmf).then(TYPE_ID)), TYPE_ID)
        entries = entries.with_columns(pl.coalesce(names, TYPE_ID))
    forecasts, repeats = gather(entries, unit)
    if repeats:
        raise repeats[0]
    if forecasts.height == entries.height and entries[TYPE_ID].drop_nulls().n_unique() > 1:
        stray = max(tasks.ids, key=lambda name: entries[name].n_unique())
        cause = (
            f"every forecast has one row, so a column such as `{stray}` splits them. "
            "Name the columns that tell forecasts apart with --unit."
        )
        raise InputError(table.path, cause)
    return forecasts
