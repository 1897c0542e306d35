"""Tracing a function into what it does, which keys compilation, and the values that it reads.

`jax.jit` keys on a function's identity. So it misses a change in what the function closes over,
compiles again for each new lambda, and keeps the function alive. A `Trace` has none of that.
"""

import functools
import hashlib
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var, jaxprs_in_params
from jax.extend.linear_util import wrap_init

from ..forecasts import Data
from ..numerics import aligned_copy
from ._formula import Skeleton, split

_FAST_EXPONENTS = (0.5, 2.0)  # XLA computes these powers without `pow`, if it sees the number
_RULES = ("custom_jvp_call", "custom_vjp_call")


class _Key:
    """A tuple that is hashed once."""

    def __init__(self, *parts: Hashable) -> None:
        self._parts, self._hash = parts, hash(parts)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self._hash == other._hash and self._parts == other._parts


class Trace(_Key):
    """A function of `(constants, *arguments)`. Traces that do the same are equal."""

    def __init__(
        self, jaxpr: Any, inside: list[Data], result: Skeleton, concrete: list[bool]
    ) -> None:
        self._jaxpr, self._inside, self._result, self._concrete = jaxpr, inside, result, concrete
        values = tuple(map(_describe_value, inside))
        super().__init__(_describe_jaxpr(jaxpr, True), values, result, tuple(concrete))

    @property
    def result_shapes(self) -> list[tuple[int, ...]]:
        return [aval.shape for aval in self._jaxpr.out_avals]

    def __call__(self, constants: Sequence[Data], *arguments: Any) -> Any:
        variables = self._jaxpr.invars[len(self._inside) :][: len(self._concrete)]
        values = []
        for value, variable, is_concrete in zip(constants, variables, self._concrete, strict=True):
            if jax.typeof(value).dtype != (dtype := variable.aval.dtype):
                value = jnp.asarray(value).astype(dtype)
            # A custom rule gives every argument a tangent, and 0 times an infinite slope is NaN.
            values.append(jax.lax.stop_gradient(value) if is_concrete else value)
        inputs = (*self._inside, *values, *split(arguments)[1])
        return self._result.filled(jax.core.eval_jaxpr(self._jaxpr, [], *inputs))


def trace(
    function: Callable[..., Any],
    arguments: Skeleton,
    types: Sequence[Any],
    stays_inside: Callable[[Data], bool] = lambda _: False,
) -> tuple[Trace, list[Data]]:
    """What `function(*arguments)` does now, for arrays of these types, and its constants.

    These are the arrays, tracers and floats that it reads from anywhere but its arguments. Those
    that `stays_inside` picks are part of the trace instead, and are compared by value.
    """
    results = []

    def of_arrays(*arrays: Any) -> list[Data]:
        skeleton, outputs = split(function(*arguments.filled(arrays)))
        results.append(skeleton)
        return outputs

    # A GPU would otherwise round the factors of matrix products to 10 bits.
    with jax.default_matmul_precision("highest"):
        closed = jax.make_jaxpr(of_arrays)(*types)
    found: dict[Var, Data] = {}
    equations, outputs = _without_values(closed, closed.invars, found, True)
    inside = {v: _copied(a) for v, a in found.items() if _is_concrete(a) and stays_inside(a)}
    outside = {v: a for v, a in found.items() if v not in inside}
    inputs = [*inside, *outside, *closed.invars]
    jaxpr = closed.replace(constvars=[], invars=inputs, eqns=equations, outvars=outputs)
    constants = list(outside.values())
    concrete = list(map(_is_concrete, constants))
    return Trace(jaxpr, list(inside.values()), results[0], concrete), constants


def _is_concrete(value: Data) -> bool:
    return not isinstance(value, jax.core.Tracer)


def _copied(value: Data) -> Data:
    with jax.core.eval_context():
        return value.copy()


def _without_values(
    jaxpr: Jaxpr, inputs: Sequence[Any], found: dict[Var, Data], takes_floats: bool
) -> tuple[list[JaxprEqn], list[Any]]:
    """The equations and outputs, with a new variable in `found` for each constant.

    An inner `jit` that has constants is inlined, or the trace would keep them alive.
    """

    def take_out(value: Data, aval: Any) -> Var:
        variable = Var(aval)
        found[variable] = value if isinstance(value, jax.Array) else aligned_copy(value, aval.dtype)
        return variable

    names = dict(zip(jaxpr.invars, inputs, strict=True))
    names |= {v: take_out(a, v.aval) for v, a in zip(jaxpr.constvars, jaxpr.consts, strict=True)}

    def read(atom: Any, kept: Sequence[float] = ()) -> Any:
        if not isinstance(atom, Literal):
            return names[atom]
        aval: Any = atom.aval
        if takes_floats and jnp.issubdtype(aval.dtype, jnp.floating) and atom.val not in kept:
            return take_out(atom.val, aval)
        return Literal(np.array(atom.val, aval.dtype), aval)

    def widened(atom: Any, equation: JaxprEqn, position: int) -> Any:
        """The operand in float64, if JAX gave it a float32 conversion that it had cached."""
        is_numpy = type(atom) is Var and type(found.get(atom)) is np.ndarray
        if is_numpy and found[atom].dtype == np.float32 and _takes_float64(equation, position):
            return take_out(found[atom], atom.aval.update(dtype=np.dtype(float)))
        return atom

    equations = []
    for equation in jaxpr.eqns:
        kept = _FAST_EXPONENTS if equation.primitive.name == "pow" else ()
        operands = [read(atom, kept) for atom in equation.invars]
        operands = [widened(own, equation, i) for i, own in enumerate(operands)]
        if _is_jit_with_constants(equation):
            inner, outputs = _without_values(equation.params["jaxpr"], operands, found, False)
            equations += inner
        else:
            outputs = [Var(variable.aval) for variable in equation.outvars]
            equations.append(equation.replace(invars=operands, outvars=outputs))
        names |= zip(equation.outvars, outputs, strict=True)
    return equations, [read(atom) for atom in jaxpr.outvars]


def _takes_float64(equation: Any, position: int) -> bool:
    if equation.primitive.name == "jit":
        return equation.params["jaxpr"].in_avals[position].dtype == np.float64
    if equation.primitive.name == "convert_element_type" or any(jaxprs_in_params(equation.params)):
        return False
    atoms = (*equation.invars, *equation.outvars)
    return any(getattr(atom.aval, "dtype", None) == np.float64 for atom in atoms)


def _is_jit_with_constants(equation: JaxprEqn) -> bool:
    if equation.primitive.name != "jit":
        return False
    inner = equation.params["jaxpr"]
    return bool(inner.consts) or any(map(_is_jit_with_constants, inner.eqns))


def _describe_jaxpr(jaxpr: Jaxpr, with_rules: bool) -> _Key:
    """All that decides what it computes, and nothing of where it was written."""
    inputs = [*jaxpr.constvars, *jaxpr.invars]
    numbers = {variable: i for i, variable in enumerate(inputs)}

    def name(atom: Any) -> Hashable:
        return (atom.aval, _describe_value(atom.val)) if type(atom) is Literal else numbers[atom]

    steps = []
    for step, equation in enumerate(jaxpr.eqns):
        params = equation.params
        if equation.primitive.name in _RULES:  # its rule is a new object in each trace
            rule = _describe_rule(equation) if with_rules else None
            params = {"call_jaxpr": params["call_jaxpr"], "rule": rule}
        described = tuple((key, _describe_param(own, with_rules)) for key, own in params.items())
        steps.append((equation.primitive, described, *map(name, equation.invars)))
        numbers |= {variable: (step, i) for i, variable in enumerate(equation.outvars)}
    return _Key(tuple(v.aval for v in inputs), tuple(steps), *map(name, jaxpr.outvars))


# Most of `jax.numpy` is jitted, so the same inner jaxprs come again and again.
_described: dict[bool, weakref.WeakKeyDictionary[Any, _Key]] = {
    with_rules: weakref.WeakKeyDictionary() for with_rules in (False, True)
}


def _describe_param(param: Any, with_rules: bool) -> Hashable:
    if isinstance(param, tuple | list):
        return tuple(_describe_param(own, with_rules) for own in param)
    if not isinstance(param, Jaxpr):
        return param
    if (key := _described[with_rules].get(param)) is None:
        key = _Key(_describe_jaxpr(param, with_rules), *map(_describe_value, param.consts))
        _described[with_rules][param] = key
    return key


def _describe_rule(equation: JaxprEqn) -> Hashable:
    """A custom derivative, by tracing it: it may read values that the function itself does not."""
    if equation.primitive.name == "custom_vjp_call":
        _trace_backward_rule_once(equation)
    types = [atom.aval for atom in equation.invars]
    count = equation.params["num_consts"]
    call = functools.partial(
        equation.primitive.bind, **equation.primitive.get_bind_params(equation.params)
    )

    def derivative(*operands: Any) -> Any:
        moving, fixed = eqx.partition(operands[count:], eqx.is_inexact_array)

        def of_moving(own: Any) -> Any:
            outputs = call(*operands[:count], *eqx.combine(own, fixed))
            return eqx.filter(outputs, eqx.is_inexact_array)

        if equation.primitive.name == "custom_jvp_call":
            return jax.jvp(of_moving, (moving,), (moving,))
        outputs, pull_back = jax.vjp(of_moving, moving)
        return pull_back(outputs)

    try:
        traced = jax.make_jaxpr(derivative)(*types)
    except Exception:  # a rule may refuse, which matters only once a derivative is asked for
        return None
    if any(isinstance(value, np.ndarray) for value in traced.consts):
        _copy_constants_of_rule(equation)
    return _describe_param(traced, False)


def _trace_backward_rule_once(equation: JaxprEqn) -> None:
    """JAX would run it at the first gradient, when what it reads may differ from its key."""
    backward = equation.params["bwd"]
    if getattr(backward.f, "func", None) is not _replay_backward:  # a `jit` reuses its equations
        traces = functools.cache(functools.partial(trace, backward.call_wrapped))
        replay = functools.partial(_replay_backward, traces)
        equation.params["bwd"] = wrap_init(replay, debug_info=backward.debug_info)


def _replay_backward(traces: Callable[..., tuple[Trace, list[Data]]], *arguments: Any) -> Any:
    skeleton, arrays = split(arguments)
    traced, constants = traces(skeleton, tuple(map(jax.typeof, arrays)))
    return traced(constants, *arguments)


def _copy_constants_of_rule(equation: JaxprEqn) -> None:
    """The equation keeps its traced rule, and with that JAX's float32 conversions of NumPy arrays.

    While a conversion lives, JAX reuses it, and so would miss a change to the array.
    """
    rule = equation.params.get("jvp_jaxpr_fun") or equation.params["fwd_jaxpr_thunk"]
    count = len(equation.invars) - equation.params["num_consts"]
    constants = rule.call_wrapped(*[equation.primitive.name == "custom_vjp_call"] * count)[1]
    constants[:] = [np.array(a) if isinstance(a, np.ndarray) else a for a in constants]


def _describe_value(value: Data) -> Hashable:
    if not _is_concrete(value):
        return object()  # equal to nothing else
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        with jax.core.eval_context():
            value = jax.random.key_data(value)
    return hashlib.blake2b(np.asarray(value).tobytes()).digest()
