"""Entropies of the `gamma`-norm."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..families import Family
from ..forecasts import ClassForecast, Data, as_data, shape_of
from . import _tangent_plane
from ._density import DensityEntropy, Values


class _OfExponent(DensityEntropy):
    gamma: Data
    _derivatives_at_zero: ClassVar[int] = 1

    def __init__(self, gamma: Data) -> None:
        self.gamma = _checked(gamma)

    def _logs(self, forecast: Family, outcome: Array) -> tuple[Array, Array, Array]:
        """`gamma`, `ln ∫ p^gamma` and `ln p(outcome)`."""
        gamma = jnp.asarray(_exponent(self.gamma), outcome.dtype)
        return gamma, forecast._log_power_integral(gamma), forecast._log_density(outcome)


class Power(_OfExponent):
    """`Φ(p) = Σ |p|^gamma`, for `gamma > 1`. Its loss is `(γ - 1) Σ p^γ - γ p_y^(γ - 1)`.

    Give `gamma` as a JAX array to differentiate or sweep it; a Python number is compiled in.

    It maps one vector `[k]` to a number.

    **Reference:** Ovcharov (2018).
    """

    def __call__(self, p: Values, weights: Values | float = 1.0) -> Float[Array, ""]:
        return jnp.sum(weights * jnp.abs(p) ** _exponent(self.gamma))

    def _class_loss(self, forecast: ClassForecast, outcome: Array) -> Array:
        if (log_p := forecast.class_log_probs()) is None:
            return _tangent_plane.loss(self, forecast, outcome)
        # A probability that underflows can still have a sizeable power `gamma - 1`.
        gamma = _exponent(self.gamma)
        own = _power(forecast.at_outcome(log_p, outcome), gamma - 1)
        return (gamma - 1) * _power(log_p, gamma).sum(-1) - gamma * own

    def _family_loss(self, forecast: Family, outcome: Array) -> Array:
        gamma, log_integral, log_density = self._logs(forecast, outcome)
        return (gamma - 1) * jnp.exp(log_integral) - gamma * _power(log_density, gamma - 1)


class Pseudospherical(_OfExponent):
    """`Φ(p) = ‖p‖_gamma`, for `gamma > 1`. Its loss is `-(p_y / ‖p‖_γ)^(γ - 1)`.

    Give `gamma` as a JAX array to differentiate or sweep it; a Python number is compiled in.

    It maps one vector `[k]` to a number.

    **Reference:** Ovcharov (2018).
    """

    def __call__(self, p: Values, weights: Values | float = 1.0) -> Float[Array, ""]:
        gamma = _exponent(self.gamma)
        # Rescaled, so that a high power cannot underflow every term. Any constant gives the same Φ.
        top = jax.lax.stop_gradient(jnp.max(jnp.abs(p)))
        relative = jnp.where(top == 0, 1, jnp.abs(p) / jnp.where(top == 0, 1, top))
        return top * jnp.sum(weights * relative**gamma) ** (1 / gamma)

    def _class_loss(self, forecast: ClassForecast, outcome: Array) -> Array:
        if (log_p := forecast.class_log_probs()) is None:
            return _tangent_plane.loss(self, forecast, outcome)
        # As for `Power`.
        gamma = _exponent(self.gamma)
        relative = log_p - jax.lax.stop_gradient(log_p.max(-1, keepdims=True))
        log_norm = jnp.log(_power(relative, gamma).sum(-1)) / gamma
        return -_power(forecast.at_outcome(relative, outcome) - log_norm, gamma - 1)

    def _family_loss(self, forecast: Family, outcome: Array) -> Array:
        gamma, log_integral, log_density = self._logs(forecast, outcome)
        return -_power(log_density - log_integral / gamma, gamma - 1)


def _checked(gamma: Data) -> Data:
    gamma = as_data(gamma, "gamma")
    if shape_of(gamma):
        raise ValueError(f"`gamma` must be a scalar, got shape {gamma.shape}.")
    if isinstance(gamma, jax.Array):
        return gamma
    if not 1 < gamma < math.inf:
        raise ValueError(f"`gamma` must be finite and above 1, got {gamma}.")
    return float(gamma)


def _exponent(gamma: Data) -> Data:
    if isinstance(gamma, float):
        return int(gamma) if gamma.is_integer() and gamma <= 8 else gamma  # products beat `pow`
    return gamma * jnp.where((gamma > 1) & (gamma < jnp.inf), 1.0, jnp.nan)


def _power(log_base: Array, exponent: Data) -> Array:
    """With a finite derivative in the exponent where the base is 0."""
    is_zero = log_base == -jnp.inf
    return jnp.where(is_zero, 0, jnp.exp(exponent * jnp.where(is_zero, 0, log_base)))
