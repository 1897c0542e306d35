"""Differentiable work on a few cases at a time, so that its temporaries stay small."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from ._placement import is_likely_for_cpu


def map_in_blocks(function: Callable[..., Any], block: int, *trees: tuple[Any, int]) -> Any:
    """`function(*trees)`, for trees that each come with their number of batch axes.

    A batch that may be sharded stays whole, because cutting it would move data between devices.
    """
    leaves = [(leaf, ndim) for tree, ndim in trees for leaf in jax.tree.leaves(tree)]
    batch = jnp.broadcast_shapes(*(leaf.shape[:ndim] for leaf, ndim in leaves))
    n = math.prod(batch)
    if not is_likely_for_cpu():
        block <<= 6
    if n <= 4 * block or math.gcd(n, jax.device_count()) > 1:
        return function(*(tree for tree, _ in trees))

    def cut(leaf: Any, ndim: int) -> Any:
        event = leaf.shape[ndim:]
        flat = jnp.broadcast_to(leaf, batch + event).reshape(n, *event)
        return jnp.concatenate([flat, flat[: -n % block]]).reshape(-1, block, *event)

    blocks = [jax.tree.map(lambda leaf, ndim=ndim: cut(leaf, ndim), tree) for tree, ndim in trees]
    recomputed = jax.checkpoint(lambda own: function(*own))  # pyright: ignore[reportPrivateImportUsage]
    return jax.tree.map(
        lambda out: out.reshape(-1, *out.shape[2:])[:n].reshape(batch + out.shape[2:]),
        jax.lax.map(recomputed, blocks),
    )
