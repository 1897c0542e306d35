"""Whether a point is a strict minimum of the mean loss, and its sandwich covariance if so."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from ._landscape import Frame, Landscape

_NEGLIGIBLE_STEP = 1e-6
_UNDETERMINED = (
    "The cases' gradients do not tell all parameters apart where the search stopped. Some may be "
    "redundant or have run off, or there may be too few cases."
)
_NO_MINIMUM = (
    "The loss still falls, or is flat, where the search stopped. A parameter may be running off, "
    "or may set an end of the support; `fixed` can hold it."
)


class Optimum(NamedTuple):
    free: np.ndarray
    mean_loss: float
    covariance: np.ndarray | None
    """The sandwich estimate, or `None` if this is no minimum."""
    fault: str = ""

    def beats(self, other: Optimum) -> bool:
        if (self.covariance is None) != (other.covariance is None):
            return other.covariance is None  # a collapse onto one case has no least loss
        return self.mean_loss < other.mean_loss - 1e-12 * abs(other.mean_loss)


def examine(land: Landscape, free: np.ndarray) -> Optimum:
    frame = land.frame(free)
    if frame.axes.shape[1] < len(free):
        return Optimum(free, land.mean(free), None, _UNDETERMINED)
    if smooth := _if_smooth(land, free, frame):
        frame, curvature = smooth
        step = np.linalg.solve(curvature, frame.slopes.sum(0))
        if np.abs(step).max() < 1e-2:  # the last digits are below what a line search can see
            free = free - frame.axes @ step
            step = np.linalg.solve(curvature, land.mean_and_gradient(free)[1] @ frame.axes)
        is_level = np.abs(step).max() < _NEGLIGIBLE_STEP
    else:
        is_level = _rests_on_kinks(land, free, frame)
        frame = _across_many_kinks(land, free, frame) if is_level else frame
        curvature = land.curvature(free, frame, 1)
    value = land.mean(free)
    if not (is_level and value < np.inf and _is_positive(curvature)):
        return Optimum(free, value, None, _NO_MINIMUM)
    influence = frame.axes @ np.linalg.solve(curvature, frame.slopes.T)
    return Optimum(free, value, influence @ influence.T)


def _is_positive(matrix: np.ndarray) -> bool:
    if not (np.isfinite(matrix).all() and (np.diag(matrix) > 0).all()):
        return False
    sizes = np.sqrt(np.diag(matrix))
    return bool(np.linalg.eigvalsh(matrix / sizes / sizes[:, None])[0] > 1e-11)


def _if_smooth(land: Landscape, free: np.ndarray, frame: Frame) -> tuple[Frame, np.ndarray] | None:
    """Axes of equal curvature and that curvature, if two lengths of step agree on it."""
    rough = land.curvature(free, frame, 1e-5)
    if not _is_positive(rough):
        return None
    frame = frame.turned(np.linalg.inv(np.linalg.cholesky(rough / frame.unit_loss)).T)
    curvature, finer = (land.curvature(free, frame, step) for step in (1e-3, 1e-4))
    is_same = np.abs(curvature - finer).max() < 0.05 * np.diag(curvature).min()
    return (frame, curvature) if is_same and _is_positive(curvature) else None


def _rests_on_kinks(land: Landscape, free: np.ndarray, frame: Frame) -> bool:
    """No step lowers the loss noticeably, long ones raise it, and kinks explain the gradient."""
    value, gradient = land.mean(free), frame.slopes.sum(0)
    noise = frame.unit_loss * np.sum(land.weights**2)
    downhill = [-frame.axes @ gradient / np.linalg.norm(gradient)] if gradient.any() else []
    for direction in (*frame.axes.T, *-frame.axes.T, *downhill):
        rises = [land.mean(free + size * direction) - value for size in (1e-3, 0.03, 1, 30)]
        if min(rises) < -noise / 100 or rises[-1] < noise / 100:
            return False
    jumps = np.sort(np.linalg.norm(frame.slopes, axis=1))[-len(free) :]
    return bool(np.linalg.norm(gradient) <= 2 * jumps.sum()) or _ties_balance(land, free, frame)


def _ties_balance(land: Landscape, free: np.ndarray, frame: Frame) -> bool:
    """For many cases on one kink: whether the gradients around it can average to 0."""
    steps = 1e-4 * np.random.default_rng(0).normal(size=(8 * len(free), len(free))) @ frame.axes.T
    around = [land.mean_and_gradient(free + s)[1] @ frame.axes for s in (*steps, *-steps)]
    system = np.vstack([np.transpose(around) / frame.unit_loss, np.ones(len(around))])
    return bool(optimize.nnls(system, np.eye(len(system))[-1])[1] < 1e-4)


def _across_many_kinks(land: Landscape, free: np.ndarray, frame: Frame) -> Frame:
    """Axes as long as it takes to pass the kinks of about `n^(2/3)` cases.

    A loss with kinks is curved only over many cases. The count, the usual one for quantiles, is
    read from the gradient's change, on which an outlier has no more weight than any case.
    """
    wanted = 0.8 * np.sum(land.weights**2) ** (1 / 3) * frame.unit_loss

    def length(i: int, axis: np.ndarray) -> float:
        def excess(log_size: float) -> float:
            change = land.gradient_change(free, frame, np.exp(log_size) * axis)[i]
            return -1 if change < wanted else 1

        ends = -8.0, 3.0
        if excess(ends[0]) == excess(ends[1]):
            return np.exp(ends[excess(ends[0]) < 0])
        return np.exp(optimize.bisect(excess, *ends, xtol=0.02) + 0.02)  # pyright: ignore

    return frame.turned(np.diag([length(i, axis) for i, axis in enumerate(frame.axes.T)]))
