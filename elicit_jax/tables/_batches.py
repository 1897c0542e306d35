"""One batch of forecasts to its scores: outcomes are attached, and unusable forecasts set aside."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from ..kernels import in_parallel
from ._columns import LEVEL, MODEL, OUTCOME, REASON, TYPE, TYPE_ID, UNLISTED, VALUE
from ._mismatches import reject_outcomes_above_the_maximum, with_signs_of_units
from ._options import TRANSFORMS, Options
from ._result import NO_OUTCOME, NOT_COMMON
from .layouts import Source
from .scorers import HITS, OUTPUT_TYPES, POINTS, score_joint

LACKS_LEVEL = "not all of the levels that were asked for"


class Part(NamedTuple):
    forecasts: pl.DataFrame
    """Without their values, so that memory holds those of one batch at a time."""
    calibration: pl.DataFrame | None


def score_batch(
    forecasts: pl.DataFrame, source: Source, options: Options, common: pl.DataFrame | None = None
) -> list[Part]:
    """`common` lists the output types and tasks to score, if not all."""
    tasks = source.tasks

    def summarised(parts: Iterator[pl.DataFrame]) -> list[Part]:
        return [_summary(part, tasks.target_ids) for part in parts if part.height]

    jobs: list[Iterator[pl.DataFrame]] = []
    for (kind,), group in forecasts.partition_by(TYPE, as_dict=True).items():
        output_type = OUTPUT_TYPES[kind]
        group = source.truth.attach(group, output_type.outcome)
        if output_type.outcome == "number":
            reject_outcomes_above_the_maximum(group, kind, source)
            group = with_signs_of_units(group)
        has_outcome = pl.col(OUTCOME).is_not_null()
        no_outcome = pl.coalesce(UNLISTED, pl.lit(NO_OUTCOME)).alias(REASON)
        left = [group.filter(~has_outcome).with_columns(no_outcome)]
        group = _with_faults(group.filter(has_outcome), kind, options)
        if common is not None:
            on = {"on": common.columns, "nulls_equal": True}
            others = group.join(common, how="anti", **on)
            left.append(others.with_columns(pl.col(REASON).fill_null(NOT_COMMON)))
            group = group.join(common, how="semi", **on)
        jobs.append(iter([*left, group.drop_nulls(REASON)]))
        if (usable := group.filter(pl.col(REASON).is_null())).height:
            jobs.append(output_type.score(usable, tasks, options))
        if kind == "sample":
            jobs.append(score_joint(group, tasks, options))
    # Most of a small hub's time goes to compiling, which threads do side by side.
    return [part for parts in in_parallel(summarised, jobs, 4) for part in parts]


def _with_faults(forecasts: pl.DataFrame, kind: str, options: Options) -> pl.DataFrame:
    """On the levels and scale that were asked for, with a `REASON` where that fails."""
    reasons = []
    if kind == "quantile" and options.levels:
        forecasts = _at_levels(forecasts, options.levels)
        lacking = pl.col(LEVEL).list.len() < len(options.levels)
        reasons.append(pl.when(lacking).then(pl.lit(LACKS_LEVEL)))
    missing = pl.lit("a missing or infinite value")
    reasons.append(pl.when(_has_holes(forecasts, kind)).then(missing))
    if options.transform and OUTPUT_TYPES[kind].outcome == "number":
        transform = TRANSFORMS[options.transform]
        forecasts = forecasts.with_columns(
            pl.col(VALUE).list.eval(transform(pl.element())), transform(pl.col(OUTCOME))
        )
        outside = ~pl.col(OUTCOME).is_finite() | _has_holes(forecasts, kind)
        cause = pl.lit(f"a value or outcome that is too low for {options.transform}")
        reasons.append(pl.when(outside).then(cause))
    return forecasts.with_columns(pl.coalesce(reasons).alias(REASON))


def _at_levels(forecasts: pl.DataFrame, levels: list[float]) -> pl.DataFrame:
    places = pl.col(LEVEL).list.eval(pl.element().is_in(levels).arg_true())
    return forecasts.with_columns(pl.col(TYPE_ID, LEVEL, VALUE).list.gather(places))


def _has_holes(forecasts: pl.DataFrame, kind: str) -> pl.Series:
    """Only the quantiles at levels 0 and 1 may be infinite."""
    values = forecasts[VALUE].explode(empty_as_null=False).to_numpy()
    holes = np.flatnonzero(~np.isfinite(values))
    if kind == "quantile" and holes.size:
        levels = forecasts[LEVEL].explode(empty_as_null=False).to_numpy()[holes]
        holes = holes[~(np.isinf(values[holes]) & (levels == (values[holes] > 0)))]
    found = np.zeros(forecasts.height, bool)
    found[np.searchsorted(forecasts[VALUE].list.len().cum_sum().to_numpy(), holes, "right")] = True
    return pl.Series(found)


def _summary(part: pl.DataFrame, target_ids: list[str]) -> Part:
    calibration = None
    if POINTS in part.columns:
        keys = [MODEL, TYPE, *target_ids]
        is_level = pl.col(TYPE) == "quantile"
        calibration = (
            part.lazy()
            .select(*keys, POINTS, HITS)
            .explode(POINTS, HITS)
            .group_by(*keys, pl.when(is_level).then(POINTS).otherwise(pl.col(POINTS).round(3)))
            .agg(pl.col(HITS).sum().cast(pl.Int64), n=pl.len().cast(pl.Int64))
            .collect()
        )
    light = [name for name, dtype in part.schema.items() if not dtype.is_nested()]
    return Part(part.select(light).drop(OUTCOME, TYPE_ID, strict=False), calibration)
