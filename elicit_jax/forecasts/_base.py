"""What the rules for every score need to know of a forecast."""

import abc
import functools
from typing import ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from ._arrays import Data, Shape
from ._requirements import Requirement


class Forecast(eqx.Module):
    """A batch of predictions. Every array in it has the batch axes first.

    The methods of a forecast are formulas for the scores to use: they expect floating JAX arrays of
    one dtype and check nothing.
    """

    may_lose_nan: ClassVar[bool] = False
    """Whether its formulas choose among branches, and so need not pass on a missing parameter."""
    has_long_formulas: ClassVar[bool] = False
    """Whether they are slow to compile, and so cut a long batch into parts themselves."""
    unrolls_events: ClassVar[bool] = False
    """Whether they are one loop over the cases, although its arrays have event axes."""
    shown_as: ClassVar[str | None] = None
    """The one forecast that stands for this kind in a message, if there are too many to list."""

    @property
    @abc.abstractmethod
    def batch_shape(self) -> Shape:
        """The shape of the batch."""

    @property
    def outcome_ndim(self) -> int:
        """The number of event axes of an outcome."""
        return 0

    def check_outcome(self, shape: Shape) -> None:
        """Raise a `ValueError` if outcomes of this shape have the wrong event axes."""

    def requirements(self, outcome: Array, eps: float) -> list[Requirement]:
        """What valid data satisfies. `eps` is that of the dtype in which the user gave it."""
        return []

    def has_missing(self) -> Bool[Array, "*batch"]:
        """Which cases hold a NaN."""
        ndim = len(self.batch_shape)
        missing = (jnp.isnan(leaf).any(range(ndim, leaf.ndim)) for leaf in jax.tree.leaves(self))
        return functools.reduce(jnp.logical_or, missing)

    def snapped(self, outcome: Array) -> Array:
        """For float32 beside float64: outcomes that only rounding keeps off a bound, put on it."""
        return outcome

    def placeholder(self) -> Self:
        """A valid forecast of the same shape, to stand in for masked cases."""
        return jax.tree.map(jnp.ones_like, self)

    def likely_outcome(self) -> Data:
        """An outcome at which every score is finite, to stand in for masked cases."""
        return 0.0
