"""Putting one labelled array in the order of another, or saying why they do not belong together."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from ._areas import stated_areas
from ._labels import differ, outline, positions, shown
from ._roles import GRID, LEAD, MEMBER, START, VERTICAL, find_coordinate, has_role, listed
from ._units import PASCALS, symbol


def aligned(other: xr.DataArray, forecast: xr.DataArray, name: str = "outcome") -> xr.DataArray:
    """`other` with the forecast's order along the dimensions that they share. It stays lazy."""
    other = with_grid_names(other, forecast)
    for dim in forecast.dims:
        if dim in other.dims:
            other = other.isel({dim: _order(dim, forecast, other, name)})
    for key in forecast.coords.keys() & other.coords.keys() - {stated_areas(forecast)}:
        # An analysis has a member number, a start and a lead too, which say nothing of its place.
        is_provenance = has_role(forecast, key, MEMBER, START, LEAD)
        if not is_provenance and not (key in forecast.dims and key in other.dims):
            _check_same(key, forecast, other, name)
    return other


def with_grid_names(other: xr.DataArray, forecast: xr.DataArray) -> xr.DataArray:
    """`other` with the forecast's names for its grid and levels, and in its unit of pressure."""
    for role in GRID:
        own, wanted = find_coordinate(other, role), find_coordinate(forecast, role)
        if own is not None and wanted is not None:
            other = _renamed(other, own, wanted, forecast)
    own, wanted = _only_level(other), _only_level(forecast)
    if own is None or wanted is None or other[own].ndim > forecast[wanted].ndim:
        return other
    units = symbol(other[own]), symbol(forecast[wanted])
    if units[0] != units[1] and set(units) <= PASCALS.keys():
        levels = other[own].values * np.float64(PASCALS[units[0]]) / PASCALS[units[1]]
        other = other.assign_coords({own: (other[own].dims, levels, forecast[wanted].attrs)})
    elif units[0] != units[1] and all(units):
        if own == wanted and set(units) & PASCALS.keys():
            raise ValueError(
                f"The levels {own!r} are in {units[1]} and in {units[0]}. Convert one."
            )
        return other
    return _renamed(other, own, wanted, forecast)


def described_by(forecast: xr.DataArray, outcome: xr.DataArray) -> xr.DataArray:
    """The forecast, with the outcome's attributes on the axes for which it states none."""
    theirs = outcome.coords.variables
    described = {
        name: forecast[name].assign_attrs(theirs[name].attrs).variable
        for name, own in forecast.coords.variables.items()
        if not own.attrs and name in theirs and theirs[name].attrs
        if has_role(outcome, name, *GRID, VERTICAL)
    }
    return forecast.assign_coords(described) if described else forecast


def check_nested(forecast: list[Hashable], outcome: list[Hashable]) -> None:
    """As for arrays, the result must have the dimensions of one of the two."""
    only_first = [dim for dim in forecast if dim not in outcome]
    only_second = [dim for dim in outcome if dim not in forecast]
    if only_first and only_second:
        raise ValueError(
            f"Only the forecast has the dimensions {listed(only_first)}, and only the outcome "
            f"{listed(only_second)}. Rename those that are the same, or broadcast one argument if "
            "every pair is meant."
        )


def _renamed(
    other: xr.DataArray, own: Hashable, wanted: Hashable, forecast: xr.DataArray
) -> xr.DataArray:
    is_taken = wanted in (*other.coords, *other.dims) or own in forecast.coords
    return other if is_taken else other.rename({own: wanted})


def _only_level(data: xr.DataArray) -> Hashable | None:
    axes = [name for name, own in data.coords.variables.items() if own.dims in ((), (name,))]
    found = [name for name in axes if has_role(data, name, VERTICAL)]
    return found[0] if len(found) == 1 else None


def _order(
    dim: Hashable, forecast: xr.DataArray, other: xr.DataArray, name: str
) -> slice | np.ndarray:
    sizes = forecast.sizes[dim], other.sizes[dim]
    if dim not in forecast.coords or dim not in other.coords:
        if sizes[0] != sizes[1]:
            raise ValueError(
                f"{dim!r} has length {sizes[0]} in the forecast, {sizes[1]} in the {name}."
            )
        return slice(None)
    wanted, labels = forecast[dim].values, other[dim].values
    if sizes[0] == sizes[1]:
        for step in (1, -1):  # slices copy nothing
            if not differ(wanted, labels[::step]).any():
                return slice(None, None, step)
    head = f"The coordinate {dim!r} differs between the forecast and the {name}"
    try:
        found = positions(wanted, labels)
    except ValueError as error:
        raise ValueError(f"{head}, in which {error}.") from None
    if (found < 0).any():
        cause = f"only the forecast has {outline(wanted[found < 0])}"
    elif len(spare := np.delete(labels, found)):
        cause = f"only the {name} has {outline(spare)}"
    elif sizes[0] != sizes[1]:
        cause = "the forecast repeats a label"
    else:
        return found
    raise ValueError(f"{head}: {cause}. Select or regrid to the same labels first.")


def _check_same(key: Hashable, forecast: xr.DataArray, other: xr.DataArray, name: str) -> None:
    first, second = forecast[key].variable, other[key].variable
    sizes = {**first.sizes, **second.sizes}
    first, second = (own.to_base_variable().set_dims(sizes).values for own in (first, second))
    if (differs := differ(first, second)).any():
        raise ValueError(
            f"The coordinate {key!r} differs: the forecast has {shown(first[differs][0])} where "
            f"the {name} has {shown(second[differs][0])}. Drop it if that does not matter."
        )
