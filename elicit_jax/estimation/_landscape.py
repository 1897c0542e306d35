"""The mean loss around a point, in whitened coordinates.

A whitened unit moves each case's loss by about the spread of the losses. So nothing depends on the
units of the data, the parameters or the score.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Frame(NamedTuple):
    axes: np.ndarray
    """Columns that take whitened steps to steps in the free vector. Directions in which no case's
    loss changes have none."""
    units: np.ndarray
    """The step of that size in each parameter alone."""
    slopes: np.ndarray
    """Each case's weighted gradient along the axes."""
    unit_loss: float

    def turned(self, matrix: np.ndarray) -> Frame:
        return self._replace(axes=self.axes @ matrix, slopes=self.slopes @ matrix)


@dataclasses.dataclass(frozen=True)
class Landscape:
    mean_and_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]]
    losses_and_slopes: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    """For the cases that count, `[n]` and `[n, p]`."""
    weights: np.ndarray
    """Positive, with sum 1."""

    def mean(self, free: np.ndarray) -> float:
        return self.mean_and_gradient(free)[0]

    def frame(self, free: np.ndarray) -> Frame:
        losses, slopes = self.losses_and_slopes(free)
        weights = self.weights
        # Outliers must not set the unit.
        low, high = np.quantile(losses, [0.05, 0.95], weights=weights, method="inverted_cdf")
        losses = np.clip(losses, low, high) if low < high else losses
        unit_loss = float(weights @ (np.abs(losses - weights @ losses) + 0.01 * np.abs(losses)))
        products = slopes.T @ (weights[:, None] * slopes)
        sizes = np.sqrt(np.diag(products))
        is_felt = (sizes > 0) & (sizes < np.inf) & (0 < unit_loss < np.inf)
        units = np.divide(1, sizes, out=np.zeros_like(sizes), where=is_felt)
        variances, directions = np.linalg.eigh(np.nan_to_num(units[:, None] * products * units))
        matters = variances > 1e-13
        axes = unit_loss * units[:, None] * directions[:, matters] / np.sqrt(variances[matters])
        return Frame(axes, unit_loss * units, weights[:, None] * slopes @ axes, unit_loss)

    def gradient_change(self, free: np.ndarray, frame: Frame, step: np.ndarray) -> np.ndarray:
        """Half the change of the gradient along the axes, from a step back to a step ahead."""
        (high, ahead), (low, behind) = (self.mean_and_gradient(free + s) for s in (step, -step))
        return (ahead - behind) @ frame.axes / (np.nan if high + low == np.inf else 2)

    def curvature(self, free: np.ndarray, frame: Frame, step: float) -> np.ndarray:
        rows = np.array([self.gradient_change(free, frame, step * axis) for axis in frame.axes.T])
        return (rows + rows.T) / (2 * step)
