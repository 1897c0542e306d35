"""A function of a batch, its peers, and the calls through which it is timed."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .peers import Peer

Draw = Callable[[np.random.Generator, int], tuple[np.ndarray, ...]]
"""Makes the arguments for a batch of the given length. Floats are float32."""


class Call(NamedTuple):
    interface: str
    """"jit", "grad" (value and gradient in the first argument, under `jit`), or the eager "jax" and
    "numpy"."""
    float64: bool = False
    small: bool = False


CALLS = {
    "jit": Call("jit"),
    "grad": Call("grad"),
    "jax": Call("jax"),
    "numpy": Call("numpy"),
    "jit f64": Call("jit", float64=True),
    "numpy f64": Call("numpy", float64=True),
    "small jax": Call("jax", small=True),
    "small numpy": Call("numpy", small=True),
}


@dataclasses.dataclass(frozen=True)
class Workload:
    name: str
    length: int
    """The usual batch length, around which a run draws its own."""
    draw: Draw
    ours: Callable[..., Any]
    peers: list[Peer] = dataclasses.field(default_factory=list)
    targets: dict[str, float] = dataclasses.field(default_factory=dict)
    """For some calls, the least ratio to the fastest peer that is wanted on a CPU."""
    gpu_targets: dict[str, float] = dataclasses.field(default_factory=dict)
    differentiable: bool = True
    races_jit_from_numpy: bool = True
    """Whether our call on NumPy arrays also races peers under `jit`."""
    quick: bool = False
    """Whether the quick mode has it."""


def standard_normal(*events: tuple[int, ...]) -> Draw:
    return lambda rng, n: tuple(rng.standard_normal((n, *own), np.float32) for own in events)
