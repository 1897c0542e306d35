"""Finding the least mean loss."""

import itertools

import numpy as np
from scipy import optimize

from ._landscape import Landscape
from ._minimum import Optimum, examine

_MOST_ROUNDS = 12
_RADII = 0.35 * 1.4 ** np.arange(16)
_MOST_RAYS = 24
_MOST_RESTARTS = 4
_HIGHEST_RIDGE = 10  # in units of the loss. A ray ends there, which spares convex losses most work.


def best_optimum(land: Landscape, start: np.ndarray) -> Optimum:
    """Descend from the start, and again from any other valley in sight."""
    best = _descend(land, start)
    if best.covariance is None:
        # Far from the data a robust loss is too flat for its gradients to give a unit.
        best = _best_of(land, best, _valleys(land, start, np.diag(1 + np.abs(start)), np.inf))
    centre = start if best.covariance is None else best.free
    frame, rng = land.frame(centre), np.random.default_rng(0)
    turns = rng.normal(size=(2 * max(frame.axes.shape[1] - 1, 0), frame.axes.shape[1]))
    slanted = turns / np.linalg.norm(turns, axis=1, keepdims=True) @ frame.axes.T
    directions = np.vstack([np.diag(frame.units)[:8], slanted])
    ceiling = land.mean(centre) + _HIGHEST_RIDGE * frame.unit_loss
    return _best_of(land, best, _valleys(land, centre, directions, ceiling))


def _best_of(land: Landscape, best: Optimum, starts: list[np.ndarray]) -> Optimum:
    for start in starts:
        if (found := _descend(land, start)).beats(best):
            best = found
    return best


def _descend(land: Landscape, free: np.ndarray) -> Optimum:
    found = Optimum(free, land.mean(free), None)
    for _ in range(_MOST_ROUNDS):
        before, found = found.mean_loss, examine(land, _quasi_newton(land, found.free))
        if found.covariance is not None or not found.mean_loss < before:
            break
    return found


def _quasi_newton(land: Landscape, free: np.ndarray) -> np.ndarray:
    frame, start = land.frame(free), land.mean(free)
    if not frame.axes.size:
        return free

    def whitened(step: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = land.mean_and_gradient(free + frame.axes @ step)
        rise = (value - start) / frame.unit_loss
        if not rise < 1e3:  # the line search needs a finite value to retreat from
            return 1e3, np.zeros_like(step)
        return rise, gradient @ frame.axes / frame.unit_loss

    options = {"ftol": 1e-15, "gtol": 1e-8, "maxiter": 200, "maxcor": 30, "maxls": 40}
    origin = np.zeros(frame.axes.shape[1])
    found = optimize.minimize(whitened, origin, jac=True, method="L-BFGS-B", options=options)
    return free + frame.axes @ found.x


def _valleys(
    land: Landscape, free: np.ndarray, directions: np.ndarray, ceiling: float
) -> list[np.ndarray]:
    """The lowest points at which the loss dips along rays, both ways from a point."""
    dips = []
    for ray in (sign * own for own in directions[: _MOST_RAYS // 2] for sign in (1, -1)):
        points = free + _RADII[:, None] * ray
        below = itertools.takewhile(lambda value: value < ceiling, map(land.mean, points))
        values = np.array(list(below))
        falls = values[1:-1] < values[:-2] - 1e-10 * np.abs(values[1:-1])
        found = 1 + np.flatnonzero(falls & (values[1:-1] <= values[2:]))
        dips += [(values[i], points[i]) for i in found]
    return [point for _, point in sorted(dips, key=lambda dip: dip[0])[:_MOST_RESTARTS]]
