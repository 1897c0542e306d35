"""Forecasts of the cdf at some thresholds: the ranked probability score."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ... import scores
from ...forecasts import Bernoulli
from .._columns import OUTCOME, UNDER_OUTCOME
from ._parts import HITS, POINTS, by_levels, unscored, with_arrays

_ROUNDING = 1e-9  # of a cumulative sum


def score_cdf(forecasts: pl.DataFrame, *_: object) -> Iterator[pl.DataFrame]:
    for group, thresholds, probs in by_levels(forecasts):
        reached = thresholds >= group[OUTCOME].to_numpy()[:, None]
        exceeded = thresholds <= group[UNDER_OUTCOME].to_numpy()[:, None]
        known = (reached | exceeded).min(axis=1)
        valid = np.diff(probs, prepend=0, append=1).min(axis=1) >= -_ROUNDING
        yield unscored(group.filter(~valid), "probabilities that decrease or lie outside [0, 1]")
        yield unscored(group.filter(valid & ~known), "a threshold that the oracle output lacks")
        if (usable := valid & known).any():
            probs, reached = probs[usable].clip(0, 1), reached[usable]
            terms = scores.brier_score(Bernoulli(probs.ravel()), 1.0 * reached.ravel())
            rps = np.reshape(terms, probs.shape).sum(axis=1)
            yield with_arrays(group.filter(usable), {"rps": rps, POINTS: probs, HITS: reached})
