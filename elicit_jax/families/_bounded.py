"""What censoring and truncation share: two bounds, and a cdf that is affine in the base's."""

import abc
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import Data, Requirement, parameter
from ..numerics import Batch
from ..numerics.special import clamp
from . import _integrals
from ._bounded_crps import closed_crps, has_areas
from ._family import Family, Needs
from ._parameters import LOWER_BOUND, UPPER_BOUND, rebuilt


class Line(NamedTuple):
    """Between the bounds, `P(X <= x) = low + slope F(x)` and `P(X > x) = high + slope S(x)`."""

    low: Any
    high: Any
    slope: Any


def check_base(wrapper: str, base: Any) -> None:
    if not isinstance(base, Family):
        raise TypeError(
            f"`{wrapper}` needs a family such as `ej.Normal(0, 1)`, got {type(base).__name__}."
        )


class Bounded(Family):
    """A base law that is kept from `lower` to `upper`. A bound that is `None` costs nothing."""

    base: Family
    lower: Data | None = parameter(LOWER_BOUND)
    upper: Data | None = parameter(UPPER_BOUND)

    @abc.abstractmethod
    def _line(self, under: Batch, over: Batch, between: Batch) -> Line:
        """From the base's probabilities under `lower`, over `upper` and between them."""

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.base.batch_shape

    @property
    def _is_discrete(self) -> bool:
        return self.base._is_discrete

    def requirements(self, outcome: Array, eps: float) -> Needs:
        found = self.base.requirements(outcome, eps) + super().requirements(outcome, eps)
        if self.lower is None or self.upper is None:
            return found
        return [
            *found,
            Requirement(
                "upper",
                "be above `lower`",
                self.upper < self.lower if self._is_discrete else self.upper <= self.lower,
                self.upper,
            ),
        ]

    def likely_outcome(self) -> Data:
        return clamp(self.base.likely_outcome(), *self._bounds())

    def _bounds(self) -> tuple[Any, Any]:
        lower = -jnp.inf if self.lower is None else self.lower
        return lower, jnp.inf if self.upper is None else self.upper

    def _support(self) -> tuple[Any, Any]:
        least, greatest = (clamp(end, *self._bounds()) for end in self.base._support())
        return least, greatest

    def _density_requirements(self) -> Needs:
        return self.base._density_requirements()

    def _moment_requirements(self, order: int) -> tuple[Needs, Needs]:
        sides = zip(self.base._moment_requirements(order), self._bounds(), strict=True)
        lower, upper = (
            [
                need._replace(
                    violated=need.violated
                    & jnp.expand_dims(jnp.isinf(bound), range(-need.per_entry, 0))
                )
                for need in needs
            ]
            for needs, bound in sides
        )
        return lower, upper

    def _moved(self, origin: Batch) -> Self | None:
        base = self.base._moved(origin)
        bounds = {
            n: own - origin for n in ("lower", "upper") if (own := getattr(self, n)) is not None
        }
        return None if base is None else rebuilt(self, base=base, **bounds)

    def _kinks(self) -> list[Array]:
        return self.base._kinks()

    def _further_guides(self) -> list[Array]:
        return self.base._further_guides()

    def _nearest_of(self, x: Batch, *atoms: Any) -> Batch:
        """The closest among the base's atoms and the given ones."""
        best = self.base._nearest_atom(x)
        for atom in atoms:
            best = jnp.where(jnp.abs(atom - x) <= jnp.abs(best - x), atom, best)
        return best

    def _next_atom(self, x: Batch) -> Batch:
        following = self.base._next_atom(x)
        for bound in self._bounds():
            following = jnp.where((x < bound) & (bound < following), bound, following)
        return following

    def _crps(self, outcome: Batch) -> Batch:
        if not has_areas(self.base):
            return super()._crps(outcome)
        closed = closed_crps(self, outcome)
        careful = _integrals.crps(self, outcome, jax.lax.stop_gradient(closed))
        return jnp.where(closed < 0, careful, closed)
