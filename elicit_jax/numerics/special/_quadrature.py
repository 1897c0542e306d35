"""Double-exponential quadrature, whose nodes crowd each end of a panel at every scale.

**Reference:** Takahasi and Mori (1974), Publ. RIMS 9, 721-741.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array


class Rule(NamedTuple):
    position: Any
    weight: Any


def double_exponential_rule(dtype: Any, beyond: int = 0) -> Rule:
    """Positions are the logarithm of an odds or of a distance. `beyond` gives that many of the
    nodes that would follow the last, instead."""
    step, half = (1 / 6, 16) if dtype == jnp.float32 else (1 / 14, 48)
    t = step * (half + np.arange(1, beyond + 1) if beyond else np.arange(-half, half + 1))
    return Rule((np.pi * np.sinh(t)).astype(dtype), (step * np.pi * np.cosh(t)).astype(dtype))


def half_line_rule(dtype: Any) -> Rule:
    """Points and weights on `u > 0`, for a function that turns near 1 and falls as `1 / u²`."""
    step, half = (0.25, 14) if dtype == jnp.float32 else (0.1, 44)
    t = step * np.arange(-half, half + 1)
    points = np.exp(np.sinh(t))
    return Rule(points.astype(dtype), (step * np.cosh(t) * points).astype(dtype))


def panel_nodes(low: Array, high: Array, reach: Array, position: Array) -> tuple[Array, Array]:
    """The point of each panel at a rule's position, and its derivative in the position.

    A half-line is entered from its finite end, in units of `reach`.
    """
    share = 1 / (1 + jnp.exp(jnp.abs(position)))
    inset, distance = (high - low) * share, reach * jnp.exp(position)
    is_open_below, is_open_above = jnp.isinf(low), jnp.isinf(high)
    point = jnp.where(position < 0, low + inset, high - inset)
    point = jnp.where(
        is_open_below, high - distance, jnp.where(is_open_above, low + distance, point)
    )
    slope = jnp.where(is_open_below | is_open_above, distance, inset * (1 - share))
    is_lost = jnp.isinf(point) | (low == jnp.inf)  # whose point is NaN once the distance overflows
    return jnp.where(is_lost, 0, point), jnp.where(is_lost, 0, slope)
