"""The mean loss and its derivatives, as compiled functions of the free vector."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..execution import Trace, split, trace
from ..families import Enlarged
from ..forecasts import Quantiles
from ._free import Layout

Free = Float[Array, " p"]


class Objective:
    """With `enlarged`, the free vector ends in the logarithm of the mass. Use it with x64 on."""

    def __init__(
        self,
        layout: Layout,
        is_enlarged: bool,
        score: Callable[..., Any],
        model: Any,
        outcome: Any,
        inputs: Any,
        start: np.ndarray,
    ) -> None:
        parts = jax.tree.leaves(model), outcome, inputs
        arrays, rest = eqx.partition(parts, eqx.is_array)
        arrays = jax.tree.map(_in_float64, arrays)

        def losses(arrays: Any, free: Free) -> Array:
            leaves, outcome, inputs = eqx.combine(arrays, rest)
            return _losses(layout, is_enlarged, score, leaves, outcome, inputs, free)

        skeleton, given = split((arrays, start))
        self._trace, constants = trace(losses, skeleton, list(map(jax.typeof, given)))
        self._arrays = jax.device_put((constants, arrays))

    def losses_and_slopes(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each case's loss `[*batch]`, and its gradient `[*batch, p]`."""
        losses, slopes = _losses_and_slopes(self._trace, self._arrays, free)
        return np.asarray(losses), np.asarray(slopes)

    def mean_and_gradient(self, weights: Array, free: np.ndarray) -> tuple[float, np.ndarray]:
        """Infinity, where the model is invalid or some case is impossible under it."""
        both = np.array(_mean_and_gradient(self._trace, self._arrays, weights, free))
        return (both[0], both[1:]) if np.isfinite(both).all() else (np.inf, np.zeros_like(free))


def forecast_of(model: Any, inputs: Any) -> Any:
    if not callable(model):
        return model
    if inputs is not None:
        return model(inputs)
    try:
        inspect.signature(model).bind()
    except TypeError:
        return _without_inputs(model)
    return model()


def _without_inputs(model: Any) -> Any:
    """For a module that takes inputs, and was given none. It may not need them."""
    try:
        return model(None)
    except Exception as error:
        raise TypeError(
            f"`{type(model).__name__}` maps inputs to a forecast, but `fit` was given none. "
            "Call `fit(score, model, outcome, inputs=...)`."
        ) from error


def _in_float64(array: Any) -> np.ndarray:
    return np.array(array, np.float64 if jnp.issubdtype(array.dtype, jnp.floating) else None)


def _losses(
    layout: Layout,
    is_enlarged: bool,
    score: Callable[..., Any],
    leaves: list[Any],
    outcome: Array,
    inputs: Any,
    free: Free,
) -> Array:
    forecast = forecast_of(layout.model(leaves, layout.values(free)), inputs)
    losses = score(Enlarged(forecast, free[-1]) if is_enlarged else forecast, outcome)
    if isinstance(forecast, Quantiles) and losses.ndim > outcome.ndim:
        losses = losses.sum(-1)  # `quantile_score` keeps the levels
    if losses.shape != outcome.shape[: losses.ndim]:
        raise ValueError(
            f"`score` gave shape {losses.shape} for outcomes {outcome.shape}. "
            "It must give one loss for each case."
        )
    return losses


@functools.partial(jax.jit, static_argnums=0)
def _losses_and_slopes(losses: Trace, arrays: Any, free: Free) -> tuple[Array, Array]:
    values, change = jax.linearize(functools.partial(losses, *arrays), free)
    return values, jnp.moveaxis(jax.lax.map(change, jnp.eye(len(free))), 0, -1)


@functools.partial(jax.jit, static_argnums=0)
def _mean_and_gradient(losses: Trace, arrays: Any, weights: Array, free: Free) -> Array:
    def mean(free: Free) -> Array:
        return jnp.sum(weights * jnp.where(weights > 0, losses(*arrays, free), 0))

    return jnp.append(*jax.value_and_grad(mean)(free))  # one array is quicker to fetch
