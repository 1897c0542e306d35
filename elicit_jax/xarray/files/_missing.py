"""The missing values that xarray leaves as numbers: those never written, and those out of range."""

from typing import NamedTuple

import numpy as np
import xarray as xr

# NetCDF's default fill values, which files do not declare.
_UNWRITTEN = {"i2": -(2**15) + 1, "i4": -(2**31) + 1, "f4": 15 * 2.0**119, "f8": 15 * 2.0**119}


class Missing(NamedTuple):
    """In a variable's decoded units."""

    low: float = -np.inf
    high: float = np.inf
    unwritten: float = np.nan

    @property
    def has_range(self) -> bool:
        return self.low > -np.inf or self.high < np.inf

    def as_nan(self, loaded: xr.Variable) -> xr.Variable:
        values = loaded.values
        is_missing = values == self.unwritten
        if self.has_range:
            is_missing |= (values < self.low) | (values > self.high)
        return (
            loaded.copy(data=np.where(is_missing, np.nan, values)) if is_missing.any() else loaded
        )


def missing_in(data: xr.DataArray, heeds_range: bool) -> Missing:
    """From its attributes and encoding. **Reference:** the CF conventions, section 2.5.1."""
    stored = np.dtype(data.encoding.get("dtype", data.dtype))
    is_default = stored.kind == "f" or not data.encoding.keys() & {"_FillValue", "_Unsigned"}
    unwritten = _UNWRITTEN.get(stored.str[1:], np.nan) if is_default else np.nan
    low, high = _valid_range(data, stored) if heeds_range else (-np.inf, np.inf)
    return Missing(low, high, _decoded(np.array([unwritten]), data).item())


def _valid_range(data: xr.DataArray, stored: np.dtype) -> list[float]:
    names = ["valid_range"] if "valid_range" in data.attrs else ["valid_min", "valid_max"]
    given = [np.ravel(data.attrs[name]) for name in names if name in data.attrs]
    if not given:
        return [-np.inf, np.inf]
    stated = np.concatenate(given)
    if stated.dtype.kind not in "fiu" or len(stated) != len(given) + (len(names) == 1):
        raise ValueError(
            f"The valid range of {data.name!r} is not a pair of numbers: {stated.tolist()}. "
            "Give --ignore valid_range to score all values."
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
