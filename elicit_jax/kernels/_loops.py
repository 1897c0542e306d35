"""Loops whose length depends on the data."""

from collections.abc import Callable
from typing import Any

import jax

from . import _placement

_STEPS_PER_TEST = 32


def repeat_while[State](
    is_open: Callable[[State], Any], step: Callable[[State], State], state: State
) -> State:
    """`lax.while_loop`, for a step that leaves a finished case as it is.

    The host waits for a GPU at each test of the condition, but not in a loop of known length.
    """
    if _placement.is_likely_for_cpu():
        return jax.lax.while_loop(is_open, step, state)

    def several(state: State) -> State:
        return jax.lax.fori_loop(0, _STEPS_PER_TEST, lambda _, own: step(own), state)

    return jax.lax.while_loop(is_open, several, state)
