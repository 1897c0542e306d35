"""Opening a Zarr store, whose fill value may mark missing data or be data itself.

Zarr reads a chunk that is absent as the array's fill value, and leaves out a chunk that holds only
that value. A fill value that someone chose marks missing data. Zarr's default of 0 may not.
"""

import json
import math
import os
import statistics
import warnings
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xarray as xr
import zarr
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore, WrapperStore

from ._roles import quantities

Zeros = Literal["data", "unwritten", "missing"] | None

_SAMPLED_CHUNKS = 8
_COMMON = 0.1  # the share of zeros in stored chunks that makes a whole chunk of them likely


class AmbiguousZerosError(ValueError):
    """Nothing says whether a fill value of 0 is data."""

    def __str__(self) -> str:
        return (
            f'{self.args[0]} Give `zeros="data"` if zeros are data, "unwritten" if only absent '
            'chunks are missing, or "missing" if every zero is.'
        )


def open_zarr(path: str | os.PathLike[str], *, zeros: Zeros = None) -> xr.Dataset:
    """A local Zarr store as `elicit score` reads it, in Dask arrays.

    `xarray.open_zarr` gives numbers for a chunk that was never written, and in Zarr 2 makes zeros
    NaN, if an array has Zarr's default fill value of 0.

    **Arguments:**

    - `zeros`: for such arrays, `"data"` if zeros and absent chunks are data, `"unwritten"` if
      absent chunks are missing, or `"missing"` if all zeros are. By default an array for which it
      matters, and is in doubt, raises `ValueError`.
    """
    if zeros not in (None, "data", "unwritten", "missing"):
        raise ValueError(f'`zeros` must be "data", "unwritten" or "missing", got {zeros!r}.')
    dataset = open_store(Path(path), zeros, chunks={})
    if zeros is None:
        for name in quantities(dataset):
            check_zeros(Path(path), name)
    return dataset


def open_store(path: Path, zeros: Zeros, **options: Any) -> xr.Dataset:
    """`options` are `xarray.open_dataset`'s."""
    store = _Amended(LocalStore(path.resolve(), read_only=True))
    options |= {"engine": "zarr", "consolidated": False, "decode_timedelta": False}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* has multiple fill values")  # as CF allows
        with xr.open_dataset(store, decode_times=False, mask_and_scale=False, **options) as raw:
            scored = quantities(raw)
        for name, array in zarr.open_group(store, mode="r", use_consolidated=False).arrays():
            # Latitude 0 and lead 0 are never missing.
            is_data = name in scored and array.ndim > 0
            store.amend(path, name, array, zeros if is_data else "data")
        return xr.open_dataset(store, **options)


def check_zeros(path: Path, name: Hashable) -> int:
    """Raise if a fill value of 0 is in doubt. Else the number of absent chunks taken as zeros."""
    array = zarr.open_array(path / str(name), mode="r")
    if not _fills_with_zero(array) or not array.size or not array.ndim:
        return 0
    stored = _stored_chunks(path / str(name), array)
    absent = int(np.sum(~stored))
    if absent and (_may_mask_zeros(array) or not _looks_sparse(array, stored)):
        raise AmbiguousZerosError(
            f"{path} lacks {absent:,} of the {stored.size:,} chunks of {name!r}. They were never "
            "written, or held only its fill value, 0, and were left out."
        )
    if _may_mask_zeros(array) and any(_shares_of_zeros(array, np.argwhere(stored))):
        raise AmbiguousZerosError(
            f"{path} has zeros in the chunks of {name!r}, and 0 as its fill value. In Zarr 2 that "
            "may mark missing values, or be only the default."
        )
    return absent


class _Amended(WrapperStore[LocalStore]):
    """A store in which the metadata of some arrays reads differently. Nothing is written."""

    def __init__(self, store: LocalStore) -> None:
        super().__init__(store)
        self._documents: dict[str, bytes] = {}

    def amend(self, path: Path, name: str, array: zarr.Array, zeros: Zeros) -> None:
        if array.dtype.kind not in "fiu":
            return
        fill, is_old = array.fill_value, array.metadata.zarr_format == 2
        if _fills_with_zero(array):
            if zeros is None and _may_mask_zeros(array):
                return
            fill = {"missing": 0, "unwritten": _unused_value(array)}.get(zeros or "data")
        elif is_old or not np.isfinite(fill) or fill in _marks(array):
            return  # xarray masks it
        fill = fill.item() if isinstance(fill, np.generic) else fill
        key = f"{name}/{'.zarray' if is_old else 'zarr.json'}"
        document = json.loads((path / key).read_bytes())
        if is_old or fill is not None:
            document["fill_value"] = fill
        if not is_old and fill not in (None, "NaN", *_marks(array)):
            document.setdefault("attributes", {})["missing_value"] = [*_marks(array), fill]
        self._documents[key] = json.dumps(document).encode()

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        if key in self._documents:
            return prototype.buffer.from_bytes(self._documents[key])
        return await super().get(key, prototype, byte_range)


def _marks(array: zarr.Array) -> list[float]:
    """The missing values that its attributes state as numbers."""
    stated = (np.ravel(array.attrs.get(key, [])) for key in ("_FillValue", "missing_value"))  # pyright: ignore
    return [own for values in stated if values.dtype.kind in "fiu" for own in values.tolist()]


def _fills_with_zero(array: zarr.Array) -> bool:
    """And no attribute says that 0 is missing. Zarr 2's fill value of null reads as 0 too."""
    return array.dtype.kind in "fiu" and not array.fill_value and 0 not in _marks(array)


def _may_mask_zeros(array: zarr.Array) -> bool:
    """xarray keeps `_FillValue` as the fill value in Zarr 2."""
    return array.metadata.zarr_format == 2 and array.fill_value == 0 and not _marks(array)


def _unused_value(array: zarr.Array) -> int | str:
    if array.dtype.kind == "f":
        return "NaN"
    limits = np.iinfo(array.dtype)
    return int(next(iter(_marks(array)), limits.min or limits.max))


def _stored_chunks(folder: Path, array: zarr.Array) -> np.ndarray:
    """Whether each chunk is in the store."""
    files = array.shards or array.chunks
    per_file = tuple(np.floor_divide(files, array.chunks))
    counts = tuple(-(-size // own) for size, own in zip(array.shape, files, strict=True))
    stored = np.zeros(np.multiply(counts, per_file), bool)
    for place in np.ndindex(counts):
        if (file := folder / array.metadata.encode_chunk_key(place)).is_file():
            inside = True if array.shards is None else _in_shard(file, array, per_file)
            stored[_box(place, per_file)] = inside
    return stored[
        tuple(slice(-(-n // own)) for n, own in zip(array.shape, array.chunks, strict=True))
    ]


def _in_shard(file: Path, array: zarr.Array, shape: tuple[int, ...]) -> np.ndarray:
    """The index has an offset and a length for each chunk, both 2⁶⁴ - 1 if it is absent."""
    codec: Any = array.metadata.to_dict()["codecs"][0]["configuration"]  # pyright: ignore
    checksum = 4 * sum(own["name"] == "crc32c" for own in codec["index_codecs"])
    count = 2 * math.prod(shape)
    start = 0 if codec["index_location"] == "start" else file.stat().st_size - 8 * count - checksum
    return np.fromfile(file, "<i8", count, offset=start)[::2].reshape(shape) != -1


def _looks_sparse(array: zarr.Array, stored: np.ndarray) -> bool:
    """As rain does: zeros are common in the stored chunks, and the writer reached the end."""
    if not stored[-1].any():
        return False
    places = np.argwhere(stored)
    sample = places[:: math.ceil(len(places) / _SAMPLED_CHUNKS)]
    return statistics.fmean(_shares_of_zeros(array, sample)) >= _COMMON


def _shares_of_zeros(array: zarr.Array, places: np.ndarray) -> Iterator[float]:
    return (float(np.mean(array[_box(place, array.chunks)] == 0)) for place in places)


def _box(place: Any, shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(i * size, (i + 1) * size) for i, size in zip(place, shape, strict=True))
