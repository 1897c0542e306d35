"""The receiver operating characteristic."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from .. import plots
from ..forecasts import Bernoulli, Data, check_labels
from ._cases import Result, Vector, as_floats, run_starts, select_cases
from ._probabilities import as_report, check_binary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Roc(Result):
    """The rates of warning where the report reaches a threshold."""

    thresholds: Vector
    """Infinity, and then the distinct reports in falling order."""
    false_alarm_rate: Vector
    hit_rate: Vector
    auc: float
    """The chance that an event has a higher report than a non-event. Ties count half."""

    def plot(self, ax: "Axes | None" = None, *, label: str | None = None) -> "Axes":
        """The hit rate against the false alarm rate."""
        ax = plots.labelled_axes(ax, "False alarm rate", "Hit rate")
        plots.diagonal(ax, 0, 1)
        text = f"AUC {self.auc:.3f}" if label is None else f"{label}: AUC {self.auc:.3f}"
        plots.curve(ax, self.false_alarm_rate, self.hit_rate, text)
        return plots.finished(ax)

    def __repr__(self) -> str:
        return f"{self._heading('ROC curve')}\n  area under the curve {self.auc:.4f}"


def roc(
    report: Data | Bernoulli,
    outcome: Data,
    *,
    weights: Data | None = None,
    nan_policy: str = "raise",
) -> Roc:
    """How well reports tell events from non-events, at every threshold. It ignores calibration.

    **Arguments:**

    - `report`: a `Bernoulli`, or numbers `[*batch]` that are higher where the event is likelier.
      The thresholds are logits if the `Bernoulli` was given those.
    - `outcome`: 0 or 1, shape `[*batch]`. Both must occur.
    - `weights`, `nan_policy`: as for `murphy`.

    **Reference:** Mason and Graham (2002).
    """
    check_labels(report=report, outcome=outcome, weights=weights)
    check_binary(outcome := as_floats(outcome, "outcome"))
    if isinstance(report, Bernoulli) and report.logit is not None:
        report = report.logit  # large ones would all round to the probability 1
    report = as_report(report, outcome)
    cases = select_cases({"report": np.sign(report), "outcome": outcome}, weights, nan_policy)
    order = np.argsort(reports := cases.pick(report))[::-1]
    reports, mass = reports[order], cases.weights[order]
    events, groups = mass * cases.pick(outcome)[order], run_starts(reports)
    last = np.append(groups[1:], len(order)) - 1
    hits, alarms = (np.r_[0, a.cumsum()[last]] for a in (events, mass - events))
    if not hits[-1] or not alarms[-1]:
        raise ValueError(f"A ROC curve needs both outcomes, but all are {int(hits[-1] > 0)}.")
    hits, alarms = hits / hits[-1], alarms / alarms[-1]
    area = float(np.trapezoid(hits, alarms))
    return Roc(np.r_[np.inf, reports[groups]], alarms, hits, area, **cases.counts)
