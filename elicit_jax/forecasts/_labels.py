"""The names and labels of xarray and pandas objects, which must agree where two of them meet.

Arrays are matched by position, and results are bare arrays. So labels that disagree are refused,
not aligned: nothing would tell the caller in which order the results are.
"""

import functools
import itertools
import re
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np


class Axis(NamedTuple):
    argument: str
    size: int
    dimension: Hashable | None = None
    """Its name in xarray."""
    labels: Any = None
    """A pandas index."""
    is_columns: bool = False


Axes = tuple[Axis, ...]
"""The last axes of an array, which is how they broadcast. Empty for an array without labels."""

UNLABELLED = Axis("", 1)


def axes_of(value: Any, argument: str) -> Axes:
    """The axes of a labelled array or a list of them, or those that a `Labelled` remembers."""
    read = _reader_for(type(value))
    return read(value, argument) if read else ()


@functools.lru_cache
def _reader_for(kind: type) -> Callable[[Any, str], Axes] | None:
    """This imports neither pandas nor xarray: whoever passes one of their objects has done so."""
    pandas, xarray = sys.modules.get("pandas"), sys.modules.get("xarray")
    if pandas and issubclass(kind, pandas.Series | pandas.DataFrame):
        return _of_pandas
    if xarray and issubclass(kind, xarray.DataArray | xarray.Variable):
        return _of_xarray
    if issubclass(kind, list | tuple):
        return _of_list
    return _of_module if hasattr(kind, "_outcome_axes") else None


def _of_pandas(data: Any, argument: str) -> Axes:
    return tuple(Axis(argument, len(own), None, own, i == 1) for i, own in enumerate(data.axes))


def _of_xarray(data: Any, argument: str) -> Axes:
    indexes = getattr(data, "indexes", {})
    return tuple(
        Axis(argument, size, None if _is_default_name(dim) else dim, indexes.get(dim))
        for dim, size in data.sizes.items()
    )


def _of_module(module: Any, argument: str) -> Axes:
    kept = getattr(module, "_outcome_axes", ())
    return kept and tuple(axis._replace(argument=argument) for axis in kept)


def _of_list(items: list | tuple, argument: str) -> Axes:
    kinds = {*map(type, items), *map(type, jax.tree.leaves(items))}
    if set(map(_reader_for, kinds)) <= {None, _of_list}:
        return ()
    inner = common_axes(axes_of(item, f"{argument}[{i}]") for i, item in enumerate(items))
    return (Axis(argument, len(items)), *inner) if inner else ()


def _is_default_name(dimension: Hashable) -> bool:
    return re.fullmatch(r"dim_\d+", str(dimension)) is not None


def without_last(axes: Axes, count: int) -> Axes:
    return axes[: max(len(axes) - count, 0)]


def last_labels(value: Any) -> Any:
    """The pandas index of the last axis, or `None`."""
    return axes[-1].labels if (axes := axes_of(value, "value")) else None


def pair_axes(matrices: Any, argument: str) -> Axes:
    """For `[*batch, d, d]`: the axes of the vectors `[*batch, d]` whose entries they pair."""
    axes = axes_of(matrices, argument)
    # xarray needs two names for the two axes, so only their labels count.
    sides = [(axis._replace(dimension=None, is_columns=True),) for axis in axes[-2:]]
    return axes[:-2] + common_axes(sides)


def common_axes(arrays: Iterable[Axes]) -> Axes:
    """The axes of the arrays' broadcast. Raises a `ValueError` if their labels disagree."""
    common: Axes = ()
    for axes in filter(None, arrays):
        pairs = list(itertools.zip_longest(common[::-1], axes[::-1], fillvalue=UNLABELLED))[::-1]
        for first, second in pairs:
            # Of unequal sizes, one is broadcast, or the rule for shapes refuses them.
            if first.size == second.size:
                _check_names(first, second, common, axes)
                _check_labels(first, second)
        common = tuple(itertools.starmap(_merged, pairs))
    return common


def _merged(first: Axis, second: Axis) -> Axis:
    if first.size != second.size:
        return max(first, second, key=lambda axis: axis.size)
    best = max(first, second, key=lambda axis: (axis.labels is not None, _has_own_labels(axis)))
    return best._replace(dimension=second.dimension if first.dimension is None else first.dimension)


def _has_own_labels(axis: Axis) -> bool:
    """Whether they say more than the positions 0, 1, ..., which pandas gives by default."""
    labels = axis.labels
    return labels is not None and not (
        labels.dtype.kind in "iu" and np.array_equal(labels, np.arange(axis.size))
    )


def _check_names(first: Axis, second: Axis, first_axes: Axes, second_axes: Axes) -> None:
    if None in (first.dimension, second.dimension) or first.dimension == second.dimension:
        return
    names = [tuple(axis.dimension for axis in axes) for axes in (first_axes, second_axes)]
    is_elsewhere = first.dimension in names[1] or second.dimension in names[0]
    # Two names for one axis, such as "time" and "valid_time", are known by their labels. Whole
    # numbers do not tell, because members, stations and steps are all counted alike.
    can_tell = all(
        a.labels is not None and a.labels.dtype.kind not in "iu" for a in (first, second)
    )
    if first.size == 1 or (can_tell and not is_elsewhere):
        return
    raise ValueError(
        f"The dimension {first.dimension!r} of `{first.argument}` {names[0]} would meet "
        f"{second.dimension!r} of `{second.argument}` {names[1]}, because arrays are matched by "
        "position, not by name or label. Transpose, broadcast or rename them so that they agree, "
        "or use `ej.xarray`, which aligns them. Pass `.values` to match by position."
    )


def _check_labels(first: Axis, second: Axis) -> None:
    a, b = first.labels, second.labels
    if a is None or b is None or a.equals(b):
        return
    # The default index says nothing about dates or names.
    if any(not _has_own_labels(own) for own in (first, second)) and not all(
        labels.dtype.kind in "iuf" for labels in (a, b)
    ):
        return
    # Columns may name what they hold, as "mean_1" beside "sd_1" does.
    if first.is_columns and second.is_columns and set(a).isdisjoint(b):
        return
    if (place := _first_difference(a, b)) is not None:
        raise ValueError(
            f"{_described(first)} and {_described(second)} have different labels: {a[place]} and "
            f"{b[place]} at position {place}. Align them first, as `.reindex_like` does, so that "
            "each index has the same order. Pass `.values` to match by position."
        )


def _as_dates_like(labels: Any, other: Any) -> Any:
    """Dates as text, with a time zone or beside periods, in the form of the other index."""
    pandas = sys.modules["pandas"]
    if isinstance(other, pandas.PeriodIndex | pandas.DatetimeIndex):
        if labels.inferred_type == "string":
            dates = pandas.to_datetime(labels, format="ISO8601", errors="coerce", utc=True)
            labels = labels if dates.hasnans else dates
        if isinstance(labels, pandas.DatetimeIndex) and labels.tz is not None:
            labels = labels.tz_convert(None)  # UTC, which is what xarray's dates are in
    if isinstance(other, pandas.PeriodIndex) and isinstance(labels, pandas.DatetimeIndex):
        return labels.to_period(other.freq)
    return labels


def _first_difference(a: Any, b: Any) -> int | None:
    a, b = _as_dates_like(a, b), _as_dates_like(b, a)
    both_floats = a.dtype.kind == b.dtype.kind == "f"
    dtype = min(np.asarray(a).dtype, np.asarray(b).dtype) if both_floats else object
    x, y = (np.asarray(own, dtype).astype(object) for own in (a, b))
    for own in (x, y):
        own[sys.modules["pandas"].isna(own)] = None  # which equals itself
    differs = x != y
    return int(differs.argmax()) if differs.any() else None


def _described(axis: Axis) -> str:
    kind = "columns" if axis.is_columns else "index"
    name = kind if axis.dimension is None else f"dimension {axis.dimension!r}"
    return f"`{axis.argument}` (its {name})"


def check_labels(**arrays: Any) -> None:
    """Refuse arrays that broadcast against each other, if their labels disagree."""
    common_axes(axes_of(value, name) for name, value in arrays.items())


def check_cases(
    forecast: Any, outcome: Any, event_ndims: Sequence[int] = (0, 0), /, **per_case: Any
) -> None:
    """Check the labels in a call of a score. `per_case` broadcasts against the batch.

    `event_ndims` are those of a forecast that is a bare array, and of its outcome.
    """
    both = axes_of(forecast, "forecast"), axes_of(outcome, "outcome")
    others = [axes_of(value, name) for name, value in per_case.items()]
    if not (any(both) or any(others)):
        return
    if hasattr(forecast, "outcome_ndim"):
        event_ndims = (forecast.outcome_ndim,) * 2
    if event_ndims[0] == event_ndims[1] > 0:
        common_axes(both)
    common_axes([*map(without_last, both, event_ndims, strict=True), *others])


def check_rows(outcome: Any, weights: Any, **tables: Any) -> None:
    """Check the labels of arrays that start with the axes of the cases. Tables may be pytrees."""
    cases = axes_of(outcome, "outcome")
    rows = [axes_of(weights, "weights")]
    names = {axis.dimension for axis in cases} - {None}
    for name, tree in tables.items():
        for axes in (axes_of(leaf, name) for leaf in jax.tree.leaves(tree)):
            # A later axis of a table holds features, unless the outcome has it too.
            rows.append((*axes[:1], *(axis for axis in axes[1:] if axis.dimension in names)))
    for axes in filter(None, rows):
        if not cases or axes[0].size == cases[0].size:
            count = min(len(axes), len(cases) or len(axes))
            cases = common_axes([cases[:count], axes[:count]]) + cases[count:]
