"""Ties between numbers of different precisions: two that are equal in the coarser one are equal.

In float64, the float32 nearest to 0.1 is above 0.1, and so on the wrong side of that threshold.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ._arrays import Data

_SINGLE_BITS, _DOUBLE_BITS = 23, 52


def mantissa_bits(data: Data) -> int:
    """Of the dtype. Integers and Python numbers count as float64."""
    is_float = hasattr(data, "dtype") and jnp.issubdtype(data.dtype, jnp.floating)
    return int(jnp.finfo(data.dtype).nmant) if is_float else _DOUBLE_BITS


def rounded(x: Array, bits: int) -> Array:
    """In the same dtype. XLA may skip a cast there and back."""
    own = jnp.finfo(x.dtype)
    return x if bits >= own.nmant else jax.lax.reduce_precision(x, own.nexp, bits)


def snapped_to(outcome: Float[Array, "*batch"], points: Float[Array, "*batch k"]) -> Array:
    """Move each outcome onto a point of its case, if the two are equal in float32."""
    y = outcome[..., None]
    is_on = (rounded(points, _SINGLE_BITS) == rounded(y, _SINGLE_BITS)) & jnp.isfinite(points)
    point = jnp.where(is_on, points, -jnp.inf).max(-1)
    return outcome + jax.lax.stop_gradient(jnp.where(is_on.any(-1), point - outcome, 0))


def comparable(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both in float32, if one is float32 and the other float64."""
    if not _are_mixed(a, b):
        return a, b
    with np.errstate(over="ignore"):
        return a.astype(np.float32, copy=False), b.astype(np.float32, copy=False)


def moved_onto(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The values in float64. Where float32 meets float64, one that ties with a point becomes it."""
    if not _are_mixed(values, points) or not points.size:
        return values.astype(np.float64, copy=False)
    points = np.unique(points)
    own, keys = comparable(values, points)
    nearest = np.minimum(keys.searchsorted(own), len(keys) - 1)
    return np.where((keys[nearest] == own) & np.isfinite(own), points[nearest], values)


def _are_mixed(a: np.ndarray, b: np.ndarray) -> bool:
    return {a.dtype.char, b.dtype.char} == {"f", "d"}
