"""The JAX primitive that maps a `Case` over a batch: by a kernel on a CPU, and else by `vmap`."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from .. import _sharding
from .._threads import THREADS
from . import _ffi
from ._blocks import Layout
from ._case import Case, of_chosen
from ._kernel import Kernel
from ._rewrites import REWRITES

_LARGEST_COPIED = 64  # numbers in a shared argument of which each case may have its own copy


@dataclasses.dataclass(frozen=True)
class OverCases:
    """An argument with one case's shape is shared by all. The others broadcast to the batch."""

    case: Case
    batch: tuple[int, ...]
    rows_first: bool = False
    """Whether rows were moved last from the first axis. XLA then undoes that move at no cost."""

    def __call__(self, *arrays: Array) -> Sequence[Array]:
        own = [
            a if a.shape == t.shape else jnp.broadcast_to(a, self.batch + t.shape)
            for a, t in zip(arrays, self.case.inputs, strict=True)
        ]
        # JAX looks through `jaxpr` for primitives that need to know the devices.
        return _primitive.bind(*own, over=self, jaxpr=self.case.jaxpr)

    def of(self, case: Case) -> OverCases:
        return dataclasses.replace(self, case=case)

    def are_shared(self, arrays: Sequence[Any]) -> list[bool]:
        own = zip(arrays, self.case.inputs, strict=True)
        return [bool(self.batch) and a.ndim == t.ndim for a, t in own]

    def layouts(self, arrays: Sequence[Any]) -> tuple[Layout, ...]:
        """Of the arguments, and then of the results."""
        shared = self.are_shared(arrays) + [False] * len(self.case.outputs)
        return tuple(
            "shared" if is_shared else "columns" if self.rows_first and t.ndim == 1 else "packed"
            for t, is_shared in zip(self.case.inputs + self.case.outputs, shared, strict=True)
        )

    def kernel(self, arrays: Sequence[Any]) -> Kernel | None:
        n, is_empty = math.prod(self.batch), any(not t.size for t in self.case.outputs)
        return None if is_empty or not n else self.case.kernel(self.layouts(arrays), n)

    def by_kernel(self, kernel: Kernel, *arrays: Array) -> Sequence[Array]:
        layouts, count = self.layouts(arrays), len(arrays)
        given = [
            jnp.moveaxis(a, -1, 0) if own == "columns" else a
            for a, own in zip(arrays, layouts, strict=False)
        ]
        outputs = list(zip(self.case.outputs, layouts[count:], strict=True))
        types = [
            jax.ShapeDtypeStruct(
                t.shape + self.batch if own == "columns" else self.batch + t.shape, t.dtype
            )
            for t, own in outputs
        ]
        results = _ffi.call(kernel, given, types, math.prod(self.batch), THREADS)
        return [
            jnp.moveaxis(a, 0, -1) if own == "columns" else a
            for a, (_, own) in zip(results, outputs, strict=True)
        ]

    def by_vmap(self, *arrays: Array) -> Sequence[Array]:
        function: Any = self.case
        axes = tuple(None if is_shared else 0 for is_shared in self.are_shared(arrays))
        for size in reversed(self.batch):
            function = jax.vmap(function, axes, axis_size=size)
        return function(*arrays)


def _lower(context: Any, *operands: Any, over: OverCases, **_: Any) -> Any:
    module = context.module_context
    # An exported program must run in another process.
    is_here = tuple(module.platforms) == ("cpu",) and not module.lowering_parameters.for_export
    kernel = is_here and _sharding.sees_one_device(context) and over.kernel(context.avals_in)
    if kernel and _ffi.has_room(kernel):
        return _sharding.lower(functools.partial(over.by_kernel, kernel), context, operands)
    return _sharding.lower(over.by_vmap, context, operands)


def _batch(
    arrays: Sequence[Array], axes: Sequence[int | None], *, over: OverCases, **_: Any
) -> Any:
    size = next(a.shape[axis] for a, axis in zip(arrays, axes, strict=True) if axis is not None)
    moved, first = [], [0] * len(over.case.outputs)
    for a, axis, t in zip(arrays, axes, over.case.inputs, strict=True):
        a = a if axis is None else jnp.moveaxis(a, axis, 0)
        if axis is not None and over.batch and a.ndim == t.ndim + 1:  # the inner batch shares it
            if t.size > _LARGEST_COPIED:
                return jax.vmap(over.by_vmap, tuple(axes))(*arrays), first
            a = jnp.expand_dims(a, range(1, 1 + len(over.batch)))
        moved.append(a)
    return OverCases(over.case, (size, *over.batch))(*moved), first


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, over: OverCases, **_: Any) -> Any:
    case, batch, shared = over.case, over.batch, over.are_shared(primals)
    moving = tuple(i for i, t in enumerate(tangents) if not isinstance(t, ad.Zero))
    changes = [tangents[i] for i in moving]
    if any(shared[i] and primals[i].size > _LARGEST_COPIED for i in moving):
        # A gradient for each case would not fit in memory.
        return jax.jvp(
            of_chosen(over.by_vmap, moving, primals), [primals[i] for i in moving], changes
        )

    if both := case.with_gradient(moving):
        value, *gradients = over.of(both)(*primals)
        terms = (
            jnp.sum(gradient * change, range(len(batch), gradient.ndim))
            for gradient, change in zip(gradients, changes, strict=True)
        )
        return [value], [sum(terms, jnp.zeros_like(value))]
    # Each case gets its own copy of a shared tangent, so that the transpose sums over them.
    spread = [jnp.broadcast_to(tangents[i], batch + case.inputs[i].shape) for i in moving]
    return over(*primals), over.of(case.tangents(moving))(*primals, *spread)


def _transpose(cotangents: Sequence[Any], *arrays: Any, over: OverCases, **_: Any) -> Any:
    linear = tuple(i for i, a in enumerate(arrays) if ad.is_undefined_primal(a))
    known = [a for a in arrays if not ad.is_undefined_primal(a)]
    results = over.of(over.case.transposed(linear))(*known, *map(ad.instantiate_zeros, cotangents))
    found = dict(zip(linear, results, strict=True))
    return [found.get(i) for i in range(len(arrays))]


def _output_types(*_arrays: Any, over: OverCases, **_: Any) -> list[Any]:
    return [
        jax.core.ShapedArray(over.batch + t.shape, t.dtype, t.weak_type) for t in over.case.outputs
    ]


_primitive = Primitive("over_cases")
_primitive.multiple_results = True
_primitive.def_impl(lambda *arrays, over, **_: over.by_vmap(*arrays))
_primitive.def_abstract_eval(_output_types)
REWRITES[_primitive.name] = _primitive.impl  # a user's formula may call a score
mlir.register_lowering(_primitive, _lower)
batching.primitive_batchers[_primitive] = _batch
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
