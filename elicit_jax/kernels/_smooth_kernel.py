"""Kernels with one number for each case, whose tuned forms return its gradient too."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array

from ..numerics import jvp_of_moving
from ._row_kernel import Form, RowKernel, Target

Static = tuple[tuple[str, Hashable], ...]


class SmoothKernel:
    """A differentiable function of each case. The arguments are those of a `RowKernel`.

    The last argument that is not shared has no event axes. `tuned` and `triton` take a target and
    `with_gradient`. Their forms return the value and, if asked, its gradient in each argument that
    is not shared. All other derivatives are taken of `plain`, which returns the value alone.
    """

    def __init__(
        self,
        name: str,
        *,
        event_ndims: tuple[int, ...],
        plain: Callable[..., Array],
        tuned: Callable[[Target, bool], Form | None],
        triton: Callable[[Target, bool], Form | None],
        in_lanes: Form,
    ) -> None:
        self.plain, self._event_ndims = plain, event_ndims
        n = len(event_ndims)
        value = RowKernel(
            name,
            event_ndims=event_ndims,
            outputs_like=(n - 1,),
            plain=lambda *arrays, **static: [plain(*arrays, **static)],
            tuned=lambda target: tuned(target, False),
            triton=lambda target: triton(target, False),
            in_lanes=functools.partial(self._case_by_case, in_lanes, with_gradient=False),
        )
        both = RowKernel(
            f"{name}_and_gradient",
            event_ndims=event_ndims,
            outputs_like=(n - 1, *range(n)),
            plain=self.plain_with_gradient,
            tuned=lambda target: tuned(target, True),
            triton=lambda target: triton(target, True),
            in_lanes=functools.partial(self._case_by_case, in_lanes, with_gradient=True),
        )
        self._align = value.align
        self._value = _with_rule(value, self._value_jvp)
        self._both = _with_rule(both, self._both_jvp)

    def __call__(self, *arrays: Array, **static: Hashable) -> Array:
        return self._value(tuple(static.items()), *self._align(arrays))[0]

    def plain_with_gradient(self, *arrays: Array, **static: Hashable) -> list[Array]:
        n = len(self._event_ndims)
        value, pull_back = jax.vjp(lambda *a: self.plain(*a, *arrays[n:], **static), *arrays[:n])
        return [value, *pull_back(jnp.ones_like(value))]

    def _case_by_case(self, form: Form, *arrays: Array, **static: Hashable) -> Sequence[Array]:
        n = len(self._event_ndims)
        function: Any = lambda *own: form(*own, *arrays[n:], **static)  # noqa: E731
        for _ in range(arrays[n - 1].ndim):
            function = jax.vmap(function)
        return function(*arrays[:n])

    def _value_jvp(self, static: Static, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        value, *gradients = self._both(static, *primals)
        if any(map(_moves, tangents[len(gradients) :])):
            # A gradient in a shared argument for each case would not fit in memory.
            return [value], [_jvp(self.plain, static, primals, tangents)]
        changes = (
            jnp.sum(gradient * tangent, tuple(range(-ndim, 0)))
            for gradient, tangent, ndim in zip(gradients, tangents, self._event_ndims, strict=False)
            if _moves(tangent)
        )
        return [value], [sum(changes, jnp.zeros_like(value))]

    def _both_jvp(self, static: Static, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        changes = _jvp(self.plain_with_gradient, static, primals, tangents)
        return self._both(static, *primals), changes


def _with_rule(kernel: RowKernel, rule: Callable[..., Any]) -> Callable[..., list[Array]]:
    def call(static: Static, *arrays: Array) -> list[Array]:
        return list(kernel(*arrays, **dict(static)))

    function = jax.custom_jvp(call, nondiff_argnums=(0,))
    function.defjvp(rule, symbolic_zeros=True)
    return function


def _moves(tangent: Any) -> bool:
    return not isinstance(tangent, SymbolicZero)


def _jvp(
    function: Callable[..., Any], static: Static, primals: Sequence[Array], tangents: Sequence[Any]
) -> Any:
    return jvp_of_moving(functools.partial(function, **dict(static)), primals, tangents)[1]
