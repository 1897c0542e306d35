"""Samples on which a Wald test would reject calibrated reports."""

import numpy as np

from ..properties import Expectile, Huber, Mean, Property
from ._wald import Values

_LEAST_RARE = 5


def obstacle(own: Property, report: np.ndarray, outcome: np.ndarray, values: Values) -> str | None:
    """Why a Wald test is unreliable here, or `None`."""
    # Without a case of the rare kind, the sample's variance misses most of the true one.
    if not np.ptp(outcome, axis=0).any():
        return "The outcome is the same in every case, so it shows no variance."
    if isinstance(own, Expectile | Huber):
        levels = np.atleast_1d(own.levels if isinstance(own, Expectile) else own.level)
        is_one_sided = np.all(values * np.sign(0.5 - levels) > 0, axis=0)
        if np.any(is_one_sided & (len(values) * np.minimum(levels, 1 - levels) < _LEAST_RARE)):
            return "Too few cases for this level: none is an exceedance."
    elif not isinstance(own, Mean) and _ties_matter(own, report, outcome, values):
        return (
            "Many outcomes lie on a jump of the identification function, so its mean need not be "
            "0 for true reports. A `Quantile` tested by itself allows for such ties."
        )
    return None


def _ties_matter(own: Property, report: np.ndarray, outcome: np.ndarray, values: Values) -> bool:
    """Whether their other side would move a mean by a quarter of its standard error."""
    nudge = 8 * np.spacing(np.abs(report)) + np.finfo(float).tiny
    # The base class's method gives NaN, and does not raise, just outside the valid reports.
    above, below = (Property.identify(own, report + way * nudge, outcome) for way in (1, -1))
    jumps = np.abs(above - below).reshape(values.shape)
    total = np.sum(jumps, axis=0, where=jumps > np.ptp(values, axis=0) / 4)
    errors = values.std(0) * np.sqrt(len(values))
    return bool(np.any((total > errors / 4) & (errors > 0)))
