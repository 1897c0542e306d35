"""Keeping what was derived from a statistic in step with what the statistic computes."""

from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from ...execution import split, trace
from ...kernels import no_mesh
from ._statistic import Statistic, StatisticError
from ._survey import in_float64


class Origin:
    """A derived property holds tables of its statistic, which a change to that would outdate."""

    def __init__(self, statistic: Statistic, derive: Callable[[], Any]) -> None:
        self._statistic, self._derive = statistic, derive
        self._first = self._state()
        self._latest: tuple[Hashable, Any] = None, None

    def refreshed(self, derived: Any) -> Any:
        """`derived`, or what takes its place if the statistic has changed since."""
        if (state := self._state()) == self._first:
            return derived
        if state != (latest := self._latest)[0]:
            self._latest = latest = state, self._derive()
        return latest[1]

    def __getstate__(self) -> dict[str, Any]:
        """A trace cannot be pickled, so a copy derives its tables again when it is first used."""
        return vars(self) | {"_first": None, "_latest": (None, None)}

    def _state(self) -> Hashable:
        own = self._statistic
        arguments = [np.zeros(own.n)] * (1 if own.support is None else 2)
        with in_float64(), no_mesh(), jax.disable_jit(False):  # each would change the trace
            types = list(map(jax.typeof, arguments))
            traced, tracers = trace(own.function, split(arguments)[0], types, lambda _: True)
        if tracers:
            raise StatisticError(
                "The statistic reads a value that `jit`, `vmap` or `grad` is tracing. Its loss is "
                "derived on the host, so that value must be a plain number or array."
            )
        return traced
