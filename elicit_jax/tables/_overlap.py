"""Over how many dates one forecast's errors overlap with those of later forecasts."""

import datetime
import math
from collections.abc import Iterator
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
    for lead in _leads(scored, target, date, spacing):
        first, last = target.select(first=lead.min(), last=lead.max()).row(0)
        if first is not None and math.isfinite(last - first):
            own = group.select(lead.max()).item()
            return max(1, math.ceil(last if own is None else own) + max(0, 1 - math.ceil(first)))
    return 1


def _leads(
    scored: ScoredHub, target: pl.DataFrame, date: str, spacing: datetime.timedelta | Any
) -> Iterator[pl.Expr]:
    """Ways to a forecast's lead in steps, best first: a horizon's unit is not known."""
    by_key = {column_key(name): name for name in scored.task_ids if name != date}

    def to_other_date(name: str) -> pl.Expr:
        gap = (_as_time(name) - _as_time(date)).dt.total_seconds() / spacing.total_seconds()
        # `date` may be either end. Months differ in length, so a day more is not a step.
        return gap * (-1 if (target.select(gap.mean()).item() or 0) < 0 else 1) - 0.1

    if spacing:
        yield from (to_other_date(by_key[key]) for key in TARGET_DATE_IDS if key in by_key)
    if scored.horizon_id:
        horizon = pl.col(scored.horizon_id)
        yield from (horizon.cast(pl.Float64, strict=False), horizon.rank("dense"))
    if spacing:  # a second date under a name of the user's own
        yield from (to_other_date(name) for name in by_key.values() if target[name].n_unique() > 1)


def _as_time(name: str) -> pl.Expr:
    text = pl.col(name).cast(pl.String)
    forms = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S")
    return pl.coalesce(text.str.to_datetime(form, strict=False) for form in forms)
