"""Outcomes that can be joined to the forecasts, but are not what they forecast."""

import math
from collections.abc import Sequence

import polars as pl

from ._columns import MODEL, OUTCOME, TYPE, column_key
from ._errors import InputError, first_where
from ._tasks import PLAIN_DATE_IDS, SUBJECT_IDS, VARIABLE_IDS
from .layouts import Source
from .scorers import JOINT, OUTPUT_TYPES

_MOST = "__most"
_ROUNDING = 1e-6


def reject_other_units(forecasts: pl.DataFrame, kind: str, source: Source) -> None:
    """Counts or percentages are no outcomes for forecasts of a proportion."""
    ceilings = [ceiling for ceiling in source.tasks.ceilings if ceiling.output_type == kind]
    if OUTPUT_TYPES[kind].outcome != "number" or all(c.value == math.inf for c in ceilings):
        return
    most = pl.max_horizontal(
        pl.when(True, *(pl.col(name) == text for name, text in target.items())).then(value)
        for target, _, value in ceilings
    )
    is_above = pl.col(OUTCOME) > pl.col(_MOST) + _ROUNDING * pl.col(_MOST).abs()
    if row := first_where(forecasts.with_columns(most.alias(_MOST)), is_above):
        task = ", ".join(f"{name}={row[name]}" for name in source.truth.ids)
        cause = (
            f"the outcome {row[OUTCOME]:g} ({task}) is above the maximum of {row[_MOST]:g} that "
            f"tasks.json implies for {kind} forecasts. Give outcomes in the forecasts' units with "
            "--truth, or leave these out with --exclude."
        )
        raise InputError(source.truth.path, cause)


def reject_shared_outcomes(scored: pl.DataFrame, source: Source) -> None:
    """The outcomes lack a task id on which they must depend."""
    scored = scored.filter(pl.col(TYPE) != JOINT)
    _reject_outcomes_at_the_origin(scored, source)
    for name in (name for name in source.tasks.ids if name not in source.truth.ids):
        within = _constant_within(name, source)
        if within and _varies(scored, name, within):
            what = "targets" if name in source.tasks.target_ids else "of its values"
            cause = (
                f"there is no column `{name}`, so several {what} would get the same outcomes. "
                f"Add it, or choose one with --where {name}=VALUE."
            )
            raise InputError(source.truth.path, cause)


def _constant_within(name: str, source: Source) -> list[pl.Expr | str] | None:
    """The groups in which a task id that the outcomes lack must have one value, if any."""
    tasks, matched, key = source.tasks, source.truth.ids, column_key(name)
    are_categories = [kind for kind, one in OUTPUT_TYPES.items() if one.outcome == "category"]
    form = pl.col(TYPE).is_in(are_categories)
    if key in VARIABLE_IDS:  # it may follow from a sensor's name
        times = (tasks.date_id, tasks.target_date_id, tasks.horizon_id)
        return [form, *(other for other in matched if other not in times)]
    if name in tasks.target_ids:
        return [form]
    if key in SUBJECT_IDS or (name == tasks.target_date_id and key not in PLAIN_DATE_IDS):
        return [form, *dict.fromkeys([MODEL, *matched])]
    return None


def _reject_outcomes_at_the_origin(scored: pl.DataFrame, source: Source) -> None:
    """A time series that is matched on the day of the forecast holds what was known by then."""
    tasks, truth = source.tasks, source.truth
    origin, horizon, end = tasks.date_id, tasks.horizon_id, tasks.target_date_id
    if origin is None or origin not in truth.ids:
        return
    # A plain `date` is the target's, unless it is that of a hub's rounds.
    if origin == end and not (origin == tasks.round_id and column_key(origin) in PLAIN_DATE_IDS):
        return
    looks_ahead = {}
    if horizon:
        looks_ahead[horizon] = pl.col(horizon) != "0"
    if end and end != origin:
        looks_ahead[end] = pl.col(end) != pl.col(origin)
    if looks_ahead.keys() & truth.ids:
        return
    for name, is_ahead in looks_ahead.items():
        if truth.is_oracle:
            is_wrong = _varies(scored, name, truth.ids)
        else:
            is_wrong = scored.select(is_ahead.any()).item()
        if is_wrong:
            cause = (
                f"it is matched on `{origin}`, the date when a forecast was made, whatever the "
                f"`{name}`. Add that column to it, or give both the forecasts and the outcomes a "
                "column `target_date`."
            )
            raise InputError(truth.path, cause)


def _varies(scored: pl.DataFrame, name: str, within: Sequence[pl.Expr | str]) -> bool:
    counts = scored.group_by(within).agg(pl.col(name).drop_nulls().n_unique())
    return (counts[name] > 1).any()
