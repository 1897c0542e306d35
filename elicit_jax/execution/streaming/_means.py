"""Weighted sums by group, in float64: of one slab, of all slabs, and of all processes."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from .._average import is_bad_weight, weighted
from ._part import Part

MOST_GROUPS = 1 << 24


class Sums(NamedTuple):
    first_group: int
    table: np.ndarray
    """A row for each group: its weight, then the weighted sum of each entry of the result."""


def sums_of(part: Part, scores: Any) -> Sums:
    weights = groups = None
    if "weights" in part.whole:
        weights = part.per_case("weights")
        part.require("weights", "be finite and not negative", weights, is_bad_weight(weights))
        weights = weights.astype(np.float64).reshape(-1)
    first = 0
    if "groups" in part.whole:
        groups = part.per_case("groups")
        is_bad = ~((groups >= 0) & (groups < np.int64(MOST_GROUPS)))
        part.require("groups", f"be a number from 0 to {MOST_GROUPS - 1}", groups, is_bad)
        groups = groups.astype(np.intp).reshape(-1)
        first = int(groups.min()) if part.size else 0
        groups -= first

    def total(terms: np.ndarray | None) -> np.ndarray:
        if groups is not None:
            return np.bincount(groups, terms)
        return np.array([part.size if terms is None else terms.sum(dtype=np.float64)])

    columns = (
        column
        for own in jax.tree.leaves(scores)
        for column in own.reshape(part.size, math.prod(own.shape[len(part.shape) :])).T
    )
    with np.errstate(all="ignore"):
        terms = columns if weights is None else (weighted(own, weights) for own in columns)
        totals = [total(weights), *map(total, terms)]
    return Sums(first, np.stack(totals, axis=1, dtype=np.float64))


class Totals:
    """The sums so far. The number of groups is known only at the end."""

    def __init__(self) -> None:
        self._table, self._n_groups = np.zeros((0, 0)), 0

    def add(self, sums: Sums) -> None:
        end = sums.first_group + len(sums.table)
        self._n_groups = max(self._n_groups, end)
        if end > len(self._table) or not self._table.size:
            grown = np.zeros((min(2 * end, MOST_GROUPS), sums.table.shape[1]))
            grown[: len(self._table), : self._table.shape[1]] = self._table
            self._table = grown
        with np.errstate(all="ignore"):
            self._table[sums.first_group : end] += sums.table

    def join_processes(self, has_failed: bool) -> None:
        """Add the other processes' sums. Each must call this, even to say that it has failed."""
        own = (-1, -1) if has_failed else (self._n_groups, self._table.shape[1])
        lengths, widths = _from_all(np.array(own, np.int32)).T
        if has_failed:
            return
        if lengths.min() < 0:
            raise RuntimeError(f"`evaluate` failed in process {lengths.argmin()}.")
        if widths.min() < widths.max():
            raise ValueError("The processes' scores have different shapes.")
        self._n_groups = int(lengths.max())
        table = np.zeros((self._n_groups + 1, widths[0]))  # a spare row, so that it is never empty
        table[: own[0]] = self._table[: own[0]]
        # As bits, because some devices have no float64.
        with np.errstate(all="ignore"):
            self._table = _from_all(table.view(np.uint32)).view(np.float64).sum(axis=0)

    def means(self, like: Any, is_grouped: bool) -> Any:
        """Shaped as the arrays in `like`, after an axis for the groups if there are any."""
        table = self._table[: self._n_groups]
        with np.errstate(all="ignore"):
            means = table[:, 1:] / table[:, :1]
        leaves, structure = jax.tree.flatten(like)
        parts = np.split(means, np.cumsum([leaf.size for leaf in leaves])[:-1], axis=1)
        shaped = (p.reshape(len(p), *leaf.shape) for p, leaf in zip(parts, leaves, strict=True))
        return structure.unflatten(own if is_grouped else own[0] for own in shaped)


def _from_all(array: np.ndarray) -> np.ndarray:
    from jax.experimental.multihost_utils import process_allgather

    return np.array(process_allgather(array))
