"""The CRPS and the log score of each family, beside scoringrules."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import elicit_jax as ej

from .peers import scoringrules, sr
from .workload import Workload

Range = tuple[float, float]

_LOC, _SCALE, _DF, _SMALL = (-1, 1), (0.5, 2), (3, 30), (0.1, 0.6)
_LOWER, _UPPER, _MASS = (-1.5, 0), (1, 4), (0, 0.2)
_XI = (0.2, 0.4)  # nearer 0, the peer's float32 gradient cancels


@dataclasses.dataclass(frozen=True)
class _Law:
    """`build` takes its parameters in the order of the peer, after which the law is named."""

    build: Callable[..., Any]
    ranges: tuple[Range, ...]
    """Whole numbers are drawn between ends that are a `range`."""
    scores: tuple[str, ...] = ("crps", "logs")
    event: tuple[int, ...] = ()
    size: int = 1 << 19


def _windows(name: str, base: Callable[..., Any], *ranges: Range) -> dict[str, _Law]:
    def truncated(*all: Any) -> Any:
        return ej.Truncated(base(*all[:-2]), *all[-2:])

    def with_masses(*all: Any) -> Any:
        return ej.Truncated(base(*all[:-4]), *all[-4:-2], lower_mass=all[-2], upper_mass=all[-1])

    ranges, size = (*ranges, _LOWER, _UPPER), 1 << (16 if name == "t" else 19)
    return {
        f"c{name}": _Law(
            lambda *all: ej.Censored(base(*all[:-2]), *all[-2:]), ranges, ("crps",), size=size
        ),
        f"t{name}": _Law(truncated, ranges, size=size),
        f"gtc{name}": _Law(with_masses, (*ranges, _MASS, _MASS), ("crps",), size=size),
    }


def _with_mass(mass: Any, loc: Any, scale: Any) -> Any:
    return ej.Truncated(ej.Exponential(scale=scale, loc=loc), lower_mass=mass)


def _shifted_gamma(shape: Any, rate: Any, loc: Any) -> Any:
    return ej.Censored(ej.Gamma(shape, rate, loc=loc), lower=0.0)


_LAWS = {
    "normal": _Law(ej.Normal, (_LOC, _SCALE)),
    "logistic": _Law(ej.Logistic, (_LOC, _SCALE)),
    "laplace": _Law(ej.Laplace, (_LOC, _SCALE)),
    "t": _Law(ej.StudentT, (_DF, _LOC, _SCALE)),
    "2pnormal": _Law(ej.TwoPieceNormal, (_SCALE, _SCALE, _LOC)),
    "2pexponential": _Law(ej.TwoPieceExponential, (_SCALE, _SCALE, _LOC)),
    "exponential": _Law(ej.Exponential, (_SCALE,)),
    "exponential2": _Law(lambda m, s: ej.Exponential(scale=s, loc=m), (_LOC, _SCALE), ("logs",)),
    "exponentialM": _Law(_with_mass, (_MASS, _LOC, _SCALE), ("crps",)),
    "gamma": _Law(ej.Gamma, ((0.5, 10), _SCALE)),
    "csg0": _Law(_shifted_gamma, ((0.5, 10), _SCALE, (-1, 0)), ("crps",), size=1 << 17),
    "beta": _Law(ej.Beta, ((1, 10), (1, 10))),
    "uniform": _Law(ej.Uniform, (_LOWER, _UPPER)),
    "gev": _Law(ej.GEV, (_XI, _LOC, _SCALE)),
    "gpd": _Law(ej.GPD, (_XI, _LOC, _SCALE)),
    "lognormal": _Law(ej.LogNormal, (_LOC, _SMALL)),
    "loglogistic": _Law(ej.LogLogistic, (_LOC, _SMALL)),
    "loglaplace": _Law(ej.LogLaplace, (_LOC, _SMALL)),
    "poisson": _Law(ej.Poisson, ((0.5, 15),)),
    "binomial": _Law(ej.Binomial, (range(20, 21), _SMALL), size=1 << 13),
    "negbinom": _Law(ej.NegativeBinomial, ((2, 10), (0.4, 0.8)), size=1 << 17),
    "hypergeometric": _Law(
        ej.Hypergeometric, (range(10, 16), range(10, 16), range(8, 9)), size=1 << 9
    ),
    "mixnorm": _Law(
        lambda m, s: ej.Mixture(ej.Normal(m, s)), (_LOC, _SCALE), event=(3,), size=1 << 17
    ),
    **_windows("normal", ej.Normal, _LOC, _SCALE),
    **_windows("logistic", ej.Logistic, _LOC, _SCALE),
    **_windows("t", ej.StudentT, _DF, _LOC, _SCALE),
}


def _workload(name: str, law: _Law, kind: str) -> Workload:
    def draw(rng: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
        shape = (n, *law.event)
        parameters = [
            rng.choice(own, shape) if isinstance(own, range) else rng.uniform(*own, shape)
            for own in law.ranges
        ]
        parameters = [own.astype(np.float32) for own in parameters]
        levels = rng.uniform(1e-3, 0.999, n).astype(np.float32)
        return *parameters, law.build(*parameters).quantile(levels)

    def peer(*arrays: Any) -> Any:
        *parameters, outcome = arrays
        if in_float64:
            outcome, *parameters = (own.astype(np.float64) for own in (outcome, *parameters))
        options = {"shift": -parameters.pop()} if name == "csg0" else {}
        return getattr(sr, f"{kind}_{name}")(outcome, *parameters, **options)

    in_float64 = name in ("ct", "tt", "gtct")  # in float32 the peer is off by up to 3%
    has_jax = not in_float64 and (kind, name) != ("crps", "negbinom")  # that one is wrong in JAX
    score = ej.crps if kind == "crps" else ej.log_score
    return Workload(
        f"{score.__name__}, {name}",
        law.size,
        draw,
        lambda *arrays: score(law.build(*arrays[:-1]), arrays[-1]),
        scoringrules(peer, ("numpy", "jax") if has_jax else ("numpy",)),
        {"numpy": 5, "jit": 1 / 1.1},
        differentiable=not isinstance(law.ranges[0], range),
        races_jit_from_numpy=False,
        quick=kind == "crps" and name in ("normal", "gamma"),
    )


def workloads(_rng: np.random.Generator) -> Iterator[Workload]:
    for name, law in _LAWS.items():
        yield from (_workload(name, law, kind) for kind in law.scores)
