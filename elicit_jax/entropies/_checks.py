"""Checks of an entropy or a divergence on sampled points, in float64."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..execution import Formula, apply_to_vectors
from ..forecasts import Data
from ..kernels import on_cpu
from ..numerics import call_isolated
from . import _tangent_plane
from ._bregman import FromDivergence
from ._entropy import Entropy, check_entropy

Points = Float[np.ndarray, "n k"]

_MOST_PAIRS, _MOST_HESSIAN_ENTRIES, _MOST_DIMENSIONS = 1 << 14, 1 << 21, 200
_ROUNDING = 1e-11  # relative to the terms that cancel


@dataclasses.dataclass(frozen=True)
class Check:
    """True if the law held at all the points. Otherwise it shows the worst failure."""

    passed: bool
    witness: tuple[np.ndarray, ...] | None = None
    """The forecast and the truth at which it failed, or the one point."""
    gap: float = 0.0
    """By how much."""

    def __bool__(self) -> bool:
        return self.passed


def is_convex(entropy: Entropy, points: int | Data) -> Check:
    """Whether no divergence is negative, so that Φ is convex and autodiff gives subgradients.

    `points` is an array `[n, k]`, or `[n]` for numbers, or a number of outcomes, to sample the
    inside of that simplex. A failure is proof; a pass is evidence.

    **Reference:** Ovcharov (2018), Lemma 3.4 and Definition 3.7.
    """
    p, q = _pairs(_points(points))
    divergence, noise = _divergence_and_noise(entropy, p, q)
    return _verdict(-divergence, noise, p, q)


def is_symmetric(entropy: Entropy, points: int | Data) -> Check:
    """Whether `D(p, q) = D(q, p)`, as for quadratic forms alone (Definition 3.3).

    `points`, such as an array `[n, k]`, is as for `is_convex`.

    **Reference:** Ovcharov (2018).
    """
    p, q = _pairs(_points(points))
    forward, backward = _divergence_and_noise(entropy, p, q), _divergence_and_noise(entropy, q, p)
    return _verdict(np.abs(forward[0] - backward[0]), forward[1] + backward[1], p, q)


def is_jointly_convex(entropy: Entropy, points: int | Data) -> Check:
    """Whether `D(p, q)` is convex in the pair (section 3.1), within the span of the points.

    The gap is minus the least eigenvalue of its Hessian, or at a kink the excess at a midpoint.

    `points`, such as an array `[n, k]`, is as for `is_convex`.

    **Reference:** Ovcharov (2018).
    """
    return _convexity(entropy, _points(points), jointly=True)


def is_separately_convex(entropy: Entropy, points: int | Data) -> Check:
    """Whether `D(p, q)` is convex in each argument alone: if so, the loss is convex in `p`.

    `points`, such as an array `[n, k]`, is as for `is_convex`.

    **Reference:** Ovcharov (2018).
    """
    return _convexity(entropy, _points(points), jointly=False)


def is_homogeneous(entropy: Entropy, points: int | Data) -> Check:
    """Whether `Φ(p) = ∇Φ(p)·p`. Then `-∇Φ` is the loss, and `expected_score` is linear in `q`.

    `points`, such as an array `[n, k]`, is as for `is_convex`.

    **Reference:** Ovcharov (2018), Corollaries 4.2 and 4.8.
    """
    check_entropy(entropy)
    p = _points(points)
    constant = entropy.expected_score(p, np.zeros_like(p))
    return _verdict(np.abs(constant), _ROUNDING * np.abs(entropy.subgradient(p) * p).sum(-1), p)


def is_bregman(divergence: Callable[[Any, Any], Any], points: int | Data) -> Check:
    """Whether a JAX function `divergence(p, q)` of two vectors, forecast first, is a Bregman one.

    It is if it is not negative, and equals the divergence of `FromDivergence(divergence, base)`.

    `points`, such as an array `[n, k]`, is as for `is_convex`.

    **Reference:** Ovcharov (2018), Theorem 3.12.
    """
    sample = _points(points)
    p, q = _pairs(sample)
    rebuilt, noise = _divergence_and_noise(FromDivergence(divergence, sample.mean(0)), p, q)
    given = _at_pairs(divergence, p, q)
    noise += _ROUNDING * np.median(np.abs(given))  # for terms that cancel inside the function
    return _verdict(np.maximum(np.abs(given - rebuilt), -given), noise, p, q)


def _convexity(entropy: Entropy, points: Points, jointly: bool) -> Check:
    _, sizes, axes = np.linalg.svd(points - points.mean(0), full_matrices=False)
    axes = axes[sizes > 1e-6 * sizes[0]]
    if not (rank := len(axes)):
        raise ValueError("`points` must hold at least two different points.")

    def hessian(p: Array, q: Array) -> Array:
        def moved(steps: Array) -> Array:
            return entropy._divergence(p + steps[:rank] @ axes, q + steps[rank:] @ axes)

        return jax.hessian(moved)(jnp.zeros(2 * rank))

    p, q = _pairs(points)
    kinks = [_midpoints(entropy, p, q, *moves) for moves in [(1, 0), (0, 1), (1, 1)][: 2 + jointly]]
    few = _MOST_HESSIAN_ENTRIES // (2 * points.shape[1]) ** 2
    p, q = p[:few], q[:few]
    matrices = _at_pairs(hessian, p, q)
    noise = 1e-9 * np.abs(matrices).max((1, 2))
    if not jointly:
        matrices[:, :rank, rank:] = matrices[:, rank:, :rank] = 0
    least = np.linalg.eigvalsh(np.nan_to_num(matrices))[:, 0]
    checks = [_verdict(np.where(np.isfinite(noise), -least, np.nan), noise, p, q), *kinks]
    return next((check for check in checks if not check), checks[0])


def _midpoints(entropy: Entropy, p: Points, q: Points, move_p: int, move_q: int) -> Check:
    """Compares each pair with the next, to see the kinks and jumps that a Hessian misses."""
    other = np.roll(p, move_p, axis=0), np.roll(q, move_q, axis=0)
    middle = (p + other[0]) / 2, (q + other[1]) / 2
    found = [_divergence_and_noise(entropy, *pair) for pair in [middle, (p, q), other]]
    (at_middle, first, second), noises = zip(*found, strict=True)
    with np.errstate(invalid="ignore"):
        return _verdict(at_middle - (first + second) / 2, np.stack(noises).sum(axis=0), *middle)


def _points(points: int | Data) -> Points:
    is_count = isinstance(points, int | np.integer)
    array = np.asarray(points, float)
    size = int(points) if is_count else np.size(array, 1) if array.ndim == 2 else 1
    if not 1 + is_count <= size <= _MOST_DIMENSIONS:
        raise ValueError(f"`points` may have {1 + is_count} to {_MOST_DIMENSIONS} coordinates.")
    if is_count:
        spread = np.random.default_rng(0).normal(size=(128, size)) * np.linspace(0, 2, 128)[:, None]
        return np.exp(spread) / np.exp(spread).sum(-1, keepdims=True)
    if array.ndim not in (1, 2) or not len(array) or not np.isfinite(array).all():
        raise ValueError(f"`points` must be finite, of shape [n] or [n, k], got {array.shape}.")
    return array.reshape(len(array), -1)


def _pairs(points: Points) -> tuple[Points, Points]:
    """All ordered pairs in a random order, or as many as are affordable."""
    n = len(points)
    chosen = np.random.default_rng(0).choice(n * n, min(n * n, _MOST_PAIRS), replace=False)
    return points[chosen // n], points[chosen % n]


def _at_pairs(function: Callable[[Array, Array], Array], p: Points, q: Points) -> np.ndarray:
    with on_cpu():
        return np.array(jax.jit(jax.vmap(lambda p, q: call_isolated(function, p, q)))(p, q))


def _divergence_and_noise(entropy: Entropy, p: Points, q: Points) -> tuple[np.ndarray, np.ndarray]:
    check_entropy(entropy)
    return apply_to_vectors(_WITH_NOISE, {"p": p, "q": q}, entropy)


def _with_noise(p: Array, q: Array, entropy: Entropy) -> tuple[Array, Array]:
    terms = jnp.abs(_tangent_plane.subgradient(p, entropy)) * (jnp.abs(p) + jnp.abs(q))
    heights = jnp.abs(_tangent_plane.height(jnp.stack([p, q]), entropy))
    return entropy._divergence(p, q), _ROUNDING * (jnp.nansum(terms, axis=-1) + heights.sum(0))


def _verdict(gaps: np.ndarray, noise: np.ndarray, *points: Points) -> Check:
    if np.isnan(gaps).all():
        raise ValueError("The function is NaN at all the `points`. Give points in its domain.")
    failures = np.where(gaps > noise, gaps, 0)
    if not failures[worst := failures.argmax()]:
        return Check(True)
    return Check(False, tuple(each[worst] for each in points), float(gaps[worst]))


_WITH_NOISE = Formula("divergence", _with_noise)
