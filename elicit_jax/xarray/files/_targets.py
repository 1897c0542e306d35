"""Matching one variable with its truth, before any of their values is read."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...forecasts.marked_missing import Missing, missing_in
from .._align import aligned, described_by, with_grid_names
from .._areas import grid_weights, stated_areas, with_areas_of
from .._labels import outline, shown
from .._periods import check_methods
from .._roles import MEMBER, QUANTILE, find_dimension, find_lead, holds_dates, listed, separators
from .._times import OUTCOME_TIME, time_lookup
from .._units import check_units
from ._filters import Filters
from ._request import Request

KEYS = ("model", "output_type", "target")


@dataclasses.dataclass(frozen=True)
class Target:
    """One variable. The forecast has the `KEYS` among its coordinates."""

    forecast: xr.DataArray
    truth: xr.Variable
    event: Hashable | None
    """The dimension of members or quantiles."""
    keys: list[Hashable]
    """The coordinates that split its rows."""
    per_case: dict[str, xr.Variable]
    """Any of `places` in the truth's times, `weights`, and the mask `kept`."""
    missing: tuple[Missing, Missing]
    """In the forecast and in the truth."""

    @property
    def name(self) -> str:
        return self.forecast["target"].item()

    @property
    def sizes(self) -> dict[Hashable, int]:
        return {dim: size for dim, size in self.forecast.sizes.items() if dim != self.event}

    @property
    def output_type(self) -> str:
        return self.forecast["output_type"].item()


def make_target(
    forecast: xr.DataArray, truth: xr.DataArray, request: Request, filters: Filters
) -> Target | None:
    """`None` if the filters leave nothing of it."""
    if taken := [name for name in ("output_type", "target") if name in forecast.dims]:
        raise ValueError(f"Rename the dimension {taken[0]!r}: the results have such a column.")
    event, output_type = _event(forecast, request.member_dim)
    heeds_range = "valid_range" not in request.ignore
    missing = missing_in(forecast, heeds_range), missing_in(truth, heeds_range)
    names = {"model": request.forecast.resolve().stem} if "model" not in forecast.dims else {}
    names |= {"output_type": output_type, "target": str(forecast.name)}
    forecast = forecast.assign_coords(names)
    scalars = xr.DataArray(0, {name: own for name, own in forecast.coords.items() if not own.ndim})
    if not all(keep.values for _, keep in list(filters.masks(scalars))):
        return None
    truth = with_grid_names(truth.drop_vars([*names, *request.ignore], errors="ignore"), forecast)
    truth = truth.drop_vars(request.ignore, errors="ignore")  # under the forecast's name
    forecast = with_areas_of(described_by(forecast, truth), forecast, [event])
    if truth.sizes.get(event) == 1:
        truth = truth.squeeze(event, drop=True)
    if "units" not in request.ignore:
        check_units(forecast, truth)
    if "cell_methods" not in request.ignore:
        check_methods(forecast, truth)
    truth, valid, places = time_lookup(truth, forecast, request.time_is)
    per_case = {}
    if places is not None:
        if event in places.dims:
            raise ValueError(f"The members along {event!r} are for different times.")
        per_case["places"] = places
        forecast = forecast.assign_coords(valid_time=(places.dims, np.asarray(valid)))
    # From the whole grid, so that a selection does not move the cells' edges.
    if (weights := grid_weights(forecast, request.latitude)) is not None:
        per_case["weights"] = weights
    has_areas = stated_areas(forecast) is not None

    forecast, truth = _labelled(forecast, truth, filters), _labelled(truth, forecast, filters)
    cuts, truth = _cuts(forecast, truth, filters)
    forecast = forecast.isel(cuts)
    per_case = {name: own.isel(cuts, missing_dims="ignore") for name, own in per_case.items()}
    if not forecast.size:
        return None
    truth = aligned(_without_spare_dims(truth, forecast, event), forecast, "truth")
    own = truth.coords.variables.items()
    forecast = forecast.assign_coords({n: c for n, c in own if c.ndim and n not in forecast.coords})
    if not has_areas and request.latitude == "area" and stated_areas(truth) is not None:
        forecast, weights = with_areas_of(forecast, truth), None
    if weights is None and (weights := grid_weights(forecast, request.latitude)) is not None:
        per_case["weights"] = weights  # only the truth says where the cells are, or how large
    if weights is not None and set(weights.dims) <= set(request.by):
        del per_case["weights"]
    for _, keep in filters.masks(forecast):
        if not keep.values.all():
            if event in keep.dims:
                raise ValueError(f"A filter varies along {event!r} and other dimensions at once.")
            per_case["kept"] = keep & per_case.get("kept", True)
    keys = _keys(forecast, truth, event, places, request)
    _check_labels(forecast, event, output_type)
    return Target(forecast, truth.variable, event, keys, per_case, missing)


def _check_labels(forecast: xr.DataArray, event: Hashable | None, output_type: str) -> None:
    # Files that overlapped before they were joined repeat a time, in all its coordinates.
    for dim, index in forecast.indexes.items():
        are_times = index.dtype.kind == "m" or holds_dates(forecast[dim].variable)
        if are_times and dim != event and not index.is_unique:
            along = [own.values for own in forecast.coords.values() if own.dims == (dim,)]
            if (is_twin := pd.MultiIndex.from_arrays(along).duplicated()).any():
                label = shown(index.values[is_twin][0])
                raise ValueError(f"The forecast repeats {dim}={label}, which would count twice.")
    if output_type == "quantile":
        levels = forecast[event].values
        are_levels = levels.dtype.kind in "fiu" and ((levels >= 0) & (levels <= 1)).all()
        if not are_levels or len(np.unique(levels)) < len(levels):
            raise ValueError(f"{event!r} must be distinct levels in [0, 1], got {outline(levels)}.")


def _event(forecast: xr.DataArray, member_dim: str | None) -> tuple[Hashable | None, str]:
    if member_dim is not None and member_dim not in forecast.dims:
        raise ValueError(f"There is no dimension {member_dim!r}, only {listed(forecast.dims)}.")
    members = member_dim or find_dimension(forecast, MEMBER)
    levels = find_dimension(forecast, QUANTILE)
    if members not in (None, levels):
        return members, "sample"
    if levels is not None and levels not in forecast.coords:
        raise ValueError(f"Quantiles need their levels as the coordinate {levels!r}.")
    return levels, "point" if levels is None else "quantile"


def _labelled(data: xr.DataArray, other: xr.DataArray, filters: Filters) -> xr.DataArray:
    """A bare dimension that is filtered takes the other file's labels, or else its positions."""
    for dim, size in data.sizes.items():
        if dim in filters.names and dim not in data.coords:
            data = data.assign_coords(
                {dim: (other if other.sizes.get(dim) == size else data)[dim].values}
            )
    return data


def _cuts(
    forecast: xr.DataArray, truth: xr.DataArray, filters: Filters
) -> tuple[dict[Hashable, Any], xr.DataArray]:
    """The filters that spare reading: as positions in the forecast, and applied to the truth."""
    first: dict[Hashable, Any] = {}
    for name, keep in filters.masks(forecast):
        if keep.ndim == 1 and (name == keep.dims[0] or keep.dims[0] not in truth.dims):
            first[keep.dims[0]] = keep.values & first.get(keep.dims[0], True)
    second = {name: keep.values for name, keep in filters.masks(truth) if keep.dims == (name,)}
    return _as_positions(first), truth.isel(_as_positions(second))


def _as_positions(masks: dict[Any, np.ndarray]) -> dict[Hashable, Any]:
    found = {dim: np.flatnonzero(keep) for dim, keep in masks.items()}
    return {
        dim: slice(own[0], own[-1] + 1) if own.size and np.ptp(own) == own.size - 1 else own
        for dim, own in found.items()
    }


def _without_spare_dims(
    truth: xr.DataArray, forecast: xr.DataArray, event: Hashable | None
) -> xr.DataArray:
    spare = [d for d in truth.dims if d != OUTCOME_TIME and (d == event or d not in forecast.dims)]
    if wide := [dim for dim in spare if truth.sizes[dim] != 1]:
        raise ValueError(
            f"The truth has {truth.sizes[wide[0]]} values along {wide[0]!r} for each forecast. "
            f"The forecast's dimensions are {listed(forecast.dims)}."
        )
    return truth.squeeze(spare)


def _keys(
    forecast: xr.DataArray,
    truth: xr.DataArray,
    event: Hashable | None,
    places: xr.Variable | None,
    request: Request,
) -> list[Hashable]:
    apart = {dim: name for dim, name in separators(forecast).items() if dim != event}
    keys = list(dict.fromkeys([*KEYS, *apart.values(), *request.by]))
    times = () if places is None else (*places.dims, find_lead(forecast))
    known = (event, *keys, *apart, *truth.dims, *times)
    for dim, size in forecast.sizes.items():
        if dim not in known and size > 1:
            raise ValueError(
                f"The truth lacks the forecast's dimension {dim!r}. If it holds the members, give "
                f"--member-dim {dim}. If it holds several forecasts, give --by {dim}."
            )
    return keys
