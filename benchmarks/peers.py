"""Other libraries' versions of a score, in every setting that may be their fastest."""

import importlib.util
from collections.abc import Callable
from typing import Any, NamedTuple

from .jobs import installed

BY_HAND = "by hand"
BACKENDS = ("numpy", "numba", "jax")

sr = installed("scoringrules")


class Peer(NamedTuple):
    name: str
    call: Callable[..., Any]
    traced: bool
    """Whether it runs under `jit`, or else on NumPy arrays."""


def by_hand(formula: Callable[..., Any]) -> list[Peer]:
    """The textbook formula in JAX, where no library has the score. It checks nothing."""
    return [Peer(BY_HAND, formula, True)]


def scoringrules(
    call: Callable[..., Any], backends: tuple[str, ...] = BACKENDS, label: str = ""
) -> list[Peer]:
    """The call on each backend."""

    def on(backend: str) -> Callable[..., Any]:
        def run(*arrays: Any) -> Any:
            with sr.config_context(numba=backend == "numba"):
                return call(*arrays)

        return run

    usable = [b for b in backends if sr and importlib.util.find_spec(b)]
    return [Peer(f"scoringrules ({f'{label} {b}'.strip()})", on(b), b == "jax") for b in usable]


def scoringrules_named(
    name: str, backends: tuple[str, ...] = BACKENDS, **options: Any
) -> list[Peer]:
    """Its function of the outcome and then the forecast."""

    def call(forecast: Any, outcome: Any) -> Any:
        return getattr(sr, name)(outcome, forecast, **options)

    return scoringrules(call, backends, options.get("estimator", ""))
