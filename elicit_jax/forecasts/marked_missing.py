"""The missing values that xarray leaves as numbers: those never written, and those out of range."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

_RANGE = ("valid_range", "valid_min", "valid_max")
_FILLS = ("_FillValue", "missing_value")
_PACKING = {"scale_factor", "add_offset", "_Unsigned"}
# NetCDF's default fill values, which files do not declare.
_UNWRITTEN = {"i2": -(2**15) + 1, "i4": -(2**31) + 1, "i8": -(2**63) + 2}
_UNWRITTEN |= {"u2": 2**16 - 1, "u4": 2**32 - 1, "u8": 2**64 - 2}
_UNWRITTEN |= {"f4": 15 * 2.0**119, "f8": 15 * 2.0**119}


class RangeError(ValueError):
    """A valid range that cannot be applied."""

    def __str__(self) -> str:
        return f"{self.args[0]} Correct the attribute, or delete it to score all values."


class Missing(NamedTuple):
    """In a variable's decoded units."""

    low: float = -np.inf
    high: float = np.inf
    fills: tuple[float, ...] = ()
    doubt: str | None = None
    """Why a value outside the range may yet be valid."""

    @property
    def has_range(self) -> bool:
        return self.low > -np.inf or self.high < np.inf

    def as_nan(self, values: np.ndarray) -> np.ndarray:
        is_missing = np.False_
        for fill in self.fills:
            is_missing = is_missing | (values == fill)
        if self.has_range:
            is_outside = (values < self.low) | (values > self.high)
            if self.doubt and (is_outside & ~is_missing).any():
                raise RangeError(self.doubt)
            is_missing = is_missing | is_outside
        return np.where(is_missing, np.nan, values) if is_missing.any() else values

    def applied(self, data: xr.Variable) -> xr.Variable:
        """Lazy if the data is Dask's."""
        if not self.fills and not self.has_range:
            return data
        if data.chunks is None:
            return xr.Variable(data.dims, self.as_nan(data.values))
        floats: Any = (data if data.dtype.kind == "f" else data.astype(np.float64)).data
        return xr.Variable(data.dims, floats.map_blocks(self.as_nan, dtype=floats.dtype))


def masked(data: xr.DataArray) -> xr.DataArray:
    """With NaN for each missing value, and without the attributes that marked them."""
    data = unpacked(data)
    values = missing_in(data).applied(data.variable)
    if values is data.variable:
        return data
    return xr.DataArray(values, data.coords, name=data.name, attrs=without_marks(data))


def values_of(data: xr.DataArray) -> np.ndarray:
    """For a call that does not know the array's role: the values, with NaN for missing ones."""
    data = unpacked(data)
    values, missing = data.values, missing_in(data)
    if missing.has_range and "dtype" not in data.encoding:
        # It is not from a file, and an anomaly or a spread inherits the range of its source.
        filled = Missing(fills=missing.fills).as_nan(values)
        outside = filled[(filled < missing.low) | (filled > missing.high)]
        if outside.size == np.count_nonzero(~np.isnan(filled)):
            return filled
        if len(np.unique(outside)) > 1:
            raise RangeError(
                f"{data.name!r} has values outside its valid range, {missing.low:g} to "
                f"{missing.high:g}, which it may have inherited. Make any missing ones NaN."
            )
    return missing.as_nan(values)


def without_inherited_range(data: xr.DataArray) -> xr.DataArray:
    """Events, probabilities and spreads keep the range of what they were computed from."""
    missing = missing_in(data)
    if "dtype" in data.encoding or (missing.low <= 0 and missing.high >= 1):
        return data
    data = data.copy(deep=False)
    data.attrs = {key: own for key, own in data.attrs.items() if key not in _RANGE}
    return data


def without_marks(data: xr.DataArray) -> dict[str, object]:
    return {key: own for key, own in data.attrs.items() if key not in (*_RANGE, *_FILLS)}


def unpacked(data: xr.DataArray) -> xr.DataArray:
    """For a file that was opened with `mask_and_scale=False`."""
    if data.dtype.kind not in "iu" or not _PACKING & data.attrs.keys():
        return data
    alone = xr.Dataset({"packed": data.variable})
    values = xr.decode_cf(alone, decode_times=False, decode_coords=False, decode_timedelta=False)
    return values["packed"].assign_coords(data.coords).rename(data.name)


def missing_in(data: xr.DataArray, heeds_range: bool = True) -> Missing:
    """From its attributes and encoding. **Reference:** the CF conventions, section 2.5.1."""
    if data.dtype.kind not in "fiu":
        return Missing()  # a comparison keeps the attributes of what was compared
    stored = np.dtype(data.encoding.get("dtype", data.dtype))
    low, high = _valid_range(data, stored) if heeds_range else (-np.inf, np.inf)
    # Arithmetic keeps a range in packed units, but loses the packing.
    types = {np.asarray(data.attrs[name]).dtype for name in _RANGE if name in data.attrs}
    is_packed = any(own.kind in "iu" and own.itemsize <= 2 for own in types)
    doubt = None
    if is_packed and stored.kind == "f" and "dtype" not in data.encoding:
        doubt = (
            f"{data.name!r} has values outside its valid range, {low:g} to {high:g}, which may be "
            "in the packed units of the file that it was computed from."
        )
    return Missing(low, high, tuple(_decoded(_fills(data, stored), data).tolist()), doubt)


def _fills(data: xr.DataArray, stored: np.dtype) -> np.ndarray:
    """In stored units, those that xarray has not made NaN."""
    fills = [own for key in _FILLS for own in _numbers(data.attrs.get(key, ()))]
    for own in (np.asarray(data.encoding[key]) for key in _FILLS if key in data.encoding):
        # xarray misses one that is text, or in float64 beside data in float32.
        if own.dtype.kind in "SU" or (stored.kind == "f" and own.dtype != stored):
            fills += _numbers(own)
    fills += [own for own in _numbers(data.encoding.get("fill_value", ())) if own != 0]  # Zarr's
    is_default = stored.kind == "f" or not data.encoding.keys() & {"_FillValue", "_Unsigned"}
    if "dtype" in data.encoding and is_default and stored.str[1:] in _UNWRITTEN:
        fills.append(_UNWRITTEN[stored.str[1:]])
    found = np.array(fills, np.float64)
    with np.errstate(over="ignore"):
        return np.unique(found[~np.isnan(found)].astype(stored if stored.kind == "f" else float))


def _numbers(attribute: object) -> list[float]:
    try:
        return np.asarray(attribute, np.float64).ravel().tolist()
    except TypeError, ValueError:
        return []  # such as "N/A", which no value equals


def _valid_range(data: xr.DataArray, stored: np.dtype) -> list[float]:
    names = ["valid_range"] if "valid_range" in data.attrs else ["valid_min", "valid_max"]
    given = [np.ravel(data.attrs[name]) for name in names if name in data.attrs]
    if not given:
        return [-np.inf, np.inf]
    stated = np.concatenate(given)
    if stated.dtype.kind not in "fiu" or len(stated) != len(given) + (len(names) == 1):
        raise RangeError(
            f"The valid range of {data.name!r} is not a pair of numbers: {stated.tolist()}."
        )
    limits = np.array([-np.inf, np.inf])
    limits[[name in data.attrs for name in names] if len(names) == 2 else ...] = stated
    if stored.kind in "iu" and stated.dtype.kind == "f":
        # Against CF, older files such as NCEP's state it unpacked. Packing moves a value a little.
        return (limits + np.array([-0.5, 0.5]) * abs(data.encoding.get("scale_factor", 0))).tolist()
    if data.encoding.get("_Unsigned") == "true":
        limits[(limits < 0) & np.isfinite(limits)] += 256**stored.itemsize
    return sorted(_decoded(limits, data).tolist())  # the scale may be negative


def _decoded(stored: np.ndarray, data: xr.DataArray) -> np.ndarray:
    """With the rounding of xarray's own steps, so that a value at a limit stays at it."""
    with np.errstate(over="ignore"):
        values = stored.astype(data.dtype if data.dtype.kind == "f" else np.float64)
        values *= data.encoding.get("scale_factor", 1)
        values += data.encoding.get("add_offset", 0)
    return values
