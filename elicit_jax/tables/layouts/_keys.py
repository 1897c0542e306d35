"""The task ids of a table that comes without a hub's list of them."""

import functools
import re
from pathlib import Path

import polars as pl

from .._columns import FILE, MODEL, ROW, column_key, distinct, label, storable
from .._dates import as_iso, readings
from .._errors import error_at, first_where
from .._labels import Vocabulary, as_integer, in_one_spelling, is_missing
from .._options import Options
from .._tasks import HORIZON_IDS, TARGET_IDS, Tasks, find_column
from ..formats import format_of
from ._layout import Layout

MODEL_COLUMNS = (MODEL, "model_id")
_PLAINLY_A_DATE = re.compile(r"\d{4}\D|\D\d{4}|/.*/|[a-zA-Z]{3}")
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_ROUND_IN_NAME = re.compile(r"^\d{4}-\d\d-\d\d-")


def read_keys(layout: Layout, outcome: str | None, options: Options) -> tuple[pl.DataFrame, Tasks]:
    """Each row's `FILE`, `ROW`, `MODEL` and task ids, and the tasks that they make up."""
    table = layout.table
    model = next((name for name in MODEL_COLUMNS if name in table), None)
    ids = [name for name in table.titles if name not in {*layout.columns, outcome, model}]
    target_ids = [name for name in ids if name in TARGET_IDS]
    # scoringutils puts transformed forecasts below the originals.
    if "scale" in ids and "natural" in distinct(table.labels("scale")):
        target_ids.append("scale")
    if options.unit:
        named = [name for name in options.unit if column_key(name) != model]
        chosen = {find_column(name, ids, "--unit") for name in named}
        ids = [name for name in ids if name in chosen or name in target_ids]

    texts = {name: distinct(table.labels(name)) for name in ids}
    present = {name: [text for text in texts[name] if not is_missing(text)] for name in ids}
    date_forms = {
        name: set(readings(present[name])) for name in ids if _has_dates(name, present[name])
    }
    # A column whose dates read either way takes the format that the others show.
    shown = functools.reduce(set.intersection, date_forms.values()) if date_forms else set()

    columns, integers = [], set()
    for name in ids:
        is_integer = table.column(name).dtype.is_integer() or name in HORIZON_IDS
        is_integer = is_integer and name not in date_forms and all(map(as_integer, present[name]))
        spelling: dict[str, str | None] = {}
        with table.locating(name):
            if name in date_forms:
                spelling = {**dict.fromkeys(texts[name]), **as_iso(present[name], forms=shown)}
            elif is_integer:
                spelling = {text: as_integer(text) for text in texts[name]}
        columns.append(table.labels(name, lambda _, spelling=spelling: spelling))
        if is_integer:
            integers.add(name)

    models = table.labels(model) if model else label(_model_in_name(table.path))
    keys = table.rows.select(FILE, ROW).with_columns(*columns, models.alias(MODEL))
    _reject_totals(keys, [MODEL, *ids] if model else ids)
    if row := first_where(keys, pl.col(MODEL).is_null()):
        raise error_at(row, f"there is a forecast, but `{model}` is blank.")
    entries = [table.column(name) for name in layout.entry_ids]
    for name in (name for name in [*ids, MODEL] if name not in {*integers, *date_forms}):
        keys = keys.with_columns(in_one_spelling(keys.select(MODEL, *ids, *entries), name))
    vocabularies = {n: Vocabulary(distinct(keys[n]), is_integer=n in integers) for n in ids}
    if not ids:
        number = pl.int_range(1, pl.len() + 1) if layout.is_one_row_each else pl.lit(1)
        keys = keys.with_columns(forecast=number.cast(pl.String).cast(pl.Categorical))
        vocabularies["forecast"] = Vocabulary((), is_integer=True)
    return keys, Tasks(vocabularies, target_ids)


def _model_in_name(path: Path) -> str:
    stem = path.name[: len(path.name) - len(format_of(path))]
    return _ROUND_IN_NAME.sub("", storable(stem))


def _reject_totals(keys: pl.DataFrame, names: list[str]) -> None:
    """A spreadsheet's last row of sums or means would be scored as one more forecast."""
    row = keys.row(-1, named=True)
    filled = [row[name] for name in names if row[name] is not None]
    if len(names) > len(filled) == 1 and _TOTAL.fullmatch(filled[0]):
        raise error_at(row, f"{filled[0]!r} is no forecast. Delete the row.")


def _has_dates(name: str, texts: list[str]) -> bool:
    """Whether most of the first few texts are dates. Then all of them must be."""
    # Only its name tells a column of dates from one of codes like 20250111 or 1.2.10.
    is_named = re.search("date|time|day|week|origin|as_of", name)
    first = texts[:9]
    dates = [
        text for text in first if (is_named or _PLAINLY_A_DATE.search(text)) and readings([text])
    ]
    return 2 * len(dates) > len(first)
