"""What `_single_table.py` needs to know about one way to lay forecasts out in a table."""

import dataclasses
from collections.abc import Callable

import polars as pl

from .._tasks import Tasks
from ..formats import Table


@dataclasses.dataclass(frozen=True)
class Layout:
    name: str
    table: Table
    """Only its rows that hold forecasts."""
    columns: list[str]
    """Those that are no task ids."""
    outcome: str | None
    """The usual column of outcomes."""
    is_one_row_each: bool
    forecasts: Callable[[pl.DataFrame, Tasks], pl.DataFrame]
    """From each row's `FILE`, `ROW`, `MODEL` and task ids to forecasts, as a `Source` has them."""
    entry_ids: list[str] = dataclasses.field(default_factory=list)
    """The columns that tell a forecast's rows apart."""
    may_be_binary: bool = False
    """Whether only the outcomes tell point forecasts from probabilities."""
