"""Which arrays are computed once into scratch memory, rather than where they are read."""

import math
from collections.abc import Hashable

from ._elementwise import COSTS
from ._graph import Graph, Node
from ._views import VIEWS

_CHEAP = 4  # instructions; repeating so few costs no more than a store and a load
_LARGE = 1024  # entries
_LOOPS = ("while", "scan")


def is_lazy(node: Node) -> bool:
    return node.op in COSTS or node.op in VIEWS or _is_reduction(node)


def _is_reduction(node: Node) -> bool:
    return node.op.startswith("reduce_") and "axes" in node.params


def own_cost(node: Node, reading: float) -> float:
    """Of one entry, given the cost of reading an entry of each argument."""
    if _is_reduction(node):
        return (reading + 1) * math.prod(node.inputs[0].shape[a] for a in node.params["axes"])
    return reading + COSTS.get(node.op, 0)


def worth_storing(graph: Graph) -> set[Node]:
    """The costly arrays whose entries would otherwise be computed more than once."""
    costs: dict[Node, float] = {}
    for node in graph.steps:
        if node.shape and is_lazy(node):
            costs[node] = own_cost(node, sum(costs.get(x, 0) for x in set(node.inputs)))

    # A pass is a loop that reads an array. Within one, each entry is computed once.
    passes: dict[Node, set[Hashable]] = {node: set() for node in costs}
    repeated: set[Node] = set()
    for i, node in enumerate(graph.outputs):
        passes.get(node, set()).add(i)
    chosen = set()
    largest = max([_LARGE, *(2 * math.prod(x.shape) for x in graph.inputs)])
    for node in reversed(graph.steps):
        is_repeated = node in repeated
        # All pairs of two arguments' entries are better computed again than kept.
        is_reread = len(passes.get(node, ())) > 1 and math.prod(node.shape) <= largest
        cost = costs.get(node, 0)
        if (is_repeated and cost) or (is_reread and cost > _CHEAP):
            chosen.add(node)
        is_fused = node in costs and node not in chosen
        for position, x in enumerate(node.inputs):
            if x not in costs:
                continue
            if not is_fused:
                passes[x].add(node if is_lazy(node) else (node, position))
            elif node.op in COSTS:
                passes[x] |= passes[node]
            else:  # it reads other entries than its own
                passes[x] |= {(node, own) for own in list(passes[node])[:2]}
            if (is_fused and is_repeated) or _rereads(node, position):
                repeated.add(x)
    return chosen


def _rereads(node: Node, position: int) -> bool:
    """Whether one pass over the node reads this argument's entries many times."""
    if node.op in _LOOPS or node.op == "cond":
        return True
    is_spread = math.prod(node.shape) > math.prod(node.inputs[position].shape)
    return is_spread and node.op not in ("pad", "concatenate")
