"""Scores to a file, whole or not at all."""

import os
import re
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from .._output_files import unfit_as_output, written_whole
from ._columns import distinct
from ._errors import InputError
from .layouts import submissions_folder

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def without_formula(text: str) -> str:
    """With a `'` in front, if a spreadsheet would run the text as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _write_csv(frame: pl.DataFrame, file: BinaryIO) -> None:
    texts = (
        column.replace({text: without_formula(text) for text in distinct(column)})
        for column in frame.select(pl.col(pl.String))
    )
    frame.with_columns(texts).rename(without_formula).write_csv(file)


_WRITERS = {".csv": _write_csv, ".parquet": pl.DataFrame.write_parquet}


def check_destination(out: str | os.PathLike[str], *inputs: Any) -> None:
    """Raise `InputError`, before any work, for a file that cannot be written or is an input."""
    read = []
    for given in (Path(one) for one in inputs if isinstance(one, str | os.PathLike)):
        read += [submissions_folder(given), given / "target-data"] if given.is_dir() else [given]
    if cause := unfit_as_output(Path(out), list(_WRITERS), read):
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
