"""The divergences between two sets of points, as one matrix product."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from . import _tangent_plane


def pairwise_divergence(
    p: Float[Array, "*batch k"], _first_q: Array, q: Float[Array, "m k"], entropy: Any
) -> Float[Array, "*batch m"]:
    """`Ψ(q_j) - Ψ(p_i) - ∇Ψ(p_i)·(q_j - p_i)`, where `Ψ = D(centre, ·)`.

    Ψ is Φ less an affine function, so it has the same divergence, but it is small around the data.
    """
    batch, p, q = p.shape[:-1], p.reshape(-1, p.shape[-1]), jnp.asarray(q, p.dtype)
    points = stop_gradient(jnp.concatenate([p, q]))
    usable = jnp.isfinite(_tangent_plane.height(points, entropy))[:, None]
    # Near the median of a sample, which outliers do not move. A little of the mean keeps it off 0.
    mean, every = jnp.mean(points, axis=0, where=usable), -(-len(points) // 64)
    median = jnp.median(jnp.where(usable[::every], points[::every], mean), axis=0)
    centre = median + (mean - median) / 1024
    low = jnp.min(points, axis=0, where=usable, initial=jnp.inf)
    high = jnp.max(points, axis=0, where=usable, initial=-jnp.inf)
    # Not the centre: a huge slope near 0 must meet coordinates that are still near 0.
    origin = jnp.clip(0, low, high)

    slope = entropy._slope_change(centre, p)
    finite = jnp.where(jnp.isinf(slope) | (low == high), 0, slope)
    offset = jnp.sum(finite * (p - origin), axis=-1) - entropy._divergence(centre, p)
    # The offsets ride along as two more columns, so that the result is written only once.
    heights = entropy._divergence(centre, q)
    left = jnp.column_stack([-finite, offset, jnp.ones_like(offset)])
    right = jnp.column_stack([q - origin, jnp.ones_like(heights), heights])

    def result() -> Array:
        return jnp.matmul(left, right.T, precision="highest")

    def with_walls() -> Array:
        walls = jnp.concatenate([slope == -jnp.inf, slope == jnp.inf], axis=-1)
        away = jnp.concatenate([q > low, q < high], axis=-1)
        leaves_one = walls.astype(p.dtype) @ away.astype(p.dtype).T > 0
        return result() + jnp.where(leaves_one, jnp.inf, 0)

    # A slope is infinite only at an end of the domain, and any step from there costs infinitely.
    return jax.lax.cond(jnp.isinf(slope).any(), with_walls, result).reshape(*batch, len(q))
