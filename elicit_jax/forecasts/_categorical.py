"""Forecasts of one among `k` classes."""

import abc
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, DTypeLike, Float

from ..kernels import row_max, row_sum, vectorised
from ..numerics import Batch, differs, is_heaviest, tangent_only
from ._arrays import Data, Shape, as_data, shape_of
from ._base import Forecast, Requirement
from ._domains import LOGITS, SHARES, parameter

Classes = Float[Array, "*batch k"]

_MOST_CLASSES = 1 << 24  # labels travel as floats, so that NaN can mark a missing one


class ClassForecast(Forecast):
    """A forecast whose outcomes are the class indices `0, ..., k - 1`."""

    @abc.abstractmethod
    def class_probs(self) -> Classes:
        """The probability of each class."""

    @abc.abstractmethod
    def class_log_probs(self) -> Classes | None:
        """Their logarithms, where the forecast is given by logits."""

    @abc.abstractmethod
    def log_prob(self, outcome: Batch) -> Batch:
        """The log probability of the outcome, accurate also where it is nearly 0."""

    @staticmethod
    def at_outcome(per_class: Classes, outcome: Batch) -> Batch:
        """Each case's entry for its outcome."""
        if (
            outcome.shape != per_class.shape[:-1]
            and jax.typeof(outcome).sharding.mesh.explicit_axes
        ):
            # A look-up that broadcasts has no sharding rule.
            is_own = ClassForecast.other_classes(per_class, outcome) == 0
            return jnp.where(is_own, per_class + jnp.zeros_like(is_own), 0).sum(-1)
        zeros = jnp.zeros_like(per_class[..., 0], jnp.int32)
        index = (outcome.astype(jnp.int32) + zeros)[..., None]
        per_class = per_class[(None,) * (index.ndim - per_class.ndim)]
        return jnp.take_along_axis(per_class, index, axis=-1, mode="clip")[..., 0]

    @staticmethod
    def other_classes(per_class: Classes, outcome: Batch) -> Classes:
        """0 for each case's outcome, and 1 for its other classes."""
        return differs(jnp.arange(per_class.shape[-1], dtype=outcome.dtype), outcome[..., None])

    @staticmethod
    def label_requirement(outcome: Batch, n_classes: int) -> Requirement:
        violated = (outcome < 0) | (outcome > n_classes - 1) | (jnp.floor(outcome) < outcome)
        return Requirement("outcome", f"be a class from 0 to {n_classes - 1}", violated, outcome)


class Categorical(ClassForecast):
    """Forecasts over `k` classes, from `probs` or from `logits`, of shape `[*batch, k]`.

    Probabilities are used as given, and must sum to 1 within `max(1e-3, 4 eps)`. A logit of `-inf`
    rules its class out. Outcomes are class indices.
    """

    probs: Data | None = parameter(SHARES)
    logits: Data | None = parameter(LOGITS)

    def __init__(self, probs: Data | None = None, *, logits: Data | None = None) -> None:
        if (probs is None) == (logits is None):
            raise TypeError("Give one of the two: `Categorical(probs=p)`, `Categorical(logits=z)`.")
        name = "probs" if logits is None else "logits"
        given = as_data(probs if logits is None else logits, name)
        if not shape_of(given) or not 1 <= given.shape[-1] <= _MOST_CLASSES:
            raise ValueError(
                f"`{name}` needs 1 to {_MOST_CLASSES} classes on its last axis, "
                f"got shape {shape_of(given)}."
            )
        self.probs, self.logits = (given, None) if logits is None else (None, given)

    @property
    def _given(self) -> Data:
        return self.probs if self.logits is None else self.logits

    @property
    def batch_shape(self) -> Shape:
        return self._given.shape[:-1]

    def requirements(self, outcome: Array, eps: float) -> list[Requirement]:
        label = self.label_requirement(outcome, self._given.shape[-1])
        if self.logits is not None:
            top = self.logits.max(-1)  # which drops NaN on some platforms
            unbounded = jnp.isinf(top) & ~jnp.isnan(self.logits).any(-1)
            need = "have a finite maximum"
            return [Requirement("logits", need, unbounded, top, gives_nan=True), label]
        probs = self._given
        tolerance = sum_tolerance(probs.dtype, eps)
        total = self._total()
        off = jnp.abs(total - 1) > tolerance
        need = f"be non-negative and sum to 1 within {tolerance:.2g}"
        return [Requirement("probs", need, off, probs), label]

    def _total(self) -> Batch:
        """The sum of the probabilities, or far more if one is negative: one pass checks both."""
        probs = self._given
        return row_sum(_unless_negative, probs, jnp.zeros((), probs.dtype))

    def placeholder(self) -> Self:
        return jax.tree.map(lambda a: jnp.full_like(a, 1 / a.shape[-1]), self)

    def likely_outcome(self) -> Data:
        return jnp.argmax(self._given, axis=-1).astype(self._given.dtype)

    def class_probs(self) -> Classes:
        return self._given if self.logits is None else jax.nn.softmax(self.logits)

    def class_log_probs(self) -> Classes | None:
        return None if self.logits is None else jax.nn.log_softmax(self.logits)

    def log_prob(self, outcome: Batch) -> Batch:
        if self.logits is None:
            log_prob = jnp.log(self.at_outcome(self._given, outcome))
            return jnp.where(jnp.isnan(self._total()), jnp.nan, log_prob)
        if outcome.size > self.logits[..., 0].size:  # one forecast for many: normalise it once
            shifted = self.logits - row_max(self.logits)[..., None]
            return self.at_outcome(_log_softmax_near_one(shifted), outcome)
        return _log_prob_from_logits(self.logits, outcome)


def sum_tolerance(dtype: DTypeLike, given_eps: float = 0.0) -> float:
    """How far from 1 probabilities may sum in `dtype`, if they were stored with `given_eps`."""
    # The last term keeps 0.999, a usual sum after rounding to three decimals, on the valid side.
    return max(1e-3, 4 * given_eps) + 4 * float(jnp.finfo(dtype).eps)


def _unless_negative(prob: Array, _unused: Array) -> Array:
    return prob - jnp.minimum(prob, 0) * jnp.finfo(prob.dtype).max


def _split_at_outcome(logits: Classes, outcome: Batch) -> tuple[Batch, Batch, Batch]:
    """The top logit and, measured from it, the outcome's and the other classes' summed powers."""
    top = row_max(logits)
    others = row_sum(_unless_outcome, logits, (top, outcome), range(logits.shape[-1]))
    return top, ClassForecast.at_outcome(logits, outcome) - top, others


def _unless_outcome(logit: Array, top: Array, outcome: Array, label: Array) -> Array:
    return jnp.exp(logit - top) * differs(label, outcome)


@jax.custom_jvp
def _log_prob_from_logits(logits: Classes, outcome: Batch) -> Batch:
    return vectorised(_log_share, *_split_at_outcome(logits, outcome)[1:])


@_log_prob_from_logits.defjvp
def _log_prob_from_logits_jvp(primals: tuple[Array, Array], tangents: Any) -> tuple[Batch, Batch]:
    """The gradient in one pass. Autodiff would store the powers, and scatter the outcome's."""
    logits, outcome = primals
    top, own, others = _split_at_outcome(logits, outcome)
    rate = 1 / (others + jnp.exp(own))
    is_own = jnp.arange(logits.shape[-1], dtype=outcome.dtype) == outcome[..., None]
    rest = jnp.exp(logits - top[..., None]) * -rate[..., None]
    slope = jnp.where(is_own, (others * rate)[..., None], rest)
    return vectorised(_log_share, own, others), jnp.sum(slope * tangents[0], axis=-1)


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
