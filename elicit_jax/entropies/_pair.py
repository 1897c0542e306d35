"""Two forecasts as one, so that a function of both comes under the rules for every score."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..execution import Formula, score_cases
from ..forecasts import (
    Data,
    Forecast,
    Requirement,
    Shape,
    check_labels,
    common_batch_shape,
    for_jax,
    shape_of,
)


class Pair(Forecast):
    """A forecast `p` and a truth `q` of one batch shape. Its outcome is a dummy."""

    p: Any
    q: Any

    @property
    def batch_shape(self) -> Shape:
        return self.p.batch_shape

    def requirements(self, outcome: Array, eps: float) -> list[Requirement]:
        return [
            need._replace(argument=f"{name}.{need.argument}")
            for name, forecast in [("p", self.p), ("q", self.q)]
            for need in forecast.requirements(outcome, eps)
            if need.argument != "outcome"
        ]

    @property
    def may_lose_nan(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.p.may_lose_nan

    def placeholder(self) -> Self:
        return type(self)(self.p.placeholder(), self.q.placeholder())


def apply_to_pair(formula: Formula, kind: type, p: Any, q: Any, *options: Any) -> Data:
    """Apply a formula of `(Pair, dummy outcome, *options)` to two forecasts of one `kind`."""
    if not (isinstance(p, kind) and isinstance(q, kind)):
        raise TypeError(
            f"`{formula.name}` does not apply to `{type(p).__name__}` and `{type(q).__name__}`. "
            "Give two bare vectors, two `Categorical` or `Bernoulli` forecasts, two families for "
            "a `DensityEntropy`, or two ensembles for a `Kernel`."
        )
    check_labels(p=p, q=q)
    forecasts: list[Any] = [p, q]
    batch = common_batch_shape({n: f.batch_shape for n, f in zip("pq", forecasts, strict=True)})
    return score_cases(formula, Pair(*(_spread(f, batch) for f in forecasts)), 0, None, *options)


def _spread(forecast: Forecast, batch: Shape) -> Forecast:
    def spread(leaf: Data) -> Data:
        shape = batch + shape_of(leaf)[len(forecast.batch_shape) :]
        if isinstance(leaf, jax.Array):
            return jnp.broadcast_to(for_jax(leaf), shape)
        return np.broadcast_to(leaf, shape)

    return forecast if forecast.batch_shape == batch else jax.tree.map(spread, forecast)
