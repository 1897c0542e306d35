"""Matrix products in full precision, which a GPU would otherwise round to 10 bits."""

import functools

import jax.numpy as jnp

einsum = functools.partial(jnp.einsum, precision="highest")
