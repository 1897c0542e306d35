"""Sample forecasts, each task alone: the CRPS."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ... import scores
from ...forecasts import Ensemble
from .._columns import OUTCOME, VALUE
from .._options import Options
from .._tasks import Tasks
from ._parts import COUNT, HITS, POINTS, matrix, unscored, with_arrays

ONE_DRAW = "one draw, and the fair estimator needs two"
_TENTHS = np.arange(1, 10)


def score_samples(forecasts: pl.DataFrame, _: Tasks, options: Options) -> Iterator[pl.DataFrame]:
    count = pl.col(VALUE).list.len()
    if options.estimator == "fair":
        yield unscored(forecasts.filter(count == 1), ONE_DRAW)
        forecasts = forecasts.filter(count > 1)
    # Sample counts within a factor of two are padded to one width, so that few programs compile.
    for _key, group in forecasts.group_by(count.log(2).ceil()):
        counts = group[VALUE].list.len().to_numpy().astype(np.int64)
        places = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        members = matrix(group, np.nan, places, int(counts.max()))
        outcome = group[OUTCOME].to_numpy()
        policy = "propagate" if counts.min() == counts.max() else "omit"
        crps = scores.crps(
            Ensemble(members), outcome, estimator=options.estimator, nan_policy=policy
        )
        # The outcome is at most the draws' quantile if a smaller share of them lies under it.
        under = (members < outcome[:, None]).sum(axis=1)
        hits = 10 * under[:, None] < _TENTHS * counts[:, None]
        points = np.tile(_TENTHS / 10, (group.height, 1))
        yield with_arrays(group, {"crps": crps, POINTS: points, HITS: hits, COUNT: counts})
