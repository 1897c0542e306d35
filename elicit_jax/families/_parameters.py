"""Taking in a family's parameters, and giving them one batch shape."""

import dataclasses
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..forecasts import REAL, Data, Domain, Forecast, Shape, as_data, shape_of, share_batch

UPPER_END = dataclasses.replace(REAL, typical=1.0)
SHAPE = dataclasses.replace(REAL, need="be finite", excludes=jnp.isinf)
LOWER_BOUND = Domain("not be +inf", lambda x: x == math.inf, 0.0)
UPPER_BOUND = Domain("not be -inf", lambda x: x == -math.inf, 1.0)


def shared(**parameters: Data | None) -> list[Data]:
    """The parameters as arrays of one shape. `None` stays."""
    given = {name: as_data(own, name) for name, own in parameters.items() if own is not None}
    arrays = dict(zip(given, share_batch(given), strict=True))
    return [arrays.get(name) for name in parameters]


def shared_with(base: Forecast, **parameters: Data | None) -> list[Any]:
    """A forecast and further parameters, all with one batch shape."""
    first, batch = jax.tree.leaves(base)[0], base.batch_shape
    if shape_of(first) != batch:
        first = first[(..., *[0] * (first.ndim - len(batch)))]
    like, *others = shared(base=first, **parameters)
    if shape_of(like) == batch:
        return [base, *others]

    def spread(leaf: Data) -> Data:
        if event := shape_of(leaf)[len(batch) :]:
            return (jnp if isinstance(leaf, jax.Array) else np).broadcast_to(
                leaf, like.shape + event
            )
        return shared(base=leaf, **parameters)[0]

    return [jax.tree.map(spread, base), *others]


def one_of(family: str, **alternatives: Data | None) -> None:
    if sum(own is not None for own in alternatives.values()) != 1:
        calls = " or ".join(f"`{name}=`" for name in alternatives)
        raise TypeError(f"`{family}` needs either {calls}.")


def rebuilt[M: Forecast](forecast: M, **fields: Any) -> M:
    """A copy with other values in some fields, which are taken as they are."""
    return eqx.tree_at(
        lambda own: [getattr(own, n) for n in fields], forecast, list(fields.values())
    )


def as_shape(shape: int | Shape) -> Shape:
    return tuple(map(int, np.atleast_1d(shape)))
