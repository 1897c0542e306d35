"""The CRPS of ensembles: each layout, estimator and way of leaving members or cases out."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import elicit_jax as ej

from .jobs import installed
from .peers import BACKENDS, Peer, by_hand, scoringrules, scoringrules_named, sr
from .workload import Workload, standard_normal

_properscoring, _scores = map(installed, ("properscoring", "scores"))

_NUMBERS = 8_000_000  # in a batch's members
_LEAST_RATIOS = {16: 25, 64: 12, 128: 8, 256: 6, 1024: 5}  # by the most members
_COUNTS = (8, 11, 33, 51, 65, 100, 200, 1000)


def _targets(m: int) -> dict[str, dict[str, float]]:
    least = next(ratio for most, ratio in _LEAST_RATIOS.items() if m <= most)
    on_cpu = {"jit": least, "numpy": least, "grad": 25, "small numpy": 1.2}
    on_gpu = {"jit": 4 if m <= 64 else 2.5, "grad": 5 if m <= 64 else 3 if m <= 256 else 2}
    return {"targets": on_cpu, "gpu_targets": on_gpu}


def _peers(m: int, axis: int) -> list[Peer]:
    def in_scores(members: np.ndarray, outcome: np.ndarray) -> np.ndarray:
        array = installed("xarray").DataArray
        pair = array(members, dims=("n", "m") if axis else ("m", "n")), array(outcome, dims="n")
        return _scores.probability.crps_for_ensemble(*pair, "m", preserve_dims="n").values

    # Its sorting estimator under `jit` and in NumPy is never the fastest where the other can run.
    sorting = ("numba",) if m <= 64 else BACKENDS
    peers = scoringrules_named("crps_ensemble", sorting, estimator="qd", m_axis=axis)
    if m <= 64:  # beyond, the quadratic estimator cannot win and needs too much memory
        peers += scoringrules_named("crps_ensemble", ("numba", "jax"), estimator="nrg", m_axis=axis)
    if _properscoring:
        crps = _properscoring.crps_ensemble
        peers.append(Peer("properscoring", lambda x, y: crps(y, x, axis=axis), False))
    if _scores and m <= 8:  # it loops over the members in Python
        peers.append(Peer("scores", in_scores, False))
    return peers


def _plain(m: int, axis: int) -> Workload:
    def draw(rng: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
        shapes = (n, m) if axis else (m, n), n
        return tuple(rng.standard_normal(shape, np.float32) for shape in shapes)

    return Workload(
        f"crps, {m} members{'' if axis else ' first'}",
        _NUMBERS // m,
        draw,
        lambda members, outcome: ej.crps(ej.Ensemble(members, axis=axis), outcome),
        _peers(m, axis),
        **_targets(m),
        quick=(m, axis) in [(11, -1), (51, -1), (100, -1)],
    )


def _off_the_plain_path(m: int) -> Iterator[Workload]:
    def work(name: str, draw: Any, ours: Any, peers: list[Peer]) -> Workload:
        targets = dict.fromkeys(["jit", "numpy", "grad"], 2.0)
        return Workload(
            f"crps, {m} members, {name}", _NUMBERS // 2 // m, draw, ours, peers, targets
        )

    def with_gaps(rng: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
        members, outcome = plain(rng, n)
        members[:, 2:][rng.random((n, m - 2)) < 0.05] = np.nan
        return members, outcome

    def with_weights(rng: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
        return *plain(rng, n), rng.dirichlet(np.full(m, 5), n).astype(np.float32)

    def with_mask(rng: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
        return *plain(rng, n), rng.random(n) < 0.7

    def weighted(x: Any, y: Any, w: Any) -> Any:
        return sr.crps_ensemble(y, x, ens_w=w)

    def masked(estimator: str, x: Any, y: Any, mask: Any) -> Any:
        where = jnp.where if isinstance(x, jax.Array) else np.where
        return where(mask, sr.crps_ensemble(y, x, estimator=estimator), 0)

    plain = standard_normal((m,), ())
    peers = scoringrules_named("crps_ensemble", ("numba",), estimator="pwm")
    peers += scoringrules_named("crps_ensemble", ("jax",), estimator="fair")
    yield work("fair", plain, lambda x, y: ej.crps(ej.Ensemble(x), y, estimator="fair"), peers)
    peers = scoringrules(functools.partial(masked, "qd"), ("numba",), "qd")
    peers += scoringrules(functools.partial(masked, "nrg"), ("jax",), "nrg")
    yield work("masked", with_mask, lambda x, y, k: ej.crps(ej.Ensemble(x), y, where=k), peers)

    # scoringrules takes neither gaps nor weights under `jit`.
    peers = scoringrules_named("crps_ensemble", ("numba",), nan_policy="omit") + by_hand(_omitting)
    if _properscoring:
        peers.append(Peer("properscoring", lambda x, y: _properscoring.crps_ensemble(y, x), False))
    yield work("omit", with_gaps, lambda x, y: ej.crps(ej.Ensemble(x), y, nan_policy="omit"), peers)
    peers = scoringrules(weighted, ("numba",)) + by_hand(_weighted)
    yield work("weights", with_weights, lambda x, y, w: ej.crps(ej.Ensemble(x, w), y), peers)


def _weighted(x: jax.Array, y: jax.Array, w: jax.Array) -> jax.Array:
    between = jnp.sum(jnp.abs(x[:, :, None] - x[:, None]) * w[:, None], axis=-1)
    return jnp.sum(w * (jnp.abs(x - y[:, None]) - between / 2), axis=-1)


def _omitting(x: jax.Array, y: jax.Array) -> jax.Array:
    present = ~jnp.isnan(x)
    return _weighted(jnp.where(present, x, 0), y, present / present.sum(-1, keepdims=True))


def workloads(rng: np.random.Generator) -> Iterator[Workload]:
    """Operational member counts, and two more that nobody has tuned for."""
    drawn = int(rng.integers(3, 65)), int(rng.integers(65, 400))
    yield from (_plain(m, -1) for m in sorted({*_COUNTS, *drawn}))
    yield from (_plain(m, 0) for m in (11, 51, 100))
    yield from _off_the_plain_path(11)
    yield from _off_the_plain_path(51)
