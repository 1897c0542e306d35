"""A jaxpr as one flat graph: calls inlined, repeated steps merged and unused ones dropped."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import jax.core
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal

from ._code import BOOL, UnsupportedError
from ._rewrites import REWRITES

_CALLS = {"jit", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call", "remat2"}
_IDENTITIES = {"stop_gradient", "copy", "optimization_barrier", "name", "without_mesh"}
_WITH_BODIES = {"while", "scan", "cond"}
_DTYPES = set(map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]))
_LARGEST_CONSTANT = 1 << 20  # bytes


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    op: str
    """A primitive's name; or "input", "constant", or "item" for one of several results."""
    inputs: tuple[Node, ...]
    params: dict[str, Any]
    shape: tuple[int, ...] = ()
    dtype: np.dtype = BOOL


class Graph(NamedTuple):
    inputs: list[Node]
    steps: list[Node]
    """In an order in which they can run."""
    outputs: list[Node]


def graph_of(jaxpr: Jaxpr) -> Graph:
    if jaxpr.effects:
        raise UnsupportedError("a side effect")
    inputs = [Node("input", (), {}, *_type_of(aval)) for aval in jaxpr.in_avals]
    builder = _Builder()
    outputs = builder.inline(jaxpr, inputs)
    live, steps = set(outputs), []
    for node in reversed(builder.nodes.values()):
        if node in live:
            live.update(node.inputs)
            steps.append(node)
    return Graph(inputs, steps[::-1], outputs)


def _type_of(aval: Any) -> tuple[tuple[int, ...], np.dtype]:
    if getattr(aval, "dtype", None) not in _DTYPES or aval.size > np.iinfo(np.int32).max:
        raise UnsupportedError(f"the type {aval}")
    return aval.shape, aval.dtype


class _Builder:
    def __init__(self) -> None:
        self.nodes: dict[Hashable, Node] = {}

    def add(self, key: Hashable, *fields: Any) -> Node:
        return self.nodes.setdefault(key, Node(*fields))

    def constant(self, value: Any, aval: Any) -> Node:
        shape, dtype = _type_of(aval)
        if isinstance(value, jax.core.Tracer) or aval.size * dtype.itemsize > _LARGEST_CONSTANT:
            raise UnsupportedError("a traced or large constant")
        with np.errstate(over="ignore"):
            array = np.array(value, dtype, order="C")
        return self.add(
            (shape, dtype, array.tobytes()), "constant", (), {"value": array}, shape, dtype
        )

    def inline(self, jaxpr: Jaxpr, arguments: Sequence[Node]) -> list[Node]:
        known = {
            v: self.constant(c, v.aval) for v, c in zip(jaxpr.constvars, jaxpr.consts, strict=True)
        }
        known.update(zip(jaxpr.invars, arguments, strict=True))

        def read(v: Any) -> Node:
            return self.constant(v.val, v.aval) if isinstance(v, Literal) else known[v]

        for equation in jaxpr.eqns:
            results = self.apply(equation, tuple(map(read, equation.invars)))
            known.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def apply(self, equation: JaxprEqn, inputs: tuple[Node, ...]) -> Sequence[Node]:
        op, params = equation.primitive.name, equation.params
        if op in _CALLS:
            return self.inline(params.get("jaxpr") or params["call_jaxpr"], inputs)
        types = [_type_of(v.aval) for v in equation.outvars]
        if op in _IDENTITIES:
            return inputs
        if op in ("convert_element_type", "broadcast_in_dim") and types == [_own_type(inputs[0])]:
            return inputs
        # `where(False, x, 0)` is how a formula asks for `x` only when it is differentiated.
        if op == "select_n" and (choice := _uniform_constant(inputs[0])) is not None:
            return [inputs[1:][min(max(int(choice), 0), len(inputs) - 2)]]
        if op in REWRITES and (rewritten := _rewritten(op, inputs, params)):
            return self.inline(rewritten, inputs)

        key = (op, inputs, id(params) if op in _WITH_BODIES else repr(params))
        if not equation.primitive.multiple_results:
            return [self.add(key, op, inputs, params, *types[0])]
        node = self.add(key, op, inputs, params)
        return [self.add((node, i), "item", (node,), {"i": i}, *own) for i, own in enumerate(types)]


def _own_type(node: Node) -> tuple[tuple[int, ...], np.dtype]:
    return node.shape, node.dtype


def _uniform_constant(node: Node) -> np.ndarray | None:
    while node.op == "broadcast_in_dim":
        node = node.inputs[0]
    return node.params["value"] if node.op == "constant" and not node.shape else None


def _rewritten(op: str, inputs: Sequence[Node], params: dict[str, Any]) -> Jaxpr | None:
    types = [jax.ShapeDtypeStruct(*_own_type(node)) for node in inputs]
    rewritten = jax.make_jaxpr(lambda *arrays: REWRITES[op](*arrays, **params))(*types)
    return rewritten if rewritten.out_avals else None
