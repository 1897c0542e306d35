"""Dask's part: chunks that hold whole forecasts, and a graph that hands them over uncopied."""

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import dask.config
import numpy as np
import xarray as xr
from dask.array.blockwise import blockwise
from dask.utils import parse_bytes

from ._forms import Dims


def chunked_alike(inputs: list[xr.Variable], event: Dims) -> list[xr.Variable]:
    """Whole along the event's dimensions, and otherwise like the first that is chunked."""
    chunks: dict[Hashable, Any] = dict.fromkeys(event, -1)
    for own in inputs:
        if own.chunks is not None:
            chunks = {**_with_whole_events(own, event).chunksizes, **chunks}
    return [own.chunk({dim: chunks.get(dim, -1) for dim in own.dims}) for own in inputs]


def by_block(
    function: Callable[..., Sequence[np.ndarray]],
    inputs: list[xr.Variable],
    batch: Dims,
    outputs: list[tuple[dict[Hashable, int], np.dtype]],
) -> list[Any]:
    """The function's results, lazily: each has the batch's axes, then its own sizes and type.

    `apply_gufunc` would copy every block that has an axis beyond the batch's, which takes half as
    long as scoring it.
    """
    arguments = [item for own in inputs for item in (own.data, own.dims)]
    nothing = np.empty((0,) * len(batch), object)
    results = blockwise(_Unnested(function), batch, *arguments, meta=nothing, token="score")
    return [
        blockwise(
            operator.getitem,
            (*batch, *sizes),
            *(results, batch, i, None),
            new_axes=sizes,
            meta=np.empty((0,) * (len(batch) + len(sizes)), dtype),
        )
        for i, (sizes, dtype) in enumerate(outputs)
    ]


class _Unnested:
    """Dask wraps a block in one list for each axis that the result lacks."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *blocks: Any) -> Any:
        return self._function(*map(_only_block, blocks))


def _only_block(nested: Any) -> Any:
    return _only_block(nested[0]) if isinstance(nested, list | tuple) else nested


def _with_whole_events(variable: xr.Variable, event: Dims) -> xr.Variable:
    split = {dim: -1 for dim in event if len(variable.chunksizes.get(dim, ())) > 1}
    joined = variable.chunk(split)
    size = math.prod(map(max, joined.chunksizes.values())) * variable.dtype.itemsize
    if not split or size <= parse_bytes(dask.config.get("array.chunk-size")):
        return joined
    return variable.chunk({dim: -1 if dim in event else "auto" for dim in variable.dims})
