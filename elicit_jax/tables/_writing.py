"""Scores to a file, whole or not at all."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import polars as pl

from .._output_files import unfit_as_output, written_whole
from .._printable import without_controls
from ._columns import distinct
from ._errors import InputError

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def csv_text(text: str) -> str:
    """Text that neither a spreadsheet nor a terminal would run. A formula gets a `'` in front."""
    is_formula = _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return without_controls(f"'{text}" if is_formula else text)


def _write_csv(frame: pl.DataFrame, file: BinaryIO) -> None:
    texts = (
        column.replace({text: csv_text(text) for text in distinct(column)})
        for column in frame.select(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String))
    )
    frame.with_columns(texts).rename(csv_text).write_csv(file)


_WRITERS = {".csv": _write_csv, ".parquet": pl.DataFrame.write_parquet}


def check_destination(out: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> None:
    """Raise `InputError`, before any work, for a file that cannot be written or is an input."""
    if cause := unfit_as_output(Path(out), list(_WRITERS), inputs):
        raise InputError(Path(out), cause)


def write_scores(scores: pl.DataFrame, out: str | os.PathLike[str]) -> None:
    """Write a frame as CSV or Parquet, by the file's name. A failure changes no file."""
    check_destination(out)
    try:
        with written_whole(Path(out)) as temporary, temporary.open("wb") as file:
            _WRITERS[Path(out).suffix.lower()](scores, file)
    except (OSError, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(Path(out), f"cannot be written: {cause}.") from error
