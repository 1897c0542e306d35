"""Formulas that treat each case alone, and whose work depends on the data.

A loop that ends when every case has converged, or a branch taken only if some case needs it,
cannot be differentiated in reverse, runs both ways under `vmap`, and makes devices wait for each
other. `casewise` hides such a formula in one primitive, which runs on each device's own cases and
finds each case's partial derivatives in forward mode. There a `where` selects derivatives as it
does values, so NaN in the branch not taken does no harm.
"""

import contextvars
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax._src import dispatch
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from ..numerics import Shape, aligned
from . import _sharding, lanes
from ._blocks import block_by_block

Size = Literal["short", "long", "huge"]
"""A short formula is one fused loop. A huge one bounds its own memory, and is compiled once for all
its partial derivatives rather than in a leaner form for each."""

_BLOCK = 1 << 15

_is_inside = contextvars.ContextVar("is_inside", default=False)


@dataclasses.dataclass(frozen=True)
class _Body:
    """A function from arrays `[*batch, *event]` to a list of such, for any batch."""

    function: Callable[..., list[Array]]
    events_in: tuple[Shape, ...]
    events_out: tuple[Shape, ...]
    size: Size

    def __call__(self, zeros: Array, *arrays: Array, on_cpu: bool = False) -> Sequence[Array]:
        n, function = zeros.size, functools.partial(inside_casewise, self.function)
        fits = self.size != "long" or not isinstance(n, int) or n <= _BLOCK
        if fits or not on_cpu:
            return function(*arrays)
        # XLA stores many temporaries of a long formula. Those of a block stay in cache, and its
        # length divides among the threads.
        size = -(-n // -(-n // _BLOCK))
        flat = [a.reshape(n, *a.shape[zeros.ndim :]) for a in arrays]
        outputs = block_by_block(function, min(n, size + -size % 64), flat)
        return [out.reshape(zeros.shape + out.shape[1:]) for out in outputs]


def casewise(
    function: Callable[..., Any], arrays: Sequence[Array], events: Sequence[Shape], size: Size
) -> Any:
    """`function(*arrays)`, for arrays `[*batch, *event]` of one dtype whose batch axes broadcast.

    It returns any pytree of arrays with the batch axes first, and closes over none.
    """
    if _is_inside.get():
        return function(*arrays)
    zeros, *arrays = aligned(arrays, list(map(len, events)))
    traced = jax.jit(function)  # so that shapes, value and derivatives share one trace
    shapes = inside_casewise(
        traced.eval_shape, *(jax.ShapeDtypeStruct(a.shape, a.dtype) for a in arrays)
    )
    outputs, structure = jax.tree.flatten(shapes)
    events_out = tuple(output.shape[zeros.ndim :] for output in outputs)
    body = _Body(lambda *a: jax.tree.leaves(traced(*a)), tuple(events), events_out, size)
    return structure.unflatten(_primitive.bind(zeros, *arrays, body=body))


def inside_casewise(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, in which `casewise` is a plain call."""
    token = _is_inside.set(True)
    try:
        return function(*arguments)
    finally:
        _is_inside.reset(token)


_primitive = Primitive("casewise")
_primitive.multiple_results = True
_primitive.def_impl(lambda *arrays, body: body(*arrays))


@_primitive.def_abstract_eval
def _output_types(zeros: Any, *_: Any, body: _Body) -> list[Any]:
    return [zeros.update(shape=zeros.shape + event, weak_type=False) for event in body.events_out]


def _batch(arrays: Sequence[Array], axes: Sequence[int | None], *, body: _Body) -> Any:
    moved = [a if i is None else jnp.moveaxis(a, i, 0) for a, i in zip(arrays, axes, strict=True)]
    outputs = _primitive.bind(*aligned(moved, [0, *map(len, body.events_in)])[1:], body=body)
    return outputs, [0] * len(outputs)


def _lower(context: Any, *operands: Any, body: _Body) -> Any:
    module, ndims = context.module_context, [0, *map(len, body.events_in)]
    form = functools.partial(body, on_cpu=tuple(module.platforms) == ("cpu",))
    if context.avals_in[0].sharding.mesh.are_all_axes_explicit:
        return _sharding.lower_per_shard(form, context, operands, ndims)
    if _sharding.sees_one_device(context) or module.lowering_parameters.for_export:
        return _sharding.lower(form, context, operands)
    return _sharding.lower_partitioned(form, context, operands, ndims)


batching.primitive_batchers[_primitive] = _batch
mlir.register_lowering(_primitive, _lower)
lanes.REWRITES[_primitive.name] = lambda *arrays, body: body(*arrays)
# JAX then tells it the mesh, even where that is not in its arguments' types.
dispatch.prim_requires_devices_during_lowering.add(_primitive)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, body: _Body) -> Any:
    zeros, tangents, count = primals[0], tangents[1:], len(body.events_out)
    moving = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]
    outputs = _primitive.bind(*primals, body=_with_partials(body, moving))
    values, partials = outputs[:count], iter(outputs[count:])
    changes = [jnp.zeros_like(value) for value in values]
    for i in moving:
        for j, event in enumerate(body.events_out):
            own_axes = range(zeros.ndim, zeros.ndim + len(event))
            terms = next(partials) * jnp.expand_dims(tangents[i], own_axes)
            changes[j] += terms.sum(range(values[j].ndim, terms.ndim))
    return values, changes


ad.primitive_jvps[_primitive] = _jvp


def _with_partials(body: _Body, moving: list[int]) -> _Body:
    """The outputs, then for each moving argument the derivatives of each output in its entries."""

    def together(arrays: Sequence[Array], group: list[int]) -> tuple[list[Array], list[Array]]:
        events = [body.events_in[i] for i in group]
        sizes = [math.prod(event) for event in events]

        def along(direction: Array) -> tuple[list[Array], list[Array]]:
            def of_group(*own: Array) -> list[Array]:
                chosen = dict(zip(group, own, strict=True))
                return body.function(*(chosen.get(i, a) for i, a in enumerate(arrays)))

            parts = zip(group, jax.lax.split(direction, sizes), events, strict=True)
            steps = [jnp.broadcast_to(part.reshape(e), arrays[i].shape) for i, part, e in parts]
            return jax.jvp(of_group, [arrays[i] for i in group], steps)

        basis = jnp.eye(sum(sizes), dtype=arrays[0].dtype)
        if events == [()]:
            return along(basis[0])
        values, slopes = jax.vmap(along, out_axes=(None, 0))(basis)
        parts = [jax.lax.split(slope, sizes) for slope in slopes]
        return values, [
            jnp.moveaxis(own[position], 0, -1).reshape(value.shape + event)
            for position, event in enumerate(events)
            for own, value in zip(parts, values, strict=True)
        ]

    def function(*arrays: Array) -> list[Array]:
        groups = [moving] if body.size == "huge" and moving else [[i] for i in moving]
        results = [together(arrays, group) for group in groups]
        values = results[0][0] if results else body.function(*arrays)
        return [*values, *(partial for _, partials in results for partial in partials)]

    partials = (out + body.events_in[i] for i in moving for out in body.events_out)
    events_out = (*body.events_out, *partials)
    return dataclasses.replace(body, function=jax.jit(function), events_out=events_out)
