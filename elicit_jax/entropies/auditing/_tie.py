"""The search for a forecast that does as well as the truth, under a proper loss.

A high power is strictly proper, but over much of the simplex its curvature is lost in rounding. It
fades there by degrees, whereas a stretch that is truly flat ends abruptly, or never ends.
"""

import numpy as np

from . import _simplex
from ._loss import Rows
from ._probe import UNDERFLOW, Numbers, Probe

_WALKS, _BISECTIONS = 6, 16
_ABRUPT = 100  # the growth in curvature over 20 steps of the differences


def find_tie(probe: Probe, rng: np.random.Generator) -> tuple[Rows, Rows] | None:
    """Two different forecasts with the same expected loss."""
    points = _simplex.interior(rng, max(48, 2048 // probe.n), probe.n)
    curvatures = _least_curvature(probe, points)
    flat = points[curvatures <= 1]
    if len(flat) == len(points):
        # Past a power of about 150, even the centre is flat, because all its losses underflow.
        return None if probe.underflows else _widened(probe, flat[1])
    if not len(flat):
        return None
    flat = flat[:_WALKS]
    has_edge = _ends_abruptly(probe, flat, points[curvatures.argmax()])
    return _widened(probe, flat[has_edge.argmax()]) if has_edge.any() else None


def _least_curvature(probe: Probe, q: Rows) -> Numbers:
    change = probe.step * q * probe.shape(q).flattest
    return _curvature(probe, q - change, q + change)


def _curvature(probe: Probe, p: Rows, q: Rows) -> Numbers:
    """`D(p, q) + D(q, p)`, in units of its rounding error."""
    first, second = probe.table(np.stack([p, q]))
    noise = 16 * probe.precision * np.abs(first).max(-1) + UNDERFLOW
    curvature = np.sum((q - p) * (first - second), axis=-1) / np.abs(q - p).sum(-1) / noise
    return np.where(np.isnan(curvature), np.inf, curvature)


def _ends_abruptly(probe: Probe, flat: Rows, curved: Rows) -> Numbers:
    logits = np.log(curved / flat)
    length = np.abs(logits).max(-1, keepdims=True)

    def curvature_at(distance: Numbers) -> Numbers:
        points = _simplex.tilted(flat, logits * np.minimum(distance / length, 1))
        return _least_curvature(probe, points)

    distance, width = length / 2, length / 4
    for _ in range(_BISECTIONS):
        distance = distance + np.where(curvature_at(distance)[:, None] <= 1, width, -width)
        width = width / 2
    return curvature_at(distance + 20 * probe.step) > _ABRUPT


def _widened(probe: Probe, q: Rows) -> tuple[Rows, Rows]:
    """The tie at `q`, as far apart as it goes."""
    change = q * probe.shape(q[None]).flattest[0]
    others = q + np.geomspace(0.9, probe.step, 24)[:, None, None] * np.stack([change, -change])
    others = others.reshape(-1, probe.n)
    ties = _curvature(probe, np.broadcast_to(q, others.shape), others) <= 1
    return q, others[ties.argmax() if ties.any() else -1]
