"""Running a form on a few cases at a time, so that its temporaries stay small."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from ._row_kernel import Form


def block_by_block(form: Form, size: int, arrays: Sequence[Array]) -> Sequence[Array]:
    """`form(*arrays)`, on `size` of their rows at a time."""
    n, form = len(arrays[0]), jax.jit(form)  # to trace it once

    # JAX moves a slice that overhangs back inside, so the last block overlaps the one before it.
    # That needs neither padding nor a second program for the remainder.
    def step(index: Array, outputs: list[Array]) -> list[Array]:
        parts = form(*(lax.dynamic_slice_in_dim(a, index * size, size) for a in arrays))
        update = functools.partial(
            lax.dynamic_update_slice_in_dim, start_index=index * size, axis=0
        )
        return list(map(update, outputs, parts, strict=True))

    types = jax.eval_shape(form, *(a[:size] for a in arrays))
    outputs = [jnp.zeros((n, *t.shape[1:]), t.dtype) for t in types]
    return lax.fori_loop(0, -(-n // size), step, outputs)
