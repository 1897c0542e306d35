"""`--where` and `--exclude`: which labels of a coordinate a text stands for."""

import functools
import re
import warnings
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from .._labels import differ, outline, tolerance
from .._roles import LONGITUDE, ROTATED_LONGITUDE, has_role, holds_dates, listed
from .._units import symbol

Conditions = Sequence[tuple[str, str]]

_DATE_PARTS = ("year", "season", "month", "day", "dayofyear", "hour")
_ISO_DATE = re.compile(r"\d{4}(-\d\d){0,2}(T\d\d(:\d\d){0,2})?")


def column(data: xr.DataArray, name: Hashable) -> xr.Variable | None:
    """A coordinate, the positions along a bare dimension, or a part of a date: `time.month`."""
    if name in data.coords or name in data.dims:
        return data[name].variable.to_base_variable()
    base, _, part = str(name).rpartition(".")
    if base in data.coords and holds_dates(data[base].variable) and part in _DATE_PARTS:
        return getattr(data[base].dt, part).variable.to_base_variable()
    return None


class Filters:
    """Values of one column are alternatives, and all columns must agree."""

    def __init__(self, where: Conditions, exclude: Conditions) -> None:
        self._where, self._exclude = where, exclude
        self._unmatched = dict.fromkeys([*where, *exclude])
        self.names = dict.fromkeys(name for name, _ in self._unmatched)
        self._seen: dict[str, str] = {}
        self._columns: dict[Hashable, None] = {}

    def masks(self, data: xr.DataArray) -> Iterator[tuple[str, xr.Variable]]:
        """What to keep, for each column with a condition that the data has."""
        self._columns |= dict.fromkeys([*data.dims, *data.coords])
        for name in self.names:
            if (labels := column(data, name)) is not None:
                self._seen.setdefault(name, outline(labels.values))
                is_circle = (
                    has_role(data, name, LONGITUDE, ROTATED_LONGITUDE) and name in data.coords
                )
                match = functools.partial(self._matches, name, labels, is_circle)
                wanted, unwanted = (
                    [match(text) for key, text in own if key == name]
                    for own in (self._where, self._exclude)
                )
                keep = np.any(wanted or [np.ones(labels.shape, bool)], 0) & ~np.any(unwanted, 0)
                yield name, xr.Variable(labels.dims, keep)

    def check_all_matched(self) -> None:
        """A misspelt condition must not pass for one that changes nothing."""
        for name, text in self._unmatched:
            if name not in self._seen:
                raise ValueError(f"There is no coordinate {name!r}, only {listed(self._columns)}.")
            raise ValueError(f"No {name!r} is {text!r}. It has {self._seen[name]}.")

    def _matches(self, name: str, labels: xr.Variable, is_circle: bool, text: str) -> np.ndarray:
        try:
            found = (_matches_longitudes if is_circle else _matches)(text, labels)
        except ValueError, OverflowError:
            found = np.zeros(labels.shape, bool)
        if found.any():
            self._unmatched.pop((name, text), None)
        return found


def _matches(text: str, labels: xr.Variable) -> np.ndarray:
    if labels.dtype.kind not in "fium" and not holds_dates(labels):
        return labels.values.astype(str) == text
    low, is_range, high = text.partition("..")
    if not is_range:
        return _sides(text, labels.values) == 0
    # Either end may come first.
    return _sides(low, labels.values) * _sides(high, labels.values) <= 0


def _matches_longitudes(text: str, labels: xr.Variable) -> np.ndarray:
    """Eastwards from the first end to the second, whichever meridian the labels start at."""
    first, is_range, second = text.partition("..")
    west, east = float(first), float(second if is_range else first)
    turn = 2 * np.pi if symbol(labels) == "rad" else 360
    span = east - west if east >= west else (east - west) % turn
    rounding = tolerance(labels.values)
    with np.errstate(invalid="ignore"):
        return (labels.values.astype(np.float64) - west + rounding) % turn <= span + 2 * rounding


def _sides(text: str, labels: np.ndarray) -> np.ndarray:
    """-1, 0 or 1 for labels below, at or above the text's value; NaN for missing ones."""
    if labels.dtype.kind == "O":  # dates of other calendars, which sort as their ISO texts do
        if not _ISO_DATE.fullmatch(value := text.strip().replace(" ", "T")):
            raise ValueError(text)
        labels = np.vectorize(lambda date: date.isoformat())(labels).astype(f"U{len(value)}")
    elif labels.dtype.kind == "M":
        with warnings.catch_warnings(action="ignore"):  # of a time zone, which is converted
            value = np.datetime64(text.strip())
        labels = labels.astype(value.dtype)  # so that "2011-08" is the whole month
    elif labels.dtype.kind == "m":
        value = pd.to_timedelta([re.sub(r"d\b", "D", text)]).to_numpy()[0]  # pandas deprecates "d"
    else:
        value = int(text) if text.strip().lstrip("+-").isdigit() else float(text)
    beside = np.select([labels < value, labels > value], [-1, 1], np.nan)
    return np.where(differ(np.asarray(value), labels), beside, 0)
