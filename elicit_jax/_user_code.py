"""Finding and wording the faults of a function that a user wrote."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

UNTRACEABLE = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)


def reject_indices_past_the_end(function: Callable[..., Any], *arguments: Any) -> None:
    """JAX would clamp `p[7]` to the last entry. With NumPy `arguments` it raises `IndexError`."""
    try:
        with np.errstate(all="ignore"):
            jax.eval_shape(lambda: jnp.asarray(function(*arguments)))
    except IndexError:
        raise
    except Exception:
        return  # the function may need what only JAX arrays have, such as `.at`


def first_line(error: Exception) -> str:
    """As a sentence, to quote in a message."""
    return (str(error).strip() or "no message").splitlines()[0].rstrip(".") + "."
