"""Finding the members, times, levels and grid: by their attributes, or else by their names."""

import re
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import cftime
import xarray as xr

from ._cf import cell_areas, cf_keys, helpers
from ._units import PASCALS, SECONDS, symbol

Labelled = xr.DataArray | xr.Dataset


class Role(NamedTuple):
    title: str
    standard_name: str | None
    names: tuple[str, ...]
    cf_keys: tuple[str, ...] = ()


MEMBER = Role(
    "member",
    "realization",
    ("realization", "number", "member", "ensemble", "ensemble_member", "ens_number", "member_id"),
)
QUANTILE = Role("quantile", "quantile", ("quantile", "quantile_level"))
START = Role("start", "forecast_reference_time", ("init_time", "forecast_reference_time", "init"))
LEAD = Role(
    "lead",
    "forecast_period",
    (
        *("step", "prediction_timedelta", "lead_time", "leadtime", "lead", "forecast_period"),
        *("forecast_hour", "forecastmonth"),
    ),
)
VALID = Role("valid time", "time", ("valid_time",))
TIME = Role("time", None, ("time", "date"), ("T",))  # a start or a valid time
LATITUDE = Role("latitude", "latitude", ("latitude", "lat"), ("latitude",))
LONGITUDE = Role("longitude", "longitude", ("longitude", "lon"), ("longitude",))
ROTATED_LATITUDE = Role("rotated latitude", "grid_latitude", ("grid_latitude", "rlat"))
ROTATED_LONGITUDE = Role("rotated longitude", "grid_longitude", ("grid_longitude", "rlon"))
VERTICAL = Role(
    "vertical",
    None,
    ("level", "lev", "plev", "pressure_level", "isobaricinhpa", "pressure", "height", "depth"),
    ("vertical", "Z"),
)
VARIABLE = Role("variable", None, ("variable", "variables", "channel", "parameter", "param"))

GRID = (LATITUDE, LONGITUDE, ROTATED_LATITUDE, ROTATED_LONGITUDE)

_STANDARD_NAMES = {role.standard_name for role in (MEMBER, QUANTILE, START, LEAD, VALID, *GRID)}
_LENGTHS = ("m", "km")
_LIKE_A_LEAD = re.compile(r"(^|_)(lead|horizon($|_))|^f(cst|orecast)?_?(h|hr|hour|day|step|xx)s?$")


def listed(names: Iterable[Hashable]) -> str:
    return ", ".join(map(repr, names)) or "none"


def find_coordinate(data: Labelled, role: Role) -> Hashable | None:
    found = _declared(data, role) or _named(data, data.coords, role)
    if role in GRID and len(found) > 1:
        found = [name for name in found if name in data.dims] or found
        found = _named(data, found, role) or found
        if not any(name in data.dims for name in found):
            return min(found, key=str)  # the centres and the corners of a staggered grid
    return only(found or (_durations(data) if role is LEAD else []), role)


def find_dimension(data: Labelled, role: Role) -> Hashable | None:
    along = (data.coords[name].dims for name in _declared(data, role))
    declared = dict.fromkeys(dims[0] for dims in along if len(dims) == 1)
    return only(list(declared) or _named(data, data.dims, role), role)


def find_lead(forecast: Labelled) -> Hashable | None:
    """A lead that is missed would have every forecast meet the outcome at its start.

    So a dimension counts even without labels or units, which are then asked for.
    """
    likely = (dim for dim in forecast.dims if _LIKE_A_LEAD.search(str(dim).lower()))
    return (
        find_coordinate(forecast, LEAD)
        or find_dimension(forecast, LEAD)
        or next((dim for dim in likely if not is_time(forecast, dim)), None)
    )


def has_role(data: Labelled, name: Hashable, *roles: Role) -> bool:
    own = data.coords.variables.get(name)
    return any((own is not None and _declares(own, r)) or _named(data, [name], r) for r in roles)


def holds_dates(labels: xr.Variable) -> bool:
    """Of any calendar."""
    if labels.dtype.kind == "O" and labels.size:
        return isinstance(labels.values.flat[0], cftime.datetime)
    return labels.dtype.kind == "M"


def is_time(data: Labelled, name: Hashable) -> bool:
    own = data.coords.variables.get(name)
    if own is not None and (holds_dates(own) or " since " in symbol(own)):
        return True
    return has_role(data, name, TIME, START, VALID)


def separators(data: xr.DataArray) -> dict[Hashable, Hashable]:
    """The dimensions that list levels or variables, each with the name of its labels.

    These are different quantities, whose scores are not to be averaged together.
    """
    found = {}
    is_map = all(find_coordinate(data, role) in data.dims for role in (LATITUDE, LONGITUDE))
    for dim in data.dims:
        along = [name for name, own in data.coords.variables.items() if own.dims == (dim,)]
        levels = [name for name in along if name in _declared(data, VERTICAL)]
        is_of_image = dim == "height" and "width" in data.dims and not levels
        is_third_axis = is_map and dim in along and symbol(data[dim]) in _LENGTHS
        if is_third_axis or (has_role(data, dim, VERTICAL, VARIABLE) and not is_of_image):
            found[dim] = dim
        elif levels and not any(_names_a_case(data, name) for name in along):
            found[dim] = levels[0]
    return found


def quantities(dataset: xr.Dataset) -> list[Hashable]:
    """The variables that hold numbers of their own, unlike cell bounds and quality flags."""
    others = helpers(dataset).union(cell_areas(dataset.variables))
    variables = dataset.data_vars.items()
    return [name for name, own in variables if own.dtype.kind in "fiub" and name not in others]


def only(found: list[Hashable], role: Role) -> Hashable | None:
    if len(found) > 1:
        advice = "Name the right one" if role is MEMBER else "Drop or rename the others"
        raise ValueError(f"Each of {listed(found)} could be the {role.title} axis. {advice}.")
    return found[0] if found else None


def _declared(data: Labelled, role: Role) -> list[Hashable]:
    return [name for name, own in data.coords.variables.items() if _declares(own, role)]


def _declares(coordinate: xr.Variable, role: Role) -> bool:
    if not coordinate.attrs:
        return False
    if standard_name := _known_standard_name(coordinate):
        return standard_name == role.standard_name
    # CF knows a pressure axis by its units alone, which cf-xarray does not look at.
    is_pressure = role is VERTICAL and symbol(coordinate) in PASCALS
    return is_pressure or not cf_keys(coordinate).isdisjoint(role.cf_keys)


def _known_standard_name(coordinate: xr.Variable) -> str | None:
    name = str(coordinate.attrs.get("standard_name"))
    return name if name in _STANDARD_NAMES else None


def _named(data: Labelled, names: Iterable[Hashable], role: Role) -> list[Hashable]:
    """Unless the attributes say otherwise, as of a `lat` in metres."""
    found = [name for name in names if str(name).lower() in role.names]
    coordinates = data.coords.variables if found else {}
    return [n for n in found if n not in coordinates or not _denies(coordinates[n], role)]


def _denies(coordinate: xr.Variable, role: Role) -> bool:
    is_length = role in GRID and symbol(coordinate) in _LENGTHS
    return is_length or _known_standard_name(coordinate) not in (None, role.standard_name)


def _durations(data: Labelled) -> list[Hashable]:
    coordinates = data.coords.variables.items()
    counted = [
        name
        for name, own in coordinates
        if symbol(own) in (*SECONDS, "month", "year")
        and not any(is_time(data, key) or has_role(data, key, MEMBER) for key in (name, *own.dims))
    ]
    durations = [name for name, own in coordinates if own.dtype.kind == "m"] or counted
    return [name for name in durations if name in data.dims] or durations


def _names_a_case(data: xr.DataArray, name: Hashable) -> bool:
    """Stations and points of a track have a height each, and are not levels."""
    is_text = data.coords[name].dtype.kind in "OSUT"
    return is_text or is_time(data, name) or has_role(data, name, *GRID, MEMBER)
