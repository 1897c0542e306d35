"""The normal law of a vector."""

import math
from typing import Any, Self

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ..execution import Formula, score_cases
from ..forecasts import (
    REAL,
    Axes,
    Data,
    Domain,
    Forecast,
    Requirement,
    Shape,
    as_data,
    axes_of,
    common_axes,
    common_batch_shape,
    for_jax,
    pair_axes,
    parameter,
    shape_of,
    spread_like,
)
from ..kernels import whitening
from ..numerics import Batch, einsum
from ._parameters import as_shape, rebuilt
from ._per_case import Pair

Vector = Float[Array, "*batch d"]
Matrix = Float[Array, "*batch d d"]


def _to_free(covariance: Matrix) -> Array:
    """The lower triangle of the Cholesky factor, with logarithms on the diagonal."""
    rows, columns = np.tril_indices(covariance.shape[-1])
    entries = jnp.linalg.cholesky(covariance)[..., rows, columns]
    return jnp.where(rows == columns, jnp.log(jnp.abs(entries)), entries)


def _from_free(free: Array) -> Matrix:
    d = math.isqrt(2 * free.shape[-1])
    rows, columns = np.tril_indices(d)
    entries = jnp.where(rows == columns, jnp.exp(jnp.where(rows == columns, free, 0)), free)
    factor = jnp.zeros((*free.shape[:-1], d, d), free.dtype).at[..., rows, columns].set(entries)
    return einsum("...ik,...jk->...ij", factor, factor)


def _is_on_one_device(data: Data) -> bool:
    return not isinstance(data, jax.core.Tracer) and jax.typeof(data).sharding.mesh.empty


class MultivariateNormal(Forecast):
    """Normal forecasts of a vector. Outcomes have shape `[*batch, d]`.

    **Arguments:**

    - `loc`: the mean, `[*batch, d]`.
    - `covariance`: symmetric and positive definite, `[*batch, d, d]`.
    """

    loc: Data = parameter(REAL)
    covariance: Data = parameter(Domain("be positive definite", None, 1.0, _to_free, _from_free))

    # The covariance as it was given, if all cases share it. That is a hint for speed alone, and so
    # no part of the pytree.
    __slots__ = ("_one_covariance",)

    def __init__(self, loc: Data, covariance: Data) -> None:
        loc, covariance = as_data(loc, "loc"), as_data(covariance, "covariance")
        if (
            not shape_of(loc)
            or not loc.shape[-1]
            or shape_of(covariance)[-2:] != loc.shape[-1:] * 2
        ):
            raise ValueError(
                "`loc` needs shape [..., d] and `covariance` [..., d, d], "
                f"got {shape_of(loc)} and {shape_of(covariance)}."
            )
        common_batch_shape({"loc": loc.shape[:-1], "covariance": covariance.shape[:-2]})
        self.loc = spread_like(loc, covariance[..., 0])
        if covariance.ndim == 2 and loc.ndim > 1:
            object.__setattr__(self, "_one_covariance", covariance)
            if isinstance(loc, jax.Array) and all(map(_is_on_one_device, (loc, covariance))):
                # JAX would store a copy for each case. NumPy's broadcast is a view.
                self.covariance = np.broadcast_to(covariance, loc.shape[:-1] + covariance.shape)
                return
        self.covariance = spread_like(covariance, loc[..., None])

    @classmethod
    def _axes_from(cls, **given: Any) -> Axes:
        return common_axes(
            [axes_of(given["loc"], "loc"), pair_axes(given["covariance"], "covariance")]
        )

    @property
    def batch_shape(self) -> Shape:
        return self.loc.shape[:-1]

    @property
    def outcome_ndim(self) -> int:
        return 1

    def mean(self) -> Data:
        return score_cases(_MEAN, self, self.loc, None)

    def variance(self) -> Data:
        """Of each coordinate."""
        return score_cases(_VARIANCE, self, self.loc, None)

    def sample(self, key: PRNGKeyArray, shape: int | Shape = ()) -> Array:
        """Draws of shape `[*shape, *batch, d]`, differentiable in the parameters."""
        matrix = score_cases(_ROOT, self, self.loc, None)
        noise = jax.random.normal(key, (*as_shape(shape), *self.loc.shape, 1))
        return for_jax(self.loc) + jnp.sum(for_jax(matrix) * noise.mT, axis=-1)

    def check_outcome(self, shape: Shape) -> None:
        if shape[-1:] != self.loc.shape[-1:]:
            raise ValueError(
                f"`outcome` needs the {self.loc.shape[-1]} dimensions of `loc` on its last axis, "
                f"got shape {shape}."
            )

    def requirements(self, outcome: Array, eps: float) -> list[Requirement]:
        matrix = self.covariance
        sizes = (
            jnp.abs(matrix) + jnp.abs(matrix.mT) + (matrix * self._identity()).sum(-1)[..., None]
        )
        is_skew = (jnp.abs(matrix - matrix.mT) > max(1e-5, 4 * eps) * sizes).any((-2, -1))
        is_singular = jnp.isnan(self._whitening()[1]) & ~self.has_missing()
        return [
            Requirement("covariance", "be symmetric", is_skew, matrix),
            Requirement("covariance", "be positive definite", is_singular, matrix, gives_nan=True),
        ]

    def narrowed(self) -> Self:
        if (one := getattr(self, "_one_covariance", None)) is None:
            return self
        return rebuilt(self, covariance=one[(None,) * len(self.batch_shape)])

    def placeholder(self) -> Self:
        return rebuilt(self, loc=jnp.zeros_like(self.loc), covariance=self._identity())

    def likely_outcome(self) -> Data:
        return self.loc

    def _identity(self) -> Matrix:
        return jnp.zeros_like(self.covariance) + jnp.eye(self.loc.shape[-1], dtype=self.loc.dtype)

    def _whitening(self) -> tuple[Matrix, Batch]:
        return whitening((self.covariance + self.covariance.mT) / 2)

    def _distance_and_log_determinant(self, outcome: Vector) -> Pair:
        matrix, log_determinant = self._whitening()
        whitened = einsum("...d,...de->...e", outcome - self.loc, matrix)
        is_endless = jnp.isinf(outcome - self.loc).any(-1) & ~jnp.isnan(self.loc).any(-1)
        return jnp.where(is_endless, jnp.inf, jnp.sum(whitened**2, axis=-1)), log_determinant

    def _log_density(self, outcome: Vector) -> Batch:
        constant = outcome.shape[-1] * math.log(2 * math.pi)
        return -(sum(self._distance_and_log_determinant(outcome)) + constant) / 2  # pyright: ignore

    def _slope_and_curvature(self, outcome: Vector) -> Pair:
        """The squared gradient and the Laplacian of the log density."""
        matrix, log_determinant = self._whitening()
        whitened = einsum("...d,...de->...e", outcome - self.loc, matrix)
        slope = einsum("...e,...de->...d", whitened, matrix)
        return jnp.sum(slope**2, axis=-1), 0 * log_determinant - jnp.sum(matrix**2, axis=(-2, -1))


def _unless_singular(law: MultivariateNormal, values: Vector) -> Vector:
    return values + 0 * law._whitening()[1][..., None]


_KINDS = (MultivariateNormal,)
_MEAN = Formula("mean", lambda law, _: _unless_singular(law, law.loc), _KINDS)
_VARIANCE = Formula(
    "variance",
    lambda law, _: _unless_singular(law, (law.covariance * law._identity()).sum(-1)),
    _KINDS,
)
# `C W` is a root of `C`, since `W Wᵀ` is its inverse.
_ROOT = Formula(
    "sample",
    lambda law, _: einsum("...ij,...jk->...ik", law.covariance, law._whitening()[0]),
    _KINDS,
)
