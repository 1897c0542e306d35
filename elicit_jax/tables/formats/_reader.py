"""Choosing how to read a file or a frame."""

import bz2
import dataclasses
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import polars as pl

from .._errors import InputError, unreadable
from ._csv import SAVE_AS_CSV, read_csv
from ._frames import read_frame
from ._table import Landmarks, Table
from ._typed import TypedFiles

_LARGEST_FILE = 4 << 30
_TOO_LARGE = "the file is larger than the limit of 4 GiB. Split it."
_UNPACKERS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

Format = Callable[[Path, Landmarks, TypedFiles], Table]


def _text(path: Path, landmarks: Landmarks, _files: TypedFiles) -> Table:
    return read_csv(path, path.read_bytes(), landmarks)


def _compressed_text(path: Path, landmarks: Landmarks, _files: TypedFiles) -> Table:
    data = io.BytesIO()
    with _UNPACKERS[path.suffix.lower()](path) as file:
        while data.write(file.read(1 << 24)):
            if data.tell() > _LARGEST_FILE:
                raise InputError(path, _TOO_LARGE)
    return read_csv(path, data.getvalue(), landmarks)


def _typed(scanner: str) -> Format:
    def read(path: Path, landmarks: Landmarks, files: TypedFiles) -> Table:
        cells = files.read_partitions(path) if path.is_dir() else files.read(path, scanner)
        return Table.of(path, cells.columns, cells, landmarks)

    return read


_FORMATS: dict[str, Format] = {
    ".csv": _text,
    ".tsv": _text,
    ".parquet": _typed("scan_parquet"),
    ".arrow": _typed("scan_ipc"),
    ".feather": _typed("scan_ipc"),
    **{text + packing: _compressed_text for text in (".csv", ".tsv") for packing in _UNPACKERS},
}
SUFFIXES = tuple(_FORMATS)


def format_of(path: Path) -> str:
    """The one of `SUFFIXES` in which the name ends, or else the empty text."""
    return next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), "")


class Reader:
    """Reads tables within a `with` block, from any thread."""

    def __enter__(self) -> Self:
        self._files = TypedFiles()
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def read(self, source: Any, landmarks: Landmarks) -> Table:
        """A file, a folder of partitioned Parquet, or a Polars or pandas frame."""
        return self._read(source, landmarks).without_empty_rows()

    def read_stacked(self, paths: list[Path], landmarks: Landmarks) -> list[Table]:
        """One table for all the files that are alike, whose errors name the first of them."""
        alike: dict[Any, list[Table]] = {}
        for table in (self._read(path, landmarks) for path in paths):
            form = (table.separator, *table.rows.schema.items(), *table.repeated)
            alike.setdefault(form, []).append(table)
        stacked = (
            dataclasses.replace(tables[0], rows=pl.concat([t.rows for t in tables], rechunk=True))
            for tables in alike.values()
        )
        return [table.without_empty_rows() for table in stacked]

    def _read(self, source: Any, landmarks: Landmarks) -> Table:
        if not isinstance(source, str | os.PathLike):
            return read_frame(source, landmarks)
        path = Path(source)
        try:
            if path.stat().st_size > _LARGEST_FILE:
                raise InputError(path, _TOO_LARGE)
            suffix = ".parquet" if path.is_dir() else format_of(path)
            if not suffix:
                cause = f"a table's name must end in {', '.join(SUFFIXES)}. {SAVE_AS_CSV}"
                raise InputError(path, cause)
            return _FORMATS[suffix](path, landmarks, self._files)
        except OSError as error:
            raise unreadable(path, error) from error
        except (EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(path, f"cannot be unpacked: {error}.") from error
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(path, f"cannot be read: {str(error).splitlines()[0]}") from error
