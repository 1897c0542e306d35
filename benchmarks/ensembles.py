"""The scores of ensembles other than the plain CRPS."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import elicit_jax as ej

from .peers import Peer, by_hand, scoringrules_named
from .workload import Workload, standard_normal

_THRESHOLDS = (-1.0, 0.0, 1.0)
_LEAN = ("numba", "jax")  # the NumPy backend holds every pair, for all cases at once
_TWICE = {"jit": 2.0, "numpy": 2.0}


def _work(
    name: str,
    shape: tuple[int, ...],
    score: Callable[..., Any],
    peers: list[Peer],
    options: dict[str, Any] | None = None,
    **rest: Any,
) -> Workload:
    kind = ej.VectorEnsemble if len(shape) == 3 else ej.Ensemble
    return Workload(
        name,
        shape[0],
        standard_normal(shape[1:], shape[2:]),
        lambda members, outcome: score(kind(members), outcome, **options or {}),
        peers,
        **rest,
    )


def _above_zero(x: Any) -> Any:
    return jnp.maximum(x, 0)


def _is_positive(x: Any) -> Any:
    return x > 0


def _starts_positive(x: Any) -> Any:
    return 0.1 + (x[..., 0] > 0)


def _energy(members: jax.Array, outcome: jax.Array) -> jax.Array:
    """With a guard, since scoringrules' gradient is NaN: it takes the root of a distance of 0."""

    def length(gaps: jax.Array) -> jax.Array:
        return jnp.sqrt(jnp.sum(gaps**2, axis=-1) + 1e-30)

    spread = length(members[:, :, None] - members[:, None]).mean((1, 2))
    return length(members - outcome[:, None]).mean(1) - spread / 2


def _variogram(members: jax.Array, outcome: jax.Array) -> jax.Array:
    def powers(x: jax.Array) -> jax.Array:
        return jnp.sqrt(jnp.abs(x[..., None] - x[..., None, :]) + 1e-30)

    return jnp.sum((powers(members).mean(1) - powers(outcome)) ** 2, axis=(1, 2))


def _scaled_crps(members: jax.Array, outcome: jax.Array) -> jax.Array:
    spread = jnp.abs(members[:, None] - members[:, :, None]).mean((1, 2))
    return jnp.abs(members - outcome[:, None]).mean(-1) / spread + jnp.log(spread) / 2


def _error_spread(members: jax.Array, outcome: jax.Array) -> jax.Array:
    """scoringrules' skewness lacks a factor."""
    m, mean, variance = members.shape[-1], members.mean(-1), members.var(-1, ddof=1)
    third = jnp.sum((members - mean[:, None]) ** 3, -1) * (m / (m - 1) / (m - 2))
    error = mean - outcome
    return (variance - error**2 - error * third / variance) ** 2


def _fair_rps(thresholds: tuple[float, ...]) -> list[Peer]:
    def call(members: jax.Array, outcome: jax.Array) -> Any:
        m = members.shape[-1]
        probs = [(members <= t).mean(-1) for t in thresholds]
        pairs = zip(probs, thresholds, strict=True)
        return sum((p - (outcome <= t)) ** 2 - p * (1 - p) / (m - 1) for p, t in pairs)

    return by_hand(call)


def _vector_scores() -> Iterator[Workload]:
    short, long, wide = (4000, 50, 8), (60, 50, 1024), (1000, 50, 32)
    energy = scoringrules_named("es_ensemble", _LEAN) + by_hand(_energy)
    variogram = scoringrules_named("vs_ensemble", _LEAN, p=0.5) + by_hand(_variogram)
    aims = {"targets": {"jit": 15, "numpy": 15}, "gpu_targets": {"jit": 3}, "quick": True}
    yield _work("energy_score", short, ej.energy_score, energy, **aims)
    four = {"jit": 4.0, "numpy": 4.0}
    yield _work("energy_score, long vectors", long, ej.energy_score, energy, targets=four)
    aims |= {"targets": four, "gpu_targets": {"jit": 4}}
    yield _work("variogram_score", wide, ej.variogram_score, variogram, **aims)
    gaussian = scoringrules_named("gksmv_ensemble", _LEAN)
    yield _work("kernel_score, vectors", short, ej.kernel_score, gaussian, targets=_TWICE)
    covariance = scoringrules_named("dssmv_ensemble", ("numpy", "jax"))
    yield _work("dawid_sebastiani_score, vectors", short, ej.dawid_sebastiani_score, covariance)
    chained = scoringrules_named("twes_ensemble", ("jax",), v_func=_above_zero)
    chained += by_hand(lambda x, y: _energy(_above_zero(x), _above_zero(y)))
    yield _work("energy_score, chain", short, ej.energy_score, chained, {"chain": _above_zero})
    for name, option in [("owes", "outcome_weight"), ("vres", "rescale")]:
        peers = scoringrules_named(f"{name}_ensemble", ("numba",), w_func=_starts_positive)
        options = {option: _starts_positive}
        yield _work(f"energy_score, {option}", short, ej.energy_score, peers, options)


def _scalar_scores() -> Iterator[Workload]:
    shape, fair = (30_000, 50), {"estimator": "fair"}
    chained = scoringrules_named("twcrps_ensemble", _LEAN, a=0.0)
    yield _work("crps, chain", shape, ej.crps, chained, {"chain": _above_zero}, targets=_TWICE)
    for name, option in [("ow", "outcome_weight"), ("vr", "rescale")]:
        peers = scoringrules_named(f"{name}crps_ensemble", ("numba",), a=0.0)
        yield _work(
            f"crps, {option}", shape, ej.crps, peers, {option: _is_positive}, targets=_TWICE
        )
    gaussian = scoringrules_named("gksuv_ensemble", _LEAN)
    yield _work("kernel_score", (10_000, 50), ej.kernel_score, gaussian, targets=_TWICE)
    yield _work("scaled_crps", shape, ej.scaled_crps, by_hand(_scaled_crps))

    shape = (100_000, 50)
    moments = scoringrules_named("dssuv_ensemble")
    yield _work("dawid_sebastiani_score", shape, ej.dawid_sebastiani_score, moments)
    yield _work("error_spread_score", shape, ej.error_spread_score, by_hand(_error_spread))
    one, three = {"threshold": 0.0, **fair}, {"thresholds": _THRESHOLDS, **fair}
    steps = {"differentiable": False}
    yield _work("brier_score, ensemble", shape, ej.brier_score, _fair_rps((0.0,)), one, **steps)
    yield _work("rps, ensemble", shape, ej.rps, _fair_rps(_THRESHOLDS), three, **steps)


def workloads(_rng: np.random.Generator) -> Iterator[Workload]:
    yield from _vector_scores()
    yield from _scalar_scores()
