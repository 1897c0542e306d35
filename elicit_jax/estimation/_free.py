"""A model's parameters as one vector of unconstrained numbers."""

import dataclasses
import itertools
from collections.abc import Collection, Hashable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..forecasts import REAL, Domain, Forecast, Shape, domains_of


@dataclasses.dataclass(frozen=True)
class Slot:
    """A leaf of the model that is estimated."""

    position: int
    domain: Domain
    free_shape: Shape


@dataclasses.dataclass(frozen=True)
class Layout:
    structure: Hashable
    slots: tuple[Slot, ...]

    def values(self, free: Float[Array, " p"]) -> list[Array]:
        """Each slot's parameter."""
        ends = itertools.accumulate(int(np.prod(slot.free_shape)) for slot in self.slots)
        parts = jnp.split(free, list(ends))  # the last holds what is not the model's
        pairs = zip(self.slots, parts, strict=False)
        return [slot.domain.from_free(part.reshape(slot.free_shape)) for slot, part in pairs]  # pyright: ignore

    def model(self, leaves: list[Any], values: list[Any]) -> Any:
        own = {slot.position: value for slot, value in zip(self.slots, values, strict=True)}
        return jax.tree.unflatten(self.structure, [own.get(i, x) for i, x in enumerate(leaves)])  # pyright: ignore


def name_of(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".") or "model"


def lay_out(model: Any, fixed: Collection[str]) -> tuple[Layout, np.ndarray]:
    """Which leaves are estimated, and their starting values. Call it with x64 on."""
    pairs, structure = jax.tree.flatten_with_path(model)
    slots, starts, names = [], [], set()
    for position, (path, leaf) in enumerate(pairs):
        name = name_of(path)
        domain = _domain_at(model, path, leaf)
        own_names = {name, name.rpartition(".")[2]}
        names |= own_names
        if domain is None or domain.to_free is None or own_names & set(fixed):
            continue
        start = np.asarray(domain.to_free(jnp.asarray(np.array(leaf, np.float64))))
        if not np.isfinite(start).all():
            raise ValueError(f"`{name}` must start strictly inside its range, got {leaf}.")
        slots.append(Slot(position, domain, start.shape))
        starts.append(start.ravel())
    if unknown := set(fixed) - names:
        raise ValueError(f"`fixed` names {sorted(unknown)}, but the model has {sorted(names)}.")
    if not slots:
        raise ValueError("`model` has nothing to estimate: no floating field or parameter is free.")
    return Layout(structure, tuple(slots)), np.concatenate(starts)


def _domain_at(model: Any, path: tuple[Any, ...], leaf: Any) -> Domain | None:
    owner, is_given = model, False
    for step in path:
        if isinstance(owner, eqx.Module) and step.name in (declared := domains_of(owner)):
            return declared[step.name]
        is_given |= isinstance(owner, Forecast)
        owner = _child(owner, step)
    is_floating = isinstance(leaf, float) or eqx.is_inexact_array(leaf)
    return REAL if not is_given and (is_floating or not path) else None


def _child(node: Any, key: Any) -> Any:
    children, _ = jax.tree.flatten_with_path(node, is_leaf=lambda own: own is not node)
    return next(child for (own,), child in children if own == key)
