"""Polars and pandas frames."""

from pathlib import Path
from typing import Any

import polars as pl

from ._table import Landmarks, Table

_NAME = Path("the data frame")


def read_frame(frame: Any, landmarks: Landmarks) -> Table:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        frame = frame.lazy().collect()
        return Table.of(_NAME, frame.columns, frame, landmarks)
    if not hasattr(frame, "reset_index"):
        raise TypeError(f"Give a path, or a Polars or pandas frame, got {type(frame).__name__}.")
    if frame.index.dtype.kind == "M" and not frame.index.name:
        frame = frame.rename_axis("Unnamed: 0")  # as if it had come through a CSV file
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    columns = [_from_pandas(column).alias(str(i)) for i, (_, column) in enumerate(frame.items())]
    return Table.of(_NAME, list(map(str, frame.columns)), pl.DataFrame(columns), landmarks)


def _from_pandas(column: Any) -> pl.Series:
    """`pl.from_pandas` would need PyArrow for text and dates."""
    if column.dtype.kind == "f":
        return pl.Series(
            column.to_numpy(f"f{max(column.dtype.itemsize, 4)}", na_value=float("nan"))
        )
    codes, values = column.factorize()
    if column.dtype.kind in "iu":
        distinct = pl.Series(values.tolist())
    elif getattr(column.dtype, "ordered", False):
        order = pl.Enum(list(map(str, column.dtype.categories)))
        distinct = pl.Series(list(map(str, values)), dtype=order)
    else:
        distinct = pl.Series(list(map(str, values)), dtype=pl.Categorical)
    places = pl.Series(codes)
    return distinct.gather(places.set(places < 0, None))
