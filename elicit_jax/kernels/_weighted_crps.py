"""The CRPS of weighted members, and of one ensemble against many outcomes."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..numerics import is_heaviest, jvp_of_moving, normalised, one_minus_squares, ramp
from . import _lane_rows, _numpy_sort
from ._plain import PerRow, Rows
from ._ranks import tail_masses
from ._row_kernel import Form, RowKernel, Target


def is_worth_sorting_once(members: Rows, outcome: PerRow) -> bool:
    """Whether each ensemble meets so many outcomes that a copy for each would dominate."""
    if not all(jax.typeof(a).sharding.mesh.empty for a in (members, outcome)):
        return False  # the look-ups have no sharding rule
    if not all(isinstance(size, int) for size in members.shape + outcome.shape):
        return False  # exported with symbolic sizes
    cases = math.prod(jnp.broadcast_shapes(members.shape[:-1], outcome.shape))
    return members.shape[-1] > 32 and cases >= 16 * math.prod(members.shape[:-1]) > 0


def weighted_crps(members: Rows, weights: Rows, outcome: PerRow, fairness: float) -> PerRow:
    """`sum_i w_i |x_i - y| - c/2 sum_ij w_i w_j |x_i - x_j|`, with the weights normalised.

    `c` is 1 for the empirical law and `1 / (1 - sum w^2)` for the fair estimator.
    """
    if fairness or is_worth_sorting_once(members, outcome):
        return _by_ranks(members, weights, outcome, fairness)
    return _of_empirical_law(members, weights, outcome)


def _plain(members: Rows, weights: Rows, outcome: PerRow) -> list[PerRow]:
    return [_by_ranks(members, weights, outcome, 0.0)]


def _form(target: Target) -> Form | None:
    return _numpy_sort.weighted_crps if target.platform == "cpu" and target.local else None


_kernel = RowKernel(
    "weighted_crps",
    event_ndims=(1, 1, 0),
    outputs_like=(2,),
    plain=_plain,
    tuned=_form,
    in_lanes=_lane_rows.weighted_crps,
)


@jax.custom_jvp
def _of_empirical_law(members: Rows, weights: Rows, outcome: PerRow) -> PerRow:
    return _kernel(members, weights, outcome)[0]


@functools.partial(_of_empirical_law.defjvp, symbolic_zeros=True)
def _of_empirical_law_jvp(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
    # The ranks give the value too. They are not run again for arguments that stand still.
    return jvp_of_moving(lambda *arrays: _plain(*arrays)[0], primals, tangents)


def _by_ranks(members: Rows, weights: Rows, outcome: PerRow, fairness: float) -> PerRow:
    weights = normalised(weights)
    infinite = jnp.any(jnp.isinf(members) & (weights > 0), axis=-1) | jnp.isinf(outcome)
    members, outcome = (jnp.where(jnp.isinf(a), 0, a) for a in (members, outcome))

    under, over = _costs(members, weights, fairness)
    if is_worth_sorting_once(members, outcome):
        value = _by_look_up(members, under, over, outcome)
    else:
        errors = members - outcome[..., None]
        value = jnp.sum(under * ramp(-errors) + over * ramp(errors), axis=-1)
    return jnp.where(infinite & ~jnp.isnan(value), jnp.inf, value)


def _costs(members: Rows, weights: Rows, fairness: float) -> tuple[Rows, Rows]:
    """What a unit of distance costs when the member lies under the outcome, and over it."""
    if not fairness:
        below, above = tail_masses(members, weights)
        return 2 * weights * below, 2 * weights * above
    # As one weight nears 1, `c` grows without bound. That weight is kept out of the sums, whose
    # rounding `c` would magnify.
    heaviest = is_heaviest(weights)
    below, above = tail_masses(members, jnp.where(heaviest, 0, weights))
    member, weight = (jnp.where(heaviest, a, 0).sum(-1, keepdims=True) for a in (members, weights))
    signed_rank = below - above + weight * jnp.sign(members - member)
    divisor = one_minus_squares(weights)[..., None]
    pull = signed_rank * (1 - fairness + fairness / jnp.where(divisor > 0, divisor, jnp.nan))
    return weights * (1 + pull), weights * (1 - pull)


@functools.partial(jnp.vectorize, signature="(m),(m),(m),()->()")
def _by_look_up(
    members: Float[Array, " m"],
    under: Float[Array, " m"],
    over: Float[Array, " m"],
    outcome: Float[Array, ""],
) -> Float[Array, ""]:
    """Running sums over the sorted members, read at the outcome's place among them."""
    members, under, over = jax.lax.sort((members, under, over), num_keys=1)
    # Centring where the costs peak, amid the weight, keeps the running sums from cancelling.
    centre = jax.lax.stop_gradient(members[jnp.argmax(jnp.minimum(under, over))])

    def cost_per_place(term: Float[Array, " m"]) -> Float[Array, " m+1"]:
        rising = jnp.pad(jnp.cumsum(under * term), (1, 0))
        return rising - jnp.pad(jax.lax.cumsum(over * term, reverse=True), (0, 1))

    slope, offset = cost_per_place(jnp.ones_like(members)), cost_per_place(members - centre)
    # Both sides of a tie with the outcome give one value; their mean has the mid-rank gradient.
    places = (jnp.searchsorted(members, outcome, side=side) for side in ("left", "right"))
    left, right = (slope[place] * (outcome - centre) - offset[place] for place in places)
    return (left + right) / 2
