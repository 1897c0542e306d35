"""What every layout is read into."""

import dataclasses
from collections.abc import Callable, Iterable
from pathlib import Path

import polars as pl

from .._errors import InputError
from .._tasks import Tasks
from ._truth import Truth


@dataclasses.dataclass(frozen=True)
class Source:
    path: Path
    tasks: Tasks
    truth: Truth
    models: list[str]
    read: Callable[[list[str]], Iterable[pl.DataFrame]]
    """The forecasts of some models, in batches that split none of them.

    A row has `MODEL`, `TYPE`, the task ids, `FILE`, `UNLISTED`, and lists `TYPE_ID`, `LEVEL` and
    `VALUE` in the order of `LEVEL`. Text is categorical.
    """
    notes: list[str]
    cautions: list[str] = dataclasses.field(default_factory=list)
    skipped: list[InputError] = dataclasses.field(default_factory=list)
    """Like `cautions`, it grows as the batches are read."""
    left_out: list[pl.DataFrame] = dataclasses.field(default_factory=list)
    """The task ids of forecasts with an outcome that `where` or `exclude` set aside."""
