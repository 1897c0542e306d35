"""The decorator that lets a family's formulas use the special functions."""

import functools
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..kernels import casewise
from ..numerics import Batch

Pair = tuple[Batch, Batch]


def per_case[F: Callable[..., Any]](formula: F, *, is_huge: bool = False) -> F:
    """Run `formula(family, *arrays)` by `casewise`. Keyword arguments are static."""

    @functools.wraps(formula)
    def wrapped(family: Any, *arrays: Any, **static: Any) -> Any:
        leaves, structure = jax.tree.flatten(family)
        events = [leaf.shape[len(family.batch_shape) :] for leaf in leaves] + [()] * len(arrays)
        given, count = [*leaves, *arrays], len(leaves)  # the program must not keep the leaves

        def of_arrays(*flat: Array) -> Any:
            own = structure.unflatten(flat[:count])
            return formula(own, *flat[count:], **static)

        dtype = jnp.result_type(*given)
        size = "huge" if is_huge else "long" if family.has_long_formulas else "short"
        return casewise(of_arrays, [jnp.asarray(a, dtype) for a in given], events, size)

    return cast(F, wrapped)


def huge_per_case[F: Callable[..., Any]](formula: F) -> F:
    """`per_case` for a formula that is slow to compile."""
    return per_case(formula, is_huge=True)
