"""Finding the least mean loss, and telling whether a point is a minimum.

All steps are in whitened coordinates, where a unit moves each case's loss by about the spread of
the losses. So nothing depends on the units of the data, the parameters or the score.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import optimize

_MOST_ROUNDS = 12
_NEGLIGIBLE_STEP = 1e-6
_RADII = 0.35 * 1.4 ** np.arange(16)
_MOST_RAYS = 24
_MOST_RESTARTS = 4


class Optimum(NamedTuple):
    free: np.ndarray
    mean_loss: float
    covariance: np.ndarray | None
    """The sandwich estimate, or `None` if this is no minimum."""
    fault: str = ""

    def beats(self, other: "Optimum") -> bool:
        if (self.covariance is None) != (other.covariance is None):
            return other.covariance is None  # a collapse onto one case has no least loss
        return self.mean_loss < other.mean_loss - 1e-12 * abs(other.mean_loss)


class _Frame(NamedTuple):
    axes: np.ndarray
    """Columns that take whitened steps to steps in the free vector."""
    units: np.ndarray
    """The step of that size in each parameter alone."""
    slopes: np.ndarray
    """Each case's weighted gradient along the axes."""
    unit_loss: float


@dataclasses.dataclass(frozen=True)
class Search:
    mean_and_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]]
    losses_and_slopes: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    """For the cases that count, `[n]` and `[n, p]`."""
    weights: np.ndarray
    """Positive, with sum 1."""

    def best(self, start: np.ndarray) -> Optimum:
        """Descend from the start, and again from any other valley in sight."""
        best = self.descend(start)
        centre = start if best.covariance is None else best.free
        for point in self._other_valleys(centre):
            if (found := self.descend(point)).beats(best):
                best = found
        return best

    def descend(self, free: np.ndarray) -> Optimum:
        found = Optimum(free, self.mean_and_gradient(free)[0], None)
        for _ in range(_MOST_ROUNDS):
            before = found.mean_loss
            found = self._examine(self._quasi_newton(found.free))
            if found.covariance is not None or not found.mean_loss < before:
                break
        return found

    def _frame(self, free: np.ndarray) -> _Frame:
        losses, slopes = self.losses_and_slopes(free)
        weights = self.weights
        unit_loss = float(weights @ (np.abs(losses - weights @ losses) + 0.01 * np.abs(losses)))
        products = slopes.T @ (weights[:, None] * slopes)
        sizes = np.sqrt(np.diag(products))
        units = np.divide(1, sizes, out=np.zeros_like(sizes), where=(sizes > 0) & (sizes < np.inf))
        variances, directions = np.linalg.eigh(np.nan_to_num(units[:, None] * products * units))
        matters = variances > 1e-13
        axes = unit_loss * units[:, None] * directions[:, matters] / np.sqrt(variances[matters])
        return _Frame(axes, unit_loss * units, weights[:, None] * slopes @ axes, unit_loss)

    def _quasi_newton(self, free: np.ndarray) -> np.ndarray:
        frame, start = self._frame(free), self.mean_and_gradient(free)[0]
        if not frame.axes.size or not 0 < frame.unit_loss < np.inf:
            return free

        def whitened(step: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.mean_and_gradient(free + frame.axes @ step)
            rise = (value - start) / frame.unit_loss
            # The line search needs a finite value to retreat from.
            if not rise < 1e3:
                return 1e3, np.zeros_like(step)
            return rise, gradient @ frame.axes / frame.unit_loss

        options = {"ftol": 1e-15, "gtol": 1e-8, "maxiter": 200, "maxcor": 30, "maxls": 40}
        origin = np.zeros(frame.axes.shape[1])
        found = optimize.minimize(whitened, origin, jac=True, method="L-BFGS-B", options=options)
        return free + frame.axes @ found.x

    def _curvature(self, free: np.ndarray, frame: _Frame, step: float) -> np.ndarray:
        rows = []
        for axis in frame.axes.T:
            (high, ahead), (low, behind) = (
                self.mean_and_gradient(free + s * axis) for s in (step, -step)
            )
            rows.append((ahead - behind) @ frame.axes * (np.nan if high + low == np.inf else 1))
        return (np.array(rows) + np.transpose(rows)) / (4 * step)

    def _examine(self, free: np.ndarray) -> Optimum:
        frame, value = self._frame(free), self.mean_and_gradient(free)[0]
        if frame.axes.shape[1] < len(free) or not 0 < frame.unit_loss < np.inf:
            return Optimum(free, value, None, "the data do not determine every parameter there")
        smooth = self._if_smooth(free, frame)
        if smooth:
            frame, curvature = smooth
            step = np.linalg.solve(curvature, frame.slopes.sum(0))
            if np.abs(step).max() < 1e-2:  # the last digits are below what a line search can see
                free = free - frame.axes @ step
                value, gradient = self.mean_and_gradient(free)
                step = np.linalg.solve(curvature, gradient @ frame.axes)
            is_level = value < np.inf and np.abs(step).max() < _NEGLIGIBLE_STEP
        else:
            # A loss with kinks is curved only over many cases. Its gradient is level if the jumps
            # at the cases on which a minimum rests can account for it.
            curvature = self._curvature(free, frame, 2 * np.sum(self.weights**2) ** (1 / 3))
            jumps = np.sort(np.linalg.norm(frame.slopes, axis=1))[-len(free) :]
            is_level = self._is_lowest_nearby(free, frame, value) and (
                np.linalg.norm(frame.slopes.sum(0)) <= 2 * jumps.sum()
                or self._kinks_balance(free, frame)
            )
        if not (is_level and _is_positive(curvature)):
            return Optimum(free, value, None, "the loss still falls, or is flat, where it stopped")
        influence = frame.axes @ np.linalg.solve(curvature, frame.slopes.T)
        return Optimum(free, value, influence @ influence.T)

    def _if_smooth(self, free: np.ndarray, frame: _Frame) -> tuple[_Frame, np.ndarray] | None:
        """Axes of equal curvature and that curvature, if two lengths of step agree on it."""
        rough = self._curvature(free, frame, 1e-5)
        if not _is_positive(rough):
            return None
        turn = np.linalg.inv(np.linalg.cholesky(rough / frame.unit_loss)).T
        frame = frame._replace(axes=frame.axes @ turn, slopes=frame.slopes @ turn)
        curvature, finer = (self._curvature(free, frame, step) for step in (1e-3, 1e-4))
        is_same = np.abs(curvature - finer).max() < 0.05 * np.diag(curvature).min()
        return (frame, curvature) if is_same else None

    def _is_lowest_nearby(self, free: np.ndarray, frame: _Frame, value: float) -> bool:
        """No step finds a loss that is lower by more than a hundredth of the sampling noise."""
        noise = frame.unit_loss * np.sum(self.weights**2)
        steps = (
            s * size * axis for axis in frame.axes.T for s in (1, -1) for size in (1e-3, 0.03, 1)
        )
        return all(self.mean_and_gradient(free + step)[0] > value - noise / 100 for step in steps)

    def _kinks_balance(self, free: np.ndarray, frame: _Frame) -> bool:
        """For many tied cases on one kink: whether the gradients around it can average to 0."""
        rng = np.random.default_rng(0)
        steps = 1e-4 * rng.normal(size=(8 * len(free), len(free))) @ frame.axes.T
        around = [self.mean_and_gradient(free + s)[1] @ frame.axes for s in (*steps, *-steps)]
        system = np.vstack([np.transpose(around) / frame.unit_loss, np.ones(len(around))])
        return optimize.nnls(system, np.eye(len(system))[-1])[1] < 1e-4

    def _other_valleys(self, free: np.ndarray) -> Iterator[np.ndarray]:
        """The lowest points at which the loss falls again along rays. A convex loss has none."""
        frame, rng = self._frame(free), np.random.default_rng(0)
        turned = rng.normal(size=(4 * max(frame.axes.shape[1] - 1, 0), frame.axes.shape[1]))
        turned = turned / np.linalg.norm(turned, axis=1, keepdims=True) @ frame.axes.T
        rays = np.concatenate([np.diag(frame.units)[:8], -np.diag(frame.units)[:8], turned])
        dips = []
        for ray in rays[:_MOST_RAYS]:
            points = free + _RADII[:, None] * ray
            values = np.array([self.mean_and_gradient(point)[0] for point in points])
            falls = values[1:-1] < values[:-2] - 1e-9 * frame.unit_loss
            found = 1 + np.flatnonzero(falls & (values[1:-1] <= values[2:]))
            dips += [(values[i], points[i]) for i in found]
        return (point for _, point in sorted(dips, key=lambda dip: dip[0])[:_MOST_RESTARTS])


def _is_positive(matrix: np.ndarray) -> bool:
    if not np.isfinite(matrix).all():
        return False
    least, most = np.linalg.eigvalsh(matrix)[[0, -1]]
    return bool(least > 1e-11 * most > 0)
