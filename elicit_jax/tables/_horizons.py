"""How long one unit of a horizon is."""

import re

import polars as pl

from ._columns import OUTCOME, column_key
from .layouts import Source

_SECONDS = {"hour": 3_600, "day": 86_400, "week": 604_800, "month": 2_629_800}
_WORDS = {"h": "hour", "hr": "hour", "d": "day", "w": "week", "wk": "week"}


def horizon_seconds(source: Source) -> int | None:
    """From the hub, the column's name or its values; or else from which outcomes are the same."""
    tasks = source.tasks
    if (horizon := tasks.horizon_id) is None:
        return None
    outcomes = source.truth.outcomes["number"]
    values = outcomes[horizon].unique().drop_nulls() if horizon in outcomes else []
    for texts in (tasks.time_units, [column_key(horizon)], values):
        words = {w.removesuffix("s") for text in texts for w in re.findall("[a-z]+", text.lower())}
        if len(units := _SECONDS.keys() & {_WORDS.get(word, word) for word in words}) == 1:
            return _SECONDS[units.pop()]
    date = tasks.date_id
    if date is None or not {date, horizon} <= set(outcomes.columns):
        return None
    fitting = [own for own in _SECONDS.values() if _explains(outcomes, date, horizon, own)]
    return fitting[0] if len(fitting) == 1 else None


def _explains(outcomes: pl.DataFrame, date: str, horizon: str, seconds: int) -> bool:
    """Whether some forecasts are then for the same time, and all such have the same outcome."""
    ahead = pl.col(horizon).cast(pl.String).cast(pl.Float64, strict=False)
    due = outcomes.with_columns((as_date(date) + seconds * ahead).alias(date))
    due = due.drop(horizon).drop_nulls(date)
    return due.n_unique() == due.drop(OUTCOME).n_unique() < due.height


def as_date(name: str) -> pl.Expr:
    """In seconds, and null for what is no date."""
    text = pl.col(name).cast(pl.String)
    forms = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S")
    return pl.coalesce(text.str.to_datetime(form, strict=False) for form in forms).dt.epoch("s")
