"""The cases of one slab, and their places in the whole arrays."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from ...forecasts import Shape, as_data
from .._slabs import Slab, extent, own_part
from .._violations import InvalidCaseError
from ._cases import Argument, Score
from ._pages import fetched, release


@dataclasses.dataclass
class Part:
    """Within a `with` block the slab's pages are in memory."""

    whole: dict[str, Argument]
    slab: Slab

    def __enter__(self) -> Part:
        cut = {name: argument.cut(self.slab) for name, argument in self.whole.items()}
        self._own = {name: own.mapped(fetched, own.batch) for name, own in cut.items()}
        self.shape, self.mask = extent(self.slab), None
        if "where" in cut and not np.all(where := self._own["where"].tree):
            # Leaving cases out works with any function, and keeps their invalid data from it.
            self.mask = np.broadcast_to(where, self.shape)
            self.shape = (int(np.count_nonzero(self.mask)),)
        return self

    def __exit__(self, *_: object) -> None:
        for argument in self._own.values():
            for array in argument.arrays:
                release(array)
        del self._own

    def __getitem__(self, name: str) -> Any:
        own = self._own[name]
        return own.tree if self.mask is None else own.kept(self.mask).tree

    def per_case(self, name: str) -> np.ndarray:
        return np.broadcast_to(as_data(self[name], name), self.shape)

    def scores(self, score: Score) -> Any:
        """Arrays that start with the axes `shape`."""
        try:
            result = jax.tree.map(np.asarray, score(self["forecast"], self["outcome"]))
        except InvalidCaseError as error:
            name = "outcome" if error.in_outcome else "forecast"
            raise self.placed(error, name, len(self._batch_given(name))) from None
        own = np.broadcast_shapes(*map(self._batch_given, ("forecast", "outcome")))

        def checked(scores: np.ndarray) -> np.ndarray:
            if scores.shape[: len(own)] != own:
                raise ValueError(
                    f"`score` must return one value for each case, got shape {scores.shape} for "
                    f"a chunk of {own}. Bare arrays need their cases on the first axes."
                )
            return np.broadcast_to(scores, self.shape + scores.shape[len(own) :])

        return jax.tree.map(checked, result)

    def require(self, name: str, need: str, values: np.ndarray, is_bad: np.ndarray) -> None:
        """Raise for the first bad one among the `per_case` values."""
        if is_bad.any():
            index = tuple(map(int, np.unravel_index(is_bad.argmax(), self.shape)))
            error = InvalidCaseError(
                f"`{name}` must {need}, got {values[index]}", ".", index, False
            )
            raise self.placed(error, name, len(index))

    def placed(self, error: InvalidCaseError, name: str, ndim: int) -> InvalidCaseError:
        """The error with its index, whose first `ndim` entries find a case, in the whole array."""
        case, entry, batch = error.index[:ndim], error.index[ndim:], self.whole[name].batch
        if len(case) < ndim:
            return error  # it is about something that the function made itself
        if self.mask is not None and batch:
            case = np.unravel_index(np.flatnonzero(self.mask)[case[0]], self.mask.shape)
        own = zip(own_part(self.slab, batch), case[len(case) - len(batch) :], batch, strict=True)
        index = tuple(int(cut.start + i) % size for cut, i, size in own)
        return InvalidCaseError(error.head, error.tail, index + entry, error.in_outcome)

    def _batch_given(self, name: str) -> Shape:
        batch = self._own[name].batch
        return self.shape if batch and self.mask is not None else batch

    @property
    def size(self) -> int:
        return math.prod(self.shape)
