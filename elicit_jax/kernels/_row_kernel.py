"""One JAX primitive per kernel, which picks its form when the program is compiled.

`lax.platform_dependent` would trace every form on every platform, and could not tell whether the
program is sharded. Both are known at lowering, so the choice is made there.
"""

import dataclasses
import functools
import importlib.util
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array

from ..numerics import aligned
from ._threads import in_even_parts

Form = Callable[..., Sequence[Array]]


@dataclasses.dataclass(frozen=True)
class Target:
    """What a form is chosen for."""

    platform: str
    event: tuple[int, ...]
    """The shape of one case of the first argument."""
    dtype: Any
    local: bool
    """Whether the form sees one device's rows, and so may slice them or leave XLA."""

    @property
    def width(self) -> int:
        """Length of the rows."""
        return self.event[-1]

    @property
    def takes_triton(self) -> bool:
        suits = self.platform == "cuda" and self.local and self.dtype == jnp.float32
        return suits and importlib.util.find_spec("jax_triton") is not None


class RowKernel:
    """A function that treats each row of a batch alone.

    Argument `i` has the batch axes and then `event_ndims[i]` of its own; any further arguments are
    shared by all rows. Output `i` has the type of argument `outputs_like[i]`. `plain` runs
    anywhere; `tuned(target)` returns a faster form, or `None`. Keyword arguments are static, and
    reach the form.
    """

    def __init__(
        self,
        name: str,
        *,
        event_ndims: tuple[int, ...],
        outputs_like: tuple[int, ...],
        plain: Form,
        tuned: Callable[[Target], Form | None],
    ) -> None:
        self._event_ndims, self._outputs_like = event_ndims, outputs_like
        self._plain, self._tuned = plain, tuned
        self.primitive = Primitive(name)
        self.primitive.multiple_results = True
        self.primitive.def_impl(plain)
        self.primitive.def_abstract_eval(lambda *avals, **_: [avals[i] for i in outputs_like])
        batching.primitive_batchers[self.primitive] = self._batch
        mlir.register_lowering(self.primitive, self._lower)

    def __call__(self, *arrays: Array, **static: Hashable) -> Sequence[Array]:
        return self.primitive.bind(*self.align(arrays), **static)

    def align(self, arrays: Sequence[Array]) -> list[Array]:
        """The arguments with one batch shape."""
        count = len(self._event_ndims)
        return [*aligned(arrays[:count], self._event_ndims)[1:], *arrays[count:]]

    def _batch(
        self, arrays: Sequence[Array], axes: Sequence[int | None], **static: Hashable
    ) -> tuple[Sequence[Array], list[int]]:
        if any(axis is not None for axis in axes[len(self._event_ndims) :]):
            outputs = jax.vmap(functools.partial(self._plain, **static), tuple(axes))(*arrays)
        else:
            pairs = zip(arrays, axes, strict=True)
            outputs = self(*(a if i is None else jnp.moveaxis(a, i, 0) for a, i in pairs), **static)
        return outputs, [0] * len(outputs)

    def _lower(self, context: Any, *operands: Any, **static: Hashable) -> Any:
        rows, module = context.avals_in[0], context.module_context
        # Exported programs must run elsewhere, perhaps at other sizes.
        if module.lowering_parameters.for_export or rows.size == 0:
            form = self._plain
        elif rows.sharding.mesh.are_all_axes_explicit:
            form = functools.partial(self._per_shard, rows.sharding)
        else:
            local = sees_one_device(module.axis_context)
            event = rows.shape[-self._event_ndims[0] :]
            target = Target(module.platforms[0], event, rows.dtype, local)
            form = self._tuned(target) or self._plain
        lower = mlir.lower_fun(functools.partial(form, **static), multiple_results=True)
        return lower(context, *operands)

    def _per_shard(self, sharding: NamedSharding, *arrays: Array, **static: Hashable) -> Any:
        n = len(self._event_ndims)
        specs = [PartitionSpec(*tuple(sharding.spec)[: a.ndim]) for a in arrays[:n]]
        specs += [PartitionSpec()] * len(arrays[n:])
        return jax.shard_map(
            lambda *shards: tuple(self.primitive.bind(*shards, **static)),
            mesh=sharding.mesh,
            in_specs=tuple(specs),
            out_specs=tuple(specs[i] for i in self._outputs_like),
            check_vma=False,
        )(*arrays)


def sees_one_device(axis_context: Any) -> bool:
    if hasattr(axis_context, "manual_axes"):  # inside `shard_map`
        return set(axis_context.manual_axes) == set(axis_context.mesh.axis_names)
    return getattr(axis_context, "num_devices", 1) == 1


def on_flat_rows(form: Form) -> Form:
    """Let a form written for one batch axis take any number."""

    def flattened(*arrays: Array, **static: Hashable) -> Sequence[Array]:
        batch = arrays[0].shape[:-1]
        outputs = form(*(a.reshape(-1, *a.shape[len(batch) :]) for a in arrays), **static)
        return [out.reshape(batch + out.shape[1:]) for out in outputs]

    return flattened


def split_for_threads(form: Form, remainder_form: Form) -> Form:
    """A CPU form that stays vectorised at every batch length."""

    @on_flat_rows
    def split(*arrays: Array, **static: Hashable) -> Sequence[Array]:
        head, tail = (functools.partial(f, **static) for f in (form, remainder_form))
        outputs = in_even_parts(head, tail, *arrays)
        # Two long forms in one fusion would pass XLA's limit on it, and fall into many loops.
        is_long = arrays[0].shape[-1] > 24
        return jax.lax.optimization_barrier(outputs) if is_long else outputs

    return split
