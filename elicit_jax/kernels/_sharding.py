"""Running a function that treats each case alone on each device's own cases.

Arguments have the batch axes and then `ndims[i]` of their own. Any beyond `ndims` are shared by all
cases, and every device gets them whole.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.experimental.custom_partitioning import custom_partitioning
from jax.interpreters import mlir
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array

from ._meshless import without_mesh

Form = Callable[..., Sequence[Array]]


def sees_one_device(context: Any) -> bool:
    """Whether the arrays that are being lowered are those of a single device."""
    axes = context.module_context.axis_context
    if hasattr(axes, "manual_axes"):  # inside `shard_map`
        return set(axes.manual_axes) == set(axes.mesh.axis_names)
    return getattr(axes, "num_devices", 1) == 1


def has_auto_mesh(context: Any) -> bool:
    """Whether the arrays that are being lowered lie on a mesh whose axes are all Auto."""
    return context.avals_in[0].sharding.mesh.are_all_axes_auto


def lower(form: Form, context: Any, operands: Sequence[Any]) -> Any:
    if context.avals_in[0].sharding.mesh.manual_axes and sees_one_device(context):
        # Inside `shard_map`, a loop's state would have to start with the type of the shards.
        form = functools.partial(without_mesh, form)
    return mlir.lower_fun(lambda *arrays: form(*arrays), multiple_results=True)(context, *operands)


def lower_per_shard(form: Form, context: Any, operands: Sequence[Any], ndims: Sequence[int]) -> Any:
    """For Explicit axes, where each array's type has its sharding."""
    first = context.avals_in[0]
    cases, shared = _specs(first, first.ndim - ndims[0]), len(operands) - len(ndims)
    mapped = jax.shard_map(
        lambda *shards: tuple(form(*shards)),
        mesh=first.sharding.mesh,
        in_specs=(cases,) * len(ndims) + (PartitionSpec(),) * shared,
        out_specs=cases,
        check_vma=False,
    )
    return lower(mapped, context, operands)


def lower_partitioned(
    form: Form, context: Any, operands: Sequence[Any], ndims: Sequence[int]
) -> Any:
    """For Auto axes, where only the compiler knows the sharding."""
    batch_ndim, shared = context.avals_in[0].ndim - ndims[0], len(operands) - len(ndims)

    def function(*arrays: Array) -> tuple[Array, ...]:
        return tuple(form(*arrays))

    def partition(mesh: Any, arguments: Any, results: Any) -> Any:
        cases = NamedSharding(mesh, _specs(arguments[0], batch_ndim))
        whole = NamedSharding(mesh, PartitionSpec())
        return mesh, function, (cases,) * len(results), (cases,) * len(ndims) + (whole,) * shared

    # In the notation of `einsum`: the batch axes go together, and no other axis may be cut.
    uncut: list[str] = []

    def axes(array: Any, has_batch: bool = True) -> str:
        batch = [f"b{i}" for i in range(batch_ndim * has_batch)]
        own = [f"e{len(uncut) + i}" for i in range(array.ndim - len(batch))]
        uncut.extend(own)
        return " ".join(batch + own)

    inputs = ", ".join(axes(a, i < len(ndims)) for i, a in enumerate(context.avals_in))
    rule = f"{inputs} -> {', '.join(map(axes, context.avals_out))}"
    partitioned = custom_partitioning(function)
    partitioned.def_partition(partition, sharding_rule=rule, need_replication_factors=tuple(uncut))
    return lower(partitioned, _with_devices(context), operands)


def _specs(array: Any, batch_ndim: int) -> PartitionSpec:
    return PartitionSpec(*tuple(array.sharding.spec)[:batch_ndim])


def _with_devices(context: Any) -> Any:
    """Tell `custom_partitioning` the mesh and its devices, where JAX has not.

    JAX tells only primitives that ask, and then refuses to export their programs for an abstract
    mesh. Shardings number the devices by their place in the mesh, so any devices will do.
    """
    module, mesh = context.module_context, context.avals_in[0].sharding.mesh
    if getattr(module.axis_context, "device_assignment", ()) is not None:
        return context
    devices = tuple(jax.devices(module.platforms[0])[: mesh.size])
    axes = dataclasses.replace(module.axis_context, device_assignment=devices, abstract_mesh=mesh)
    return context.replace(module_context=module.replace(axis_context=axes))
