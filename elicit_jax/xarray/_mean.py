"""Means of labelled scores, weighted by area."""

from collections.abc import Hashable, Sequence
from typing import Literal, TypeVar

import numpy as np
import xarray as xr

from .. import contract
from ._align import aligned
from ._roles import LATITUDE, Labelled, find_coordinate, find_dimension, listed

Rule = Literal["area", "cos", "none"]
L = TypeVar("L", xr.DataArray, xr.Dataset)


def latitude_weights(data: Labelled, rule: Literal["area", "cos"] = "area") -> xr.DataArray:
    """A weight for each of the data's latitudes, with mean 1.

    `"area"` is `sin(upper) - sin(lower)` for cells whose edges lie midway between the latitudes,
    and half a step beyond the outer ones but not past a pole. A gap in an even grid belongs to no
    cell. `"cos"` is `cos(latitude)`, the same on an even grid except that the poles get nothing.

    **Reference:** WeatherBench-X, for the edges.
    """
    if rule not in ("area", "cos"):
        raise ValueError(f'Latitude weights are by "area" or "cos", got {rule!r}.')
    if (name := find_coordinate(data, LATITUDE)) is None:
        raise ValueError(f"There is no latitude among the coordinates: {listed(data.coords)}.")
    latitude = data[name]
    degrees = latitude.values.astype(np.float64)
    weights = contract.latitude_weights(degrees)
    if rule == "area":
        if degrees.ndim != 1 or len(np.unique(degrees[np.isfinite(degrees)])) < len(degrees):
            raise ValueError(f"Area weights need {name!r} to list each row of a grid once.")
        weights = _band_areas(degrees)
    own = {name: latitude.variable}
    return xr.DataArray(weights / weights.mean(), own, latitude.dims, name="weights")


def grid_weights(data: Labelled, rule: Rule) -> xr.DataArray | None:
    """`latitude_weights` if latitude is a dimension. Stations and other grids get none."""
    if rule not in ("area", "cos", "none"):
        raise ValueError(f'`latitude` must be "area", "cos" or "none", got {rule!r}.')
    name = None if rule == "none" else find_coordinate(data, LATITUDE)
    return latitude_weights(data, rule) if rule != "none" and name in data.dims else None


def mean(
    scores: L,
    dim: str | Sequence[Hashable] | None = None,
    *,
    weights: xr.DataArray | None = None,
    where: xr.DataArray | None = None,
    latitude: Rule | None = None,
) -> L:
    """`Σ w s / Σ w` in float64, lazy if the scores are.

    **Arguments:**

    - `dim`: the dimensions to average over; all by default.
    - `weights`: non-negative and finite, with the scores' labels in any order.
    - `where`: the cases that count, such as `outcome.notnull()`.
    - `latitude`: the rule of `latitude_weights`, or `"none"`. If latitude is a dimension, these
      multiply the weights. The default is `"area"`, unless `weights` have that dimension too.

    **Returns:** the means. A NaN score that is not masked gives NaN, and so does an empty set.
    """
    given = scores.dims if dim is None else dim
    dims = [given] if isinstance(given, str) else list(given)
    if absent := [name for name in dims if name not in scores.dims]:
        raise ValueError(f"The scores have no dimension {absent[0]!r}, only {listed(scores.dims)}.")
    if isinstance(scores, xr.Dataset):
        options = {"weights": weights, "where": where, "latitude": latitude}
        own_dims = {name: [d for d in dims if d in own.dims] for name, own in scores.items()}
        return xr.Dataset({n: mean(scores[n], own, **options) for n, own in own_dims.items()})

    values, shares = scores.variable, xr.Variable((), np.float64(1))
    has_own = isinstance(weights, xr.DataArray) and find_dimension(weights, LATITUDE) is not None
    by_area = grid_weights(scores, latitude or ("none" if has_own else "area"))
    if by_area is not None and by_area.dims[0] in dims:
        shares = by_area.variable
    if weights is not None:
        shares = shares * _beside(scores, weights, "weights")
    if where is not None:
        if (mask := _beside(scores, where, "mask")).dtype != bool:
            raise TypeError(f"`where` must be boolean, got {mask.dtype}.")
        values, shares = xr.where(mask, values, 0), xr.where(mask, shares, 0)
    shares = xr.apply_ufunc(_checked, shares, dask="parallelized", output_dtypes=[np.float64])
    # Summing first over the dimensions along which the weights are constant saves most products.
    plain = [name for name in dims if name not in shares.dims]
    count = np.prod([scores.sizes[name] for name in plain])
    rest = [name for name in dims if name in shares.dims]
    values = values.astype(np.float64, copy=False).sum(plain, skipna=False)
    values = xr.where((shares == 0) & np.isinf(values), 0, values)
    total = shares.sum(rest, skipna=False) * count
    means = (values * shares).sum(rest, skipna=False) / total.where(total > 0)
    gone = [name for name, own in scores.coords.items() if set(own.dims) & set(dims)]
    order = [name for name in scores.dims if name not in dims]
    return xr.DataArray(means.transpose(*order), scores.drop_vars(gone).coords, name=scores.name)


def _beside(scores: xr.DataArray, other: xr.DataArray, name: str) -> xr.Variable:
    if not isinstance(other, xr.DataArray):
        raise TypeError(f"The {name} must be a DataArray, got {type(other).__name__}.")
    other = aligned(other, scores, name)
    if stray := [dim for dim in other.dims if dim not in scores.dims]:
        raise ValueError(f"The scores lack the dimension {stray[0]!r} of the {name}.")
    return other.variable.to_base_variable()


def _checked(weights: np.ndarray) -> np.ndarray:
    if np.any(is_bad := (weights < 0) | (weights == np.inf)):
        raise ValueError(f"`weights` must be finite and not negative, got {weights[is_bad][0]}.")
    return weights


def _band_areas(degrees: np.ndarray) -> np.ndarray:
    if len(degrees) < 2:
        return np.ones_like(degrees)
    order = np.argsort(degrees)
    rows = degrees[order]
    steps = np.diff(rows)
    # Rows taken out of an even grid, such as the tropics, leave their area to no other row.
    usual = np.sort(steps)[(len(steps) - 1) // 2]
    is_usual = np.abs(steps - usual) <= usual / 20
    if is_usual.mean() >= 3 / 4:
        is_flanked = np.r_[True, is_usual[:-1]] & np.r_[is_usual[1:], True]
        steps = np.where(is_flanked & (steps > 1.9 * usual), usual, steps)
    reach = np.pad(steps / 2, 1, "edge")
    lower, upper = np.sin(np.radians(np.clip([rows - reach[:-1], rows + reach[1:]], -90, 90)))
    return (upper - lower)[np.argsort(order)]
