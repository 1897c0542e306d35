"""Means as minimisers of divergences, and the entropy behind a given divergence."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from ..execution import average
from ..forecasts import Data, as_data, check_rows, shape_of
from ._entropy import Entropy, check_entropy

Vector = Float[Array, " k"]


class Centroid(NamedTuple):
    mean: Data
    """The forecast with the least mean divergence to the points. It suits every entropy."""
    information: Data
    """That least mean divergence, `E Φ(X) - Φ(E X)`: a variance, for `Quadratic()`."""


def centroid(entropy: Entropy, points: Data, weights: Data | None = None) -> Centroid:
    """The `a` that minimises `E D(a, X)`, and the minimum, for points `[n, k]` or numbers `[n]`.

    Any other `a` costs `D(a, E X)` more. The `weights`, `[n]`, are divided by their sum.

    **Reference:** Ovcharov (2018), Example 3.5.
    """
    check_entropy(entropy)
    check_rows(None, weights, points=points)
    points = as_data(points, "points")
    if len(shape_of(points)) not in (1, 2):
        raise ValueError(f"`points` must have shape [n] or [n, k], got {shape_of(points)}.")
    vectors = points if points.ndim == 2 else points[:, None]
    mean = average(vectors.T, weights, axis=-1)
    information = average(entropy.divergence(mean, vectors), weights)
    return Centroid(mean if points.ndim == 2 else mean[0], information)


class FromDivergence(Entropy):
    """`Φ(q) = function(base, q)`, for a divergence `function(p, q)` of two vectors.

    If that is a Bregman divergence, it is this entropy's, whatever the interior point `base`.

    **Reference:** Ovcharov (2018), Theorem 3.12.
    """

    function: Callable[[Vector, Vector], Float[Array, ""]]
    base: Data

    def __init__(self, function: Callable[[Vector, Vector], Float[Array, ""]], base: Data) -> None:
        self.function, self.base = function, as_data(base, "base")

    def __call__(self, p: Vector) -> Float[Array, ""]:
        p = jnp.asarray(p, jnp.result_type(p, float))
        return self.function(jnp.asarray(self.base, p.dtype), p)
