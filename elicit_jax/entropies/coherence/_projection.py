"""The Bregman projection on the convex hull of the worlds, by a fully corrective active set.

The point is a mixture of at most `m + 1` worlds. Each round makes one pass over all worlds to find
the one that gains least, mixes it in, and takes Newton steps on the weights until the worlds in the
mixture gain alike, dropping any whose weight reaches 0. The rounds end when no world gains less, to
rounding. That is the condition for the minimum, so it also certifies the result.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Bool, Float, Int

from ...numerics import tangent_only
from . import _events
from ._events import Events, Pairs

Slots = Float[Array, " slots"]

_BISECTIONS = 30


class Projection(NamedTuple):
    pairs: Pairs
    converged: Bool[Array, ""]
    passes: Int[Array, ""]


class _Mixture(NamedTuple):
    worlds: Float[Array, "slots m"]
    weights: Slots
    """0 in a free slot."""

    def pairs(self) -> Pairs:
        return jnp.stack([self.weights @ (1 - self.worlds), self.weights @ self.worlds], axis=-1)


class _Local(NamedTuple):
    """The problem around a mixture. All is relative to its heaviest world, the pivot, so that the
    events on which two worlds agree add no rounding error to their comparison."""

    pivot: Int[Array, ""]
    edges: Float[Array, "slots m"]
    residual: Events
    curvature: Events
    noise: Events
    costs: Slots
    """The slope of the divergence towards each world, or 0 if rounding could explain it."""


def project(
    entropy: Any, probs: Events, worlds: Float[Array, "n m"], allowed: Bool[Array, " n"]
) -> Projection:
    """The `g` in the hull of the allowed worlds with the least `Σ D(f_i, g_i)`."""
    m, dtype = len(probs), probs.dtype
    target = _events.gradient(entropy, _events.as_pairs(probs))
    fixed_target = stop_gradient(target)
    sides = jnp.concatenate([worlds, 1 - worlds], axis=-1)

    def cheapest(if_true: Events, if_false: Events) -> tuple[Array, Array]:
        costs = jnp.where(allowed, sides @ jnp.concatenate([if_true, if_false]), jnp.inf)
        best = jnp.argmin(costs)
        return worlds[best], costs[best]

    def one_round(state: Any) -> Any:
        mixture, local, _, passes = state
        pivot = mixture.worlds[local.pivot]
        # Twice the noise: a world in the mixture, or spanned by those, must not enter again.
        # Late on, no event asks for more than the noisiest allows, or such worlds could take turns.
        margin = 2 * jnp.where(passes < 5 + 2 * m, local.noise, local.noise.max())
        world, cost = cheapest(
            (margin + local.residual) * (1 - pivot), (margin - local.residual) * pivot
        )
        enters = cost < 0
        done = ~enters & (local.costs == 0).all()
        slot = jnp.argmin(mixture.weights)
        enters &= (mixture.weights[slot] == 0) & (local.costs == 0).all()
        mixture = mixture._replace(
            worlds=jnp.where(enters, mixture.worlds.at[slot].set(world), mixture.worlds)
        )
        return *_correct(entropy, fixed_target, mixture, local, slot, enters), done, passes + 1

    nearest, _ = cheapest(1 - stop_gradient(probs), stop_gradient(probs))
    slots = min(m + 2, len(worlds) + 1)
    start = _Mixture(jnp.tile(nearest, (slots, 1)), jnp.zeros(slots, dtype).at[0].set(1))
    mixture, local, done, passes = stop_gradient(
        jax.lax.while_loop(
            lambda state: ~state[2] & (state[3] < 50 + 20 * m),
            one_round,
            (start, _local(entropy, fixed_target, start), False, 0),
        )
    )
    # By the implicit function theorem, the derivative is that of one more Newton step.
    pairs = mixture.pairs()
    residual = _events.slope(entropy, _events.floored(pairs)) - jnp.diff(target)[:, 0]
    change = tangent_only(_newton(mixture, local, local.edges @ residual) @ local.edges)
    is_finite = jnp.isfinite(local.residual + local.noise).all()
    return Projection(pairs + jnp.stack([-change, change], axis=-1), done & is_finite, passes)


def _local(entropy: Any, target: Pairs, mixture: _Mixture) -> _Local:
    pairs, pivot = _events.floored(mixture.pairs()), jnp.argmax(mixture.weights)
    residual = _events.slope(entropy, pairs) - jnp.diff(target)[:, 0]
    curvature, terms = _events.curvature_and_noise(entropy, pairs)
    noise = 2 * jnp.finfo(pairs.dtype).eps * (terms + jnp.abs(target).sum(-1))
    edges = mixture.worlds - mixture.worlds[pivot]
    costs = edges @ residual
    # Without this, the noise of the heavy worlds would swamp the search along the light ones.
    counts = (jnp.abs(costs) > jnp.abs(edges) @ noise) & (mixture.weights > 0)
    return _Local(pivot, edges, residual, curvature, noise, jnp.where(counts, costs, 0))


def _correct(
    entropy: Any, target: Pairs, mixture: _Mixture, local: _Local, slot: Array, enters: Array
) -> tuple[_Mixture, _Local]:
    """A step towards the world that enters, if one does, and then Newton steps."""

    def step(state: Any) -> Any:
        mixture, local, is_first, count = state
        edges = mixture.worlds - mixture.worlds[local.pivot]
        towards = (-mixture.weights).at[slot].set(1)
        change = jnp.where(is_first, towards, _newton(mixture, local, local.costs))
        change = change.at[local.pivot].set(0)
        length = jnp.maximum(jnp.abs(change).max(), jnp.finfo(change.dtype).tiny)
        change /= length
        initial = jnp.where(is_first, change[slot] * edges[slot] @ local.residual, 0)
        initial += change @ local.costs
        balanced = change.at[local.pivot].set(-change.sum())
        direction = change @ edges
        # Where rounding hides the descent from a search, Newton's own length is best.
        is_hidden = ~is_first & (-initial < jnp.abs(direction) @ local.noise)
        weights = jnp.where(
            is_hidden,
            _advanced(mixture.weights, balanced, length),
            _line_search(entropy, mixture, balanced, direction, initial),
        )
        mixture = mixture._replace(weights=weights / weights.sum())
        return mixture, _local(entropy, target, mixture), False, count + 1

    def unfinished(state: Any) -> Array:
        return (state[2] | (state[1].costs != 0).any()) & (state[3] < 30)

    return jax.lax.while_loop(unfinished, step, (mixture, local, enters, 0))[:2]


def _newton(mixture: _Mixture, local: _Local, costs: Slots) -> Slots:
    """The change in each weight but the pivot's."""
    limits, slots = jnp.finfo(costs.dtype), jnp.arange(len(costs))
    moves = (mixture.weights > 0) & (slots != local.pivot)
    # Where the entropy is nearly flat, rounding errors must not call for long steps.
    least = jnp.maximum(64 * local.noise, limits.tiny**0.75)
    rows = local.edges * jnp.sqrt(jnp.maximum(local.curvature, least))
    lengths = jnp.linalg.norm(rows, axis=-1)
    scale = jnp.where(moves & (lengths > 0), 1 / lengths, 0)
    rows *= scale[:, None]
    # The damping keeps the matrix definite where curvatures differ by more than the precision.
    matrix = rows @ rows.T + jnp.diag(jnp.where(scale > 0, 4 * len(slots) * limits.eps, 1))
    return -scale * jax.scipy.linalg.solve(matrix, scale * costs, assume_a="pos")


def _advanced(weights: Slots, change: Slots, length: Array | float) -> Slots:
    """The weights after a step, which stops where the first of them reaches 0."""
    room = jnp.where(change < 0, weights / -change, jnp.inf)
    length = jnp.where((change < 0).any(), jnp.minimum(room.min(), length), 0)
    return jnp.where(room <= length, 0, jnp.maximum(weights + length * change, 0))


def _line_search(
    entropy: Any, mixture: _Mixture, change: Slots, direction: Events, initial: Array
) -> Slots:
    """The minimum along `change`, which moves the point along `direction` at slope `initial`."""
    last = _advanced(mixture.weights, change, jnp.inf)
    start, end = mixture.pairs(), mixture._replace(weights=last).pairs()
    first_slope = _events.slope(entropy, _events.floored(start))

    # The search is in the logit of the share, because the minimum may be very near either end.
    def between(a: Array, b: Array, logit: Array) -> Array:
        return jax.nn.sigmoid(-logit) * a + jax.nn.sigmoid(logit) * b

    def halve(_: Any, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        logit, width = bracket
        slope = _events.slope(entropy, _events.floored(between(start, end, logit)))
        falls = initial + (slope - first_slope) @ direction < 0
        return logit + jnp.where(falls, width, -width), width / 2

    reach = -0.75 * jnp.log(jnp.finfo(change.dtype).tiny)
    logit, _ = jax.lax.fori_loop(0, _BISECTIONS, halve, (0 * reach, reach / 2))
    return jnp.where(logit > 0.99 * reach, last, between(mixture.weights, last, logit))
