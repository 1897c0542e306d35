"""P-values that allow for how many tests were made."""

from typing import Literal, get_args

import numpy as np

from .._arguments import check_choice
from ..forecasts import Data
from ._losses import as_losses

Adjustment = Literal["fdr", "holm"]
DEFAULT_ADJUSTMENT: Adjustment = "fdr"


def adjust_p_values(p_values: Data, method: Adjustment = DEFAULT_ADJUSTMENT) -> np.ndarray:
    """Adjust a family of p-values of any shape. NaN marks a test that was not made, and stays.

    Rejecting those up to `alpha` bounds by `alpha` the expected share of false ones among the
    rejections (`"fdr"`), or the chance of any false rejection (`"holm"`). The `i`-th smallest of
    `m` is multiplied by `m / i` or by `m - i + 1`, and their order is then restored.

    **Reference:** Benjamini and Hochberg (1995); Holm (1979).
    """
    check_choice(method, "method", get_args(Adjustment))
    given, _ = as_losses(p_values, "p_values")
    if (outside := (given < 0) | (given > 1)).any():
        raise ValueError(f"`p_values` must be between 0 and 1, got {given[outside][0]}.")
    m = np.count_nonzero(~np.isnan(given))
    order, rank = np.argsort(given, axis=None)[:m], np.arange(1, m + 1)
    rising = given.ravel()[order]
    if method == "holm":
        rising = np.maximum.accumulate(rising * (m + 1 - rank))
    else:  # `scipy.stats` has this line, but importing it slows the command's start by a quarter
        rising = np.minimum.accumulate((rising * m / rank)[::-1])[::-1]
    adjusted = np.full(given.shape, np.nan)
    adjusted.flat[order] = np.minimum(rising, 1)
    return adjusted
