"""Inverting a monotone function to the last bit, over any range."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array


def first_where(holds: Callable[[Array], Array], lower: Array, upper: Array) -> Array:
    """The least number from `lower` to `upper` at which `holds`, which then stays true, or `upper`.

    It halves the count of floats in between, so the ends may be infinite. It has no derivative.
    """
    lower, upper = jnp.broadcast_arrays(*jax.lax.stop_gradient((lower, upper)))
    floats = jnp.finfo(lower.dtype)
    integers = jnp.iinfo(f"int{floats.bits}")

    def reorder(bits: Array) -> Array:
        """Swaps the order of the negative floats' bits with that of their values."""
        return jnp.where(bits < 0, bits ^ integers.max, bits)

    def value(rank: Array) -> Array:
        x = reorder(rank).view(floats.dtype)
        return jnp.where(jnp.abs(x) < floats.tiny, 0, x)

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = ends
        middle = (low & high) + ((low ^ high) >> 1)
        is_enough = holds(value(middle))
        raised = jnp.minimum(middle + 1, high)
        return jnp.where(is_enough, low, raised), jnp.where(is_enough, middle, high)

    ranks = tuple(reorder(end.view(integers.dtype)) for end in (lower, upper))
    return value(jax.lax.fori_loop(0, floats.bits, halve, ranks)[1])
