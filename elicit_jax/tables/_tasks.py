"""What is forecast: the task ids and their roles, the categories, and the span of joint draws."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import polars as pl

from ._columns import column_key
from ._errors import InputError, some_of
from ._labels import Vocabulary

VARIABLE_IDS = (
    *("variable", "variable_name", "var", "outcome_variable", "parameter", "param"),
    *("quantity", "element", "measure", "indicator", "signal", "units"),
)
TARGET_IDS = ("target", "target_type", "target_variable", "target_name", *VARIABLE_IDS)
"""Columns that say what is measured. Scores in different units are never averaged."""
SUBJECT_IDS = (
    *("location", "location_name", "region", "country", "state", "county", "city"),
    *("site", "site_id", "station", "station_id", "age_group", "unique_id"),
)
"""Columns that say where or on whom it is measured. Each value has outcomes of its own."""
HORIZON_IDS = (
    *("horizon", "lead", "lead_time", "step", "leadtime", "forecast_horizon"),
    *(
        form.format(unit)
        for form in ("horizon_{}", "lead_{}", "lead_time_{}", "{}_ahead")
        for unit in ("hours", "days", "weeks", "months")
    ),
)
PLAIN_DATE_IDS = ("date", "time")
TARGET_DATE_IDS = ("target_end_date", "target_date", "valid_date", "valid_time", *PLAIN_DATE_IDS)
FORECAST_DATE_IDS = ("forecast_date", "reference_date", "origin_date", "init_time")


class Categories(NamedTuple):
    """The classes of one pmf target."""

    target: dict[str, str]
    names: tuple[str, ...]
    ordered: bool


class Ceiling(NamedTuple):
    """The largest value that a hub allows in one output type of one target."""

    target: dict[str, str]
    output_type: str
    value: float


class Joint(NamedTuple):
    """Samples that are draws of a vector."""

    tasks: dict[str, list[str]]
    """The values of some task ids, for which this holds."""
    across: list[str]
    """The task ids that vary within a draw."""


@dataclasses.dataclass(frozen=True)
class Tasks:
    vocabularies: dict[str, Vocabulary]
    """For each task id, in order."""
    target_ids: list[str]
    round_id: str | None = None
    categories: Sequence[Categories] = ()
    thresholds: dict[str, float] = dataclasses.field(default_factory=dict)
    """The place of each cdf threshold that is no number."""
    joints: Sequence[Joint] = ()
    ceilings: Sequence[Ceiling] = ()
    time_units: Sequence[str] = ()
    """The units, such as weeks, in which a hub counts its targets' horizons."""

    def __post_init__(self) -> None:
        names = Vocabulary(name for one in self.categories for name in one.names)
        object.__setattr__(self, "category_names", names)

    category_names: Vocabulary = dataclasses.field(init=False)

    @property
    def ids(self) -> list[str]:
        return list(self.vocabularies)

    @property
    def date_id(self) -> str | None:
        return self.round_id or self._first_of(
            (*FORECAST_DATE_IDS, *PLAIN_DATE_IDS, *TARGET_DATE_IDS)
        )

    @property
    def target_date_id(self) -> str | None:
        return self._first_of(TARGET_DATE_IDS)

    @property
    def horizon_id(self) -> str | None:
        return self._first_of(HORIZON_IDS)

    def _first_of(self, keys: Iterable[str]) -> str | None:
        by_key = {column_key(name): name for name in self.ids}
        return next((by_key[key] for key in keys if key in by_key), None)

    def plain(self, frame: pl.DataFrame) -> pl.DataFrame:
        """With text and integers in place of categoricals, which are only for speed."""
        whole = [n for n in frame.columns if n in self.ids and self.vocabularies[n].is_integer]
        frame = frame.with_columns(pl.col(pl.Categorical).cast(pl.String))
        return frame.with_columns(pl.col(name).cast(pl.Int64) for name in whole)

    def with_orders(self, orders: Iterable[Sequence[str]]) -> Self:
        """Each order applies to the targets whose categories it has."""
        categories = list(self.categories)
        for order in orders:
            names = tuple(self.category_names.find(name) or name for name in order)
            if len(set(names)) < len(names):
                raise InputError("--category-order", "a category is named twice.")
            fitting = [i for i, one in enumerate(categories) if set(one.names) <= set(names)]
            if not fitting:
                known = "; ".join(dict.fromkeys(some_of(list(one.names)) for one in categories))
                cause = f"it must name all categories of a target: {known or 'there are none'}."
                raise InputError("--category-order", cause)
            for i in fitting:
                categories[i] = Categories(categories[i].target, names, ordered=True)
        return dataclasses.replace(self, categories=categories)

    def with_joint(self, names: Sequence[str]) -> Self:
        if not names:
            return self
        across = [find_column(name, self.ids, "--joint-across") for name in names]
        if self.round_id in across:
            cause = f"`{self.round_id}` tells the hub's rounds apart, and no draw spans two rounds."
            raise InputError("--joint-across", cause)
        # Within one forecast date, the horizon and the target's date vary together.
        twins = [self.horizon_id, self.target_date_id]
        if self.date_id != self.target_date_id and set(twins) & set(across):
            across += filter(None, twins)
        return dataclasses.replace(self, joints=[Joint({}, list(dict.fromkeys(across)))])


def find_column(name: str, columns: Sequence[str], option: str) -> str:
    """The column that an option names, in any letter case."""
    for column in columns:
        if column_key(column) == column_key(name):
            return column
    raise InputError(option, f"there is no column {name!r}. Choose from {some_of([*columns], 30)}.")
