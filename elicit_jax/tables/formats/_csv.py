"""Delimited text, with any of the usual separators and perhaps a title above the header."""

import csv
import io
import itertools
import re
from pathlib import Path

import polars as pl

from .._columns import column_key
from .._errors import InputError
from ._table import Landmarks, Table

SAVE_AS_CSV = 'In a spreadsheet, save it as "CSV UTF-8".'

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50


def read_csv(path: Path, data: bytes, landmarks: Landmarks) -> Table:
    if not data.isascii():
        data = _decoded(path, data).encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    header, separator, line, start = _find_header(path, data, landmarks)
    schema = {
        str(i): pl.Categorical if column_key(title) in landmarks.labels else pl.String
        for i, title in enumerate(header)
    }
    # Under a header of our own, so that Polars does not take the width from the first row.
    data = f"{separator.join(schema)}\n".encode() + memoryview(data)[start:]
    try:
        cells = pl.read_csv(data, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        _reject_ragged_rows(path, data, separator, line)
        raise
    if cells.to_series(-1).has_nulls():  # Polars pads a row that was cut short
        separators = re.sub(rb'"[^"]*"', b"", data).count(separator.encode())
        if separators != (cells.width - 1) * (cells.height + 1):
            _reject_ragged_rows(path, data, separator, line)
    return Table.of(path, header, cells, landmarks, separator, first_row=line + 1)


def _decoded(path: Path, data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        row = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(path, f"the text is not UTF-8. {SAVE_AS_CSV}", row) from error


def _find_header(path: Path, data: bytes, landmarks: Landmarks) -> tuple[list[str], str, int, int]:
    """The fields, separator, last line and end of the first row that is plainly the header.

    Failing that, of the row with the most landmarks. A title's words may well start with a prefix.
    """
    lines = list(itertools.islice(io.BytesIO(data), _MOST_TITLE_LINES))
    candidates = []
    for first, separator in itertools.product(range(len(lines)), _SEPARATORS):
        reader = csv.reader(
            map(bytes.decode, lines[first:]), delimiter=separator, skipinitialspace=True
        )
        try:
            fields = next(reader)
        except csv.Error:
            continue
        number = first + reader.line_num
        header = fields, separator, number, sum(map(len, lines[:number]))
        found = [key for key in map(column_key, fields) if key in landmarks]
        if len(found) > 1 and {*landmarks.numbers, *landmarks.labels}.intersection(found):
            return header
        if found and len(fields) > 1:
            candidates.append((len(found), header))
    if candidates:
        return max(candidates, key=lambda candidate: candidate[0])[1]
    if not data.strip():
        raise InputError(path, "the file is empty.")
    names = " or ".join(f"`{name}`" for name in [*landmarks.numbers, *landmarks.prefixes][:4])
    raise InputError(path, f"there is no header with a column {names}.{landmarks.advice}", 1)


def _reject_ragged_rows(path: Path, data: bytes, separator: str, header_line: int) -> None:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8")
    reader = csv.reader(lines, delimiter=separator, strict=True)
    width, row = len(next(reader)), header_line + 1
    try:
        for fields in reader:
            if len(fields) > width or (len(fields) < width and "".join(fields).strip()):
                raise InputError(path, f"{len(fields)} fields, but the header has {width}.", row)
            row = header_line + reader.line_num
    except csv.Error as error:
        raise InputError(path, f"a quotation mark is out of place ({error}).", row) from error
