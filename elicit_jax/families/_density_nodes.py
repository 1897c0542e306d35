"""Densities on nodes whose weights integrate functions of them. An atom is a node of weight 1."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..numerics.special import double_exponential_rule, panel_nodes
from ._panels import Points, bulk_of, centred, landmarks, reach_of
from ._per_case import huge_per_case

if TYPE_CHECKING:
    from ._family import Family

Nodes = Float[Array, "*batch n"]

MOST_COUNTED_NODES = 1024
_TOLERANCE = 1e-3


@huge_per_case
def density_nodes(family: "Family") -> tuple[Nodes, Nodes]:
    """The weights, and the log density."""
    family, _, points = (family, 0, None) if family._is_discrete else centred(family)
    _, weights, log_density = _on_nodes([family], points)
    return weights, log_density


@huge_per_case
def joint_nodes(pair: Any) -> tuple[Nodes, ...]:
    """The nodes of a `Pair` of laws, their weights, and the log density of each law."""
    laws = pair.p, pair.q
    points = None if pair.p._is_discrete else jnp.concatenate([landmarks(law) for law in laws])
    return _on_nodes(laws, points)


def nodes_of_rank(laws: Sequence["Family"], values: Nodes, rank: int) -> Nodes:
    """Of values at the nodes of laws that are not discrete, those at one position in each panel."""
    count, has_atoms = len(double_exponential_rule(values.dtype).weight), _have_atoms(laws)
    panels = (values.shape[-1] - has_atoms) // (count + has_atoms)
    return values[..., rank % count * panels : (rank % count + 1) * panels]


def finished(laws: Sequence["Family"], terms: Nodes, sizes: Nodes | float = 0.0) -> Array:
    """1, or NaN if the terms of an integral still count at the outermost nodes, beside `sizes`."""
    if laws[0]._is_discrete:
        return jnp.ones_like(terms[..., 0])
    outermost = sum(jnp.abs(nodes_of_rank(laws, terms, rank)).sum(-1) for rank in (0, -1))
    whole = jnp.sum(jnp.abs(terms) + jnp.abs(sizes), axis=-1)
    return jnp.where(outermost > _TOLERANCE * whole, jnp.nan, 1)


def _have_atoms(laws: Sequence["Family"]) -> bool:
    return any(law._has_atoms for law in laws)


def _on_nodes(laws: Sequence["Family"], points: Points | None) -> tuple[Nodes, ...]:
    x, weights = _counted(laws) if points is None else _between(laws, points)
    logs = [law._log_density(x) for law in laws]
    if _have_atoms(laws):  # beside a probability, a density counts for nothing
        pairs = zip(laws, logs, strict=True)
        logs = [
            jnp.where(law._is_atom(x) == _is_atom(laws, x), own, -jnp.inf) for law, own in pairs
        ]
    for own in logs:  # a node that was rounded onto a pole
        weights = jnp.where(own == jnp.inf, 0, weights)
    for own in logs:  # no node comes close to a pole that is not at 0
        lost = jnp.abs(jnp.sum(weights * jnp.exp(jnp.where(weights == 0, 0, own)), axis=0) - 1)
        weights = weights * jnp.where(lost < _TOLERANCE, 1, jnp.nan)
    logs = [jnp.where(weights == 0, -jnp.inf, own) for own in logs]
    return tuple(jnp.moveaxis(own, 0, -1) for own in (x, weights, *logs))


def _is_atom(laws: Sequence["Family"], x: Points) -> Array:
    return functools.reduce(jnp.logical_or, (law._is_atom(x) for law in laws))


def _between(laws: Sequence["Family"], points: Points) -> tuple[Points, Points]:
    """For the panels between the points, and for the atoms among the points."""
    edges, rule = jnp.sort(points, axis=0), double_exponential_rule(points.dtype)
    position, weight = (jnp.expand_dims(own, range(1, edges.ndim + 1)) for own in rule)
    x, slope = panel_nodes(edges[:-1], edges[1:], reach_of(points), position)
    x, weights = (jax.lax.collapse(own, 0, 2) for own in (x, slope * weight))
    if not _have_atoms(laws):
        return x, weights
    is_new = jnp.concatenate([jnp.ones_like(edges[:1], bool), edges[1:] > edges[:-1]])
    weights = [jnp.where(_is_atom(laws, x), 0, weights), is_new & _is_atom(laws, edges)]
    return jnp.concatenate([x, jnp.where(jnp.isinf(edges), 0, edges)]), jnp.concatenate(weights)


def _counted(laws: Sequence["Family"]) -> tuple[Points, Points]:
    """The atoms of discrete laws, with NaN for weights if there are too many."""
    ends = jnp.concatenate([bulk_of(law) for law in laws])
    first, last = ends.min(0), ends.max(0)

    def step(x: Array, _: None) -> tuple[Array, Array]:
        return functools.reduce(jnp.minimum, (law._next_atom(x) for law in laws)), x

    beyond, x = jax.lax.scan(step, first, length=MOST_COUNTED_NODES)
    return x, jnp.where(beyond > last, x <= last, jnp.nan).astype(x.dtype)
