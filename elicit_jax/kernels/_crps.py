"""The CRPS of equally weighted members: the choice of form, and the derivative rule."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..numerics import jvp_of_moving
from . import _lane_rows, _numpy_sort, _plain, _unrolled
from ._plain import PerRow, Rows
from ._row_kernel import Form, RowKernel, Target, suits_triton_sort

_LONGEST_NETWORK = 32  # a longer one outgrows a GPU's registers, and XLA's limit on one fusion
_LONGEST_NETWORK_BESIDE_TRITON = {False: 32, True: 16}  # by whether the slope is wanted


def _network(target: Target) -> Form | None:
    return (
        _unrolled.crps if target.platform == "cuda" and target.width <= _LONGEST_NETWORK else None
    )


def _sorts_in_numpy(target: Target) -> bool:
    return target.platform == "cpu" and target.local


def _value_form(target: Target) -> Form | None:
    return _network(target) or (_numpy_sort.crps if _sorts_in_numpy(target) else None)


def _in_triton(target: Target, with_slope: bool = False, omit_nan: bool = False) -> Form | None:
    if not suits_triton_sort(target, _LONGEST_NETWORK_BESIDE_TRITON[with_slope]):
        return None
    from ._triton_rows import crps

    return functools.partial(crps, with_slope=with_slope, omit_nan=omit_nan)


def _omitting(form: Callable[..., Any]) -> Callable[..., Any]:
    def on_outcome(members: Rows, outcome: PerRow, *rest: PerRow) -> Any:
        return form(_plain.on_outcome_if_missing(members, outcome[..., None]), outcome, *rest)

    return on_outcome


def _omitting_form(target: Target) -> Form:
    return _omitting(_value_form(target) or _plain.crps)


def _slope_form(target: Target) -> Form | None:
    network = _network(target)
    if network is None:
        return _numpy_sort.crps_and_slope if _sorts_in_numpy(target) else None
    return lambda *arrays: [*network(*arrays), _unrolled.crps_slope(*arrays)]


_value_kernel = RowKernel(
    "ensemble_crps",
    event_ndims=(1, 0, 0, 0),
    outputs_like=(1,),
    plain=_plain.crps,
    tuned=_value_form,
    in_lanes=_lane_rows.crps,
    triton=_in_triton,
)
_omitting_kernel = RowKernel(
    "ensemble_crps_omitting",
    event_ndims=(1, 0, 0, 0),
    outputs_like=(1,),
    plain=_omitting(_plain.crps),
    tuned=_omitting_form,
    in_lanes=_omitting(_lane_rows.crps),
    triton=functools.partial(_in_triton, omit_nan=True),
)
_slope_kernel = RowKernel(
    "ensemble_crps_and_slope",
    event_ndims=(1, 0, 0, 0),
    outputs_like=(1, 0),
    plain=_plain.crps_and_slope,
    tuned=_slope_form,
    in_lanes=_lane_rows.crps_and_slope,
    triton=functools.partial(_in_triton, with_slope=True),
)


@jax.custom_jvp
def _value(members: Rows, outcome: PerRow, base: PerRow, step: PerRow) -> PerRow:
    return _value_kernel(members, outcome, base, step)[0]


@jax.custom_jvp
def _value_and_slope(
    members: Rows, outcome: PerRow, base: PerRow, step: PerRow
) -> tuple[PerRow, Rows]:
    value, slope = _slope_kernel(members, outcome, base, step)
    return value, slope


@_value_and_slope.defjvp
def _value_and_slope_jvp(
    primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[tuple[PerRow, Rows], tuple[PerRow, Rows]]:
    members, outcome, base, step = primals
    value, slope = _value_and_slope(*primals)
    # The ranks cancel in the sum of the slopes, which leaves the signs.
    sides = jnp.sign(members - outcome[..., None]).sum(-1)
    outcome_slope = -sides * (base + step * (members.shape[-1] - 1) / 2)
    change = jnp.sum(slope * tangents[0], axis=-1) + outcome_slope * tangents[1]
    return (value, slope), (change, jnp.zeros_like(slope))


@_value.defjvp
def _value_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[PerRow, PerRow]:
    (value, _), (change, _) = _value_and_slope_jvp(primals, tangents)
    return value, change


@jax.custom_jvp
def _value_omitting(members: Rows, outcome: PerRow, base: PerRow, step: PerRow) -> PerRow:
    return _omitting_kernel(members, outcome, base, step)[0]


_value_omitting.defjvp(functools.partial(jvp_of_moving, _omitting(_value)), symbolic_zeros=True)


def _base_and_step(count: Any, fairness: float) -> tuple[Any, Any]:
    base = (1 - fairness) / count**2
    return base, 2 * base + (2 * fairness / (count * (count - 1)) if fairness else 0)


def ensemble_crps(members: Rows, outcome: PerRow, fairness: float, omit_nan: bool) -> PerRow:
    """`fairness` times the fair CRPS plus `1 - fairness` times that of the empirical law."""
    count = jnp.asarray(members.shape[-1], members.dtype)
    if not omit_nan:
        return _value(members, outcome, *_base_and_step(count, fairness))
    count = jnp.sum(~jnp.isnan(members), -1, members.dtype)
    count = jnp.where(count > (1 if fairness else 0), count, jnp.nan)
    value = _value_omitting(members, outcome, *_base_and_step(count, fairness))
    # An infinite outcome is at distance NaN from the members that were moved onto it.
    return jnp.where(jnp.isinf(outcome) & (count > 0), jnp.inf, value)
