"""The audit and its result."""

import dataclasses
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from .._entropy import Entropy
from ._loss import read_loss
from ._probe import Probe, gain_and_noise
from ._tie import find_tie
from ._violation import find_violation


class Witness(NamedTuple):
    truth: Float[np.ndarray, " n"]
    forecast: Float[np.ndarray, " n"]
    gain: float
    """The expected loss of reporting the truth, less that of reporting the forecast."""


@dataclasses.dataclass(frozen=True)
class Audit:
    """What `audit` found. It prints as a short explanation."""

    n_outcomes: int
    witness: Witness | None
    """For an improper loss, a forecast that beats the truth."""
    tie: Witness | None
    """For a proper loss that is not strict, a forecast that does as well as the truth."""
    entropy: Entropy | None
    """Minus the truth's expected loss. If the loss is proper, it is this entropy's score. `None`
    for a loss that JAX cannot trace."""
    skipped_nan: bool
    """Whether some forecasts at the boundary were left out, because their loss is NaN."""

    @property
    def proper(self) -> bool:
        return self.witness is None

    @property
    def strict(self) -> bool:
        return self.proper and self.tie is None

    @property
    def order_sensitive(self) -> bool:
        """Whether the expected loss never rises on a straight line to the truth. By Theorem 4.5
        that is the same as being proper; from the witness's forecast to its truth, it rises."""
        return self.proper

    def __str__(self) -> str:
        on = f"on {self.n_outcomes} outcomes"
        if found := self.witness:
            text = (
                f"Not proper {on}, and so not order sensitive. When the truth is "
                f"{_shown(found.truth)}, the forecast {_shown(found.forecast)} has an expected "
                f"loss that is lower by {found.gain:.3g}."
            )
        elif found := self.tie:
            text = (
                f"Proper and order sensitive {on}, but not strictly. No forecast was found that "
                f"beats the truth, but when that is {_shown(found.truth)}, the forecast "
                f"{_shown(found.forecast)} does as well."
            )
        else:
            text = (
                f"Strictly proper and order sensitive {on}. A search of the simplex and its "
                "boundary found no forecast that does as well as the truth."
            )
        if self.skipped_nan:
            text += " The loss is NaN for some forecasts at the boundary, which were left out."
        return textwrap.fill(text, 100)


def audit(loss: Callable[..., Any] | Entropy, n_outcomes: int, *, seed: int = 0) -> Audit:
    """Whether the truth has the least expected loss: `Σ_y q_y loss(p, y)` is least at `p = q`.

    **Arguments:**

    - `loss`: a function `loss(probs, index)` of one forecast `[n_outcomes]` and one outcome, a
      score of `Categorical` forecasts such as `ej.brier_score`, or an entropy. Lower is better.
    - `n_outcomes`: 2 to 200, or to 10 for a function that JAX cannot trace.
    - `seed`: for the starting points of the search.

    **Returns:** an `Audit`. A witness is proof; a pass is evidence. The search runs in float64 and
    sees gains down to about 1e-12 of the loss's size.

    **Reference:** Ovcharov (2018), Definitions 2.3, 2.4 and 4.4.
    """
    read, rng = read_loss(loss, n_outcomes), np.random.default_rng(seed)
    witness = tie = None
    with np.errstate(all="ignore"):
        probe = Probe(read, rng)
        if pair := find_violation(probe, rng):
            witness = Witness(pair[0].probs, pair[1].probs, float(gain_and_noise(*pair)[0]))
        elif equals := find_tie(probe, rng):
            tie = Witness(*equals, 0.0)
    return Audit(int(n_outcomes), witness, tie, read.entropy, probe.saw_nan)


def _shown(probs: np.ndarray) -> str:
    if len(probs) <= 8:
        return f"({', '.join(f'{p:.6g}' for p in probs)})"
    largest = ", ".join(f"p[{i}] = {probs[i]:.6g}" for i in np.argsort(-probs, kind="stable")[:3])
    return f"({largest}, ...)"
