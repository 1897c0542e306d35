"""Over how many dates one forecast's errors overlap with those of later forecasts."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from ._columns import REASON, column_key
from ._horizons import as_date
from ._result import NOT_COMMON, ScoredHub
from ._tasks import TARGET_DATE_IDS

_IS_SCORED = "__is_scored"
_SLACK = 0.1  # months differ in length, so a day more is not a step


def known_tasks(scored: ScoredHub) -> pl.DataFrame:
    """All tasks with a forecast and an outcome, also those that an option set aside."""
    others = scored.unscored.filter(pl.col(REASON) == NOT_COMMON), *scored.left_out
    return pl.concat(
        part.select(*scored.task_ids, pl.lit(part is scored.scores).alias(_IS_SCORED))
        for part in (scored.scores, *others)
    ).unique()


def steps_ahead(scored: ScoredHub, known: pl.DataFrame, group: pl.DataFrame, date: str) -> int:
    """The horizon of a group's forecasts, in steps between dates.

    The `known` tasks show whether horizons count from 1 or from less: where horizon 0 is still to
    be forecast, horizon 3 looks 4 steps ahead.
    """
    target = known
    for name in scored.target_ids:
        if not group[name].has_nulls():  # as it has for a draw that spans targets
            target = target.filter(pl.col(name) == group[name][0])
    gaps = np.diff(_times(target.filter(_IS_SCORED), date))
    spacing = float(np.median(gaps)) if len(gaps) else None
    steps = _by_lead(scored, known, target, group, date, spacing)
    if spacing is None or not len(places := _times(group, date) / spacing):
        return steps
    # Where dates crowd, as when weekly forecasts turn daily, more of them share an outcome.
    within_reach = places.searchsorted(places + steps - 0.5) - np.arange(len(places))
    return max(steps, round(within_reach.mean()))


def _times(tasks: pl.DataFrame, date: str) -> np.ndarray:
    times = tasks.select(pl.col(date).unique()).select(_as_time(date)).to_series()
    return np.unique(times.filter(times.is_finite()))


def _by_lead(
    scored: ScoredHub,
    known: pl.DataFrame,
    target: pl.DataFrame,
    group: pl.DataFrame,
    date: str,
    spacing: float | None,
) -> int:
    has_leads = False
    for lead in _leads(scored, known, date, spacing):
        everywhere, of_target, own = (_range(tasks, lead) for tasks in (known, target, group))
        has_leads |= bool(everywhere)
        if everywhere and of_target:
            # A target such as "3 wk ahead" has one lead, and shorter leads are other targets.
            first = (everywhere if of_target[0] == of_target[1] else of_target)[0]
            if _lacks_horizon_0(scored, known):
                first = min(first, 0)
            last = (own or of_target)[1]  # a joint sample has no lead of its own
            return max(1, math.ceil(last) + max(0, 1 - math.ceil(first)))
    # A target without the lead that others have, such as a season's peak, has only one outcome.
    return group[date].n_unique() if has_leads else 1


def _range(tasks: pl.DataFrame, lead: pl.Expr) -> tuple[float, float] | None:
    first, last = tasks.select(first=lead.min(), last=lead.max()).row(0)
    return (first, last) if first is not None and math.isfinite(last - first) else None


def _lacks_horizon_0(scored: ScoredHub, known: pl.DataFrame) -> bool:
    """Whether it is listed, though none of the models that were read forecast it."""
    if not (scored.horizon_id and scored.lists_horizon_0):
        return False
    return not known.select((_as_number(scored.horizon_id) == 0).any()).item()


def _leads(
    scored: ScoredHub, known: pl.DataFrame, date: str, spacing: float | None
) -> Iterator[pl.Expr]:
    """Ways to a forecast's lead in steps, best first."""
    others = {column_key(name): name for name in scored.task_ids if name != date}

    def between(made: str, due: str) -> pl.Expr:
        return (_as_time(due) - _as_time(made)) / spacing - _SLACK

    if spacing:
        yield from (between(date, others[key]) for key in TARGET_DATE_IDS if key in others)
        if scored.date_id not in (None, date) and column_key(date) in TARGET_DATE_IDS:
            yield between(str(scored.date_id), date)
    if horizon := scored.horizon_id:
        if spacing and scored.horizon_seconds and known.select(as_date(date).count()).item():
            count = pl.coalesce(_as_number(horizon), _number_in(horizon))
            yield count * scored.horizon_seconds / spacing - _SLACK
        yield _as_number(horizon)
        yield from _leads_in_words(known, horizon)
    if spacing:  # a second date under a name of the user's own, which may be either end
        for name in others.values():
            if known[name].n_unique() > 1 and known.select(as_date(name).count()).item():
                is_later = known.select((as_date(name) - as_date(date)).mean() >= 0).item()
                yield between(date, name) if is_later else between(name, date)


def _leads_in_words(known: pl.DataFrame, horizon: str) -> Iterator[pl.Expr]:
    """`24h` and `72h` are 1 and 3 steps. Words without numbers are one step each."""
    number = _number_in(horizon)
    numbers = known.select(number.drop_nulls().unique()).to_series()
    yield number / (math.gcd(*numbers) if len(numbers) > 1 else 1)
    yield pl.col(horizon).rank("dense")


def _as_time(name: str) -> pl.Expr:
    """Seconds for a date. A year or the number of a step stays as it is."""
    return pl.coalesce(as_date(name), _as_number(name))


def _number_in(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.String).str.extract(r"(-?\d+)").cast(pl.Int64, strict=False)


def _as_number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64, strict=False)
