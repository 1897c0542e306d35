"""A user's statistic, and its influence function by autodiff."""

import numbers
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..._user_code import UNTRACEABLE, first_line, reject_indices_past_the_end
from ...forecasts import Data
from ...numerics import call_isolated

Probs = Float[Array, " n"]
Vector = Float[Array, " k"]
Influence = Float[Array, "k n"]

MOST_OUTCOMES, MOST_COORDINATES = 500, 8


class StatisticError(ValueError):
    """A statistic that cannot be used, with the reason."""


class Statistic(eqx.Module):
    """`function` as a map from probabilities to a vector, in the precision of the probabilities."""

    function: Callable[..., Any]
    support: Float[np.ndarray, " n"] | None
    n: int = eqx.field(static=True)
    shape: tuple[int, ...] = eqx.field(static=True)
    coordinate: int | None = eqx.field(static=True, default=None)
    """Set to keep one coordinate of the function's result."""

    @property
    def k(self) -> int:
        return self.shape[0] if self.shape else 1

    def __call__(self, p: Probs, x: Probs | None = None) -> Vector:
        points = self.support if x is None else x
        arguments = (p,) if points is None else (p, jnp.asarray(points, p.dtype))
        with jax.default_matmul_precision("highest"):
            value = call_isolated(lambda *a: jnp.asarray(self.function(*a), p.dtype), *arguments)
        return (value if self.coordinate is None else value.ravel()[self.coordinate]).reshape(
            self.k
        )

    def takes_points(self, count: int) -> bool:
        """Whether `function(p, x)` gives its usual shape on a support of this size. Needs x64."""
        p = np.full(count, 1 / count)
        try:
            result = jax.eval_shape(lambda *a: jnp.asarray(self.function(*a)), p, p)
        except Exception:  # only the user's code runs here, and it may refuse in any way
            return False
        return result.shape == self.shape

    def linearised(self, p: Probs, x: Probs | None = None) -> tuple[Vector, Influence, Vector]:
        """The value, the influence matrix `W = J - (J p) 1ᵀ`, and the value's rounding error.

        Unlike the Jacobian `J`, `W` does not depend on how the function is written off the simplex.
        """
        jacobian, value = jax.jacrev(lambda p: (self(p, x),) * 2, has_aux=True)(p)
        noise = jnp.finfo(p.dtype).eps * (jnp.abs(value) + jnp.sum(jnp.abs(jacobian) * p, axis=-1))
        return value, jacobian - jnp.sum(jacobian * p, axis=-1, keepdims=True), noise

    def influence_at(self, p: Probs, outcome: Float[Array, ""]) -> tuple[Vector, Influence]:
        """The column of `W` for any outcome value, and `W` on the support.

        The outcome joins the support, in order, with a weight too small to change the statistic.
        """
        x = jnp.asarray(self.support, p.dtype)
        index, place = jnp.arange(self.n + 1), jnp.sum(x < outcome)

        def inserted(values: Array, new: Data) -> Array:
            values += 0 * place  # under `vmap`, this gives shared values the batch's sharding
            others = jnp.where(index < place, jnp.pad(values, (0, 1)), jnp.pad(values, (1, 0)))
            return jnp.where(index == place, new, others)

        weight = jnp.finfo(p.dtype).tiny ** 0.45  # not 0, for statistics that take its logarithm
        w = self.linearised(inserted(p, weight), inserted(x, outcome))[1]
        column = jnp.sum(jnp.where(index == place, w, 0), axis=-1)
        return column, jnp.where(index[:-1] < place, w[:, :-1], w[:, 1:])


def make_statistic(
    function: Callable[..., Any], n_outcomes: int | None, support: Data
) -> Statistic:
    """Check the arguments, and that JAX can trace and differentiate the function. Needs x64."""
    if (n_outcomes is None) == (support is None):
        raise TypeError(
            "Give `n_outcomes=n` for `statistic(p)`, or `support=x` for `statistic(p, x)`."
        )
    if support is not None:
        support = np.asarray(support, float)
        if (
            support.ndim != 1
            or not np.isfinite(support).all()
            or len(np.unique(support)) < len(support)
        ):
            raise StatisticError(
                f"`support` must be a list of distinct, finite numbers, got {support}."
            )
        support, n_outcomes = np.sort(support), len(support)
    if not isinstance(n_outcomes, numbers.Integral) or not 2 <= int(n_outcomes) <= MOST_OUTCOMES:
        raise StatisticError(f"There must be 2 to {MOST_OUTCOMES} outcomes, got {n_outcomes}.")
    n = int(n_outcomes)
    arguments = (np.full(n, 1 / n), *([] if support is None else [support]))
    call = f"`statistic({'p' if support is None else 'p, x'})` with {n} outcomes"

    try:
        result = jax.eval_shape(lambda *a: jnp.asarray(function(*a)), *arguments)
        reject_indices_past_the_end(function, *arguments)
    except UNTRACEABLE as error:
        raise StatisticError(
            f"JAX cannot trace {call}: {first_line(error)} Use `jax.numpy` in place of NumPy and "
            "`math`, and `jnp.where` in place of `if` and boolean indexing."
        ) from error
    except Exception as error:
        raise StatisticError(
            f"{call} raised {type(error).__name__}: {first_line(error)}"
        ) from error
    if result.ndim > 1 or not 1 <= result.size <= MOST_COORDINATES or result.dtype.kind == "c":
        raise StatisticError(
            f"The statistic must return a real number or a vector of up to {MOST_COORDINATES}, got "
            f"shape {result.shape} and dtype {result.dtype}."
        )
    if jnp.issubdtype(result.dtype, jnp.floating) and result.dtype != np.float64:
        raise StatisticError(
            f"The statistic must keep float64 input in float64, got {result.dtype}."
        )
    return Statistic(function, support, n, result.shape)
