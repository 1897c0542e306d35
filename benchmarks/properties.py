"""Known properties beside the same formulas by hand, and verdicts on statistics."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import elicit_jax as ej
from elicit_jax import properties

from .jobs import Job, unprepared
from .peers import Peer, by_hand
from .workload import Draw, Workload


def expectile_loss(r: Any, y: Any) -> Any:
    return jnp.where(y <= r, 0.2, 0.8) * (y - r) ** 2


def normal_loss(r: Any, y: Any) -> Any:
    return (y - r[:, 0]) ** 2 / r[:, 1] + jnp.log(r[:, 1])


def ratio_loss(r: Any, y: Any) -> Any:
    return r * r * (1 + y * y) - 2 * r * y


def _fz0(r: Any, y: Any) -> Any:
    return (r[:, 0] + jnp.maximum(y - r[:, 0], 0) / 0.05) / r[:, 1] + jnp.log(r[:, 1]) - 1


def _pinball(r: Any, y: Any) -> Any:
    return ((y <= r) - 0.8) * (r - y)


def _variance(p: Any, x: Any) -> Any:
    return p @ x**2 - (p @ x) ** 2


_RATIO, _RISK = properties.Ratio(lambda y: y, lambda y: 1 + y * y), properties.VarEs(0.95, "upper")
_MEAN, _QUANTILE = properties.Mean(), properties.Quantile(0.8)
_KNOWN = {
    "Mean": (_MEAN, optax.squared_error),
    "Mean.poisson": (properties.Mean.poisson(), lambda r, y: 2 * (y * jnp.log(y / r) - y + r)),
    "Expectation": (properties.Expectation(jnp.log), lambda r, y: r * r - 2 * r * jnp.log(y)),
    "Ratio": (_RATIO, ratio_loss),
    "Quantile": (_QUANTILE, _pinball),
    "Expectile": (properties.Expectile(0.8), expectile_loss),
    "Huber": (properties.Huber(), optax.huber_loss),
    "MeanVariance": (properties.MeanVariance(), normal_loss),
    "VarEs": (_RISK, _fz0),
    "Linked": (properties.Linked(_MEAN, jnp.exp, jnp.log), lambda r, y: (y - jnp.log(r)) ** 2),
    "Stack": (
        properties.Stack(_MEAN, _QUANTILE),
        lambda r, y: (y - r[:, 0]) ** 2 + _pinball(r[:, 1], y),
    ),
}
STATISTICS = {
    "variance": _variance,
    "ratio": _RATIO,
    "expectile": properties.Expectile(0.8),
    "mean and variance": lambda p, x: [p @ x, _variance(p, x)],
    "two expectiles": properties.Expectile([0.2, 0.8]),
    "no smooth score": lambda p, x: [p @ x + (p @ x**2) * (p @ x**3) / 50, p @ x**3],
}
_LENGTH = 2_000_000


def reports(*event: int) -> Draw:
    return lambda rng, n: tuple(rng.uniform(0.5, 3, own).astype("f") for own in [(n, *event), n])


def workloads(_rng: np.random.Generator) -> Iterator[Workload]:
    for name, (known, formula) in _KNOWN.items():
        is_optax = formula.__module__.startswith("optax")
        peers = [Peer("optax", formula, True)] if is_optax else by_hand(formula)
        draw, targets = reports(*known.report_shape), {"jit": 1 / 1.25}
        yield Workload(name, _LENGTH, draw, known.score, peers, targets, quick=name == "Quantile")
    peers = by_hand(lambda r, y: y - r)
    yield Workload("Mean.identify", _LENGTH, reports(), _MEAN.identify, peers)
    yield Workload("VarEs.identify", _LENGTH, reports(2), _RISK.identify)


def _from_cold(statistic: Any) -> str:
    jax.clear_caches()
    return ej.elicit(statistic, support=np.linspace(0.3, 5, 100)).verdict


def jobs(scale: float) -> Iterator[Job]:
    for name, statistic in STATISTICS.items():
        verdict = functools.partial(_from_cold, statistic)
        yield Job(f"elicit {name}, 100 outcomes, cold", unprepared, verdict, limit_seconds=5)

    support, n = np.linspace(-3, 3, 9), max(2, int(100_000 * scale))

    def derived(rng: np.random.Generator, _: Any) -> tuple[Any, ...]:
        found = ej.elicit(STATISTICS["expectile"], support=support)
        return found, *rng.uniform(-2, 2, (2, n)).astype(np.float32)

    def identifying(rng: np.random.Generator, _: Any) -> tuple[Any, ...]:
        identify = ej.identification(STATISTICS["expectile"], support=support)
        return identify, *rng.uniform(-2, 2, (2, n)).astype(np.float32)

    yield Job(f"derived score {n:,}", derived, lambda found, *pair: found.score(*pair))
    yield Job(f"identification {n:,}", identifying, lambda identify, *pair: identify(*pair))
    pair, bind = properties.MeanVariance(), functools.partial
    audit = bind(properties.audit_score, pair.score, pair, support=support)
    yield Job("audit_score, 9 outcomes", unprepared, audit)
    report = np.array([0.0, 1.0])
    osband = bind(properties.osband_matrix, pair.score, pair.identify, report, support)
    yield Job("osband_matrix, 9 outcomes", unprepared, osband)
    blocks = bind(properties.separability, pair.score, report[None], support)
    yield Job("separability, 9 outcomes", unprepared, blocks)
