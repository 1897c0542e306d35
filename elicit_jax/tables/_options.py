"""The options for reading and scoring, as the caller gives them and as they are used."""

import datetime
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict, Unpack

import polars as pl

from ._columns import storable
from ._errors import InputError

Names = str | Sequence[str]
Conditions = Mapping[str, Any] | str | Iterable[str | tuple[str, Any]]

TRANSFORMS = {"log1p": pl.Expr.log1p, "sqrt": pl.Expr.sqrt}
WIDE_OPTIONS = ("members", "quantiles", "categories", "points", "probabilities")


class Keywords(TypedDict, total=False):
    truth: str | os.PathLike[str] | Sequence[Any] | Any
    outcome: str | None
    as_of: str | datetime.date | None
    where: Conditions | None
    exclude: Conditions | None
    common_tasks: bool
    transform: str | None
    estimator: str | None
    levels: str | Sequence[float] | None
    coverage: str | Sequence[float] | None
    sort_quantiles: bool
    category_order: Names | Sequence[Sequence[str]] | None
    joint_across: Names | None
    unit: Names | None
    members: Names | None
    quantiles: Names | None
    categories: Names | None
    points: Names | None
    probabilities: Names | None


class Options:
    """The keywords, checked and in one form each."""

    def __init__(self, **given: Unpack[Keywords]) -> None:
        if unknown := set(given) - set(Keywords.__annotations__):
            known = ", ".join(Keywords.__annotations__)
            raise TypeError(f"There is no option `{min(unknown)}`. The options are {known}.")
        self.truth = _several(given.get("truth"))
        self.outcome = given.get("outcome")
        self.as_of = _date(given.get("as_of"))
        self.where = _conditions(given.get("where"), "--where")
        self.exclude = _conditions(given.get("exclude"), "--exclude")
        self.common_tasks = bool(given.get("common_tasks"))
        self.transform = _choice(given.get("transform"), list(TRANSFORMS), "--transform")
        self.estimator = _choice(given.get("estimator"), ["ecdf", "fair"], "--estimator") or "ecdf"
        self.levels = _numbers(given.get("levels"), 0, 1, "--levels")
        self.coverage = _numbers(given.get("coverage"), 1, 100, "--coverage") or [50, 95]
        self.sort_quantiles = bool(given.get("sort_quantiles"))
        self.orders = _orders(given.get("category_order"))
        self.joint_across = _names(given.get("joint_across"))
        self.unit = _names(given.get("unit"))
        self.wide = {name: names for name in WIDE_OPTIONS if (names := _names(given.get(name)))}
        if len(self.wide) > 1:
            first, second, *_ = self.wide
            raise InputError(f"--{first}", f"it cannot be combined with --{second}.")


def _several(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterator | list | tuple) else [given]


def _names(given: Any) -> list[str]:
    if given is None:
        return []
    if isinstance(given, str):
        return [name.strip() for name in given.split(",") if name.strip()]
    return list(map(str, given)) if isinstance(given, Iterable) else [str(given)]


def _orders(given: Any) -> list[list[str]]:
    if given is None or len(given) == 0:
        return []
    return list(map(_names, given)) if isinstance(given[0], list | tuple) else [_names(given)]


def _numbers(given: Any, least: float, most: float, option: str) -> list[float]:
    need = f"it takes different numbers from {least} to {most}, between commas, got {given!r}."
    try:
        numbers = [round(float(name), 9) for name in _names(given)]
    except ValueError as error:
        raise InputError(option, need) from error
    if len(set(numbers)) < len(numbers) or not all(least <= number <= most for number in numbers):
        raise InputError(option, need)
    return numbers


def _choice(given: str | None, choices: list[str], option: str) -> str | None:
    if given is not None and given not in choices:
        raise InputError(option, f"it takes {' or '.join(choices)}, got {given!r}.")
    return given


def _date(given: str | datetime.date | None) -> str | None:
    try:
        return given and datetime.datetime.fromisoformat(str(given)).date().isoformat()
    except ValueError as error:
        raise InputError("--as-of", f"it takes a date as YYYY-MM-DD, got {given!r}.") from error


def _conditions(given: Any, option: str) -> list[tuple[str, str]]:
    """Pairs of a column and one value. A missing value is the empty text."""
    items = given.items() if isinstance(given, Mapping) else given or ()
    pairs = []
    for item in [given] if isinstance(given, str) else items:
        if isinstance(item, str) and "=" not in item:
            raise InputError(option, f"it takes COLUMN=VALUE, got {item!r}.")
        column, values = item.split("=", 1) if isinstance(item, str) else item
        is_one = isinstance(values, str) or not isinstance(values, Iterable)
        if not (values := [values] if is_one else list(values)):
            raise InputError(option, f"there is no value for {column!r}.")
        pairs += [(column, "" if value is None else storable(value).strip()) for value in values]
    return pairs
