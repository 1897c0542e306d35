"""Arrays `[*batch, *event]` whose batch axes broadcast, and functions of one case of them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ._isolation import call_isolated

Shape = tuple[int, ...]
Batch = Float[Array, "*batch"]


def aligned(arrays: Sequence[Array], event_ndims: Sequence[int]) -> list[Array]:
    """Zeros of the batch's shape and sharding, and then the arrays broadcast to them."""
    own = list(zip(arrays, event_ndims, strict=True))
    # Adding zeros is free once compiled, and unlike `broadcast_to` it passes on a sharding.
    zeros = jnp.asarray(sum(jnp.zeros_like(a[(..., *[0] * ndim)]) for a, ndim in own))
    return [zeros, *(a + jnp.expand_dims(zeros, range(-ndim, 0)) for a, ndim in own)]


def over_batch(function: Callable[..., Any], *arrays: Array, event_ndims: Sequence[int]) -> Any:
    """Apply a function of one case, which may be a user's, to the batch."""
    zeros, *cases = aligned(arrays, event_ndims)
    function = functools.partial(call_isolated, function)
    for _ in zeros.shape:
        function = jax.vmap(function)
    # `vmap` over an Explicit axis needs the data's mesh to be the current one.
    mesh, current = jax.typeof(zeros).sharding.mesh, jax.sharding.get_abstract_mesh()
    in_mesh = jax.sharding.use_abstract_mesh(mesh if mesh.explicit_axes else current)
    # A GPU would otherwise round the factors of matrix products to 10 bits.
    with jax.default_matmul_precision("highest"), in_mesh:
        return function(*cases)
