"""Keeping the cases that `where` leaves out from spoiling the derivatives of the others."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from ..forecasts import Data, Forecast
from ._formula import Arguments, Formula

Mask = Bool[Array, "*batch"]


def with_event_axes(array: Any, count: int) -> Array:
    return jnp.asarray(array)[(..., *[None] * count)]


def shield_masked(
    formula: Formula, options: tuple[Any, ...], arguments: Arguments, where: Mask
) -> Arguments:
    """Keep masked data out of derivatives, where a zero cotangent times NaN would be NaN."""
    forecast, outcome = arguments
    if formula.stand_ins:
        return _replace_masked(forecast, outcome, where, formula.stand_ins(*arguments, *options))
    # The values are masked afterwards anyway, so the copy can wait until something is
    # differentiated. That cannot be seen here when it is a parameter inside an entropy.
    if any(isinstance(option, eqx.Module) for option in options):
        return _replace_masked(forecast, outcome, where)
    return _replace_masked_when_differentiated(forecast, outcome, where)


def _replace_masked(
    forecast: Forecast, outcome: Array, where: Mask, stand_ins: tuple[Forecast, Data] | None = None
) -> tuple[Forecast, Array]:
    batch = forecast.batch_shape
    # A forecast that several cases share stays unless all of them are masked.
    padded = (1,) * (where.ndim - len(batch)) + batch
    shared = [axis for axis in range(-where.ndim, 0) if padded[axis] == 1]
    used = where.any(shared, keepdims=True)[(0,) * (len(padded) - len(batch))]

    def keep(mask: Mask, event_ndim: int, data: Array, stand_in: Data) -> Array:
        stand_in = jax.lax.stop_gradient(jnp.asarray(stand_in, data.dtype))
        return jnp.where(with_event_axes(mask, event_ndim), data, stand_in)

    forecast = jax.tree.map(
        lambda leaf, stand_in: keep(used, leaf.ndim - len(batch), leaf, stand_in),
        forecast,
        stand_ins[0] if stand_ins else forecast.placeholder(),
    )
    likely = stand_ins[1] if stand_ins else forecast.likely_outcome()
    return forecast, keep(where, forecast.outcome_ndim, outcome, likely)


@jax.custom_jvp
def _replace_masked_when_differentiated(
    forecast: Forecast, outcome: Array, where: Mask
) -> tuple[Forecast, Array]:
    return forecast, _replace_masked(forecast, outcome, where)[1]


@_replace_masked_when_differentiated.defjvp
def _replace_masked_jvp(primals: Any, tangents: Any) -> Any:
    return jax.jvp(lambda f, y: _replace_masked(f, y, primals[2]), primals[:2], tangents[:2])
