"""One JAX primitive per kernel, which picks its form when the program is compiled.

`lax.platform_dependent` would trace every form on every platform, and could not tell whether the
program is sharded. Both are known at lowering, so the choice is made there.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir
from jaxtyping import Array

from ..numerics import aligned
from . import _sharding, _triton
from ._sharding import Form
from .lanes import REWRITES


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


class RowKernel:
    """A function that treats each row of a batch alone.

    Argument `i` has the batch axes and then `event_ndims[i]` of its own; any further arguments are
    shared by all rows. Output `i` has the type of argument `outputs_like[i]`. `plain` runs
    anywhere; `tuned(target)` returns a faster form, or `None`. `triton(target)` does so for an
    NVIDIA GPU, and its form comes first once it has proved itself there. `in_lanes` is the form
    for the lane compiler, if not `plain`. Keyword arguments are static, and reach the form.
    """

    def __init__(
        self,
        name: str,
        *,
        event_ndims: tuple[int, ...],
        outputs_like: tuple[int, ...],
        plain: Form,
        tuned: Callable[[Target], Form | None],
        triton: Callable[[Target], Form | None] | None = None,
        in_lanes: Form | None = None,
    ) -> None:
        self._event_ndims = event_ndims
        self._plain, self._tuned, self._triton = plain, tuned, triton
        self.primitive = Primitive(name)
        self.primitive.multiple_results = True
        self.primitive.def_impl(plain)
        self.primitive.def_abstract_eval(lambda *avals, **_: [avals[i] for i in outputs_like])
        batching.primitive_batchers[self.primitive] = self._batch
        mlir.register_lowering(self.primitive, self._lower)
        REWRITES[name] = in_lanes or plain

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
        rows, module, ndims = context.avals_in[0], context.module_context, self._event_ndims
        local = _sharding.sees_one_device(context)
        target = Target(module.platforms[0], rows.shape[-ndims[0] :], rows.dtype, local)
        # Exported programs must run elsewhere, perhaps at other sizes.
        if module.lowering_parameters.for_export or rows.size == 0:
            form = self._plain
        elif rows.sharding.mesh.are_all_axes_explicit:
            again = functools.partial(self.primitive.bind, **static)
            return _sharding.lower_per_shard(again, context, operands, ndims)
        elif not (form := self._triton_form(context, target, static)):
            form = self._tuned(target) or self._plain
        elif not local:
            form = functools.partial(form, **static)
            return _sharding.lower_partitioned(form, context, operands, ndims)
        return _sharding.lower(functools.partial(form, **static), context, operands)

    def _triton_form(self, context: Any, target: Target, static: dict[str, Any]) -> Form | None:
        suits = target.platform == "cuda" and (target.local or _sharding.has_auto_mesh(context))
        if not (self._triton and suits and _triton.is_wanted()):
            return None
        shapes, count = [a.shape for a in context.avals_in], len(self._event_ndims)
        batch_ndim = len(shapes[0]) - len(target.event)
        events, shared = tuple(s[batch_ndim:] for s in shapes[:count]), tuple(shapes[count:])
        target, options = dataclasses.replace(target, local=True), tuple(static.items())
        return _triton.proved_form(self._triton, self._plain, target, events, shared, options)


def suits_triton_sort(target: Target, shorter: int) -> bool:
    """Whether rows are longer than `shorter`, and fit in the registers of one block of threads."""
    return shorter < target.width and target.width * target.dtype.itemsize <= 32 << 10


def on_flat_rows(form: Form) -> Form:
    """Let a form written for one batch axis take any number."""

    def flattened(*arrays: Array, **static: Hashable) -> Sequence[Array]:
        batch = arrays[0].shape[:-1]
        outputs = form(*(a.reshape(-1, *a.shape[len(batch) :]) for a in arrays), **static)
        return [out.reshape(batch + out.shape[1:]) for out in outputs]

    return flattened
