"""Area weights for averages over a grid."""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..forecasts import Data, as_data, for_jax
from ._call import is_host_call
from ._precision import precision_of

_NO_ROW = 360.0  # sorts after every latitude


def latitude_weights(latitude: Data) -> Data:
    """The area of each row of a grid of latitudes and longitudes, for `average`.

    It is `sin(upper) - sin(lower)`, with edges midway between the rows, and half a step beyond the
    outer ones but not past a pole. A gap in an even grid belongs to no row. The scale is such that
    an even grid gets `cos(latitude)`, except in rows that a pole cuts short.

    **Arguments:**

    - `latitude`: in degrees from -90 to 90, in any order. `average` broadcasts weights from the
      last axis, so for scores `[..., latitude, longitude]` pass a bare `latitude[:, None]`. An
      array that varies along several axes lists no rows, and gets `cos(latitude)`.

    **Returns:** weights of the same shape. A DataArray keeps its dimensions and coordinates.

    **Reference:** WeatherBench-X, for the edges.
    """
    if (xarray := sys.modules.get("xarray")) and isinstance(latitude, xarray.DataArray):
        weights = latitude_weights(as_data(latitude, "latitude"))
        return xarray.DataArray(weights, latitude.coords, latitude.dims, name="weights")
    latitude = as_data(latitude, "latitude")
    if not is_host_call(latitude):
        return _jax_weights(for_jax(latitude))

    latitude = np.asarray(latitude)
    degrees = latitude.astype(np.float64)
    if np.any(is_outside := np.abs(degrees) > 90):
        index = tuple(map(int, np.argwhere(is_outside)[0]))
        raise ValueError(
            f"`latitude` must lie in [-90, 90], got {latitude[index]} "
            f"at index {', '.join(map(str, index)) or '()'}."
        )
    is_narrow = latitude.dtype.kind not in "iub" and latitude.itemsize <= 4
    return _weights(np, degrees).astype(np.float32 if is_narrow else np.float64)


@jax.jit
def _jax_weights(latitude: Data) -> Data:
    return _weights(jnp, latitude.astype(precision_of(latitude)))


def _weights(xp: Any, degrees: Data) -> Data:
    is_valid = xp.abs(degrees) <= 90
    degrees = xp.where(is_valid, degrees, _NO_ROW)
    weights = _cosine(xp, degrees)
    if degrees.size > 1:
        # Each row once, and then padding, because shapes are fixed under `jit`.
        rows = xp.sort(degrees.ravel())
        rows = xp.sort(xp.where(xp.diff(rows, prepend=-_NO_ROW) > 0, rows, _NO_ROW))
        axes = sum(xp.any(xp.diff(degrees, axis=axis) != 0) for axis in range(degrees.ndim))
        places = xp.minimum(xp.searchsorted(rows, degrees), rows.size - 1)
        weights = xp.where((axes == 1) & (rows[1] < _NO_ROW), _areas(xp, rows)[places], weights)
    return xp.where(is_valid, weights, xp.nan)


def _areas(xp: Any, rows: Data) -> Data:
    """Of rising rows, in units of a usual row at the equator."""
    is_step = rows[1:] < _NO_ROW
    steps = xp.where(is_step, xp.diff(rows), 180)
    usual = xp.sort(steps)[(is_step.sum() - 1) // 2]
    # Rows taken out of an even grid, such as the tropics, leave their area to no other row.
    is_odd = is_step & (xp.abs(steps - usual) > usual / 20)
    has_odd_neighbour = xp.pad(is_odd, (1, 0))[:-1] | xp.pad(is_odd, (0, 1))[1:]
    is_gap = (4 * is_odd.sum() <= is_step.sum()) & ~has_odd_neighbour & (steps > 1.9 * usual)
    steps = xp.where(is_gap, usual, steps)

    below = xp.pad(steps, (1, 0), "edge")
    above = xp.where(xp.pad(is_step, (0, 1)), xp.pad(steps, (0, 1)), below)
    south, north = xp.minimum(below / 2, 90 + rows), xp.minimum(above / 2, 90 - rows)
    # sin(upper) - sin(lower) as a product, which does not cancel near a pole.
    height = xp.sin(xp.radians(north + south) / 2) / xp.sin(xp.radians(usual) / 2)
    return _cosine(xp, rows + (north - south) / 2) * height


def _cosine(xp: Any, degrees: Data) -> Data:
    return xp.sin(xp.radians(90 - xp.abs(degrees)))  # exactly 0 at a pole
