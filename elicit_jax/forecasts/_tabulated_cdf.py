"""Forecasts given by their distribution function at some thresholds."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from ..numerics import divide, ramp
from ._arrays import Data, Shape, as_data, shape_of, share_batch
from ._base import Forecast
from ._labels import Axes, without_last
from ._requirements import Requirement


class TabulatedCdf(Forecast):
    """Forecasts given by `P(X <= threshold)`, and linear between the thresholds.

    The mass that is left sits on the end thresholds: `probs[0]` on the first, and `1 - probs[-1]`
    on the last. A threshold that is repeated makes a jump.

    **Arguments:**

    - `thresholds`: finite and not decreasing. Shape `[k]` or `[*batch, k]`.
    - `probs`: in [0, 1] and not decreasing. Shape `[*batch, k]`.
    """

    thresholds: Data
    probs: Data

    def __init__(self, thresholds: Data, probs: Data) -> None:
        given = {"thresholds": as_data(thresholds, "thresholds"), "probs": as_data(probs, "probs")}
        first, second = map(shape_of, given.values())
        if not first or first[-1:] != second[-1:] or first[-1] < 2:
            raise ValueError(
                "`thresholds` and `probs` need last axes of one length, at least 2, "
                f"got shapes {first} and {second}."
            )
        self.thresholds, self.probs = share_batch(given, event_ndim=1)

    @classmethod
    def _axes_from(cls, **given: Any) -> Axes:
        return without_last(super()._axes_from(**given), 1)

    @property
    def batch_shape(self) -> Shape:
        return self.probs.shape[:-1]

    def requirements(self, outcome: Array, eps: float) -> list[Requirement]:
        thresholds, probs = self.thresholds, self.probs
        return [
            Requirement("thresholds", "be finite", jnp.isinf(thresholds), thresholds, True),
            Requirement("thresholds", "not decrease", _falls(thresholds, 0), thresholds),
            Requirement("probs", "lie in [0, 1]", (probs < 0) | (probs > 1 + 4 * eps), probs, True),
            Requirement("probs", "not decrease", _falls(probs, 4 * eps), probs),
        ]

    def _crps(self, outcome: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        """The integral of `(cdf(t) - 1{outcome <= t})²`, with each segment cut at the outcome."""
        lower, upper = self.thresholds[..., :-1], self.thresholds[..., 1:]
        start, end = self.probs[..., :-1], self.probs[..., 1:]
        y, rise = outcome[..., None], end - start
        # The mean of both ways to break a tie has the mid-rank gradient, at a jump too.
        left = jnp.where(y <= lower, lower, jnp.where(y <= upper, y, upper))
        right = jnp.where(y < lower, lower, jnp.where(y < upper, y, upper))
        cut = left + (right - left) / 2
        before, after, is_jump = cut - lower, upper - cut, upper == lower
        share = jnp.where(is_jump, y > lower, divide(before, jnp.where(is_jump, 1, upper - lower)))
        under = before * _mean_square(start, rise * share)
        over = after * _mean_square(1 - end, rise * (1 - share))
        outside = ramp(lower[..., 0] - outcome) + ramp(outcome - upper[..., -1])
        return jnp.sum(under + over, axis=-1) + outside


def _falls(values: Array, allowance: float) -> Array:
    return jnp.any(values[..., 1:] < values[..., :-1] - allowance, axis=-1)


def _mean_square(start: Array, rise: Array) -> Array:
    """The mean of the square of a line."""
    return start * (start + rise) + rise * rise / 3
