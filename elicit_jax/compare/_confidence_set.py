"""The models that cannot be told from the best."""

import dataclasses
import math
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import special
from scipy.spatial import distance

from .._arguments import MOST_RESAMPLES, check_choice, checked_count, checked_share, named_columns
from ..forecasts import Data
from ._bootstrap import resampled_deviations, small_sample_law
from ._losses import Table, as_table, no_variation, not_finite, too_few
from ._mean_error import DRIFTS, mean_error

_MOST_MODELS = 5000
_Means = Float[np.ndarray, " models"]
_Deviations = Float[np.ndarray, "models resamples"]


class _Step(NamedTuple):
    model: int
    """The one that leaves."""
    statistic: float
    resampled: Float[np.ndarray, " resamples"]
    rivals: list[int]
    """The models against whose mean it has that statistic."""


@dataclasses.dataclass(frozen=True, repr=False)
class ConfidenceSet:
    """The result of `model_confidence_set`. Where there is a `reason`, no model is excluded."""

    models: list[Any]
    """The names, or row numbers."""
    mean_losses: _Means
    p_values: _Means
    """The largest `alpha` up to which each model stays in the set."""
    alpha: float
    reason: str | None = None

    @property
    def included(self) -> list[Any]:
        return [m for m, p in zip(self.models, self.p_values, strict=True) if not p <= self.alpha]

    @property
    def excluded(self) -> list[Any]:
        return [m for m, p in zip(self.models, self.p_values, strict=True) if p <= self.alpha]

    def __repr__(self) -> str:
        title = f"{100 * (1 - self.alpha):g}% model confidence set"
        if self.reason:
            return f"{title}: no test of these {len(self.models)} models, because {self.reason}."
        lines = [f"{title}: {len(self.included)} of {len(self.models)} models may be the best."]
        for i in np.lexsort([self.mean_losses, -self.p_values]):
            lines.append(
                f"  {'out' if self.p_values[i] <= self.alpha else 'in '}  p = "
                f"{self.p_values[i]:.3f}  mean loss {self.mean_losses[i]:<10.4g} {self.models[i]!r}"
            )
        return "\n".join(lines)


def model_confidence_set(
    losses: Data,
    *,
    alpha: float = 0.05,
    statistic: Literal["range", "max"] = "range",
    horizon: int = 1,
    block_length: int | None = None,
    small_sample: bool = True,
    resamples: int = 1000,
    seed: int = 0,
) -> ConfidenceSet:
    """The set that holds the best models with probability `1 - alpha`.

    While a bootstrap test rejects that the models left are equally good, the worst one leaves.

    **Arguments:**

    - `losses`: `[models, cases]` in order of time; or a mapping or data frame of named series.
      An array with more models than cases is taken to be transposed, and refused.
    - `statistic`: `"range"` is the largest t statistic of a pair, and `"max"` the largest of a
      model against the mean of those left.
    - `horizon`: how many steps of the series the forecasts look ahead.
    - `block_length`: the mean length of the stationary bootstrap's blocks; by default
      `floor(sqrt(cases))`, and at least `2 horizon - 1`.
    - `small_sample`: allow for the noise in the bootstrap's standard errors, by replacing each
      statistic with the normal deviate that has its tail probability: under Student's t, or by the
      default `diebold_mariano` test if that is more. `False` gives the procedure as published and
      as in `arch`, which excludes equal models far too often.

    **Returns:** `.included`, `.excluded` and each model's `.p_values`. Models with identical losses
    stay or leave together. The p-values are NaN, and `.reason` says why, for too few cases, losses
    that are NaN or infinite, or a difference that is constant or drifts like a random walk.

    **Reference:** Hansen, Lunde and Nason (2011).
    """
    checked_share(alpha, "alpha")
    check_choice(statistic, "statistic", ("range", "max"))
    checked_count(horizon, "horizon")
    checked_count(resamples, "resamples", 100, MOST_RESAMPLES)
    models, table, error = as_table(losses, "losses")
    k, n = table.shape
    if k > _MOST_MODELS:
        raise ValueError(
            f"`losses` must be [models, cases] with at most {_MOST_MODELS} models, got {k, n}."
        )
    if k > n > 0 and named_columns(losses) is None:
        raise ValueError(
            f"`losses` must be [models, cases], but {k, n} has more models than cases. Transpose "
            "it, or if that is meant, name the models: `dict(enumerate(losses))`."
        )
    block = max(2 * horizon - 1, math.isqrt(n)) if block_length is None else block_length
    checked_count(block, "block_length")
    with np.errstate(invalid="ignore"):
        untested = ConfidenceSet(models, table.sum(axis=1) / n, np.full(k, np.nan), alpha)
    if reason := too_few(n, max(10, 3 * block, 3 * horizon)) or not_finite(table):
        return dataclasses.replace(untested, reason=reason)

    # Only differences matter, and without what the models share they keep all their digits.
    centred = table - table[0]
    scale = np.abs(centred).max() or 1.0
    centred /= scale
    means, deviations = centred.mean(axis=1), resampled_deviations(centred, block, resamples, seed)
    errors = distance.squareform(distance.pdist(deviations)) / math.sqrt(resamples)
    twin, reason = _first_twins(models, table, error, errors * scale)
    if reason:
        return dataclasses.replace(untested, reason=reason)
    kept, place = np.unique(twin, return_inverse=True)
    if statistic == "range":
        steps = _by_range(means[kept], deviations[kept], errors[np.ix_(kept, kept)])
    else:
        steps = _by_max(means[kept], deviations[kept])
    observed = np.array([step.statistic for step in steps])
    if small_sample and steps:
        spread, degrees = small_sample_law(n, block, horizon)
        tails = special.stdtr(degrees, -observed / spread)
        alone = _diebold_mariano_tails(centred[kept], steps, horizon)
        # Where the bootstrap sees no difference either, a drift changes nothing.
        if (drifts := np.isnan(alone) & (tails <= alpha)).any():
            model = models[kept[steps[drifts.argmax()].model]]
            reason = f"the difference of {model!r} from the others {DRIFTS}"
            return dataclasses.replace(untested, reason=reason)
        observed = -special.ndtri(np.fmax(tails, alone))
    p_values, largest = np.ones(len(kept)), 0.0
    for step, value in zip(steps, observed, strict=True):
        p_values[step.model] = largest = max(largest, np.mean(step.resampled >= value))
    return dataclasses.replace(untested, p_values=p_values[place])


def _diebold_mariano_tails(table: Table, steps: list[_Step], horizon: int) -> np.ndarray:
    """Each step's one-sided p-value, allowing for the skew and slow swings that blocks miss."""
    differences = np.array([table[step.model] - table[step.rivals].mean(0) for step in steps])
    return np.asarray(mean_error(differences, horizon).p_value(differences.mean(1))) / 2


def _first_twins(
    models: list[Any], table: Table, error: float, errors: np.ndarray
) -> tuple[Int[np.ndarray, " models"], str | None]:
    """For each model the first that has its losses, or the reason why a pair cannot be tested."""
    twin, sizes = np.arange(len(table)), np.abs(table).max(axis=1)
    suspects = np.tril(errors <= 2 * error * (sizes[:, None] + sizes), -1)
    for i, j in np.argwhere(suspects):
        if twin[i] != i:
            continue
        difference, rounding = table[i] - table[j], error * (np.abs(table[i]) + np.abs(table[j]))
        if (np.abs(difference) <= rounding).all():
            twin[i] = twin[j]
        elif reason := no_variation(difference, rounding):
            return twin, f"for {models[i]!r} and {models[j]!r} {reason}"
    return twin, None


def _by_range(means: _Means, deviations: _Deviations, errors: np.ndarray) -> list[_Step]:
    statistics = (means[:, None] - means) / (errors + np.eye(len(means)))
    # A model leaves for its statistic against a better one, which outlasts it. So one sort gives
    # the whole order, and going through it backwards meets each pair once.
    worst = statistics.max(axis=1)
    order = np.lexsort([means, worst])
    deviations, errors = deviations[order], errors[np.ix_(order, order)]
    largest, steps = np.zeros(deviations.shape[1]), []
    for i in range(1, len(order)):
        against_rest = np.abs(deviations[:i] - deviations[i]) / errors[i, :i, None]
        largest = np.maximum(largest, against_rest.max(axis=0))
        rival = statistics[order[i]].argmax()
        steps.append(_Step(order[i], float(worst[order[i]]), largest, [int(rival)]))
    return steps[::-1]


def _by_max(means: _Means, deviations: _Deviations) -> list[_Step]:
    left, steps = list(range(len(means))), []
    while len(left) > 1:
        against_mean = deviations[left]
        against_mean -= against_mean.mean(axis=0)
        errors = np.sqrt(np.vecdot(against_mean, against_mean) / deviations.shape[1])
        errors[errors <= 1e-12 * errors.max()] = np.inf  # a model that is the mean of the others
        statistics = (means[left] - means[left].mean()) / errors
        against_mean *= 1 / errors[:, None]
        model = left.pop(statistics.argmax())
        steps.append(_Step(model, statistics.max(), against_mean.max(axis=0), [*left]))
    return steps
