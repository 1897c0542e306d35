"""Measurements of a loss that allow for its rounding errors. None relies on autodiff, which sees
neither jumps nor through `stop_gradient`."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from . import _simplex
from ._loss import Loss, LossError, Rows

Numbers = Float[np.ndarray, "*batch"]

_EPS = float(np.finfo(float).eps)
UNDERFLOW = 1e-280


class Scored(NamedTuple):
    probs: Rows
    losses: Rows
    noise: Rows
    """A generous bound on the error of each loss."""

    def pick(self, index: object) -> Scored:
        return Scored(*(field[index] for field in self))  # pyright: ignore


class Shape(NamedTuple):
    """The expected loss around the truth, as changes in the logits."""

    downhill: Rows
    newton: Rows
    flattest: Rows
    """The direction of least curvature."""


class Probe:
    def __init__(self, loss: Loss, rng: np.random.Generator) -> None:
        self.n, self.table = loss.n, loss.table
        self.saw_nan = False
        p = _simplex.interior(rng, 64, self.n)
        # A third difference over so short a line holds nothing but rounding.
        change = rng.normal(size=p.shape)
        change = 1e-6 * p * (change - np.sum(p * change, axis=-1, keepdims=True))
        line = self.table(p + np.arange(4)[:, None, None] * change)
        if (bad := np.isnan(line[0]).any(-1) | np.isinf(line[0]).all(-1)).any():
            shown = np.array2string(p[bad.argmax()], precision=3, threshold=8)
            raise LossError(f"The loss is not finite inside the simplex, at {shown}.")
        line = np.where(np.isfinite(line), line, 0)
        sizes = np.abs(line[0]).max(-1)
        errors = np.abs(np.diff(line, 3, axis=0)[0]).max(-1) / (sizes + UNDERFLOW)
        # Rounding to float32 can be too coarse to show on that line. A 0/1 loss is exact, though.
        is_single = (line.astype(np.float32) == line).all() and len(np.unique(line)) > 32
        least = float(np.finfo(np.float32).eps) if is_single else _EPS
        self.precision = max(least, float(np.quantile(errors, 0.75)) / 4)
        """Relative. It is coarser for a loss that cancels, or works in float32."""
        self.scale = float(np.median(sizes))
        self.underflows = bool(((sizes > 0) & (sizes < 1e-100 * sizes.max())).any())
        # Differences need a step at which the precision leaves some digits.
        self.step = min(max(1e-4, self.precision ** (1 / 3)), 1e-2)

    def score(self, probs: Rows) -> Scored:
        losses, nudged = self.table(np.stack([probs, probs * (1 - 2 * _EPS)]))
        self.saw_nan |= bool(np.isnan(losses).any())
        noise = 256 * self.precision * (np.abs(losses) + self.scale) + 8 * np.abs(nudged - losses)
        return Scored(probs, losses, np.where(np.isinf(losses), 0, noise + UNDERFLOW))

    def shape(self, q: Rows) -> Shape:
        """By central differences along the logits, at truths `[count, n]`."""
        roots, eye = np.sqrt(q), np.eye(self.n)
        tangents = q[:, :, None] * (eye - q[:, None, :])
        ahead, behind = self.table(q[:, None] + self.step * np.stack([tangents, -tangents]))
        jacobian = np.nan_to_num(ahead - behind, nan=0, posinf=0, neginf=0)
        jacobian /= np.abs(jacobian).max((1, 2), keepdims=True) + UNDERFLOW
        # In the Fisher metric, where the log score has curvature 1 in every direction.
        inverse = np.divide(1, roots, out=np.zeros_like(q), where=q > 0)
        gradient = np.einsum("cjy,cy->cj", jacobian, q) * inverse
        hessian = -(jacobian @ tangents) * inverse[:, :, None] * inverse[:, None, :]
        hessian = (hessian + hessian.transpose(0, 2, 1)) / 2
        # The directions that leave the face go to the top of the spectrum.
        top = 2 * np.linalg.norm(hessian, axis=(1, 2), keepdims=True)
        outside = roots[:, :, None] * roots[:, None, :] + eye * (q == 0)[:, None]
        values, vectors = np.linalg.eigh(hessian / (top + UNDERFLOW) + outside)
        along = np.einsum("cjk,cj->ck", vectors, gradient) / (np.abs(values) + 1e-9)
        directions = -gradient, -np.einsum("cjk,ck->cj", vectors, along), vectors[:, :, 0]
        return Shape(*(_unit(each * inverse, q) for each in directions))


def gain_and_noise(truth: Scored, forecast: Scored) -> tuple[Numbers, Numbers]:
    """The truth's expected loss less the forecast's, and what rounding could make of 0."""
    possible = truth.probs > 0
    gain = np.where(possible, truth.probs * (truth.losses - forecast.losses), 0).sum(-1)
    noise = np.where(possible, truth.probs * (truth.noise + forecast.noise), 0).sum(-1)
    is_undefined = np.isnan(truth.losses).any(-1) | np.isnan(forecast.losses).any(-1)
    return np.where(is_undefined, np.nan, gain), noise


def _unit(logits: Rows, q: Rows) -> Rows:
    centred = (logits - np.sum(q * logits, axis=-1, keepdims=True)) * (q > 0)
    return centred / (np.abs(centred).max(-1, keepdims=True) + UNDERFLOW)
