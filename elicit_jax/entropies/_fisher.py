"""The Fisher entropy, whose score needs no normalising constant."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..execution import Formula, score_cases
from ..families import (
    Family,
    MultivariateNormal,
    density_requirements,
    finished,
    joint_nodes,
    per_case,
    quadrature_requirements,
)
from ..forecasts import (
    Data,
    Forecast,
    LogDensity,
    Requirement,
    Shape,
    as_data,
    check_rows,
    shape_of,
)
from ..numerics import Batch, call_isolated, over_batch
from ._density import between_laws
from ._pair import Pair


class Fisher(eqx.Module):
    """`Φ(p) = ∫ ‖∇p‖² / p`. Its loss is the Hyvärinen score `2 Δ ln p + ‖∇ ln p‖²`.

    It is proper among smooth densities that fade at the ends of their support, and refuses others.

    **Reference:** Ovcharov (2018), "Proper scoring rules and Bregman divergence", Example 3.6.
    """

    def score(self, forecast: Any, outcome: Data, *, where: Data | None = None) -> Data:
        """Of a family, a `MultivariateNormal`, a `LogDensity`, or a function as for that."""
        if callable(forecast):
            forecast = LogDensity(forecast)
        if isinstance(forecast, LogDensity):
            return _score_unnormalised(forecast, outcome, where)
        return score_cases(_SCORE, forecast, outcome, where)

    def divergence(self, p: Family, q: Family) -> Data:
        """`E_q ((ln p)' - (ln q)')²`: the expected cost of forecasting `p` when `q` is true."""
        return between_laws(_DIVERGENCE, p, q)


def _smooth(forecast: Forecast, outcome: Array) -> list[Requirement]:
    if not isinstance(forecast, Family):
        return []
    if (needs := forecast._smoothness_requirements()) is None:
        raise TypeError(
            f"`hyvarinen_score` does not apply to this `{type(forecast).__name__}`, whose density "
            "has a kink, a jump or an atom. Call `log_score(forecast, outcome)`."
        )
    return density_requirements(forecast, outcome) + needs


def _slope(family: Family, x: Array) -> tuple[Array, Array]:
    return jax.jvp(family._log_density, (x,), (jnp.ones_like(x),))


@per_case
def _of_family(family: Family, outcome: Batch) -> Batch:
    (log_density, slope), (_, curvature) = jax.jvp(
        lambda y: _slope(family, y), (outcome,), (jnp.ones_like(outcome),)
    )
    least, greatest = family._support()
    # In this form, a law on the whole line need not compute its density.
    is_beyond = jnp.isfinite(least) & (outcome <= least)
    is_beyond |= jnp.isfinite(greatest) & (outcome >= greatest)
    is_outside = (is_beyond & (log_density == -jnp.inf)) | jnp.isinf(outcome)
    return jnp.where(is_outside, jnp.inf, 2 * curvature + slope**2)


def _loss(forecast: Family | MultivariateNormal, outcome: Array) -> Batch:
    if isinstance(forecast, Family):
        return _of_family(forecast, outcome)
    squared_slope, curvature = forecast._slope_and_curvature(outcome)
    return 2 * curvature + squared_slope


def _divergence(pair: Pair, _dummy: Array) -> Batch:
    x, weights, log_p, log_q = (jnp.moveaxis(own, -1, 0) for own in joint_nodes(pair))
    mass = weights * jnp.exp(log_q)
    x = jnp.where(mass > 0, x, pair.q.likely_outcome())
    gap = _slope(pair.p, x)[1] - _slope(pair.q, x)[1]
    is_unforeseen = ((log_p == -jnp.inf) & (mass > jnp.finfo(x.dtype).eps)).any(0)
    terms = jnp.moveaxis(mass * gap * gap, 0, -1)
    return jnp.where(is_unforeseen, jnp.inf, terms.sum(-1) * finished([pair.q], terms))


class _Cases(Forecast):
    """The part of a `LogDensity` that has batch axes."""

    inputs: Data | None
    ndim: int = eqx.field(static=True)

    @property
    def batch_shape(self) -> Shape:
        return shape_of(self.inputs)[:-1]

    @property
    def outcome_ndim(self) -> int:
        return self.ndim

    def likely_outcome(self) -> Data:
        return 0.5  # inside the usual bounded supports too


def _score_unnormalised(forecast: LogDensity, outcome: Data, where: Data | None) -> Data:
    if isinstance(outcome, Forecast):
        raise TypeError("`hyvarinen_score` needs the observed outcome second, not a forecast.")
    check_rows(outcome, None, inputs=forecast.inputs, where=where)
    outcome = as_data(outcome, "outcome")
    inputs = None if forecast.inputs is None else as_data(forecast.inputs, "inputs")
    if inputs is not None and not shape_of(inputs):
        raise ValueError("`inputs` must have shape [..., k], got a single number.")
    events = [shape_of(own)[-1:] for own in (outcome, inputs) if own is not None]
    ndim = _outcome_ndim(forecast.fn, *events)
    return score_cases(_UNNORMALISED, _Cases(inputs, ndim), outcome, where, forecast.fn)


def _outcome_ndim(fn: Callable[..., Array], *events: Shape) -> int:
    like = (jax.ShapeDtypeStruct(event, jnp.float32) for event in events)
    shape = jax.eval_shape(lambda *own: call_isolated(fn, *own), *like).shape
    if shape not in ((), events[0]):
        raise ValueError(f"`fn` must map an outcome {events[0]} to a number, got shape {shape}.")
    return len(events[0]) - len(shape)


def _unnormalised_loss(cases: _Cases, outcome: Array, fn: Callable[..., Array]) -> Batch:
    def of_one(y: Array, *inputs: Array) -> Array:
        def log_density(flat: Array) -> Array:
            return fn(flat.reshape(y.shape), *inputs)

        slope, change = jax.linearize(jax.grad(log_density), y.ravel())

        # One coordinate at a time, so that no Hessian is stored.
        @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
        def add(total: Array, i: Array) -> tuple[Array, None]:
            unit = jnp.zeros_like(slope) + (jnp.arange(y.size) == i)
            return total + jnp.sum(unit * change(unit)), None

        squares = jnp.sum(slope * slope)
        return squares + 2 * jax.lax.scan(add, jnp.zeros_like(squares), jnp.arange(y.size))[0]

    if cases.inputs is None:
        return over_batch(of_one, outcome, event_ndims=(cases.ndim,))
    return over_batch(of_one, outcome, cases.inputs, event_ndims=(cases.ndim, 1))


_SCORE = Formula("hyvarinen_score", _loss, (Family, MultivariateNormal), _smooth)
_UNNORMALISED = Formula("hyvarinen_score", _unnormalised_loss, (_Cases,))
_DIVERGENCE = Formula(
    "divergence",
    _divergence,
    (Pair,),
    lambda pair, y: (
        _smooth(pair.p, y) + _smooth(pair.q, y) + quadrature_requirements(pair.q, pair, y)
    ),
)
