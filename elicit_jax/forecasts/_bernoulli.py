"""Forecasts of a binary event."""

from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..numerics import Batch
from ._arrays import Data, Shape, as_data, shape_of
from ._classes import Classes, ClassForecast
from ._domains import PROBABILITY, REAL, parameter
from ._requirements import Requirement


class Bernoulli(ClassForecast):
    """Forecasts of a binary event, from its `prob` or its `logit`, of shape `[*batch]`.

    Outcomes are 0 and 1, or booleans. An entropy sees the two classes `(1 - prob, prob)`.
    """

    prob: Data | None = parameter(PROBABILITY)
    logit: Data | None = parameter(REAL)

    def __init__(self, prob: Data | None = None, *, logit: Data | None = None) -> None:
        if (prob is None) == (logit is None):
            raise TypeError("Give one of the two: `Bernoulli(prob=p)`, `Bernoulli(logit=z)`.")
        self.prob = None if prob is None else as_data(prob, "prob")
        self.logit = None if logit is None else as_data(logit, "logit")

    @property
    def _given(self) -> Data:
        return self.prob if self.logit is None else self.logit

    @property
    def batch_shape(self) -> Shape:
        return shape_of(self._given)

    @property
    def n_classes(self) -> int:
        return 2

    def requirements(self, outcome: Array, eps: float) -> list[Requirement]:
        label = self.label_requirement(outcome, self.n_classes)
        if (prob := self.prob) is None:
            return [label]
        return [Requirement("prob", "lie in [0, 1]", (prob < 0) | (prob > 1), prob), label]

    def placeholder(self) -> Self:
        return jax.tree.map(lambda a: jnp.full_like(a, 0.5), self)

    def likely_outcome(self) -> Data:
        return (self._given > (0.5 if self.logit is None else 0)).astype(self._given.dtype)

    def class_probs(self) -> Classes:
        if self.logit is None:
            return jnp.stack([1 - self._given, self._given], axis=-1)
        return _sigmoid(jnp.stack([-self.logit, self.logit], axis=-1))

    def class_log_probs(self) -> Classes | None:
        if self.logit is None:
            return None
        return _log_sigmoid(jnp.stack([-self.logit, self.logit], axis=-1))

    def _miss_prob(self, outcome: Batch) -> Batch:
        """The probability given to what did not happen."""
        if self.logit is None:
            return outcome + (1 - 2 * outcome) * self._given
        return _sigmoid((1 - 2 * outcome) * self.logit)

    def _log_prob(self, outcome: Batch) -> Batch:
        if self.logit is not None:
            return _log_sigmoid((2 * outcome - 1) * self.logit)
        happened = outcome == 1
        hit = jnp.log(jnp.where(happened, self._given, 1))
        return hit + jnp.log1p(jnp.where(happened, 0, (outcome - 1) * self._given))


# JAX's own rules form `1 - sigmoid(x)`, which rounds to 0 where the true slope is only small.
@jax.custom_jvp
def _sigmoid(x: Array) -> Array:
    return jax.nn.sigmoid(x)


@jax.custom_jvp
def _log_sigmoid(x: Array) -> Array:
    return jnp.minimum(x, 0) - jnp.log1p(jnp.exp(-jnp.abs(x)))


_sigmoid.defjvps(lambda tangent, value, x: tangent * (_sigmoid(x) * _sigmoid(-x)))
_log_sigmoid.defjvps(lambda tangent, value, x: tangent * _sigmoid(-x))
