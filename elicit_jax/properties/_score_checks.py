"""What the derivatives of a given score say about it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from ..forecasts import Data
from ..kernels import on_cpu

Function = Callable[[Any, Any], Any]


class OsbandMatrix(NamedTuple):
    matrix: Float[np.ndarray, "k k"]
    misfit: float
    """The share of the gradient that the matrix leaves unexplained. 0 if consistent."""


class Separability(NamedTuple):
    blocks: list[list[int]]
    """The finest split of the coordinates for which the score is a sum over the parts."""
    totally_nonseparable: bool
    """Whether the score ties all coordinates together at each one of the reports."""


def osband_matrix(
    score: Function, identify: Function, report: Data, outcomes: Data
) -> OsbandMatrix:
    """The `Λ` with `-∇ score(r, y) = Λ identify(r, y)` at one report, fitted over outcomes.

    A consistent score has one (Theorem 8). With `ej.identification` as `identify`, it is symmetric
    and positive semidefinite (Corollary 20). Both functions take one report and one outcome.

    `report` is `[k]`, or a number for `k = 1`; `outcomes` are `[n, ...]`, and the matrix `[k, k]`.

    **Reference:** Frongillo and Kash (2015).
    """
    with on_cpu():
        r, y = jnp.asarray(report, float), jnp.asarray(outcomes)
        both = jax.vmap(lambda y: (jax.grad(score)(r, y), identify(r, y)))(y)
        slopes, values = (np.asarray(a, float).reshape(len(y), -1) for a in both)
    if not (np.isfinite(slopes).all() and np.isfinite(values).all()):
        raise ValueError(f"The score or `identify` is not finite at the report {report}.")
    transposed, _, rank, _ = np.linalg.lstsq(values, -slopes)
    if rank < values.shape[1]:
        raise ValueError("`identify` must have full rank over the `outcomes`. Give more of them.")
    misfit = np.linalg.norm(values @ transposed + slopes) / (np.linalg.norm(slopes) or 1)
    return OsbandMatrix(transposed.T, float(misfit))


def separability(score: Function, reports: Data, outcomes: Data) -> Separability:
    """Which coordinates a score couples (Definition 12), by its mixed second derivatives.

    They are taken at each of the `reports`, `[n, k]` or `[k]`, for each of the outcomes.

    **Reference:** Frongillo and Kash (2015).
    """
    with on_cpu():
        hessian = jax.vmap(jax.vmap(jax.hessian(score), (None, 0)), (0, None))
        at = jnp.atleast_2d(jnp.asarray(reports, float))
        sizes = np.abs(np.asarray(jax.jit(hessian)(at, jnp.asarray(outcomes)))).max(axis=1)
    if not np.isfinite(sizes).all():
        raise ValueError("The score's second derivatives are not finite at all the `reports`.")
    coupled = couplings(sizes)
    total = all(len(blocks_of(one)) == 1 for one in coupled)
    return Separability(blocks_of(coupled.max(axis=0)), total)


def couplings(matrices: Float[np.ndarray, "*n k k"]) -> Bool[np.ndarray, "*n k k"]:
    """The entries that are not 0, whatever the units of the coordinates."""
    diagonal = np.sqrt(np.abs(np.diagonal(matrices, axis1=-2, axis2=-1)))
    return np.abs(matrices) > 1e-7 * diagonal[..., None] * diagonal[..., None, :]


def blocks_of(joined: Bool[np.ndarray, "k k"]) -> list[list[int]]:
    """The connected parts of a graph."""
    k = len(joined)
    paths = np.linalg.matrix_power((joined | joined.T | np.eye(k, dtype=bool)), k)
    return [list(block) for block in sorted({tuple(np.flatnonzero(row).tolist()) for row in paths})]
