"""Opening a Zarr store, whose fill value may mark missing data or be data itself.

Zarr reads a chunk that is absent as the array's fill value, and leaves out a chunk that holds only
that value. A fill value that someone chose marks missing data. Zarr's default of 0 may not.
"""

import json
import math
import os
import warnings
from collections.abc import Hashable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import xarray as xr

from ._roles import quantities

# Importing Zarr takes a third of a second, which those who read no store should not pay.
if TYPE_CHECKING:
    import zarr

Zeros = Literal["data", "unwritten", "missing"] | None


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


def check_source(dataset: xr.Dataset, name: Hashable) -> None:
    """For a dataset that xarray opened, and that still knows its store."""
    path = Path(str(dataset.encoding.get("source")))
    is_as_stored = "preferred_chunks" in dataset[name].encoding  # arithmetic drops the encoding
    if is_as_stored and any((path / str(name) / own).is_file() for own in ("zarr.json", ".zarray")):
        try:
            check_zeros(path, name)
        except AmbiguousZerosError as error:
            raise ValueError(f"{error} That is an option of `ej.xarray.open_zarr`.") from None


def open_store(path: Path, zeros: Zeros, **options: Any) -> xr.Dataset:
    """`options` are `xarray.open_dataset`'s."""
    from zarr import open_group
    from zarr.storage import LocalStore

    from ._amended_store import AmendedStore

    store = cast(Any, AmendedStore(LocalStore(path.resolve(), read_only=True)))
    options |= {"engine": "zarr", "consolidated": False, "decode_timedelta": False}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* has multiple fill values")  # as CF allows
        with xr.open_dataset(store, decode_times=False, mask_and_scale=False, **options) as raw:
            scored = quantities(raw)
        for name, array in open_group(store, mode="r", use_consolidated=False).arrays():
            # Latitude 0 and lead 0 are never missing.
            is_data = name in scored and array.ndim > 0
            if is_data or _fills_with_zero(array):
                store.documents |= _amendment(path, name, array, zeros if is_data else "data")
        return xr.open_dataset(store, **options)


def check_zeros(path: Path, name: Hashable) -> None:
    """Raise if a fill value of 0 is in doubt."""
    from zarr import open_array

    array = open_array(path / str(name), mode="r")
    if not _fills_with_zero(array) or not array.size or not array.ndim:
        return
    stored = _stored_chunks(path / str(name), array)
    if absent := int(np.sum(~stored)):
        raise AmbiguousZerosError(
            f"{path} lacks {absent:,} of the {stored.size:,} chunks of {name!r}. They were never "
            "written, or held only its fill value, 0, and were left out."
        )
    chunks = (array[_box(place, array.chunks)] for place in np.ndindex(stored.shape))
    if _may_mask_zeros(array) and not all(map(np.all, chunks)):
        raise AmbiguousZerosError(
            f"{path} has zeros in the chunks of {name!r}, and 0 as its fill value. In Zarr 2 that "
            "may mark missing values, or be only the default."
        )


def _amendment(path: Path, name: str, array: zarr.Array, zeros: Zeros) -> dict[str, Any]:
    """The array's metadata, changed so that xarray masks what is missing and nothing else."""
    if array.dtype.kind not in "fiub" or (zeros is None and _may_mask_zeros(array)):
        return {}
    is_version_2, is_boolean = array.metadata.zarr_format == 2, array.dtype.kind == "b"
    if _fills_with_zero(array):
        missing = {"missing": 0, "unwritten": _unused_value(array)}.get(zeros or "data")
    else:
        missing = np.asarray(array.fill_value).item()
        if is_version_2 or is_boolean or missing is None or not math.isfinite(missing):
            return {}

    key = f"{name}/{'.zarray' if is_version_2 else 'zarr.json'}"
    document = json.loads((path / key).read_bytes())
    if is_boolean and missing is not None:  # the same bytes, with room for a mark
        document |= {"dtype": "|i1"} if is_version_2 else {"data_type": "int8"}
    if is_version_2 or missing is not None:
        document["fill_value"] = missing
    attributes: dict[str, Any] = dict(array.attrs)
    # xarray would cast such integers to booleans, which turns a gap into True.
    if missing is not None and attributes.get("dtype") == "bool":
        del attributes["dtype"]
    if is_version_2:
        return {key: document, f"{name}/.zattrs": attributes}
    # xarray masks the fill value of Zarr 2, but in Zarr 3 only what the attributes state.
    if missing not in (None, "NaN", *_marks(array)):
        attributes["missing_value"] = [*_marks(array), missing]
    return {key: document | {"attributes": attributes}}


def _marks(array: zarr.Array) -> list[float]:
    """The missing values that its attributes state as numbers."""
    stated = (np.ravel(array.attrs.get(key, [])) for key in ("_FillValue", "missing_value"))  # pyright: ignore
    return [own for values in stated if values.dtype.kind in "fiu" for own in values.tolist()]


def _fills_with_zero(array: zarr.Array) -> bool:
    """Whether absent chunks read as 0, as under a null fill value, and 0 is no stated mark."""
    return array.dtype.kind in "fiub" and not array.fill_value and 0 not in _marks(array)


def _may_mask_zeros(array: zarr.Array) -> bool:
    """xarray keeps `_FillValue` as the fill value in Zarr 2. False is never meant as one."""
    if array.dtype.kind == "b":
        return False
    return array.metadata.zarr_format == 2 and array.fill_value == 0 and not _marks(array)


def _unused_value(array: zarr.Array) -> int | str:
    if array.dtype.kind == "f":
        return "NaN"
    limits = np.iinfo(np.int8 if array.dtype.kind == "b" else array.dtype)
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


def _box(place: Any, shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(i * size, (i + 1) * size) for i, size in zip(place, shape, strict=True))
