"""Whitening by elimination. JAX's Cholesky factor has no derivative under Explicit axes."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from ..numerics import einsum
from ._plain import PerRow

Matrix = Float[Array, "*batch d d"]


@jax.custom_jvp
def whitening(covariance: Matrix) -> tuple[Matrix, PerRow]:
    """Some `W` with `Wᵀ C W = I`, and `ln det C`, which is NaN if `C` is singular.

    Only what is the same for every such `W` has the right derivatives.
    """
    d, dtype = covariance.shape[-1], covariance.dtype
    identity = jnp.zeros_like(covariance) + jnp.eye(d, dtype=dtype)

    def eliminate(k: Array, both: tuple[Matrix, Matrix]) -> tuple[Matrix, Matrix]:
        """Take coordinate `k` out of the later ones."""
        row = lax.dynamic_slice_in_dim(both[0], k, 1, -2)
        shares = row / lax.dynamic_slice_in_dim(row, k, 1, -1) * (jnp.arange(d) > k)
        rest, change = (a - lax.dynamic_slice_in_dim(a, k, 1, -1) * shares for a in both)
        return rest, change

    rest, change = lax.fori_loop(0, d - 1, eliminate, (covariance, identity))
    own, whole = (jnp.sum(a * identity, axis=-1) for a in (rest, covariance))
    # Rounding leaves a dependent coordinate a small variance of its own in place of none.
    own *= jnp.where(own > 8 * d * jnp.finfo(dtype).eps * whole, 1, jnp.nan)
    return change / jnp.sqrt(own)[..., None, :], jnp.log(own).sum(-1)


@whitening.defjvp
def _whitening_jvp(
    primals: tuple[Matrix], tangents: tuple[Matrix]
) -> tuple[tuple[Matrix, PerRow], tuple[Matrix, PerRow]]:
    matrix, log_determinant = whitening(*primals)
    inverse = einsum("...ik,...jk->...ij", matrix, matrix)
    change = einsum("...ij,...jk->...ik", inverse, einsum("...ij,...jk->...ik", *tangents, matrix))
    return (matrix, log_determinant), (-change / 2, jnp.sum(inverse * tangents[0], axis=(-2, -1)))
