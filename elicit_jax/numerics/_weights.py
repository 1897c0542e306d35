"""Sums over weights that add up to 1, where one of them may be nearly all of it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def normalised(weights: Float[Array, "*batch m"]) -> Float[Array, "*batch m"]:
    # Scaled first, because the derivative of a quotient squares the total. XLA multiplies by the
    # unit's reciprocal, which must not underflow.
    unit = jnp.minimum(weights.max(-1, keepdims=True), 1 / jnp.finfo(weights.dtype).tiny)
    weights = weights / jax.lax.stop_gradient(unit)
    return weights / weights.sum(-1, keepdims=True)


def is_heaviest(weights: Float[Array, "*batch m"]) -> Bool[Array, "*batch m"]:
    """True for one entry of each row."""
    return jnp.arange(weights.shape[-1]) == jnp.argmax(weights, axis=-1, keepdims=True)


def one_minus_squares(weights: Float[Array, "*batch m"]) -> Float[Array, "*batch"]:
    """`1 - Σ w²`, without cancellation."""
    rest = jnp.where(is_heaviest(weights), 0, weights)
    total = rest.sum(-1)
    return total * (2 - total) - jnp.sum(rest**2, axis=-1)
