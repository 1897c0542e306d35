"""`--out`: the score of each forecast, written a block at a time."""

import contextlib
import io
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
import polars as pl
import xarray as xr
from xarray.backends import H5NetCDFStore

from ..._output_files import unfit_as_output, written_whole
from ._blocks import METRICS, Region
from ._filters import column
from ._request import Request
from ._rows import Labels
from ._targets import KEYS, Target

Write = Callable[[Target, Region, np.ndarray], None]


def check_out(request: Request) -> None:
    out, inputs = request.out, (request.forecast, request.truth)
    if out and (cause := unfit_as_output(out, (".nc", ".csv", ".parquet"), inputs)):
        raise ValueError(f"{out}: {cause}")


@contextlib.contextmanager
def writer(path: Path, targets: list[Target], as_text: Callable[[str], str]) -> Iterator[Write]:
    """`as_text` makes a label safe for a spreadsheet."""
    suffix = path.suffix.lower()
    for target in targets:
        if taken := set(METRICS[target.output_type]) & {*target.sizes, *target.keys}:
            raise ValueError(f"Rename the dimension {taken.pop()!r}: --out has such a column.")
    try:
        with written_whole(path) as temporary:
            if suffix == ".nc":
                chosen = _netcdf(temporary, targets)
            else:
                chosen = _table(temporary, as_text if suffix == ".csv" else None)
            with chosen as write:
                yield write
    except (OSError, pl.exceptions.PolarsError) as error:  # the readers raise neither
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"{path}: cannot be written: {cause}.") from None


@contextlib.contextmanager
def _netcdf(path: Path, targets: list[Target]) -> Iterator[Write]:
    labels = {target.name: _labels(target) for target in targets}
    merged = {name: own for coordinates in labels.values() for name, own in coordinates.items()}
    with _DeferringFile(path, "w+") as disk, h5netcdf.File(disk, "w") as file:
        xr.Dataset(merged).drop_encoding().reset_coords().dump_to_store(H5NetCDFStore(file))
        for target in targets:
            for dim in target.sizes.keys() - file.dimensions.keys():
                file.dimensions[dim] = target.sizes[dim]
            others = " ".join(name for name in labels[target.name] if name not in target.sizes)
            for metric in METRICS[target.output_type]:
                name = f"{target.name}_{metric}"
                variable = file.create_variable(name, tuple(target.sizes), "f8", fillvalue=np.nan)
                if others:
                    variable.attrs["coordinates"] = others

        def write(target: Target, region: Region, scores: np.ndarray) -> None:
            for metric, own in zip(METRICS[target.output_type], scores, strict=True):
                file.variables[f"{target.name}_{metric}"][tuple(region.values())] = own
            disk.raise_failure()

        yield write


class _DeferringFile(io.FileIO):
    """Keeps a full disk from HDF5, which cannot close a file after a failed write and crashes."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        with self._deferring():
            while rest:  # the write that fills the disk is cut short, and only the next one fails
                rest = rest[super().write(rest) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        with self._deferring():
            super().truncate(size)
        return size or 0

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def __exit__(self, *_: object) -> None:
        self.close()
        self.raise_failure()

    @contextlib.contextmanager
    def _deferring(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._failure = error


def _labels(target: Target) -> dict[str, xr.Variable]:
    coordinates = target.forecast.coords.variables.items()
    own = {str(name): c for name, c in coordinates if c.ndim and target.event not in c.dims}
    return {name: xr.Variable(c.dims, c.values, _plain(c.attrs)) for name, c in own.items()}


def _plain(attrs: dict[str, object]) -> dict[str, object]:
    """Other attributes may name variables that are not written."""
    return {
        name: attrs[name]
        for name in ("units", "standard_name", "axis", "positive")
        if name in attrs
    }


@contextlib.contextmanager
def _table(path: Path, as_text: Callable[[str], str] | None) -> Iterator[Write]:
    parts: dict[str, list[Path]] = {}
    columns: dict[str, list[Labels]] = {}
    numbers = itertools.count()

    def write(target: Target, region: Region, scores: np.ndarray) -> None:
        if target.name not in columns:
            columns[target.name] = _columns(target, as_text)
        cells = np.flatnonzero(~np.isnan(scores[0]))
        sizes = dict(zip(target.sizes, scores.shape[1:], strict=True))
        table = [labels.at(cells, sizes, region) for labels in columns[target.name]]
        metrics = zip(METRICS[target.output_type], scores, strict=True)
        table += [pl.Series(name, own.ravel()[cells]) for name, own in metrics]
        parts.setdefault(target.name, []).append(path.with_name(f"{next(numbers)}.part"))
        pl.DataFrame(table).write_parquet(parts[target.name][-1], compression="lz4")

    yield write
    scans = [pl.scan_parquet(own, glob=False) for own in parts.values()]
    whole = pl.concat(scans, how="diagonal_relaxed")
    if as_text is None:
        whole.sink_parquet(path)
    else:
        whole.rename(as_text).sink_csv(path)


def _columns(target: Target, as_text: Callable[[str], str] | None) -> list[Labels]:
    columns = []
    for name in dict.fromkeys(map(str, [*KEYS, *target.sizes, *target.keys, "valid_time"])):
        if (own := column(target.forecast, name)) is not None:
            columns.append(labels := Labels(name, own))
            if as_text is not None and own.dtype.kind in "OSUT":
                labels.series = pl.Series(name, list(map(as_text, labels.series)))
    return columns
