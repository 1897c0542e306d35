"""One file or frame that holds the forecasts, in any of the layouts."""

import dataclasses
from typing import Any

import numpy as np
import polars as pl

from .._columns import MODEL, OUTCOME, TYPE, TYPE_ID, UNLISTED, VALUE, column_key, distinct, label
from .._errors import InputError
from .._labels import as_event, is_missing, loosely
from .._options import Options
from .._tasks import Categories, Tasks
from ..formats import Landmarks, Reader
from ._keys import MODEL_COLUMNS, read_keys
from ._long import ID_COLUMNS, hub_rows, scoringutils
from ._source import Source
from ._truth import build_truth, read_outcomes
from ._truth_files import Outcomes, read_truth, truth_tables
from ._wide import wide

_LAYOUTS = (wide, scoringutils, hub_rows)
_ADVICE = (
    " For a wide table, give --outcome and one of --members, --quantiles, --categories, --points "
    "and --probabilities."
)


def open_table(source: Any, options: Options, reader: Reader) -> Source:
    whole = reader.read(source, _landmarks(options))
    layout = next(filter(None, (recognise(whole, options) for recognise in _LAYOUTS)), None)
    if layout is None:
        cause = f"there is no column `predicted`, nor `{TYPE}` with `value`.{_ADVICE}"
        raise InputError(whole.path, cause)
    table = layout.table
    if table.rows.is_empty():
        raise InputError(table.path, "it holds no forecasts.")
    column = column_key(options.outcome or layout.outcome or "")
    if not options.truth and column not in table:
        cause = f"there is no column `{column}`. Name the outcomes with --outcome or --truth."
        raise InputError(table.path, cause)
    if not options.truth and options.as_of:
        raise InputError("--as-of", "it needs a --truth table with a column `as_of`.")

    usual = [layout.outcome] if layout.outcome else []
    layout = dataclasses.replace(layout, columns=[*layout.columns, *usual])
    keys, tasks = read_keys(layout, column, options)
    forecasts = layout.forecasts(keys, tasks).with_columns(pl.lit(None, pl.String).alias(UNLISTED))
    outcomes = truth_tables(options.truth, tasks, options, reader) or [Outcomes(table, column)]
    if layout.may_be_binary and _looks_binary(forecasts, outcomes, options):
        forecasts = forecasts.with_columns(label("binary").alias(TYPE))

    kinds = sorted(distinct(forecasts[TYPE]))
    as_text = set(kinds) <= {"pmf", "binary"}
    tasks = _with_categories(tasks, forecasts, outcomes, options)
    tasks = tasks.with_joint(options.joint_across)
    notes = [
        f"Read as a {layout.name} of {', '.join(kinds)} forecasts. "
        f"Forecast unit: {', '.join([MODEL, *sorted(tasks.ids)])}."
    ]
    if left := whole.rows.height - table.rows.height:
        notes.append(f"Rows without a forecast: {left:,}.")
    cautions = []
    if not options.truth:
        rows = keys.with_columns(read_outcomes(table, column, tasks, as_text))
        # An event may be a model's own, as in scoringutils' example: to exceed its mean.
        ids = [MODEL, *tasks.ids] if layout.may_be_binary and as_text else tasks.ids
        truth = build_truth([(table.path, column)], rows, ids)
        events = truth.outcomes["category"].unique([*tasks.ids, OUTCOME])
        if disputed := events.height - events.n_unique(tasks.ids):
            cautions.append(f"Tasks whose binary outcome differs between models: {disputed:,}.")
    else:
        truth = read_truth(outcomes, tasks, options, as_text=as_text)
        notes.append(truth.note(table.path))

    def read(models: list[str]) -> list[pl.DataFrame]:
        return [forecasts.filter(pl.col(MODEL).is_in(models))]

    models = sorted(distinct(forecasts[MODEL]))
    return Source(table.path, tasks, truth, models, read, notes, cautions)


def _landmarks(options: Options) -> Landmarks:
    outcome = [options.outcome] if options.outcome else []
    for names in options.wide.values():
        return Landmarks(outcome, MODEL_COLUMNS, prefixes=names)
    labels = [*MODEL_COLUMNS, *ID_COLUMNS, TYPE, TYPE_ID]
    return Landmarks(["predicted", "observed", "value", *outcome], labels, advice=_ADVICE)


def _factor_levels(outcomes: list[Outcomes]) -> list[list[str]]:
    dtypes = (table.column(column).dtype for table, column in outcomes)
    levels = (tuple(dtype.categories) for dtype in dtypes if isinstance(dtype, pl.Enum))
    return list(map(list, dict.fromkeys(levels)))


def _looks_binary(forecasts: pl.DataFrame, outcomes: list[Outcomes], options: Options) -> bool:
    """A CSV file does not say that the outcomes were a factor."""
    if options.orders or _factor_levels(outcomes):
        return True
    if any(table.column(column).n_unique() > 20 for table, column in outcomes):
        return False
    texts = pl.concat(table.labels(column) for table, column in outcomes).drop_nulls()
    counts = {text: n for text, n in texts.value_counts(name="__n").rows() if not is_missing(text)}
    are_events = all(as_event(text) is not None for text in counts)
    are_words = all(isinstance(loosely(text), str) for text in counts)
    if not (are_events or (are_words and len(counts) <= 2)):
        return False
    values = forecasts[VALUE].explode().drop_nulls().to_numpy()
    are_fractions = 2 * np.count_nonzero((values >= 0) & (values <= 1)) > len(values)
    if are_words:
        return bool(are_fractions or (counts and are_events))
    frequency = sum(n for text, n in counts.items() if as_event(text)) / sum(counts.values())
    if frequency == 0:  # zeros alone may as well be counts or errors
        return bool(are_fractions and values.max() < 2)
    # Point forecasts would average about the events' frequency, and percentages 100 times that.
    in_range = values[(values >= 0) & (values <= 100)]
    is_most = 2 * len(in_range) > len(values)
    return bool(are_fractions or (is_most and frequency < 1 and in_range.mean() > 10 * frequency))


def _with_categories(
    tasks: Tasks, forecasts: pl.DataFrame, outcomes: list[Outcomes], options: Options
) -> Tasks:
    """Each target has the categories that are forecast for it. A factor's levels order them."""
    pmf = forecasts.filter(pl.col(TYPE) == "pmf").select(*tasks.target_ids, TYPE, TYPE_ID)
    categories = [
        Categories(
            dict(zip(tasks.target_ids, map(str, target), strict=False)),
            tuple(sorted(distinct(group[TYPE_ID].explode()))),
            ordered=False,
        )
        for target, group in pmf.group_by(*tasks.target_ids, TYPE)
    ]
    orders = options.orders
    is_binary = forecasts[TYPE][0] == "binary"
    if not orders and (categories or is_binary):
        orders = _factor_levels(outcomes)
    if is_binary and orders:
        if len(orders) > 1 or len(set(orders[0])) != 2:
            raise InputError("--category-order", "binary outcomes have two categories.")
        categories = [Categories({}, tuple(orders[0]), ordered=True)]
    return dataclasses.replace(tasks, categories=categories).with_orders(orders)
