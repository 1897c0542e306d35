"""The mean loss and its derivatives, as compiled functions of the free vector."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..families import Enlarged
from ..forecasts import Quantiles
from ..numerics import call_isolated, outside_values
from ._free import Layout

Free = Float[Array, " p"]


class _Static(NamedTuple):
    layout: Layout
    is_enlarged: bool
    structure: Any
    leaves: tuple[Any, ...]
    outside: tuple[Any, ...]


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
    ) -> None:
        if isinstance(score, functools.partial):  # as a pytree, an equal one is not compiled again
            score = eqx.Partial(score.func, *score.args, **score.keywords)
        parts = score, jax.tree.leaves(model), outcome, inputs
        arrays, rest = eqx.partition(parts, eqx.is_array)
        leaves, structure = jax.tree.flatten(rest)
        self._static = _Static(
            layout,
            is_enlarged,
            structure,
            tuple(leaves),
            outside_values([*leaves, type(model).__call__]),
        )
        self._arrays = jax.device_put(jax.tree.map(_in_float64, arrays))

    def losses_and_slopes(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each case's loss `[*batch]`, and its gradient `[*batch, p]`."""
        losses, slopes = _losses_and_slopes(self._static, self._arrays, free)
        return np.asarray(losses), np.asarray(slopes)

    def mean_and_gradient(self, weights: Array, free: np.ndarray) -> tuple[float, np.ndarray]:
        """Infinity, where the model is invalid or some case is impossible under it."""
        both = np.array(_mean_and_gradient(self._static, self._arrays, weights, free))
        return (both[0], both[1:]) if np.isfinite(both).all() else (np.inf, np.zeros_like(free))


def forecast_of(model: Any, inputs: Any) -> Any:
    if not callable(model):
        return model
    return model() if inputs is None and not inspect.signature(model).parameters else model(inputs)


def _in_float64(array: Any) -> np.ndarray:
    return np.array(array, np.float64 if jnp.issubdtype(array.dtype, jnp.floating) else None)


def _losses(static: _Static, arrays: Any, free: Free) -> Array:
    def of_arrays(arrays: Any, free: Free) -> Array:
        score, leaves, outcome, inputs = eqx.combine(
            arrays, static.structure.unflatten(static.leaves)
        )
        forecast = forecast_of(static.layout.model(leaves, static.layout.values(free)), inputs)
        losses = score(Enlarged(forecast, free[-1]) if static.is_enlarged else forecast, outcome)
        if isinstance(forecast, Quantiles) and losses.ndim > outcome.ndim:
            losses = losses.sum(-1)  # `quantile_score` keeps the levels
        if losses.shape != outcome.shape[: losses.ndim]:
            raise ValueError(
                f"`score` gave shape {losses.shape} for outcomes {outcome.shape}. "
                "It must give one loss for each case."
            )
        return losses

    return call_isolated(of_arrays, arrays, free)


@functools.partial(jax.jit, static_argnums=0)
def _losses_and_slopes(static: _Static, arrays: Any, free: Free) -> tuple[Array, Array]:
    losses, change = jax.linearize(functools.partial(_losses, static, arrays), free)
    return losses, jnp.moveaxis(jax.lax.map(change, jnp.eye(len(free))), 0, -1)


@functools.partial(jax.jit, static_argnums=0)
def _mean_and_gradient(static: _Static, arrays: Any, weights: Array, free: Free) -> Array:
    def mean(free: Free) -> Array:
        return jnp.sum(weights * jnp.where(weights > 0, _losses(static, arrays, free), 0))

    return jnp.append(*jax.value_and_grad(mean)(free))  # one array is quicker to fetch
