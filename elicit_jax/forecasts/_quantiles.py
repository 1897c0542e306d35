"""Forecasts given by quantiles."""

import functools
import itertools
from typing import Any

import equinox as eqx
import jax.core
import numpy as np

from ._arrays import Data, Shape, as_data, shape_of
from ._base import Forecast
from ._domains import REAL, parameter
from ._labels import Axes, axes_of, last_labels, without_last

# Levels this close are the same: it allows for levels that were stored in float32.
_LEVEL_TOLERANCE = 2e-7


class Quantiles(Forecast):
    """Forecasts given by quantiles, which are scored as given, even where they cross.

    **Arguments:**

    - `values`: shape `[*batch, k]`.
    - `levels`: `k` distinct numbers in [0, 1], in any order. They are static: each new set
      compiles anew.
    """

    values: Data = parameter(REAL)
    levels: tuple[float, ...] = eqx.field(static=True, kw_only=True)

    def __init__(self, values: Data, levels: Data) -> None:
        self.values = as_data(values, "values")
        levels = as_data(levels, "levels")
        if isinstance(levels, jax.core.Tracer):
            raise TypeError(
                "`levels` is static and cannot be traced: pass a tuple, a list or a NumPy array."
            )
        levels = np.asarray(levels, np.float64)
        if levels.ndim != 1 or levels.size == 0 or shape_of(self.values)[-1:] != levels.shape:
            raise ValueError(
                "`levels` needs one entry for each position on the last axis of `values`, "
                f"got shapes {levels.shape} and {shape_of(self.values)}."
            )
        self.levels = tuple(levels.tolist())
        _check_levels(self.levels)
        check_level_order(values, self.levels, "values")

    @classmethod
    def _axes_from(cls, **given: Any) -> Axes:
        return without_last(axes_of(given["values"], "values"), 1)

    @property
    def batch_shape(self) -> Shape:
        return self.values.shape[:-1]

    def index_of(self, level: float) -> int | None:
        """Where a level stands, up to rounding, or `None`."""
        near = (i for i, own in enumerate(self.levels) if abs(own - level) <= _LEVEL_TOLERANCE)
        return next(near, None)

    def central_interval(self, coverage: float) -> tuple[int, int] | None:
        """Where the bounds of a central interval stand, or `None` if one is absent."""
        lower, upper = self.index_of((1 - coverage) / 2), self.index_of((1 + coverage) / 2)
        return None if lower is None or upper is None else (lower, upper)

    @property
    def is_symmetric(self) -> bool:
        """Whether the levels pair up into central intervals, with or without a median."""
        ordered = sorted(self.levels)
        pairs = zip(ordered, reversed(ordered), strict=True)
        return all(abs(low + high - 1) <= _LEVEL_TOLERANCE for low, high in pairs)


@functools.lru_cache(maxsize=64)
def _check_levels(levels: tuple[float, ...]) -> None:
    for index, level in enumerate(levels):
        if not 0 <= level <= 1:
            raise ValueError(f"`levels` must lie in [0, 1], got {level} at index {index}.")
    for low, high in itertools.pairwise(sorted(levels)):
        # Far out in a tail, levels as close as 1e-7 and 1e-8 are still distinct.
        if high - low <= min(_LEVEL_TOLERANCE, 1e-4 * min(low, 1 - high)):
            raise ValueError(f"`levels` must be distinct, but the level {low} is repeated.")


def check_level_order(values: Any, levels: tuple[float, ...], name: str) -> None:
    """Refuse values whose last axis is labelled with these levels in another order."""
    labels = last_labels(values)
    if labels is None or labels.dtype.kind != "f":
        return
    own = np.asarray(labels)
    same = functools.partial(np.allclose, rtol=0, atol=_LEVEL_TOLERANCE)
    if len(own) == len(levels) and same(np.sort(own), sorted(levels)) and not same(own, levels):
        raise ValueError(
            f"The last axis of `{name}` has the labels {own}, but `levels` has them in the order "
            f"{levels}. Put both in one order."
        )
