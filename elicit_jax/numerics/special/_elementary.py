"""Elementary functions at their removable singularities and at the ends of their range."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array


def polynomial(x: Array, coefficients: Sequence[Any]) -> Any:
    """The coefficients start with the constant."""
    return functools.reduce(lambda total, c: total * x + c, coefficients[::-1])


def power_series(x: Array, coefficient: Callable[[int], float], radius: float) -> Array:
    """`Σ coefficient(n) x^n`, with the terms that value and slope need for `|x| <= radius`."""
    negligible = float(jnp.finfo(x.dtype).eps) * abs(coefficient(0))
    count = next(
        n for n in itertools.count(3) if n * abs(coefficient(n)) * radius ** (n - 1) < negligible
    )
    return polynomial(x, [float(coefficient(n)) for n in range(count)])


def expm1_ratio(x: Array) -> Array:
    """`(e^x - 1) / x`."""
    return jnp.where(jnp.abs(x) < 0.5, _expm1_series(x), (jnp.exp(x) - 1) * (1 / x))


def one_minus_exp(x: Array) -> Array:
    """`-expm1(x)`, which XLA computes several times more slowly."""
    return jnp.where(jnp.abs(x) < 0.5, -x * _expm1_series(x), 1 - jnp.exp(x))


def _expm1_series(x: Array) -> Array:
    return power_series(x, lambda n: 1 / math.factorial(n + 1), 0.5)


def log1p_ratio(x: Array) -> Array:
    """`ln(1 + x) / x`."""
    # ln(1 + x) = 2 atanh(v), whose series has half the terms.
    v = x / (2 + x)
    series = power_series(v * v, lambda n: 1 / (2 * n + 1), 0.04) * (1 - v)
    return jnp.where(jnp.abs(v) < 0.2, series, jnp.log(1 + x) * (1 / x))


def clamp(x: Any, lower: Any, upper: Any) -> Array:
    """`clip`, whose derivative is that of the value chosen even if another is not finite."""
    return jnp.where(x < lower, lower, jnp.where(x > upper, upper, x))


def fold(x: Array) -> Array:
    """`|x|` with slope 1 at 0, for smooth functions written in terms of `|x|` and `x < 0`."""
    return jnp.where(x < 0, -x, x)


def log_or_least(x: Array) -> Array:
    """The logarithm, and a constant `-inf` from 0 down."""
    return jnp.where(x <= 0, -jnp.inf, jnp.log(x))


def exp_or_zero(x: Array) -> Array:
    """The exponential, and a constant 0 where it underflows."""
    value = jnp.exp(x)
    return jnp.where(value == 0, 0, value)


def times_log(factor: Array, log: Array) -> Array:
    """`factor * log`, with `0 ln 0 = 0` and no derivative where the logarithm is `-inf`."""
    limit = jnp.where(factor == 0, 0, jnp.where(factor > 0, -jnp.inf, jnp.inf))
    return jnp.where(log == -jnp.inf, limit, factor * log)


def log1mexp(x: Array) -> Array:
    """`ln(1 - e^x)`, and `-inf` from 0 up."""
    return jnp.where(x > -0.7, log_or_least(-jnp.expm1(x)), jnp.log1p(-exp_or_zero(x)))


def log_add(a: Array, b: Array) -> Array:
    """`ln(e^a + e^b)`."""
    top, other = jnp.where(a < b, b, a), jnp.where(a < b, a, b)
    return jnp.where(jnp.isinf(top), top, top + jnp.log1p(exp_or_zero(other - top)))
