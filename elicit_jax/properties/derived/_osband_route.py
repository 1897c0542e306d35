"""A score fitted to Osband's equation `-∇ loss = Λ V` (Theorem 8), where no formula is known.

The loss itself is fitted, as a polynomial in the report for each outcome, so its gradient has no
curl. It is approximate, holds over the sampled reports only, and cannot follow a kink.
"""

import itertools
from collections.abc import Iterator
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array, Float, Int
from numpy.polynomial import chebyshev

from ._level_sets import LevelSets
from ._look_up import look_up
from ._route import Route, Scored
from ._statistic import Vector
from ._survey import Survey

_DEGREES = (4, 8, 12)
_MOST_WORK = 1e10  # rows x unknowns², about a second


def _exponents(k: int, degree: int) -> np.ndarray:
    """Of every term of total degree 1 to `degree`."""
    choices = itertools.combinations_with_replacement(range(k + 1), degree)
    return np.array([np.bincount(choice, minlength=k + 1)[1:] for choice in choices])[1:]


class OsbandRoute(Route):
    sets: LevelSets
    centre: Float[np.ndarray, " k"]
    to_box: Float[np.ndarray, "k k"]
    """Takes the sampled reports, less the centre, into [-1, 1] in each coordinate."""
    coefficients: Float[np.ndarray, "n terms"]
    degree: int = eqx.field(static=True)
    audit_step: ClassVar[float] = 1e-2
    head_margin: ClassVar[float] = 0.05

    @property
    def name(self) -> str:
        return "osband"

    def at_index(self, report: Vector, index: Int[Array, ""]) -> Scored:
        centre, to_box, coefficients = (
            jnp.asarray(a, report.dtype) for a in (self.centre, self.to_box, self.coefficients)
        )
        u = jnp.sum(to_box * (report - centre), axis=-1)
        polynomials = [jnp.ones_like(u), u]
        for _ in range(self.degree - 1):
            polynomials.append(2 * u * polynomials[-1] - polynomials[-2])
        factors = jnp.stack(polynomials)[_exponents(len(u), self.degree), np.arange(len(u))]
        loss = jnp.sum(look_up(coefficients, index, report) * factors.prod(-1))
        return loss, self.sets.reach(stop_gradient(report))[1]


def build_osband_routes(survey: Survey) -> Iterator[OsbandRoute]:
    """Fits of rising degree whose `Λ` is positive definite at every sampled report."""
    k, span, values = survey.k, survey.span, survey.values / survey.scale
    _, _, axes = np.linalg.svd(values - values.mean(0), full_matrices=False)
    turned = values @ axes.T
    half, middle = np.ptp(turned, axis=0) / 2, (turned.max(0) + turned.min(0)) / 2
    u, to_box = (turned - middle) / half, axes / half[:, None] / survey.scale

    # The loss lies in the span of the influence functions. At each report, split that into the part
    # that W sees, which gives Λ, and the rest, on which the gradient must vanish.
    left, sizes, right = np.linalg.svd(to_box @ survey.influences @ span.T)
    to_lambda = right[:, :k].mT / sizes[:, None] @ left.mT * sizes[:, :1, None]
    projections = np.concatenate([to_lambda, 1e5 * right[:, k:].mT], axis=-1)
    for degree in _DEGREES:
        terms = np.prod(np.arange(degree + 1, degree + k + 1) / np.arange(1, k + 1))
        if len(u) * k * len(span) * (len(span) * terms) ** 2 > _MOST_WORK:
            return
        design = np.einsum("mit,msj->mijst", _gradients(u, degree), projections)
        rewards = _fit(design.reshape(*design.shape[:3], -1), k)
        if rewards is not None:
            losses = -span.T @ rewards.reshape(len(span), -1)
            yield OsbandRoute(
                survey.level_sets, middle @ axes * survey.scale, to_box, losses, degree
            )


def _gradients(u: np.ndarray, degree: int) -> Float[np.ndarray, "m k terms"]:
    k, exponents = u.shape[1], _exponents(u.shape[1], degree)
    values = chebyshev.chebvander(u, degree)
    slopes = chebyshev.chebvander(u, degree - 1) @ chebyshev.chebder(np.eye(degree + 1))
    values, slopes = (a[:, np.arange(k), exponents] for a in (values, slopes))
    return np.stack(
        [np.where(np.arange(k) == i, slopes, values).prod(-1) for i in range(k)], axis=1
    )


def _fit(design: Float[np.ndarray, "m k s unknowns"], k: int) -> np.ndarray | None:
    """Alternate least squares towards a target `Λ` with raising that target's eigenvalues to 1."""
    q, r = np.linalg.qr(design.reshape(-1, design.shape[-1]))
    onto_lambda = q.reshape(design.shape)[:, :, :k].reshape(-1, q.shape[1])
    target, least, weights = np.broadcast_to(np.eye(k), (len(design), k, k)), 0.0, np.zeros(len(r))
    for _ in range(500):
        weights = target.ravel() @ onto_lambda
        fitted = (onto_lambda @ weights).reshape(target.shape)
        sizes, axes = np.linalg.eigh((fitted + fitted.mT) / 2)
        if (least := sizes.min()) > 0.2:
            break
        target = axes * np.maximum(sizes, 1)[:, None] @ axes.mT
    return np.linalg.lstsq(r, weights)[0] if least > 0 else None
