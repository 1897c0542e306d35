"""Taking in users' arrays: their types, and the rule for batch shapes."""

import functools
import sys
from collections import deque
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..numerics import Shape, private_copy
from ._labels import axes_of

Data = Any
"""A JAX array, a NumPy array or a Python scalar. Constructors and scores also take array-likes."""


def as_data(value: Any, name: str) -> Data:
    """Make an array of an array-like, with NaN for masked entries and pandas' NA.

    Host data stays on the host, and Python scalars stay weak.
    """
    if type(value) in (float, int, bool, np.ndarray) or isinstance(value, jax.Array):
        data = value
    elif isinstance(value, list | tuple | deque):
        data = _from_list(list(value), name)
    else:
        data = _from_array_like(value)
    if not hasattr(data, "dtype"):
        return data
    if data.dtype.kind not in "fiub" and not jnp.issubdtype(data.dtype, jnp.floating):
        raise TypeError(
            f"`{name}` must hold real numbers, got {type(value).__name__} of dtype {data.dtype}."
        )
    if not data.dtype.isnative or data.dtype.itemsize > 8:
        data = data.astype(f"{data.dtype.kind}{min(data.dtype.itemsize, 8)}")
    return data


def _from_list(items: list, name: str) -> Data:
    one_of_each_type = {type(leaf): leaf for leaf in jax.tree.leaves(items)}.values()
    on_device = any(isinstance(leaf, jax.Array) for leaf in one_of_each_type)
    if not all(map(_is_bare, one_of_each_type)):
        axes_of(items, name)  # which refuses items whose labels disagree
        items = jax.tree.map(lambda leaf: leaf if _is_bare(leaf) else _from_array_like(leaf), items)
    return jnp.asarray(items) if on_device else np.asarray(items)


def _is_bare(leaf: Any) -> bool:
    return type(leaf) is np.ndarray or isinstance(leaf, float | int | np.generic | jax.Array)


def _from_array_like(value: Any) -> np.ndarray:
    pandas = sys.modules.get("pandas")
    if value is np.ma.masked or (pandas and value is pandas.NA):
        return np.array(np.nan, np.float32)  # which does not widen the numbers beside it
    if (xarray := sys.modules.get("xarray")) and isinstance(value, xarray.DataArray):
        from .marked_missing import values_of  # it imports xarray, which is optional

        return values_of(value)
    data = np.asanyarray(value)  # a NetCDF variable, for one, gives a masked array
    if pandas and data.dtype == object and isinstance(value, pandas.Series | pandas.DataFrame):
        types = [value.dtype] if data.ndim == 1 else value.dtypes
        if all(own.kind in "fiub" for own in types):
            return value.to_numpy(float, na_value=np.nan)
    if data.dtype.kind in "fiub" and np.ma.is_masked(data):
        return np.where(np.ma.getmask(data), np.nan, np.asarray(data))
    return np.asarray(data)


def shape_of(data: Data) -> Shape:
    return getattr(data, "shape", ())


def for_jax(data: Data) -> Data:
    """Prepare host data to meet JAX data: without x64, JAX would wrap large integers around."""
    is_wide = isinstance(data, np.ndarray) and data.dtype.kind in "iu" and data.itemsize == 8
    if type(data) is int:
        return float(data)
    if is_wide and not jax.config.jax_enable_x64:  # pyright: ignore[reportAttributeAccessIssue]
        return data.astype(np.float32)
    return private_copy(data)


def common_batch_shape(shapes: Mapping[str, Shape]) -> Shape:
    """The broadcast of the shapes, which must itself be one of them."""
    longest = max(shapes.values(), key=len)
    if all(shape in (longest, ()) for shape in shapes.values()):
        return longest
    given = " and ".join(f"`{name}` {shape}" for name, shape in shapes.items())
    try:
        common = jnp.broadcast_shapes(*shapes.values())
    except ValueError:
        raise ValueError(f"The batch shapes of {given} do not broadcast.") from None
    if common not in shapes.values():
        raise ValueError(
            f"The batch shapes of {given} would broadcast to {common}, which is none of them. "
            f"Drop the stray axis, or broadcast one argument to {common} if that is meant."
        )
    return common


def share_batch(parameters: Mapping[str, Data], event_ndim: int = 0) -> list[Data]:
    """Broadcast a forecast's parameters to one shape, so that `vmap` can map over all of them."""
    values = list(parameters.values())
    shapes = [shape_of(value) for value in values]
    if len(set(shapes)) == 1:
        return values
    batches = {name: s[: len(s) - event_ndim] for name, s in zip(parameters, shapes, strict=True)}
    full = values[list(batches.values()).index(common_batch_shape(batches))]
    if any(isinstance(value, jax.Array) for value in values):
        return [spread_like(value, full) for value in values]
    floats = [v.dtype for v in values if hasattr(v, "dtype") and v.dtype.kind not in "iub"]
    precision = functools.reduce(jnp.promote_types, floats, np.float32) if floats else np.float64
    typed = (np.asarray(v, precision) if type(v) is float else v for v in values)
    return [np.broadcast_to(value, full.shape) for value in typed]


def spread_like(value: Data, like: Data) -> Data:
    """`value` broadcast against `like`. Host data stays on the host, unless `like` is not."""
    shape: Any = jnp.broadcast_shapes(shape_of(value), like.shape)
    if shape == shape_of(value):
        return value
    if isinstance(value, jax.Array) or isinstance(like, jax.Array):
        return _spread(for_jax(value), like)
    return np.broadcast_to(value, shape)


@functools.partial(jax.jit, keep_unused=True)
def _spread(value: Data, like: Data) -> Data:
    # Unlike `broadcast_to`, this also takes on the sharding of `like`.
    return value + jnp.zeros_like(like, bool)
