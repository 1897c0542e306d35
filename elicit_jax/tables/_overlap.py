"""Over how many dates one forecast's errors overlap with those of later forecasts."""

import datetime
import math
from typing import Any

import polars as pl

from ._columns import column_key
from ._result import ScoredHub
from ._tasks import TARGET_DATE_IDS


def steps_ahead(scored: ScoredHub, group: pl.DataFrame, target: pl.DataFrame, date: str) -> int:
    """The horizon of a group's forecasts, in steps between dates.

    `target` has all forecasts of the group's target. It shows whether horizons count from 1 or from
    less, and stands in for joint samples, which have no horizon of their own.
    """
    spacing = target.select(_as_time(date).unique().drop_nulls().sort().diff().median()).item()
    for lead in _leads(scored, spacing):
        first, last = target.select(first=lead.min(), last=lead.max()).row(0)
        if first is not None and math.isfinite(last - first):
            own = group.select(lead.max()).item()
            return max(1, math.ceil(last if own is None else own) + max(0, 1 - math.ceil(first)))
    return 1


def _leads(scored: ScoredHub, spacing: datetime.timedelta | Any) -> list[pl.Expr]:
    """Ways to a forecast's lead in steps, best first: a horizon's unit is not known."""
    by_key = {column_key(name): name for name in scored.task_ids if name != scored.date_id}
    ends = [by_key[key] for key in TARGET_DATE_IDS if key in by_key]
    leads = []
    if ends and scored.date_id and spacing:
        lead = (_as_time(ends[0]) - _as_time(scored.date_id)).dt.total_seconds()
        # Months differ in length, and a day more must not count as a step.
        leads.append(lead / spacing.total_seconds() - 0.1)
    if scored.horizon_id:
        horizon = pl.col(scored.horizon_id)
        leads += [horizon.cast(pl.Float64, strict=False), horizon.rank("dense")]
    return leads


def _as_time(name: str) -> pl.Expr:
    text = pl.col(name).cast(pl.String)
    forms = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S")
    return pl.coalesce(text.str.to_datetime(form, strict=False) for form in forms)
