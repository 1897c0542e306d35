"""Quantiles of a law that has no formula for them."""

import functools
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from ..numerics import Batch
from ..numerics.special import first_where
from ._per_case import huge_per_case

if TYPE_CHECKING:
    from ._family import Family


def _surplus(family: "Family", x: Batch, below: Batch, above: Batch) -> Batch:
    """Rises with `x`, through 0 at the quantile. It compares the smaller tails."""
    lower, upper = family._log_tails(x)
    return jnp.where(below < above, lower - jnp.log(below), jnp.log(above) - upper)


@jax.custom_jvp
def _root(family: "Family", below: Batch, above: Batch) -> Batch:
    # A level that is exactly a step's height must not miss it by rounding.
    slack = 32 * jnp.finfo(below.dtype).eps if family._is_discrete else 0
    zeros = jnp.zeros_like(below) + family._zeros()
    ends = (zeros + end for end in family._support())
    return first_where(lambda x: _surplus(family, x, below, above) >= -slack, *ends)


@_root.defjvp
def _root_jvp(primals: Any, tangents: Any) -> tuple[Batch, Batch]:
    x, (family, below, above) = _root(*primals), primals
    at_x = functools.partial(_surplus, family, below=below, above=above)
    slope = jax.jvp(at_x, (x,), (jnp.ones_like(x),))[1]
    shift = jax.jvp(lambda own, *levels: _surplus(own, x, *levels), primals, tangents)[1]
    is_fixed = family._is_atom(x) | ~(jnp.abs(slope) > 0)
    return x, jnp.where(is_fixed, 0, -shift / slope)


@huge_per_case
def quantile(family: "Family", below: Batch, above: Batch) -> Batch:
    family = family._prepared()
    if family._is_discrete:
        x = _root(*jax.lax.stop_gradient((family, below, above)))
    else:
        x = _root(family, below, above)
    least, greatest = family._support()
    x = jnp.where(above == 0, greatest, jnp.where(x >= greatest, greatest, x))
    return jnp.where((below == 0) | (x <= least), least, x)
