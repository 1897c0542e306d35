"""Outcomes that can be joined to the forecasts, but are not what they forecast."""

import math
from collections.abc import Sequence

import polars as pl

from ._columns import MODEL, OUTCOME, TYPE, VALUE, column_key
from ._errors import InputError, first_where
from ._horizons import as_date
from ._result import of_target
from ._tasks import PLAIN_DATE_IDS, SUBJECT_IDS, VARIABLE_IDS
from .layouts import Source
from .scorers import JOINT, OUTPUT_TYPES

_MOST = "__most"
_GIVEN, _IS_SHARE, _HAS_FRACTION = "__given_outcome", "__is_share", "__has_fraction"
_ROUNDING = 1e-6
_NO_PROPORTION = 5  # a value this large is no near miss of one in [0, 1]


def reject_outcomes_above_the_maximum(forecasts: pl.DataFrame, kind: str, source: Source) -> None:
    """Counts or percentages are no outcomes where a hub asks for proportions."""
    ceilings = [ceiling for ceiling in source.tasks.ceilings if ceiling.output_type == kind]
    if all(ceiling.value == math.inf for ceiling in ceilings):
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


def with_signs_of_units(forecasts: pl.DataFrame) -> pl.DataFrame:
    """With what `reject_counts_for_proportions` needs, once the values themselves are gone."""
    values, value = pl.col(VALUE).list, pl.element()
    return forecasts.with_columns(
        pl.col(OUTCOME).alias(_GIVEN),
        values.eval(value.is_between(0, 1)).list.all().alias(_IS_SHARE),
        values.eval(value.is_between(0, 1, closed="none")).list.any().alias(_HAS_FRACTION),
    )


def reject_counts_for_proportions(forecasts: pl.DataFrame, source: Source) -> None:
    """Where no range is stated, the values of all models together must show it."""
    if _GIVEN not in forecasts.columns:
        return
    keys, outcome = [TYPE, *source.tasks.target_ids], pl.col(_GIVEN)
    are_large = (outcome.median() >= _NO_PROPORTION) & (outcome.n_unique() > 1)
    are_shares = pl.col(_IS_SHARE).all() & pl.col(_HAS_FRACTION).any()
    groups = forecasts.drop_nulls(_GIVEN).group_by(keys, maintain_order=True)
    verdicts = groups.agg(outcome.median(), are_shares & are_large)
    for kind, *target, median, is_wrong in verdicts.rows():
        if is_wrong:
            cause = (
                f"the {kind} forecasts{of_target(target)} all lie between 0 and 1, like "
                f"proportions, but the median outcome is {median:g}. Give both "
                "in the same units."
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
    is_plain = column_key(origin) in PLAIN_DATE_IDS
    if origin == end and not (is_plain and origin == tasks.round_id):
        if is_plain and horizon and horizon not in truth.ids and not truth.is_oracle:
            _reject_unclear_date(scored, source, origin, horizon)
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


def _reject_unclear_date(scored: pl.DataFrame, source: Source, date: str, horizon: str) -> None:
    """The first forecasts reach later dates at longer horizons, if these are the targets' dates."""
    known = pl.concat(
        part.select(pl.col(date, horizon).cast(pl.String)) for part in (scored, *source.left_out)
    )
    if not (known[horizon] != "0").any():
        return
    first = pl.coalesce(as_date(date), pl.col(date).cast(pl.Float64, strict=False)).min()
    starts = known.group_by(pl.col(horizon).cast(pl.Float64, strict=False)).agg(first)
    steps = starts.drop_nulls().sort(horizon)[date].diff().drop_nulls()
    if steps.is_empty() or not (steps > 0).all():
        cause = (
            f"`{date}` could be when a forecast was made, or the date that it is for at any "
            f"`{horizon}`. Give the forecasts a column `target_date`, or rename `{date}` to that."
        )
        raise InputError(source.path, cause)


def _varies(scored: pl.DataFrame, name: str, within: Sequence[pl.Expr | str]) -> bool:
    counts = scored.group_by(within).agg(pl.col(name).drop_nulls().n_unique())
    return (counts[name] > 1).any()
