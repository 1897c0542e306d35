"""What a labelled forecast is: its arrays, the axes of one case, and how to build it."""

import functools
import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..execution import property_behind
from ..forecasts import ClassForecast, Ensemble, Quantiles, VectorEnsemble
from ..forecasts.marked_missing import masked, without_inherited_range
from ._align import aligned
from ._roles import MEMBER, QUANTILE, find_dimension, listed

Dims = tuple[Hashable, ...]


class Form(NamedTuple):
    arrays: list[xr.DataArray]
    """They share their dimensions."""
    event: Dims
    """The dimensions within one forecast, which `build` gets last. A vector's are made one."""
    build: Callable[..., Any]
    measured: xr.DataArray | None
    """The array that has the outcome's units."""


def form_of(
    score: Callable[..., Any],
    forecast: xr.DataArray | Mapping[Any, Any],
    member_dim: Hashable | None,
    vector: Dims,
    form: Callable[..., Any] | None,
) -> Form:
    if isinstance(forecast, xr.DataArray):
        found = _of_array(score, forecast, member_dim, vector, form)
    elif form is None:
        raise TypeError("A dict of parameters needs `form`, such as `form=ej.Normal`.")
    else:
        found = _of_parameters(forecast, (*_given(member_dim), *vector), form)
    if absent := [dim for dim in found.event if dim not in found.arrays[0].dims]:
        raise ValueError(
            f"The forecast has no dimension {absent[0]!r}, only {listed(found.arrays[0].dims)}."
        )
    return found


def is_of_classes(form: object) -> bool:
    return isinstance(form, type) and issubclass(form, ClassForecast)


def with_one_vector_axis(array: np.ndarray, count: int) -> np.ndarray:
    if count < 2:
        return array
    return array.reshape(*array.shape[:-count], math.prod(array.shape[-count:]))


def _of_array(
    score: Callable[..., Any],
    forecast: xr.DataArray,
    dim: Hashable | None,
    vector: Dims,
    form: Callable[..., Any] | None,
) -> Form:
    known = property_behind(score)
    if form is None and known is not None:
        if len(known.report_shape) > bool(vector) and dim is None:
            dim = find_dimension(forecast, QUANTILE)
        if len(known.report_shape) != len(_given(dim)) + bool(vector):
            raise ValueError(
                f"A report of this property has shape {known.report_shape}. `member_dim` must name "
                "its axis if it has one, and only then."
            )
        if dim is not None and dim == find_dimension(forecast, QUANTILE):
            _check_levels(known, forecast, dim)
        form = np.asarray
    elif form in (None, Ensemble, VectorEnsemble, Quantiles):
        if form is Quantiles and dim in forecast.coords:  # or `mean` takes `level` for a height
            levels = forecast[dim].assign_attrs(standard_name=QUANTILE.standard_name)
            forecast = forecast.assign_coords({dim: levels.variable})
        dim, form = _members_or_quantiles(forecast, dim, bool(vector), form)
    if is_of_classes(form):
        return Form(
            [masked(without_inherited_range(forecast))], (*_given(dim), *vector), form, None
        )
    return Form([masked(forecast)], (*_given(dim), *vector), form, forecast)


def _members_or_quantiles(
    forecast: xr.DataArray, dim: Hashable | None, is_vector: bool, form: Any
) -> tuple[Hashable, Callable[..., Any]]:
    levels = find_dimension(forecast, QUANTILE)
    if dim is None and form is not Quantiles:
        dim = find_dimension(forecast, MEMBER)
        if dim is not None and levels is not None and form is None:
            raise ValueError(f"The forecast has both {dim!r} and {levels!r}. Name `member_dim`.")
    if dim is None and form in (None, Quantiles):
        dim = levels
    if dim is None:
        raise ValueError(
            f"None of the forecast's dimensions ({listed(forecast.dims)}) is known to hold members "
            "or quantiles. Name it as `member_dim`, or give `form`."
        )
    if form is not Quantiles and (form is not None or dim != levels):
        return dim, VectorEnsemble if is_vector else Ensemble
    if dim not in forecast.coords:
        raise ValueError(f"Quantiles need their levels as the coordinate {dim!r}.")
    return dim, functools.partial(Quantiles, levels=forecast[dim].values)


def _check_levels(known: Any, forecast: xr.DataArray, dim: Hashable) -> None:
    levels = getattr(known, "levels", None)
    if levels is not None and dim in forecast.coords:
        labels = forecast[dim].values
        if np.shape(levels) != labels.shape or not np.allclose(levels, labels, rtol=0, atol=1e-6):
            raise ValueError(f"The property has the levels {levels}, but {dim!r} holds {labels}.")


def _of_parameters(parameters: Mapping[Any, Any], event: Dims, form: Callable[..., Any]) -> Form:
    arrays = {name: own for name, own in parameters.items() if isinstance(own, xr.DataArray)}
    fixed = {name: own for name, own in parameters.items() if name not in arrays}
    if not arrays or any(np.ndim(own) for own in fixed.values()):
        raise TypeError("Parameters must be DataArrays or numbers, and at least one a DataArray.")
    widest = max(arrays.values(), key=lambda own: own.ndim)
    spread = []
    for name, own in arrays.items():
        own = masked(own if name == "loc" else without_inherited_range(own))
        own = aligned(own, widest, f"parameter {name!r}")
        if extra := [dim for dim in own.dims if dim not in widest.dims]:
            raise ValueError(
                f"One parameter must have all the dimensions, but {extra[0]!r} is apart."
            )
        spread.append(xr.DataArray(own.variable.set_dims(widest.sizes), widest.coords))
    build = functools.partial(_with_keywords, functools.partial(form, **fixed), tuple(arrays))
    return Form(spread, event, build, arrays.get("loc"))


def _with_keywords(form: Callable[..., Any], names: tuple[str, ...], *arrays: np.ndarray) -> Any:
    return form(**dict(zip(names, arrays, strict=True)))


def _given(dim: Hashable | None) -> Dims:
    return () if dim is None else (dim,)
