"""Naming the argument and index behind a NaN score on host data.

The lane compiler looks where it can, because XLA would wait for ever in a forked process.
"""

import functools
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..forecasts import Data, Requirement, any_violation, shape_of
from ..kernels import lanes
from ..numerics import private_copy
from ._formula import Arguments, Program
from ._one_case import Type, case_of, types_of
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

    first = pick(suspects[0])
    leaves, structure = jax.tree.flatten((option_arrays, first))
    checks = _checks(program, structure, types_of(leaves))
    if not checks.found:
        return
    case_size = sum(map(np.size, jax.tree.leaves(first)))
    rows = max(1, min(_BLOCK_SIZE // case_size, 64 if len(suspects) <= 64 else _BLOCK_SIZE))
    for start in range(0, len(suspects), rows):
        block = np.resize(suspects[start : start + rows], rows)  # few lengths, few compilations
        if (invalid := checks.are_violated(option_arrays, pick(block), rows)).any():
            case = block[invalid.argmax()]
            index = np.unravel_index(case, batch) if batch else ()
            own = [_own_index(index, shape) for shape in shapes]
            raise _describe(checks.of_one(option_arrays, pick(case)), *own)


class _Checks:
    """A formula's requirements, for cases whose leaves have these types."""

    def __init__(self, program: Program, structure: Any, types: tuple[Type, ...]) -> None:
        self._program, self.found = program, []
        self._like: Any = None  # the types of each requirement's arrays, once `details` is traced

        def of_leaves(*leaves: Any) -> list[Requirement]:
            return requirements(program, *structure.unflatten(leaves))

        def is_violated(*leaves: Any) -> list[Any]:
            found = of_leaves(*leaves)
            self.found = [own._replace(violated=None, values=None) for own in found]
            return [jnp.asarray(any_violation(found), jnp.float32)]

        def details(*leaves: Any) -> list[Any]:
            pairs = [(own.violated, own.values) for own in of_leaves(*leaves)]
            self._like = jax.tree.map(jax.typeof, pairs)
            return [jnp.asarray(own, float) for own in jax.tree.leaves(pairs)]

        self._is_violated = case_of(is_violated, types)
        self._details = functools.cache(lambda: case_of(details, types))

    def are_violated(self, option_arrays: list[Data], arguments: Arguments, n: int) -> np.ndarray:
        """For each of `n` cases."""
        if outputs := _in_lanes(self._is_violated, (option_arrays, arguments), n):
            return outputs[0] > 0
        return np.asarray(_any_violation(self._program, option_arrays, arguments))

    def of_one(self, option_arrays: list[Data], arguments: Arguments) -> list[Requirement]:
        if not (outputs := _in_lanes(self._details(), (option_arrays, arguments), 1)):
            return requirements(self._program, option_arrays, arguments)
        rest = iter(outputs)
        pairs = jax.tree.map(lambda like: next(rest)[0].astype(like.dtype), self._like)
        return [
            own._replace(violated=violated, values=values)
            for own, (violated, values) in zip(self.found, pairs, strict=True)
        ]


_checks = functools.lru_cache(maxsize=256)(_Checks)


def _in_lanes(case: lanes.Case, inputs: Any, n: int) -> list[np.ndarray] | None:
    """The outputs for `n` cases. A leaf has them on its first axis, or is shared by all."""
    arrays = [np.asarray(leaf, order="C") for leaf in jax.tree.leaves(inputs)]
    layouts: list[lanes.Layout] = [
        "shared" if array.ndim == own.ndim else "packed"
        for array, own in zip(arrays, case.inputs, strict=True)
    ]
    layouts.extend("packed" for _ in case.outputs)
    # However few the cases are: idle lanes cost less than XLA's compilation would.
    if not (lanes.is_available() and (kernel := case.kernel(tuple(layouts), sys.maxsize))):
        return None
    outputs = [np.empty((n, *own.shape), own.dtype) for own in case.outputs]
    lanes.call(kernel, arrays, [0] * len(arrays), outputs, n)
    return outputs


@functools.partial(jax.jit, static_argnums=0)
def _any_violation(program: Program, option_arrays: list[Data], arguments: Arguments) -> Any:
    return any_violation(requirements(program, option_arrays, arguments))


def _own_index(index: tuple[Any, ...], shape: tuple[int, ...]) -> tuple[Any, ...]:
    """The index into an argument that was broadcast to the batch."""
    return tuple(i % size for i, size in zip(index[len(index) - len(shape) :], shape, strict=True))


def _at(index: tuple[Any, ...], leaf: Data) -> Data:
    return leaf[index] if shape_of(leaf) else private_copy(leaf)


def _describe(found: list[Any], forecast_index: Any, outcome_index: Any) -> InvalidCaseError:
    broken = next(requirement for requirement in found if np.any(requirement.violated))
    index, value = outcome_index if broken.argument in _SECOND else forecast_index, broken.values
    if broken.per_entry:
        entry = int(broken.violated.argmax())
        index, value = (*index, entry), None if value is None else value[entry]
    place = tuple(map(int, index)), broken.argument in _SECOND
    if value is None:
        return InvalidCaseError(f"`{broken.argument}`", f" must {broken.need}.", *place)
    shown = np.array2string(np.asarray(value), separator=", ", threshold=12).replace("\n", "")
    return InvalidCaseError(f"`{broken.argument}` must {broken.need}, got {shown}", ".", *place)
