"""The derived identification function and score, under the rules for every score."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ...execution import (
    Formula,
    Skeleton,
    Source,
    apply_to_vectors,
    in_children,
    split,
    with_current_code,
    with_stand_ins,
)
from ...forecasts import ClassForecast, Data, Requirement, as_data, shape_of
from ...numerics import nan_gradient_where, over_batch
from .._property import EventShape, Property, applied, formula_of, takes_array_likes
from ._level_sets import LevelSets
from ._look_up import look_up
from ._origin import Origin
from ._route import ExtendingRoute, Route, Scalar
from ._statistic import Probs, Statistic, StatisticError, Vector


class Derived(Property):
    """A property whose formulas come from autodiff. `route` is `None` if it has no score."""

    sets: LevelSets
    extends: bool = eqx.field(static=True)
    """Whether outcomes may lie off the support."""
    route: Route | None = None
    right_inverse: Callable[[Array], Array] | None = None
    origin: Origin | None = None
    """Derives it again once the statistic has changed."""

    @property
    def statistic(self) -> Statistic:
        return self.sets.statistic

    @property
    def report_shape(self) -> EventShape:
        return self.statistic.shape

    @takes_array_likes
    def __call__(self, p: Probs, x: Probs | None = None) -> Array:
        return self.statistic(jnp.asarray(p), x).reshape(self.statistic.shape)

    def score(self, report: Data, outcome: Data, *, where: Data | None = None) -> Data:
        """A loss `[*batch]` whose expectation is least at the true value of the statistic."""
        return applied(self, _SCORE, report, outcome, where)

    def identify(self, report: Data, outcome: Data, *, where: Data | None = None) -> Data:
        """`V`: the influence of the outcome on a distribution that has this report."""
        return applied(self, _IDENTIFY, report, outcome, where)

    def head(self, z: Data) -> Data:
        """Map any numbers `[*batch, head_size]` to valid reports, as logits on the support."""
        z = as_data(z, "z")
        if shape_of(z)[-1:] != (self.statistic.n,):
            raise ValueError(f"`z` must have shape (..., {self.statistic.n}), got {shape_of(z)}.")
        return apply_to_vectors(_HEAD, {"z": z}, self)

    def _head(self, z: Float[Array, "*batch n"]) -> Array:
        margin = (self.route or Route).head_margin
        p = (1 - margin) * jax.nn.softmax(z) + margin / self.statistic.n
        return over_batch(self, p, event_ndims=(1,))

    def _index(self, outcome: Array) -> Array:
        """The nearest place on the support."""
        if self.statistic.support is None:
            return outcome.astype(jnp.int32)
        return self._gaps(outcome).argmin(-1)

    def _gaps(self, outcome: Array) -> Array:
        """The distance to each point of the support, in units of the largest of them."""
        support = jnp.asarray(self.statistic.support, outcome.dtype)
        return jnp.abs(outcome[..., None] - support) / jnp.abs(support).max()

    def _loss_of_case(self, report: Vector, outcome: Scalar) -> tuple[Array, Array]:
        if self.route is None:
            raise StatisticError("The statistic, as it is now, has no loss. `elicit` says why.")
        if self.extends and isinstance(self.route, ExtendingRoute):
            return self.route.at_value(report, outcome)
        return self.route.at_index(report, self._index(outcome))

    def _identify_case(self, report: Vector, outcome: Scalar) -> tuple[Array, Array]:
        if self.right_inverse is None:
            p, reachable = self.sets.most_even(report)
        else:
            p = jnp.asarray(self.right_inverse(report.reshape(self.statistic.shape)), report.dtype)
            reachable = (p >= 0).all()
        if self.extends:
            column = self.statistic.influence_at(p, outcome)[0]
        else:
            column = look_up(self.statistic.linearised(p)[1].T, self._index(outcome), report)
        return column.reshape(self.statistic.shape), reachable

    def _identify_grid(self, reports: Float[Array, " t"], outcomes: Float[Array, " n"]) -> Array:
        """For a single number: `[t, n]`, with one search for each report and not for each pair."""

        def call(own: Derived) -> Array:
            return _identify_grid(*split(own), reports, outcomes)

        return with_current_code(call, self, (_identify_grid, reports.dtype, outcomes.dtype))

    def _each_case(self, formula: Callable[..., Any], report: Array, outcome: Array) -> Any:
        vector = report if self.report_shape else report[..., None]
        return over_batch(formula, vector, outcome, event_ndims=(1, 0))

    def _or_nan(self, formula: Callable[..., Any], report: Array, outcome: Array) -> Array:
        def checked(report: Vector, outcome: Scalar) -> Array:
            result, reachable = formula(report, outcome)
            bad = ~reachable | ~jnp.isfinite(report).all()
            spoil = nan_gradient_where(bad, report.sum() + outcome)
            return result * jnp.where(bad, jnp.nan, 1).astype(result.dtype) + spoil

        return self._each_case(checked, report, outcome)

    def _loss(self, report: Array, outcome: Array) -> Array:
        return self._or_nan(self._loss_of_case, report, outcome)

    def _identify(self, report: Array, outcome: Array) -> Array:
        return self._or_nan(self._identify_case, report, outcome)

    def _requirements(self, report: Array, outcome: Array) -> list[Requirement]:
        return self._needs(self._loss_of_case, report, outcome)

    def _identify_requirements(self, report: Array, outcome: Array) -> list[Requirement]:
        return self._needs(self._identify_case, report, outcome)

    def _needs(
        self, formula: Callable[..., Any], report: Array, outcome: Array
    ) -> list[Requirement]:
        event = range(-len(self.report_shape), 0)
        reachable = self._each_case(formula, report, outcome)[1] & jnp.isfinite(report).all(event)
        need = "be the statistic of some distribution on the support (widen it, or use `head`)"
        unreachable = ~reachable & ~jnp.isnan(report).any(event)
        needs = [Requirement("report", need, unreachable, report, gives_nan=True)]
        if self.statistic.support is None:
            return [ClassForecast.label_requirement(outcome, self.statistic.n), *needs]
        if self.extends:
            return needs
        need = "be a point of the support, since this statistic's formulas hold only there"
        # The support or the outcome may have been rounded to float32.
        return [Requirement("outcome", need, self._gaps(outcome).min(-1) > 2e-7, outcome), *needs]

    def _stand_ins(self, like: Array) -> tuple[Data, Data]:
        support = self.statistic.support
        return self.sets.start_reports[0].reshape(like.shape), 0 if support is None else support[0]


@functools.partial(jax.jit, static_argnums=0)
def _identify_grid(
    skeleton: Skeleton, arrays: list[Data], reports: Array, outcomes: Array
) -> Array:
    def at(report: Scalar, outcome: Scalar) -> Array:
        column, reachable = skeleton.filled(arrays)._identify_case(report[None], outcome)
        return jnp.where(reachable, column, jnp.nan)

    with jax.default_matmul_precision("highest"):
        return jax.vmap(jax.vmap(at, (None, 0)), (0, None))(reports, outcomes)


@with_stand_ins.register
def _with_current_tables(derived: Derived, sources: list[Source]) -> Derived:
    current = derived.origin.refreshed(derived) if derived.origin else derived
    return in_children(dataclasses.replace(current, origin=None), sources)


_SCORE = formula_of("score", "_loss", "_requirements", spoils_gradients=True)
_IDENTIFY = formula_of("identify", "_identify", "_identify_requirements", spoils_gradients=True)
_HEAD = Formula("head", lambda z, derived: derived._head(z))
