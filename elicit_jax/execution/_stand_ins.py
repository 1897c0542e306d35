"""Users' code in a compiled formula: traced at each call, and replayed inside the `jit`.

A `StandIn` takes the place of each function that a user passes, and of the methods that a user's
subclass defines. It holds traces, which are static, and their constants, which are ordinary leaves.
So the result follows what the code reads now, gradients reach that, and no cache holds the code.

Only the formula knows with which shapes it calls a function. A stand-in that lacks the trace for a
call raises `_Untraced`; the trace is then made, and remembered as one that this formula needs.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import equinox as eqx
import jax

from ..forecasts import Data, Forecast
from ._formula import Skeleton, split
from ._jaxprs import Trace, trace
from ._overrides import traces_of_overrides

_LIBRARY = __name__.partition(".")[0]


class Request(NamedTuple):
    """A call `owner.method(*arguments, **keywords)`, by the types of its arrays."""

    method: str
    arguments: Skeleton
    types: tuple[Any, ...]
    mesh: Any = None


class _Untraced(BaseException):
    """Not an `Exception`, so that nothing between the stand-in and its maker catches it."""


class StandIn(eqx.Module):
    """Replays the calls of one function or object."""

    number: int = eqx.field(static=True)
    """Its place among the stand-ins of a call."""
    traces: frozenset[tuple[Request, int, Trace]] = eqx.field(static=True, default=frozenset())
    constants: tuple[list[Data], ...] = ()
    overrides: tuple[Hashable, ...] = eqx.field(static=True, default=())
    """Traces of a forecast's methods that are not replayed. They only key the compilation."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.replay("__call__", *arguments, **keywords)

    def replay(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        skeleton, arrays = split((arguments, keywords))
        types, mesh = tuple(map(jax.typeof, arrays)), jax.sharding.get_abstract_mesh()
        traced, constants = self.look_up(Request(method, skeleton, types, mesh))
        return traced(constants, arguments, keywords)

    def look_up(self, request: Request) -> tuple[Trace, list[Data]]:
        for known, place, traced in self.traces:
            if known == request:
                return traced, self.constants[place]
        raise _Untraced(self.number, request)


Source = Callable[[Request], tuple[Trace, list[Data]]]
"""Traces a request to the code behind a stand-in."""


def with_current_code(call: Callable[[Any], Any], tree: Any, context: Hashable) -> Any:
    """`call(tree)`, with stand-ins for the users' code in the tree.

    `context` holds what else decides which requests `call` makes.
    """
    sources: list[Source] = []
    leaves, structure = jax.tree.flatten(with_stand_ins(tree, sources), is_leaf=_is_stand_in)
    if not sources and not any(map(callable, jax.tree.leaves(tree))):
        _without_code.add(jax.tree.structure(tree))
        return call(tree)
    if sum(map(_is_stand_in, leaves)) > len(sources):
        return call(tree)  # a formula calls another, and passes on its own stand-ins
    if not sources:
        return call(structure.unflatten(leaves))
    needed = _requests_of(context, structure, split(leaves)[0])
    traced: dict[tuple[int, Request], tuple[Trace, list[Data]]] = {}

    def filled(empty: StandIn) -> StandIn:
        own = [(key[1], *found) for key, found in traced.items() if key[0] == empty.number]
        traces = frozenset((request, i, one) for i, (request, one, _) in enumerate(own))
        constants = tuple(constants for *_, constants in own)
        return StandIn(empty.number, traces, constants, empty.overrides)

    for number, request in list(needed):
        # The request may be another function's, from an earlier call, and not fit this one. If
        # this one does need it, the loop below traces it again and raises.
        with contextlib.suppress(Exception):
            traced[number, request] = sources[number](request)
    while True:
        try:
            return call(structure.unflatten(filled(x) if _is_stand_in(x) else x for x in leaves))
        except _Untraced as missing:
            number, request = missing.args
        traced[number, request] = sources[number](request)
        needed[number, request] = None


@functools.lru_cache(maxsize=1024)
def _requests_of(*_context: Hashable) -> dict[tuple[int, Request], None]:
    """The requests that earlier calls made in this context: an ordered set, to be added to."""
    return {}


def _is_stand_in(node: Any) -> bool:
    return isinstance(node, StandIn)


_without_code: set[Any] = set()
"""The structures of trees that were searched, and hold none of a user's code."""


def is_known_without_code(structure: Any) -> bool:
    """Whether `with_current_code` found none in a tree like this, whose leaves may be code."""
    return structure in _without_code


@functools.singledispatch
def with_stand_ins(node: Any, sources: list[Source]) -> Any:
    """A copy of the tree with empty stand-ins, each of which adds its entry to `sources`."""
    bases = _library_bases(type(node))
    if not bases:
        if callable(node) and not is_library_function(node):
            return _stand_in(node, sources)
        return in_children(node, sources)
    if not (names := overridden(type(node))):
        return in_children(node, sources)
    if isinstance(node, Forecast):
        fields = vars(in_children(node, sources))
        stand_in = _stand_in(node, sources, traces_of_overrides(node, names))
        return replaying(type(node), (), _replay_method, fields, stand_in)
    # Only the user's methods read the user's fields, and they are traced on `node` itself.
    fields = {
        name: with_stand_ins(value, sources) if any(_declares(b, name) for b in bases) else None
        for name, value in vars(node).items()
    }
    return replaying(type(node), names, _replay_method, fields, _stand_in(node, sources))


def in_children(node: Any, sources: list[Source]) -> Any:
    children, structure = jax.tree.flatten(node, is_leaf=lambda own: own is not node)
    if len(children) == 1 and children[0] is node:
        return node
    return structure.unflatten([with_stand_ins(child, sources) for child in children])


def _stand_in(owner: Any, sources: list[Source], overrides: tuple[Hashable, ...] = ()) -> StandIn:
    sources.append(functools.partial(_trace_request, owner))
    return StandIn(len(sources) - 1, overrides=overrides)


def _trace_request(owner: Any, request: Request) -> tuple[Trace, list[Data]]:
    def call(arguments: Any, keywords: Any) -> Any:
        member = getattr(owner, request.method)
        return member(*arguments, **keywords) if callable(member) else member

    with jax.sharding.use_abstract_mesh(request.mesh):
        return trace(call, request.arguments, request.types)


def _replay_method(own: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    return own.stand_in.replay(name, *arguments, **keywords)


def is_library_function(function: Any) -> bool:
    """Whether JAX or this package defines it at the top of a module. Those never change."""
    module, name = (getattr(function, key, None) or "" for key in ("__module__", "__name__"))
    is_ours = module.partition(".")[0] in ("jax", _LIBRARY)
    return is_ours and getattr(sys.modules.get(module), name, None) is function


def _is_library_class(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == _LIBRARY


def _library_bases(kind: type) -> list[type]:
    """The library's classes that a module inherits from, its own class included."""
    return list(filter(_is_library_class, kind.__mro__)) if issubclass(kind, eqx.Module) else []


def _declares(base: Any, name: str) -> bool:
    return name in dir(base) or name in base.__dataclass_fields__


@functools.cache  # JAX's registry of pytrees keeps each class of modules anyway
def overridden(kind: type) -> tuple[str, ...]:
    """The library's methods and properties that a user's subclass defines for itself."""
    if _is_library_class(kind):
        return ()
    users = (vars(own) for own in kind.__mro__ if not _is_library_class(own))
    names = {
        name
        for members in users
        for name, member in members.items()
        if (callable(member) or isinstance(member, property | classmethod))
        and (name == "__call__" or not name.startswith("__"))
    }
    return tuple(sorted(n for n in names if any(n in dir(b) for b in _library_bases(kind))))


def replaying(
    kind: type,
    names: tuple[str, ...],
    replay: Callable[..., Any],
    fields: dict[str, Any],
    stand_in: StandIn,
) -> Any:
    """A `kind` with these fields, whose named methods are `replay(self, name, ...)`."""
    instance = object.__new__(_replaying_class(kind, names, replay))
    vars(instance).update(fields, stand_in=stand_in)
    return instance


@functools.cache
def _replaying_class(kind: Any, names: tuple[str, ...], replay: Callable[..., Any]) -> Any:
    def member(name: str) -> Any:
        def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
            return replay(self, name, *arguments, **keywords)

        return property(method) if isinstance(getattr(kind, name), property) else method

    members = {
        "__module__": __name__,
        "__annotations__": {"stand_in": StandIn},
        "stand_in": eqx.field(kw_only=True),
    }
    return type(kind)(kind.__name__, (kind,), members | {name: member(name) for name in names})
