"""One-sided derivatives, as the limit of the slope along a ray.

A convex function's right derivative is continuous from the right. So autodiff a little way along
the ray sees the right side of a kink, and unlike a difference quotient it does not cancel.
"""

from typing import Any

import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array

from ..numerics import Batch, tangent_only
from ._tangent_plane import Vectors, height_and_slope, lifted


def directional_derivative(p: Vectors, direction: Vectors, entropy: Any) -> Batch:
    p, direction = jnp.broadcast_arrays(p, direction)
    step = stop_gradient(_short_step(p, direction))
    ray = jnp.stack([p, p + step, p + 4 * step, p + 16 * step])
    heights, slopes = height_and_slope(entropy, lifted(ray))
    slopes = jnp.where(direction == 0, 0, slopes[1:])
    limit, diverges = _limit(*stop_gradient(slopes))
    value = jnp.sum((limit + tangent_only(slopes[0])) * direction, axis=-1)
    value = jnp.where(diverges.any(-1), -jnp.inf, value)
    # A convex function is +inf outside its domain, where a formula may say NaN.
    leaves = jnp.isfinite(heights[0]) & ~jnp.isfinite(heights[1]) & jnp.isfinite(direction).all(-1)
    return jnp.where(leaves, jnp.inf, value)


def _short_step(p: Vectors, direction: Vectors) -> Vectors:
    """Long enough to survive rounding, and short beside each entry of `p` that is not 0."""
    eps = float(jnp.finfo(p.dtype).eps)

    def size(x: Vectors) -> Vectors:
        top = jnp.max(jnp.abs(x), axis=-1, keepdims=True)
        return jnp.where(top == 0, 1, top)

    most = jnp.where(p == 0, jnp.inf, eps**0.5 * jnp.abs(p))
    step = jnp.clip(eps**0.75 * size(p) * (direction / size(direction)), -most, most)
    return (p + step) - p  # so that its multiples are exact too


def _limit(near: Array, middle: Array, far: Array) -> tuple[Array, Array]:
    """Aitken's limit of `a + b t^α` from three geometric `t`, and whether `α <= 0` instead."""
    eps = float(jnp.finfo(near.dtype).eps)
    inner, outer = middle - near, far - middle
    ratio = inner / outer
    noise = 256 * eps * jnp.max(jnp.abs(near), axis=-1, keepdims=True)
    # A vast ratio is a kink that lies just beyond the first point.
    is_trend = (jnp.minimum(jnp.abs(inner), jnp.abs(outer)) > noise) & (ratio > 0) & (ratio < 1e3)
    diverges = is_trend & (ratio > 1 - 4 * eps**0.5)
    return near - jnp.where(is_trend & ~diverges, inner * ratio / (1 - ratio), 0), diverges
