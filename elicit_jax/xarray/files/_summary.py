"""From two files to their leaderboard."""

import collections
import contextlib
import functools
from collections.abc import Callable
from typing import NamedTuple

import polars as pl
import xarray as xr

from ...execution import progress_bar
from ...forecasts.marked_missing import RangeError
from .._areas import stated_areas, with_areas
from .._periods import MethodsError, PeriodsError, check_periods
from .._roles import LATITUDE, find_coordinate, find_lead, holds_dates, listed
from .._times import AmbiguousTimeError, NoLeadError
from .._units import UnitsError
from .._zarr import AmbiguousZerosError, check_zeros
from ._blocks import METRICS, block_of, regions
from ._filters import Filters
from ._out import check_out, writer
from ._pairs import paired_names
from ._reading import opened
from ._request import Request
from ._rows import Tally
from ._targets import Target, make_target
from ._workers import workers

_ADVICE = {
    AmbiguousTimeError: "Give --time-is start or --time-is valid.",
    AmbiguousZerosError: (
        "Give --zarr-zeros data if zeros are data, unwritten if only absent chunks are missing, or "
        "missing if every zero is."
    ),
    MethodsError: "Give both the same statistic, or give --ignore cell_methods.",
    NoLeadError: "If these are the valid times, give --time-is valid.",
    PeriodsError: "Give both the same periods, or give --ignore bounds.",
    RangeError: "Give --ignore valid_range to score all values.",
    UnitsError: "Convert one file, or give --ignore units if these are the same.",
}


class Summary(NamedTuple):
    board: pl.DataFrame
    """The keys, `n` and the means."""
    notes: list[str]
    """What was scored and how, and what was left unscored."""


def score_files(request: Request, as_text: Callable[[str], str] = str) -> Summary:
    """Raises `ValueError` for input that cannot be scored. `as_text` guards labels in a CSV."""
    check_out(request)
    notes: list[str] = []
    with contextlib.ExitStack() as stack:
        forecasts, first = stack.enter_context(opened(request.forecast, request.zarr_zeros))
        truths, second = stack.enter_context(opened(request.truth, request.zarr_zeros))
        targets = _targets(forecasts, truths, request, notes)
        tallies = [Tally(target) for target in targets]
        if absent := [name for name in request.by if all(name not in t.keys for t in tallies)]:
            raise ValueError(
                f"There is no coordinate {absent[0]!r}, only {listed(forecasts.coords)}."
            )
        plans = [regions(target) for target in targets]
        write = stack.enter_context(writer(request.out, targets, as_text)) if request.out else None
        run = stack.enter_context(workers(request.scheduler))
        advance = stack.enter_context(progress_bar(sum(map(len, plans))))
        boards = []
        for target, tally, plan in zip(targets, tallies, plans, strict=True):
            block = functools.partial(
                block_of, target, tuple(tally.sizes), (first, second), request
            )
            unscored, crossing = collections.Counter(), 0
            for region, scored in zip(plan, run(map(block, plan)), strict=True):
                tally.add(region, scored.sums)
                unscored += scored.unscored
                crossing += scored.crossing
                if write is not None:
                    write(target, region, scored.scores)
                advance()
            boards.append(tally.rows())
            notes.append(_account(target, int(boards[-1]["n"].sum()), unscored, request))
            if crossing:
                treatment = "sorted" if request.sort_quantiles else "scored as given"
                notes[-1] += f"; {crossing:,} with crossing quantiles, {treatment}"
        if all(board.is_empty() for board in boards):
            raise ValueError(f"{request.forecast}: nothing can be scored. {'. '.join(notes)}.")
    return Summary(_joined(boards), notes)


def _targets(
    forecasts: xr.Dataset, truths: xr.Dataset, request: Request, notes: list[str]
) -> list[Target]:
    filters, targets = Filters(request.where, request.exclude), []
    for name, other in paired_names(forecasts, truths, request, notes).items():
        try:
            pair = with_areas(forecasts, name), with_areas(truths, other)
            if (target := make_target(*pair, request, filters)) is not None:
                if "bounds" not in request.ignore:
                    check_periods(_chosen(forecasts, target), name, truths, other)
                targets.append(target)
                for path, own in ((request.forecast, name), (request.truth, other)):
                    if path.is_dir() and request.zarr_zeros is None:
                        check_zeros(path, own)
        except ValueError as error:
            cause = f"{error.args[0]} {_ADVICE[type(error)]}" if type(error) in _ADVICE else error
            raise ValueError(
                f"{request.forecast} against {request.truth}, {name}: {cause}"
            ) from None
    filters.check_all_matched()
    if not targets:
        raise ValueError(f"{request.forecast}: there is no forecast left to score.")
    return targets


def _chosen(forecasts: xr.Dataset, target: Target) -> xr.Dataset:
    """Without the leads that the filters dropped, whose periods may be longer."""
    lead = find_lead(target.forecast)
    if lead not in forecasts.indexes:
        return forecasts
    return forecasts.isel({lead: forecasts.indexes[lead].isin(target.forecast[lead].values)})


def _account(target: Target, n: int, unscored: collections.Counter[str], request: Request) -> str:
    parts = [f"{target.name}: scored {n:,} {target.output_type} forecasts"]
    if target.event is not None:
        parts[0] += f" of {target.forecast.sizes[target.event]} values along {target.event}"
    if "places" in target.per_case and find_lead(target.forecast) is not None:
        times = dict(target.forecast.coords.variables)
        valid = times.pop("valid_time")
        same = (n for n, own in times.items() if holds_dates(own) and (own == valid).all())
        name = next(same, None)
        parts.append("valid at start + lead" if name is None else f"valid at their `{name}`")
    if "weights" in target.per_case:
        is_stated = request.latitude == "area" and stated_areas(target.forecast) is not None
        is_by_cell = is_stated or target.per_case["weights"].ndim > 1
        rule = "cell area" if is_by_cell else f"latitude ({request.latitude})"
        parts.append(f"weighted by {rule}")
    elif (name := find_coordinate(target.forecast, LATITUDE)) and name not in request.by:
        parts.append("not weighted by latitude")
    parts += [f"{count:,} unscored for {reason}" for reason, count in sorted(unscored.items())]
    parts += [
        f"values outside the {side}'s valid range, {own.low:g} to {own.high:g}, count as missing "
        "unless you give --ignore valid_range"
        for side, own in zip(("forecast", "truth"), target.missing, strict=True)
        if own.has_range
    ]
    return "; ".join(parts)


def _joined(boards: list[pl.DataFrame]) -> pl.DataFrame:
    """In the files' order, and the best model first where there are several."""
    board = pl.concat(boards, how="diagonal_relaxed")
    known = dict.fromkeys(name for own in METRICS.values() for name in own)
    metrics = sorted((n for n in known if n in board.columns), key=lambda n: n == "squared_error")
    keys = [name for name in board.columns if name not in ("n", *metrics)]
    first_row = pl.col("").min().over([name for name in keys if name != "model"])
    return board.with_row_index("").sort(first_row, *metrics, "").select(*keys, "n", *metrics)
