"""A vector function of one variable as piecewise polynomials, with its integral."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from numpy.polynomial import legendre, polynomial

from ._look_up import look_up

_ORDER = 8
_MOST_PANELS = 3000
_NODES = legendre.leggauss(_ORDER)[0]
_CHECKS = np.array([-0.999, 0.0, 0.999])  # they see a kink that lies outside the nodes
_FIT = np.linalg.inv(polynomial.polyvander(_NODES, _ORDER - 1))


class Panels(eqx.Module):
    """Each panel has polynomials in a variable that runs from -1 to 1 across it."""

    edges: Float[np.ndarray, " panels+1"]
    coefficients: Float[np.ndarray, "panels functions terms"]

    def __call__(self, t: Any, function: Any = None) -> Any:
        """Of NumPy arrays that broadcast, or of JAX scalars. By default, all the functions."""
        read: Callable[[Any, Any], Any]
        panel: Any
        if isinstance(t, np.ndarray):
            panel, read = np.searchsorted(self.edges[1:-1], t, "right"), operator.getitem
        else:
            panel = jnp.sum(jnp.asarray(self.edges[1:-1], t.dtype) <= t)
            read = functools.partial(look_up, like=t)
        low, high = read(self.edges, panel), read(self.edges, panel + 1)
        u = 2 * (t - low) / (high - low + (high == low)) - 1  # float32 can close a narrow panel
        terms = read(self.coefficients, panel if function is None else (panel, function))
        total = terms[..., -1]
        for power in reversed(range(terms.shape[-1] - 1)):
            total = total * u + terms[..., power]
        return total

    def integral(self, origins: Float[np.ndarray, " functions"]) -> Panels:
        """The antiderivatives, each 0 at the edge nearest its origin."""
        half = np.diff(self.edges)[:, None, None] / 2
        terms = polynomial.polyint(self.coefficients * half, lbnd=-1, axis=-1)
        whole = terms.sum(-1)
        # Summed outwards from the origin, so that a far panel's size cannot swamp a near one.
        first = np.abs(self.edges[:, None] - origins).argmin(axis=0)
        after = np.arange(len(whole))[:, None] >= first
        rising, falling = np.where(after, whole, 0), np.where(after, 0, whole)
        terms[..., 0] += rising.cumsum(0) - rising - falling[::-1].cumsum(0)[::-1]
        return Panels(self.edges, terms)


def fit_panels(
    function: Callable[[np.ndarray], np.ndarray], edges: np.ndarray, scale: float
) -> Panels | None:
    """Halve each panel until its error, integrated, is below 1e-12 `scale`. `None` if that fails.

    `function` maps `[m]` points to `[m, functions]` values of order 1.
    """
    low, high = edges[:-1], edges[1:]
    starts, fits = [], []
    while len(low):
        points = low[:, None] + (high - low)[:, None] * (np.r_[_NODES, _CHECKS] + 1) / 2
        values = function(points.ravel()).reshape(*points.shape, -1)
        if not np.isfinite(values).all() or len(starts) + len(low) > _MOST_PANELS:
            return None
        terms = _FIT @ values[:, :_ORDER]
        misfit = np.abs(polynomial.polyvander(_CHECKS, _ORDER - 1) @ terms - values[:, _ORDER:])
        error = misfit.max(axis=(1, 2)) / np.maximum(np.abs(values).max(axis=(1, 2)), 1)
        good = (error * (high - low) < 1e-12 * scale) | (error < 1e-10)
        starts += list(low[good])
        fits += list(terms[good].mT)
        middle = (low + high)[~good] / 2
        low, high = np.r_[low[~good], middle], np.r_[middle, high[~good]]
    order = np.argsort(starts)
    return Panels(np.r_[np.array(starts)[order], edges[-1]], np.array(fits)[order])
