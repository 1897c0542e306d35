"""The periods that a forecast and its outcome cover, and what is taken over them."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from ._cf import bounds_of
from ._roles import LEAD, START, has_role, holds_dates, is_time
from ._units import SECONDS, is_rate, symbol

_SLACK = 0.11  # of a period's length, since months have 28 to 31 days
_METHOD = re.compile(r"((?:\w+:\s*)+)(\w+)")  # as in "lat: lon: mean time: maximum"
_SPELLINGS = {"max": "maximum", "min": "minimum", "average": "mean", "avg": "mean"}
_SPELLINGS |= {"total": "sum", "accumulation": "sum", "instantaneous": "point"}


class PeriodsError(ValueError):
    """The bounds of their times show that they cover different periods."""

    def __str__(self) -> str:
        return f"{self.args[0]} Sum or average them over the same periods."


class MethodsError(ValueError):
    """Their `cell_methods` show that they are different statistics over time."""

    def __str__(self) -> str:
        return f"{self.args[0]} Choose the same statistic, or correct the attribute."


def check_methods(forecast: xr.DataArray, outcome: xr.DataArray) -> None:
    """Raise if both state their statistic over time, and these differ, as a maximum and a mean."""
    first, second = _methods(forecast), _methods(outcome)
    # A monthly mean of daily maxima often states only one of its two steps.
    if first <= second or second <= first:
        return
    # Files call a running total, or a short mean, a point; and a rate such as mm/day, a sum.
    both, are_rates = first | second, is_rate(forecast) or is_rate(outcome)
    if both <= {"point", "sum", "mean"} and ("point" in both or are_rates):
        return
    texts = [own.attrs["cell_methods"] for own in (forecast, outcome)]
    raise MethodsError(
        f"The forecast's `cell_methods` are {texts[0]!r} and the outcome's {texts[1]!r}."
    )


def _methods(data: xr.DataArray) -> set[str]:
    """Those that its `cell_methods` apply over time."""
    without_comments = re.sub(r"\(.*?\)", "", str(data.attrs.get("cell_methods", "")))
    return {
        _SPELLINGS.get(method.lower()) or method.lower()
        for axes, method in _METHOD.findall(without_comments)
        if any(is_time(data, n) or has_role(data, n, LEAD) for n in re.findall(r"\w+", axes))
    }


def check_periods(
    forecasts: xr.Dataset, name: Hashable, outcomes: xr.Dataset, other: Hashable
) -> None:
    """Raise if both state their periods, and the outcome has none like one of the forecast's."""
    wanted, present = _periods(forecasts, name), _periods(outcomes, other)
    if not len(present):
        return
    for period in wanted:
        if np.abs(present - period).max(axis=1).min() > _SLACK * np.ptp(period):
            spans = ["{:+g} to {:+g} hours".format(*own) for own in (period, present[0])]
            raise PeriodsError(
                f"By the bounds of their times, the forecast covers {spans[0]} from its valid "
                f"time, and the outcome {spans[1]}."
            )


def _periods(dataset: xr.Dataset, name: Hashable) -> np.ndarray:
    """The different pairs of a first and a last hour, counted from the valid time."""
    data = dataset[name]
    if "point" in _methods(data):
        return np.empty((0, 2))
    for key, centres in data.coords.variables.items():
        is_valid_time = holds_dates(centres) and not has_role(data, key, START)
        if not (is_valid_time or has_role(data, key, LEAD)):
            continue
        bounds = bounds_of(dataset, key)
        if bounds is None or bounds.size != 2 * centres.size:
            continue
        edges = bounds.transpose(*centres.dims, ..., missing_dims="ignore").values.reshape(-1, 2)
        if edges.dtype.kind in "fiu" and centres.dtype.kind == "m":
            continue  # only the lead was decoded, and its unit is gone
        if holds_dates(bounds) != holds_dates(centres):
            continue
        offsets = edges - centres.values.reshape(-1, 1)
        if offsets.dtype.kind in "fiu":
            hours = offsets * (SECONDS.get(symbol(centres), np.nan) / SECONDS["h"])
        else:
            hours = np.asarray(pd.to_timedelta(offsets.ravel()).total_seconds()) / SECONDS["h"]
        pairs = np.sort(hours.reshape(-1, 2))
        return np.unique(pairs[pairs[:, 0] < pairs[:, 1]], axis=0)
    return np.empty((0, 2))
