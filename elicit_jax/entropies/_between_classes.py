"""Expected scores and divergences between two class forecasts."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from ..numerics import times
from . import _tangent_plane
from ._pair import Pair


def expected_loss(pair: Pair, dummy: Array, entropy: Any) -> Array:
    p, q = _probs(pair)
    if not _needs_logits(pair, entropy):
        return _tangent_plane.expected_loss(p, q, entropy)
    weights = jnp.moveaxis(q, -1, 0)
    classes = jnp.moveaxis(jnp.zeros_like(q) + jnp.arange(q.shape[-1], dtype=q.dtype), -1, 0)
    return times(weights, entropy._loss(pair.p, classes)).sum(0)


def divergence(pair: Pair, dummy: Array, entropy: Any) -> Array:
    p, q = _probs(pair)
    if not _needs_logits(pair, entropy):
        return entropy._divergence(p, q)
    return expected_loss(pair, dummy, entropy) + _tangent_plane.height(q, entropy)


def _needs_logits(pair: Pair, entropy: Any) -> bool:
    """A steep entropy still tells apart the probabilities that a softmax rounds to 0."""
    return entropy._derivatives_at_zero < 2 and pair.p.class_log_probs() is not None


def _probs(pair: Pair) -> tuple[Array, Array]:
    p, q = pair.p.class_probs(), pair.q.class_probs()
    if p.shape[-1] != q.shape[-1]:
        raise ValueError(f"`p` has {p.shape[-1]} classes, but `q` has {q.shape[-1]}.")
    return p, q
