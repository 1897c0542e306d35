"""The leaderboard with its intervals, and the parts of WIS."""

import math
from typing import Any

import numpy as np
from jaxtyping import Float

from ..compare import diebold_mariano
from ..compare._diebold_mariano import fewest_cases
from ..compare._relative_skill import shared_totals
from ..tables._metrics import metrics_in
from ..tables._panels import Panel
from ..tables._skill import have_ratio, ranking_skill

_PARTS = ("underprediction", "dispersion", "overprediction")
_MOST_DATE_MARKS = 30
_ByDate = Float[np.ndarray, "models dates"]


def standings(panel: Panel, baseline: str | None) -> dict[str, Any]:
    """The rows, and the ticks of the logarithmic axis on which they show relative skill."""
    reference = None if baseline is None else panel.models.index(baseline)
    forecasts = panel.by_date(~np.isnan(panel.scores))
    with np.errstate(all="ignore"):
        of_mean, of_skill = _influences(panel, forecasts)
        skill, has = panel.skill, forecasts > 0
        if reference is not None:
            skill, of_skill = skill / skill[reference], of_skill - of_skill[reference]
    others = [
        name
        for name in metrics_in(panel.board.columns)
        if name not in (panel.metric, *_PARTS) and panel.board[name].is_not_null().any()
    ]
    by_date = _skill_by_date(panel, reference)
    rows, needed = [], fewest_cases(panel.horizon)
    for i, row in enumerate(panel.board.to_dicts()):
        used = has[i] if reference is None else has[i] | has[reference]
        mean_ends = _interval(row[panel.metric], of_mean[i, has[i]], panel.horizon)
        has_enough = has[i].sum() >= needed  # of its own dates, whatever the baseline has
        ends = _interval(skill[i], of_skill[i, used], panel.horizon) if has_enough else None
        marks = [] if ends or i == reference else [x for x in by_date[i] if 0 < x < math.inf]
        extra = {"skill": skill[i], "ends": ends, "mean_ends": mean_ends, "marks": marks}
        rows.append({"board": row, "dates": int(has[i].sum()), **extra})
    shown = [x for row in rows for x in (row["skill"], *(row["ends"] or ()), *row["marks"])]
    return {
        "rows": rows,
        "others": others,
        "axis": _RatioAxis(shown),
        "has_intervals": any(row["ends"] or row["mean_ends"] for row in rows),
        "dates_needed": needed,
    }


def _influences(panel: Panel, forecasts: _ByDate) -> tuple[_ByDate, _ByDate]:
    """What each date adds to the log of each model's mean score, and of its relative skill."""
    has = ~np.isnan(panel.scores)
    scores = np.where(has, panel.scores, 0)
    sums = panel.by_date(scores)
    of_mean = sums / sums.sum(1, keepdims=True) - forecasts / forecasts.sum(1, keepdims=True)
    totals, shared = shared_totals(panel.scores)
    counted = have_ratio(totals, shared)
    weights = np.where(counted & (totals > 0) & ~np.eye(len(shared), dtype=bool), 1 / totals, 0)
    of_skill = panel.by_date(scores * (weights @ has) - has * (weights.T @ scores))
    return of_mean, of_skill / counted.sum(axis=1, keepdims=True)


def _interval(value: float, influence: np.ndarray, horizon: int) -> tuple[float, float] | None:
    """By the delta method on the log scale, with the test that the pairs have."""
    # Both series are near 1, so that the test treats an influence as small as rounding as 0.
    ones = np.ones(len(influence))
    test = diebold_mariano(ones + len(ones) * influence, ones, horizon=horizon)
    if test.reason or not 0 < value < math.inf:
        return None
    lower, upper = value * np.exp(np.subtract(test.interval(), test.mean_difference))
    return lower, upper


def _skill_by_date(panel: Panel, reference: int | None) -> _ByDate:
    """Where dates are too few for an interval, they can be shown one by one."""
    if not 1 < len(panel.starts) <= _MOST_DATE_MARKS or len(panel.scores) == 1:
        return np.empty((len(panel.scores), 0))
    dates = np.split(panel.scores, panel.starts[1:], axis=1)
    skills = np.transpose([ranking_skill(date) for date in dates])
    with np.errstate(all="ignore"):
        return skills if reference is None else skills / skills[reference]


class _RatioAxis:
    """Ratios to percent of a width. It spans the values, within 1/16 to 16."""

    def __init__(self, values: list[float]) -> None:
        logs = np.log2([1, *(np.clip(x, 1 / 16, 16) for x in values if 0 < x < math.inf)])
        margin = max(0.06 * np.ptp(logs), 0.05)
        self._low, self._high = logs.min() - margin, logs.max() + margin
        self.ticks = [1.0]
        for tick in (2, 0.5, 4, 0.25, 10, 0.1, 1.5, 0.7, 3, 0.6, 1.2, 0.8, 1.1, 0.9, 1.05, 0.95):
            is_clear = all(abs(self.at(tick) - self.at(other)) > 12 for other in self.ticks)
            if is_clear and 3 < self.at(tick) < 97:
                self.ticks.append(tick)

    def at(self, ratio: float) -> float:
        inside = np.log2(np.clip(ratio, 2**self._low, 2**self._high))
        return round(float(100 * (inside - self._low) / (self._high - self._low)), 1)


def score_parts(panel: Panel) -> list[dict[str, Any]]:
    """Each model's three parts of WIS, and their shares in percent."""
    if not set(_PARTS) <= set(panel.board.columns):
        return []
    rows = []
    for rank, (model, *parts) in enumerate(panel.board.select("model", *_PARTS).rows(), start=1):
        if None not in parts and 0 < sum(parts) < math.inf:
            # Crossing quantiles can make dispersion negative, which no bar can show.
            sizes = np.maximum(parts, 0)
            shares = np.round(100 * sizes / sizes.sum(), 1)
            rows.append({"rank": rank, "model": model, "parts": parts, "shares": shares})
    return rows
