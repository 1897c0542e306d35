"""Distances between long vectors from one matrix product, for the cases where that is accurate."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from ..numerics import einsum
from ._plain_pairs import score_from_sums
from ._ring import distance_and_slope
from ._row_kernel import Form

# `‖a‖² + ‖b‖² - 2 a·b` has lost 7 bits once it is this share of its first two terms.
_LEAST_SHARE = 2.0**-7


def radial(
    members: Float[Array, "n m d"],
    outcome: Float[Array, "n d"],
    weights: Float[Array, "n m"],
    factor: Float[Array, " n"],
    *bandwidth: Float[Array, " d"],
    with_gradient: bool,
    careful: Form,
) -> list[Array]:
    """`careful` works from differences. It runs only if some case needs it."""
    gaussian, rates = bool(bandwidth), 1 / bandwidth[0] if bandwidth else 1
    heaviest = weights.argmax(-1)[:, None, None]
    centred = (members - jnp.take_along_axis(members, heaviest, axis=1, mode="clip")) * rates
    gram = einsum("nid,njd->nij", centred, centred)
    norms = jnp.diagonal(gram, axis1=1, axis2=2)
    sizes = norms[:, :, None] + norms[:, None, :]
    apart = 1 - jnp.eye(members.shape[1], dtype=members.dtype)
    squares = jnp.maximum(sizes - 2 * gram, 0) * apart
    gaps = (members - outcome[:, None]) * rates
    to_outcome = einsum("nid,nid->ni", gaps, gaps)

    distances, slopes = distance_and_slope(squares, gaussian)
    errors, error_slopes = distance_and_slope(to_outcome, gaussian)
    between = einsum("nij,nj->ni", distances, weights)
    spread = jnp.sum(weights * between, axis=-1)
    results = [score_from_sums(jnp.sum(weights * errors, axis=-1), spread, factor)]
    if with_gradient:
        slopes *= weights[:, None, :] * apart
        pull = slopes.sum(-1)[..., None] * centred - einsum("nij,njd->nid", slopes, centred)
        own = weights * error_slopes
        by_members = own[..., None] * gaps - (factor[:, None] * weights)[..., None] * pull
        by_outcome = -einsum("ni,nid->nd", own, gaps)
        by_weights = errors - factor[:, None] * between
        results += [by_members * rates, by_outcome * rates, by_weights, -spread / 2]

    info = jnp.finfo(members.dtype)
    least = info.tiny / info.eps**2  # below this, the squares of some coordinates underflow
    shortfall = jnp.maximum(_LEAST_SHARE * sizes + least - squares, 0) * apart
    # Omitted members coincide with each other, but have no weight.
    cancels = einsum("nij,nj->ni", shortfall, jnp.sign(weights)) > 0
    out_of_range = (to_outcome < least) | (jnp.maximum(norms, to_outcome) > info.max / 8)
    unsafe = jnp.any(cancels | out_of_range, axis=-1)

    def mended() -> list[Array]:
        # Case by case, so that no result depends on its neighbours in the batch.
        others = careful(members, outcome, weights, factor, *bandwidth)
        return [jnp.where(unsafe, b.T, a.T).T for a, b in zip(results, others, strict=True)]

    return lax.cond(unsafe.any(), mended, lambda: results)
