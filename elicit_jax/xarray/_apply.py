"""Running a score over aligned labelled arrays, a block at a time if they are Dask's."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import xarray as xr

from ..execution import InvalidCaseError, evaluate
from ._align import described_by
from ._areas import stated_areas, with_areas_of
from ._chunks import by_block, chunked_alike
from ._forms import Dims, Form, with_one_vector_axis
from ._labels import shown


@dataclasses.dataclass(frozen=True)
class _Block:
    """The function of NumPy blocks. It is a class so that it pickles."""

    score: Callable[..., Any]
    build: Callable[..., Any]
    batch: Dims
    dims: tuple[Dims, ...]
    """Of the forecast's arrays, the outcome and the mask."""
    events: tuple[Dims, ...]
    vector_ndim: int

    def scores(self, arrays: list[np.ndarray], progress: bool = False) -> Any:
        *data, where = arrays
        *parameters, outcome = (with_one_vector_axis(a, self.vector_ndim) for a in data)
        forecast = self.build(*parameters)
        return evaluate(self.score, forecast, outcome, where=where, progress=progress)

    def __call__(self, *given: Any, progress: bool = False) -> list[np.ndarray]:
        """Takes the arrays, then the labels along each batch dimension."""
        arrays = [
            xr.Variable(dims, array).set_dims((*self.batch, *event)).values
            for array, dims, event in zip(given, self.dims, self.events, strict=False)
        ]
        try:
            return _parts(self.scores(arrays, progress))
        except InvalidCaseError as error:
            labels = given[len(self.dims) :]
            place = ", ".join(
                f"{dim}={shown(own[i])}"
                for dim, own, i in zip(self.batch, labels, error.index, strict=False)
                if dim in self.dims[-2 if error.in_outcome else 0]
            )
            raise ValueError(error.head + (place and f" at {place}") + error.tail) from None


def apply(
    score: Callable[..., Any], form: Form, outcome: xr.DataArray, where: xr.DataArray, vector: Dims
) -> xr.DataArray | xr.Dataset:
    forecast = form.arrays[0]
    batch = tuple(d for d in dict.fromkeys((*forecast.dims, *outcome.dims)) if d not in form.event)
    events = (*[form.event] * len(form.arrays), vector, ())
    inputs = [own.variable.to_base_variable() for own in (*form.arrays, outcome, where)]
    block = _Block(score, form.build, batch, tuple(own.dims for own in inputs), events, len(vector))

    # A call on no cases gives the result's types and axes, and any complaint about the call.
    nothing = [
        np.empty((0, *(own.sizes[dim] for dim in event)), own.dtype)
        for own, event in zip(inputs, events, strict=True)
    ]
    like = block.scores(nothing)
    event_sizes = {dim: forecast.sizes[dim] for dim in form.event}
    outputs = [(_extra_dims(part.shape[1:], event_sizes), part.dtype) for part in _parts(like)]

    inputs += [
        xr.Variable([d], (forecast if d in forecast.dims else outcome)[d].values) for d in batch
    ]
    if any(own.chunks is not None for own in inputs):
        arrays = by_block(block, chunked_alike(inputs, form.event), batch, outputs)
    else:
        arrays = block(*(own.values for own in inputs), progress=True)
    results = [
        _with_coordinates(xr.Variable((*batch, *sizes), array), forecast, outcome)
        for array, (sizes, _) in zip(arrays, outputs, strict=True)
    ]
    if not isinstance(like, tuple):
        return results[0]
    names = getattr(like, "_fields", map(str, range(len(like))))
    return xr.Dataset(dict(zip(names, results, strict=True)))


def _parts(result: Any) -> list[np.ndarray]:
    return list(result) if isinstance(result, tuple) else [result]


def _extra_dims(shape: tuple[int, ...], event: dict[Hashable, int]) -> dict[Hashable, int]:
    """A score for each level keeps the levels' dimension."""
    if shape == tuple(event.values()):
        return event
    return {f"component_{axis}": size for axis, size in enumerate(shape)}


def _with_coordinates(
    scores: xr.Variable, forecast: xr.DataArray, outcome: xr.DataArray
) -> xr.DataArray:
    result = xr.DataArray(scores, name=forecast.name)
    for source in (described_by(forecast, outcome), outcome):
        taken = {*result.coords, *forecast.coords} if source is outcome else set()
        unwanted = [
            name
            for name, own in source.coords.variables.items()
            if name in taken or not set(own.dims) <= set(scores.dims)
        ]
        result = result.assign_coords(source.drop_vars(unwanted).coords)
    source = outcome if stated_areas(forecast) is None else forecast
    return with_areas_of(result, source, [dim for dim in source.dims if dim not in result.dims])
