"""Elementwise primitives in terms of arithmetic and bits. Each takes and returns scalars.

Subnormal numbers count as 0 here, as they do in XLA.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from ...numerics.special import polynomial, scaled_erfc
from ._code import UnsupportedError

# ln 2 in two parts, of which the first has so few bits that its product with an exponent is exact.
_LN2 = {
    4: (0.693359375, -2.1219444005469058e-4),
    8: (0.6931471803691238, 1.9082149292705877e-10),
}

# `erf(x) / x` as a ratio of polynomials in x², fitted for the least relative error up to the end,
# from which erf is 1 in float32.
_ERF_END = 3.84
# fmt: off
_ERF_RATIO = (
    (1.12837914, 0.185582151, 0.050999925, 0.00342246245, 0.000229132219),
    (1.0, 0.497800531, 0.111134762, 0.0140996341, 0.00102085013, 2.35116597e-05, -1.17407131e-07),
)
# fmt: on


def _bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x, np.dtype(f"i{x.dtype.itemsize}"))


def _by_width(x: Array, single: int, double: int) -> int:
    return single if x.dtype == np.float32 else double


def _reduced(x: Array, low: Array | None = None, degree: int = 0) -> tuple[Array, Array]:
    """For `x + low = n ln 2 + r`: `n` in the place of a float's exponent, and `exp(r) - 1`."""
    digits, (high_ln2, low_ln2) = jnp.finfo(x.dtype).nmant, _LN2[x.dtype.itemsize]
    # Adding this number rounds to an integer, and leaves that in the last bits.
    shifted = (x if low is None else x + low) * (1 / math.log(2)) + 1.5 * 2.0**digits
    n = shifted - 1.5 * 2.0**digits
    r = x - n * high_ln2 - (n * low_ln2 if low is None else n * low_ln2 - low)
    series = [1 / math.factorial(k) for k in range(2, (degree or _by_width(x, 7, 13)) + 1)]
    return _bits(shifted) << digits, r + r * r * polynomial(r, series)


def _log_limits(x: Array) -> tuple[Any, Any]:
    """The range of the numbers whose `exp` is a normal float."""
    info = np.finfo(x.dtype)
    ends = (x.dtype.type(math.log(end)) for end in (info.tiny, info.max))
    return tuple(np.nextafter(end, x.dtype.type(0)) for end in ends)  # pyright: ignore


def _exp(x: Array, low: Array | None = None, degree: int = 0) -> Array:
    (exponent, excess), (least, greatest) = _reduced(x, low, degree), _log_limits(x)
    value = lax.bitcast_convert_type(_bits(1 + excess) + exponent, x.dtype)
    whole = x if low is None else x + low
    return jnp.where(whole <= greatest, jnp.where(whole >= least, value, 0), whole + np.inf)


def _expm1(x: Array) -> Array:
    exponent, excess = _reduced(x, degree=_by_width(x, 8, 13))
    # Half of `2^n`, which itself may overflow.
    half = lax.bitcast_convert_type(_bits(jnp.full_like(x, 0.5)) + exponent, x.dtype)
    value = jnp.where(exponent == 0, excess, 2 * (half * excess + (half - 0.5)))
    return jnp.where(x <= _log_limits(x)[1], jnp.where(x >= -40, value, -1), x + np.inf)


def _log(x: Array, excess: Any = 0.0, terms: int = 0) -> Array:
    """`log(x) + excess`. With `x = 2^n (1 + f)`, it sums the series of `2 atanh(f / (2 + f))`."""
    digits, (high_ln2, low_ln2) = jnp.finfo(x.dtype).nmant, _LN2[x.dtype.itemsize]
    exponent = (_bits(x) - _bits(jnp.full_like(x, math.sqrt(0.5)))) >> digits
    f = lax.bitcast_convert_type(_bits(x) - (exponent << digits), x.dtype) - 1
    n, s, half_square = exponent.astype(np.int32).astype(x.dtype), f / (2 + f), 0.5 * f * f
    series = [2 / (2 * k + 3) for k in range(terms or _by_width(x, 4, 10))]
    small = s * (half_square + s * s * polynomial(s * s, series)) + (n * low_ln2 + excess)
    value = n * high_ln2 + (f - (half_square - small))
    return jnp.where(x < 0, np.nan, jnp.where(x == 0, -np.inf, jnp.where(x < np.inf, value, x)))


def _log1p(x: Array) -> Array:
    rounded = 1 + x
    return _log(rounded, (x - (rounded - 1)) / rounded)


def _first_half(x: Array) -> Array:
    """Of its digits, so that the square is exact."""
    mask = -1 << (jnp.finfo(x.dtype).nmant // 2 + 1)
    return lax.bitcast_convert_type(_bits(x) & mask, x.dtype)


def _upper_erfc(x: Array) -> Array:
    """For `x >= 0`."""
    x = jnp.minimum(x, 30)
    high = _first_half(x)  # `exp` would magnify the rounding of x²
    return _exp(-high * high, (high - x) * (high + x)) * scaled_erfc(x)


def _erfc(x: Array) -> Array:
    tail = _upper_erfc(jnp.abs(x))
    return jnp.where(x < 0, 2 - tail, tail)


def _erf(x: Array) -> Array:
    if x.dtype == np.float32:
        above, below = (polynomial(x * x, own) for own in _ERF_RATIO)
        ratio = jnp.clip(x * above / below, -1, 1)
        return jnp.where(x >= _ERF_END, 1, jnp.where(x <= -_ERF_END, -1, ratio))
    terms = range(16)
    series = [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in terms]
    near = x + x * polynomial(x * x, [series[0] - 1, *series[1:]])
    far = 1 - _upper_erfc(jnp.abs(x))
    return jnp.where(jnp.abs(x) < 0.75, near, jnp.where(x < 0, -far, far))


def _tanh(x: Array) -> Array:
    drop = _expm1(-2 * jnp.abs(x))
    return jnp.where(x < 0, drop, -drop) / (drop + 2)


def _scaled_bessel(order: int, x: Array) -> Array:
    """`exp(-|x|) I_order(x)`, by its power series and, far out, its asymptotic one."""
    if x.dtype != np.float32:
        raise UnsupportedError("a Bessel function in float64, where these series lose a bit more")
    size, edge = jnp.abs(x), 9
    near = [1 / (4**k * math.factorial(k) * math.factorial(k + order)) for k in range(2 * edge - 2)]
    factors = [((2 * k - 1) ** 2 - 4 * order**2) / (8 * k) for k in range(1, edge + 4)]
    far = list(itertools.accumulate(factors, operator.mul, initial=1 / math.sqrt(2 * math.pi)))
    # In powers of `x / 8`, the coefficients stay within the range of float32.
    scaled = [c * 64.0**k for k, c in enumerate(near)]
    # The series magnifies the rounding of x² by about `x / 2`, which the exponent takes back.
    square, high = x * x, _first_half(x)
    lost = (high * high - square) + (x - high) * (x + high)
    series = (
        polynomial(square / 64, scaled) * (size / 2) ** order * _exp(-size, lost / (2 * size + 2))
    )
    value = jnp.where(size < edge, series, polynomial(1 / size, far) / jnp.sqrt(size))
    return jnp.where(x < 0, -value, value) if order else value


def _pow(x: Array, y: Array) -> Array | None:
    """float32 by way of float64, where a few more digits cover the product's error."""
    if x.dtype != np.float32:
        return None
    y = y.astype(x.dtype)
    exponent = y.astype(np.float64) * _log(jnp.abs(x).astype(np.float64), terms=5)
    size = jnp.where((y == 0) | (jnp.abs(x) == 1), 1, _exp(exponent, degree=8).astype(x.dtype))
    is_whole = jnp.floor(y) == y
    signed = jnp.where((_bits(x) < 0) & is_whole & (jnp.floor(y / 2) != y / 2), -size, size)
    return jnp.where((x < 0) & (x > -np.inf) & ~is_whole, np.nan, signed)


def _integer_pow(x: Array, y: int) -> Array:
    if y <= 1:
        return x if y == 1 else 1 / _integer_pow(x, -y) if y else jnp.ones_like(x)
    root = _integer_pow(x, y // 2)
    return root * root * x if y % 2 else root * root


def _sign(x: Array) -> Array:
    return jnp.where(x > 0, 1, jnp.where(x < 0, -jnp.ones_like(x), x))


ELEMENTARY: dict[str, Callable[..., Any]] = {
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "logistic": lambda x: 1 / (1 + _exp(-x)),
    "tanh": _tanh,
    "erf": _erf,
    "erfc": _erfc,
    "bessel_i0e": functools.partial(_scaled_bessel, 0),
    "bessel_i1e": functools.partial(_scaled_bessel, 1),
    "fmuladd": lambda a, b, c: a * b + c,
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "pow": _pow,
    "integer_pow": _integer_pow,
    "square": lambda x: x * x,
    "rsqrt": lambda x: 1 / jnp.sqrt(x),
    "sign": _sign,
    "is_finite": lambda x: jnp.abs(x) < np.inf,
    "clamp": lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high),
}
"""By the primitive's name. One that returns `None` is left to the C library."""
