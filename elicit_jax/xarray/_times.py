"""The time that each forecast is for, and the outcome at that time."""

from collections.abc import Hashable
from typing import Any, Literal

import numpy as np
import xarray as xr

from ..forecasts.marked_missing import missing_in, unpacked, without_marks
from ._areas import with_areas
from ._labels import outline, positions
from ._roles import (
    LEAD,
    START,
    TIME,
    VALID,
    Labelled,
    find_coordinate,
    find_lead,
    has_role,
    holds_dates,
    is_time,
    only,
    quantities,
)
from ._units import SECONDS, symbol

TimeIs = Literal["start", "valid"] | None

OUTCOME_TIME = "outcome's time"


class AmbiguousTimeError(ValueError):
    """A time could be when the forecast starts, or when it is valid."""

    def __str__(self) -> str:
        return f'{self.args[0]} Give `time_is="start"` or `time_is="valid"`.'


class NoLeadError(ValueError):
    """The forecast has starts, and no lead that can be added to them."""

    def __str__(self) -> str:
        return f'{self.args[0]} If these are the valid times, give `time_is="valid"`.'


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


def at_valid_time[L: (xr.DataArray, xr.Dataset)](
    outcome: L, forecast: Labelled, *, time_is: TimeIs = None
) -> L:
    """The outcome at `start + lead` of each forecast, and NaN where it lacks that time.

    **Arguments:**

    - `outcome`: has one axis of times, which the forecast's starts and leads replace.
    - `time_is`: whether the forecast's time is its `"start"` or its `"valid"` time. It is needed
      where nothing else says so, as in WeatherBench 2's files, which use both conventions.
    """
    if isinstance(outcome, xr.Dataset):
        own = {name: with_areas(outcome, name) for name in quantities(outcome)}
        own = {name: at_valid_time(data, forecast, time_is=time_is) for name, data in own.items()}
        return xr.Dataset(own, attrs=outcome.attrs)
    outcome, valid, places = time_lookup(unpacked(outcome), forecast, time_is)
    if valid is None or places is None:
        return outcome
    values = missing_in(outcome).applied(taken(outcome.variable, places))
    times = forecast.coords.variables.items()
    labels = {name: own for name, own in times if own.dims and set(own.dims) <= set(places.dims)}
    if find_lead(forecast) not in (None, *places.dims) and valid.ndim == 1:
        labels["valid_time"] = valid  # or its starts would pass for its times in a second look-up
    result = xr.DataArray(values, outcome.coords, name=outcome.name, attrs=without_marks(outcome))
    return result.assign_coords(labels)


def needs_lookup(outcome: xr.DataArray, forecast: xr.DataArray, time_is: TimeIs) -> bool:
    """Otherwise the times are labels like any other, and must be the same in both."""
    if find_lead(forecast) is not None or time_is == "start":
        return True
    return _stated_time(outcome) != _stated_time(forecast) or _starts(outcome) != _starts(forecast)


def time_lookup(
    outcome: xr.DataArray, forecast: Labelled, time_is: TimeIs
) -> tuple[xr.DataArray, xr.Variable | None, xr.Variable | None]:
    """The outcome along `OUTCOME_TIME`; each forecast's valid time; and its place there, or -1.

    An outcome without times, or with the forecast's leads, comes back unchanged with two `None`.
    """
    if time_is not in (None, "start", "valid"):
        raise ValueError(f'`time_is` must be "start" or "valid", got {time_is!r}.')
    if find_lead(forecast) in outcome.dims:
        return outcome, None, None
    is_analysis = _starts(outcome) is not None and find_lead(outcome) is None
    if time_is is None and is_analysis and find_lead(forecast) is None:
        time_is = "valid"  # both are labelled by their starts alone
    times = _outcome_times(outcome, forecast)
    if times is None or times.ndim > 1 or (valid := _valid_times(forecast, time_is)) is None:
        _check_no_shared_starts(outcome, forecast, time_is)
        return outcome, None, None
    if not holds_dates(times) and not holds_dates(valid) and _has_other_units(times, valid):
        raise ValueError("The forecast and the outcome count time in different units.")
    try:
        dated = np.flatnonzero(times.notnull())  # padding has no time, and meets no forecast
        places = np.append(dated, -1)[positions(valid.values, times.values.ravel()[dated])]
    except ValueError as error:
        raise ValueError(f"In the outcome's times, {error}.") from None
    except TypeError:
        raise ValueError("The forecast and the outcome have different calendars.") from None
    if places.size and places.max() < 0:
        raise ValueError(
            "The outcome has none of the forecast's valid times. It has "
            f"{outline(times.values)}, and they are {outline(valid.values)}."
        )
    # An analysis that is stored as a forecast has a start and a lead of its own.
    labels, encoding = outcome.coords.variables.items(), outcome.encoding
    gone = [
        key
        for key, own in labels
        if set(times.dims) & set(own.dims)
        or (not own.ndim and is_time(outcome, key))
        or has_role(outcome, key, START, LEAD, VALID)
    ]
    outcome = outcome.drop_vars(gone)
    if times.ndim:
        outcome = outcome.rename({times.dims[0]: OUTCOME_TIME})
    else:
        outcome = outcome.expand_dims(OUTCOME_TIME)
    outcome.encoding = encoding
    if shared := [dim for dim in valid.dims if dim in outcome.dims]:
        raise ValueError(f"The valid time varies along {shared[0]!r}, a dimension of the outcome.")
    return outcome, valid, xr.Variable(valid.dims, places)


def as_durations(lead: xr.DataArray) -> xr.Variable:
    if lead.dtype.kind == "m":
        return lead.variable.to_base_variable()
    seconds = SECONDS.get(symbol(lead))
    if seconds is None or lead.dtype.kind not in "fiu":
        raise ValueError(
            f"The lead {lead.name!r} must be durations, or numbers whose `units` are weeks, days, "
            f"hours, minutes or seconds, got {lead.attrs.get('units') or 'no units'}. "
            "Or add a `valid_time` coordinate."
        )
    whole = np.round(lead.values.astype(np.float64) * seconds)  # float32 days are inexact
    return xr.Variable(lead.dims, whole.astype("m8[s]"), {"standard_name": LEAD.standard_name})


def _valid_times(forecast: Labelled, time_is: TimeIs) -> xr.Variable | None:
    coords, lead = forecast.coords.variables, find_lead(forecast)
    stated, start = _stated_time(forecast), find_coordinate(forecast, START)
    time = "time" if "time" in coords else _plain_time(forecast)
    if time is not None and time_is == "valid":
        stated = time
    elif time is not None and time_is == "start" and (lead is not None or stated == time):
        stated, start = None, time
    elif time is not None and stated == time and not has_role(forecast, time, VALID):
        if start == time or (start is None and (time, lead) == ("time", "step")):  # as in GRIB
            stated, start = None, time
        elif start is None and lead is not None and _could_be_start(coords[time], forecast[lead]):
            raise AmbiguousTimeError(
                f"The forecast has {time!r} and the lead {lead!r}, and nothing says whether "
                f"{time!r} is its start (as in WeatherBench 2's published forecasts) or its valid "
                "time."
            )
    if stated is not None:
        return coords[stated].to_base_variable()
    if start is None:
        return None
    starts = coords[start].to_base_variable()
    if lead is None and time_is == "valid":
        return starts
    if lead is None:
        raise NoLeadError(
            f"The forecast starts at {start!r}, but no coordinate is known to be its lead. Give "
            "the lead `units`, such as hours, or add a `valid_time` coordinate."
        )
    if not holds_dates(starts):
        raise ValueError(f"The starts {start!r} must be dates to add the lead {lead!r}.")
    leads = as_durations(forecast[lead])
    sizes = {**starts.sizes, **leads.sizes}
    first, second = (own.set_dims(sizes).values for own in (starts, leads))
    if first.dtype.kind == "O":  # cftime's dates take only Python's durations
        second = second.astype("m8[us]").astype(object)
    return xr.Variable(list(sizes), first + second)


def _outcome_times(outcome: xr.DataArray, forecast: Labelled) -> xr.Variable | None:
    """An outcome may be a short forecast itself, or an analysis that is labelled by its start."""
    coords = outcome.coords.variables
    name = _stated_time(outcome) or _starts(outcome) or _stated_time(forecast)
    start, lead = find_coordinate(outcome, START), find_lead(outcome)
    if start is not None and lead is not None and outcome[lead].values.astype(bool).any():
        return _valid_times(outcome, None)
    return coords[name].to_base_variable() if name in coords else None


def _check_no_shared_starts(outcome: xr.DataArray, forecast: Labelled, time_is: TimeIs) -> None:
    """Without dates on both sides, every lead would meet the outcome at its start."""
    lead = find_lead(forecast)
    if lead is None or time_is == "valid":
        return
    for dim in (dim for dim in forecast.dims if dim in outcome.dims):
        is_start = is_time(forecast, dim) and not has_role(forecast, dim, VALID)
        if is_start and _could_be_start(forecast[dim].variable, forecast[lead]):
            raise NoLeadError(
                f"The lead {lead!r} cannot be added to {dim!r}, which needs dates as its labels in "
                "both the forecast and the outcome."
            )


def _could_be_start(time: xr.Variable, lead: xr.DataArray) -> bool:
    """Whether it could be a start that differs from the valid time. No start varies with lead."""
    return not set(lead.dims) & set(time.dims) and bool(lead.values.astype(bool).any())


def _stated_time(data: Labelled) -> Hashable | None:
    if "valid_time" in data.coords:
        return "valid_time"
    return find_coordinate(data, VALID) or ("time" if "time" in data.coords else _plain_time(data))


def _plain_time(data: Labelled) -> Hashable | None:
    """Times under any name, of which nothing says whether they are starts."""
    times = [n for n in data.coords if is_time(data, n) and not has_role(data, n, START, VALID)]
    found = [name for name in times if name in data.dims]
    if find_lead(data) is None:
        found = found or [name for name in times if has_role(data, name, TIME)]
        return found[0] if len(found) == 1 else None
    if find_coordinate(data, START) is not None or "valid_time" in data.coords:
        return None
    return only(found or times, TIME)


def _starts(data: Labelled) -> Hashable | None:
    """The axis of starts, if it is the only time."""
    start = find_coordinate(data, START)
    return start if start in data.dims and _stated_time(data) in (None, start) else None


def _has_other_units(first: xr.Variable, second: xr.Variable) -> bool:
    units = {own.attrs.get("units") for own in (first, second)}
    return len(units - {None}) > 1
