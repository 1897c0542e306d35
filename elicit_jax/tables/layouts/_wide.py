"""Wide tables: a row for each forecast, and a column for each member, level, category or model."""

import re

import polars as pl

from .._columns import FILE, LEVEL, MODEL, TYPE, TYPE_ID, VALUE, column_key, label
from .._errors import InputError, reject_repeats, some_of
from .._options import Options
from .._tasks import Tasks
from ..formats import Table
from ._entries import tidy_level
from ._layout import Layout

_OUTPUT_TYPES = {
    "members": "sample",
    "quantiles": "quantile",
    "categories": "pmf",
    "points": "point",
    "probabilities": "binary",
}
_NUMBERED = re.compile(r"[_.]?(\d+(?:[.,]\d+)?)")
_LEVEL_AT_END = re.compile(r"(?<![\d.,])(0?[.,]\d+|1[.,]0+)$")


def wide(table: Table, options: Options) -> Layout | None:
    if not options.wide:
        return None
    ((option, given),) = options.wide.items()
    kind = _OUTPUT_TYPES[option]
    if options.outcome is None and not options.truth:
        raise InputError(table.path, f"--{option} needs --outcome, to name the column of outcomes.")
    names = _choose(table, option, given, options)
    levels = _levels(table, list(names), options) if kind == "quantile" else None

    def forecasts(keys: pl.DataFrame, tasks: Tasks) -> pl.DataFrame:
        reject_repeats(keys, [MODEL, *tasks.ids], "it repeats the forecast in")
        rows = keys.select(MODEL, *tasks.ids, FILE, label(kind).alias(TYPE))
        if kind not in ("point", "binary"):
            return _with_lists(rows, table, names, levels)
        if MODEL in table and len(names) == 1:
            return _with_lists(rows, table, names, None)
        prefix = pl.col(MODEL).cast(pl.String) + " " if MODEL in table else pl.lit("")
        return pl.concat(
            _with_lists(rows, table, {column: name}, None).with_columns(
                (prefix + name).cast(pl.Categorical).alias(MODEL)
            )
            for column, name in names.items()
        )

    name = f"wide table ({some_of([table.titles[column] for column in names])})"
    return Layout(name, table, list(names), None, True, forecasts)


def _choose(table: Table, option: str, given: list[str], options: Options) -> dict[str, str]:
    """Each chosen column, and what it is called without the prefix."""
    outcome = None if options.truth else column_key(options.outcome or "")
    if len(given) > 1 or (given[0] in table and not given[0].endswith("*")):
        names = {column_key(table.column(name).name): name for name in given}
        if len(names) < len(given) or outcome in names:
            raise InputError(f"--{option}", "a column is named twice, or is that of the outcomes.")
        return names
    prefix = column_key(given[0])
    free = [key for key in table.titles if key.startswith(prefix) and key not in (outcome, MODEL)]
    if option in ("members", "quantiles"):  # so that the prefix `m` leaves `month` alone
        found = {key: m[1] for key in free if (m := _NUMBERED.fullmatch(key[len(prefix) :]))}
        numbers = {key: float(number.replace(",", ".")) for key, number in found.items()}
        names = {key: key for key in sorted(numbers, key=numbers.__getitem__)}
    else:
        names = {key: table.titles[key][len(prefix) :].lstrip("_. ") or key for key in free}
    if not names:
        cause = f"no column is called {given[0]!r}, or has it as a prefix for --{option}"
        raise InputError(table.path, f"{cause}. It has {some_of(list(table.titles.values()))}.")
    return names


def _levels(table: Table, columns: list[str], options: Options) -> list[float | None]:
    """Names like `q0.05` state their level. `q5` and `q.5` could be 0.05 or 0.5."""
    stated = [_LEVEL_AT_END.search(column) for column in columns]
    levels = [tidy_level(float(m[1].replace(",", "."))) for m in stated if m]
    # R writes 5% as `q.5`, which only a name like `q.05` beside it rules out.
    bare = [m[1] for m in stated if m and not m[1][0].isdigit()]
    if len(set(levels)) == len(columns) and (not bare or any(text[1] == "0" for text in bare)):
        return levels
    if len(options.levels) != len(columns):
        cause = f"give --levels, with one level for each of {some_of(columns, 30)}, in that order."
        raise InputError(table.path, cause)
    return list(options.levels)


def _with_lists(
    rows: pl.DataFrame, table: Table, names: dict[str, str], levels: list[float | None] | None
) -> pl.DataFrame:
    entries = sorted(zip(levels or map(float, range(len(names))), names, strict=True))
    values = pl.DataFrame([table.numbers(column) for _, column in entries])
    ids = pl.Series([names[column] for _, column in entries], dtype=pl.Categorical)
    return rows.with_columns(
        pl.lit(ids).implode().alias(TYPE_ID),
        pl.lit([level for level, _ in entries]).alias(LEVEL),
        values.select(pl.concat_list(pl.all()).alias(VALUE)).to_series(),
    )
