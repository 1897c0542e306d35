"""Expectations and their ratios, whose scores are tangent planes of a convex function."""

from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..entropies import (
    Entropy,
    Quadratic,
    Tweedie,
    affine_loss,
    check_entropy,
    entropy_divergence,
    entropy_domain,
)
from ..forecasts import Requirement
from ..numerics import divide, over_batch
from ._property import EventShape, Property, expectation, takes_array_likes

Probs = Float[Array, " n"]
Points = Float[Array, "n ..."]
Function = Callable[[Array], Any]


def checked_entropy(entropy: Entropy | None) -> Entropy:
    if entropy is None:
        return Quadratic()
    check_entropy(entropy)
    return entropy


class Mean(Property):
    """The mean. Its loss is the entropy's divergence from report to outcome (Theorem 11).

    **Arguments:**

    - `entropy`: any convex function; by default the square, which gives the squared error.
    - `vector`: whether report and outcome are vectors `[*batch, k]`, or numbers `[*batch]`. An
      entropy is a function of a vector, so the default is vectors just when one is given.

    **Reference:** Frongillo and Kash (2015).
    """

    entropy: Entropy
    vector: bool = eqx.field(static=True)

    def __init__(self, entropy: Entropy | None = None, *, vector: bool | None = None) -> None:
        self.entropy = checked_entropy(entropy)
        self.vector = entropy is not None if vector is None else vector

    @classmethod
    def tweedie(cls, power: float) -> Self:
        """The mean of a number, scored by the Tweedie deviance."""
        return cls(Tweedie(power), vector=False)

    @classmethod
    def poisson(cls) -> Self:
        """The mean of a number, scored by `2 (y ln(y / r) - y + r)`."""
        return cls.tweedie(1)

    @classmethod
    def gamma(cls) -> Self:
        """The mean of a number, scored by `2 (ln(r / y) + y / r - 1)`."""
        return cls.tweedie(2)

    @property
    def report_shape(self) -> EventShape:
        return (None,) if self.vector else ()

    @property
    def outcome_shape(self) -> EventShape:
        return self.report_shape

    @takes_array_likes
    def __call__(self, p: Probs, x: Points) -> Array:
        return expectation(p, x)

    def _vectors(self, report: Array, outcome: Array) -> tuple[Array, Array]:
        return (report, outcome) if self.vector else (report[..., None], outcome[..., None])

    def _loss(self, report: Array, outcome: Array) -> Array:
        return entropy_divergence(*self._vectors(report, outcome), self.entropy)

    def _identify(self, report: Array, outcome: Array) -> Array:
        return outcome - report

    def _requirements(self, report: Array, outcome: Array) -> list[Requirement]:
        return entropy_domain(*self._vectors(report, outcome), self.entropy)


class _OfFunctions(Property):
    """`E phi / E b`."""

    phi: eqx.AbstractVar[Function]
    b: eqx.AbstractVar[Function | None]
    entropy: eqx.AbstractVar[Entropy]
    shapes: eqx.AbstractVar[tuple[EventShape, EventShape]]

    @property
    def report_shape(self) -> EventShape:
        return self.shapes[0]

    @property
    def outcome_shape(self) -> EventShape:
        return self.shapes[1]

    @takes_array_likes
    def __call__(self, p: Probs, x: Points) -> Array:
        target, mass = self._target_and_mass(jnp.asarray(x))
        mean = expectation(p, target) / (1 if self.b is None else expectation(p, mass))
        return mean if self.report_shape else mean[0]

    def _target_and_mass(self, outcome: Array) -> tuple[Array, Array]:
        """`phi`, as a vector, and `b`."""

        def both(y: Array) -> tuple[Array, Array]:
            dtype, one = jnp.result_type(y, float), jnp.ones_like(y.sum())
            mass = one if self.b is None else one * self.b(y)
            return jnp.atleast_1d(jnp.asarray(self.phi(y), dtype)), mass.astype(dtype)

        return over_batch(both, outcome, event_ndims=(len(self.outcome_shape),))

    def _vector(self, report: Array) -> Array:
        return report if self.report_shape else report[..., None]

    def _loss(self, report: Array, outcome: Array) -> Array:
        return affine_loss(self.entropy, self._vector(report), *self._target_and_mass(outcome))

    def _identify(self, report: Array, outcome: Array) -> Array:
        target, mass = self._target_and_mass(outcome)
        gap = target - mass[..., None] * self._vector(report)
        return gap if self.report_shape else gap[..., 0]

    def _requirements(self, report: Array, outcome: Array) -> list[Requirement]:
        vector = self._vector(report)
        return [r for r in entropy_domain(vector, vector, self.entropy) if r.argument == "report"]


def _shapes(phi: Function, outcome_shape: tuple[int, ...]) -> tuple[EventShape, EventShape]:
    one = jax.ShapeDtypeStruct(outcome_shape, jnp.float32)
    shape = jax.eval_shape(lambda y: jnp.asarray(phi(y)), one).shape
    if len(shape) > 1 or len(outcome_shape) > 1:
        raise ValueError(
            f"`phi` must map a number or a vector to one, got {outcome_shape} to {shape}."
        )
    return shape, tuple(outcome_shape)


class Expectation(_OfFunctions):
    """`E phi(Y)`. Its loss is `-G(r) - ∇G(r)·(phi(y) - r)` (Theorem 11).

    **Arguments:**

    - `phi`: maps one outcome to a number or a vector, which is the shape of a report.
    - `entropy`: the convex `G`; by default the squared norm.
    - `outcome_shape`: `(d,)` if outcomes are vectors.

    **Reference:** Frongillo and Kash (2015).
    """

    phi: Function
    b: Function | None
    entropy: Entropy
    shapes: tuple[EventShape, EventShape] = eqx.field(static=True)

    def __init__(
        self, phi: Function, entropy: Entropy | None = None, *, outcome_shape: tuple[int, ...] = ()
    ) -> None:
        self.phi, self.b, self.entropy = phi, None, checked_entropy(entropy)
        self.shapes = _shapes(phi, outcome_shape)


class Ratio(_OfFunctions):
    """`E phi(Y) / E b(Y)`, for `E b > 0`. Its loss is `-G(r) b(y) - ∇G(r)·(phi(y) - r b(y))`.

    `b` maps one outcome to a number. The other arguments are those of `Expectation` (Theorem 13).

    Reports are `[*batch]` followed by the shape of `phi(y)`.

    **Reference:** Frongillo and Kash (2015).
    """

    phi: Function
    b: Function | None
    entropy: Entropy
    shapes: tuple[EventShape, EventShape] = eqx.field(static=True)

    def __init__(
        self,
        phi: Function,
        b: Function,
        entropy: Entropy | None = None,
        *,
        outcome_shape: tuple[int, ...] = (),
    ) -> None:
        if _shapes(b, outcome_shape)[0]:
            raise ValueError("`b` must map one outcome to a number: the ratios share it.")
        self.phi, self.b, self.entropy = phi, b, checked_entropy(entropy)
        self.shapes = _shapes(phi, outcome_shape)


class MeanVariance(Property):
    """Reports `[*batch, (mean, variance)]`. The loss is `(y - mean)² / variance + ln(variance)`.

    For other scores, link `Expectation` of `(y, y²)` with any entropy.

    **Reference:** Dawid and Sebastiani (1999).
    """

    @property
    def report_shape(self) -> EventShape:
        return (2,)

    @takes_array_likes
    def __call__(self, p: Probs, x: Points) -> Array:
        mean = expectation(p, x)
        return jnp.stack([mean, expectation(p, (jnp.asarray(x) - mean) ** 2)])

    def _loss(self, report: Array, outcome: Array) -> Array:
        error, variance = outcome - report[..., 0], report[..., 1]
        return error * divide(error, variance) + jnp.log(variance)

    def _identify(self, report: Array, outcome: Array) -> Array:
        error = outcome - report[..., 0]
        return jnp.stack([error, error**2 - report[..., 1]], axis=-1)

    def _requirements(self, report: Array, outcome: Array) -> list[Requirement]:
        return [Requirement("report", "have a positive variance", report[..., 1] <= 0, report)]
