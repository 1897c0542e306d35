"""Relative skill that still ranks the others when one model makes no error."""

import numpy as np
from jaxtyping import Bool, Float

from ..compare._losses import Table
from ..compare._relative_skill import shared_totals


def ranking_skill(scores: Table) -> Float[np.ndarray, " models"]:
    """`compare.relative_skill`, over the pairs that have a ratio.

    A model that beats a rival, and has no error on any task that it shares, has the skill 0.
    """
    totals, counts = shared_totals(scores)
    counted = have_ratio(totals, counts)
    with np.errstate(all="ignore"):
        log_ratio = np.where(counted & (totals != totals.T), np.log(totals / totals.T), 0)
        skill = np.exp(log_ratio.sum(axis=1) / counted.sum(axis=1))
    errs = (totals > 0) & ~np.eye(len(totals), dtype=bool)
    return np.where(errs.any(axis=0) & ~errs.any(axis=1), 0, skill)


def have_ratio(
    totals: Float[np.ndarray, "models models"], counts: Float[np.ndarray, "models models"]
) -> Bool[np.ndarray, "models models"]:
    """The pairs that share a task, unless just one of the two has a total of 0.

    Otherwise a single exact median would make every rival's skill infinite.
    """
    return (counts > 0) & ((totals == 0) == (totals.T == 0))
