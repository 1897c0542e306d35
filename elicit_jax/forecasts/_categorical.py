"""Forecasts of one among `k` classes."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, DTypeLike

from ..kernels import row_sum
from ..numerics import Batch
from ._arrays import Data, Shape, as_data, shape_of
from ._classes import Classes, ClassForecast
from ._domains import LOGITS, SHARES, parameter
from ._labels import Axes, last_labels, without_last
from ._logits import log_prob_from_logits
from ._requirements import Requirement

_MOST_CLASSES = 1 << 24  # labels travel as floats, so that NaN can mark a missing one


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

    @classmethod
    def _axes_from(cls, **given: Any) -> Axes:
        for name, value in given.items():
            _check_class_order(value, name)
        return without_last(super()._axes_from(**given), 1)

    @property
    def _given(self) -> Data:
        return self.probs if self.logits is None else self.logits

    @property
    def batch_shape(self) -> Shape:
        return self._given.shape[:-1]

    @property
    def n_classes(self) -> int:
        return self._given.shape[-1]

    def requirements(self, outcome: Array, eps: float) -> list[Requirement]:
        label = self.label_requirement(outcome, self.n_classes)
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

    def _log_prob(self, outcome: Batch) -> Batch:
        if self.logits is None:
            log_prob = jnp.log(self.at_outcome(self._given, outcome))
            return jnp.where(jnp.isnan(self._total()), jnp.nan, log_prob)
        return log_prob_from_logits(self.logits, outcome)


def _check_class_order(value: Any, name: str) -> None:
    """Refuse a last axis labelled with the classes in another order, as `value_counts` gives."""
    labels = last_labels(value)
    if labels is None or (own := np.asarray(labels)).dtype.kind not in "fiub":
        return
    classes = np.arange(len(own))
    if np.array_equal(np.sort(own), classes) and not np.array_equal(own, classes):
        raise ValueError(
            f"The last axis of `{name}` has the labels {own}, but class j is read at position j. "
            "Sort it by its labels, or pass `.values` to match by position."
        )


def sum_tolerance(dtype: DTypeLike, given_eps: float = 0.0) -> float:
    """How far from 1 probabilities may sum in `dtype`, if they were stored with `given_eps`."""
    # The last term keeps 0.999, a usual sum after rounding to three decimals, on the valid side.
    return max(1e-3, 4 * given_eps) + 4 * float(jnp.finfo(dtype).eps)


def _unless_negative(prob: Array, _unused: Array) -> Array:
    return prob - jnp.minimum(prob, 0) * jnp.finfo(prob.dtype).max
