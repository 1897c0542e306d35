"""The description of a score, and the part of a call that compilation is keyed on."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from ..forecasts import Data, Forecast, Requirement, shape_of
from ..numerics import private_copy

Arguments = tuple[Any, ...]
Inputs = tuple[list[Data], Arguments, Any]
"""The arrays among the options, the arguments, and `where`."""


@dataclasses.dataclass(frozen=True, eq=False)
class Formula:
    """A function of a forecast and an outcome, or of plain vectors, case by case."""

    name: str
    compute: Callable[..., Any]
    """Takes the arguments as floating JAX arrays of one dtype, then the options. Returns an array,
    or a tuple of them, with the batch axes first. NaN in a forecast must give NaN."""
    accepts: tuple[type[Forecast], ...] = ()
    """The forecasts that it scores. Empty for a function of plain vectors."""
    requirements: Callable[..., list[Requirement]] | None = None
    """What it needs of valid data beyond the forecast's own needs. Called like `compute`."""
    stand_ins: Callable[..., tuple[Forecast, Data]] | None = None
    """A valid forecast and outcome for masked cases, where the options decide what is valid. Called
    like `compute`."""
    spoils_gradients: bool = False
    """Whether `compute` itself gives a NaN score a NaN gradient. A gradient alone then need not
    compute the score."""

    def batch_shapes(self, arguments: Arguments) -> list[tuple[int, ...]]:
        if not self.accepts:
            return [vector.shape[:-1] for vector in arguments]
        forecast, outcome = arguments
        shape = shape_of(outcome)
        return [forecast.batch_shape, shape[: len(shape) - forecast.outcome_ndim]]

    def leaf_batches(self, inputs: Inputs) -> list[tuple[int, ...]]:
        """The batch shape of each leaf."""
        option_arrays, arguments, where = inputs
        trees = zip(
            (*arguments, where), (*self.batch_shapes(arguments), shape_of(where)), strict=True
        )
        own = [shape_of(a)[: len(shape)] for tree, shape in trees for a in jax.tree.leaves(tree)]
        return [()] * len(option_arrays) + own

    def narrowed(self, arguments: Arguments) -> Arguments:
        if not self.accepts:
            return arguments
        forecast, outcome = arguments
        return type(forecast).narrowed(forecast), outcome  # equinox takes 20 µs to bind a method


class Skeleton(NamedTuple):
    """A pytree without its arrays."""

    structure: Any
    static: tuple[Hashable, ...]
    """The leaves, with `None` in place of each array."""

    def filled(self, arrays: Iterable[Data]) -> Any:
        rest = iter(arrays)
        return self.structure.unflatten(next(rest) if s is None else s for s in self.static)


def split(tree: Any) -> tuple[Skeleton, list[Data]]:
    leaves, structure = jax.tree.flatten(tree)
    static = tuple([None if _is_array(leaf) else leaf for leaf in leaves])
    return Skeleton(structure, static), [leaf for leaf in leaves if _is_array(leaf)]


def _is_array(leaf: Any) -> bool:
    return type(leaf) not in (float, int, bool) and isinstance(leaf, jax.Array | np.ndarray)


class Program(NamedTuple):
    """A formula with the static part of its options. Arrays in the options are passed apart."""

    formula: Formula
    skeleton: Skeleton

    @classmethod
    def split(cls, formula: Formula, options: tuple[Any, ...]) -> tuple[Program, list[Data]]:
        skeleton, arrays = split(options)
        return cls(formula, skeleton), list(map(private_copy, arrays))

    def options(self, arrays: list[Data]) -> tuple[Any, ...]:
        return self.skeleton.filled(arrays)
