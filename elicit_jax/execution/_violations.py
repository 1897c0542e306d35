"""Naming the argument and index behind a NaN score on host data."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..forecasts import Data, any_violation, shape_of
from ..numerics import private_copy
from ._formula import Arguments, Program
from ._rules import requirements

_BLOCK_SIZE = 1 << 18
_SECOND = ("outcome", "level")  # the names of the argument that follows the forecast


class InvalidCaseError(ValueError):
    """Invalid host data. Whoever scored a part of an array can name the place in the whole."""

    def __init__(self, head: str, tail: str, index: tuple[int, ...], in_outcome: bool) -> None:
        super().__init__(head, tail, index, in_outcome)
        self.head, self.tail, self.index, self.in_outcome = head, tail, index, in_outcome

    def __str__(self) -> str:
        index = self.index
        place = f" at index {index[0] if len(index) == 1 else index}" if index else ""
        return self.head + place + self.tail


def raise_if_invalid(
    program: Program,
    option_arrays: list[Data],
    arguments: Arguments,
    scores: np.ndarray,
    batch: tuple[int, ...],
) -> None:
    """Look at the cases that scored NaN, and raise for the first that is invalid, not missing."""
    suspects = np.flatnonzero(np.isnan(scores).any(tuple(range(len(batch), scores.ndim))))
    shapes = program.formula.batch_shapes(arguments)

    def pick(cases: Any) -> Arguments:
        index = np.unravel_index(cases, batch) if batch else ()
        return tuple(
            jax.tree.map(functools.partial(_at, _own_index(index, shape)), argument)
            for argument, shape in zip(arguments, shapes, strict=True)
        )

    case_size = sum(np.size(leaf) for leaf in jax.tree.leaves(pick(suspects[0])))
    rows = max(1, min(_BLOCK_SIZE // case_size, 64 if len(suspects) <= 64 else _BLOCK_SIZE))
    for start in range(0, len(suspects), rows):
        block = np.resize(suspects[start : start + rows], rows)  # few lengths, few compilations
        invalid = _any_violation(program, option_arrays, pick(block))
        if invalid is None:
            return
        if np.any(invalid := np.asarray(invalid)):
            case = block[invalid.argmax()]
            index = np.unravel_index(case, batch) if batch else ()
            own = [_own_index(index, shape) for shape in shapes]
            raise _describe(requirements(program, option_arrays, pick(case)), *own)


@functools.partial(jax.jit, static_argnums=0)
def _any_violation(program: Program, option_arrays: list[Data], arguments: Arguments) -> Any:
    found = requirements(program, option_arrays, arguments)
    return any_violation(found) if found else None


def _own_index(index: tuple[Any, ...], shape: tuple[int, ...]) -> tuple[Any, ...]:
    """The index into an argument that was broadcast to the batch."""
    return tuple(i % size for i, size in zip(index[len(index) - len(shape) :], shape, strict=True))


def _at(index: tuple[Any, ...], leaf: Data) -> Data:
    return leaf[index] if shape_of(leaf) else private_copy(leaf)


def _describe(found: list[Any], forecast_index: Any, outcome_index: Any) -> InvalidCaseError:
    broken = next(requirement for requirement in found if jnp.any(requirement.violated))
    index, value = outcome_index if broken.argument in _SECOND else forecast_index, broken.values
    if broken.per_entry:
        entry = int(broken.violated.argmax())
        index, value = (*index, entry), None if value is None else value[entry]
    place = tuple(map(int, index)), broken.argument in _SECOND
    if value is None:
        return InvalidCaseError(f"`{broken.argument}`", f" must {broken.need}.", *place)
    shown = np.array2string(np.asarray(value), separator=", ", threshold=12).replace("\n", "")
    return InvalidCaseError(f"`{broken.argument}` must {broken.need}, got {shown}", ".", *place)
