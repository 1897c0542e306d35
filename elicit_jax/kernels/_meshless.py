"""Running a program that was traced without a mesh on one device's part of a batch.

JAX types an array by its mesh, and by the axes over which it varies, and refuses to replay a jaxpr
on other types. Within `casewise` the data is one device's own, so those types can be dropped.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import jax.core
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import AbstractMesh


def no_mesh() -> contextlib.AbstractContextManager[Any]:
    return jax.sharding.use_abstract_mesh(AbstractMesh((), ()))


def without_mesh(function: Callable[..., Any], *trees: Any) -> Any:
    """`function(*trees)`, as if there were no mesh. It has forward derivatives only."""

    def plain(array: Any) -> Any:
        return array if jax.typeof(array).sharding.mesh.empty else _primitive.bind(array)

    with no_mesh():
        return function(*jax.tree.map(plain, trees))


_primitive = Primitive("without_mesh")
_primitive.def_impl(lambda array: array)
_primitive.def_abstract_eval(lambda own: jax.core.ShapedArray(own.shape, own.dtype))
ad.defjvp(_primitive, lambda tangent, _: _primitive.bind(tangent))
batching.defvectorized(_primitive)
mlir.register_lowering(_primitive, lambda _, array: [array])
