"""The weighted forms of every score `E ρ(X, y) - E ρ(X, X') / 2` of an ensemble.

Each is made of plain scores of changed ensembles, and so runs on the same kernels.

**Reference:** Allen, Ginsbourger and Ziegel (2023).
"""

import abc
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..execution import Formula, check_pairing, score_cases
from ..forecasts import (
    Data,
    Forecast,
    Requirement,
    Samples,
    as_data,
    check_labels,
    for_jax,
    omits_nan,
    shape_of,
)
from ..numerics import over_batch, times
from ._estimators import fair_requirements, fairness_of, spread_factor

PointFunction = Callable[[Array], Any]
"""A function of one point: a number for an `Ensemble`, and a vector for a `VectorEnsemble`."""


class PairScore(eqx.Module):
    """The score of an ensemble under some distance ρ, or a weighted form of one."""

    @abc.abstractmethod
    def __call__(self, forecast: Any, outcome: Array, fairness: float, omit_nan: bool) -> Array: ...

    def at_origin(self, forecast: Samples) -> Array:
        """The ecdf score at the point that `rescale` centres on by default."""
        shape = forecast.members.shape[forecast.members.ndim - forecast.outcome_ndim :]
        return self(forecast, jnp.zeros(shape, forecast.members.dtype), 0.0, False)

    def requirements(self, forecast: Samples, outcome: Array) -> list[Requirement]:
        return []


def pair_formula(name: str, *accepts: type[Forecast]) -> Formula:
    return Formula(name, _compute, accepts, _requirements)


def _compute(forecast: Samples, outcome: Array, score: PairScore, *options: Any) -> Array:
    return score(forecast, outcome, *options)


def _requirements(
    forecast: Samples, outcome: Array, score: PairScore, fairness: float, _omit_nan: bool
) -> list[Requirement]:
    return fair_requirements(forecast, fairness) + score.requirements(forecast, outcome)


def score_weighted(
    formula: Formula,
    score: PairScore,
    forecast: Any,
    outcome: Data,
    where: Data | None,
    estimator: str | float,
    nan_policy: str,
    centre: Data | None,
    **functions: PointFunction | None,
) -> Data:
    """Read the options that these scores share. `functions` holds the three weightings."""
    given = {name: function for name, function in functions.items() if function is not None}
    if len(given) > 1:
        raise TypeError(f"Give one weighting only, got `{'` and `'.join(given)}`.")
    if centre is not None and "rescale" not in given:
        raise TypeError("`centre` applies only together with `rescale`.")
    check_pairing(formula, forecast, outcome)
    if centre is not None:
        check_labels(forecast=forecast, outcome=outcome, centre=centre)
    for name, function in given.items():
        if not callable(function):
            raise TypeError(f"`{name}` must be a function of one point, got {function!r}.")
        data = forecast.members, as_data(outcome, "outcome")
        single = tuple(getattr(own, "dtype", None) == np.float32 for own in data)
        if name == "rescale":
            centre = None if centre is None else as_option(centre, "centre")
            score = _Rescaled(score, function, single, centre)
        elif name == "chain":
            score = _Chained(score, function)
        else:
            score = _OutcomeWeighted(score, function, single)
    options = score, fairness_of(estimator, forecast, formula.name), omits_nan(nan_policy)
    return score_cases(formula, forecast, outcome, where, *options)


def as_option(value: Data, name: str) -> Data:
    """An array, because each new Python number would compile anew."""
    value = as_data(value, name)
    return value if isinstance(value, jax.Array) else for_jax(np.asarray(value, np.float64))


def checked_option(value: Data, name: str, need: str, is_valid: Callable[[Data], Data]) -> Data:
    """An array option. Bad host data raises, and bad JAX data becomes NaN."""
    value = as_option(value, name)
    if isinstance(value, jax.Array):
        return value * jnp.where(is_valid(value).all(), 1, jnp.nan)
    if not (valid := is_valid(value)).all():
        index = tuple(map(int, np.argwhere(~valid)[0]))
        place = f" at index {index}" if index else ""
        raise ValueError(f"`{name}` must be {need}, got {value[index]}{place}.")
    return value


def _at_points(function: PointFunction, name: str, forecast: Samples, points: Array) -> Array:
    """The function at each member or outcome, and NaN at missing ones, which it never sees."""
    missing = forecast.is_missing(points)
    present = jnp.where(forecast.per_point(missing), 1, points)
    values = over_batch(function, present, event_ndims=(forecast.outcome_ndim,))
    values = jnp.asarray(values, points.dtype)
    ndim = forecast.outcome_ndim if name == "chain" else 0
    if values.ndim != missing.ndim + ndim:
        raise ValueError(
            f"`{name}` must map one point to {'a vector' if ndim else 'a number'}, "
            f"got shape {values.shape[missing.ndim :]}."
        )
    return jnp.where(jnp.expand_dims(missing, range(-ndim, 0)), jnp.nan, values)


class _Chained(PairScore):
    """Threshold-weighted: the score of `chain(X)` at `chain(y)`."""

    score: PairScore
    chain: PointFunction

    def __call__(self, forecast: Any, outcome: Array, fairness: float, omit_nan: bool) -> Array:
        members, outcome = (
            _at_points(self.chain, "chain", forecast, a) for a in (forecast.members, outcome)
        )
        # A NaN of the function's own making is not a missing member.
        made = forecast.is_missing(members) & ~forecast.is_missing(forecast.members)
        score = self.score(type(forecast)(members, forecast.weights), outcome, fairness, omit_nan)
        return jnp.where(made.any(-1), jnp.nan, score) if omit_nan else score


class _Reweighted(PairScore):
    """A form that multiplies each member's weight by a function of the member."""

    score: PairScore
    weight: PointFunction
    in_float32: tuple[bool, ...] = eqx.field(static=True)
    """Whether the members, and the outcome, were. The function sees them as they were given, so
    that `x > 0.1` is false for the float32 nearest to 0.1."""
    option: ClassVar[str]

    def requirements(self, forecast: Samples, outcome: Array) -> list[Requirement]:
        need = f"have a finite `{self.option}` that is not negative"
        of_members, of_outcome = self._at(forecast), self._at(forecast, outcome)
        return [
            Requirement(name, need, (values < 0) | (values == jnp.inf), values, name == "members")
            for name, values in [("members", of_members), ("outcome", of_outcome)]
        ]

    def _at(self, forecast: Samples, outcome: Array | None = None) -> Array:
        """The function at the outcome, or without one at the members."""
        points = forecast.members if outcome is None else outcome
        given = points.astype(jnp.float32) if self.in_float32[outcome is not None] else points
        return _at_points(self.weight, self.option, forecast, given).astype(points.dtype)

    def _law(self, forecast: Samples, omit_nan: bool) -> tuple[Array, Array, Array]:
        """The members, their own weights, and the function at each."""
        values = self._at(forecast)
        if omit_nan:
            values = jnp.where(forecast.is_missing(forecast.members), 0, values)
        return *forecast.empirical_law(omit_nan), values


class _OutcomeWeighted(_Reweighted):
    """`v(y) S(P_v, y)`, where `P_v` has weights in proportion to `w v(x)`."""

    option = "outcome_weight"

    def __call__(self, forecast: Any, outcome: Array, fairness: float, omit_nan: bool) -> Array:
        members, weights, values = self._law(forecast, omit_nan)
        too_few = jnp.sum(weights * values != 0, axis=-1) < (2 if fairness else 1)
        tilted = type(forecast)(
            members, weights * jnp.where(too_few[..., None], 1 + 0 * values, values)
        )
        own = self._at(forecast, outcome)
        score = times(own, self.score(tilted, outcome, fairness, False))
        return jnp.where(too_few & (own != 0), jnp.nan, score)


class _Rescaled(_Reweighted):
    """Vertically rescaled. With `v̄ = E v(X)` and the centre `c`, the three terms of the paper are

    `v̄ v(y) S(P_v, y) + (v̄ - v(y)) (v̄ S(P_v, c) - v(y) ρ(y, c))`.
    """

    centre: Data | None
    option = "rescale"

    def __call__(self, forecast: Any, outcome: Array, fairness: float, omit_nan: bool) -> Array:
        kind, axis = type(forecast), -1 - forecast.outcome_ndim

        def from_centre(points: Array) -> Array:
            return self._at_centre(kind(jnp.expand_dims(points, axis)))

        members, weights, values = self._law(forecast, omit_nan)
        mass, own = jnp.sum(weights * values, axis=-1), self._at(forecast, outcome)
        is_empty = (mass == 0)[..., None]  # then any law does, since it is multiplied by 0
        tilted = kind(members, weights * jnp.where(is_empty, 1, values))
        at_centre = self._at_centre(tilted)
        score = mass * own * self.score(tilted, outcome, 0.0, False)
        score += (mass - own) * (mass * at_centre - own * from_centre(outcome))
        if not fairness:
            return score
        # Half the mean rescaled distance between two members.
        spread = jnp.sum(weights * values**2 * from_centre(members), -1) - mass**2 * at_centre
        return score - (spread_factor(weights, fairness) - 1) * spread

    def _at_centre(self, forecast: Samples) -> Array:
        if self.centre is None:
            return self.score.at_origin(forecast)
        members = forecast.members
        shape = members.shape[members.ndim - forecast.outcome_ndim :]
        if shape_of(self.centre) not in (shape, ()):
            raise ValueError(f"`centre` must have shape {shape}, got {shape_of(self.centre)}.")
        centre = jnp.broadcast_to(jnp.asarray(self.centre, members.dtype), shape)
        return self.score(forecast, centre, 0.0, False)
