"""Primitives written in terms of the few that the compiler has code for.

Each takes its primitive's arguments and parameters. One that returns `None` needs no rewriting.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from ...numerics.special import polynomial
from ._code import UnsupportedError

_MOST_PRODUCT_WORK = 1 << 14  # multiplications; XLA's matrix products are faster beyond
_MOST_SCATTER_WORK = 1 << 12  # entries times updates, beyond a single pass


def _split(x: Array, *, sizes: Sequence[int], axis: int) -> list[Array]:
    ends = itertools.pairwise(itertools.accumulate(map(int, sizes), initial=0))
    return [lax.slice_in_dim(x, start, stop, axis=axis) for start, stop in ends]


def _stack(*arrays: Array, axis: int) -> Array:
    return lax.concatenate([lax.expand_dims(x, [axis]) for x in arrays], axis)


def _unstack(x: Array, *, axis: int) -> list[Array]:
    return [lax.index_in_dim(x, i, axis, keepdims=False) for i in range(x.shape[axis])]


def _tile(x: Array, *, reps: Sequence[int]) -> Array:
    spread = lax.expand_dims(x, range(0, 2 * x.ndim, 2))
    pairs = list(zip(reps, x.shape, strict=True))
    return jnp.broadcast_to(spread, sum(pairs, ())).reshape([a * b for a, b in pairs])


def _dot(
    a: Array, b: Array, *, dimension_numbers: Any, preferred_element_type: Any, **_: Any
) -> Array:
    """A product `[*batch, *rows of a, *columns of b, *contracted]`, which is never stored."""
    (summed_a, summed_b), (batch_a, batch_b) = dimension_numbers
    dtype = preferred_element_type or jnp.result_type(a, b)

    def arranged(x: Array, batch: Sequence[int], summed: Sequence[int]) -> Array:
        free = [i for i in range(x.ndim) if i not in (*batch, *summed)]
        return x.astype(dtype).transpose(*batch, *free, *summed)

    a, b = arranged(a, batch_a, summed_a), arranged(b, batch_b, summed_b)
    rows_end, columns = a.ndim - len(summed_a), b.ndim - len(batch_b) - len(summed_b)
    a = lax.expand_dims(a, range(rows_end, rows_end + columns))
    b = lax.expand_dims(b, range(len(batch_b), rows_end))
    if math.prod(jnp.broadcast_shapes(a.shape, b.shape)) > _MOST_PRODUCT_WORK:
        raise UnsupportedError("a large product")
    return jnp.sum(a * b, range(rows_end + columns, a.ndim), dtype)


def _place_of(
    extreme: Callable[..., Array], x: Array, *, axes: Sequence[int], index_dtype: Any
) -> Array:
    """The first NaN, or else the first of the extreme entries."""
    (axis,) = axes
    is_it = (x == extreme(x, axis, keepdims=True)) | (x != x)
    places = lax.broadcasted_iota(index_dtype, x.shape, axis)
    return jnp.where(is_it, places, x.shape[axis]).min(axis)


def _running(
    combine: Callable[..., Array], start: float, x: Array, *, axis: int, reverse: bool
) -> Array:
    if x.dtype.kind != "f" and math.isinf(start):
        start = jnp.iinfo(x.dtype).max if start > 0 else jnp.iinfo(x.dtype).min
    rows = jnp.moveaxis(x, axis, 0)
    first = jnp.full(rows.shape[1:], start, x.dtype)

    def add(total: Array, row: Array) -> tuple[Array, Array]:
        return (total := combine(total, row)), total

    _, totals = lax.scan(add, first, rows, reverse=reverse)
    return jnp.moveaxis(totals, 0, axis)


def _scatter(
    x: Array, indices: Array, updates: Array, *, adds: bool, dimension_numbers: Any, **params: Any
) -> Array:
    """Every entry looks at every update. The lanes then need not write to different places."""
    is_unique = params["unique_indices"] or math.prod(indices.shape[:-1]) == 1
    if (updates.size > 2 and x.size * updates.size > _MOST_SCATTER_WORK) or not (adds or is_unique):
        raise UnsupportedError("a scatter of many updates")
    own = dimension_numbers
    windows = iter(updates.shape[i] for i in own.update_window_dims)
    single = (*own.inserted_window_dims, *own.operand_batching_dims)
    places = lax.iota(np.int32, x.size).reshape(x.shape)
    targets = lax.gather(
        places,
        indices,
        lax.GatherDimensionNumbers(*own),
        [1 if i in single else next(windows) for i in range(x.ndim)],
        mode="clip" if params["mode"] == lax.GatherScatterMode.CLIP else "fill",
        fill_value=-1,
    )
    is_hit = places[..., None] == targets.ravel()
    total = jnp.where(is_hit, updates.ravel(), jnp.zeros((), x.dtype)).sum(-1, x.dtype)
    return x + total if adds else jnp.where(is_hit.any(-1), total, x)


def ordered_bits(x: Array) -> Array:
    """Between the bits of floats and integers in the same order. It is its own inverse."""
    return x ^ ((x >> (8 * x.dtype.itemsize - 1)) & jnp.iinfo(x.dtype).max)


def _sort(*arrays: Array, dimension: int, is_stable: bool, num_keys: int) -> Any:
    """The compiler sorts the last axis by signed integers, and does not keep ties in order."""
    keys, count, last = arrays[:num_keys], len(arrays), arrays[0].ndim - 1
    is_stable &= count > 1
    if dimension == last and not is_stable and all(key.dtype.kind == "i" for key in keys):
        return None
    if any(key.dtype.kind not in "if" for key in keys):
        raise UnsupportedError("a sort by unsigned keys")

    def as_integers(key: Array) -> Array:
        if key.dtype.kind == "i":
            return key
        key = jnp.where(key == 0, 0, key) if count > 1 else key  # -0 ties with 0
        return ordered_bits(jnp.where(key != key, np.nan, key).view(f"i{key.dtype.itemsize}"))

    def restored(bits: Array, like: Array) -> Array:
        return bits if like.dtype.kind == "i" else ordered_bits(bits).view(like.dtype)

    moved = [jnp.moveaxis(a, dimension, last) for a in arrays]
    places = [lax.broadcasted_iota(np.int32, moved[0].shape, last)] * is_stable
    operands = [*map(as_integers, moved[:num_keys]), *places, *moved[num_keys:]]
    ordered = lax.sort(operands, last, is_stable=False, num_keys=num_keys + is_stable)
    results = [
        *map(restored, ordered[:num_keys], keys, strict=True),
        *ordered[num_keys + is_stable :],
    ]
    return [jnp.moveaxis(a, last, dimension) for a in results]


REWRITES: dict[str, Callable[..., Any]] = {
    "split": _split,
    "stack": _stack,
    "unstack": _unstack,
    "tile": _tile,
    "polynomial": lambda x, *coefficients, **_: jnp.zeros_like(x) + polynomial(x, coefficients),
    "dot_general": _dot,
    "argmax": functools.partial(_place_of, jnp.max),
    "argmin": functools.partial(_place_of, jnp.min),
    "cumsum": functools.partial(_running, lax.add, 0),
    "cumprod": functools.partial(_running, lax.mul, 1),
    "cummax": functools.partial(_running, lax.max, -math.inf),
    "cummin": functools.partial(_running, lax.min, math.inf),
    "cumlogsumexp": functools.partial(_running, jnp.logaddexp, -math.inf),
    "scatter": functools.partial(_scatter, adds=False),
    "scatter-add": functools.partial(_scatter, adds=True),
    "sort": _sort,
}
"""By the primitive's name. The package's own primitives add theirs."""
