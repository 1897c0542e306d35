"""What the rules for every score need to know of a forecast."""

import abc
import functools
import inspect
import itertools
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from ._arrays import Data, Shape
from ._labels import Axes, axes_of, common_axes
from ._requirements import Requirement


class Labelled(eqx.Module):
    """A module that remembers the labels of its arrays, to check those that it meets."""

    # The labels of the arrays that it was made of. As a field they would be part of the pytree:
    # `jit` would compile for each set and keep it alive, and a cut batch would keep them all.
    __slots__ = ("_outcome_axes",)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        if any(map(axes_of, (*args, *kwargs.values()), itertools.repeat("argument"))):
            given = inspect.signature(cls.__init__).bind(self, *args, **kwargs).arguments
            del given["self"]
            self._labelled(cls._axes_from(**given))
        return self

    def _labelled(self, axes: Axes) -> Self:
        """Label a module that has just been made."""
        object.__setattr__(self, "_outcome_axes", axes)
        return self

    def __setstate__(self, state: Any) -> None:
        """For `pickle` and `copy`, which cannot set the slot of a frozen object by themselves."""
        for attributes in state if isinstance(state, tuple) else [state]:
            for name, value in attributes.items():
                object.__setattr__(self, name, value)

    @classmethod
    def _axes_from(cls, **arguments: Any) -> Axes:
        """The labelled axes of an outcome, from the constructor's arguments, which must agree."""
        return common_axes(axes_of(value, name) for name, value in arguments.items())


class Forecast(Labelled):
    """A batch of predictions. Every array in it has the batch axes first.

    The methods of a forecast are formulas for the scores to use: they expect floating JAX arrays of
    one dtype and check nothing.
    """

    may_lose_nan: ClassVar[bool] = False
    """Whether its formulas choose among branches, and so need not pass on a missing parameter."""
    is_prepared_once: ClassVar[bool] = True
    """Whether its formulas for a batch sort or normalise it once for all outcomes that share it."""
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
        """Move an outcome onto a bound if the two are equal in float32. For mixed precisions."""
        return outcome

    def narrowed(self) -> Self:
        """For the formulas alone: with batch axes of length 1 in an array that all cases share."""
        return self

    def _for_derivatives(self, formula: str | None) -> Self:
        """A nearly equal forecast, if the named formula would lose a derivative at this one."""
        return self

    def placeholder(self) -> Self:
        """A valid forecast of the same shape, to stand in for masked cases."""
        return jax.tree.map(jnp.ones_like, self)

    def likely_outcome(self) -> Data:
        """An outcome at which every score is finite, to stand in for masked cases."""
        return 0.0
