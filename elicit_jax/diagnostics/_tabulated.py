"""A costly identification function, read from a table.

A derived `V` needs a search for each report, which all outcomes can share, and it is continuous.
"""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from ._balance import General
from ._cases import Indices, Vector, at_most

_POINTS = 96


class Tabulated(NamedTuple):
    """`V` by straight lines between points, and level beyond them."""

    points: Vector
    values: Float[np.ndarray, "points outcomes"]
    columns: Indices
    """Of each case."""

    def __call__(self, theta: Vector) -> Vector:
        place = np.interp(theta, self.points, np.arange(len(self.points)))
        row = np.minimum(place.astype(np.intp), len(self.points) - 2)
        before, after = self.values[row, self.columns], self.values[row + 1, self.columns]
        return before + (place - row) * (after - before)

    def take(self, cases: Indices) -> Self:
        return self._replace(columns=self.columns[cases])


def tabulated(balance: General, reports: Vector) -> Tabulated:
    """At points that span the range, and follow both the sorted reports and the outcomes."""
    following = [at_most(_POINTS, a) for a in (reports, np.sort(balance.outcome))]
    points = np.concatenate([np.linspace(balance.low, balance.high, _POINTS), *following])
    points = np.sort(points.clip(balance.low, balance.high))
    return Tabulated(points, balance(points[:, None]), np.arange(len(reports)))
