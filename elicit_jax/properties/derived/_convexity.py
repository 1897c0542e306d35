"""Are the level sets convex? If not, no loss elicits the statistic (Theorem 6)."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ._level_sets import approach
from ._survey import ANCHORS, Survey, batched

_WEIGHTS = np.array([0.25, 0.5, 0.75])


class Witness(NamedTuple):
    """Two distributions with one value, whose mixture `(1 - t) p + t q` has another."""

    p: Float[np.ndarray, " n"]
    q: Float[np.ndarray, " n"]
    t: float
    value: np.ndarray
    mixture_value: np.ndarray


def find_witness(survey: Survey) -> tuple[Witness | None, bool]:
    """A witness if there is one, and whether the level sets are shown to be flat."""
    # A fold may hide very near a corner, where one distant outcome no longer outweighs the rest.
    corners = (1 - 1e-9) * np.eye(survey.n) + 1e-9 / survey.n
    p = np.concatenate([survey.bank, corners])
    values = np.concatenate([survey.values, survey.evaluate(corners)[0]])
    # From independent starts: a local test would miss a level set with several flat pieces.
    search = batched(approach, survey.statistic, survey.scale)
    q, left = search(values, survey.draw(1, len(p)))
    reached = left < 1e-11

    t = np.r_[0, _WEIGHTS, 1][:, None, None]
    along, noise = survey.evaluate_with_noise((1 - t) * p + t * q)
    mixed, noise = along[1:-1], noise.max(axis=0) + np.finfo(float).tiny
    # What the two ends differ by, and what rounding can add, is no evidence.
    gaps = np.abs(mixed - values) - 100 * (np.abs(along[-1] - values) + noise)
    gaps = np.where(reached[:, None] & np.isfinite(gaps), gaps, 0)
    evidence = np.nan_to_num(gaps / np.minimum(1e-6 * survey.scale, 1e10 * noise)).max(axis=-1)
    if evidence.max() <= 1:
        # A gap too small to refuse on, as it may be a solver's error, still forbids a score.
        small = (gaps[:, : len(survey.bank)] <= 1e-8 * survey.scale).all()
        rounding_only = (gaps <= 1e3 * noise)[:, :ANCHORS].all(axis=(0, 2)).mean() >= 0.9
        return None, bool(small and rounding_only and reached[:ANCHORS].mean() >= 0.5)
    # A user must be able to check it: a wide gap, where rounding leaves the two ends equal.
    clarity = np.minimum(gaps / survey.scale, 1).max(-1) / (1 + 1e12 * noise / survey.scale).max(-1)
    weight, case = np.unravel_index(np.where(evidence > 1, clarity, 0).argmax(), evidence.shape)
    both = (v.reshape(survey.statistic.shape) for v in (values[case], mixed[weight, case]))
    return Witness(p[case], q[case], float(_WEIGHTS[weight]), *both), False
