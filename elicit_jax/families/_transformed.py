"""The law of an increasing function of a variable."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import Data, Requirement, Shape
from ..numerics import Batch, call_isolated
from ..numerics.special import first_where, with_slopes
from ._bounded import check_base
from ._family import Family, Needs
from ._location_scale import at_the_ends
from ._panels import fixed_quantiles
from ._per_case import Pair, per_case

Elementwise = Callable[[Array], Array]

_CHECKED_LEVELS = (1e-4, 0.01, 0.1, 0.3, 0.5, -0.3, -0.1, -0.01, -1e-4)


class Transformed(Family):
    """The law of `fn(X)`, for `X` of any family.

    It has the base's `[*batch]`.

    **Arguments:**

    - `base`: the law of `X`.
    - `fn`: an elementwise JAX function that increases on the base's support. It is compiled in.
    - `inverse`: its inverse, which is otherwise found by bisection.
    """

    base: Family
    fn: Elementwise = eqx.field(static=True)
    inverse: Elementwise | None = eqx.field(static=True)

    def __init__(self, base: Family, fn: Elementwise, inverse: Elementwise | None = None) -> None:
        check_base("Transformed", base)
        if not callable(fn):
            raise TypeError(f"`fn` must be an elementwise function such as `jnp.exp`, got {fn!r}.")
        self.base, self.fn, self.inverse = base, fn, inverse

    @property
    def batch_shape(self) -> Shape:
        return self.base.batch_shape

    @property
    def _is_discrete(self) -> bool:
        return self.base._is_discrete

    @property
    def _has_atoms(self) -> bool:
        return self.base._has_atoms

    def requirements(self, outcome: Array, eps: float) -> Needs:
        need = "be defined and increasing on the base's support"
        falls, _, values = _trend(self)
        own = Requirement("fn", need, falls > 0, values)
        return [*self.base.requirements(outcome, eps), own]

    def _density_requirements(self) -> Needs:
        _, is_flat, values = _trend(self)
        own = Requirement("fn", "have no flat part for this score", is_flat > 0, values)
        return [*self.base._density_requirements(), own]

    def _smoothness_requirements(self) -> Needs | None:
        return self.base._smoothness_requirements()

    def likely_outcome(self) -> Data:
        return self._forward(jnp.asarray(self.base.likely_outcome()))

    def _forward(self, x: Array) -> Array:
        """`fn`, with its limits at the infinities, and no derivative where that is not finite."""
        fn = self.fn

        def value(x: Array) -> Array:
            y, far = _apply(fn, x), jnp.sign(x) * _far(x)
            limit = jnp.where(_apply(fn, far) == _apply(fn, far / 2), _apply(fn, far), x)
            return jnp.where(jnp.isinf(x) & jnp.isnan(y), limit, y)

        return with_slopes(value, lambda _, x: [_or_zero(_slope(fn, x))])(x)

    def _backward(self, y: Batch) -> Batch:
        """The greatest point of the base that maps to at most `y`."""
        fn, inverse = self.fn, self.inverse

        def search(y: Batch, least: Batch, greatest: Batch) -> Batch:
            if inverse is not None:
                return _apply(inverse, y)
            # A function that is NaN at infinity overflows on the way there.
            least, greatest = (
                jnp.where(jnp.isnan(_apply(fn, end)), jnp.sign(end) * _far(end), end)
                for end in (least, greatest)
            )
            return 0 - first_where(lambda x: _apply(fn, 0 - x) <= y, -greatest, -least)

        ends = (jax.lax.stop_gradient(end + jnp.zeros_like(y)) for end in self.base._support())
        return with_slopes(search, lambda x, *_: [_or_zero(1 / _slope(fn, x))])(y, *ends)

    def _support(self) -> tuple[Any, Any]:
        least, greatest = (self._forward(self._zeros() + end) for end in self.base._support())
        return least, greatest

    def _kinks(self) -> list[Array]:
        return [self._forward(points) for points in self.base._kinks()]

    def _further_guides(self) -> list[Array]:
        return [self._forward(points) for points in self.base._further_guides()]

    def _in_base(self, y: Batch) -> Batch:
        """The point of the base behind `y`. Rounding in `fn` must not move it off an atom."""
        x = self._backward(y)
        if not self._has_atoms:
            return x
        atom = self.base._nearest_atom(x)
        is_on_it = jnp.abs(self._forward(atom) - y) <= 4 * jnp.finfo(y.dtype).eps * jnp.abs(y)
        return jnp.where(is_on_it, atom, x)

    def _nearest_atom(self, x: Batch) -> Batch:
        if not self._has_atoms:
            return super()._nearest_atom(x)
        behind = _behind(self, x)
        atom = self.base._nearest_atom(behind)
        return jnp.where(atom == behind, x, jnp.where(jnp.isinf(atom), atom, self._forward(atom)))

    def _next_atom(self, x: Batch) -> Batch:
        return self._forward(self.base._next_atom(self._in_base(x)))

    @per_case
    def _log_density(self, x: Batch) -> Batch:
        behind, (least, greatest) = self._in_base(x), self._support()
        own = self.base._log_density(behind)
        value = jnp.where(self.base._is_atom(behind), own, own - jnp.log(_slope(self.fn, behind)))
        slack = 4 * jnp.finfo(x.dtype).eps * jnp.abs(x)
        is_outside = (x + slack < least) | (x - slack > greatest) | (own == -jnp.inf)
        is_outside |= (x <= least) & jnp.isinf(self.base._support()[0])
        return jnp.where(is_outside | jnp.isinf(x), -jnp.inf, value)

    @per_case
    def _log_tails(self, x: Batch) -> Pair:
        least, greatest = self._support()
        return at_the_ends(x < least, x >= greatest, *self.base._log_tails(self._in_base(x)))

    @per_case
    def _quantile(self, below: Batch, above: Batch) -> Batch:
        return self._forward(self.base._quantile(below, above))


_behind = per_case(Transformed._in_base)


def _apply(fn: Elementwise, x: Array) -> Array:
    return call_isolated(fn, x).astype(x.dtype)


def _slope(fn: Elementwise, x: Array) -> Array:
    return jax.jvp(lambda own: _apply(fn, own), (x,), (jnp.ones_like(x),))[1]


def _far(like: Array) -> float:
    """Its square is still finite."""
    return float(jnp.finfo(like.dtype).max) ** 0.4


def _or_zero(slope: Array) -> Array:
    return jnp.where(jnp.isfinite(slope), slope, 0)


@per_case
def _trend(family: Transformed) -> tuple[Batch, Batch, Array]:
    """Whether `fn` falls or is flat among some quantiles of the base, as 0 or 1, and its values."""
    x = fixed_quantiles(family.base, *_CHECKED_LEVELS)
    y, slope = family._forward(x), _slope(family.fn, x)
    falls = (y[1:] < y[:-1]).any(0) | ((slope < 0) | jnp.isnan(y)).any(0)
    is_flat = (slope[1:] == 0) & (slope[:-1] == 0) & (x[1:] > x[:-1])
    # A flat part is an atom, which quadrature can allow for only at an end.
    least, greatest = family._support()
    falls |= (y[0] < least) | (y[-1] > greatest) | jnp.isnan(least) | jnp.isnan(greatest)
    if family._is_discrete:  # there it merges atoms
        is_flat = (family._forward(family.base._next_atom(x)) <= y) & (
            x < family.base._support()[1]
        )
        falls |= is_flat.any(0)
    else:
        falls |= (is_flat & (y[1:] > least) & (y[:-1] < greatest)).any(0)
    falls &= ~family.has_missing()
    return falls.astype(x.dtype), is_flat.any(0).astype(x.dtype), jnp.moveaxis(y, 0, -1)
