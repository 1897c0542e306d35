"""A table as it was read, whose cells become labels or numbers on request."""

import contextlib
import dataclasses
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from .._columns import FILE, ROW, column_key, distinct, recode, storable
from .._dates import ISO_DATE
from .._errors import BadCell, InputError, some_of
from ._numbers import parse_numbers

Respelling = Callable[[list[str]], Mapping[str, str | None]]

_PADDING = " \t\r\n\u00a0"
# Polars leaves the quotation marks on a field that starts with a space, as in `a, "b"`.
_QUOTED_AFTER_SPACE = re.compile(r'\s+"(.*)"\s*', re.DOTALL)
_PLACE = "__place"


class Landmarks:
    """Columns that a table is expected to have. They tell its header from a title."""

    def __init__(
        self,
        numbers: Iterable[str],
        labels: Iterable[str] = (),
        prefixes: Iterable[str] = (),
        advice: str = "",
    ) -> None:
        self.advice = advice
        self.numbers = list(map(column_key, numbers))
        self.labels = set(map(column_key, labels))
        self.prefixes = tuple(map(column_key, prefixes))

    def __contains__(self, key: str) -> bool:
        return key in self.labels or key in self.numbers or key.startswith(self.prefixes)


@dataclasses.dataclass(frozen=True)
class Table:
    path: Path
    rows: pl.DataFrame
    """`FILE`, `ROW`, and the columns under their `column_key`."""
    titles: dict[str, str]
    """The spelling of each column's name in the file."""
    repeated: set[str]
    landmarks: Landmarks
    separator: str | None

    @classmethod
    def of(
        cls,
        path: Path,
        header: Sequence[str],
        cells: pl.DataFrame,
        landmarks: Landmarks,
        separator: str | None = None,
        first_row: int = 1,
    ) -> Self:
        """Without the unnamed column that numbers R's and pandas' rows, unless it dates them."""
        keys = ["" if key.startswith("unnamed:") else key for key in map(column_key, header)]
        if keys[:1] == [""] and "date" not in keys and _starts_with_date(cells.to_series(0)):
            header, keys = ["date", *header[1:]], ["date", *keys[1:]]
        named = {key: i for i, key in enumerate(keys) if key}
        if not named:
            raise InputError(path, "it has no columns with names.")
        rows = pl.DataFrame(
            [
                *(cells.to_series(i).alias(key) for key, i in named.items()),
                pl.Series(ROW, np.arange(first_row, first_row + cells.height, dtype=np.uint32)),
                pl.Series(FILE, [storable(path)], pl.Categorical).new_from_index(0, cells.height),
            ]
        )
        titles = {key: header[i].strip(_PADDING) for key, i in named.items()}
        repeated = {key for key, count in Counter(keys).items() if count > 1}
        return cls(path, rows, titles, repeated, landmarks, separator)

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self.titles

    def filter(self, keep: pl.Series) -> Self:
        return dataclasses.replace(self, rows=self.rows.filter(keep))

    def without_empty_rows(self) -> Self:
        empty = self.rows.with_row_index(_PLACE)
        for key in reversed(self.titles):
            empty = empty.filter(_is_blank(empty[key])) if empty.height else empty
        keep = np.ones(self.rows.height, bool)
        keep[empty[_PLACE].to_numpy()] = False
        return self.filter(pl.Series(keep))

    def column(self, name: str) -> pl.Series:
        key = column_key(name)
        if key not in self.titles:
            known = some_of(list(self.titles.values()))
            raise InputError(self.path, f"there is no column `{name}`. It has {known}.")
        if key in self.repeated:
            raise InputError(self.path, f"there are two columns named `{name}`.")
        column = self.rows[key].alias(name)
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
            raise InputError(self.path, f"`{name}` holds {column.dtype}, not text or numbers.")
        if column.dtype == pl.Duration:  # Polars cannot cast it to text
            return column.dt.to_string("polars")
        return column.fill_nan(None) if column.dtype.is_float() else column

    def labels(self, name: str, respell: Respelling | None = None) -> pl.Series:
        """A column as categorical text, so that location `01` stays `01`. Blanks are null."""
        column = self.column(name)
        if column.dtype != pl.Categorical():
            column = column.cast(pl.String).cast(pl.Categorical)
        tidy = {text: self._tidy(text) or None for text in distinct(column)}
        with self.locating(name):
            changes = respell([text for text in tidy.values() if text]) if respell else {}
        new = {old: text and changes.get(text, text) for old, text in tidy.items()}
        return column if all(old == text for old, text in new.items()) else recode(column, new)

    def _tidy(self, text: str) -> str:
        if self.separator and (quoted := _QUOTED_AFTER_SPACE.fullmatch(text)):
            text = quoted[1].replace('""', '"')
        return unicodedata.normalize("NFC", text.strip(_PADDING))

    def numbers(self, name: str, part: pl.Series | None = None) -> pl.Series:
        """A column as floats, or a `part` of its entries. Missing ones are null."""
        column = self.column(name) if part is None else part
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            return column.cast(pl.Float64)
        others = (self.rows[key] for key in self.titles if key in self.landmarks)
        with self.locating(name):
            return parse_numbers(column.cast(pl.String), self.separator, others)

    @contextlib.contextmanager
    def locating(self, name: str) -> Iterator[None]:
        """Turn a `BadCell` of the column into an error that names its row."""
        try:
            yield
        except BadCell as bad:
            texts = self.column(name).cast(pl.String)
            spellings = [text for text in distinct(texts) if self._tidy(text) == bad.text]
            row = self.rows[ROW].filter(texts.is_in([bad.text, *spellings])).min()
            cause = f"`{name}` is {bad.text[:80]!r}, {bad.cause}."
            raise InputError(self.path, cause, row if isinstance(row, int) else None) from None


def _starts_with_date(column: pl.Series) -> bool:
    return any(ISO_DATE.match(str(cell)) for cell in column.drop_nulls().head(1))


def _is_blank(column: pl.Series) -> pl.Series:
    if column.dtype not in (pl.String, pl.Categorical):
        return (column.fill_nan(None) if column.dtype.is_float() else column).is_null()
    return (column.cast(pl.String).str.strip_chars_start(_PADDING + '"') == "").fill_null(True)
