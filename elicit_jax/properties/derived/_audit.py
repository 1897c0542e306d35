"""Does a loss elicit a statistic? (Definition 5, on sampled distributions.)"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from ...forecasts import Data
from ...numerics import call_isolated
from ._statistic import StatisticError, make_statistic
from ._survey import Survey, batched, in_float64, shown


class Audit(NamedTuple):
    passed: bool
    reason: str


def audit_score(
    score: Callable[[Any, Any], Any],
    statistic: Callable[..., Any],
    *,
    n_outcomes: int | None = None,
    support: Data | None = None,
    seed: int = 0,
) -> Audit:
    """Test whether `score(report, outcome)` is least, in expectation, just at the statistic.

    The score takes one report and one outcome. The other arguments are those of `ej.elicit`.

    **Reference:** Frongillo and Kash (2015), Definition 5.
    """
    with in_float64():
        wrapped = make_statistic(statistic, n_outcomes, support)
        survey = Survey(wrapped, np.random.default_rng(seed))
        if reason := survey.degeneracy():
            raise StatisticError(reason)
        outcomes = np.arange(wrapped.n) if wrapped.support is None else wrapped.support

        def losses(report: Any) -> Any:
            each = functools.partial(call_isolated, score)
            return jax.vmap(each, (None, 0))(report.reshape(wrapped.shape), outcomes)

        return audit(survey, batched(losses))


def audit(survey: Survey, losses: Callable[[np.ndarray], np.ndarray], step: float = 1e-3) -> Audit:
    """`losses` maps reports `[m, k]` to the loss of each outcome. `step` sizes the local tests."""
    k, n = survey.k, survey.n
    p = np.concatenate([survey.draw(2, 64), 0.9 * survey.draw(0.5, 64) + 0.1 / n])
    p = np.concatenate(
        [p, 0.9 * survey.draw_sparse(32) + 0.1 / n, 0.9 * survey.corners[:: -(-n // 32)] + 0.1 / n]
    )
    reports, w = survey.evaluate(p)
    table = losses(reports)
    if not np.isfinite(table).all():
        return Audit(
            False, f"The loss is not finite at {shown(reports[~np.isfinite(table).all(-1)][0])}."
        )

    risk = p @ table.T
    regret = risk - np.diagonal(risk)[:, None]
    truth, other = np.unravel_index(regret.argmin(), regret.shape)
    rounding = 4e-16 * (p * np.abs(table)).sum(-1)
    if regret[truth, other] < -1e-10 * np.median(np.abs(regret)) - rounding[truth]:
        beaten = f"{shown(reports[other])} beats the true value {shown(reports[truth])}"
        return Audit(False, f"Under p = {shown(p[truth])}, the report {beaten}.")

    # Relative changes of p that move the statistic in orthonormal directions, and their pair sums.
    root = np.sqrt(p)[:, None]
    axes = np.linalg.qr((w / survey.scale[:, None] * root).mT)[0].mT / root
    axes *= step / (2 * np.abs(axes).max(axis=(1, 2), keepdims=True))
    pairs = list(itertools.combinations_with_replacement(range(k), 2))
    moves = np.stack([axes[:, i] + axes[:, j] for i, j in pairs])
    moved = survey.evaluate(p * (1 + np.stack([moves, -moves])))[0]
    local = ((losses(moved.reshape(-1, k)).reshape(*moved.shape[:-1], n) - table) * p).sum(-1)
    if not (local >= -1e-10 * np.median(np.abs(regret)) - rounding).all():
        return Audit(False, "Some reports close to the true value beat it.")

    size = dict(zip(pairs, local.mean(axis=0), strict=True))
    form = np.empty((len(p), k, k))
    for i, j in pairs:
        own = size[i, i] / 4 if i == j else (size[i, j] - (size[i, i] + size[j, j]) / 4) / 2
        form[:, i, j] = form[:, j, i] = own
    curvatures = np.linalg.eigvalsh(form)
    strict = (curvatures[:, 0] > 1e-6 * curvatures[:, -1]) & (local > rounding).all(axis=(0, 1))
    if strict.mean() < 0.95:
        return Audit(
            False, "Some wrong reports close to the true value do as well as it, or better."
        )
    return Audit(
        True, f"The true value had the least expected loss under all {len(p)} distributions."
    )
