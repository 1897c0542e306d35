"""Quadratic forms."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..forecasts import Axes, Data, Labelled, as_data, pair_axes, shape_of
from . import _tangent_plane
from ._entropy import Entropy


class Mahalanobis(Entropy, Labelled):
    """`Φ(x) = xᵀ A x` for positive semidefinite `A`. Its divergence is `(q - p)ᵀ A (q - p)`.

    It maps one vector `[k]` to a number.

    **Reference:** Ovcharov (2018).
    """

    matrix: Data
    _derivatives_at_zero: ClassVar[int] = 2

    def __init__(self, matrix: Data) -> None:
        self.matrix = matrix = as_data(matrix, "matrix")
        if len(shape_of(matrix)) != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"`matrix` must be square, got shape {shape_of(matrix)}.")
        if not isinstance(matrix, jax.Array):
            least, *_, most = np.linalg.eigvalsh(np.float64(0.5) * (matrix + matrix.T))[[0, -1]]
            if not least >= -1e-6 * most:
                raise ValueError(
                    f"`matrix` must be positive semidefinite, got eigenvalue {least:g}."
                )

    @classmethod
    def _axes_from(cls, **given: Any) -> Axes:
        return pair_axes(given["matrix"], "matrix")

    def __call__(self, p: Float[Array, "*batch k"]) -> Float[Array, "*batch"]:
        p = jnp.asarray(p)
        matrix = jnp.asarray(self.matrix, jnp.result_type(p, float))
        return jnp.sum(jnp.matmul(p, matrix, precision="highest") * p, axis=-1)

    def _divergence(self, p: Array, q: Array) -> Array:
        return self(q - p)  # the derived form cancels on a large offset

    def _slope_change(self, start: Array, end: Array) -> Array:
        return _tangent_plane.subgradient(end - start, self)  # likewise
