"""Sums over a grid to the rows of a leaderboard."""

import math
from collections.abc import Hashable

import numpy as np
import polars as pl
import xarray as xr

from .._labels import shown
from ._blocks import METRICS, Region
from ._filters import column
from ._targets import Target

_MOST_CELLS = 1 << 23


class Tally:
    """The sums of one target, for each cell of the dimensions along which its keys vary."""

    def __init__(self, target: Target) -> None:
        found = {str(key): column(target.forecast, key) for key in target.keys}
        self.keys = {name: own for name, own in found.items() if own is not None}
        self._metrics = METRICS[target.output_type]
        for name, own in self.keys.items():
            if target.event in own.dims or name in ("n", *self._metrics):
                raise ValueError(f"The rows of {target.name} cannot be split by {name!r}.")
        used = {dim for own in self.keys.values() for dim in own.dims}
        self.sizes = {dim: size for dim, size in target.sizes.items() if dim in used}
        if (cells := math.prod(self.sizes.values())) > _MOST_CELLS:
            raise ValueError(
                f"--by spans {cells:,} cells, and the limit is {_MOST_CELLS:,}. "
                "--out gives the score of each forecast."
            )
        self._sums = np.zeros((2 + len(self._metrics), *self.sizes.values()))

    def add(self, region: Region, sums: np.ndarray) -> None:
        self._sums[(slice(None), *(region[dim] for dim in self.sizes))] += sums

    def rows(self) -> pl.DataFrame:
        """In the file's order."""
        count, weight, *totals = self._sums.reshape(len(self._sums), -1)
        cells = np.flatnonzero(count)
        columns = {"n": count.astype(np.int64), "": weight}
        columns |= dict(zip(self._metrics, totals, strict=True))
        table = pl.DataFrame({name: own[cells] for name, own in columns.items()})
        table = table.with_columns(
            Labels(name, own).at(cells, self.sizes, {}) for name, own in self.keys.items()
        )
        means = (pl.col(name).sum() / pl.col("").sum() for name in self._metrics)
        return table.group_by(*self.keys, maintain_order=True).agg(pl.col("n").sum(), *means)


class Labels:
    """A coordinate as a table's column."""

    def __init__(self, name: str, coordinate: xr.Variable) -> None:
        self.series = _as_series(name, coordinate.values.ravel())
        numbers = np.arange(coordinate.size).reshape(coordinate.shape)
        self._places = xr.Variable(coordinate.dims, numbers)

    def at(self, cells: np.ndarray, sizes: dict[Hashable, int], region: Region) -> pl.Series:
        """For flat positions in a region, which has these sizes."""
        places = self._places.isel(region, missing_dims="ignore").set_dims(sizes)
        return self.series.gather(places.values.ravel()[cells])


def _as_series(name: str, values: np.ndarray) -> pl.Series:
    """Times become text, and a float32 the shortest decimal that it stands for."""
    if values.dtype.kind in "iub" or values.dtype == np.float64:
        return pl.Series(name, values)
    if values.dtype.kind == "f":
        return pl.Series(name, values.astype(str).astype(np.float64))
    if values.dtype.kind == "M":
        has_clock = (values != values.astype("M8[D]")).any()
        is_finer = (values != values.astype("M8[s]")).any()
        unit = None if is_finer else "s" if has_clock else "D"
        return pl.Series(name, np.datetime_as_string(values, unit))
    return pl.Series(name, list(map(shown, values)), pl.String)
