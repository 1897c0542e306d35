"""The score of a link of ratios with one denominator (Theorem 13), such as (mean, variance).

All influence functions of such a statistic lie in a space of `k + 1` functions of the outcome. In
it are a positive `β` and `k` others, `φ`. The ratios `ρ = E φ / E β` depend on the report alone,
and the loss is `‖ρ‖² β(y) - 2 ρ·φ(y)`.
"""

from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._score_checks import blocks_of, couplings
from ._level_sets import LevelSets
from ._look_up import look_up
from ._route import ExtendingRoute, Scalar, Scored
from ._statistic import Vector
from ._survey import Survey


class RatioRoute(ExtendingRoute):
    sets: LevelSets
    features: Float[np.ndarray, "k+1 n"]
    """`β`, then `φ`, on the support."""
    sites: Float[np.ndarray, "2 n"]
    from_influences: Float[np.ndarray, "k+1 2*k"]
    """The features as combinations of the influence functions at the two sites."""

    @property
    def name(self) -> str:
        return "ratio"

    def _loss(self, report: Vector, features: Float[Array, " k+1"]) -> Scored:
        p, reachable = self.sets.reach(report)
        means = jnp.sum(jnp.asarray(self.features, p.dtype) * p, axis=-1)
        ratios = means[1:] / means[0]
        return jnp.sum(ratios * (ratios * features[0] - 2 * features[1:])), reachable

    def at_index(self, report: Vector, index: Int[Array, ""]) -> Scored:
        return self._loss(report, look_up(self.features.T, index, report))

    def at_value(self, report: Vector, outcome: Scalar) -> Scored:
        sites, mix = (jnp.asarray(a, report.dtype) for a in (self.sites, self.from_influences))
        columns = jax.vmap(self.sets.statistic.influence_at, (0, None))(sites, outcome)[0]
        return self._loss(report, jnp.sum(mix * columns.ravel(), axis=-1))


def build_ratio_route(survey: Survey) -> RatioRoute | None:
    span, k, n = survey.span, survey.k, survey.n
    if len(span) != k + 1 or (beta := _denominator(span)) is None:
        return None
    # Ratios of mean 0 and unit covariance under the uniform distribution.
    rest = span - np.outer(span.sum(-1) / beta.sum(), beta)
    weight = np.where(beta > 1e-9, beta, 1) ** 0.5
    directions = np.linalg.svd(rest / weight, full_matrices=False).Vh[:k]
    phi = _coupled(survey, beta, directions * weight * n**0.5)

    # Two distributions far apart, so that their influence functions give the features accurately.
    w = survey.influences / survey.scale[:, None]
    pairs = np.concatenate([np.broadcast_to(w[0], w.shape), w], axis=1)
    sizes = np.linalg.svd(pairs, compute_uv=False)
    other = int(np.argmax(sizes[:, k] / sizes[:, 0]))
    features = np.vstack([beta, phi])
    mix = features @ np.linalg.pinv(pairs[other], rcond=1e-9) / np.tile(survey.scale, 2)
    return RatioRoute(survey.level_sets, features, survey.bank[[0, other]], mix)


def _denominator(span: np.ndarray) -> np.ndarray | None:
    """A function in the span, of mean 1, that is positive on every outcome that matters."""
    ones = np.ones(span.shape[1])
    projected = span.T @ span.sum(-1)
    if np.allclose(projected, 1, rtol=0, atol=1e-9):
        return ones
    from scipy.optimize import linprog  # slow to import, and rarely needed

    sizes = np.linalg.norm(span, axis=0)
    columns = (span / sizes).T[sizes > 1e-9]
    solve = cast(Any, linprog)  # pyright would take a minute to infer its type
    found = solve(columns.sum(0), A_ub=-columns, b_ub=-ones[: len(columns)], bounds=(None, None))
    if not found.success:
        return None
    beta = found.x @ span
    return beta / beta.mean()


def _coupled(survey: Survey, beta: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Mix the ratios, if need be, until Osband's `Λ` ties all coordinates at every anchor."""
    p, w = survey.anchors[:16], survey.influences[:16]
    ratios = (p @ phi.T) / (p @ beta)[:, None]
    slopes = (phi - ratios[..., None] * beta) @ np.linalg.pinv(w / survey.scale[:, None])
    mix = np.eye(survey.k)
    for _ in range(8):
        mixed = mix @ slopes
        if all(len(blocks_of(one)) == 1 for one in couplings(mixed.mT @ mixed)):
            break
        direction = survey.rng.normal(size=survey.k)
        mix = np.eye(survey.k) + 0.5 * np.outer(direction, direction) / (direction @ direction)
    return mix @ phi
