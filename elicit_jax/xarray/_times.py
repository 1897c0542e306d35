"""The time that each forecast is for, and the outcome at that time."""

from collections.abc import Hashable
from typing import Any, Literal, TypeVar

import numpy as np
import xarray as xr

from ._labels import outline, positions
from ._roles import (
    LEAD,
    START,
    VALID,
    Labelled,
    find_coordinate,
    find_dimension,
    has_role,
    quantities,
)

TimeIs = Literal["start", "valid"] | None
L = TypeVar("L", xr.DataArray, xr.Dataset)

OUTCOME_TIME = "outcome's time"

_SECONDS = {"weeks": 604800, "days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
_SECONDS |= {"milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}
_SHORT = {"d": "days", "h": "hours", "hr": "hours", "min": "minutes", "s": "seconds"}


class AmbiguousTimeError(ValueError):
    """`time` could be when the forecast starts, or when it is valid."""

    def __str__(self) -> str:
        return f'{self.args[0]} Give `time_is="start"` or `time_is="valid"`.'


def taken(outcome: xr.Variable, places: xr.Variable) -> xr.Variable:
    """The outcome at places on `OUTCOME_TIME`, and NaN at -1. It reads only the times it needs."""
    found = np.where(places.values < 0, places.values.max(initial=0), places.values)
    needed, back = np.unique(found.ravel(), return_inverse=True)
    axis = outcome.dims.index(OUTCOME_TIME)
    data: Any = outcome.isel({OUTCOME_TIME: needed}).data
    if not np.array_equal(back, np.arange(back.size)):
        data = np.take(data, back, axis)
    shape = data.shape[:axis] + places.shape + data.shape[axis + 1 :]
    dims = outcome.dims[:axis] + places.dims + outcome.dims[axis + 1 :]
    result = xr.Variable(dims, np.reshape(data, shape))
    return result.where(places >= 0) if (places < 0).any() else result


def at_valid_time(outcome: L, forecast: Labelled, *, time_is: TimeIs = None) -> L:
    """The outcome at `start + lead` of each forecast, and NaN where it lacks that time.

    **Arguments:**

    - `outcome`: has one axis of times, which the forecast's starts and leads replace.
    - `time_is`: whether the forecast's `time` is its `"start"` or its `"valid"` time. It is needed
      where nothing else says so, as in WeatherBench 2's files, which use both conventions.
    """
    if isinstance(outcome, xr.Dataset):
        own = {n: at_valid_time(outcome[n], forecast, time_is=time_is) for n in quantities(outcome)}
        return xr.Dataset(own, attrs=outcome.attrs)
    outcome, places = time_lookup(outcome, forecast, time_is)
    if places is None:
        return outcome
    values = taken(outcome.variable, places)
    times = forecast.coords.variables.items()
    labels = {name: own for name, own in times if own.dims and set(own.dims) <= set(places.dims)}
    result = xr.DataArray(values, outcome.coords, name=outcome.name, attrs=outcome.attrs)
    return result.assign_coords(labels)


def needs_lookup(outcome: xr.DataArray, forecast: xr.DataArray) -> bool:
    """Otherwise the times are labels like any other, and must be the same in both."""
    names = _stated_time(outcome), _stated_time(forecast)
    return _lead(forecast) is not None or names[0] != names[1]


def time_lookup(
    outcome: xr.DataArray, forecast: Labelled, time_is: TimeIs
) -> tuple[xr.DataArray, xr.Variable | None]:
    """The outcome along `OUTCOME_TIME`, and each forecast's place on that axis, or -1.

    There are no places, and the outcome is unchanged, if it has no times or has leads itself.
    """
    name, lead = _stated_time(outcome), _lead(forecast)
    has_leads = lead is not None and lead in outcome.dims
    if name is None or outcome[name].ndim > 1 or has_leads:
        return outcome, None
    if (valid := valid_times(forecast, time_is)) is None:
        return outcome, None
    if not outcome[name].ndim:
        outcome = outcome.expand_dims([name])
    times = outcome[name]
    if "M" not in (times.dtype.kind, valid.dtype.kind) and _has_other_units(times, valid):
        raise ValueError("The forecast and the outcome count time in different units.")
    try:
        places = positions(valid.values, times.values)
    except ValueError as error:
        raise ValueError(f"In the outcome's {name!r}, {error}.") from None
    if places.size and places.max() < 0:
        raise ValueError(
            f"The coordinate {name!r} of the outcome has none of the forecast's valid times. It "
            f"has {outline(times.values)}, and they are {outline(valid.values)}."
        )
    # An analysis that is stored as a forecast has a start and a lead of its own.
    outcome = outcome.drop_vars(
        key
        for key, own in outcome.coords.items()
        if times.dims[0] in own.dims or key == "time" or has_role(outcome, key, START, LEAD, VALID)
    )
    outcome = outcome.rename({times.dims[0]: OUTCOME_TIME})
    if shared := [dim for dim in valid.dims if dim in outcome.dims]:
        raise ValueError(f"The valid time varies along {shared[0]!r}, a dimension of the outcome.")
    return outcome, xr.Variable(valid.dims, places)


def valid_times(forecast: Labelled, time_is: TimeIs) -> xr.Variable | None:
    if time_is not in (None, "start", "valid"):
        raise ValueError(f'`time_is` must be "start" or "valid", got {time_is!r}.')
    coords = forecast.coords.variables
    lead, start = _lead(forecast), find_coordinate(forecast, START)
    stated = _stated_time(forecast)
    if time_is is not None and "time" in coords:
        stated, start = ("time", None) if time_is == "valid" else (None, "time")
    elif stated == "time" and lead is not None and not has_role(forecast, "time", VALID):
        if start == "time" or (start is None and lead == "step"):  # GRIB knows only this one
            stated, start = None, "time"
        elif start is None and _could_be_start(coords["time"], forecast[lead].variable):
            raise AmbiguousTimeError(
                f"The forecast has 'time' and {lead!r}, and nothing says whether 'time' is "
                "its start (as in WeatherBench 2's published forecasts) or its valid time."
            )
    if stated is not None:
        return coords[stated].to_base_variable()
    if start is None or lead is None:
        return None if start is None else coords[start].to_base_variable()
    if coords[start].dtype.kind != "M":
        raise ValueError(f"The starts {start!r} must be dates of the usual calendar to add a lead.")
    valid = coords[start].to_base_variable() + as_durations(forecast[lead])
    return xr.Variable(valid.dims, valid.data)  # without the attributes of either


def as_durations(lead: xr.DataArray) -> xr.Variable:
    if lead.dtype.kind == "m":
        return lead.variable.to_base_variable()
    units = str(lead.attrs.get("units", "")).strip().lower()
    seconds = _SECONDS.get(_SHORT.get(units, units.removesuffix("s") + "s"))
    if seconds is None or lead.dtype.kind not in "fiu":
        raise ValueError(
            f"The lead {lead.name!r} must be durations, or numbers whose `units` are weeks, days, "
            f"hours, minutes or seconds, got {units or 'no units'}. "
            "Or add a `valid_time` coordinate."
        )
    whole = np.round(lead.values.astype(np.float64) * seconds)  # float32 days are inexact
    return xr.Variable(lead.dims, whole.astype("m8[s]"), {"standard_name": LEAD.standard_name})


def _lead(forecast: Labelled) -> Hashable | None:
    """A dimension without labels counts too, or its forecasts would meet the start's outcome."""
    return find_coordinate(forecast, LEAD) or find_dimension(forecast, LEAD)


def _could_be_start(time: xr.Variable, lead: xr.Variable) -> bool:
    """And would then differ from the valid time. A time that moves with the lead is no start."""
    return not set(lead.dims) & set(time.dims) and bool(lead.values.astype(bool).any())


def _stated_time(data: Labelled) -> Hashable | None:
    if "valid_time" in data.coords:
        return "valid_time"
    return find_coordinate(data, VALID) or ("time" if "time" in data.coords else None)


def _has_other_units(first: xr.DataArray, second: xr.Variable) -> bool:
    units = {own.attrs.get("units") for own in (first, second)}
    return len(units - {None}) > 1
