"""Writing the code of a graph: its reductions, loops and branches, and the choice of a rule."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from . import _arrays, _elementwise, _sort
from ._arrays import Buffer, Value, copied, for_each, is_worth_unrolling, stored
from ._code import BOOL, Code, Index, Register, UnsupportedError
from ._graph import Graph, Node, graph_of
from ._storage import own_cost, worth_storing
from ._views import VIEWS

_PARTIAL_SUMS = 4  # side by side, which hides the latency of an addition and lessens rounding
_MOST_LINES = 400_000  # LLVM takes about a second for 20,000
_GUESSED_PASSES = 4  # of a `while` loop


class Walk:
    """The values of a graph's nodes, as far as their code has been written."""

    def __init__(self, code: Code, graph: Graph, active: Register | None = None) -> None:
        """`active` marks the lanes whose results are wanted, inside a branch or a loop."""
        self.code, self.graph, self.known = code, graph, dict[Node, Any]()
        self.active = active or code.constant(True, BOOL)
        self._to_store = worth_storing(graph)

    def write(self, steps: Iterable[Node]) -> None:
        for node in steps:
            value = self._value(node, [self.known[x] for x in node.inputs])
            # A scalar is computed at once, so that no loop repeats it.
            is_due = isinstance(value, Value) and (node in self._to_store or not node.shape)
            self.known[node] = stored(value) if is_due else value
            if len(self.code) > _MOST_LINES:
                raise UnsupportedError("a formula too long to compile")

    def outputs(self) -> list[Value]:
        return [self.known[node] for node in self.graph.outputs]

    def _value(self, node: Node, inputs: list[Any]) -> Any:
        code, op = self.code, node.op
        if op == "item":
            return inputs[0][node.params["i"]]
        if not math.prod(node.shape):
            return Value(code, node.shape, node.dtype, lambda *_: code.constant(0, node.dtype))
        if op == "constant":
            return _arrays.constant(code, node.params["value"])
        if op in _WRITERS:
            return _WRITERS[op](self, node, inputs)
        if op in _elementwise.COSTS:
            entry = functools.partial(self._elementwise, node, inputs)
        elif op in VIEWS:
            entry = functools.partial(VIEWS[op], code, node, inputs)
        elif op in _REDUCTIONS:
            entry = functools.partial(self._reduce, node, inputs[0])
        else:
            raise UnsupportedError(f"the primitive `{op}`")
        cost = own_cost(node, sum(x.cost for x in set(inputs)))
        return Value(code, node.shape, node.dtype, lambda *index: entry(index), cost)

    def _elementwise(self, node: Node, inputs: list[Value], index: Sequence[Index]) -> Register:
        entries = (
            x(*(i if n > 1 else 0 for i, n in zip(index, x.shape, strict=False))) for x in inputs
        )
        return _elementwise.apply(self.code, node.op, node.params, node.dtype, *entries)

    def _reduce(self, node: Node, x: Value, index: Sequence[Index]) -> Register:
        code, axes, (op, neutral) = self.code, sorted(node.params["axes"]), _REDUCTIONS[node.op]
        combine = functools.partial(_elementwise.RULES[op], code)

        def total(found: dict[int, Index], left: Sequence[int]) -> Register:
            if not left:
                return x(*(found[axis] for axis in range(len(x.shape))))
            n, inner = x.shape[left[0]], math.prod(x.shape[axis] for axis in left[1:])
            start = code.constant(neutral(x.dtype), x.dtype)

            def term(j: Index) -> Register:
                return total(found | {left[0]: j}, left[1:])

            if is_worth_unrolling(n * inner, x.cost):
                return _in_pairs(combine, list(map(term, range(n)))) if n else start
            is_cheap = inner == 1 and is_worth_unrolling(2 * _PARTIAL_SUMS, x.cost)
            parts = _PARTIAL_SUMS if is_cheap else 1
            sums = [copied(_arrays.scalar(code, start)) for _ in range(parts)]

            def add(j: Index) -> None:
                for k, own in enumerate(sums):
                    own.set(combine(own.get(), term(code.affine(j, parts, k))))

            code.repeat(n // parts, add)
            rest = map(term, range(n - n % parts, n))
            return _in_pairs(combine, [*(own.get() for own in sums), *rest])

        kept = (axis for axis in range(len(x.shape)) if axis not in axes)
        return total(dict(zip(kept, index, strict=True)), axes)

    def _body(self, jaxpr: Any, arguments: Sequence[Value], active: Register) -> list[Value]:
        walk = Walk(self.code, graph_of(jaxpr), active)
        walk.known.update(zip(walk.graph.inputs, arguments, strict=True))
        walk.write(walk.graph.steps)
        return walk.outputs()

    def _concatenate(self, node: Node, inputs: list[Value]) -> Value:
        code, axis, start = self.code, node.params["dimension"], 0
        buffer = Buffer(code, node.shape, node.dtype)

        def put(x: Value, start: int, *index: Index) -> None:
            moved = code.affine(index[axis], 1, start)
            buffer.set(x(*index), *index[:axis], moved, *index[axis + 1 :])

        for x in inputs:
            for_each(code, x.shape, x.cost, functools.partial(put, x, start))
            start += x.shape[axis]
        return buffer.view()

    def _sort(self, node: Node, inputs: list[Value]) -> list[Value]:
        is_empty = not math.prod(inputs[0].shape)
        return inputs if is_empty else _sort.sort(self.code, inputs, node.params["num_keys"])

    def _while(self, node: Node, inputs: list[Value]) -> list[Value]:
        """It runs until no lane goes on. A lane that has stopped keeps its state."""
        code, params = self.code, node.params
        split, end = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        state = list(map(copied, inputs[end:]))
        with code.loop(_GUESSED_PASSES) as go_on_if:
            now = [buffer.view() for buffer in state]
            (holds,) = self._body(params["cond_jaxpr"], inputs[:split] + now, self.active)
            going = code.binary("and", holds(), self.active)
            go_on_if(code.any_lane(going))
            _update(state, self._body(params["body_jaxpr"], inputs[split:end] + now, going), going)
        return [buffer.view() for buffer in state]

    def _scan(self, node: Node, inputs: list[Value]) -> list[Value]:
        code, params, n = self.code, node.params, node.params["length"]
        split, carried, _ = map(len, params["ft_in"].unpack())  # constants, state and rows
        state = list(map(copied, inputs[split : split + carried]))
        types = params["jaxpr"].out_avals[carried:]
        stacks = [Buffer(code, (n, *own.shape), own.dtype) for own in types]

        def step(j: Index) -> None:
            j = code.affine(j, -1, n - 1) if params["reverse"] else j
            rows = (
                Value(code, x.shape[1:], x.dtype, functools.partial(x, j), x.cost)
                for x in inputs[split + carried :]
            )
            now = [
                *(buffer.view() for buffer in state),
                *(x if x.shape else stored(x) for x in rows),
            ]
            results = self._body(params["jaxpr"], inputs[:split] + now, self.active)
            for stack, row in zip(stacks, results[carried:], strict=True):
                stack.fill(row, j)
            _update(state, results[:carried])

        code.repeat(n, step)
        return [buffer.view() for buffer in state + stacks]

    def _cond(self, node: Node, inputs: list[Value]) -> list[Value]:
        """A branch runs only if some lane takes it."""
        code, branches = self.code, node.params["branches"]
        if node.params.get("branches_platforms"):
            raise UnsupportedError("a choice of platform")
        which = _arrays.as_index(code, inputs[0](), len(branches) - 1)
        results = [Buffer(code, own.shape, own.dtype) for own in branches[0].out_avals]
        for buffer in results:  # a lane that takes no branch must still hold a number
            zero = code.constant(0, buffer.dtype)
            buffer.fill(Value(code, buffer.shape, buffer.dtype, lambda *_, zero=zero: zero))
        before, works = code.work, []
        for i, branch in enumerate(branches):
            takes = code.binary("and", code.binary("icmp eq", which, code.index(i)), self.active)
            with code.only_if(code.any_lane(takes), share=1):
                for buffer, x in zip(results, self._body(branch, inputs[1:], takes), strict=True):
                    buffer.fill(x, where=takes)
            works.append(code.work - before - sum(works))
        code.work = before + min(works)  # the costlier branches are for rare cases
        return [buffer.view() for buffer in results]


def _in_pairs(combine: Callable[..., Register], terms: list[Register]) -> Register:
    """As a tree, whose steps need not wait for each other."""
    half = len(terms) // 2
    return (
        combine(_in_pairs(combine, terms[:half]), _in_pairs(combine, terms[half:]))
        if half
        else terms[0]
    )


def _update(state: list[Buffer], values: list[Value], where: Register | None = None) -> None:
    """The new values may read the old state, so all are computed before any is written."""
    changed = [
        (buffer, copied(x).view() if x.shape else stored(x))
        for buffer, x in zip(state, values, strict=True)
        if getattr(x, "buffer", None) is not buffer
    ]
    for buffer, x in changed:
        buffer.fill(x, where=where)


def _least(dtype: np.dtype) -> Any:
    return -np.inf if dtype.kind == "f" else 0 if dtype == BOOL else np.iinfo(dtype).min


def _greatest(dtype: np.dtype) -> Any:
    return np.inf if dtype.kind == "f" else 1 if dtype == BOOL else np.iinfo(dtype).max


_REDUCTIONS: dict[str, tuple[str, Callable[[np.dtype], Any]]] = {
    "reduce_sum": ("add", lambda _: 0),
    "reduce_prod": ("mul", lambda _: 1),
    "reduce_max": ("max", _least),
    "reduce_min": ("min", _greatest),
    "reduce_or": ("or", lambda _: 0),
    "reduce_and": ("and", lambda _: -1),
}
_WRITERS: dict[str, Callable[[Walk, Node, list[Value]], Any]] = {
    "concatenate": Walk._concatenate,
    "sort": Walk._sort,
    "while": Walk._while,
    "scan": Walk._scan,
    "cond": Walk._cond,
}
