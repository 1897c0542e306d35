"""Scores of labelled arrays."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import xarray as xr

from ..families import Family
from ..forecasts.marked_missing import masked, without_inherited_range
from ._align import aligned, check_nested
from ._apply import apply
from ._areas import with_areas
from ._forms import Dims, form_of, is_of_classes
from ._periods import check_methods, check_periods
from ._roles import Labelled, listed, quantities
from ._times import TimeIs, at_valid_time, needs_lookup
from ._units import check_units
from ._zarr import check_source


def score(
    score: Callable[..., Any],
    forecast: Labelled | Mapping[str, Any],
    outcome: Labelled,
    member_dim: Hashable | None = None,
    *,
    form: Callable[..., Any] | None = None,
    vector_dim: str | Sequence[Hashable] = (),
    time_is: TimeIs = None,
    where: xr.DataArray | None = None,
    **options: Any,
) -> Any:
    """`score(forecast, outcome, **options)` of each case, matched by dimension name and label.

    **Arguments:**

    - `forecast`: members, quantiles along `quantile`, or a property's reports. A Dataset is scored
      variable by variable. A dict holds the keywords of `form`.
    - `outcome`: has the forecast's labels in any order, and its units. If the forecast has leads,
      it is taken `at_valid_time`.
    - `member_dim`: the dimension of members, or of whatever else one forecast lists. By default it
      is found by its `standard_name`, `realization`, or by its name.
    - `form`: makes the forecast from NumPy arrays that have `member_dim` last, such as
      `ej.Bernoulli`. A family such as `ej.Normal` takes a Dataset's variables as its parameters.
    - `vector_dim`: one or more dimensions that together make a vector, as for `energy_score`.
    - `time_is`: `"start"` or `"valid"`, where the meaning of the forecast's time is not stated.
    - `where`: cases to score; the others are 0.

    **Returns:** the scores with their coordinates, lazy if an argument is. They are a Dataset if
    the forecast is one, or if the score has parts. A value that its attributes mark as missing, as
    by `valid_range`, counts as NaN. Datasets hand on the areas of their cells, for `mean`.
    """
    if not callable(score) or not isinstance(forecast, xr.DataArray | Mapping):
        raise TypeError("Call `score(ej.crps, forecast, outcome)` with DataArrays or Datasets.")
    if not isinstance(outcome, Labelled) or not isinstance(where, xr.DataArray | None):
        raise TypeError("`outcome` and `where` need dimension names: pass DataArrays.")
    score = functools.partial(score, **options) if options else score
    vector = (vector_dim,) if isinstance(vector_dim, str) else tuple(vector_dim)
    one = functools.partial(_score_one, score, member_dim, vector, form, time_is, where)
    if not isinstance(forecast, xr.Dataset) or (
        isinstance(form, type) and issubclass(form, Family)
    ):
        if isinstance(forecast, xr.Dataset):
            for name in forecast:
                check_source(forecast, name)
        return one(forecast, _variable(outcome, getattr(forecast, "name", None)))

    scores = {}
    for name in quantities(forecast):
        try:
            pair = _variable(forecast, name), _variable(outcome, name)
            if isinstance(outcome, xr.Dataset):
                check_periods(forecast, name, outcome, name)
            own = one(*pair)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        is_whole = isinstance(own, xr.DataArray)
        scores |= {name: own} if is_whole else {f"{name}_{part}": own[part] for part in own}
    return xr.Dataset(scores)


def _variable(data: Labelled, name: Hashable | None) -> xr.DataArray:
    if isinstance(data, xr.DataArray):
        return data
    if name not in data.data_vars:
        raise ValueError(f"The outcome has no variable {name!r}, only {listed(data.data_vars)}.")
    check_source(data, name)
    return with_areas(data, name)


def _score_one(
    score: Callable[..., Any],
    member_dim: Hashable | None,
    vector: Dims,
    form: Callable[..., Any] | None,
    time_is: TimeIs,
    where: xr.DataArray | None,
    forecast: xr.DataArray | Mapping[Any, Any],
    outcome: xr.DataArray,
) -> Labelled:
    found = form_of(score, forecast, member_dim, vector, form)
    first = found.arrays[0]
    if found.measured is not None:
        check_units(found.measured, outcome)
        check_methods(found.measured, outcome)
    if is_of_classes(form):
        outcome = without_inherited_range(outcome)
    if needs_lookup(outcome, first, time_is):
        outcome = at_valid_time(outcome, first, time_is=time_is)
    if stray := [dim for dim in found.event if dim in outcome.dims and dim not in vector]:
        raise ValueError(
            f"The outcome has the dimension {stray[0]!r}, which lies within one forecast. "
            "Select one of its labels."
        )
    outcome = masked(aligned(outcome, first))
    if absent := [dim for dim in vector if dim not in outcome.dims]:
        raise ValueError(
            f"The outcome has no dimension {absent[0]!r}, only {listed(outcome.dims)}."
        )
    cases = [[dim for dim in own.dims if dim not in found.event] for own in (first, outcome)]
    check_nested(*cases)
    mask = xr.DataArray(True)
    if where is not None:
        mask = aligned(where, first if len(cases[0]) >= len(cases[1]) else outcome, "mask")
        if stray := [dim for dim in mask.dims if dim not in (*cases[0], *cases[1])]:
            raise ValueError(f"`where` has the dimension {stray[0]!r}, which the cases lack.")
    return apply(score, found, outcome, mask, vector)
