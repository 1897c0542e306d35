"""An entropy as a function of one event's probability, and the matrix of possible worlds."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ...forecasts import Data, as_data, axes_of, common_axes, shape_of
from .._one_sided import directional_derivative
from .._tangent_plane import height_and_slope, least_inner, lifted

Events = Float[Array, " m"]
Pairs = Float[Array, "m 2"]
"""`(1 - f, f)` for each event. Both are kept, so that both ends of [0, 1] have all their digits."""

_TOWARDS_TRUE = (-1.0, 1.0)


def checked_inputs(probs: Data, worlds: Data) -> tuple[Data, Data]:
    common_axes([axes_of(probs, "probs"), axes_of(worlds, "worlds")[-1:]])
    probs = as_data(probs, "probs")
    worlds = as_data(worlds, "worlds")
    shape = shape_of(worlds)
    if len(shape) != 2 or 0 in shape or shape[1:] != shape_of(probs)[-1:]:
        raise ValueError(
            "`worlds` must have shape [worlds, events] and `probs` [..., events], "
            f"got {shape} and {shape_of(probs)}."
        )
    if not isinstance(worlds, jax.Array) and (bad := (worlds != 0) & (worlds != 1)).any():
        index = tuple(map(int, np.argwhere(bad)[0]))
        raise ValueError(f"`worlds` must hold only 0 and 1, got {worlds[index]} at index {index}.")
    return probs, worlds


def as_pairs(probs: Events) -> Pairs:
    return jnp.stack([1 - probs, probs], axis=-1)


def gradient(entropy: Any, pairs: Pairs) -> Pairs:
    """`∇Φ`, finite at 0 and 1."""
    return height_and_slope(entropy, _off_the_ends(pairs))[1]


def slope(entropy: Any, pairs: Pairs) -> Events:
    """`φ'(f)` for `φ(f) = Φ(1 - f, f)`."""
    return jnp.diff(gradient(entropy, pairs))[..., 0]


def losses(entropy: Any, pairs: Pairs) -> Pairs:
    """The loss if the event fails, and if it happens."""
    height, slopes = height_and_slope(entropy, _off_the_ends(pairs))
    rise = jnp.diff(slopes) * pairs[..., ::-1] * jnp.array(_TOWARDS_TRUE, pairs.dtype)
    return -height[..., None] - rise


def floored(pairs: Pairs) -> Pairs:
    """Far enough from 0 for second derivatives."""
    least = least_inner(pairs.dtype)
    return jnp.where(pairs < least, least, pairs)


def curvature_and_noise(entropy: Any, pairs: Pairs) -> tuple[Events, Events]:
    """`φ''`, and the size of the terms whose rounding errors reach `φ'`."""
    along = jnp.broadcast_to(jnp.array(_TOWARDS_TRUE, pairs.dtype), pairs.shape)
    first, second = jax.jvp(lambda x: gradient(entropy, x), (pairs,), (along,))
    return jnp.diff(second)[..., 0], jnp.sum(jnp.abs(first) + jnp.abs(second) * pairs, axis=-1)


def steep_ends(entropy: Any, dtype: Any) -> Bool[Array, " 2"]:
    """Whether it costs infinitely to rule out that the event fails, and that it happens."""
    ends = jnp.array([[0, 1], [1, 0]], dtype)
    return directional_derivative(_off_the_ends(ends) * ends, 1 - 2 * ends, entropy) == -jnp.inf


def sharp_ends(entropy: Any, dtype: Any) -> Bool[Array, " 2"]:
    """Whether the loss tells 0 from the floor, for the same two cases."""
    ends = jnp.array([[0, 1], [1, 0]], dtype)
    slopes = slope(entropy, jnp.stack([ends, floored(ends)]))
    return jnp.abs(slopes[0] - slopes[1]) > 16 * jnp.finfo(dtype).eps * jnp.abs(slopes[1])


def looks_convex(entropy: Any, dtype: Any) -> Bool[Array, ""]:
    slopes = gradient(entropy, as_pairs(jnp.linspace(0.01, 0.99, 99, dtype=dtype)))
    rises = jnp.diff(jnp.diff(slopes)[:, 0])
    noise = 64 * jnp.finfo(dtype).eps * jnp.abs(slopes).max()
    return (rises >= -noise).all() & (rises.sum() > noise)


def looks_flat(entropy: Any, dtype: Any) -> Bool[Array, ""]:
    """Whether rounding hides a change in a probability from the slope, somewhere."""
    probs = jax.nn.sigmoid(jnp.linspace(-9, 9, 37, dtype=dtype))
    curvature, noise = curvature_and_noise(entropy, as_pairs(probs))
    return (100 * curvature < noise).any()


def _off_the_ends(pairs: Pairs) -> Pairs:
    return lifted(pairs) * (1 - jnp.finfo(pairs.dtype).epsneg)
