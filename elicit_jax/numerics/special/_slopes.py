"""Giving a function the derivatives that are known on paper."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array


def with_slopes(
    function: Callable[..., Any], slopes: Callable[..., Sequence[Any]]
) -> Callable[..., Any]:
    """An elementwise function with the given derivatives in its first arguments.

    `slopes(result, *arguments)` returns one derivative, shaped like the result, for each of those.
    The remaining arguments are left to autodiff. Compiled programs keep both functions, so neither
    may close over a tracer, nor over a forecast that holds one.
    """
    ruled = jax.custom_jvp(lambda *arguments: function(*arguments))

    def rule(primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        result = ruled(*primals)
        known = slopes(result, *primals)
        changes = [jax.tree.map(jnp.zeros_like, result)]
        for i, tangent in enumerate(tangents):
            if isinstance(tangent, SymbolicZero):
                continue
            if i < len(known):
                changes.append(jax.tree.map(lambda slope, step=tangent: slope * step, known[i]))
                continue

            def of_one(own: Array, i: int = i) -> Any:
                return function(*primals[:i], own, *primals[i + 1 :])

            changes.append(jax.jvp(of_one, (primals[i],), (tangent,))[1])
        return result, jax.tree.map(lambda *terms: sum(terms), *changes)

    ruled.defjvp(rule, symbolic_zeros=True)
    return ruled
