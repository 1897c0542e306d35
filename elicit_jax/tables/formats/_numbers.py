"""Numbers as people write them: with a decimal point or comma, and perhaps grouped digits."""

from collections.abc import Iterable

import polars as pl

from .._errors import BadCell
from .._labels import MISSING_SPELLINGS


def parse_numbers(text: pl.Series, separator: str | None, others: Iterable[pl.Series]) -> pl.Series:
    """Floats, with null where missing. The `others` columns settle an unclear decimal mark."""
    plain = text.cast(pl.Float64, strict=False)
    # Between semicolons, `1.234` may well be a whole number.
    unread = text.filter(plain.is_null())
    if separator != ";" and (unread.is_empty() or _tidy(unread).is_null().all()):
        return plain.fill_nan(None)

    text = _tidy(text)
    both = _readings(text)
    fitting = {mark: read for mark, read in both.items() if read.null_count() == text.null_count()}
    if not fitting:
        best = min(both.values(), key=pl.Series.null_count)
        raise BadCell(text.filter(best.is_null()).drop_nulls()[0], "not a number")
    one, *rest = fitting.values()
    if not rest or not (differs := (one != rest[0]).fill_null(False)).any():
        return one.fill_nan(None)
    # Counts like 79 and 1.230 may be grouped even where another column has decimal points.
    shown, usual = _marks_shown(others), "," if separator == ";" else "."
    if shown == {usual} or (len(shown) == 1 and differs.sum() == text.count()):
        return fitting[shown.pop()].fill_nan(None)
    raise BadCell(
        text.filter(differs)[0],
        f"which could be {one.filter(differs)[0]:g} or {rest[0].filter(differs)[0]:g}. "
        "Save the file with commas between fields, decimal points and no digit grouping",
    )


def _tidy(text: pl.Series) -> pl.Series:
    text = text.str.strip_chars(' \t\r\n\u00a0"')
    return text.set(text.str.to_lowercase().is_in(["", *MISSING_SPELLINGS]), None)


def _marks_shown(columns: Iterable[pl.Series]) -> set[str]:
    """The decimal marks that some cell can only be read with."""
    shown = set()
    for column in columns:
        if column.dtype in (pl.String, pl.Categorical):
            both = _readings(_tidy(column.unique().cast(pl.String)))
            for mark, other in (".,", ",."):
                if (both[mark].is_not_null() & both[other].is_null()).any():
                    shown.add(mark)
    return shown


def _readings(text: pl.Series) -> dict[str, pl.Series]:
    return {
        decimal: text.to_frame().select(_with_mark(pl.all(), decimal, grouping)).to_series()
        for decimal, grouping in (".,", ",.")
    }


def _with_mark(text: pl.Expr, decimal: str, grouping: str) -> pl.Expr:
    groups = f"[{grouping}'\u2019 \u00a0\u202f]"
    text = text.str.replace("\u2212", "-", literal=True)
    is_grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({groups}\d{{3}})+([{decimal}]\d*)?$")
    digits = pl.when(is_grouped).then(text.str.replace_all(groups, "")).otherwise(text)
    number = digits.str.replace(decimal, ".", literal=True).cast(pl.Float64, strict=False)
    return pl.when(~digits.str.contains(grouping, literal=True)).then(number).name.keep()
