"""Finding the members, times and grid among the names that files use."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import xarray as xr

Labelled = xr.DataArray | xr.Dataset


class Role(NamedTuple):
    title: str
    standard_name: str
    names: tuple[str, ...]
    kind: str = ""
    """A kind of dtype that gives it away under any name."""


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
    ("step", "prediction_timedelta", "lead_time", "lead", "forecast_period"),
    kind="m",
)
VALID = Role("valid time", "time", ("valid_time",))
LATITUDE = Role("latitude", "latitude", ("latitude", "lat"))
LONGITUDE = Role("longitude", "longitude", ("longitude", "lon"))


def listed(names: Iterable[Hashable]) -> str:
    return ", ".join(map(repr, names)) or "none"


def find_coordinate(data: Labelled, role: Role) -> Hashable | None:
    typed = [name for name, own in data.coords.variables.items() if own.dtype.kind == role.kind]
    return _only(_declared(data, role) or _named(data.coords, role) or typed, role)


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


def _named(names: Iterable[Hashable], role: Role) -> list[Hashable]:
    return [name for name in names if str(name).lower() in role.names]


def _only(found: list[Hashable], role: Role) -> Hashable | None:
    if len(found) > 1:
        advice = "Name the right one" if role is MEMBER else "Drop or rename the others"
        raise ValueError(f"Each of {listed(found)} could be the {role.title} axis. {advice}.")
    return found[0] if found else None
