"""The incomplete beta and gamma functions, from one continued fraction.

It is the even part of the classical fraction, written in the gap between the argument and the mean,
so that nothing cancels at large parameters. Both gamma tails are limits of it.

**Reference:** DiDonato and Morris (1992), ACM Trans. Math. Softw. 18, the fraction BFRAC.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ._elementary import exp_or_zero, log1mexp
from ._gamma import log_beta_kernel, log_gamma_kernel

_STEPS_PER_PASS = 8
_DEEPEST = 1 << 17  # reached near the mean once the smaller parameter passes 1e12


class Tail(NamedTuple):
    """One tail of a law, as `exp(log_kernel) * ratio`. The other tail is never tiny."""

    log_kernel: Array
    ratio: Array
    is_lower: Array

    @property
    def kernel(self) -> Array:
        return exp_or_zero(self.log_kernel)

    def centred(self) -> Array:
        """The lower tail less the upper."""
        return jnp.where(self.is_lower, 1, -1) * (2 * self.kernel * self.ratio - 1)

    def logs(self) -> tuple[Array, Array]:
        """The logarithms of the lower and the upper tail."""
        return both_log_tails(self.log_kernel + jnp.log(self.ratio), self.is_lower)

    def mirrored(self) -> Tail:
        return self._replace(is_lower=~self.is_lower)


def both_log_tails(log_tail: Array, is_lower: Array) -> tuple[Array, Array]:
    """The logarithms of the lower and the upper tail, from that of one."""
    other = log1mexp(log_tail)
    return jnp.where(is_lower, log_tail, other), jnp.where(is_lower, other, log_tail)


def incomplete_beta(a: Array, b: Array, x: Array, y: Array) -> Tail:
    """`I_x(a, b)` and its complement, for positive arguments with `x + y = 1`."""
    return Tail(log_beta_kernel(a, b, x, y), *beta_fraction(a, b, x, y))


def beta_fraction(a: Any, b: Any, x: Array, y: Array) -> tuple[Array, Array]:
    """The `ratio` and `is_lower` of `incomplete_beta`."""
    gap = a * y - b * x
    is_lower = gap > x - y
    a, b, x, gap = (jnp.where(is_lower, *p) for p in ((a, b), (b, a), (x, y), (gap, -gap)))
    return _fraction(1 / a, b * x, x, gap, jnp.minimum(a, b)), is_lower


def incomplete_gamma(a: Array, x: Array) -> Tail:
    """`P(a, x)` and `Q(a, x)`, for positive, finite arguments."""
    is_lower = x < a + 1
    terms = ((1 / a, 0), (x, a), (jnp.zeros_like(x), 1), (a - x, x - a))
    ratio = _fraction(*(jnp.where(is_lower, *pair) for pair in terms), size=a)
    return Tail(log_gamma_kernel(a, x), ratio, is_lower)


def upper_gamma_fraction(a: Array, x: Array) -> Array:
    """`Γ(a, x) x^-a e^x`, for `a > -1` and `x >= 2`."""
    return _fraction(0.0, a, 1.0, x - a, jnp.abs(a))


def _depth(size: Array, gap: Array) -> Array:
    """Steps that reach rounding, with a margin over what a sweep against mpmath found."""
    squared_digits, growth = (1, 5.4) if gap.dtype == jnp.float32 else (4.4, 9.3)
    small = squared_digits * (3 + 21 / (jnp.clip(gap, 1, 4) * (1 + 0.7 * size)))
    near = jnp.maximum(small, growth * jnp.exp(jnp.log(size) / 3))
    far = squared_digits * (24 + 64 * size / (gap * gap))
    return jnp.ceil(jnp.minimum(near, far) / _STEPS_PER_PASS) * _STEPS_PER_PASS


def _fraction(inverse_a: Any, bx: Array, x: Any, gap: Array, size: Array) -> Array:
    """`I_x(a, b) / kernel`, summed from the deep end. `gap` is `a - (a + b) x`."""
    depth = _depth(*jax.lax.stop_gradient((size, gap)))
    is_too_deep = depth > _DEEPEST
    depth = jnp.where(depth <= _DEEPEST, depth, 0)

    # Each pass is one fused loop over the batch. A case joins at its own depth, so that its result
    # does not depend on the others.
    def one_pass(state: tuple[Array, Array]) -> tuple[Array, Array]:
        top, rest = state
        above = 1 / (1 + (2 * top + 1) * inverse_a)
        for i in range(_STEPS_PER_PASS):
            n = top - i
            below = 1 / (1 + (2 * n - 1) * inverse_a)
            pull = n * (bx - n * x) * below
            numerator = (1 + (n - 1) * inverse_a) * below * (x + (bx + (n - 1) * x) * inverse_a)
            drift = (1 + n * inverse_a) * above * (gap + 1 + n * (2 - x))
            rest = numerator * pull / (n + pull * inverse_a + drift + rest)
            above = below
        return top - _STEPS_PER_PASS, jnp.where(top <= depth, rest, 0)

    start = depth.max(initial=0), jnp.zeros_like(depth)
    _, rest = jax.lax.while_loop(lambda state: state[0] > 0, one_pass, start)
    return jnp.where(is_too_deep, jnp.nan, 1 / ((gap + 1) / (1 + inverse_a) + rest))
