"""What the forecasts of classes share."""

import abc

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..numerics import Batch, differs
from ._arrays import Data, as_data, common_batch_shape, for_jax, shape_of
from ._base import Forecast
from ._labels import check_labels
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

    @property
    @abc.abstractmethod
    def n_classes(self) -> int:
        """The number of classes."""

    def log_prob(self, outcome: Data) -> Batch:
        """The log probability of the outcome, accurate also where it is nearly 0.

        An outcome that is no class raises a `ValueError`, or gives NaN if it is a JAX array.
        """
        check_labels(forecast=self, outcome=outcome)
        outcome = as_data(outcome, "outcome")
        common_batch_shape({"forecast": self.batch_shape, "outcome": shape_of(outcome)})
        if not isinstance(outcome, jax.Array):
            with jax.ensure_compile_time_eval():
                _, need, bad, *_ = self.label_requirement(for_jax(outcome), self.n_classes)
            if np.any(bad := np.asarray(bad)):
                raise ValueError(f"`outcome` must {need}, got {np.asarray(outcome)[bad][0]}.")
        given = jax.tree.map(lambda a: jnp.asarray(for_jax(a)), (self, outcome))
        dtype = jnp.result_type(jnp.float32, *jax.tree.leaves(given))
        forecast, outcome = jax.tree.map(lambda a: a.astype(dtype), given)
        return forecast._log_prob(outcome) * _one_if_label(outcome, self.n_classes)

    @abc.abstractmethod
    def _log_prob(self, outcome: Batch) -> Batch:
        """The formula behind `log_prob`."""

    @staticmethod
    def at_outcome(per_class: Classes, outcome: Batch) -> Batch:
        """Each case's entry for its outcome, and NaN if that is no class."""
        is_label = _one_if_label(outcome, per_class.shape[-1])
        if (
            outcome.shape != per_class.shape[:-1]
            and jax.typeof(outcome).sharding.mesh.explicit_axes
        ):
            # A look-up that broadcasts has no sharding rule.
            is_own = ClassForecast.other_classes(per_class, outcome) == 0
            return jnp.where(is_own, per_class + jnp.zeros_like(is_own), 0).sum(-1) * is_label
        zeros = jnp.zeros_like(per_class[..., 0], jnp.int32)
        index = (outcome.astype(jnp.int32) + zeros)[..., None]
        per_class = per_class[(None,) * (index.ndim - per_class.ndim)]
        return jnp.take_along_axis(per_class, index, axis=-1, mode="clip")[..., 0] * is_label

    @staticmethod
    def other_classes(per_class: Classes, outcome: Batch) -> Classes:
        """0 for each case's outcome, and 1 for its other classes."""
        return differs(jnp.arange(per_class.shape[-1], dtype=outcome.dtype), outcome[..., None])

    @staticmethod
    def label_requirement(outcome: Batch, n_classes: int) -> Requirement:
        violated = (outcome < 0) | (outcome > n_classes - 1) | (jnp.floor(outcome) < outcome)
        return Requirement("outcome", f"be a class from 0 to {n_classes - 1}", violated, outcome)


def _one_if_label(outcome: Batch, n_classes: int) -> Batch:
    """1 for a class index, and else NaN. A look-up would clip or truncate it."""
    is_bad = ClassForecast.label_requirement(outcome, n_classes).violated | jnp.isnan(outcome)
    return jnp.where(is_bad, jnp.nan, 1)
