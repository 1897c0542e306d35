"""Sums over the last axis of rows that many cases may share."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ._plain import PerRow, Rows

_LONGEST_COPIED_ROW = 32


def row_sum(
    term: Callable[..., Array],
    rows: Rows,
    per_row: PerRow | tuple[PerRow, ...],
    *constants: Sequence[float],
) -> PerRow:
    """`sum_j term(rows[..., j], *per_row, *(c[j] for c in constants))`, for an elementwise term."""
    per_row = per_row if isinstance(per_row, tuple) else (per_row,)
    per_column = [np.asarray(c, rows.dtype) for c in constants]
    if rows.shape[-1] <= _LONGEST_COPIED_ROW or per_row[0].size <= rows[..., 0].size:
        spread = (jnp.zeros_like(rows) + c for c in per_column)  # so with the rows' sharding
        return term(rows, *(a[..., None] for a in per_row), *spread).sum(-1)

    # Column by column, so that no copy is made for each case, in the gradient either.
    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def add(total: PerRow, own: tuple[Array, ...]) -> tuple[PerRow, None]:
        return total + term(own[0], *per_row, *own[1:]), None

    zeros = jnp.zeros_like(per_row[0]) + jnp.zeros_like(rows[..., 0])
    return jax.lax.scan(add, zeros, (jnp.moveaxis(rows, -1, 0), *per_column))[0]
