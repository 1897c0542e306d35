"""The coherent forecast that beats a given one in every world."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...execution import Formula, apply_to_vectors
from ...forecasts import Bernoulli, Data
from ...numerics import tangent_only
from .._entropy import Entropy, check_entropy, entropy_loss
from .._quadratic import Quadratic
from .._tangent_plane import least_inner
from . import _events
from ._events import Events, Pairs
from ._projection import project

_MOST_EVENTS = 500
_BLOCK_ENTRIES = 1 << 16
_NEAR_AN_END = 1 / 64
_SEARCH_ERROR = 32  # relative, in units of eps


def make_coherent(probs: Data, worlds: Data, entropy: Entropy) -> Data:
    """Probabilities that some distribution has, and that lose less than `probs` in every world.

    Each event is scored as `entropy.score(Bernoulli(f), happened)`, and the losses are added. The
    result is the `g` in the convex hull of the worlds with the least `D = Σ_i D(f_i, g_i)`, and it
    gains at least `D` in each world. If a probability of 0 or 1 has an infinite loss somewhere, `g`
    is moved a little towards the mean world: all losses are then finite, and it gains `D / 2`.

    **Arguments:**

    - `probs`: the probabilities of up to 500 events, `[*batch, events]`.
    - `worlds`: `[worlds, events]`, with 1 where the event happens in that world, and otherwise 0.
    - `entropy`: strictly convex and differentiable. `Quadratic()` suits the Brier score, and
      `Shannon()` the log score.

    **Returns:** an array shaped like `probs`, differentiable in them and in the entropy, and
    float64 for host data. Coherent probabilities are kept. So are those whose repair is so slight
    that rounding it would lose in some world. A search that does not converge counts as invalid
    input: host data raises a `ValueError`, and JAX data gives NaN for that case.

    **Reference:** Ovcharov (2018), Theorem 2.7.
    """
    check_entropy(entropy)
    probs, worlds = _events.checked_inputs(probs, worlds)
    if worlds.shape[1] > _MOST_EVENTS:
        raise ValueError(f"At most {_MOST_EVENTS} events are supported, got {worlds.shape[1]}.")
    if is_constant := not isinstance(probs, jax.Array):
        # Near 1, float32 may have no coherent point that gains in every world.
        probs = probs.astype(np.float64)
    repaired = apply_to_vectors(_FORMULA, {"probs": probs}, worlds, entropy, is_constant)
    if isinstance(repaired, np.ndarray):
        _raise_if_failed(np.asarray(probs), repaired)
    return repaired


def _raise_if_failed(probs: np.ndarray, repaired: np.ndarray) -> None:
    if (bad := (probs < 0) | (probs > 1)).any():
        index = tuple(map(int, np.argwhere(bad)[0]))
        raise ValueError(f"`probs` must lie in [0, 1], got {probs[index]} at index {index}.")
    if (failed := np.isnan(repaired).any(-1) & ~np.isnan(probs).any(-1)).any():
        place = f" at index {tuple(map(int, np.argwhere(failed)[0]))}" if failed.ndim else ""
        raise ValueError(
            f"The repair of `probs`{place} did not converge. As a function of (1 - f, f), "
            "`entropy` must be strictly convex and without kinks."
        )


def _repair_all(
    probs: Float[Array, "*batch m"], worlds: Array, entropy: Entropy, is_constant: bool
) -> Array:
    worlds = jax.lax.stop_gradient(jnp.asarray(worlds, probs.dtype))
    rows = probs.reshape(-1, probs.shape[-1])
    usable = ((worlds == 0) | (worlds == 1)).all() & _events.looks_convex(entropy, probs.dtype)
    steep = _events.steep_ends(entropy, probs.dtype)

    def one(f: Events) -> Events:
        valid = usable & ((f >= 0) & (f <= 1)).all()
        # A world is its own repair, so an invalid case does not hold up the others.
        return jnp.where(
            valid, _repair(jnp.where(valid, f, worlds[0]), worlds, entropy, steep), jnp.nan
        )

    # Host data comes padded with copies of its first case, which need no search of their own.
    is_copy = is_constant & (rows == rows[:1]).all(-1, keepdims=True)
    rows = jnp.where(is_copy & (jnp.arange(len(rows)) > 0)[:, None], worlds[0], rows)
    # Blocks bound the memory. They are padded to one size, so that the search compiles once.
    most = max(1, _BLOCK_ENTRIES // (len(worlds) + rows.shape[1] ** 2))
    count = max(1, math.ceil(len(rows) / most))
    size = math.ceil(len(rows) / count)
    padded = jnp.concatenate([rows, jnp.tile(worlds[0], (count * size - len(rows), 1))])
    with jax.default_matmul_precision("highest"):
        repaired = jax.lax.map(one, padded, batch_size=size if size > 1 else None)
    return jnp.where(is_copy, repaired[:1], repaired[: len(rows)]).reshape(probs.shape)


def _repair(f: Events, worlds: Array, entropy: Entropy, steep: Array) -> Events:
    limits, given = jnp.finfo(f.dtype), _events.as_pairs(f)
    ruled_out = (given == 0) & steep
    allowed = (1 - worlds) @ ruled_out[:, 0] + worlds @ ruled_out[:, 1] == 0
    mean = _events.as_pairs(worlds.mean(0))
    found = project(entropy, f, worlds, allowed | ~allowed.any())
    pairs = jnp.where(allowed.any(), found.pairs, mean)
    is_coherent = (jnp.abs(pairs - given) <= 16 * len(f) * limits.eps * given).all()
    # Where the entropy is flat, the search may stop anywhere, even if `f` is coherent.
    is_flat = _events.looks_flat(entropy, f.dtype)
    is_coherent |= jax.lax.cond(is_flat, _is_in_hull, lambda *_: False, f, worlds)

    share = _share_of_mean(entropy, given, pairs, mean, ~allowed.all() & allowed.any())
    pairs += share * (mean - pairs)
    # Near 0 and 1, rounding goes inwards: a steep loss would punish the other way heavily.
    floor = jnp.where((mean > 0) & _events.sharp_ends(entropy, f.dtype), least_inner(f.dtype), 0)
    pairs *= jnp.where(steep & (pairs < _NEAR_AN_END), 1 + _SEARCH_ERROR * limits.eps, 1)
    false, true = jnp.where(pairs < floor, floor, pairs).T
    rounded_up = jax.lax.stop_gradient(jnp.ceil(false / limits.epsneg) * limits.epsneg)
    g = jnp.where(false < true, 1 - rounded_up - tangent_only(false), true)
    g = _unless_it_loses(entropy, f, g, worlds)
    return jnp.where(found.converged | ~allowed.any(), jnp.where(is_coherent, f, g), jnp.nan)


def _is_in_hull(f: Events, worlds: Array) -> Array:
    f = jax.lax.stop_gradient(f)
    nearest = project(Quadratic(), f, worlds, jnp.ones(len(worlds), bool)).pairs[:, 1]
    return (jnp.abs(nearest - f) <= 16 * len(f) * jnp.finfo(f.dtype).eps).all()


def _unless_it_loses(entropy: Entropy, f: Events, g: Events, worlds: Array) -> Events:
    """`g`, but without its slight moves if rounding them has made it lose in some world."""
    eps = jnp.finfo(f.dtype).eps
    kept = jnp.where(jnp.abs(g - f) < jnp.sqrt(eps), f, g)
    probs = jax.lax.stop_gradient(jnp.stack([f, g, kept]))
    probs, outcomes = jnp.broadcast_arrays(probs[..., None], jnp.arange(2, dtype=f.dtype))
    losses = entropy_loss(Bernoulli(probs), outcomes, entropy)
    before, after = losses[0], losses[1:]
    gains = before - after + 4 * eps * (jnp.abs(before) + jnp.abs(after))
    gains = jnp.nan_to_num(gains) / len(f)  # so that no sum is infinite, or meets 0 * inf
    worst, worst_kept = (gains[..., 0] @ (1 - worlds).T + gains[..., 1] @ worlds.T).min(-1)
    return jnp.where((worst < 0) & (worst_kept > worst), kept, g)


def _share_of_mean(entropy: Any, given: Pairs, pairs: Pairs, mean: Pairs, needed: Array) -> Array:
    """A weight for the mean world that costs no world more than half of its gain."""
    own = _events.losses(entropy, pairs)
    half = jnp.where(needed, jnp.sum(pairs * (_events.losses(entropy, given) - own)), 0) / 2
    share = -jnp.expm1(-jnp.maximum(half, 0) / len(pairs))  # just enough for the log score

    def costs_too_much(factor: Array) -> Array:
        moved = _events.losses(entropy, pairs + factor * share * (mean - pairs))
        return (factor * share > 0) & (jnp.max(moved - own, axis=-1).sum() > 1.001 * half)

    return share * jax.lax.while_loop(costs_too_much, lambda f: f / 2, jnp.ones((), share.dtype))


_FORMULA = Formula("make_coherent", _repair_all)
