"""The one `jit` of every score."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from ..forecasts import Data
from ..kernels import lanes
from ._formula import Arguments, Program
from ._one_case import one_case
from ._rules import under_the_rules


@functools.partial(jax.jit, static_argnums=(0, 4))
def run(
    program: Program,
    option_arrays: list[Data],
    arguments: Arguments,
    where: Any,
    rows_first: bool = False,
) -> Any:
    """The formula's result: by the lane compiler where that suits, and else by XLA."""
    tree = option_arrays, *jax.tree.map(jnp.asarray, (arguments, where))  # for `jax.disable_jit`
    leaves, structure = jax.tree.flatten(tree)
    if lanes.is_available() and all(map(_is_whole, leaves)):
        types = tuple((own.shape, own.dtype, own.weak_type) for own in map(jax.typeof, leaves))
        if found := one_case(program, tree, structure, types):
            over = lanes.OverCases(found.case, found.batch, rows_first)
            own = zip(leaves, found.shared, found.case.inputs, strict=True)
            leaves = [a.reshape(t.shape) if is_shared else a for a, is_shared, t in own]
            if over.kernel(leaves):
                return found.results.unflatten(over(*leaves))
    return under_the_rules(program, *tree)


def _is_whole(leaf: Data) -> bool:
    """Whether it has a known shape, and lies on one device as far as its type tells."""
    own = jax.typeof(leaf)
    return own.sharding.mesh.empty and all(isinstance(size, int) for size in own.shape)
