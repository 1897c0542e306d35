"""Scores and divergences from the tangent plane of an entropy, on the simplex's boundary too.

At a zero probability autodiff may give NaN (`p * log(p)`), or a finite slope that is wrong and
makes the score improper (`p * log(where(p > 0, p, 1))`). So the plane is taken just inside the
simplex, where it is a true tangent of the convex function, and the score stays proper.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from ..forecasts import ClassForecast
from ..numerics import Batch, tangent_only

Vectors = Float[Array, "*batch k"]

_SECOND_FLOOR = 2.0**16  # in units of `least_inner`


def loss(entropy: Any, forecast: ClassForecast, outcome: Batch) -> Batch:
    def at(p: Vectors) -> Batch:
        height, slope = height_and_slope(entropy, p)
        if outcome.size > height.size:  # one forecast for many outcomes
            return jnp.sum(slope * p, axis=-1) - height - forecast.at_outcome(slope, outcome)
        happened = 1 - forecast.other_classes(p, outcome)
        return jnp.sum(slope * (p - happened), axis=-1) - height

    p, log_p = forecast.class_probs(), forecast.class_log_probs()
    if entropy._derivatives_at_zero > 0:
        return _evaluate(
            entropy, at, [p], [_inside(p) if log_p is None else _inside_from_logs(log_p)]
        )

    def below_one(p: Vectors) -> Batch:
        """A term in 1 - p has the same troubles at p = 1. `minimum` could lose a NaN."""
        return at(p * (1 - jnp.finfo(p.dtype).epsneg))

    if log_p is None:
        return _evaluate(entropy, below_one, [p], [_inside(p)])
    return _extrapolated(below_one, p, log_p)


def at_density(entropy: Any, function: Callable[[Array], Array], log_density: Batch) -> Batch:
    """`function` of a density that may underflow."""
    if entropy._derivatives_at_zero == 0:
        return _extrapolated(function, jnp.exp(log_density), log_density)
    return _evaluate(entropy, function, [jnp.exp(log_density)], [_inside_from_logs(log_density)])


def affine_loss(entropy: Any, p: Vectors, target: Vectors, mass: Batch) -> Batch:
    """`-mass Φ(p) - ∇Φ(p)·(target - mass p)`."""

    def at(p: Vectors) -> Batch:
        height, slope = height_and_slope(entropy, p)
        return jnp.sum(slope * (mass[..., None] * p - target), axis=-1) - mass * height

    return _evaluate(entropy, at, [p], [_inside(p)])


def subgradient(p: Vectors, entropy: Any) -> Vectors:
    return _evaluate(entropy, lambda p: height_and_slope(entropy, p)[1], [p], [_inside(p)])


def divergence(p: Vectors, q: Vectors, entropy: Any) -> Batch:
    def at(p: Vectors, q: Vectors) -> Batch:
        height, rise = _height_and_rise(entropy, p, q)
        return height_and_slope(entropy, q)[0] - height - rise

    return _evaluate(entropy, at, [p, q], [_inside(p), _inside(q)])


def expected_loss(p: Vectors, q: Vectors, entropy: Any) -> Batch:
    def at(p: Vectors, q: Vectors) -> Batch:
        height, rise = _height_and_rise(entropy, p, q)
        return -height - rise

    return _evaluate(entropy, at, [p, q], [_inside(p), _inside(q)])


def height(p: Vectors, entropy: Any) -> Batch:
    return _evaluate(entropy, lambda p: height_and_slope(entropy, p)[0], [p], [_inside(p)])


def _height_and_rise(entropy: Any, p: Vectors, q: Vectors) -> tuple[Batch, Batch]:
    height, slope = height_and_slope(entropy, p)
    # Where q equals p, treat inf * 0 as 0.
    return height, jnp.sum(jnp.where((q == p) & jnp.isinf(slope), 0, slope) * (q - p), axis=-1)


def height_and_slope(entropy: Any, p: Vectors, *beside: Vectors) -> tuple[Batch, Vectors]:
    """Φ and its gradient at each vector. `beside` holds further arguments of Φ."""

    def checked(*vectors: Array) -> Array:
        height = entropy(*vectors)
        if jnp.shape(height) != ():
            raise ValueError(
                f"`{type(entropy).__name__}.__call__` must map one vector to a scalar, "
                f"got shape {jnp.shape(height)}."
            )
        return height

    both = jax.value_and_grad(checked)
    for _ in range(p.ndim - 1):
        both = jax.vmap(both)
    # A GPU would otherwise round the matrix products in a user's entropy to 10 bits.
    with jax.default_matmul_precision("highest"):
        return both(p, *beside)


def _evaluate(
    entropy: Any, function: Callable[..., Array], points: list[Vectors], inner: list[Vectors]
) -> Array:
    """`function(*points)`, kept off the boundary as far as the entropy needs."""
    if entropy._derivatives_at_zero >= 2:
        return function(*points)
    if entropy._derivatives_at_zero == 0:
        points = [lifted(p) for p in points]
    return stop_gradient(function(*points)) + tangent_only(function(*inner))


def _extrapolated(function: Callable[[Array], Array], p: Array, log_p: Array) -> Array:
    """`function(p)`, with derivatives that hold also where `p` is below `least_inner`.

    Autodiff overflows there, but values do not. If the function goes like a power or a logarithm of
    a small p, its derivatives are linear in its value. So those at two larger points are extended
    along their line, until it reaches the value at `p`.
    """
    value = stop_gradient(function(lifted(p)))
    near, far = (function(_inside_from_logs(log_p, factor)) for factor in (1, _SECOND_FLOOR))
    step = stop_gradient(near - far)
    limits = jnp.finfo(p.dtype)
    is_steep = jnp.abs(step) > limits.eps**0.5 * jnp.abs(near)
    # Reverse mode forms about the value over `least_inner`, which must stay finite.
    most = float(limits.max) * least_inner(p.dtype) / 8
    steps = jnp.where(is_steep, stop_gradient(jnp.clip(value - near, -most, most) / step), 0)
    return value + tangent_only(near + steps * (near - far))


def lifted(p: Vectors) -> Vectors:
    """Zeros become a number that can still be divided a little. Rounding leaves the rest alone."""
    return p + 1024 * jnp.finfo(p.dtype).tiny


def least_inner(dtype: Any) -> float:
    """Second derivatives of logarithms form `1 / p^2`, which is finite down to here."""
    return 16 * float(jnp.finfo(dtype).tiny) ** 0.5


def _inside(p: Vectors) -> Vectors:
    least = least_inner(p.dtype)
    return p + stop_gradient(jnp.where((p >= 0) & (p < least), least - p, 0))


def _inside_from_logs(log_p: Vectors, factor: float = 1) -> Vectors:
    """Raising the logarithms keeps `dp = p dlog(p)`, which cancels a slope of order `1 / p`.

    Probabilities below `least_inner` become `factor` times that.
    """
    least = jnp.log(least_inner(log_p.dtype)).astype(log_p.dtype)
    change = tangent_only(jnp.where(log_p == -jnp.inf, 0, log_p))
    return jnp.exp(
        stop_gradient(jnp.where(log_p < least, least + math.log(factor), log_p)) + change
    )
