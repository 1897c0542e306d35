"""The log probability of a class from logits, with the digits of a tiny loss and its gradient."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..kernels import row_sum
from ..numerics import Batch, differs, is_heaviest, tangent_only
from ._classes import Classes, ClassForecast


def log_prob_from_logits(logits: Classes, outcome: Batch) -> Batch:
    if outcome.size > logits[..., 0].size:  # one forecast for many: normalise it once
        shifted = logits - jax.lax.stop_gradient(logits).max(-1, keepdims=True)
        return ClassForecast.at_outcome(_log_softmax_near_one(shifted), outcome)
    return _log_prob(logits, outcome)


def _split_at_outcome(logits: Classes, outcome: Batch) -> tuple[Batch, Batch, Batch]:
    """The top logit and, measured from it, the outcome's and the other classes' summed powers."""
    top = jax.lax.stop_gradient(logits).max(-1)
    others = row_sum(_unless_outcome, logits, (top, outcome), range(logits.shape[-1]))
    return top, ClassForecast.at_outcome(logits, outcome) - top, others


def _unless_outcome(logit: Array, top: Array, outcome: Array, label: Array) -> Array:
    return jnp.exp(logit - top) * differs(label, outcome)


@jax.custom_jvp
def _log_prob(logits: Classes, outcome: Batch) -> Batch:
    return _log_share(*_split_at_outcome(logits, outcome)[1:])


@_log_prob.defjvp
def _log_prob_jvp(primals: tuple[Array, Array], tangents: Any) -> tuple[Batch, Batch]:
    """The gradient in one pass. Autodiff would store the powers, and scatter the outcome's."""
    logits, outcome = primals
    top, own, others = _split_at_outcome(logits, outcome)
    rate = 1 / (others + jnp.exp(own))
    is_own = jnp.arange(logits.shape[-1], dtype=outcome.dtype) == outcome[..., None]
    rest = jnp.exp(logits - top[..., None]) * -rate[..., None]
    slope = jnp.where(is_own, (others * rate)[..., None], rest)
    return _log_share(own, others), jnp.sum(slope * tangents[0], axis=-1)


def _log_share(own: Array, others: Array) -> Array:
    """`log(e^own / (e^own + others))`, where `own <= 0` and the denominator is at least 1."""
    # Taking out the leading term keeps the digits of a tiny loss, and of its gradient.
    leads = own == 0
    lead, lag = jnp.where(leads, own, 0), jnp.where(leads, 0, own)
    relative = others * (1 + tangent_only(jnp.exp(-lead)))
    return lag - jnp.log1p(jnp.where(leads, relative, others - 1 + jnp.exp(lag)))


def _log_softmax_near_one(shifted: Classes) -> Classes:
    terms = jnp.exp(shifted)
    is_top = is_heaviest(shifted)
    rest = jnp.where(is_top, 0, terms).sum(-1, keepdims=True)
    return _log_share(shifted, jnp.where(is_top, rest, terms.sum(-1, keepdims=True) - terms))
