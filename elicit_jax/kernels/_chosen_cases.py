"""Slow formulas on only the cases that need them, a block at a time. For use in `casewise`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool


def on_chosen_cases(
    function: Callable[..., Any],
    chosen: Bool[Array, "*batch"],
    block: int,
    trees: tuple[Any, ...],
    otherwise: Any = None,
) -> Any:
    """`function(*trees)` where `chosen`, and elsewhere `otherwise` or 0."""
    n, batch = chosen.size, chosen.shape
    block = max(1, min(block, n))
    flat, start = jax.tree.map(
        lambda leaf: leaf.reshape(n, *leaf.shape[len(batch) :]), (trees, otherwise)
    )
    if start is None:
        function = jax.jit(function)  # to trace it once
        like = jax.tree.map(lambda a: jax.ShapeDtypeStruct((block, *a.shape[1:]), a.dtype), flat)
        shapes = function.eval_shape(*like)
        start = jax.tree.map(lambda out: jnp.zeros((n, *out.shape[1:]), out.dtype), shapes)

    def fill() -> Any:
        if n == 1:
            return function(*flat)
        # A case of the batch pads the last block, so that the padding takes no longer than it.
        size = n + -n % block
        (cases,) = jnp.nonzero(chosen.ravel(), size=size, fill_value=jnp.argmax(chosen))

        def step(i: Array, results: Any) -> Any:
            rows = jax.lax.dynamic_slice_in_dim(cases, i * block, block)
            found = function(*jax.tree.map(lambda leaf: leaf[rows], flat))
            return jax.tree.map(lambda every, own: every.at[rows].set(own), results, found)

        return jax.lax.fori_loop(0, -(-chosen.sum() // block), step, start)

    results = jax.lax.cond(chosen.any(), fill, lambda: start) if n else start
    return jax.tree.map(lambda out: out.reshape(batch + out.shape[1:]), results)
