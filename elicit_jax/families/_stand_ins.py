"""Stand-ins for users' code in a family: a subclass's formulas, or what a wrapper calls.

Quadrature and `casewise` call a formula with ever new shapes, some only when a program is lowered.
So each is traced for one case, and mapped. Its constants become parameters of the family, with the
batch axes first, and so pass through `casewise` and the custom rules as the others do.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..execution import (
    ReadsTracer,
    Request,
    Source,
    StandIn,
    Trace,
    in_children,
    is_host_call,
    is_library_function,
    overridden,
    replaying,
    split,
    trace,
    traces_of_overrides,
    with_stand_ins,
)
from ..forecasts import Data
from ..kernels import casewise, inside_casewise, no_mesh, without_mesh
from ..numerics import Batch, Shape, aligned
from ._distribution import Distribution
from ._family import Family
from ._transformed import Transformed

_OF_OBJECT = ("_log_density", "_log_tails", "_support", "_error_and_spread")
_POINTS = ("_kinks", "_further_guides")  # these give lists of `[count, *batch]`
_FORMULAS = (
    *_OF_OBJECT,
    *_POINTS,
    *("_quantile", "_crps", "_variance", "_log_power_integral"),
    *("_log_tails_before", "_nearest_atom", "_next_atom"),
)

_PLAIN = {type(None), bool}
_USUAL_LITERALS = (0, 0.5, 1, 2)  # of either sign; most formulas have several
_LARGEST_PARAMETER = 4  # entries; a larger constant would be copied into every case


@with_stand_ins.register
def with_family_stand_ins(family: Family, sources: list[Source]) -> Any:
    names = {name for name in overridden(type(family)) if name in _FORMULAS}
    others = [name for name in overridden(type(family)) if name not in names]
    copy = in_children(family, sources)
    fields = vars(copy)
    if isinstance(family, Distribution) and not _is_plain_numpyro(family):
        names.update(_OF_OBJECT)
        fields = fields | {"rebuild": dataclasses.replace(family.rebuild, structure=None, fixed=())}
    if isinstance(family, Transformed):
        for field, method in [("fn", "_apply"), ("inverse", "_invert")]:
            if fields[field] is not None and not is_library_function(fields[field]):
                names.add(method)
                fields = fields | {field: jnp.positive}  # never called
    if not names and not others:
        return copy
    sources.append(functools.partial(_trace_one_case, family))
    stand_in = StandIn(len(sources) - 1, overrides=_checked_overrides(family, others))
    return replaying(type(family), tuple(sorted(names)), _replay, fields, stand_in)


def _checked_overrides(family: Family, names: list[str]) -> tuple[Any, ...]:
    overrides = traces_of_overrides(family, names, inside_casewise)
    for name, traced in overrides:
        # What `LocationScale` and `Counts` add runs inside `casewise`, which takes only parameters.
        if isinstance(traced, ReadsTracer) and not hasattr(Family, name):
            raise TypeError(
                f"`{type(family).__name__}.{name}` reads a value that `jit`, `vmap` or `grad` is "
                "tracing. Make that value a parameter of the family."
            )
    return overrides


def _is_plain_numpyro(family: Distribution) -> bool:
    """Whether it holds nothing but NumPyro's classes and numbers, and so cannot change."""

    def is_own(node: Any) -> bool:
        kind = (node.node_data() or [object])[0]
        is_known = kind.__module__.partition(".")[0] in ("builtins", "numpyro")
        return is_known and all(map(is_own, node.children()))

    return is_own(family.rebuild.structure) and set(map(type, family.rebuild.fixed)) <= _PLAIN


def _trace_one_case(family: Family, request: Request) -> tuple[Trace, list[Data]]:
    name, dtype = request.method, request.types[0].dtype
    leaves, structure = jax.tree.flatten(family)

    def formula(parameters: list[Array], arguments: tuple[Array, ...]) -> Any:
        # The replay runs in `casewise`. A nested one would be a new object in each trace.
        result = inside_casewise(getattr(structure.unflatten(parameters), name), *arguments)
        if name in _POINTS:
            result = [point for points in result for point in points]
        return jax.tree.map(lambda own: jnp.asarray(own, dtype), result)

    with no_mesh():
        traced, constants = trace(formula, request.arguments, request.types, _stays_inside)
    batch = family.batch_shape
    like = leaves[0][(..., *[0] * (np.ndim(leaves[0]) - len(batch)))] if batch else 0.0
    constants = [_as_parameter(constant, like, dtype) for constant in constants]
    if shape := jnp.broadcast_shapes(*traced.result_shapes):
        # The code reads an array with a value for each case, so each case must know its place.
        if jnp.broadcast_shapes(shape, batch) != batch:
            raise ValueError(
                f"A function in this `{type(family).__name__}` gives shape {shape} for one point. "
                f"It must be elementwise, or have a value for each case of the batch {batch}."
            )
        places = np.arange(math.prod(shape), dtype=dtype).reshape(shape)
        constants.append(np.broadcast_to(places, batch))
    return traced, constants


def _stays_inside(constant: Data) -> bool:
    """Whether to compile it in. A parameter takes room in each case, and its NaN means missing."""
    if constant.size > _LARGEST_PARAMETER or not jnp.issubdtype(constant.dtype, jnp.floating):
        return True
    sizes = np.abs(np.asarray(constant))
    return not np.isfinite(sizes).all() or (not sizes.ndim and sizes in _USUAL_LITERALS)


def _as_parameter(constant: Data, like: Data, dtype: Any) -> Data:
    if is_host_call(like):
        return np.broadcast_to(np.asarray(constant, dtype), np.shape(like) + constant.shape)
    return _spread(constant, like if isinstance(like, jax.Array) else np.zeros_like(like), dtype)


@functools.partial(jax.jit, static_argnums=2, keep_unused=True)
def _spread(constant: Array, like: Array, dtype: Any) -> Array:
    value = constant.astype(dtype)
    if jnp.issubdtype(constant.dtype, jnp.integer):  # one too large for the float becomes NaN
        value = jnp.where(value.astype(constant.dtype) == constant, value, jnp.nan)
    return aligned([like.astype(dtype), value], [0, value.ndim])[2]


def _replay(family: Any, name: str, /, *arguments: Batch) -> Any:
    nodes = jax.tree.leaves(family, is_leaf=lambda own: isinstance(own, StandIn))
    parameters = [own for own in nodes if not isinstance(own, StandIn)]
    dtype, ndim = jnp.result_type(*parameters, *arguments), len(family.batch_shape)
    given = parameters, tuple(jnp.asarray(own, dtype) for own in arguments)
    events = [own.shape[ndim:] for own in parameters] + [()] * len(arguments)
    types = tuple(jax.ShapeDtypeStruct(event, dtype) for event in events)
    traced, constants = family.stand_in.look_up(Request(name, split(given)[0], types))

    events = [own.shape[ndim:] for own in constants] + events
    arrays, structure = jax.tree.flatten((constants, *given))
    formula = functools.partial(_each_case, traced, structure, events)
    size = "long" if isinstance(family, Distribution) else "short"  # it may fall back on quadrature
    result = casewise(formula, [jnp.asarray(own, dtype) for own in arrays], events, size)
    return [point[None] for point in result] if name in _POINTS else result


def _each_case(traced: Trace, structure: Any, events: list[Shape], *arrays: Array) -> Any:
    shape = jnp.broadcast_shapes(*traced.result_shapes)

    def one(constants: list[Array], *own: Any) -> Any:
        if not shape:
            return traced(constants, *own)
        place, every = constants[-1].astype(jnp.int32), traced(constants[:-1], *own)
        return jax.tree.map(lambda values: jnp.broadcast_to(values, shape).ravel()[place], every)

    zeros, *cases = aligned(arrays, list(map(len, events)))
    for _ in zeros.shape:
        one = jax.vmap(one)
    return jax.tree.map(zeros.__add__, without_mesh(one, *structure.unflatten(cases)))
