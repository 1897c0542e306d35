"""Scores to a file, whole or not at all."""

import os
import re
from pathlib import Path
from typing import Any

import polars as pl

from .._atomic import written_whole
from ._errors import InputError

_FORMULA = r"^(\s*[=+@-]|[\t\r])"
_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"


def without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """With a `'` before each name or cell that a spreadsheet would run as a formula."""
    text = pl.col(pl.String)
    would_run = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    frame = frame.with_columns(pl.when(would_run).then("'" + text).otherwise(text).name.keep())
    return frame.rename(lambda name: f"'{name}" if re.match(_FORMULA, name) else name)


_WRITERS = {
    ".csv": lambda frame, path: without_formulas(frame).write_csv(path),
    ".parquet": pl.DataFrame.write_parquet,
}


def check_destination(out: str | os.PathLike[str], *inputs: Any) -> None:
    """Raise `InputError`, before any work, for a file that cannot be written or is an input."""
    path = Path(out)
    if path.suffix.lower() not in _WRITERS:
        raise InputError(path, f"the name for --out must end in {' or '.join(_WRITERS)}.")
    if path.is_dir() or not path.resolve().parent.is_dir():
        raise InputError(path, "cannot be written: it is a folder, or its folder does not exist.")
    for given in (Path(one) for one in inputs if isinstance(one, str | os.PathLike)):
        read = [given, given / "model-output", given / "target-data"][given.is_dir() :]
        if any(path.resolve().is_relative_to(one.resolve()) for one in read):
            raise InputError(path, "it is among the input, which --out must not change.")


def write_scores(scores: pl.DataFrame, out: str | os.PathLike[str]) -> None:
    """Write a frame as CSV or Parquet, by the file's name. A failure changes no file."""
    check_destination(out)
    try:
        with written_whole(Path(out)) as temporary, temporary.open("wb") as file:
            _WRITERS[Path(out).suffix.lower()](scores, file)
    except (OSError, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(Path(out), f"cannot be written: {cause}.") from error
