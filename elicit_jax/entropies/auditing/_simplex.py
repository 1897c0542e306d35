"""Forecasts to try: points all over the simplex, and moves from them."""

import numpy as np

from ._loss import Rows

_GRID = 2.0**-50


def exact(weights: Rows) -> Rows:
    """Normalised on a grid, so that the sum is exactly 1 and `1 - p` is exact."""
    p = np.round(weights / weights.sum(-1, keepdims=True) / _GRID) * _GRID
    is_top = np.arange(p.shape[-1]) == p.argmax(-1)[..., None]
    return p + is_top * (1 - p.sum(-1, keepdims=True))


def tilted(p: Rows, logits: Rows) -> Rows:
    return exact(p * np.exp(np.clip(logits, -40, 40)))


def interior(rng: np.random.Generator, count: int, n: int) -> Rows:
    """From the centre to near the vertices and faces, with no probability below `0.002 / n`."""
    concentration = np.exp(rng.uniform(np.log(0.5 / n), np.log(4), (count, 1)))
    weights = rng.gamma(concentration, size=(count, n)) + 1e-300
    share = np.exp(rng.uniform(np.log(0.002), np.log(0.5), (count, 1)))
    # Uneven, so that no two classes tie.
    floor = share * rng.dirichlet(np.full(n, 50), count)
    p = (1 - share) * weights / weights.sum(-1, keepdims=True) + floor
    p[0] = 1 + 1e-3 * rng.uniform(-1, 1, n)
    return exact(p)


def near_faces(rng: np.random.Generator, count: int, n: int) -> Rows:
    """Interior points where two to four classes share most of the probability."""
    on_face = rng.uniform(size=(count, n)).argsort(-1) < rng.integers(2, 5, (count, 1))
    return exact(rng.uniform(0.7, 1, (count, n)) * np.where(on_face, 1, 0.05 / n))


def rays(count: int, n: int) -> Rows:
    """For each class, `count` even steps to its vertex from the centre of the opposite face."""
    share = np.linspace(0, 1, count)[:, None]
    return exact(np.where(np.eye(n, dtype=bool)[:, None], share, (1 - share) / (n - 1)))


def anywhere(rng: np.random.Generator, count: int, n: int) -> Rows:
    """Vertices, the centre, ties, faces, and points at all distances from those."""
    sizes = np.round(n ** rng.uniform(size=(count, 1)))
    on_face = rng.uniform(size=(count, n)).argsort(-1) < sizes
    is_tied = rng.uniform(size=(count, 1)) < 0.1
    weights = np.where(is_tied, 1, rng.exponential(size=(count, n)))
    distance = 10 ** rng.uniform(-14, 0, (count, 1)) * (rng.uniform(size=(count, 1)) < 0.6)
    rest = distance * rng.exponential(size=(count, n))
    return exact(np.concatenate([np.eye(n), np.ones((1, n)), np.where(on_face, weights, rest)]))


def moved(rng: np.random.Generator, p: Rows) -> Rows:
    """Random moves of all sizes, `[..., count, n]`, that also enter and leave faces.

    The points along the first axis move alike.
    """
    shape, column = p.shape[1:], (*p.shape[1:-1], 1)
    size = 10 ** rng.uniform(-5, 0.5, column)
    chosen = rng.uniform(size=shape).argsort(-1) < np.round(shape[-1] ** rng.uniform(size=column))
    kind = rng.uniform(size=column)
    logits = np.where(kind < 0.6, size * chosen * rng.normal(size=shape), 0)
    logits = np.where((kind > 0.9) & chosen & (p < p.max(-1, keepdims=True)), -np.inf, logits)
    added = np.where((kind >= 0.6) & (kind <= 0.9), size**2 * chosen / shape[-1], 0)
    return exact(p * np.exp(logits) + added)
