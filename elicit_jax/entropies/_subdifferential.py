"""Whether an entropy has a subgradient at a point, and only one."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from ..execution import Formula, apply_to_vectors
from ..forecasts import Data
from ..numerics import Batch
from ._entropy import Entropy, check_entropy
from ._one_sided import directional_derivative
from ._tangent_plane import Vectors, height


class Subdifferential(NamedTuple):
    exists: Data
    """Whether the entropy has a finite proper score at the point."""
    unique: Data
    """Whether it has exactly one."""


def subdifferential(entropy: Entropy, p: Data, *, on_simplex: bool = True) -> Subdifferential:
    """Whether a subgradient exists at each of the vectors `p`, `[*batch, k]`, and is unique.

    One exists unless `Φ'(p; d) = -inf` for some `d`. It is unique if `Φ'(p; d) + Φ'(p; -d) = 0` for
    all `d`. On the simplex only directions that stay in it count, so it is never unique on the
    boundary. With `on_simplex=False`, all directions do. Both answers are false for NaN.

    **Reference:** Ovcharov (2018), Theorems 5.5, 5.9 and 5.11.
    """
    check_entropy(entropy)
    exists, unique = apply_to_vectors(_FORMULA, {"p": p}, entropy, bool(on_simplex))
    return Subdifferential(exists == 1, unique == 1)


def _compute(p: Vectors, entropy: Entropy, on_simplex: bool) -> tuple[Batch, Batch]:
    start = p[..., None, :]
    # A convex function with derivatives along a basis has them in every direction.
    basis = jnp.eye(p.shape[-1], dtype=p.dtype) - (start if on_simplex else 0 * start)
    forward, backward = directional_derivative(start, jnp.stack([basis, -basis]), entropy)
    level = height(p, entropy)
    slopes: Array = forward if on_simplex else jnp.minimum(forward, backward)
    exists = jnp.isfinite(level) & (slopes > -jnp.inf).all(-1)
    scale = jnp.abs(level) + jnp.max(jnp.abs(forward), axis=-1)
    kink = jnp.abs(forward + backward)
    is_smooth = jnp.isfinite(kink) & (kink <= 4 * jnp.finfo(p.dtype).eps ** 0.5 * scale[..., None])
    return exists, exists & (is_smooth & ((p > 0) | (not on_simplex))).all(-1)


_FORMULA = Formula("subdifferential", _compute)
