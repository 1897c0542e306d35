"""New properties from old: through a link function, or side by side."""

import math
from collections.abc import Callable, Iterator, Sequence

import jax.numpy as jnp
from jaxtyping import Array, Float

from ..forecasts import Data, Requirement
from ..numerics import over_batch
from ._property import EventShape, Property, takes_array_likes


class Linked(Property):
    """`link` of another property, scored as that property's report `inverse(r)`.

    `link` and `inverse` each map one report to one of the same shape. `identify` is the base's, so
    its sign follows the base.

    **Reference:** Frongillo and Kash (2015).
    """

    base: Property
    link: Callable[[Array], Array]
    inverse: Callable[[Array], Array]

    @property
    def report_shape(self) -> EventShape:
        return self.base.report_shape

    @property
    def outcome_shape(self) -> EventShape:
        return self.base.outcome_shape

    @takes_array_likes
    def __call__(self, p: Float[Array, " n"], x: Float[Array, "n ..."]) -> Array:
        return jnp.asarray(self.link(self.base(p, x)))

    def _unlinked(self, report: Array) -> Array:
        def inverse(one: Array) -> Array:
            return jnp.asarray(self.inverse(one), one.dtype)

        return over_batch(inverse, report, event_ndims=(len(self.report_shape),))

    def _loss(self, report: Array, outcome: Array) -> Array:
        return self.base._loss(self._unlinked(report), outcome)

    def _identify(self, report: Array, outcome: Array) -> Array:
        return self.base._identify(self._unlinked(report), outcome)

    def _requirements(self, report: Array, outcome: Array) -> list[Requirement]:
        unlinked, event = self._unlinked(report), range(-len(self.report_shape), 0)
        outside = jnp.isnan(unlinked).any(event) & ~jnp.isnan(report).any(event)
        own = Requirement("report", "lie where `inverse` is defined", outside, report)
        return [own, *self.base._requirements(unlinked, outcome)]

    def _stand_ins(self, like: Array) -> tuple[Data, Data]:
        report, outcome = self.base._stand_ins(like)
        return jnp.asarray(self.link(report + jnp.zeros_like(like))), outcome


class Stack(Property):
    """Several properties of one outcome, whose reports are joined on the last axis.

    Call it as `Stack(Mean(), Quantile([0.1, 0.9]))`, or with a list. The losses add up.

    **Reference:** Frongillo and Kash (2015).
    """

    parts: tuple[Property, ...]

    def __init__(self, *parts: Property | Sequence[Property]) -> None:
        self.parts = tuple(
            one for part in parts for one in (part if isinstance(part, Sequence) else [part])
        )
        if not self.parts or not all(isinstance(part, Property) for part in self.parts):
            raise TypeError(f"`Stack` takes one or more properties, got {parts}.")
        outcomes = {part.outcome_shape for part in self.parts}
        if len(outcomes) > 1 or None in self.outcome_shape:
            raise ValueError(
                f"The parts need outcomes of one fixed shape, got {outcomes}. For the mean of a "
                "vector, use `Expectation(lambda y: y, outcome_shape=(d,))`."
            )

    @property
    def report_shape(self) -> EventShape:
        return (sum(map(_size, self.parts)),)

    @property
    def outcome_shape(self) -> EventShape:
        return self.parts[0].outcome_shape

    @takes_array_likes
    def __call__(self, p: Float[Array, " n"], x: Float[Array, "n ..."]) -> Array:
        return jnp.concatenate([jnp.atleast_1d(part(p, x)) for part in self.parts])

    def _split(self, report: Array) -> Iterator[tuple[Property, Array]]:
        start = 0
        for part in self.parts:
            end = start + _size(part)
            yield part, report[..., start:end] if part.report_shape else report[..., start]
            start = end

    def _loss(self, report: Array, outcome: Array) -> Array:
        return jnp.asarray(sum(part._loss(own, outcome) for part, own in self._split(report)))

    def _identify(self, report: Array, outcome: Array) -> Array:
        each = [(part, part._identify(own, outcome)) for part, own in self._split(report)]
        return jnp.concatenate([v if part.report_shape else v[..., None] for part, v in each], -1)

    def _requirements(self, report: Array, outcome: Array) -> list[Requirement]:
        return [r for part, own in self._split(report) for r in part._requirements(own, outcome)]

    def _stand_ins(self, like: Array) -> tuple[Data, Data]:
        each = [(part._stand_ins(own), own) for part, own in self._split(like)]
        reports = [jnp.atleast_1d(report + jnp.zeros_like(own)) for (report, _), own in each]
        return jnp.concatenate(reports), max(outcome for (_, outcome), _ in each)


def _size(part: Property) -> int:
    return math.prod(size or 0 for size in part.report_shape)
