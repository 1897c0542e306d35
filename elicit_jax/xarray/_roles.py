"""Finding the members, times and grid among the names that files use."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import xarray as xr

Labelled = xr.DataArray | xr.Dataset


class Role(NamedTuple):
    title: str
    standard_name: str
    names: tuple[str, ...]


MEMBER = Role(
    "member",
    "realization",
    ("realization", "number", "member", "ensemble", "ensemble_member", "ens_number", "member_id"),
)
QUANTILE = Role("quantile", "quantile", ("quantile", "quantile_level"))
START = Role("start", "forecast_reference_time", ("init_time", "forecast_reference_time"))
LEAD = Role(
    "lead",
    "forecast_period",
    (
        *("step", "prediction_timedelta", "lead_time", "leadtime", "lead", "forecast_period"),
        *("forecast_hour", "forecastmonth"),
    ),
)
VALID = Role("valid time", "time", ("valid_time",))
LATITUDE = Role("latitude", "latitude", ("latitude", "lat"))
LONGITUDE = Role("longitude", "longitude", ("longitude", "lon"))

_LEAD_UNITS = ("minute", "hour", "hr", "h", "day", "d", "week", "month", "year")


def listed(names: Iterable[Hashable]) -> str:
    return ", ".join(map(repr, names)) or "none"


def find_coordinate(data: Labelled, role: Role) -> Hashable | None:
    found = _declared(data, role) or _named(data.coords, role)
    return _only(found or (_durations(data) if role is LEAD else []), role)


def find_dimension(data: Labelled, role: Role) -> Hashable | None:
    along = (data.coords[name].dims for name in _declared(data, role))
    declared = dict.fromkeys(dims[0] for dims in along if len(dims) == 1)
    return _only(list(declared) or _named(data.dims, role), role)


def has_role(data: Labelled, name: Hashable, *roles: Role) -> bool:
    return any(name in _declared(data, role) or _named([name], role) for role in roles)


def quantities(dataset: xr.Dataset) -> list[Hashable]:
    """The variables that hold numbers of their own, unlike cell bounds and map projections."""
    helpers = {
        str(variable.attrs.get(key))
        for variable in dataset.variables.values()
        for key in ("bounds", "climatology", "grid_mapping")
    }
    variables = dataset.data_vars.items()
    return [name for name, own in variables if own.dtype.kind in "fiub" and name not in helpers]


def _declared(data: Labelled, role: Role) -> list[Hashable]:
    coordinates = data.coords.variables.items()
    return [n for n, own in coordinates if own.attrs.get("standard_name") == role.standard_name]


def _durations(data: Labelled) -> list[Hashable]:
    """A lead that is missed would have every forecast meet the outcome at its start."""
    coordinates = data.coords.variables.items()
    counted = [
        name
        for name, own in coordinates
        if name in data.dims
        and str(own.attrs.get("units")).strip().lower().removesuffix("s") in _LEAD_UNITS
        and name != "time"
        and not has_role(data, name, VALID, START, MEMBER)
    ]
    return [name for name, own in coordinates if own.dtype.kind == "m"] or counted


def _named(names: Iterable[Hashable], role: Role) -> list[Hashable]:
    return [name for name in names if str(name).lower() in role.names]


def _only(found: list[Hashable], role: Role) -> Hashable | None:
    if len(found) > 1:
        advice = "Name the right one" if role is MEMBER else "Drop or rename the others"
        raise ValueError(f"Each of {listed(found)} could be the {role.title} axis. {advice}.")
    return found[0] if found else None
