"""What a repair saves in each world."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array

from ...execution import Formula, apply_to_vectors
from ...forecasts import Bernoulli, Data, Requirement, check_labels
from .._entropy import Entropy
from ._events import checked_inputs

Score = Callable[[Bernoulli, Data], Data]


def coherence_gains(probs: Data, repaired: Data, worlds: Data, score: Entropy | Score) -> Data:
    """The total loss of `probs` less that of `repaired` in each world, `[*batch, worlds]`.

    `score` is an entropy, or a score of `Bernoulli` forecasts such as `ej.brier_score`. Note that
    `Quadratic()` counts both classes, and so gains twice what `ej.brier_score` does. The gain is
    `inf` where only `probs` has an infinite loss, and 0 where both have.

    **Reference:** Ovcharov (2018), Theorem 2.7.
    """
    check_labels(probs=probs, repaired=repaired)
    probs, worlds = checked_inputs(probs, worlds)
    return apply_to_vectors(_FORMULA, {"probs": probs, "repaired": repaired}, worlds, score)


def _gains(probs: Array, repaired: Array, worlds: Array, score: Entropy | Score) -> Array:
    loss = score.score if isinstance(score, Entropy) else score
    worlds = jnp.asarray(worlds, probs.dtype)
    sides = jnp.concatenate([1 - worlds, worlds], axis=-1).T
    before, after = (
        jnp.concatenate([loss(Bernoulli(f), 0), loss(Bernoulli(f), 1)], axis=-1)
        for f in jnp.broadcast_arrays(probs, repaired)
    )
    was_infinite, is_infinite = (jnp.isinf(each) @ sides > 0 for each in (before, after))
    saved = jnp.where(jnp.isinf(before) | jnp.isinf(after), 0, before - after)
    gains = jnp.matmul(saved, sides, precision="highest")
    extreme = jnp.where(was_infinite == is_infinite, 0, jnp.where(is_infinite, -jnp.inf, jnp.inf))
    gains = jnp.where(was_infinite | is_infinite, extreme + 0 * gains, gains)
    return jnp.where(((worlds == 0) | (worlds == 1)).all(-1), gains, jnp.nan)


def _requirements(probs: Array, repaired: Array, *_: object) -> list[Requirement]:
    return [
        Requirement(name, "lie in [0, 1]", (f < 0) | (f > 1), f, per_entry=True)
        for name, f in [("probs", probs), ("repaired", repaired)]
    ]


_FORMULA = Formula("coherence_gains", _gains, requirements=_requirements)
