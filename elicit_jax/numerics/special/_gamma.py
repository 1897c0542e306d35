"""Gamma and beta functions, in forms where the terms of size `x ln x` have cancelled on paper.

**Reference:** Loader (2000), "Fast and accurate computation of binomial probabilities".
"""

import functools
import math
import operator
from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import Array

from .._derivatives import divide
from ._elementary import power_series

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_STIRLING = tuple(b / (2 * j * (2 * j - 1)) for j, b in enumerate(_BERNOULLI, 1))
_HALF_STEP = tuple(c * (2 ** (1 - 2 * j) - 2) for j, c in enumerate(_STIRLING, 1))


def zeta(n: int) -> float:
    """Riemann's function, for the coefficients of series."""
    from scipy import special  # slow to import, and few families need it

    return float(special.zeta(n))


def _asymptotic(x: Array, coefficients: Sequence[float]) -> tuple[Array, int]:
    """`Σ c_j t^(1 - 2j)` and a count `n`, where `t` is `x` if that reaches `n`, else `x + n`."""
    shift, terms = (4, 4) if x.dtype == jnp.float32 else (10, 8)
    inverse = 1 / jnp.where(x < shift, x + shift, x)
    total = coefficients[terms - 1]
    for coefficient in reversed(coefficients[: terms - 1]):
        total = total * (inverse * inverse) + coefficient
    return total * inverse, shift


def _rising(x: Array, first: int, stop: int) -> Array:
    return functools.reduce(operator.mul, (x + i for i in range(first, stop)))


def _stirling_error(x: Array) -> Array:
    """`ln Γ(x) - (x - 1/2) ln x + x - ln √(2π)`."""
    series, n = _asymptotic(x, _STIRLING)
    steps = jnp.log((x + n) ** (n - 1) / _rising(x, 1, n)) + (x + 0.5) * jnp.log(
        1 + divide(float(n), x)
    )
    return series + jnp.where(x < n, steps - n, 0)


def log_gamma(x: Array) -> Array:
    """`ln Γ(x)` for `x > 0`, several times faster than JAX's."""
    series, n = _asymptotic(x, _STIRLING)
    t = jnp.where(x < n, x + n, x)
    steps = jnp.log(jnp.where(x < n, _rising(x, 0, n), 1))
    return (t - 0.5) * jnp.log(t) - t + LOG_ROOT_TWO_PI + series - steps


def log_half_step(x: Array) -> Array:
    """`ln(Γ(x + 1/2) / (Γ(x) √x))`, which tends to `-1 / (8x)`."""
    series, n = _asymptotic(x, _HALF_STEP)
    ratio = _rising(x, 1, n) / _rising(x + 0.5, 0, n)
    return series + jnp.where(x < n, jnp.log(ratio * ratio * x * (x + n)) / 2, 0)


def _log_beta_peak(a: Array, b: Array) -> Array:
    """The largest value of `log_beta_kernel`, which is at `x = a / (a + b)`."""
    errors = _stirling_error(a + b) - _stirling_error(a) - _stirling_error(b)
    return errors + jnp.log(a * divide(b, a + b)) / 2 - LOG_ROOT_TWO_PI


def log_beta(a: Array, b: Array) -> Array:
    """`ln B(a, b)`."""
    return -a * jnp.log1p(divide(b, a)) - b * jnp.log1p(divide(a, b)) - _log_beta_peak(a, b)


def _deviance(count: Array, mean: Array, excess: Array) -> Array:
    """`count ln(count / mean) + excess`, where `excess` is an accurate `mean - count`."""
    v = divide(excess, count + mean)
    odd_powers = v * v * power_series(v * v, lambda n: 2 / (2 * n + 3), 0.09)
    far = excess - count * jnp.log(divide(mean, count))
    return jnp.where(jnp.abs(v) < 0.3, v * (excess - count * odd_powers), far)


def log_gamma_kernel(a: Array, x: Array) -> Array:
    """`ln(x^a e^-x / Γ(a))`, for positive `a` and `x`."""
    return jnp.log(a) / 2 - LOG_ROOT_TWO_PI - _stirling_error(a) - _deviance(a, x, x - a)


def log_beta_kernel(a: Array, b: Array, x: Array, y: Array) -> Array:
    """`ln(x^a y^b / B(a, b))`, for positive arguments with `x + y = 1`."""
    gap = a * y - b * x
    return _log_beta_peak(a, b) - _deviance(a, (a + b) * x, -gap) - _deviance(b, (a + b) * y, gap)
