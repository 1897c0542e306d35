"""CORP reliability diagrams, and the split of a mean score that goes with them."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from .. import plots
from ..entropies import Entropy
from ..forecasts import Bernoulli, Data, check_labels
from ..kernels import on_cpu
from ..properties import Derived, Expectile, Huber, Mean, Property, Quantile, Verdict
from ._balance import General, balance_of
from ._cases import Result, Vector, as_floats, run_starts, select_cases
from ._consistency import Band, Ordered, consistency_band
from ._isotonic import for_each_case, regress
from ._probabilities import are_probabilities, as_report
from ._properties import from_unlinked, scalar_property, to_unlinked, unlinked

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SCORE_ACCURACY = 1e-5  # of a derived score, which may be a quadrature


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Corp(Result):
    """`score = miscalibration - discrimination + uncertainty`, and the reliability curve."""

    score: float
    """The mean score."""
    miscalibration: float
    """What recalibration would gain."""
    discrimination: float
    """What the recalibrated reports gain over the best constant."""
    uncertainty: float
    """The mean score of the best constant."""
    reports: Vector
    """The distinct reports, in order."""
    recalibrated: Vector
    """The isotonic fit at each of them."""
    _property: Property
    _ordered: Ordered

    def band(self, level: float = 0.9, *, resamples: int = 200, seed: int = 0) -> Band:
        """Where the curve would lie, point by point, were the reports calibrated.

        Binary outcomes are drawn from the reported probabilities. Others are the report plus the
        error of a case with a similar report, less the bias there. Cases count as independent.
        """
        band = consistency_band(self._ordered, level, resamples, seed)
        reports, *ends = (from_unlinked(self._property, a) for a in band[:3])
        order = np.argsort(reports)
        return Band(reports[order], np.fmin(*ends)[order], np.fmax(*ends)[order], band.level)

    def plot(
        self, ax: "Axes | None" = None, *, band: Band | bool = True, label: str | None = None
    ) -> "Axes":
        """The reliability curve, over a histogram of the reports and a consistency band."""
        if is_binary := self._ordered.is_binary:
            ax = plots.labelled_axes(ax, "Forecast probability", "Observed frequency")
        else:
            ax = plots.labelled_axes(ax, "Forecast value", "Recalibrated value")
        if not ax.lines:
            reports = from_unlinked(self._property, self._ordered.reports)
            plots.marginal_histogram(ax, reports, self._ordered.weights)
        if band and self._ordered.has_band:
            band = self.band() if band is True else band
            plots.band(ax, *band[:3], f"{100 * band.level:g}% consistency band")
        plots.diagonal(ax, *((0, 1) if is_binary else self.reports[[0, -1]]))
        parts = self.miscalibration, self.discrimination, self.uncertainty
        text = "MCB {:.3g}, DSC {:.3g}, UNC {:.3g}".format(*parts)
        text = text if label is None else f"{label}: {text}"
        plots.curve(ax, self.reports, self.recalibrated, text)
        return plots.finished(ax)

    def __repr__(self) -> str:
        return (
            f"{self._heading('CORP decomposition')}\n"
            f"  score {self.score:.4g} = miscalibration {self.miscalibration:.4g}"
            f" - discrimination {self.discrimination:.4g} + uncertainty {self.uncertainty:.4g}"
        )


def corp(
    report: Data | Bernoulli,
    outcome: Data,
    property: Property | Verdict | Entropy | None = None,
    *,
    score: Callable[[Bernoulli, Data], Data] | Entropy | None = None,
    weights: Data | None = None,
    nan_policy: str = "raise",
) -> Corp:
    """Recalibrate the reports by isotonic regression, and split their mean score.

    With `S_rc` the mean score after recalibration and `S_ref` that of the best constant,
    miscalibration is `S - S_rc`, discrimination `S_ref - S_rc` and uncertainty `S_ref`. Equal
    reports are pooled. Where several fits are best, as for quantiles, the least is taken.

    **Arguments:**

    - `report`, `outcome`: shape `[*batch]`. Probabilities may come as a `Bernoulli`.
    - `property`: any property of one number, or a result of `ej.elicit`; its score is the one that
      is split. The default is the mean, which for probabilities has the Brier score.
    - `score`: for probabilities, another proper score such as `ej.log_score`, or an entropy. An
      entropy may also stand in the place of `property`.
    - `weights`, `nan_policy`: as for `murphy`.

    **Reference:** Dimitriadis, Gneiting and Jordan (2021); Gneiting and Resin (2023).
    """
    if isinstance(property, Entropy) and score is None:
        property, score = None, property
    own = scalar_property(Mean() if property is None else property, "corp")
    if isinstance(base := unlinked(own), Derived) and base.route is None:
        raise ValueError("The statistic has no score to split: `ej.elicit` did not find one.")
    if score is not None and type(own) is not Mean:
        raise ValueError("`score` is for probabilities. Any other property brings its own score.")
    check_labels(report=report, outcome=outcome, weights=weights)
    outcome = as_floats(outcome, "outcome")
    if score is not None and not isinstance(report, Bernoulli):
        report = Bernoulli(as_floats(report, "report"))
    forecast = report if isinstance(report, Bernoulli) else None
    report = as_report(report, outcome)
    cases = select_cases({"report": report, "outcome": outcome}, weights, nan_policy)

    rule = score.score if isinstance(score, Entropy) else score
    with on_cpu():
        if rule is None:
            scores = own.score(report, outcome)
        else:  # logits keep their digits
            scores = rule(jax.tree.map(lambda a: as_floats(a, "report"), forecast), outcome)
    scores = cases.pick(np.asarray(scores))

    reports = to_unlinked(own, cases.pick(report))
    order = np.argsort(reports)
    reports, observed = reports.take(order), cases.pick(outcome).take(order)
    mass = cases.weights if weights is None else cases.weights.take(order)
    balance, groups = balance_of(base, reports, observed), run_starts(reports)
    if isinstance(balance, General):
        _check_defined(balance)
    fit, constant = regress(balance, mass, groups), regress(balance, mass, groups[:1])

    def mean_score(values: Vector) -> float:
        return float(mass @ _scores(base, rule, values, observed) / mass.sum())

    recalibrated = mean_score(for_each_case(fit, groups, len(order)))
    total, uncertainty = float(cases.mean(scores)), mean_score(constant)
    gains = np.array([total, uncertainty]) - recalibrated
    if not np.all(gains >= -_SCORE_ACCURACY * (cases.mean(np.abs(scores)) + abs(uncertainty))):
        raise ValueError(
            f"The mean score is {total:.6g}, and {recalibrated:.6g} after recalibration, which "
            "cannot be: the score must be defined for these cases and consistent for the property."
        )
    distinct = reports[groups] if own is base else cases.pick(report)[order[groups]]
    fit = from_unlinked(own, fit)
    way = -1 if distinct[0] > distinct[-1] else 1
    return Corp(
        total,
        *gains.clip(0).tolist(),
        uncertainty=uncertainty,
        reports=distinct[::way],
        recalibrated=fit[::way],
        _property=own,
        _ordered=Ordered(reports, mass, balance, are_probabilities(own, reports, observed)),
        **cases.counts,
    )


def _scores(own: Property, rule: Any, fit: Vector, outcome: Vector) -> Vector:
    with on_cpu():
        if rule is not None:
            return np.asarray(rule(Bernoulli(fit), outcome))
        # A fit may lie on the edge of the valid reports, as 0 does for counts that are all 0.
        is_exact = fit == outcome
        if type(own) in (Mean, Expectile, Huber, Quantile) and is_exact.any():
            return np.asarray(own.score(fit, outcome, where=~is_exact))
        return np.asarray(own.score(fit, outcome))


def _check_defined(balance: General) -> None:
    balance.check_falls()
    for end, edge, way in zip((balance.low, balance.high), balance.domain, (-1, 1), strict=True):
        pulls = way * balance(np.array(end))
        if end != edge and pulls.max() > 0:
            raise ValueError(
                "Isotonic regression is not defined for this property: the outcome "
                f"{balance.outcome[pulls.argmax()]} has no best report."
            )
