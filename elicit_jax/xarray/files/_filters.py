"""`--where` and `--exclude`: which labels of a coordinate a text stands for."""

import re
import warnings
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from .._labels import differ, outline
from .._roles import listed

Conditions = Sequence[tuple[str, str]]

_DATE_PARTS = ("year", "season", "month", "day", "dayofyear", "hour")


def column(data: xr.DataArray, name: Hashable) -> xr.Variable | None:
    """A coordinate, the positions along a bare dimension, or a part of a date: `time.month`."""
    if name in data.coords or name in data.dims:
        return data[name].variable.to_base_variable()
    base, _, part = str(name).rpartition(".")
    if base in data.coords and data[base].dtype.kind == "M" and part in _DATE_PARTS:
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
                wanted, unwanted = (
                    [self._matches(name, text, labels.values) for key, text in own if key == name]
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

    def _matches(self, name: str, text: str, labels: np.ndarray) -> np.ndarray:
        try:
            found = _matches(text, labels)
        except (ValueError, OverflowError):
            found = np.zeros(labels.shape, bool)
        if found.any():
            self._unmatched.pop((name, text), None)
        return found


def _matches(text: str, labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind not in "fiumM":
        return labels.astype(str) == text
    low, is_range, high = text.partition("..")
    if not is_range:
        return _sides(text, labels) == 0
    return _sides(low, labels) * _sides(high, labels) <= 0  # either end may come first


def _sides(text: str, labels: np.ndarray) -> np.ndarray:
    """-1, 0 or 1 for labels below, at or above the text's value; NaN for missing ones."""
    if labels.dtype.kind == "M":
        with warnings.catch_warnings(action="ignore"):  # of a time zone, which is converted
            value = np.datetime64(text.strip())
        labels = labels.astype(value.dtype)  # so that "2011-08" is the whole month
    elif labels.dtype.kind == "m":
        value = pd.to_timedelta([re.sub(r"d\b", "D", text)]).to_numpy()[0]  # pandas deprecates "d"
    else:
        value = int(text) if text.strip().lstrip("+-").isdigit() else float(text)
    beside = np.select([labels < value, labels > value], [-1, 1], np.nan)
    return np.where(differ(np.asarray(value), labels), beside, 0)
