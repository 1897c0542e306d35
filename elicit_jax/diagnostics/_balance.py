"""A scalar property's identification function `V(θ, y)`, bound to the outcomes of some cases."""

import dataclasses
import math
from typing import Self

import jax
import numpy as np

from ..kernels import on_cpu
from ..numerics import private_copy
from ..properties import Derived, Expectation, Expectile, Huber, Mean, Property, Quantile, Ratio
from ._cases import Indices, Vector, at_most


@dataclasses.dataclass(frozen=True)
class Ramps:
    """`V = mass |1{root <= θ} - level| g(root - θ)`, for a step or a capped identity `g`.

    The known properties have this form, which sums in closed form over any range of θ.
    """

    root: Vector
    mass: Vector
    low: float
    high: float
    """The span of the roots and the reports."""
    level: float = 0.5
    cap: float = math.inf
    is_step: bool = False

    @property
    def is_mean(self) -> bool:
        return self.level == 0.5 and self.cap == math.inf and not self.is_step

    def __call__(self, theta: np.ndarray) -> np.ndarray:
        if self.is_step:
            return self.mass * (self.level - (self.root <= theta))
        gap = self.root - theta
        if self.cap < math.inf:
            gap.clip(-self.cap, self.cap, out=gap)
        if self.level != 0.5:
            gap *= 2 * np.abs(self.level - (gap <= 0))
        gap *= self.mass / 2
        return gap

    def take(self, cases: Indices) -> Self:
        return dataclasses.replace(self, root=self.root[cases], mass=self.mass[cases])


@dataclasses.dataclass(frozen=True)
class General:
    """Any other `V`, which is known only by its values."""

    own: Property
    outcome: Vector
    low: float
    high: float
    """Reports between which every outcome's `V` changes sign, as far as reports are valid."""
    domain: tuple[float, float]
    """Where valid reports end. An end that the search did not meet is infinite."""
    level: float = 0.5

    def __call__(self, theta: np.ndarray) -> np.ndarray:
        theta = np.clip(theta, *self.domain)
        shape = np.broadcast_shapes(theta.shape, self.outcome.shape)
        if isinstance(self.own, Derived) and theta.ndim == 2:
            with on_cpu():
                own, outcome = jax.tree.map(private_copy, (self.own, self.outcome))
                values = np.asarray(own._identify_grid(theta[:, 0], outcome))
        else:
            values = _identify(self.own, np.broadcast_to(theta, shape), self.outcome)
        if (bad := ~np.isfinite(values)).any():
            report, outcome = (np.broadcast_to(a, shape)[bad][0] for a in (theta, self.outcome))
            raise ValueError(
                f"The identification function is not finite at the report {report} and the "
                f"outcome {outcome}. It must be, for every report between valid ones."
            )
        return values

    def take(self, cases: Indices) -> Self:
        return dataclasses.replace(self, outcome=self.outcome[cases])

    def check_falls(self, weights: Vector | None = None) -> None:
        """Raise unless each `V`, or with `weights` their sum, changes sign once, downwards."""
        own = self if weights is not None else dataclasses.replace(self, outcome=self.sampled)
        values = (own(np.asarray(theta)) for theta in np.linspace(self.low, self.high, 17))
        signs = [
            _sign(v, np.abs(v).max())
            if weights is None
            else _sign(v @ weights, np.abs(v) @ weights)
            for v in values
        ]
        if (np.diff(signs, axis=0) > 0).any():
            raise ValueError(
                "This needs an identification function that is positive where the report is too "
                f"low and negative where it is too high, but that of `{type(self.own).__name__}` "
                f"changes sign upwards{' for some outcomes' * (weights is None)}."
            )

    @property
    def sampled(self) -> Vector:
        return at_most(_SAMPLED_OUTCOMES, np.unique(self.outcome))


Balance = Ramps | General

_SAMPLED_OUTCOMES = 256


def balance_of(own: Property, reports: np.ndarray, outcome: Vector) -> Balance:
    def ramps(root: Vector, mass: Vector | None = None, **form: float) -> Ramps:
        low, high = min(root.min(), reports.min()), max(root.max(), reports.max())
        mass = np.broadcast_to(1.0, len(root)) if mass is None else mass
        return Ramps(root, mass, low, high, **form)  # pyright: ignore[reportArgumentType]

    # A subclass may have another `V`, so only the classes themselves count.
    if type(own) is Mean:
        return ramps(outcome)
    if type(own) is Quantile or type(own) is Expectile:
        return ramps(outcome, level=float(np.asarray(own.levels)), is_step=type(own) is Quantile)
    if type(own) is Huber:
        return ramps(outcome, level=own.level, cap=own.delta)
    if type(own) is Expectation or type(own) is Ratio:
        with on_cpu():
            target, mass = map(np.asarray, own._target_and_mass(jax.numpy.array(outcome)))
        target = target[:, 0]
        if np.all(np.isfinite(target + mass) & ((mass > 0) | ((mass == 0) & (target == 0)))):
            idle = np.full(len(mass), reports.min())
            return ramps(np.divide(target, mass, out=idle, where=mass > 0), mass)
    return _general(own, reports, outcome)


def _general(own: Property, reports: np.ndarray, outcome: Vector) -> General:
    least, greatest = float(reports.min()), float(reports.max())
    step = (greatest - least or abs(least) or 1.0) / 4
    ends = [_end(own, outcome, *start) for start in ((least, -step), (greatest, step))]
    (low, lowest), (high, highest) = ends
    return General(own, outcome, low, high, (lowest, highest))


def _end(own: Property, outcome: Vector, start: float, step: float) -> tuple[float, float]:
    """Walk from a valid report until it is beyond every outcome's best. Also the domain's end."""
    endless = math.copysign(math.inf, step)
    inside, found, fewest = start, start, math.inf
    for doubling in range(48):
        beyond = start + step * 2**doubling
        if not _is_valid(own, beyond, outcome[0]):
            for _ in range(28):  # no closer, because rounding blurs the very end
                middle = (inside + beyond) / 2
                is_valid = _is_valid(own, middle, outcome[0])
                inside, beyond = (middle, beyond) if is_valid else (inside, middle)
            return inside, inside
        values = _identify(own, np.full(outcome.shape, beyond), outcome)
        inside, further = beyond, np.sum(np.sign(values) * step > 0)
        if further < fewest:
            found, fewest = beyond, further
        if not further:
            break
    return found, endless


def _identify(own: Property, report: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """The base class's method gives NaN for an invalid report, where others would raise."""
    return np.asarray(Property.identify(own, report, outcome))


def _is_valid(own: Property, report: float, outcome: float) -> bool:
    # As JAX data, invalid input gives NaN.
    with on_cpu():
        case = jax.numpy.array(np.float64(report)), np.float64(outcome)
        has_score = not isinstance(own, Derived) or own.route is not None
        return bool(np.isfinite(own.identify(*case) + (own.score(*case) if has_score else 0)))


def _sign(values: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) > 1e-10 * scale, np.sign(values), 0)
