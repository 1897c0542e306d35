"""The hubverse columns `output_type` and `output_type_id`, in submissions and oracle output."""

import polars as pl

from .._columns import LEVEL, TYPE, TYPE_ID, distinct, label, recode
from .._errors import BadCell, error_at, first_where
from .._labels import is_missing
from .._tasks import Tasks
from ..formats import Table
from ._entries import read_levels

_OUTPUT_TYPES = ("quantile", "sample", "pmf", "mean", "median", "cdf")


def read_output_types(table: Table, tasks: Tasks) -> pl.DataFrame:
    """`TYPE`, `TYPE_ID` and `LEVEL`. Means and medians have no id."""
    kinds = table.labels(TYPE, _respell_types)
    if kinds.has_nulls():
        raise error_at(first_where(table.rows, kinds.is_null()) or {}, f"`{TYPE}` is blank.")
    frame = kinds.to_frame().with_columns(
        table.labels(TYPE_ID) if TYPE_ID in table else label(None).alias(TYPE_ID)
    )
    present, kind = set(distinct(kinds)), pl.col(TYPE)
    if "pmf" in present:
        texts = distinct(frame[TYPE_ID].filter(kinds == "pmf"))
        with table.locating(TYPE_ID):
            changes = tasks.category_names.respell(texts) if tasks.categories else {}
        if changes:
            names = recode(frame[TYPE_ID], {text: changes.get(text, text) for text in texts})
            frame = frame.with_columns(pl.when(kind == "pmf").then(names).otherwise(TYPE_ID))
    if present & {"mean", "median"}:
        frame = frame.with_columns(pl.when(~kind.is_in(["mean", "median"])).then(TYPE_ID))
    if not present & {"quantile", "cdf"}:
        return frame.with_columns(pl.lit(None, pl.Float64).alias(LEVEL))
    numeric = frame.select(pl.when(kind.is_in(["quantile", "cdf"])).then(TYPE_ID)).to_series()
    return frame.with_columns(read_levels(table, TYPE_ID, numeric, tasks.thresholds))


def _respell_types(texts: list[str]) -> dict[str, str | None]:
    for text in texts:
        if text.lower() not in _OUTPUT_TYPES and not is_missing(text):
            raise BadCell(text, f"not one of {', '.join(_OUTPUT_TYPES)}")
    return {text: None if is_missing(text) else text.lower() for text in texts}
