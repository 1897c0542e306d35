"""The one error for a file or an option that cannot be used."""

import os
from pathlib import Path
from typing import Any, Self

import polars as pl

from ._columns import FILE, ROW, storable


class InputError(ValueError):
    """Input that cannot be scored. The message names the file, the row and the cause."""

    def __init__(self, file: Path | str, cause: str, row: int | None = None) -> None:
        super().__init__(file, cause, row)
        self.file, self.cause, self.row = file, cause, row
        self._name = str(file)

    def named(self, name: str) -> Self:
        """The same error, whose message has this name for the file."""
        self._name = name
        return self

    def __str__(self) -> str:
        return f"{self._name}{'' if self.row is None else f', row {self.row}'}: {self.cause}"


class SkippedFileWarning(UserWarning):
    """A hub was scored without some broken submissions."""


class BadCell(ValueError):
    """A text that cannot be read. The table that holds it finds its row."""

    def __init__(self, text: str, cause: str) -> None:
        super().__init__(text, cause)
        self.text, self.cause = text, cause


def short_name(file: Path | str, source: Path) -> str:
    """A file's place in the hub, or else its name. Accounts get published, and hold no more."""
    path, source = (Path(storable(os.path.abspath(one))) for one in (file, source))
    return path.relative_to(source).as_posix() if source in path.parents else path.name


def unreadable(path: Path, error: OSError) -> InputError:
    return InputError(path, f"cannot be read: {error.strerror or error}.")


def error_at(row: dict[str, Any], cause: str) -> InputError:
    return InputError(row[FILE], cause, row[ROW])


def first_where(table: pl.DataFrame, condition: pl.Expr | pl.Series) -> dict[str, Any] | None:
    found = table.filter(condition)
    return found.row(0, named=True) if found.height else None


def repeat_error(
    row: dict[str, Any], other: dict[str, Any], keys: list[str], cause: str
) -> InputError:
    place = f"row {other[ROW]}" + (
        "" if other[FILE] == row[FILE] else f" of {Path(other[FILE]).name}"
    )
    named = ", ".join(f"{key.lstrip('_')}={row[key]}" for key in keys if row[key] is not None)
    return error_at(row, f"{cause} {place} ({named}).")


def reject_repeats(table: pl.DataFrame, keys: list[str], cause: str) -> None:
    """Raise for the first row that has the keys of an earlier one, and name both."""
    if row := first_where(table, ~pl.struct(keys).is_first_distinct()):
        same = (pl.col(key).eq_missing(row[key]) for key in keys)
        raise repeat_error(row, table.filter(*same).row(0, named=True), keys, cause)


def some_of(names: list[Any], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more
