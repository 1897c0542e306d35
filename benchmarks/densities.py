"""Scores of densities other than the CRPS and log score of a family, and fitting."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import elicit_jax as ej

from .jobs import Job
from .peers import by_hand, scoringrules, sr
from .workload import Workload, standard_normal


class _Cubic(ej.DensityEntropy):
    def __call__(self, p: Any, weights: Any = 1.0) -> Any:
        return jnp.sum(weights * p**3)


class _Regression(eqx.Module):
    coefficients: np.ndarray

    def __call__(self, x: Any) -> Any:
        loc, log_scale = self.coefficients @ x.T
        return ej.Censored(ej.Normal(loc, jnp.exp(log_scale)), lower=0.0)


def _quartic(x: Any) -> Any:
    return -jnp.sum(x**4) + jnp.sum(x[1:] * x[:-1])


def normal_laws(rng: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
    loc, outcome = rng.standard_normal((2, n), np.float32)
    return loc, rng.uniform(0.5, 2, n).astype(np.float32), outcome


def _of_normals() -> Iterator[Workload]:
    def work(name: str, score: Any, formula: Any = None, length: int = 500_000) -> Workload:
        """`formula` takes the density at the outcome, the standardised outcome and the scale."""

        def written(loc: Any, scale: Any, y: Any) -> Any:
            return formula(jax.scipy.stats.norm.pdf(y, loc, scale), (y - loc) / scale, scale)

        def ours(loc: Any, scale: Any, y: Any) -> Any:
            return score(ej.Normal(loc, scale), y)

        return Workload(
            f"{name}, normal", length, normal_laws, ours, by_hand(written) if formula else []
        )

    def mass(scale: Any, power: float) -> Any:
        return (2 * np.pi * scale**2) ** ((1 - power) / 2) / power**0.5

    bind = functools.partial
    yield work("quadratic_score", ej.quadratic_score, lambda p, _, s: mass(s, 2) - 2 * p)
    yield work("spherical_score", ej.spherical_score, lambda p, _, s: 1 - p / mass(s, 2) ** 0.5)
    power = bind(ej.power_score, gamma=1.5)
    yield work("power_score", power, lambda p, _, s: 0.5 * mass(s, 1.5) - 1.5 * p**0.5)
    pseudo = bind(ej.pseudospherical_score, gamma=3)
    yield work("pseudospherical_score", pseudo, lambda p, _, s: -(p**2) / mass(s, 3) ** (2 / 3))
    yield work("hyvarinen_score", ej.hyvarinen_score, lambda _, z, s: (z * z - 2) / s**2)
    moments = ej.dawid_sebastiani_score
    yield work("dawid_sebastiani_score", moments, lambda _, z, s: z * z + 2 * jnp.log(s))
    yield work("censored_log_score", bind(ej.censored_log_score, lower=0.0))
    yield work("conditional_log_score", bind(ej.conditional_log_score, lower=0.0))
    yield work("own entropy by quadrature", _Cubic().score, length=10_000)


def workloads(_rng: np.random.Generator) -> Iterator[Workload]:
    yield from _of_normals()
    covariance = np.eye(8, dtype="f") + np.float32(0.5)
    yield Workload(
        "log_score, multivariate normal, one covariance",
        30_000,
        standard_normal((8,), (8,)),
        lambda loc, y: ej.log_score(ej.MultivariateNormal(loc, covariance), y),
        by_hand(lambda loc, y: -jax.scipy.stats.multivariate_normal.logpdf(y, loc, covariance)),
    )

    def with_covariances(rng: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
        return *standard_normal((8,), (8,))(rng, n), covariance * rng.uniform(
            1, 2, (n, 1, 1)
        ).astype("f")

    yield Workload(
        "log_score, multivariate normal",
        30_000,
        with_covariances,
        lambda loc, y, each: ej.log_score(ej.MultivariateNormal(loc, each), y),
        by_hand(lambda loc, y, each: -jax.scipy.stats.multivariate_normal.logpdf(y, loc, each)),
    )
    yield Workload(
        "log_score, kernel density",
        20_000,
        standard_normal((50,), ()),
        lambda members, y: ej.log_score(ej.kernel_density(ej.Ensemble(members), 0.5), y),
        scoringrules(lambda x, y: sr.logs_ensemble(y, x, bw=0.5 + 0 * y)),
    )


def jobs(scale: float) -> Iterator[Job]:
    n = max(64, int(10_000 * scale))

    def job(name: str, call: Callable[..., Any]) -> Job:
        return Job(f"{name} {n:,}", lambda rng, _: normal_laws(rng, n), call)

    def regression(x: Any, _: Any, noise: Any) -> Any:
        inputs, rain = np.column_stack([np.ones(n), x]), np.maximum(x + noise, 0)
        return ej.fit(ej.crps, _Regression(np.zeros((2, 2))), rain, inputs=inputs)

    between, robust = (
        ej.entropies.Shannon().divergence,
        functools.partial(ej.power_score, gamma=1.5),
    )
    yield job(
        "divergence of densities", lambda m, s, y: between(ej.Logistic(m, s), ej.Normal(y, s))
    )
    yield job(
        "crps by quadrature",
        lambda m, s, y: ej.crps(ej.Transformed(ej.Normal(m, s / 2), jnp.exp, jnp.log), y),
    )
    yield job("quantile of t", lambda m, s, _: ej.StudentT(5.0, m, s).quantile(0.9))
    yield job(
        "fit, enlarged normal", lambda *a: ej.fit(robust, ej.Normal(0, 1), a[2], enlarged=True)
    )
    yield job("fit, censored regression", regression)
    yield Job(
        f"hyvarinen_score, unnormalised {n:,} x 10",
        lambda rng, _: (_quartic, rng.standard_normal((n, 10), "f")),
        ej.hyvarinen_score,
    )
