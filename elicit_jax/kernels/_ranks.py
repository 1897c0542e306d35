"""Weighted mid-ranks within rows, differentiable in the weights."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad
from jaxtyping import Array

from . import _lane_rows, _numpy_sort, _plain, _unrolled
from ._plain import Rows
from ._row_kernel import Form, RowKernel, Target, suits_triton_sort

_LONGEST_COUNTED_ROW = 32


def _form(target: Target) -> Form | None:
    if target.width <= _LONGEST_COUNTED_ROW:
        return _unrolled.tail_masses
    return _numpy_sort.tail_masses if target.platform == "cpu" and target.local else None


def _in_triton(target: Target) -> Form | None:
    if target.dtype != jnp.float32 or not suits_triton_sort(target, 16):
        return None
    from ._triton_rows import tail_masses

    return tail_masses


_kernel = RowKernel(
    "tail_masses",
    event_ndims=(1, 1),
    outputs_like=(1, 1),
    plain=_plain.tail_masses,
    tuned=_form,
    in_lanes=_lane_rows.tail_masses,
    triton=_in_triton,
)


def tail_masses(members: Rows, weights: Rows) -> Sequence[Rows]:
    """The weight below and above each member. Ties, its own weight included, count half to each."""
    return _kernel(jax.lax.stop_gradient(members), weights)


# The masses are linear in the weights, and "below" is the transpose of "above".
def _jvp(primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
    weight_change = ad.instantiate_zeros(tangents[1])
    return _kernel.primitive.bind(*primals), _kernel.primitive.bind(primals[0], weight_change)


def _transpose(cotangents: Sequence[Any], members: Rows, _weights: Any) -> list[Array | None]:
    of_below, of_above = map(ad.instantiate_zeros, cotangents)
    return [None, jnp.add(_kernel(members, of_below)[1], _kernel(members, of_above)[0])]


ad.primitive_jvps[_kernel.primitive] = _jvp
ad.primitive_transposes[_kernel.primitive] = _transpose
