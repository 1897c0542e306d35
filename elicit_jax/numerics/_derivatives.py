"""Elementwise functions with derivative rules of their own."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array


@jax.custom_jvp
def divide(numerator: Array, denominator: Array) -> Array:
    """A quotient whose derivative does not square the denominator, which may overflow."""
    return numerator / denominator


@divide.defjvp
def _divide_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    quotient = divide(*primals)
    # XLA would merge a quotient with the next into one whose denominator overflows after all.
    return quotient, (tangents[0] - quotient * tangents[1]) * (1 / primals[1])


@jax.custom_jvp
def tangent_only(x: Array) -> Array:
    """Zero, with the derivatives of `x`: the complement of `stop_gradient`.

    Code that is not differentiated never computes `x`.
    """
    # Not `zeros_like`: under `vmap`, JAX needs the value to be batched wherever the tangent is.
    return jnp.where(False, x, 0)


tangent_only.defjvp(lambda primals, tangents: (tangent_only(*primals), *tangents))


def nan_gradient_where(condition: Array, x: Array) -> Array:
    """Zero, whose derivative in `x` is NaN where the condition holds.

    Selects and look-ups would otherwise give a NaN score plausible zeros for a gradient.
    """
    return tangent_only(jnp.where(condition, jnp.nan, 0).astype(x.dtype) * x)


def ramp(x: Array) -> Array:
    """`max(x, 0)` with slope 1/2 at 0, as the convention sign(0) = 0 requires."""
    return jnp.where(x < 0, 0, jnp.where(x == 0, x / 2, x))


@jax.custom_jvp
def magnitude(x: Array) -> Array:
    """`|x|` with slope 0 at 0, where JAX's has slope 1."""
    return jnp.abs(x)


magnitude.defjvp(lambda primals, tangents: (magnitude(*primals), jnp.sign(*primals) * tangents[0]))


def jvp_of_moving(
    function: Callable[..., Any], primals: Sequence[Array], tangents: Sequence[Any]
) -> tuple[Any, Any]:
    """`jax.jvp`, in those arguments alone whose tangents are not symbolic zeros."""
    moving = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)]

    def of_moving(*own: Array) -> Any:
        given = dict(zip(moving, own, strict=True))
        return function(*(given.get(i, primal) for i, primal in enumerate(primals)))

    return jax.jvp(of_moving, [primals[i] for i in moving], [tangents[i] for i in moving])
