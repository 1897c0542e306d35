"""The law of an increasing function of a variable."""

import functools
import operator
import types
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array

from ..forecasts import Data, Requirement, Shape
from ..numerics import Batch, jvp_of_moving
from ..numerics.special import first_where
from ._bounded import check_base
from ._family import Family, Needs
from ._location_scale import at_the_ends
from ._panels import fixed_quantiles
from ._per_case import Pair, per_case

Elementwise = Callable[[Array], Array]

_CHECKED_LEVELS = (1e-4, 0.01, 0.1, 0.3, 0.5, -0.3, -0.1, -0.01, -1e-4)
_STEPS_BETWEEN_LEVELS = 16


class Transformed(Family):
    """The law of `fn(X)`, for `X` of any family.

    It has the base's `[*batch]`.

    **Arguments:**

    - `base`: the law of `X`.
    - `fn`: an elementwise JAX function that increases on the base's support. What it closes over
      receives its gradient.
    - `inverse`: its inverse, which is otherwise found by bisection.
    """

    base: Family
    fn: Elementwise = eqx.field(static=True)
    inverse: Elementwise | None = eqx.field(static=True)

    def __init__(self, base: Family, fn: Elementwise, inverse: Elementwise | None = None) -> None:
        check_base("Transformed", base)
        if not callable(fn):
            raise TypeError(f"`fn` must be an elementwise function such as `jnp.exp`, got {fn!r}.")
        self.base, self.fn, self.inverse = base, _as_static(fn), _as_static(inverse)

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
        falls, values = _falls(self)
        own = Requirement("fn", need, falls > 0, values)
        found = [*self.base.requirements(outcome, eps), own]
        if self.inverse is not None:
            misses, back = _misses(self)
            found.append(Requirement("inverse", "undo `fn`", (misses > 0) & (falls == 0), back))
        return found

    def _density_requirements(self) -> Needs:
        is_flat, values = _has_flat_part(self)
        own = Requirement("fn", "have no flat part for this score", is_flat > 0, values)
        return [*self.base._density_requirements(), own]

    def _smoothness_requirements(self) -> Needs | None:
        return self.base._smoothness_requirements()

    def likely_outcome(self) -> Data:
        return self._forward(jnp.asarray(self.base.likely_outcome()))

    def _apply(self, x: Array) -> Array:
        return self.fn(x).astype(x.dtype)

    def _invert(self, y: Array) -> Array:
        assert self.inverse is not None
        return self.inverse(y).astype(y.dtype)

    def _slope(self, x: Array) -> Array:
        return jax.jvp(self._apply, (x,), (jnp.ones_like(x),))[1]

    @per_case
    def _forward(self, x: Array) -> Array:
        """`fn`, with its limits at the infinities, and no derivative where that is not finite."""
        return _forward(self, x)

    @per_case
    def _backward(self, y: Batch) -> Batch:
        """The greatest point of the base that maps to at most `y`."""
        return _backward(self, y)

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
        value = jnp.where(self.base._is_atom(behind), own, own - jnp.log(self._slope(behind)))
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


@jax.custom_jvp
def _forward(family: Transformed, x: Array) -> Array:
    y = family._apply(x)
    is_lost = jnp.isinf(x) & jnp.isnan(y)

    def with_limits() -> Array:
        far = jnp.sign(x) * _far(x)
        at_far = family._apply(far)
        return jnp.where(is_lost, jnp.where(at_far == family._apply(far / 2), at_far, x), y)

    return jax.lax.cond(is_lost.any(), with_limits, lambda: y)


@functools.partial(_forward.defjvp, symbolic_zeros=True)
def _forward_jvp(primals: Any, tangents: Any) -> Pair:
    (family, x), (changes, step) = primals, tangents
    y = _forward(family, x)
    change = jnp.zeros_like(y) + _shift(family, changes, x)
    if not isinstance(step, SymbolicZero):
        change += _or_zero(family._slope(x)) * step
    return y, change


@jax.custom_jvp
def _backward(family: Transformed, y: Batch) -> Batch:
    if family.inverse is not None:
        return family._invert(y)
    ends = (end + family._zeros() + jnp.zeros_like(y) for end in family.base._support())
    # A function that is NaN at infinity overflows on the way there.
    least, greatest = (
        jnp.where(jnp.isnan(family._apply(end)), jnp.sign(end) * _far(end), end) for end in ends
    )
    return 0 - first_where(lambda x: family._apply(0 - x) <= y, -greatest, -least)


@functools.partial(_backward.defjvp, symbolic_zeros=True)
def _backward_jvp(primals: Any, tangents: Any) -> Pair:
    """By implicit differentiation of `fn(x) = y`."""
    (family, y), (changes, step) = primals, tangents
    x = _backward(family, y)
    change = (0 if isinstance(step, SymbolicZero) else step) - _shift(family, changes, x)
    return x, _or_zero(1 / family._slope(x)) * change


def _shift(family: Transformed, changes: Any, x: Array) -> Any:
    """The change of `fn(x)` with the values that it closes over, or 0 where that is not finite."""
    leaves, structure = jax.tree.flatten(family)
    steps = jax.tree.leaves(changes)
    if all(isinstance(step, SymbolicZero) for step in steps):
        return 0
    return _or_zero(
        jvp_of_moving(lambda *own: structure.unflatten(own)._apply(x), leaves, steps)[1]
    )


def _as_static(function: Any) -> Any:
    """A module with arrays can be neither hashed nor compared. A method bound to it can."""
    has_arrays = any(map(eqx.is_array, jax.tree.leaves(function)))
    return types.MethodType(operator.call, function) if has_arrays else function


def _far(like: Array) -> float:
    """Its square is still finite."""
    return float(jnp.finfo(like.dtype).max) ** 0.4


def _or_zero(slope: Array) -> Array:
    return jnp.where(jnp.isfinite(slope), slope, 0)


@per_case
def _falls(family: Transformed) -> tuple[Batch, Array]:
    """Whether `fn` fails to increase, as 0 or 1, and its values at some quantiles of the base."""
    x, y, is_flat = _at_quantiles(family)
    least, greatest = family._support()
    falls = (y[1:] < y[:-1]).any(0) | ((family._slope(x) < 0) | jnp.isnan(y)).any(0)
    falls |= (y[0] < least) | (y[-1] > greatest) | jnp.isnan(least) | jnp.isnan(greatest)
    if not family._is_discrete:
        # A flat part is an atom, which quadrature can allow for only at an end.
        is_flat &= (y[1:] > least) & (y[:-1] < greatest)
    falls |= is_flat.any(0) | _turns_between(family, x, y)
    return (falls & ~family.has_missing()).astype(x.dtype), jnp.moveaxis(y, 0, -1)


@per_case
def _has_flat_part(family: Transformed) -> tuple[Batch, Array]:
    """As 0 or 1, and the values of `fn` at some quantiles of the base."""
    x, y, is_flat = _at_quantiles(family)
    return is_flat.any(0).astype(x.dtype), jnp.moveaxis(y, 0, -1)


@per_case
def _misses(family: Transformed) -> tuple[Batch, Array]:
    """Whether `inverse` fails to undo `fn` at some quantiles, as 0 or 1, and its values there."""
    x, y = (own[1:-1] for own in _at_quantiles(family)[:2])
    back = family._invert(y)
    # It is compared after `fn` again, since any point of a flat part will do.
    rounding = jnp.finfo(x.dtype).eps * (jnp.abs(y) + jnp.abs(x * family._slope(x)))
    is_close = jnp.abs(family._forward(back) - y) <= 1e-3 * (y[-1] - y[0]) + 64 * rounding
    least, greatest = family._support()
    can_tell = (y > least) & (y < greatest) & jnp.isfinite(rounding + y[-1] - y[0])
    return (can_tell & ~is_close).any(0).astype(x.dtype), jnp.moveaxis(back, 0, -1)


def _at_quantiles(family: Transformed) -> tuple[Array, Array, Array]:
    """Some quantiles of the base, `fn` at them, and where it is flat or merges two atoms."""
    base = family.base
    x = fixed_quantiles(base, *_CHECKED_LEVELS)
    y, slope = family._forward(x), family._slope(x)
    if family._is_discrete:
        return x, y, (family._forward(base._next_atom(x)) <= y) & (x < base._support()[1])
    return x, y, (slope[1:] == 0) & (slope[:-1] == 0) & (x[1:] > x[:-1])


def _turns_between(family: Transformed, x: Array, y: Array) -> Array:
    """Whether `fn` falls, or is flat inside its range, on a finer grid between the points `x`."""
    shares = jnp.linspace(0, 1, _STEPS_BETWEEN_LEVELS + 1, dtype=x.dtype)
    fine = x[:-1] + jnp.expand_dims(shares, range(1, x.ndim + 1)) * (x[1:] - x[:-1])
    if family._is_discrete:
        fine = family.base._nearest_atom(fine)
    values, slope = family._forward(fine), family._slope(fine)
    # Close points may be out of order by rounding alone.
    noise = 64 * jnp.finfo(x.dtype).eps * (jnp.abs(y[1:]) + jnp.abs(y[:-1]))
    falls = (values[1:] < values[:-1] - noise) | (slope[1:] * (x[1:] - x[:-1]) < -noise)
    is_level = (slope[1:] == 0) & (slope[:-1] == 0) & (values[1:] == values[:-1])
    is_inside = (values[1:] > y[0] + noise) & (values[1:] < y[-1] - noise)
    return (falls | (is_level & is_inside & (fine[1:] > fine[:-1]))).any((0, 1))
