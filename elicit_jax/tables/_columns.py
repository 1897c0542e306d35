"""The columns that pass between the stages. A user's column cannot start with two underscores."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import polars as pl

MODEL, TYPE, TYPE_ID, REASON = "model", "output_type", "output_type_id", "reason"
COMPONENT_SET = "component_set"
"""For joint samples: a number for each set of components that the models gave for one task."""

FILE, ROW = "__file", "__row"
"""Where a row came from."""
LEVEL, VALUE = "__level", "__value"
"""Like `TYPE_ID`, one entry of a forecast, or the list of them. `LEVEL` puts them in order."""
OUTCOME = "__outcome"
UNDER_OUTCOME = "__under_outcome"
"""For a cdf: the highest threshold that the outcome is known to exceed."""
UNLISTED = "__unlisted"
"""Which of a forecast's task ids the hub does not list, in words."""

# Not a minus sign, which tells `p_-1` from `p_1`.
_SPACES = re.compile(r"([\s_]|-(?!\d)|(?<=[^\s_])-)+")


@functools.lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """What is left of a column's name without letter case and the spelling of its spaces."""
    # Polars takes `*` and `^...$` for patterns.
    return _SPACES.sub("_", name.strip().strip("\"'*^").casefold())


def distinct(column: pl.Series) -> list[Any]:
    return column.unique(maintain_order=True).drop_nulls().to_list()


def recode(column: pl.Series, new: Mapping[str, Any], dtype: Any = pl.Categorical) -> pl.Series:
    """A categorical column with each label replaced, and null for those not in `new`."""
    codes = pl.Series(list(new), dtype=pl.Categorical).to_physical()
    places = pl.int_range(len(new), dtype=pl.UInt32, eager=True)
    chosen = column.to_physical().replace_strict(codes, places, default=None)
    return pl.Series(column.name, list(new.values()), dtype).gather(chosen)


def storable(name: object) -> str:
    """A path or an argument with its bytes that are not UTF-8 written out, as Polars needs."""
    return str(name).encode(errors="surrogateescape").decode(errors="backslashreplace")


def label(text: str | None) -> pl.Expr:
    return pl.lit(text, pl.Categorical)
