"""Opening a file, and reading one part of it."""

import contextlib
import dataclasses
import gc
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import xarray as xr
from xarray.backends import ScipyDataStore

from .._cf import bounds_of
from .._roles import LEAD, find_coordinate
from .._times import as_durations
from .._zarr import Zeros, open_store

_CLASSIC_LOCK = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Source:
    """A file from which lazy arrays come. It pickles with them."""

    path: Path
    classic: ScipyDataStore | None
    """NetCDF 3 is read through a memory map, whose pages stay resident until it is closed."""

    def read(self, load: Callable[[], xr.Variable]) -> xr.Variable:
        with _blamed_on(self.path):
            if self.classic is None:
                return load()
            with _CLASSIC_LOCK, contextlib.closing(self.classic):
                return load()


@contextlib.contextmanager
def opened(path: Path, zeros: Zeros) -> Iterator[tuple[xr.Dataset, Source]]:
    """The file's variables, unread, with fill values and packing decoded."""
    whole = str(path.resolve())  # workers have folders of their own
    with _blamed_on(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* has multiple fill values")  # as CF allows
        engine = _engine(path)
        classic = _classic(whole) if engine == "scipy" else None
        if engine == "zarr":
            dataset = open_store(path, zeros, cache=False)
        else:
            options: dict[str, Any] = {} if classic else {"engine": engine}
            # Without `decode_timedelta=False`, a variable in days would stop being numbers.
            options |= {"cache": False, "decode_timedelta": False}
            dataset = xr.open_dataset(classic or whole, **options)
    with dataset:
        yield _with_durations(dataset), Source(path, classic)


def _classic(path: str) -> ScipyDataStore:
    store = ScipyDataStore(path)
    # SciPy warns when a file that it failed to read is collected, which is after this `except`.
    with warnings.catch_warnings(action="ignore"):
        try:
            store.get_dimensions()
        except ValueError, TypeError, LookupError:
            pass
        else:
            return store
        gc.collect()
    raise ValueError("it is cut short or damaged")


def _engine(path: Path) -> str:
    if path.is_dir():
        return "zarr"
    with path.open("rb") as file:
        start = file.read(4)
    if start in (b"CDF\x01", b"CDF\x02"):
        return "scipy"
    if start == b"\x89HDF":
        return "h5netcdf"
    known = {b"CDF\x05": "CDF-5, which `nccopy -k nc4` converts", b"GRIB": "GRIB"}
    kind = f"is {known[start]}" if start in known else "is in another format"
    raise ValueError(f"it {kind}. NetCDF 3, NetCDF 4 and Zarr are read")


def _with_durations(dataset: xr.Dataset) -> xr.Dataset:
    try:
        if (lead := find_coordinate(dataset, LEAD)) is None:
            return dataset
        durations = {lead: as_durations(dataset[lead])}
        if (bounds := bounds_of(dataset, lead)) is not None:
            name = next(name for name, own in dataset.variables.items() if own is bounds)
            edges = as_durations(xr.DataArray(bounds.values, attrs=dataset[lead].attrs))
            durations[lead].attrs["bounds"] = name
            durations[name] = xr.Variable(bounds.dims, edges.values)
        return dataset.assign_coords(durations)
    except ValueError:
        return dataset  # leads in months are still labels; only adding them to a start is refused


@contextlib.contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except ImportError, MemoryError:
        raise
    except Exception as error:  # each format and codec has its own exceptions for damaged bytes
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        first_line = str(cause).partition("\n")[0].rstrip(".") or type(error).__name__
        raise ValueError(f"{path}: cannot be read: {first_line}.") from None
