"""The base class, which puts the derived functions under the rules for every score."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..execution import Formula, apply_to_vectors, score_cases
from ..forecasts import (
    ClassForecast,
    Data,
    Forecast,
    Requirement,
    as_data,
    axes_of,
    check_labels,
    common_axes,
    shape_of,
)
from ..numerics import divide
from . import _between_classes, _one_sided, _pairwise, _tangent_plane
from ._pair import Pair, apply_to_pair


class Entropy(eqx.Module):
    """A convex function of a probability vector (a negative entropy, in the usual sign).

    Subclass it and define `__call__`. The score, subgradient and divergence follow by `jax.grad`,
    and can be differentiated in the forecast and in the entropy's own array fields.

    ```python
    class Cubic(ej.Entropy):
        def __call__(self, p):
            return jnp.sum(p**3)
    ```

    **Reference:** Ovcharov (2018), "Proper scoring rules and Bregman divergence", Theorem 4.1.
    """

    _derivatives_at_zero: ClassVar[int] = 0
    """How many orders of autodiff are known to be right where a probability is 0."""

    @abc.abstractmethod
    def __call__(self, p: Float[Array, " k"]) -> Float[Array, ""]:
        """The entropy of one vector."""

    def score(self, forecast: Forecast, outcome: Data, *, where: Data | None = None) -> Data:
        """The proper loss `-Φ(p) - ∇Φ(p)·(δ_y - p)` of `Categorical` or `Bernoulli` forecasts."""
        return score_cases(_SCORE, forecast, outcome, where, self)

    def subgradient(self, p: Data) -> Data:
        """`∇Φ(p)` for vectors `[*batch, k]`. It depends on how Φ is written off the simplex."""
        check_labels(p=p, entropy=self)
        return apply_to_vectors(_SUBGRADIENT, {"p": p}, self)

    def divergence(self, p: Data | Forecast, q: Data | Forecast) -> Data:
        """`Φ(q) - Φ(p) - ∇Φ(p)·(q - p)`: the expected cost of forecasting `p` when `q` is true.

        Give two `Categorical` or `Bernoulli` forecasts, two numbers, or two vectors `[*batch, k]`,
        which need not sum to 1.
        """
        return _between(_DIVERGENCE, _CLASS_DIVERGENCE, p, q, self)

    def pairwise_divergence(self, p: Data, q: Data) -> Data:
        """`divergence(p[i], q[j])` for `p` of shape `[n, k]` and `q` of `[m, k]`, as `[n, m]`.

        It takes `n + m` evaluations of Φ and one matrix product. The rounding error is relative to
        the divergences across the whole set, so that of two close points can fall just below 0.
        """
        common_axes([axes_of(p, "p")[-1:], axes_of(q, "q")[-1:], axes_of(self, "entropy")])
        q = as_data(q, "q")
        if len(shape_of(q)) != 2 or not len(q):
            raise ValueError(f"`q` must have shape [m, k] with m >= 1, got {shape_of(q)}.")
        # One row stands for `q` in the rules for lengths and precision.
        return apply_to_vectors(_PAIRWISE, {"p": p, "q[0]": q[0]}, q, self)

    def expected_score(self, p: Data | Forecast, q: Data | Forecast) -> Data:
        """The loss `-Φ(p) - ∇Φ(p)·(q - p)`, for the same arguments as `divergence`.

        For distributions it is the mean of `score` when `q` is true. For vectors that do not sum to
        1 it is the affine score of Theorem 3.11, which is still least at `p = q`.
        """
        return _between(_EXPECTED, _CLASS_EXPECTED, p, q, self)

    def homogeneous(self) -> Entropy:
        """`Φ₁(P) = ΣP Φ(P / ΣP)`: the same score, and a gradient that is minus it (Theorem 4.7)."""
        return _Homogeneous(self)

    def directional_derivative(self, p: Data, direction: Data) -> Data:
        """The limit of `(Φ(p + t direction) - Φ(p)) / t` as `t` falls to 0, for `[*batch, k]`.

        Unlike `jax.jvp` it sees kinks. It is `-inf` where the slope diverges, as Shannon's does on
        leaving the boundary, and `inf` where the direction leaves the domain (Definition 5.7).
        """
        check_labels(p=p, direction=direction, entropy=self)
        return apply_to_vectors(_DIRECTIONAL, {"p": p, "direction": direction}, self)

    def _loss(self, forecast: Any, outcome: Array) -> Array:
        """The formula behind `score`. A built-in replaces it where a closed form does better."""
        return _tangent_plane.loss(self, forecast, outcome)

    def _divergence(self, p: Array, q: Array) -> Array:
        """The formula behind `divergence`, likewise."""
        return _tangent_plane.divergence(p, q, self)

    def _slope_change(self, start: Array, end: Array) -> Array:
        """`∇Φ(end) - ∇Φ(start)`, likewise."""
        return _tangent_plane.subgradient(end, self) - _tangent_plane.subgradient(start, self)

    def _domain(self, report: Array, outcome: Array) -> list[Requirement]:
        """What the vectors must satisfy when this is the entropy of a mean."""
        return []


class _Homogeneous(Entropy):
    base: Entropy

    def __call__(self, p: Float[Array, " k"]) -> Float[Array, ""]:
        return extended(self.base, p, 1.0)

    def _loss(self, forecast: Any, outcome: Array) -> Array:
        return self.base._loss(forecast, outcome)


def extended(function: Callable[[Array], Array], p: Array, weights: Any) -> Array:
    """`total function(p / total)`, for the weighted total of `p`."""
    p = jnp.asarray(p, jnp.result_type(p, float))
    total = jnp.sum(weights * p)
    return total * function(
        divide(jnp.where(total == 0, 1, p), jnp.where(total == 0, len(p), total))
    )


def check_entropy(entropy: Any) -> None:
    if not isinstance(entropy, Entropy):
        raise TypeError(
            f"`entropy` must be an `ej.Entropy`, such as `Separable(f)`, got {entropy!r}."
        )


def _between(of_vectors: Formula, of_classes: Formula, p: Any, q: Any, entropy: Entropy) -> Data:
    if isinstance(p, Forecast) or isinstance(q, Forecast):
        return apply_to_pair(of_classes, ClassForecast, p, q, entropy)
    check_labels(p=p, q=q, entropy=entropy)
    p, q = as_data(p, "p"), as_data(q, "q")
    if shape_of(p) == shape_of(q) == ():
        p, q = np.reshape(p, (1,)), np.reshape(q, (1,))
    return apply_to_vectors(of_vectors, {"p": p, "q": q}, entropy)


def entropy_divergence(p: Array, q: Array, entropy: Entropy) -> Array:
    return entropy._divergence(p, q)


def entropy_domain(report: Array, outcome: Array, entropy: Entropy) -> list[Requirement]:
    return entropy._domain(report, outcome)


def entropy_loss(forecast: Forecast, outcome: Array, entropy: Entropy) -> Array:
    """An entropy's loss, as the `compute` of a formula."""
    return entropy._loss(forecast, outcome)


_SCORE = Formula("entropy.score", entropy_loss, (ClassForecast,))
_SUBGRADIENT = Formula("subgradient", _tangent_plane.subgradient)
_DIVERGENCE = Formula("divergence", entropy_divergence)
_CLASS_DIVERGENCE = Formula("divergence", _between_classes.divergence, (Pair,))
_PAIRWISE = Formula("pairwise_divergence", _pairwise.pairwise_divergence)
_EXPECTED = Formula("expected_score", _tangent_plane.expected_loss)
_CLASS_EXPECTED = Formula("expected_score", _between_classes.expected_loss, (Pair,))
_DIRECTIONAL = Formula("directional_derivative", _one_sided.directional_derivative)
