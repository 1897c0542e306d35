"""Entropies that are sums over the classes."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ._density import DensityEntropy, Values
from ._tangent_plane import lifted


class Separable(DensityEntropy):
    """`Φ(p) = Σ phi(p_i)` for a convex function `phi` of one number, which may be a module.

    It maps one vector `[k]` to a number.

    **Reference:** Ovcharov (2018).
    """

    phi: Callable[[Float[Array, ""]], Float[Array, ""]]

    def __check_init__(self) -> None:
        if not callable(self.phi):
            raise TypeError(f"`phi` must be a function of one number, got {self.phi!r}.")

    def __call__(self, p: Values, weights: Values | float = 1.0) -> Float[Array, ""]:
        return jnp.sum(weights * jax.vmap(self.phi)(jnp.asarray(p)))

    def _of_densities(self) -> DensityEntropy:
        return Separable(_FromZero(self.phi))


class _FromZero(eqx.Module):
    phi: Callable[[Float[Array, ""]], Float[Array, ""]]

    def __call__(self, p: Float[Array, ""]) -> Float[Array, ""]:
        return self.phi(p) - self.phi(lifted(jnp.zeros_like(p)))
