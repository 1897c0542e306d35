"""Cutting a law's support into pieces on which it is smooth and changes at one scale."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..numerics import Batch
from ..numerics.special import clamp

if TYPE_CHECKING:
    from ._family import Family

Points = Float[Array, "count *batch"]


def fixed_quantiles(family: "Family", *tails: float) -> Points:
    """Quantiles without derivatives. A negative entry is the size of an upper tail."""
    family = jax.lax.stop_gradient(family)
    ones = family._zeros() + 1
    below = jnp.stack([ones * (t if t > 0 else 1 + t) for t in tails])
    above = jnp.stack([ones * (1 - t if t > 0 else -t) for t in tails])
    return family._quantile(below, above)


def bulk_of(family: "Family") -> Points:
    """The first and the last atom that matter in a sum."""
    negligible = float(jnp.finfo(family._zeros().dtype).eps) / 4096
    first, last = fixed_quantiles(family, negligible, -negligible)
    return jnp.stack([first, jax.lax.stop_gradient(family._next_atom(last))])  # for its gradient


def guides(family: "Family") -> Points:
    """The median, two far quantiles, and further points that show the law's scales."""
    return jnp.concatenate([fixed_quantiles(family, 0.5, 1e-3, -1e-3), *family._further_guides()])


def corners(family: "Family") -> Points:
    """The ends of the support, and the kinks. They move with the parameters."""
    ends = jnp.stack([family._zeros() + end for end in family._support()])
    return jnp.concatenate([ends, *(clamp(points, *ends) for points in family._kinks())])


def landmarks(family: "Family") -> Points:
    """The guides, in their order, and then the corners."""
    moving = corners(family)
    fixed = jax.lax.stop_gradient(clamp(guides(family), moving[0], moving[1]))
    # A guide on a corner must move with it, or the empty panel between them would undo its move.
    is_on = fixed[:, None] == moving
    first = jnp.take_along_axis(moving, is_on.argmax(1), axis=0)
    return jnp.concatenate([jnp.where(is_on.any(1), first, fixed), moving])


def centred(family: "Family") -> tuple["Family", Batch, Points]:
    """The law of `X - origin`, that origin and its landmarks.

    Nodes near a large offset would be rounded to a coarse grid.
    """
    points = landmarks(family)
    median, low, high = jax.lax.stop_gradient(points[:3])
    origin = jnp.where(jnp.abs(median) > 4 * (high - low), median, 0)
    moved = family._moved(origin)
    if moved is None:
        return family, jnp.zeros_like(origin), points
    return moved, origin, points - origin


def reach_of(points: Points) -> Batch:
    """The unit in which the nodes of a half-line are laid out."""
    finite = jax.lax.stop_gradient(jnp.where(jnp.isinf(points), points[0], points))
    return (finite.max(0) - finite.min(0)) / 4


def with_cut(edges: Points, cut: Batch) -> tuple[Points, Array]:
    """Sorted edges with one more, and which of the panels between them lie above it."""
    place = (edges < cut).sum(0)
    index = jnp.expand_dims(jnp.arange(len(edges) + 1), range(1, edges.ndim))
    kept, moved_up = (jnp.concatenate(p) for p in ([edges, edges[-1:]], [edges[:1], edges]))
    merged = jnp.where(index < place, kept, jnp.where(index == place, cut, moved_up))
    return merged, index[:-1] >= place
