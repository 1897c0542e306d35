"""Taking in cases: one flat float64 batch, its weights, and an account of what is missing."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from ..forecasts import Data, Forecast, Shape, as_data, common_batch_shape

Vector = Float[np.ndarray, " n"]
Indices = Int[np.ndarray, " n"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """What every diagnostic tells of the cases behind it."""

    n: int
    """The cases that were used."""
    n_missing: int
    """The cases that `nan_policy="omit"` left out."""

    def _heading(self, title: str) -> str:
        missing = f" ({self.n_missing:,} left out as missing)" if self.n_missing else ""
        return f"{title} of {self.n:,} case{'s' * (self.n != 1)}{missing}"


@dataclasses.dataclass(frozen=True)
class Cases:
    """The cases of a batch that have a weight and are not missing."""

    shape: Shape
    kept: Indices | slice
    """Their places in the flattened batch."""
    weights: Vector
    """Positive, and at most 1."""
    n_missing: int

    @property
    def counts(self) -> dict[str, Any]:
        """The fields of a `Result`."""
        return {"n": len(self.weights), "n_missing": self.n_missing}

    @property
    def places(self) -> Indices:
        return np.arange(math.prod(self.shape))[self.kept]

    @property
    def effective_size(self) -> float:
        """The number of equal cases whose mean would be as precise."""
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights))

    def pick(self, array: Data, event_ndim: int = 0) -> np.ndarray:
        """The entries of these cases, with one batch axis."""
        return _flattened(array, self.shape, event_ndim)[self.kept]

    def mean(self, values: np.ndarray) -> Any:
        """Over the first axis."""
        return self.weights @ values / self.weights.sum()


def omits_missing(nan_policy: str) -> bool:
    if nan_policy not in ("raise", "omit"):
        raise ValueError(f'`nan_policy` must be "raise" or "omit", got {nan_policy!r}.')
    return nan_policy == "omit"


def as_floats(value: Any, name: str) -> np.ndarray:
    return np.asarray(as_given(value, name), np.float64)


def as_given(value: Any, name: str) -> np.ndarray:
    """On the host, in its own precision."""
    if isinstance(value, Forecast):
        raise TypeError(
            f"`{name}` must be a bare array, got the forecast `{type(value).__name__}`."
        )
    return np.asarray(as_data(value, name))


def on_host(tree: Any) -> Any:
    """The same forecast or property with NumPy arrays, so that it is computed in float64."""
    return jax.tree.map(lambda x: np.asarray(x) if isinstance(x, jax.Array) else x, tree)


def select_cases(
    arrays: Mapping[str, np.ndarray],
    weights: Data | None,
    nan_policy: str,
    event_ndims: Mapping[str, int] | None = None,
) -> Cases:
    """The cases to use. Those must be finite in each of the arrays, whose batches broadcast."""
    omit, arrays = omits_missing(nan_policy), dict(arrays)
    if weights is not None:
        arrays["weights"] = as_floats(weights, "weights")
    events = dict.fromkeys(arrays, 0) | dict(event_ndims or {})
    shape = common_batch_shape({k: a.shape[: a.ndim - events[k]] for k, a in arrays.items()})
    flat = {name: _flattened(array, shape, events[name]) for name, array in arrays.items()}
    mass = np.broadcast_to(flat.get("weights", 1.0), math.prod(shape))

    def refuse(name: str, need: str, bad: np.ndarray, advice: str = "") -> None:
        if bad.any():
            index = tuple(map(int, np.unravel_index(bad.argmax(), shape)))
            raise ValueError(
                f"`{name}` must {need}, but {bad.sum():,} of {bad.size:,} cases fail that, the "
                f"first at index {index[0] if len(index) == 1 else index}.{advice}"
            )

    refuse("weights", "not be negative", mass < 0)
    wanted, missing = mass != 0, np.zeros(mass.shape, bool)
    for name, array in flat.items():
        if np.isfinite(array).all():
            continue
        event = tuple(range(1, array.ndim))
        refuse(name, "be finite", np.isinf(array).any(event) & wanted)
        missing |= np.isnan(array).any(event) & wanted
        if not omit:
            advice = ' Pass `nan_policy="omit"` to leave them out and count them.'
            refuse(name, "not be missing (NaN)", missing, advice)
    used = wanted & ~missing
    if not used.any():
        raise ValueError(
            f"There are no cases to use: of {used.size:,}, {missing.sum():,} are missing and "
            f"{(~wanted).sum():,} have no weight."
        )
    kept = slice(None) if used.all() else np.flatnonzero(used)
    return Cases(shape, kept, mass[kept] / mass[kept].max(), int(missing.sum()))


def _flattened(array: Data, shape: Shape, event_ndim: int) -> np.ndarray:
    event = np.shape(array)[np.ndim(array) - event_ndim :]
    return np.broadcast_to(array, shape + event).reshape(math.prod(shape), *event)


def checked_points(points: Data, name: str) -> Vector:
    points = np.array(as_floats(points, name), ndmin=1)
    if points.ndim > 1 or not points.size or not np.isfinite(points).all():
        raise ValueError(f"`{name}` must be one or several finite numbers, got {points}.")
    return points


def run_starts(ordered: np.ndarray) -> Indices:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])


def at_most(count: int, ordered: np.ndarray) -> np.ndarray:
    """Entries at evenly spaced ranks, with both ends."""
    ranks = np.linspace(0, len(ordered) - 1, min(count, len(ordered)))
    return ordered[ranks.round().astype(np.intp)]
