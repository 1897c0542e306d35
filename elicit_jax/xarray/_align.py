"""Putting one labelled array in the order of another, or saying why they do not belong together."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from ._labels import differ, outline, positions, shown
from ._roles import LATITUDE, LEAD, LONGITUDE, MEMBER, START, find_coordinate, has_role, listed


def aligned(other: xr.DataArray, forecast: xr.DataArray, name: str = "outcome") -> xr.DataArray:
    """`other` with the forecast's order along the dimensions that they share. It stays lazy."""
    other = with_grid_names(other, forecast)
    for dim in forecast.dims:
        if dim in other.dims:
            other = other.isel({dim: _order(dim, forecast, other, name)})
    for key in forecast.coords.keys() & other.coords.keys():
        # An analysis has a member number, a start and a lead too, which say nothing of its place.
        is_provenance = has_role(forecast, key, MEMBER, START, LEAD)
        if not is_provenance and not (key in forecast.dims and key in other.dims):
            _check_same(key, forecast, other, name)
    return other


def with_grid_names(other: xr.DataArray, forecast: xr.DataArray) -> xr.DataArray:
    """`lat` for `latitude` and the like, where the forecast has the other name."""
    for role in (LATITUDE, LONGITUDE):
        own, wanted = find_coordinate(other, role), find_coordinate(forecast, role)
        if own is not None and wanted is not None and wanted not in (*other.coords, *other.dims):
            other = other.rename({own: wanted})
    return other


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
