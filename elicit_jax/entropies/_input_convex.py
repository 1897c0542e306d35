"""An entropy to learn."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.nn import softplus
from jaxtyping import Array, Float, PRNGKeyArray

from ._entropy import Entropy


class InputConvex(Entropy):
    """A network that is strictly convex in its `n` inputs, whatever its parameters.

    With `s` the softplus, layer `l` is `z_l = s(A_l p + b_l + s(W_l) z_(l-1) / width)`, and
    `Φ(p) = s(w)·z_depth / width + s(c) Σ p²`. Each step is a sum of convex functions with positive
    weights, or a rising convex function of one. So any optimiser keeps the score proper, with no
    projection. The starting weights suit inputs of order 1.

    **Reference:** Amos, Xu and Kolter (2017), "Input convex neural networks".
    """

    input_weights: Float[Array, "depth width n"]
    biases: Float[Array, "depth width"]
    hidden_weights: Float[Array, "depth-1 width width"]
    output_weights: Float[Array, " width"]
    curvature: Float[Array, ""]
    _derivatives_at_zero: ClassVar[int] = 2

    def __init__(self, n: int, *, width: int = 32, depth: int = 2, key: PRNGKeyArray) -> None:
        for name, size in {"n": n, "width": width, "depth": depth}.items():
            if not size >= 1:
                raise ValueError(f"`{name}` must be at least 1, got {size}.")
        keys = jax.random.split(key, 4)
        self.input_weights = 3 * jax.random.normal(keys[0], (depth, width, n))
        self.biases = jax.random.normal(keys[1], (depth, width))
        self.hidden_weights = jax.random.normal(keys[2], (depth - 1, width, width))
        self.output_weights = jax.random.normal(keys[3], (width,))
        self.curvature = jnp.full((), -2.0, self.biases.dtype)

    def __call__(self, p: Float[Array, " n"]) -> Float[Array, ""]:
        p = jnp.asarray(p, jnp.result_type(p, float))
        _, width, n = self.input_weights.shape
        if p.shape != (n,):
            raise ValueError(f"This `InputConvex` takes vectors of length {n}, got {p.shape}.")
        own = jax.tree.map(lambda weights: jnp.asarray(weights, p.dtype), self)
        first, *rest = own.input_weights @ p + own.biases
        z = softplus(first)
        for affine, weights in zip(rest, own.hidden_weights, strict=True):
            z = softplus(affine + softplus(weights) @ z / width)
        return softplus(own.output_weights) @ z / width + softplus(own.curvature) * (p @ p)
