"""Mixtures of laws of one family."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..forecasts import (
    SHARES,
    Axes,
    Data,
    Shape,
    axes_of,
    common_axes,
    common_batch_shape,
    parameter,
    total_weight_requirement,
    without_last,
)
from ..numerics import Batch, divide, times
from ._bounded import check_base
from ._family import Family, Needs
from ._normal import Normal
from ._panels import corners, guides
from ._parameters import rebuilt, shared_with
from ._per_case import Pair

Components = Float[Array, "*batch k"]

_MOST_UNROLLED = 6


class Mixture(Family):
    """A weighted sum of laws.

    **Arguments:**

    - `components`: any family with the `k` components on the last axis of its batch, or a list of
      `k` forecasts of one family.
    - `weights`: non-negative, and divided by their sum; `[k]` or `[*batch, k]`. Equal by default.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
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

    @classmethod
    def _axes_from(cls, **given: Any) -> Axes:
        components, weights = (axes_of(given.get(name), name) for name in ("components", "weights"))
        if isinstance(given["components"], list | tuple):  # they are stacked on the last axis
            components = components[1:] + components[:1]
        return without_last(common_axes([components, weights]), 1)

    @property
    def batch_shape(self) -> Shape:
        return self.components.batch_shape[:-1]

    @property
    def has_long_formulas(self) -> bool:
        return not isinstance(self.components, Normal) or self.weights.shape[-1] > _MOST_UNROLLED

    @property
    def _is_discrete(self) -> bool:
        return self.components._is_discrete

    @property
    def _has_atoms(self) -> bool:
        return self.components._has_atoms

    def requirements(self, outcome: Array, eps: float) -> Needs:
        own = self.components.requirements(outcome[..., None], eps)
        own = _of_components(own + super().requirements(outcome, eps))
        return [*own, total_weight_requirement(self.weights)]

    def _density_requirements(self) -> Needs:
        return _of_components(self.components._density_requirements())

    def _smoothness_requirements(self) -> Needs | None:
        needs = self.components._smoothness_requirements()
        return None if needs is None else _of_components(needs)

    def _moment_requirements(self, order: int) -> tuple[Needs, Needs]:
        lower, upper = (
            [need._replace(violated=need.violated & (self.weights > 0)) for need in needs]
            for needs in map(_of_components, self.components._moment_requirements(order))
        )
        return lower, upper

    def likely_outcome(self) -> Data:
        return self._each(self.components.likely_outcome())[..., 0]

    def _each(self, value: Any) -> Components:
        return value + jnp.zeros_like(self.weights)

    def _shares(self) -> Components:
        return divide(self.weights, self.weights.sum(-1, keepdims=True))

    def _support(self) -> Pair:
        least, greatest = map(self._each, self.components._support())
        return self._pick(least, least), self._pick(greatest, -greatest)

    def _kinks(self) -> list[Array]:
        return [jax.lax.collapse(jnp.moveaxis(corners(self.components), -1, 0), 0, 2)]

    def _further_guides(self) -> list[Array]:
        return [jax.lax.collapse(jnp.moveaxis(guides(self.components), -1, 0), 0, 2)]

    def _pick(self, values: Components, cost: Components) -> Batch:
        """The value of least cost among the components that have weight."""
        cost = jnp.where(self.weights > 0, jnp.minimum(cost, jnp.finfo(cost.dtype).max), jnp.inf)
        is_best = jnp.arange(cost.shape[-1]) == jnp.argmin(cost, axis=-1, keepdims=True)
        return jnp.where(is_best, values, 0).sum(-1)

    def _moved(self, origin: Batch) -> Self | None:
        components = self.components._moved(origin[..., None])
        return None if components is None else rebuilt(self, components=components)

    def _nearest_atom(self, x: Batch) -> Batch:
        atoms = self._each(self.components._nearest_atom(x[..., None]))
        return self._pick(atoms, jnp.abs(atoms - x[..., None]))

    def _next_atom(self, x: Batch) -> Batch:
        atoms = self._each(self.components._next_atom(x[..., None]))
        return self._pick(atoms, atoms)

    def _groups(self) -> list[tuple[Family, Components]]:
        """Components and their shares: one by one if they are few, so that XLA fuses the sums."""
        k = self.weights.shape[-1]
        if k > _MOST_UNROLLED:
            return [(self.components, self._shares())]
        axis, both = self.weights.ndim - 1, (self.components, self.weights)
        groups = [
            jax.tree.map(lambda a, i=i: jax.lax.slice_in_dim(a, i, i + 1, axis=axis), both)
            for i in range(k)
        ]
        total = sum(weight for _, weight in groups)
        return [(law, divide(weight, total)) for law, weight in groups]

    def _log_density(self, x: Batch) -> Batch:
        def of(laws: Family) -> Components:
            own = laws._log_density(x[..., None])
            if not self._has_atoms:
                return own
            # Beside a probability, a density counts for nothing.
            counts = laws._is_atom(x[..., None]) == self._is_atom(x)[..., None]
            return jnp.where(counts, own, -jnp.inf)

        return _log_mean([(of(laws), shares) for laws, shares in self._groups()])

    def _log_tails(self, x: Batch) -> Pair:
        tails = self.components._log_tails(x[..., None])
        lower, upper = (_log_mean([(own, self._shares())]) for own in tails)
        return lower, upper

    def _error_and_spread(self, outcome: Batch) -> Pair:
        # About a point near the mean, so that no offset cancels, and in a unit that keeps range.
        shares = self._shares()

        def moments(at: Components) -> list[Components]:
            found = self.components._error_and_spread(at)
            return [jnp.where((shares == 0) & ~jnp.isfinite(own), 0, own) for own in found]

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
        groups = self._groups()
        own = sum(times(shares, laws._crps(outcome[..., None])) for laws, shares in groups)
        if len(groups) > 1:
            pairs = itertools.combinations(groups, 2)
            return (own - sum(itertools.starmap(_disagreement, pairs)))[..., 0]  # pyright: ignore
        k = self.weights.shape[-1]

        @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
        def add(total: Components, shift: Array) -> tuple[Components, None]:
            others = jax.tree.map(lambda a: jnp.roll(a, shift, -1), groups[0])
            # Half way round, each pair is met from both sides.
            return total + jnp.where(2 * shift == k, 0.5, 1) * _disagreement(
                groups[0], others
            ), None

        pairs = jax.lax.scan(add, jnp.zeros_like(self.weights), jnp.arange(1, k // 2 + 1))[0]
        return jnp.sum(own - pairs, axis=-1)


def _disagreement(first: Any, second: Any) -> Components:
    """`v w ∫ (F - G)²` for two normal laws with their shares. A mixture gains this on each pair."""
    (a, v), (b, w) = first, second
    # `hypot` has the wrong second derivative where its arguments are equal.
    unit = jax.lax.stop_gradient(jnp.maximum(a.scale, b.scale))
    first, second = (
        jnp.where(unit == 0, 1, s) / jnp.where(unit == 0, 1, unit) for s in (a.scale, b.scale)
    )
    joint = unit * jnp.sqrt(first**2 + second**2)
    return v * w * (Normal(a.loc, joint)._crps(b.loc) + (joint - a.scale - b.scale) / np.pi**0.5)


def _log_mean(groups: list[tuple[Components, Components]]) -> Batch:
    """`ln Σ share exp(log)`. A share of 0 keeps its derivative, as far as that is finite."""
    tops = (jnp.where(shares > 0, logs, -jnp.inf).max(-1, keepdims=True) for logs, shares in groups)
    top = jax.lax.stop_gradient(functools.reduce(jnp.maximum, tops))
    is_decided, total = jnp.isinf(top), 0
    for logs, shares in groups:
        relative = jnp.where(is_decided, 0, logs - top)
        total += jnp.sum(
            shares * jnp.exp(jnp.where(relative > 60, 60, relative)), -1, keepdims=True
        )
    return jnp.where(is_decided, top, top + jnp.log(total))[..., 0]


def _of_components(needs: Needs) -> Needs:
    """With the components as entries. Those of a mixture within count as one, and are not shown."""
    flat = (
        n._replace(violated=n.violated.any(-1), values=None) if n.per_entry else n for n in needs
    )
    return [need._replace(per_entry=True) for need in flat]


def _stacked(forecasts: Sequence[Family]) -> Family:
    for forecast in forecasts:
        check_base("Mixture", forecast)
    if len({jax.tree.structure(forecast) for forecast in forecasts}) != 1:
        given = ", ".join(type(forecast).__name__ for forecast in forecasts)
        raise TypeError(f"`components` must be of one family, given alike, got [{given}].")
    batch = common_batch_shape({f"components[{i}]": f.batch_shape for i, f in enumerate(forecasts)})
    like = np.broadcast_to(False, batch) if batch else False
    forecasts = [shared_with(forecast, components=like)[0] for forecast in forecasts]
    on_device = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(forecasts))
    axis = len(forecasts[0].batch_shape)
    return jax.tree.map(lambda *own: (jnp if on_device else np).stack(own, axis), *forecasts)
