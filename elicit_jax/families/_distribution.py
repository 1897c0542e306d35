"""Distributions of other libraries, as families."""

import math
from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..forecasts import Data, Requirement, Shape, as_data, shape_of
from ..numerics import Batch
from ..numerics.special import clamp, log1mexp, log_or_least
from ._family import Family, Needs
from ._location_scale import at_the_ends
from ._panels import fixed_quantiles
from ._per_case import Pair, per_case

# NumPyro's and Distrax's names for the distribution whose last batch axis holds the components.
_COMPONENTS = ("component_distribution", "components_distribution")


class _Rebuild(eqx.Module):
    structure: Any
    fixed: tuple[Any, ...]
    is_discrete: bool
    first_event: Shape

    def __call__(self, parameters: list[Array]) -> Any:
        rest = iter(parameters)
        return self.structure.unflatten(next(rest) if own is None else own for own in self.fixed)


class Distribution(Family):
    """Any law of one number that has `log_prob` and `cdf`, such as NumPyro's or Distrax's.

    The object must be a pytree of its parameters, unless it is a single law. What is not its own
    `log_prob` is found by quadrature of its `cdf`, and is no more accurate than that.

    The object's batch shape is the forecast's `[*batch]`.
    """

    parameters: list[Data]
    """The object's floating arrays with the batch axes first."""
    rebuild: _Rebuild = eqx.field(static=True)

    def __init__(self, obj: Any) -> None:
        if not all(callable(getattr(obj, name, None)) for name in ("log_prob", "cdf")):
            raise TypeError(f"`obj` needs `log_prob` and `cdf`, got {type(obj).__name__}.")
        if tuple(getattr(obj, "event_shape", ())):
            raise TypeError(
                f"`obj` must be a law of one number, got event shape {obj.event_shape}."
            )
        batch = getattr(obj, "batch_shape", None)
        batch = jax.eval_shape(obj.log_prob, 0.0).shape if batch is None else tuple(batch)
        leaves, structure = jax.tree.flatten(obj)
        arrays, events = list(filter(_is_number, leaves)), _event_ndims(obj, batch)
        if batch and not arrays:
            raise TypeError(f"`obj` must be a pytree to have a batch, got {type(obj).__name__}.")
        self.parameters = [
            _with_batch(as_data(a, "obj"), batch, events[id(a)]) for a in arrays
        ] or [0.0]
        fixed = tuple(None if _is_number(leaf) else leaf for leaf in leaves)
        is_discrete = getattr(getattr(obj, "support", None), "is_discrete", False)
        self.rebuild = _Rebuild(
            structure,
            fixed,
            bool(is_discrete),
            shape_of(self.parameters[0])[len(batch) :],
        )

    @property
    def batch_shape(self) -> Shape:
        shape = shape_of(self.parameters[0])
        return shape[: len(shape) - len(self.rebuild.first_event)]

    @property
    def _is_discrete(self) -> bool:
        return self.rebuild.is_discrete

    def placeholder(self) -> Self:
        return jax.tree.map(lambda leaf: jnp.full_like(leaf, 0.5), self)

    def requirements(self, outcome: Array, eps: float) -> Needs:
        least, greatest = _ends(self)
        return [Requirement("obj", "have a support that is not empty", least > greatest, greatest)]

    def _smoothness_requirements(self) -> Needs | None:
        return None if self._is_discrete else []

    def _each_case(self, function: Callable[[Any, Array], Any], x: Any) -> Batch:
        """`function(obj, x)` for one law at a time, so that the batch may be cut and joined."""

        def one(parameters: list[Array], x: Array) -> Array:
            # The object may remember its first batch shape, and broadcast to that.
            return jnp.ravel(function(self.rebuild(parameters), x))[0].astype(x.dtype)

        ndim, dtype = len(self.batch_shape), self.parameters[0].dtype
        batch = jnp.broadcast_shapes(self.batch_shape, jnp.shape(x))
        parameters = [jnp.broadcast_to(a, batch + a.shape[ndim:]) for a in self.parameters]
        for _ in batch:
            one = jax.vmap(one)
        return one(parameters, jnp.broadcast_to(jnp.asarray(x, dtype), batch))

    def _support(self) -> Pair:
        def end(name: str, default: float) -> Batch:
            return self._each_case(
                lambda obj, _: getattr(getattr(obj, "support", None), name, default), 0.0
            )

        return end("lower_bound", -math.inf), end("upper_bound", math.inf)

    def _further_guides(self) -> list[Array]:
        # An object need not say where its support ends.
        eps = float(jnp.finfo(self.parameters[0].dtype).eps)
        return [fixed_quantiles(self, eps, -eps)]

    @per_case
    def _error_and_spread(self, outcome: Batch) -> Pair:
        # A cdf rounds to 1 long before a heavy tail stops counting, so the object's word is better.
        try:
            mean, variance = (
                self._each_case(lambda o, _, i=i: _own_moments(o)[i], outcome) for i in (0, 1)
            )
        except AttributeError, NotImplementedError:
            return super()._error_and_spread(outcome)
        return outcome - mean, jnp.sqrt(variance)

    @per_case
    def _log_density(self, x: Batch) -> Batch:
        least, greatest = self._support()
        is_outside = (x < least) | (x > greatest) | jnp.isinf(x)
        if self._is_discrete:
            is_outside |= jnp.floor(x) < x
        return jnp.where(is_outside, -jnp.inf, self._each_case(lambda o, x: o.log_prob(x), x))

    @per_case
    def _log_tails(self, x: Batch) -> Pair:
        least, greatest = self._support()
        cdf = _finite_slopes(self._each_case(_cdf, jnp.floor(x) if self._is_discrete else x))
        # Where the object does not state an end of its support, its cdf is NaN beyond it.
        far = jnp.finfo(x.dtype).max ** 0.25
        ends_below, ends_above = (jnp.isnan(self._each_case(_cdf, own)) for own in (-far, far))
        cdf = jnp.where(jnp.isnan(cdf) & (ends_below != ends_above), ends_above, cdf)
        lower = log_or_least(clamp(cdf, 0, 1))
        is_under = x < least if self._is_discrete else x <= least
        return at_the_ends(is_under, x >= greatest, lower, log1mexp(lower))


_ends = per_case(lambda family: family._support())  # by name, since a stand-in overrides it


def _cdf(obj: Any, x: Array) -> Array:
    return obj.cdf(x)


@jax.custom_jvp
def _finite_slopes(x: Array) -> Array:
    """Autodiff of a smooth cdf may give infinity at single points, as of Student's t at 0."""
    return x


_finite_slopes.defjvps(lambda tangent, *_: jnp.where(jnp.isfinite(tangent), tangent, 0))


def _own_moments(obj: Any) -> tuple[Any, Any]:
    mean, variance = (own() if callable(own) else own for own in (obj.mean, obj.variance))
    return mean, variance


def _is_number(leaf: Any) -> bool:
    return eqx.is_array_like(leaf) and not isinstance(leaf, bool)


def _event_ndims(obj: Any, batch: Shape) -> dict[int, int]:
    """For each array in the object, by `id`: how many of its last axes belong to one law.

    Shapes alone cannot tell, if the batch is as long as a mixture has components. So each array is
    measured against the batch of the innermost distribution that holds it.
    """
    found = {id(leaf): _beyond(shape_of(leaf), batch) for leaf in jax.tree.leaves(obj)}
    components = [getattr(obj, name, None) for name in _COMPONENTS]
    for part in jax.tree.leaves(getattr(obj, "__dict__", {}), is_leaf=_has_batch):
        if _has_batch(part):
            extra = any(part is own for own in components)
            inner = _event_ndims(part, tuple(part.batch_shape))
            found |= {key: ndim + extra for key, ndim in inner.items()}
    return found


def _has_batch(value: Any) -> bool:
    return hasattr(value, "batch_shape") and hasattr(value, "log_prob")


def _beyond(shape: Shape, batch: Shape) -> int:
    """The number of axes after the batch's, or of all if the array does not start with those."""
    pairs = zip(shape[: len(batch)][::-1], batch[::-1], strict=False)
    fits = all(own in (1, size) for own, size in pairs)
    return len(shape[len(batch) :]) if fits else len(shape)


def _with_batch(array: Data, batch: Shape, event_ndim: int) -> Data:
    shape = shape_of(array)
    full = batch + shape[max(len(shape) - event_ndim, 0) :]
    if shape == full:
        return array
    return (jnp if isinstance(array, jax.Array) else np).broadcast_to(array, full)
