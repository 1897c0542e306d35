"""What the forecasts of classes share."""

import abc

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..numerics import Batch, differs
from ._base import Forecast
from ._requirements import Requirement

Classes = Float[Array, "*batch k"]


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
