"""One job: reading a block of a forecast and of its truth, scoring it, and summing the scores."""

import collections
import dataclasses
import functools
import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import xarray as xr

from ...execution import evaluate, slabs, weighted
from ...forecasts import Ensemble, Quantiles
from ...forecasts.marked_missing import Missing
from ...scores import crps, wis
from .._times import taken
from ._reading import Source
from ._request import Request
from ._targets import Target

METRICS = {
    "sample": ("crps", "squared_error"),
    "quantile": ("wis",),
    "point": ("absolute_error", "squared_error"),
}
TRANSFORMS = {"log1p": np.log1p, "sqrt": np.sqrt}

_BLOCK_BYTES = 64 << 20
_LARGEST_BLOCK_BYTES = 256 << 20  # a file's own chunks are read whole up to this size
_WORKING_BYTES = 48  # for each case: its truth, scores and sums in float64
_MOST_BYTES = 100 << 40

Region = dict[Hashable, slice]


class Scored(NamedTuple):
    sums: np.ndarray
    """The count, the weight and the weighted metrics; then the dimensions that split the rows."""
    unscored: collections.Counter[str]
    crossing: int
    """How many of the scored forecasts have a quantile below that of a lower level."""
    scores: np.ndarray | None
    """Each metric of each case, NaN if it has none. Only where they are to be written."""


def regions(target: Target) -> list[Region]:
    """Blocks of whole stored chunks, so that none is decompressed twice."""
    sizes, forecast = target.sizes, target.forecast
    case_bytes = forecast.nbytes // math.prod(sizes.values()) + _WORKING_BYTES
    if case_bytes * math.prod(sizes.values()) > _MOST_BYTES:
        raise ValueError(f"{target.name} is over the limit of 100 TB. Select a part with --where.")
    stored = forecast.encoding.get("preferred_chunks", {})
    grain = [min(stored.get(dim, 1), size) for dim, size in sizes.items()]
    for axis, length in enumerate(grain):
        others = math.prod(grain) // length * case_bytes
        grain[axis] = max(min(length, _LARGEST_BLOCK_BYTES // others), 1)
    counts = tuple(-(-size // own) for size, own in zip(sizes.values(), grain, strict=True))
    return [
        {
            dim: slice(cut.start * own, cut.stop * own)
            for dim, cut, own in zip(sizes, slab, grain, strict=True)
        }
        for slab in slabs(counts, _BLOCK_BYTES // (math.prod(grain) * case_bytes))
    ]


@dataclasses.dataclass(frozen=True)
class Block:
    """It holds no data and shares nothing with other blocks, so any worker can run it, or rerun."""

    forecast: xr.Variable
    truth: xr.Variable
    per_case: dict[str, xr.Variable]
    sources: tuple[Source, Source]
    missing: tuple[Missing, Missing]
    output_type: str
    levels: np.ndarray | None
    dims: tuple[Hashable, ...]
    kept_dims: tuple[Hashable, ...]
    request: Request

    def __call__(self) -> Scored:
        shape = tuple(self.forecast.sizes[dim] for dim in self.dims)
        kept = np.broadcast_to(self._spread("kept", True), shape)
        scores = np.full((len(METRICS[self.output_type]), *shape), np.nan)
        unscored, crosses = collections.Counter(), False
        if kept.any():
            forecast, truth = self._read(shape)
            if self.levels is not None:
                forecast, crosses = self._in_order(forecast, self.levels)
            with np.errstate(all="ignore"):
                scores[...] = self._scores(forecast, truth)
            if (failed := kept & ~np.isfinite(scores).all(0)).any():
                unscored = self._reasons(forecast, truth, failed)
                kept = kept & ~failed
        weights = self._spread("weights", 1.0)
        if (lacks_area := np.isnan(weights)).any():
            unscored += collections.Counter({"no cell area": int(np.sum(kept & lacks_area))})
            kept, weights = kept & ~lacks_area, np.nan_to_num(weights)
        weights = kept * weights
        axes = tuple(i for i, dim in enumerate(self.dims) if dim not in self.kept_dims)
        terms = (weighted(own, weights) for own in scores)
        sums = np.array([kept.sum(axes), weights.sum(axes), *(own.sum(axes) for own in terms)])
        written = np.where(kept, scores, np.nan) if self.request.out else None
        return Scored(sums, unscored, int(np.count_nonzero(kept & crosses)), written)

    def _in_order(self, quantiles: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By rising level, and sorted if that is asked for; and which of them cross."""
        if (np.diff(levels) < 0).any():
            quantiles = quantiles[..., np.argsort(levels)]
        crosses = np.asarray((quantiles[..., 1:] < quantiles[..., :-1]).any(-1))
        return np.sort(quantiles) if self.request.sort_quantiles else quantiles, crosses

    def _spread(self, name: str, default: float) -> np.ndarray:
        return self.per_case.get(name, xr.Variable((), default)).set_dims(self.dims).values

    def _read(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The forecast with one more axis than the cases, and the truth in float64."""
        forecast = self.missing[0].applied(self.sources[0].read(self.forecast.compute))
        forecast = forecast.transpose(*self.dims, ...).values
        places = self.per_case.get("places")
        load = (
            self.truth.compute if places is None else functools.partial(taken, self.truth, places)
        )
        truth = self.missing[1].applied(self.sources[1].read(load))
        truth = truth.set_dims(self.dims).values.astype(np.float64)
        is_point = forecast.ndim == len(shape)
        return forecast[..., None] if is_point else forecast, np.broadcast_to(truth, shape)

    def _scores(self, forecast: np.ndarray, truth: np.ndarray) -> list[np.ndarray]:
        if (name := self.request.transform) is not None:
            forecast, truth = (TRANSFORMS[name](a, dtype=np.float64) for a in (forecast, truth))
        if self.levels is not None:
            return [evaluate(wis, Quantiles(forecast, np.sort(self.levels)), truth, progress=False)]
        if self.output_type == "point":
            return [np.abs(error := forecast[..., 0] - truth), error**2]
        policy = self.request.nan_policy
        score = functools.partial(crps, estimator=self.request.estimator, nan_policy=policy)
        if policy == "omit":
            mean = np.nansum(forecast, -1, np.float64) / np.sum(~np.isnan(forecast), -1)
        else:
            mean = forecast.mean(-1, np.float64)
        return [evaluate(score, Ensemble(forecast), truth, progress=False), (mean - truth) ** 2]

    def _reasons(
        self, forecast: np.ndarray, truth: np.ndarray, failed: np.ndarray
    ) -> collections.Counter[str]:
        no_outcome = failed & np.isnan(truth)
        is_missing = np.isnan(forecast[failed & ~no_outcome]).any(-1)
        other = "an infinite value"
        if self.request.transform:
            other += f", or one outside the domain of {self.request.transform}"
        counts = {
            "no outcome": no_outcome,
            "a missing forecast value": is_missing,
            other: ~is_missing,
        }
        return +collections.Counter({reason: int(own.sum()) for reason, own in counts.items()})


def block_of(
    target: Target,
    kept_dims: tuple[Hashable, ...],
    sources: tuple[Source, Source],
    request: Request,
    region: Region,
) -> Block:
    def cut(variable: xr.Variable) -> xr.Variable:
        return variable.isel(region, missing_dims="ignore")

    arrays = cut(target.forecast.variable), cut(target.truth)
    per_case = {name: cut(own) for name, own in target.per_case.items()}
    is_quantile = target.output_type == "quantile"
    levels = target.forecast[target.event].values.astype(np.float64) if is_quantile else None
    dims = tuple(target.sizes), kept_dims
    return Block(
        *arrays, per_case, sources, target.missing, target.output_type, levels, *dims, request
    )
