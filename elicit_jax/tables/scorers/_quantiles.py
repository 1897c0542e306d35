"""Quantile forecasts: WIS and its parts, the median's error, and coverage."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ... import scores
from ...forecasts import Quantiles
from .._columns import OUTCOME
from .._options import Options
from .._tasks import Tasks
from ._parts import CROSSES, HITS, POINTS, by_levels, with_arrays


def score_quantiles(forecasts: pl.DataFrame, _: Tasks, options: Options) -> Iterator[pl.DataFrame]:
    for group, levels, values in by_levels(forecasts):
        outcome = group[OUTCOME].to_numpy()
        crosses = (values[:, 1:] < values[:, :-1]).any(axis=1)
        values = np.sort(values) if options.sort_quantiles else values
        forecast = Quantiles(values, levels)
        if forecast.is_symmetric:
            metrics = scores.wis_parts(forecast, outcome)._asdict()
            metrics["wis"] = sum(metrics.values())  # saves compiling a second program
        else:
            metrics = {"wis": scores.wis(forecast, outcome)}
        if (median := forecast.index_of(0.5)) is not None:
            metrics["absolute_error"] = np.abs(values[:, median] - outcome)
        for percent in options.coverage:
            if bounds := forecast.central_interval(percent / 100):
                lower, upper = values[:, list(bounds)].T
                metrics[f"coverage_{percent:g}"] = 1.0 * ((lower <= outcome) & (outcome <= upper))
        calibration = {POINTS: np.tile(levels, (group.height, 1)), HITS: outcome[:, None] <= values}
        yield with_arrays(group, {**metrics, **calibration, CROSSES: crosses})
