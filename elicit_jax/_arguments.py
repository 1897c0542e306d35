"""Taking in the options and the named series that diagnostics and comparisons share."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

MOST_RESAMPLES = 100_000
MOST_BINS = 1_000_000


def checked_count(value: Any, name: str, least: int = 1, most: float = math.inf) -> int:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_whole or not least <= int(value) <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise ValueError(f"`{name}` must be a whole number {span}, got {value!r}.")
    return int(value)


def checked_share(value: float, name: str) -> float:
    if not 0 < value < 1:
        raise ValueError(f"`{name}` must be between 0 and 1, got {value}.")
    return float(value)


def check_choice(value: str, name: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"`{name}` must be one of {', '.join(choices)}, got {value!r}.")


def named_columns(table: Any) -> dict[Any, Any] | None:
    """The entries of a mapping or the columns of a data frame, and `None` for anything else."""
    if isinstance(table, Mapping):
        return dict(table)
    return {name: table[name] for name in table.columns} if hasattr(table, "columns") else None
