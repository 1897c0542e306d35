"""What makes scores less comparable, or outcomes doubtful."""

from collections.abc import Iterator

import polars as pl

from ._columns import COMPONENT_SET, FILE, MODEL, TYPE, UNLISTED, distinct
from ._errors import short_name
from ._options import Options
from ._result import of_target, place_of, task_key
from ._tasks import PLAIN_DATE_IDS
from .layouts import Source
from .scorers import COUNT, CROSSES, JOINT, SET


def cautions(scored: pl.DataFrame, source: Source, options: Options) -> Iterator[str]:
    unlisted = scored.drop_nulls(UNLISTED).sort(UNLISTED)
    for (fault,), group in unlisted.group_by(UNLISTED, maintain_order=True):
        count = f"{group.height:,}{place_of(group[FILE], source.path)}"
        yield f"Forecasts scored as tasks of their own, with {fault}: {count}."
    if CROSSES in scored.columns and (crossing := scored[CROSSES].sum()):
        treatment = "sorted" if options.sort_quantiles else "scored as given"
        yield f"Forecasts with crossing quantiles, {treatment}: {crossing:,}."
    yield from _outcomes_in_common(scored.filter(pl.col(TYPE) != JOINT), source)

    keys = [TYPE, *source.tasks.target_ids]
    tasks = scored.n_unique([TYPE, *task_key(source.tasks.ids, scored)])
    if tasks == scored.height and scored.n_unique([MODEL, *keys]) > scored.n_unique(keys):
        yield "No two models have a task in common, so their scores cannot be compared."
    if COMPONENT_SET in scored.columns and _components_differ(scored, source.tasks.ids):
        yield "Models give joint samples different components. Only equal sets are compared."
    sizes = [name for name in (SET, COUNT) if name in scored.columns]
    variety = scored.select(*keys, *sizes).unique().sort(keys)
    for (kind, *target), group in variety.group_by(keys, maintain_order=True):
        which = f"The {kind} forecasts{of_target(target)}"
        if kind == "mean" and options.transform:
            yield f"{which} are transformed, which does not give the mean on the new scale."
        if group.height > 1 and (difference := _difference(kind, group, options)):
            yield f"{which} have {difference}."


def _components_differ(scored: pl.DataFrame, ids: list[str]) -> bool:
    """One model has several sets for a task if only the names of rounds tell them apart."""
    joint = scored.filter(pl.col(TYPE) == JOINT)
    most_of_a_model = pl.col(MODEL).unique_counts().max()
    differs = (pl.col(COMPONENT_SET).n_unique() > most_of_a_model).alias(COMPONENT_SET)
    return joint.group_by(TYPE, *ids).agg(differs)[COMPONENT_SET].any()


def _difference(kind: str, group: pl.DataFrame, options: Options) -> str | None:
    if kind == "quantile":
        shared = set.intersection(*(set(levels.split(",")) for levels in distinct(group[SET])))
        advice = f". All have --levels {','.join(sorted(shared, key=float))}" if shared else ""
        return f"{group.height} different sets of levels, and WIS depends on the set{advice}"
    if kind == "cdf":
        return f"{group.height} different sets of thresholds, and RPS depends on the set"
    counts = f"{group[COUNT].min()} to {group[COUNT].max()}"
    if kind == JOINT:
        return f"{counts} components with outcomes, and their scores grow with the number"
    if options.estimator != "fair":
        return f"{counts} samples, and CRPS favours those with more. --estimator fair does not"
    return None


def _outcomes_in_common(scored: pl.DataFrame, source: Source) -> Iterator[str]:
    """Forecasts from several dates share an outcome, but those for several places should not."""
    tasks, truth = source.tasks, source.truth
    file = short_name(truth.path, source.path)
    expected, date = {*truth.ids, *tasks.target_ids}, tasks.target_date_id
    if date in truth.ids:
        is_unclear = date == tasks.date_id and date in PLAIN_DATE_IDS
        if is_unclear and tasks.horizon_id not in (None, *truth.ids):
            yield (
                f"`{date}` is taken for the date that is forecast, at any `{tasks.horizon_id}`. "
                "A column `target_date` would settle that."
            )
        expected |= {tasks.date_id, tasks.horizon_id}
    keys = [name for name in tasks.ids if name in expected]
    for name in (name for name in tasks.ids if name not in expected):
        if scored.n_unique([*keys, name]) > scored.n_unique(keys):
            yield f"{file} has no `{name}`, so forecasts that differ in it share outcomes."
