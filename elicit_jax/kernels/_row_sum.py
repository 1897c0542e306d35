"""Sums, running sums and maxima over a short last axis, which XLA's CPU forms do slowly."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..numerics import einsum
from ._plain import PerRow, Rows
from ._row_kernel import Form, RowKernel, Target, split_for_threads
from ._unrolled import columns

Term = Callable[..., Array]
Constants = tuple[Sequence[float], ...]

_LONGEST_UNROLLED_ROW = 32


def _plain(rows: Rows, *per_row: PerRow, term: Term, constants: Constants) -> list[PerRow]:
    per_column = (jnp.zeros_like(rows) + np.asarray(c, rows.dtype) for c in constants)
    return [term(rows, *(a[..., None] for a in per_row), *per_column).sum(-1)]


def _unrolled(rows: Rows, *per_row: PerRow, term: Term, constants: Constants) -> list[PerRow]:
    beside = [a[..., None] for a in per_row]
    terms = (
        term(column, *beside, *np.asarray(own, rows.dtype))
        for column, *own in zip(columns(rows), *constants, strict=True)
    )
    return [functools.reduce(jnp.add, terms)[..., 0]]


def _form(unrolled: Form, plain: Form, target: Target) -> Form | None:
    if target.width > _LONGEST_UNROLLED_ROW:
        return None
    on_one_cpu = target.platform == "cpu" and target.local
    return split_for_threads(unrolled, plain) if on_one_cpu else unrolled


@functools.cache
def _kernel(count: int) -> RowKernel:
    ndims, form = (1, *[0] * count), functools.partial(_form, _unrolled, _plain)
    return RowKernel("row_sum", event_ndims=ndims, outputs_like=(1,), plain=_plain, tuned=form)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _row_sum(term: Term, constants: Constants, rows: Rows, *per_row: PerRow) -> PerRow:
    return _kernel(len(per_row))(rows, *per_row, term=term, constants=constants)[0]


@_row_sum.defjvp
def _row_sum_jvp(term: Term, constants: Constants, primals: Any, tangents: Any) -> Any:
    # A gradient is as wide as the rows, so the form that works across a row suits it.
    plain = functools.partial(_plain, term=term, constants=constants)
    return _row_sum(term, constants, *primals), jax.jvp(plain, primals, tangents)[1][0]


def row_sum(
    term: Term, rows: Rows, per_row: PerRow | tuple[PerRow, ...], *constants: Sequence[float]
) -> PerRow:
    """`sum_j term(rows[..., j], *per_row, *(c[j] for c in constants))`.

    `term` is elementwise and closes over no arrays. The constants are tuples or ranges.
    """
    per_row = per_row if isinstance(per_row, tuple) else (per_row,)
    if rows.shape[-1] > _LONGEST_UNROLLED_ROW and per_row[0].size > rows[..., 0].size:
        return _column_by_column(term, constants, rows, *per_row)
    return _row_sum(term, constants, rows, *per_row)


def _column_by_column(term: Term, constants: Constants, rows: Rows, *per_row: PerRow) -> PerRow:
    """For rows that many cases share, so that no copy is made for each, in the gradient either."""

    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def add(total: PerRow, own: tuple[Array, ...]) -> tuple[PerRow, None]:
        return total + term(own[0], *per_row, *own[1:]), None

    each = (jnp.moveaxis(rows, -1, 0), *(np.asarray(c, rows.dtype) for c in constants))
    return jax.lax.scan(add, jnp.zeros_like(per_row[0]) + jnp.zeros_like(rows[..., 0]), each)[0]


def running_sum(rows: Rows, reverse: bool = False) -> Rows:
    """`cumsum` along finite rows. In a short one, a NaN reaches every entry."""
    k = rows.shape[-1]
    if k > _LONGEST_UNROLLED_ROW:
        return jax.lax.cumsum(rows, rows.ndim - 1, reverse)
    triangle = np.tri(k, dtype=rows.dtype)
    return einsum("...i,ij->...j", rows, triangle if reverse else triangle.T)


def _plain_max(rows: Rows, _like: PerRow) -> list[PerRow]:
    return [rows.max(-1)]


def _unrolled_max(rows: Rows, _like: PerRow) -> list[PerRow]:
    # A comparison is one instruction, where `maximum` also tests for NaN.
    return [functools.reduce(lambda a, b: jax.lax.select(a > b, a, b), columns(rows))[..., 0]]


_max_kernel = RowKernel(
    "row_max",
    event_ndims=(1, 0),
    outputs_like=(1,),
    plain=_plain_max,
    tuned=functools.partial(_form, _unrolled_max, _plain_max),
)


def row_max(rows: Rows) -> PerRow:
    """The largest entry of each row, without a derivative. NaN may or may not reach it."""
    return _max_kernel(jax.lax.stop_gradient(rows), jnp.zeros((), rows.dtype))[0]
