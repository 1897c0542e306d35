"""Memory maps against memory, and Dask arrays and gridded files against their peers."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import elicit_jax as ej

from .jobs import Job, installed

_MEMBERS = 50
_GRID = {"latitude": np.linspace(-90, 90, 121), "longitude": np.arange(240) * 1.5}
_TIMES_IN_A_CHUNK = 4


def _memory_map(n: int, axis: int) -> Job:
    def prepare(rng: np.random.Generator, folder: Path) -> tuple[Any, ...]:
        members = rng.standard_normal((_MEMBERS, n) if axis == 0 else (n, _MEMBERS), np.float32)
        np.save(folder / "members.npy", members)
        mapped = np.load(folder / "members.npy", mmap_mode="r")
        return mapped, members, rng.standard_normal(n, np.float32)

    def streamed(mapped: np.ndarray, _: np.ndarray, outcome: np.ndarray) -> np.ndarray:
        return ej.evaluate(ej.crps, ej.Ensemble(mapped, axis=axis), outcome, progress=False)

    def in_memory(_: np.ndarray, members: np.ndarray, outcome: np.ndarray) -> np.ndarray:
        return ej.crps(ej.Ensemble(members, axis=axis), outcome)

    name = f"evaluate, memory map {n:,} x {_MEMBERS}, members {'first' if axis == 0 else 'last'}"
    return Job(name, prepare, streamed, {"one call in memory": in_memory}, target=0.8)


def _fields(rng: np.random.Generator, times: int, members_first: bool) -> tuple[Any, Any]:
    import xarray as xr

    days = np.datetime64("2020-01-01", "ns") + np.arange(times) * np.timedelta64(1, "D")
    cases, members = {"time": days, **_GRID}, {"member": np.arange(_MEMBERS)}

    def field(coords: dict[str, np.ndarray]) -> Any:
        values = rng.standard_normal([len(own) for own in coords.values()], np.float32)
        return xr.DataArray(values, coords, list(coords), name="t2m").chunk(time=_TIMES_IN_A_CHUNK)

    return field(members | cases if members_first else cases | members), field(cases)


def _peers() -> dict[str, Callable[[Any, Any], Any]]:
    """Each gives the lazy CRPS of every case. xskillscore uses numba where it is installed."""
    peers = {}
    if installed("scores"):
        of_scores = installed("scores.probability").crps_for_ensemble
        peers["scores"] = lambda x, y: of_scores(x, y, "member", preserve_dims="all")
    if xskillscore := installed("xskillscore"):
        peers["xskillscore"] = lambda x, y: xskillscore.crps_ensemble(y, x, dim=[])
    return peers


def _dask(times: int, members_first: bool) -> Job:
    def computed(score: Callable[[Any, Any], Any]) -> Callable[[Any, Any], np.ndarray]:
        return lambda x, y: score(x, y).transpose(*y.dims).values

    layout = "first" if members_first else "last"
    return Job(
        f"xarray.score on Dask, {times} x 121 x 240 x {_MEMBERS}, members {layout}",
        lambda rng, _: _fields(rng, times, members_first),
        computed(lambda x, y: ej.xarray.score(ej.crps, x, y)),
        {name: computed(own) for name, own in _peers().items()},
        target=3.0,
    )


def _files(times: int, suffix: str) -> Job:
    def prepare(rng: np.random.Generator, folder: Path) -> tuple[Path, ...]:
        paths = folder / f"forecast{suffix}", folder / f"truth{suffix}"
        for field, path in zip(_fields(rng, times, members_first=True), paths, strict=True):
            if suffix == ".zarr":
                field.to_zarr(path, mode="w", consolidated=False)
            else:
                field.to_netcdf(path, engine="h5netcdf")
        return paths

    def ours(forecast: Path, truth: Path) -> float:
        from elicit_jax.xarray.files import Request, score_files

        return score_files(Request(forecast=forecast, truth=truth)).board["crps"].item()

    def from_files(score: Callable[[Any, Any], Any]) -> Callable[..., float]:
        def call(*paths: Path) -> float:
            import xarray as xr

            options: dict[str, Any] = {"consolidated": False} if suffix == ".zarr" else {}
            x, y = (
                xr.open_dataarray(p, chunks={"time": _TIMES_IN_A_CHUNK}, **options) for p in paths
            )
            with x, y:
                return float(score(x, y).weighted(ej.xarray.latitude_weights(y)).mean())

        return call

    peers = {name: from_files(own) for name, own in _peers().items()}
    return Job(
        f"mean CRPS of {suffix} files, {times} x 121 x 240 x {_MEMBERS}", prepare, ours, peers
    )


def jobs(scale: float) -> Iterator[Job]:
    n, times = max(round(8_000_000 * scale), 1), max(round(96 * scale), 1)
    yield from (_memory_map(n, axis) for axis in (-1, 0))
    yield from (_dask(times, members_first) for members_first in (False, True))
    yield from (_files(times, suffix) for suffix in (".zarr", ".nc"))
