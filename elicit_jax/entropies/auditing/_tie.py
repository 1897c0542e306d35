"""The search for a forecast that does as well as the truth, under a proper loss.

A high power is strictly proper, but over much of the simplex its curvature is lost in rounding. It
fades there by degrees, whereas a stretch that is truly flat ends abruptly, or never ends.
"""

import numpy as np

from . import _simplex
from ._loss import Rows
from ._probe import UNDERFLOW, Numbers, Probe

_WALKS, _BISECTIONS = 6, 16
_ABRUPT = 30  # the growth in curvature within 8 steps of the differences


def find_tie(probe: Probe, rng: np.random.Generator) -> tuple[Rows, Rows] | None:
    """Two different forecasts with the same expected loss."""
    n = probe.n
    points = np.concatenate(
        [_simplex.interior(rng, max(48, 2048 // n), n), _simplex.near_faces(rng, 24, n)]
    )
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
    change = probe.step * _flat_moves(probe, q)
    return _curvature(probe, q - change, q + change).min(0)


def _flat_moves(probe: Probe, q: Rows) -> Rows:
    """Two candidates. The second, between the two rarest classes, is exact where differences are
    too coarse to find the flattest direction of a high power."""
    ranks = q.argsort(-1).argsort(-1)
    between_rarest = q.min(-1, keepdims=True) * (1.0 * (ranks == 0) - (ranks == 1))
    return np.stack([q * probe.shape(q).flattest, between_rarest])


def _curvature(probe: Probe, p: Rows, q: Rows) -> Numbers:
    """`D(p, q) + D(q, p)`, in units of its rounding error."""
    first, second = both = probe.table(np.stack([p, q]))
    noise = 16 * probe.precision * np.abs(both).max((0, -1)) + UNDERFLOW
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
    # A direction that is slightly off can only overstate the least curvature.
    beyond = [curvature_at(distance + steps * probe.step) for steps in range(8, 25, 2)]
    return np.min(beyond, axis=0) > _ABRUPT


def _widened(probe: Probe, q: Rows) -> tuple[Rows, Rows]:
    """The tie at `q`, as far apart as it goes."""
    change = _flat_moves(probe, q[None])[:, 0]
    others = q + np.geomspace(0.9, probe.step, 24)[:, None, None] * np.concatenate(
        [change, -change]
    )
    others = others.reshape(-1, probe.n)
    ties = _curvature(probe, np.broadcast_to(q, others.shape), others) <= 1
    return q, others[ties.argmax() if ties.any() else -1]
