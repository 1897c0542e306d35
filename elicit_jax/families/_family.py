"""What every parametric law offers its users, and the formulas that it supplies for that."""

import abc
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray

from ..execution import Formula, score_cases
from ..forecasts import (
    Data,
    Forecast,
    Requirement,
    Shape,
    any_violation,
    as_data,
    check_labels,
    domains_of,
    shape_of,
    snapped_to,
)
from ..numerics import Batch
from ..numerics.special import exp_or_zero, log1mexp, log_add
from . import _integrals, _inversion
from ._density_nodes import Nodes, density_nodes
from ._parameters import as_shape, rebuilt
from ._per_case import Pair, per_case

Needs = list[Requirement]


class Family(Forecast):
    """A parametric law on the real line. Its methods follow the rules for every score.

    Its parameters, and the results of its methods, are `[*batch]`.
    """

    may_lose_nan: ClassVar = True
    is_prepared_once: ClassVar = False
    has_long_formulas: ClassVar[bool] = True
    """Whether they are slow to compile, and so cut a long batch into parts themselves."""
    shown_as: ClassVar = "Normal"

    def cdf(self, x: Data) -> Data:
        """`P(X <= x)`. `x` broadcasts against the batch."""
        return self._at(_CDF, x)

    def quantile(self, level: Data) -> Data:
        """The least value whose `cdf` reaches `level`, which broadcasts against the batch."""
        return self._at(_QUANTILE, level)

    def mean(self) -> Data:
        """The mean: infinite if one tail is too heavy for it, and NaN if both are."""
        return self._at(_MEAN, 0.0)

    def variance(self) -> Data:
        """The variance, which is infinite if a tail is too heavy for it."""
        return self._at(_VARIANCE, 0.0)

    def sample(self, key: PRNGKeyArray, shape: int | Shape = ()) -> Array:
        """Draws of shape `[*shape, *batch]`. They are quantiles, and so differentiable."""
        shape = as_shape(shape)
        dtype = jnp.promote_types(jnp.result_type(*jax.tree.leaves(self), float), jnp.float32)
        uniform = jax.random.uniform(key, shape + self.batch_shape, dtype)
        return self.quantile(uniform + jnp.finfo(dtype).eps / 2)  # off both ends of the support

    def _at(self, formula: Formula, x: Data) -> Data:
        check_labels(forecast=self, x=x)
        x = as_data(x, "x")
        shape = jnp.broadcast_shapes(shape_of(x), self.batch_shape)
        if shape not in (shape_of(x), self.batch_shape):
            x = (jnp if isinstance(x, jax.Array) else np).broadcast_to(x, shape)
        return score_cases(formula, self, x, None)

    @property
    def batch_shape(self) -> Shape:
        return shape_of(jax.tree.leaves(self)[0])

    def requirements(self, outcome: Array, eps: float) -> Needs:
        fields = ((name, own, getattr(self, name)) for name, own in domains_of(self).items())
        return [
            Requirement(n, own.need, own.excludes(x), x) for n, own, x in fields if own.excludes
        ]

    def snapped(self, outcome: Array) -> Array:
        # The kinks include the ends of a mixture's components, where the density may jump.
        for points in self._kinks():
            outcome = snapped_to(outcome, jnp.moveaxis(points, 0, -1))
        atoms = [self._nearest_atom(outcome)] if self._has_atoms else []
        for point in (*self._support(), *atoms):
            outcome = snapped_to(outcome, (point + jnp.zeros_like(outcome))[..., None])
        return outcome

    def placeholder(self) -> Self:
        inner = {name: own.placeholder() for name, own in vars(self).items() if _is_family(own)}
        domains = domains_of(self).items()
        typical = {name: jnp.full_like(getattr(self, name), own.typical) for name, own in domains}
        return rebuilt(self, **inner, **typical)

    def _for_derivatives(self, formula: str | None) -> Self:
        inner = {name: own for name, own in vars(self).items() if _is_family(own)}
        moved = {name: own._for_derivatives(None) for name, own in inner.items()}
        return rebuilt(self, **moved) if any(moved[n] is not inner[n] for n in inner) else self

    def _zeros(self) -> Batch:
        """With the batch's shape, dtype and sharding."""
        first = jax.tree.leaves(self)[0]
        return jnp.zeros_like(first[(..., *[0] * (first.ndim - len(self.batch_shape)))])

    # The formulas. Each takes and returns floating arrays, and is safe to differentiate.

    @abc.abstractmethod
    def _log_density(self, x: Batch) -> Batch:
        """The logarithm of the probability at an atom, and of the density elsewhere."""

    @abc.abstractmethod
    def _log_tails(self, x: Batch) -> Pair:
        """`ln P(X <= x)` and `ln P(X > x)`, each accurate where it is the smaller."""

    @abc.abstractmethod
    def _support(self) -> tuple[Any, Any]:
        """The least and the greatest value, or infinities."""

    def _quantile(self, below: Batch, above: Batch) -> Batch:
        """The quantile at the level `below`, whose complement is `above`."""
        return _inversion.quantile(self, below, above)

    def _crps(self, outcome: Batch) -> Batch:
        return _integrals.crps(self, outcome)

    def _error_and_spread(self, outcome: Batch) -> Pair:
        """`outcome - mean` and the standard deviation, where these exist."""
        return _integrals.error_and_spread(self, outcome)

    def _log_power_integral(self, gamma: Batch) -> Batch:
        """`ln ∫ p^gamma`, where atoms count with their probabilities."""
        return _integrals.log_power_integral(self, gamma)

    def _density_nodes(self) -> tuple[Nodes, Nodes]:
        """The weights of nodes that integrate functions of the density, and its logarithm there."""
        return density_nodes(self)

    def _moment_requirements(self, order: int) -> tuple[Needs, Needs]:
        """What the lower and the upper tail need for this moment to be finite."""
        return [], []

    def _density_requirements(self) -> Needs:
        """What a valid forecast must also satisfy to have a density."""
        return []

    def _smoothness_requirements(self) -> Needs | None:
        """What makes the Fisher information finite, or `None` if nothing does."""
        return None

    def _kinks(self) -> list[Array]:
        """Points inside the support where quadrature should break, each `[count, *batch]`."""
        return []

    def _further_guides(self) -> list[Array]:
        """Likewise, points that show a scale which the quantiles miss."""
        return []

    def _measured_from(self, point: Batch) -> tuple[Family, Any]:
        """A law whose density and smaller tail are this one's times a constant, and its logarithm.

        The constant keeps their logarithms small beyond `point`, so that differences keep digits.
        """
        return self, 0.0

    def _prepared(self) -> Family:
        """The same law, in a form that has done what many evaluations of its tails would repeat."""
        return self

    def _variance(self, zero: Batch) -> Batch:
        return self._error_and_spread(zero)[1] ** 2

    def _moved(self, origin: Batch) -> Self | None:
        """The law of `X - origin`, if that is of this family."""
        return None

    @property
    def _has_atoms(self) -> bool:
        return self._is_discrete

    @property
    def _is_discrete(self) -> bool:
        return False

    def _nearest_atom(self, x: Batch) -> Batch:
        """The closest point that counts by its probability, or an infinity."""
        return jnp.round(x) if self._is_discrete else jnp.full_like(x, jnp.inf)

    def _next_atom(self, x: Batch) -> Batch:
        """For a discrete law: a point above `x`, with no atom in between."""
        return jnp.floor(x) + 1

    def _is_atom(self, x: Batch) -> Bool[Array, "*batch"]:
        return (self._nearest_atom(x) == x) & jnp.isfinite(x)

    @per_case
    def _log_tails_before(self, x: Batch) -> Pair:
        """`ln P(X < x)` and `ln P(X >= x)`."""
        below, above = self._log_tails(x)
        if not self._has_atoms:
            return below, above
        mass = jnp.where(self._is_atom(x), self._log_density(x), -jnp.inf)
        is_least = (below == -jnp.inf) | (x <= self._support()[0])
        before = jnp.where(is_least, -jnp.inf, below + log1mexp(mass - below))
        return before, jnp.where(is_least, 0, log_add(above, mass))


def _is_family(value: Any) -> bool:
    return isinstance(value, Family)


@per_case
def _cdf(family: Family, x: Batch) -> Batch:
    lower, upper = family._log_tails(x)
    return jnp.where(lower < upper, exp_or_zero(lower), 1 - exp_or_zero(upper))


def _quantile(family: Family, level: Batch) -> Batch:
    return family._quantile(level, 1 - level)


def _level_requirements(_family: Family, level: Batch) -> Needs:
    return [Requirement("level", "lie in [0, 1]", (level < 0) | (level > 1), level)]


@per_case
def _mean(family: Family, zero: Batch) -> Batch:
    below, above = map(any_violation, family._moment_requirements(1))
    infinite = jnp.where(below, -jnp.inf, 0) + jnp.where(above, jnp.inf, 0)
    return jnp.where(below | above, infinite, zero - family._error_and_spread(zero)[0])


@per_case
def _variance(family: Family, zero: Batch) -> Batch:
    below, above = map(any_violation, family._moment_requirements(2))
    return jnp.where(below | above, jnp.inf, family._variance(zero))


_CDF = Formula("cdf", _cdf, (Family,))
_QUANTILE = Formula("quantile", _quantile, (Family,), _level_requirements)
_MEAN = Formula("mean", _mean, (Family,))
_VARIANCE = Formula("variance", _variance, (Family,))
