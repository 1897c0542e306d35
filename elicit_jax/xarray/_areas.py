"""The areas of a grid's cells: stated, from their bounds, or from their centres."""

from collections.abc import Hashable, Iterable
from typing import Literal

import numpy as np
import xarray as xr

from .. import execution
from ..forecasts.marked_missing import masked
from ._cf import area_measure, bounds_of
from ._roles import (
    LATITUDE,
    LONGITUDE,
    ROTATED_LATITUDE,
    ROTATED_LONGITUDE,
    Labelled,
    find_coordinate,
    is_time,
    listed,
)
from ._units import symbol

Rule = Literal["area", "cos", "none"]

_OUTSIDE = 1.25  # a step this much wider than any other lies outside a regional grid
_UNEVEN = 0.02  # smaller differences in width come from rounded longitudes


def latitude_weights(data: Labelled, rule: Literal["area", "cos"] = "area") -> xr.DataArray:
    """A weight for each of the data's latitudes, with mean 1.

    `"area"` is `sin(upper) - sin(lower)` of the bounds that a Dataset states, and otherwise
    `ej.latitude_weights`. `"cos"` is `cos(latitude)`, the same on an even grid except that the
    poles get nothing.
    """
    if rule not in ("area", "cos"):
        raise ValueError(f'Latitude weights are by "area" or "cos", got {rule!r}.')
    if (name := _axes(data)[0]) is None:
        raise ValueError(f"There is no latitude among the coordinates: {listed(data.coords)}.")
    latitude = data.coords.variables[name]
    degrees = _degrees(latitude).values
    weights = execution.latitude_weights(degrees)
    if rule == "cos":
        weights = np.sin(np.radians(90 - np.abs(degrees)))
    elif degrees.ndim != 1 or len(np.unique(degrees[np.isfinite(degrees)])) < len(degrees):
        raise ValueError(f"Area weights need {name!r} to list each row of a grid once.")
    elif isinstance(data, xr.Dataset) and (edges := _edges(data, name)) is not None:
        weights = _bands(edges)
    return xr.DataArray(weights / weights.mean(), {name: latitude}, latitude.dims, name="weights")


def with_areas(dataset: xr.Dataset, name: Hashable) -> xr.DataArray:
    """The variable, with the areas that the dataset states or bounds as a coordinate.

    A DataArray cannot carry bounds, which have a dimension of their own.
    """
    data = dataset[name]
    if (key := area_measure(data.variable, dataset.variables)) is not None:
        areas = masked(dataset[key]).variable
    else:
        latitude, longitude = _axes(data)
        key, areas = f"{latitude}_cell_area", _from_bounds(dataset, latitude, longitude)
    return data if areas is None else _with_cell_areas(data, key, areas)


def with_areas_of(
    data: xr.DataArray, source: xr.DataArray, event: Iterable[Hashable] = ()
) -> xr.DataArray:
    """With the areas that the source states, if any. Those of all members are taken to be alike."""
    if (name := stated_areas(source)) is None:
        return data
    areas = source[name].variable.isel(dict.fromkeys(event, 0), missing_dims="ignore")
    return _with_cell_areas(data, name, areas)


def stated_areas(data: xr.DataArray) -> Hashable | None:
    """The coordinate that holds the areas of the cells."""
    return area_measure(data.variable, data.coords.variables)


def grid_weights(data: xr.DataArray, rule: Rule) -> xr.Variable | None:
    """In proportion to the cells' areas. Stations get none."""
    if rule not in ("area", "cos", "none"):
        raise ValueError(f'`latitude` must be "area", "cos" or "none", got {rule!r}.')
    if rule == "none":
        return None
    weights = _cell_weights(data, rule)
    latitude, longitude = _axes(data)
    if rule == "cos" or weights is None or not _lists_columns(data, latitude, longitude):
        return weights
    # A grid for plotting repeats longitude 0 as 360, and the two share one column's area.
    _, places, counts = _meridians(data[longitude].variable)
    return (
        weights
        if counts.max() == 1
        else weights / xr.Variable(data[longitude].dims, counts[places])
    )


def _cell_weights(data: xr.DataArray, rule: Literal["area", "cos"]) -> xr.Variable | None:
    if rule == "area" and (name := stated_areas(data)) is not None and data[name].ndim:
        areas = masked(data[name]).variable.to_base_variable().compute().astype(np.float64)
        if execution.is_bad_weight(areas).any():
            raise ValueError(f"The cell areas {name!r} must be finite and not negative.")
        return areas
    latitude, longitude = _axes(data)
    if _lists_rows(data, latitude, longitude):
        rows = latitude_weights(data, rule).variable
        widths = _widths(data, latitude, longitude) if rule == "area" else None
        return rows if widths is None else rows * widths
    if rule == "cos" or latitude is None or longitude is None:
        return None
    dims = data[latitude].dims
    if len(dims) != 2 or set(data[longitude].dims) != set(dims):
        return None
    if any(is_time(data, dim) for dim in dims):
        return None  # stations that move
    centres = (_degrees(data[own].variable).transpose(*dims) for own in (latitude, longitude))
    return _from_centres(*centres)


def _with_cell_areas(data: xr.DataArray, name: Hashable, areas: xr.Variable) -> xr.DataArray:
    """The coordinate gets a standard name too, since arithmetic may drop `cell_measures`."""
    areas = xr.Variable(areas.dims, areas.data, areas.attrs | {"standard_name": "cell_area"})
    return data.assign_coords({name: areas}).assign_attrs(cell_measures=f"area: {name}")


def _axes(data: Labelled) -> tuple[Hashable | None, Hashable | None]:
    """Latitude and longitude; the rotated ones if there are such, as their cells are boxes."""
    rotated = find_coordinate(data, ROTATED_LATITUDE), find_coordinate(data, ROTATED_LONGITUDE)
    if _lists_rows(data, *rotated):
        return rotated
    return find_coordinate(data, LATITUDE), find_coordinate(data, LONGITUDE)


def _lists_rows(data: Labelled, latitude: Hashable | None, longitude: Hashable | None) -> bool:
    if latitude is None or len(dims := data[latitude].dims) != 1:
        return False
    across = () if longitude is None else data[longitude].dims
    return dims[0] not in across and (latitude in data.dims or len(across) == 1)


def _lists_columns(data: Labelled, latitude: Hashable | None, longitude: Hashable | None) -> bool:
    if longitude is None or not _lists_rows(data, latitude, longitude):
        return False
    own = data[longitude]
    return own.ndim == 1 and own.size > 1 and own.dtype.kind in "fiu" and bool(own.notnull().all())


def _meridians(longitude: xr.Variable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The different longitudes from 0 to 360, the place of each column there, and their counts."""
    degrees = (_degrees(longitude).values % 360).round(8) % 360
    return np.unique(degrees, return_inverse=True, return_counts=True)


def _widths(
    data: Labelled, latitude: Hashable | None, longitude: Hashable | None
) -> xr.Variable | None:
    """In proportion, with edges midway between the columns. `None` if they are even."""
    if not _lists_columns(data, latitude, longitude):
        return None
    meridians, places, _ = _meridians(data[longitude].variable)
    if len(meridians) < 3:
        return None
    steps = np.diff(meridians, append=meridians[0] + 360)
    eastwards = (meridians - meridians[(steps.argmax() + 1) % len(steps)]) % 360
    # The rule for rows, shrunk to a strip on the equator, where area is in proportion to width.
    widths = execution.latitude_weights(eastwards * 1e-9)
    if np.ptp(widths) < _UNEVEN * widths.mean():
        return None
    second, widest = np.sort(steps)[-2:]
    if widest < _OUTSIDE * second:
        widths = steps + np.roll(steps, 1)  # the grid goes round the globe
    return xr.Variable(data[longitude].dims, widths[places] / widths.mean())


def _degrees(angles: xr.Variable, like: xr.Variable | None = None) -> xr.Variable:
    """Bounds have the units of their coordinate, `like`."""
    values = angles.values.astype(np.float64)
    if symbol(angles if like is None else like) == "rad":
        values = np.degrees(values).round(5)  # in float32, π / 2 lies beyond the pole
    return xr.Variable(angles.dims, values)


def _vertices(dataset: xr.Dataset, name: Hashable | None) -> xr.Variable | None:
    """In degrees, along the last axis."""
    if name is None or (bounds := bounds_of(dataset, name)) is None:
        return None
    centres = dataset.variables[name]
    # Joining files gives their bounds the dimension along which they were joined.
    spare = [dim for dim in bounds.dims if dim not in centres.dims]
    vertices = [dim for dim in spare if dim not in dataset.coords][-1:] or spare[-1:]
    bounds = bounds.isel({dim: 0 for dim in spare if dim not in vertices})
    if not centres.ndim or not vertices or bounds.ndim != centres.ndim + 1:
        return None
    return _degrees(bounds.transpose(*centres.dims, ...), centres)


def _edges(dataset: xr.Dataset, name: Hashable | None) -> np.ndarray | None:
    found = _vertices(dataset, name)
    return found.values if found is not None and found.shape[1:] == (2,) else None


def _bands(edges: np.ndarray) -> np.ndarray:
    return np.ptp(np.sin(np.radians(np.clip(edges, -90, 90))), axis=-1)


def _from_bounds(
    dataset: xr.Dataset, latitude: Hashable | None, longitude: Hashable | None
) -> xr.Variable | None:
    """On the unit sphere for polygons, and in proportion for boxes."""
    corners = _vertices(dataset, latitude), _vertices(dataset, longitude)
    if corners[0] is not None and corners[0].shape[-1] > 2:
        if corners[1] is None or corners[1].dims[:-1] != corners[0].dims[:-1]:
            return None
        points = _on_sphere(corners[0].values, corners[1].values)
        return xr.Variable(corners[0].dims[:-1], _polygon_areas(points))
    rows, columns = _edges(dataset, latitude), _edges(dataset, longitude)
    areas = None if rows is None else xr.Variable(dataset[latitude].dims, _bands(rows))
    between_centres = _widths(dataset, latitude, longitude)
    if columns is None:
        return areas if areas is None or between_centres is None else areas * between_centres
    widths = np.ptp(columns, axis=-1)
    widths = np.where(widths > 270, 360 - widths, widths)  # from 359 to 1 is 2 degrees
    if np.ptp(widths) < 1e-4 and between_centres is None:  # even, but for float32's rounding
        return areas
    if areas is None and _lists_rows(dataset, latitude, longitude):
        areas = latitude_weights(dataset[[latitude]]).variable
    return xr.Variable(dataset[longitude].dims, widths) * (1 if areas is None else areas)


def _from_centres(latitude: xr.Variable, longitude: xr.Variable) -> xr.Variable | None:
    """For a curvilinear grid. `None` if it folds over itself, as scattered points do."""
    for dim, other in (latitude.dims, latitude.dims[::-1]):
        if (latitude == (rows := latitude.isel({other: 0}))).all():
            return xr.Variable([dim], execution.latitude_weights(rows.values))
    if min(latitude.shape) < 2:
        return None
    points = _on_sphere(latitude.values, longitude.values)
    areas = np.vecdot(points, np.cross(*np.gradient(points, axis=(0, 1))))
    is_grid = (areas > 0).all() or (areas < 0).all()
    return latitude.copy(data=np.abs(areas)) if is_grid else None


def _on_sphere(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    north, east = np.radians(latitude), np.radians(longitude)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)


def _polygon_areas(points: np.ndarray) -> np.ndarray:
    """A fan of spherical triangles. **Reference:** Van Oosterom and Strackee (1983)."""
    a, b, c = points[..., :1, :], points[..., 1:-1, :], points[..., 2:, :]
    volume = np.vecdot(a, np.cross(b - a, c - a))
    halves = np.arctan2(volume, 1 + np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a))
    return 2 * np.abs(np.nansum(halves, -1))  # cells with fewer corners are padded with NaN
