"""The arguments of any score, seen as a batch of cases: which axes may be cut, and how."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import numpy as np

from ...forecasts import Forecast, LogDensity, Shape, as_data, common_batch_shape, shape_of
from .._slabs import Slab, extent, own_part

Score = Callable[[Any, Any], Any]


@runtime_checkable
class Property(Protocol):
    """What the cutting needs to know of a property."""

    @property
    def report_shape(self) -> Shape: ...

    @property
    def outcome_shape(self) -> Shape: ...


class Argument(NamedTuple):
    """A forecast or an array. Each of its arrays starts with the axes `batch`."""

    tree: Any
    batch: Shape

    @property
    def arrays(self) -> list[np.ndarray]:
        """Those that are cut. What all cases share is passed whole."""
        return jax.tree.leaves(self.tree) if self.batch else []

    @property
    def case_bytes(self) -> int:
        return sum(a.itemsize * math.prod(a.shape[len(self.batch) :]) for a in self.arrays)

    def mapped(self, function: Callable[[np.ndarray], np.ndarray], batch: Shape) -> Argument:
        return Argument(jax.tree.map(function, self.tree), batch) if self.batch else self

    def cut(self, slab: Slab) -> Argument:
        own = own_part(slab, self.batch)
        return self.mapped(lambda a: a[own], extent(own))

    def kept(self, mask: np.ndarray) -> Argument:
        """The cases where the mask holds, in one row."""

        def keep(array: np.ndarray) -> np.ndarray:
            array = as_data(array, "forecast")  # broadcasting would lose a masked array's mask
            return np.broadcast_to(array, mask.shape + array.shape[len(self.batch) :])[mask]

        return self.mapped(keep, (int(np.count_nonzero(mask)),))


def unread(value: Any, name: str) -> Any:
    """Host data. A NumPy array stays as it is, because converting it could copy a whole file."""
    if isinstance(value, np.ndarray):
        as_data(np.empty(0, value.dtype), name)
        return value
    return _on_host(as_data(value, name))


def property_behind(score: Callable[..., Any]) -> Property | None:
    """The property whose method this is, perhaps with some options filled in."""
    while isinstance(score, functools.partial):
        score = score.func
    owner = getattr(score, "__self__", None)
    return owner if isinstance(owner, Property) else None


def as_cases(score: Score, forecast: Any, outcome: Any) -> tuple[Score, Argument, Argument]:
    if not callable(score) or isinstance(score, Forecast | Property):
        raise TypeError(
            f"`score` must be a function such as `ej.crps` or a property's `.score`, got "
            f"{type(score).__name__}. Call `evaluate(score, forecast, outcome)`."
        )
    if isinstance(outcome, Forecast):
        raise TypeError("The forecast comes first. Call `evaluate(score, forecast, outcome)`.")
    outcome = unread(outcome, "outcome")
    if isinstance(forecast, LogDensity):
        score, forecast = _of_inputs(score, forecast)
    if isinstance(forecast, Forecast):
        forecast.check_outcome(shape_of(outcome))
        first = Argument(jax.tree.map(_on_host, forecast), forecast.batch_shape)
        return score, first, _bare(outcome, forecast.outcome_ndim)
    forecast = unread(forecast, "forecast")
    if (known := property_behind(score)) is not None:
        events = len(known.report_shape), len(known.outcome_shape)
    else:
        events = _event_ndims(score, forecast, outcome)
    return score, _bare(forecast, events[0]), _bare(outcome, events[1])


def _on_host(leaf: Any) -> Any:
    return np.asarray(leaf) if isinstance(leaf, jax.Array) else leaf


def _bare(array: Any, event_ndim: int) -> Argument:
    return Argument(array, shape_of(array)[: max(np.ndim(array) - event_ndim, 0)])


def _of_inputs(score: Score, density: LogDensity) -> tuple[Score, Any]:
    """Only the inputs of an unnormalised density have cases, not the arrays in its function."""
    if density.inputs is None:
        return lambda _, outcome: score(density, outcome), 0.0
    return lambda inputs, outcome: score(LogDensity(density.fn, inputs), outcome), density.inputs


def _event_ndims(score: Score, forecast: Any, outcome: Any) -> tuple[int, int]:
    """For a function of bare arrays: how many last axes of each belong to one case."""
    first, second = shape_of(forecast), shape_of(outcome)
    agree = [a == b for a, b in zip(first, second, strict=False)]
    shared = [*agree, False].index(False)
    # Arrays of one rank, and those that do not start alike, broadcast from the last axis.
    starts_alike = shared and len(first) != len(second)
    events = (len(first) - shared, len(second) - shared) if starts_alike else (0, 0)
    arguments = _bare(forecast, events[0]), _bare(outcome, events[1])
    batch = common_batch_shape({"forecast": arguments[0].batch, "outcome": arguments[1].batch})
    # Where the arrays also end alike, a function that broadcasts them must fail here, not later.
    shorter, longer = sorted((first, second), key=len)
    if len(batch) < 2 and not (starts_alike and longer[-len(shorter) :] == shorter):
        return events
    # A call on no cases shows whether the function consumes axes that look like the batch's.
    nothing = (slice(0, 0), *(slice(0, size) for size in batch[1:]))
    result = jax.tree.leaves(score(*(argument.cut(nothing).tree for argument in arguments)))
    consumed = max(len(batch) - max(min(map(np.ndim, result)), 1), 0)
    return events[0] + consumed, events[1] + consumed
