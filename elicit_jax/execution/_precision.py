"""The precision in which a score is computed."""

from typing import Any

import jax
import jax.numpy as jnp

from ..forecasts import Forecast
from ._formula import Arguments


def precision_of(tree: Any) -> Any:
    """The widest float present and at least float32. Without any, JAX's current default."""
    widest = max(_float_types(tree), key=lambda t: t.itemsize, default=jnp.result_type(float))
    return widest if widest.itemsize >= 4 else jnp.dtype(jnp.float32)


def _float_types(tree: Any) -> list[Any]:
    types = map(jax.typeof, jax.tree.leaves(tree))
    return [t.dtype for t in types if jnp.issubdtype(t.dtype, jnp.floating) and not t.weak_type]


def promote(arguments: Arguments) -> tuple[Arguments, Any, float]:
    """The arguments in one precision, that precision, and the forecast's eps as it was given."""
    dtype = precision_of(arguments)
    eps = max(float(jnp.finfo(own).eps) for own in (*_float_types(arguments[0]), dtype))
    is_mixed = dtype == jnp.float64 and jnp.float32 in _float_types(arguments)
    arguments = jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), arguments)
    if is_mixed and isinstance(arguments[0], Forecast):
        arguments = arguments[0], arguments[0].snapped(arguments[1])
    return arguments, dtype, eps
