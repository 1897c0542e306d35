"""The base class, which puts a property's formulas under the rules for every score."""

import abc
import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..execution import Formula, score_cases
from ..forecasts import (
    Data,
    Forecast,
    Requirement,
    as_data,
    axes_of,
    check_cases,
    check_level_order,
    common_axes,
    shape_of,
    snapped_to,
)

EventShape = tuple[int | None, ...]
"""`None` is a length that is free, but the same for report and outcome."""


class Property(eqx.Module):
    """A statistic of a distribution, with the functions that judge reports of it.

    A report is a bare array of shape `[*batch, *report_shape]`.

    **Reference:** Frongillo and Kash (2015).
    """

    @property
    @abc.abstractmethod
    def report_shape(self) -> EventShape:
        """The shape of one report."""

    @property
    def outcome_shape(self) -> EventShape:
        """The shape of one outcome."""
        return ()

    @abc.abstractmethod
    def __call__(self, p: Float[Array, " n"], x: Float[Array, "n ..."]) -> Array:
        """The statistic of the distribution with probabilities `p` on the points `x`."""

    def score(self, report: Data, outcome: Data, *, where: Data | None = None) -> Data:
        """A loss `[*batch]` whose expectation is least at the true value of the statistic."""
        return applied(self, _SCORE, report, outcome, where)

    def identify(self, report: Data, outcome: Data, *, where: Data | None = None) -> Data:
        """`V`, shaped like the report, whose expectation is 0 just at the true value.

        It is positive where the report is too low: for the mean it is `outcome - report`.
        """
        return applied(self, _IDENTIFY, report, outcome, where)

    # The formulas, on batches of floating JAX arrays of one dtype.

    @abc.abstractmethod
    def _loss(self, report: Array, outcome: Array) -> Array: ...

    @abc.abstractmethod
    def _identify(self, report: Array, outcome: Array) -> Array: ...

    def _requirements(self, report: Array, outcome: Array) -> list[Requirement]:
        """What valid input to the score satisfies."""
        return []

    def _stand_ins(self, like: Array) -> tuple[Data, Data]:
        """For masked cases: a valid report that broadcasts to `like`, and an outcome."""
        return 1.0, 1.0


def applied(
    own: Property, formula: Formula, report: Data, outcome: Data, where: Data | None
) -> Data:
    """Not a method, because equinox is slow to bind one."""
    if isinstance(report, Forecast) or isinstance(outcome, Forecast):
        raise TypeError(
            f"A property's report is a bare array. Call `{formula.name}(report, outcome)`."
        )
    report_shape, outcome_shape = own.report_shape, own.outcome_shape
    check_cases(report, outcome, (len(report_shape), len(outcome_shape)), where=where)
    if paired := axes_of(getattr(own, "entropy", None), "entropy"):
        vectors = [axes_of(outcome, "outcome")] if None in outcome_shape else []
        common_axes([paired, axes_of(report, "report"), *vectors])
    if isinstance(levels := getattr(own, "levels", None), tuple):
        check_level_order(report, levels, "report")
    report, outcome = as_data(report, "report"), as_data(outcome, "outcome")
    free = _checked_event_shape("report", report, report_shape, None)
    _checked_event_shape("outcome", outcome, outcome_shape, free)
    wrapped = Report(report, len(report_shape), len(outcome_shape), formula is _IDENTIFY)
    return score_cases(formula, wrapped, outcome, where, own)


def _checked_event_shape(name: str, data: Data, event: EventShape, free: int | None) -> int | None:
    """The free length, once the last axes of the data are seen to be right."""
    shape = shape_of(data)
    own = shape[max(len(shape) - len(event), 0) :]
    if None in event and free is None and own:
        free = own[-1]
    wanted = tuple(free if size is None else size for size in event)
    if own != wanted:
        axes = ", ".join(str(size or "k") for size in wanted)
        raise ValueError(f"`{name}` must have shape (..., {axes}), got {shape}.")
    return free


class Report(Forecast):
    """A batch of reports, in the form that the rules for every score take."""

    values: Data
    event_ndim: int = eqx.field(static=True)
    outcome_event_ndim: int = eqx.field(static=True)
    keeps_ties: bool = eqx.field(static=True, default=False)
    """Whether the formula may jump where an outcome equals the report, as a quantile's `V` does."""

    @property
    def batch_shape(self) -> tuple[int, ...]:
        shape = shape_of(self.values)
        return shape[: len(shape) - self.event_ndim]

    @property
    def outcome_ndim(self) -> int:
        return self.outcome_event_ndim

    def snapped(self, outcome: Array) -> Array:
        if not self.keeps_ties or self.outcome_ndim or self.event_ndim > 1:
            return outcome
        return snapped_to(outcome, self.values if self.event_ndim else self.values[..., None])


def formula_of(name: str, method: str, requirements: str | None, **settings: Any) -> Formula:
    """The formula that calls the named methods of the property that is its one option."""

    def call(method: str) -> Callable[..., Any]:
        return lambda report, outcome, own: getattr(own, method)(report.values, outcome)

    def stand_ins(report: Report, _outcome: Array, own: Property) -> tuple[Report, Data]:
        event = report.values.shape[len(report.batch_shape) :]
        valid, outcome = own._stand_ins(jnp.zeros(event, report.values.dtype))
        return jax.tree.map(lambda _: valid, report), outcome

    checks = call(requirements) if requirements else None
    return Formula(name, call(method), (Report,), checks, stand_ins=stand_ins, **settings)


_SCORE = formula_of("property.score", "_loss", "_requirements")
_IDENTIFY = formula_of("property.identify", "_identify", None)


def takes_array_likes(statistic: Callable[..., Array]) -> Callable[..., Array]:
    """For a property's `__call__`: labels must agree, and masked entries are NaN."""

    @functools.wraps(statistic)
    def call(self: Property, p: Any, x: Any = None) -> Array:
        common_axes([axes_of(p, "p")[:1], axes_of(x, "x")[:1]])
        return statistic(self, as_data(p, "p"), x if x is None else as_data(x, "x"))

    return call


def expectation(p: Float[Array, " n"], values: Float[Array, "n ..."]) -> Array:
    p, values = jnp.asarray(p), jnp.asarray(values)
    return jnp.sum(p[(..., *[None] * (values.ndim - 1))] * values, axis=0)
