"""A traced function of one case, with its kernels and its derivatives."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import jaxpr_as_fun
from jaxtyping import Array

from .._meshless import no_mesh
from ._blocks import Layout
from ._graph import Graph, graph_of
from ._kernel import Kernel

Function = Callable[..., Sequence[Array]]


def of_chosen(function: Function, chosen: Sequence[int], arrays: Sequence[Any]) -> Function:
    """The function of the chosen arguments, with the others fixed."""

    def partial(*own: Array) -> Sequence[Array]:
        given = dict(zip(chosen, own, strict=True))
        return function(*(given.get(i, array) for i, array in enumerate(arrays)))

    return partial


class Case:
    """A function from arrays of the given types to a list of floating ones."""

    def __init__(self, function: Function, types: Sequence[Any]) -> None:
        self._in_x64 = jax.config.jax_enable_x64  # pyright: ignore[reportAttributeAccessIssue]
        with no_mesh():
            self.jaxpr = jax.make_jaxpr(function)(*types)
        self.inputs: list[Any] = list(self.jaxpr.in_avals)
        self.outputs: list[Any] = list(self.jaxpr.out_avals)
        self._kernels: dict[tuple[Layout, ...], Kernel | None] = {}
        self._derived: dict[Hashable, Case] = {}
        self.declined = ""
        """Why the compiler leaves it to XLA, once it has."""

    def __call__(self, *arrays: Array) -> list[Array]:
        return jaxpr_as_fun(self.jaxpr)(*arrays)

    def __repr__(self) -> str:
        return "Case()"

    @functools.cached_property
    def _graph(self) -> Graph:
        return graph_of(self.jaxpr)

    def kernel(self, layouts: tuple[Layout, ...], cases: int) -> Kernel | None:
        """`None` if there is none, or if XLA would be faster for so few cases."""
        if layouts not in self._kernels:
            try:
                with no_mesh(), jax.enable_x64(self._in_x64):
                    self._kernels[layouts] = None if self.declined else Kernel(self._graph, layouts)
            # Mostly an `UnsupportedError`. But a new JAX may give a known primitive new parameters.
            except Exception as reason:
                self._kernels[layouts], self.declined = None, repr(reason)
        kernel = self._kernels[layouts]
        return None if kernel and kernel.is_wasted_on(cases) else kernel

    def _derive(self, key: Hashable, function: Function, types: Sequence[Any]) -> Case:
        if key not in self._derived:
            with jax.enable_x64(self._in_x64):
                self._derived[key] = Case(function, types)
        return self._derived[key]

    def with_gradient(self, moving: tuple[int, ...]) -> Case | None:
        """The result and its gradient in each moving argument, if the result is one number."""

        def both(*arrays: Array) -> list[Array]:
            function, at = of_chosen(self, moving, arrays), (arrays[i] for i in moving)
            (value,), pull_back = jax.vjp(function, *at)
            return [value, *pull_back([jnp.ones_like(value)])]

        if [own.shape for own in self.outputs] != [()]:
            return None
        try:
            return self._derive(("gradient", moving), both, self.inputs)
        except ValueError, NotImplementedError:  # a `while` loop has only forward derivatives
            return None

    def tangents(self, moving: tuple[int, ...]) -> Case:
        """From the arguments and the moving ones' tangents, the results' tangents."""
        count = len(self.inputs)

        def changes(*arrays: Array) -> list[Array]:
            function, at = of_chosen(self, moving, arrays[:count]), (arrays[i] for i in moving)
            return jax.jvp(function, tuple(at), arrays[count:])[1]

        types = [*self.inputs, *(self.inputs[i] for i in moving)]
        return self._derive(("tangents", moving), changes, types)

    def transposed(self, linear: tuple[int, ...]) -> Case:
        """From the other arguments and the results' cotangents, those of the linear ones."""
        others = [i for i in range(len(self.inputs)) if i not in linear]

        def pulled_back(*arrays: Array) -> Sequence[Array]:
            known = dict(zip(others, arrays, strict=False))
            function = of_chosen(self, linear, list(map(known.get, range(len(self.inputs)))))
            pull_back = jax.linear_transpose(function, *(self.inputs[i] for i in linear))
            return pull_back(list(arrays[len(others) :]))

        types = [*(self.inputs[i] for i in others), *self.outputs]
        return self._derive(("transposed", linear), pulled_back, types)
