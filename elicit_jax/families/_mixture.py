"""Mixtures of laws of one family."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..forecasts import SHARES, Data, Requirement, Shape, parameter
from ..numerics import divide
from ._bounded import check_base
from ._family import Family, Needs
from ._normal import Normal
from ._panels import landmarks
from ._parameters import rebuilt, shared_with
from ._per_case import Batch, Pair

Components = Float[Array, "*batch k"]


class Mixture(Family):
    """A weighted sum of laws.

    **Arguments:**

    - `components`: any family with the `k` components on the last axis of its batch, or a list of
      `k` forecasts of one family.
    - `weights`: non-negative, and divided by their sum; `[k]` or `[*batch, k]`. Equal by default.
    """

    components: Family
    weights: Data = parameter(SHARES)

    def __init__(self, components: Family | Sequence[Family], weights: Data = 1.0) -> None:
        if isinstance(components, list | tuple):
            components = _stacked(components)
        check_base("Mixture", components)
        self.components, self.weights = shared_with(components, weights=weights)  # pyright: ignore
        if self.components.batch_shape[-1:] in ((), (0,)):
            raise ValueError(
                "`components` needs at least one component on its last axis, "
                f"got batch shape {self.components.batch_shape}."
            )

    @property
    def batch_shape(self) -> Shape:
        return self.components.batch_shape[:-1]

    @property
    def _is_discrete(self) -> bool:
        return self.components._is_discrete

    @property
    def _has_atoms(self) -> bool:
        return self.components._has_atoms

    def requirements(self, outcome: Array, eps: float) -> Needs:
        total = self.weights.sum(-1)
        is_lost = (total == 0) | (total == jnp.inf)
        own = self.components.requirements(outcome[..., None], eps)
        own = _of_components(own + super().requirements(outcome, eps))
        return [*own, Requirement("weights", "have a positive, finite sum", is_lost, total)]

    def _density_requirements(self) -> Needs:
        return _of_components(self.components._density_requirements())

    def _smoothness_requirements(self) -> Needs | None:
        needs = self.components._smoothness_requirements()
        return None if needs is None else _of_components(needs)

    def _moment_requirements(self, order: int) -> tuple[Needs, Needs]:
        lower, upper = map(_of_components, self.components._moment_requirements(order))
        return lower, upper

    def likely_outcome(self) -> Data:
        return self._each(self.components.likely_outcome())[..., 0]

    def _each(self, value: Any) -> Components:
        return value + jnp.zeros_like(self.weights)

    def _shares(self) -> Components:
        return divide(self.weights, self.weights.sum(-1, keepdims=True))

    def _support(self) -> Pair:
        least, greatest = map(self._each, self.components._support())
        return _pick(least, least), _pick(greatest, -greatest)

    def _kinks(self) -> list[Array]:
        points = jnp.moveaxis(landmarks(self.components), -1, 0)
        return [jax.lax.collapse(points, 0, 2)]

    def _moved(self, origin: Batch) -> Self | None:
        components = self.components._moved(origin[..., None])
        return None if components is None else rebuilt(self, components=components)

    def _nearest_atom(self, x: Batch) -> Batch:
        atoms = self._each(self.components._nearest_atom(x[..., None]))
        return _pick(atoms, jnp.abs(atoms - x[..., None]))

    def _next_atom(self, x: Batch) -> Batch:
        atoms = self._each(self.components._next_atom(x[..., None]))
        return _pick(atoms, atoms)

    def _log_density(self, x: Batch) -> Batch:
        each = self.components._log_density(x[..., None])
        if self._has_atoms:  # beside a probability, a density counts for nothing
            is_atom = self.components._is_atom(x[..., None])
            each = jnp.where(is_atom == is_atom.any(-1, keepdims=True), each, -jnp.inf)
        return _log_mean(each, self._shares())

    def _log_tails(self, x: Batch) -> Pair:
        lower, upper = self.components._log_tails(x[..., None])
        return _log_mean(lower, self._shares()), _log_mean(upper, self._shares())

    def _error_and_spread(self, outcome: Batch) -> Pair:
        # About a point near the mean, so that no offset cancels, and in a unit that keeps range.
        shares, moments = self._shares(), self.components._error_and_spread
        origin = -jax.lax.stop_gradient((shares * moments(jnp.zeros_like(shares))[0]).sum(-1))
        errors, spreads = moments(origin[..., None])
        error = jnp.sum(shares * errors, axis=-1)
        gaps = errors - error[..., None]
        unit = jax.lax.stop_gradient(jnp.maximum(jnp.abs(gaps), spreads).max(-1, keepdims=True))
        unit = jnp.where((unit == 0) | jnp.isinf(unit), 1, unit)
        variance = jnp.sum(shares * ((gaps / unit) ** 2 + (spreads / unit) ** 2), axis=-1)
        return outcome - origin + error, unit[..., 0] * jnp.sqrt(variance) + jnp.zeros_like(outcome)

    def _crps(self, outcome: Batch) -> Batch:
        if not isinstance(self.components, Normal):
            return super()._crps(outcome)
        shares = self._shares()
        own = jnp.sum(shares * self.components._crps(outcome[..., None]), axis=-1)
        return own - _normal_disagreement(self.components, shares)


def _normal_disagreement(laws: Normal, shares: Components) -> Batch:
    """`Σ_{i<j} w_i w_j ∫ (F_i - F_j)²`, by which a mixture beats its mean component."""
    k = shares.shape[-1]

    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def add(total: Batch, shift: Array) -> tuple[Batch, None]:
        loc, scale, share = (jnp.roll(a, shift, -1) for a in (laws.loc, laws.scale, shares))
        joint = jnp.hypot(scale, laws.scale)
        distance = Normal(loc, joint)._crps(laws.loc) + (joint - scale - laws.scale) / np.pi**0.5
        # Half way round, each pair is met from both sides.
        count = jnp.where(2 * shift == k, 0.5, 1)
        return total + count * jnp.sum(share * shares * distance, axis=-1), None

    return jax.lax.scan(add, jnp.zeros_like(shares[..., 0]), jnp.arange(1, k // 2 + 1))[0]


def _log_mean(logs: Components, shares: Components) -> Batch:
    """`ln Σ shares exp(logs)`. A share of 0 keeps its derivative, as far as that is finite."""
    top = jax.lax.stop_gradient(jnp.where(shares > 0, logs, -jnp.inf).max(-1))
    is_decided = jnp.isinf(top)
    relative = jnp.where(is_decided[..., None], 0, logs - top[..., None])
    total = jnp.sum(shares * jnp.exp(jnp.where(relative > 60, 60, relative)), axis=-1)
    return jnp.where(is_decided, top, top + jnp.log(total))


def _pick(values: Components, cost: Components) -> Batch:
    """The value of least cost."""
    is_best = jnp.arange(cost.shape[-1]) == jnp.argmin(cost, axis=-1, keepdims=True)
    return jnp.where(is_best, values, 0).sum(-1)


def _of_components(needs: Needs) -> Needs:
    flat = (
        n._replace(violated=n.violated.any(-1), values=n.values.min(-1)) if n.per_entry else n
        for n in needs
    )
    return [need._replace(per_entry=True) for need in flat]


def _stacked(forecasts: Sequence[Family]) -> Family:
    for forecast in forecasts:
        check_base("Mixture", forecast)
    if len({jax.tree.structure(forecast) for forecast in forecasts}) != 1:
        given = ", ".join(type(forecast).__name__ for forecast in forecasts)
        raise TypeError(f"`components` must be of one family, given alike, got [{given}].")
    widest = max(forecasts, key=lambda forecast: len(forecast.batch_shape))
    like = np.broadcast_to(False, widest.batch_shape) if widest.batch_shape else False
    forecasts = [shared_with(forecast, components=like)[0] for forecast in forecasts]
    on_device = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(forecasts))
    axis = len(forecasts[0].batch_shape)
    return jax.tree.map(lambda *own: (jnp if on_device else np).stack(own, axis), *forecasts)
