"""Running a score over aligned labelled arrays, a block at a time if they are Dask's."""

import dataclasses
import math
from collections.abc import Callable, Hashable
from typing import Any

import dask.config
import numpy as np
import xarray as xr
from dask.utils import parse_bytes

from ..batch import evaluate
from ..contract import InvalidCaseError
from ._forms import Dims, Form, with_one_vector_axis
from ._labels import shown


@dataclasses.dataclass(frozen=True)
class _Block:
    """The function of NumPy blocks. It is a class so that it pickles."""

    score: Callable[..., Any]
    build: Callable[..., Any]
    batch: Dims
    own_dims: tuple[Dims, Dims]
    """The forecast's and the outcome's."""
    event_ndims: tuple[int, ...]
    """For the forecast's arrays, the outcome and the mask."""
    vector_ndim: int

    def scores(self, arrays: list[np.ndarray], where: Any, progress: bool = False) -> Any:
        *parameters, outcome = (with_one_vector_axis(a, self.vector_ndim) for a in arrays)
        forecast = self.build(*parameters)
        return evaluate(self.score, forecast, outcome, where=where, progress=progress)

    def __call__(self, *given: np.ndarray, progress: bool) -> Any:
        """Takes the arrays, then the labels along each batch dimension."""
        ndim, labels = len(self.batch), given[len(self.event_ndims) :]
        *arrays, where = (
            np.expand_dims(array, tuple(range(ndim + event - np.ndim(array))))
            for array, event in zip(given, self.event_ndims, strict=False)
        )
        try:
            result = self.scores(arrays, where, progress)
        except InvalidCaseError as error:
            place = ", ".join(
                f"{dim}={shown(own.ravel()[i])}"
                for dim, own, i in zip(self.batch, labels, error.index, strict=False)
                if dim in self.own_dims[error.in_outcome]
            )
            raise ValueError(error.head + (place and f" at {place}") + error.tail) from None
        return tuple(result) if isinstance(result, tuple) else result


def apply(
    score: Callable[..., Any], form: Form, outcome: xr.DataArray, where: xr.DataArray, vector: Dims
) -> xr.DataArray | xr.Dataset:
    forecast = form.arrays[0]
    batch = tuple(d for d in dict.fromkeys((*forecast.dims, *outcome.dims)) if d not in form.event)
    events = [*[form.event] * len(form.arrays), vector, ()]
    inputs = [own.variable.to_base_variable() for own in (*form.arrays, outcome, where)]
    own_dims, event_ndims = (forecast.dims, outcome.dims), tuple(map(len, events))
    block = _Block(score, form.build, batch, own_dims, event_ndims, len(vector))

    # A call on no cases gives the result's types and axes, and any complaint about the call.
    nothing = [
        np.empty((0, *(own.sizes[dim] for dim in event)), own.dtype)
        for own, event in zip(inputs, events, strict=True)
    ]
    like = block.scores(nothing[:-1], nothing[-1])
    parts = list(like) if isinstance(like, tuple) else [like]
    event_sizes = {dim: forecast.sizes[dim] for dim in form.event}
    extra = [_extra_dims(part.shape[1:], event_sizes) for part in parts]

    labels = [
        xr.Variable([d], (forecast if d in forecast.dims else outcome)[d].values) for d in batch
    ]
    inputs += labels
    if is_lazy := any(own.chunks is not None for own in inputs):
        inputs = _chunked_alike(inputs, form.event)
    results = xr.apply_ufunc(
        block,
        *inputs,
        kwargs={"progress": not is_lazy},
        input_core_dims=[*events, *[()] * len(batch)],
        output_core_dims=[list(own) for own in extra],
        output_dtypes=[part.dtype for part in parts],
        dask="parallelized",
        dask_gufunc_kwargs={"output_sizes": {d: n for own in extra for d, n in own.items()}},
        keep_attrs=False,
    )
    if not isinstance(like, tuple):
        return _with_coordinates(results, forecast, outcome)
    names = getattr(like, "_fields", map(str, range(len(like))))
    pairs = zip(names, results, strict=True)
    return xr.Dataset({name: _with_coordinates(own, forecast, outcome) for name, own in pairs})


def _extra_dims(shape: tuple[int, ...], event: dict[Hashable, int]) -> dict[Hashable, int]:
    """A score for each level keeps the levels' dimension."""
    if shape == tuple(event.values()):
        return event
    return {f"component_{axis}": size for axis, size in enumerate(shape)}


def _chunked_alike(inputs: list[xr.Variable], event: Dims) -> list[xr.Variable]:
    """Whole along the event's dimensions, and otherwise like the first that is chunked."""
    chunks: dict[Hashable, Any] = dict.fromkeys(event, -1)
    for own in inputs:
        if own.chunks is not None:
            chunks = {**_with_whole_events(own, event).chunksizes, **chunks}
    return [own.chunk({dim: chunks.get(dim, -1) for dim in own.dims}) for own in inputs]


def _with_whole_events(variable: xr.Variable, event: Dims) -> xr.Variable:
    split = {dim: -1 for dim in event if len(variable.chunksizes.get(dim, ())) > 1}
    joined = variable.chunk(split)
    size = math.prod(map(max, joined.chunksizes.values())) * variable.dtype.itemsize
    if not split or size <= parse_bytes(dask.config.get("array.chunk-size")):
        return joined
    return variable.chunk({dim: -1 if dim in event else "auto" for dim in variable.dims})


def _with_coordinates(
    scores: xr.Variable, forecast: xr.DataArray, outcome: xr.DataArray
) -> xr.DataArray:
    result = xr.DataArray(scores, name=forecast.name)
    for source in (forecast, outcome):
        taken = {*result.coords, *forecast.coords} if source is outcome else set()
        unwanted = [
            name
            for name, own in source.coords.variables.items()
            if name in taken or not set(own.dims) <= set(scores.dims)
        ]
        result = result.assign_coords(source.drop_vars(unwanted).coords)
    return result
