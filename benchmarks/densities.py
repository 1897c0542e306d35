"""What goes through quadrature or a search, each at its usual size and at ten times that."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import elicit_jax as ej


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


def density_cases(size: float) -> Iterator[tuple[str, Callable[[], Any]]]:
    rng, bind, n = np.random.default_rng(0), functools.partial, max(64, int(10_000 * size))
    loc, y = rng.standard_normal((2, n), np.float32)
    law, other = ej.Logistic(loc, 1 + np.abs(y[::-1])), ej.Normal(y, 1.0)
    yield f"power_score logistic {n:,}", bind(ej.power_score, law, y, gamma=1.5)
    yield f"own density entropy {n:,}", bind(_Cubic().score, law, y)
    gradient = jax.jit(jax.grad(lambda law, y: _Cubic().score(law, y).sum()))
    yield f"own density entropy, gradient {n:,}", bind(gradient, law, y)
    yield f"divergence of densities {n:,}", bind(ej.entropies.Shannon().divergence, law, other)
    yield f"crps by quadrature {n:,}", bind(ej.crps, ej.Transformed(other, jnp.exp, jnp.log), y)
    yield f"quantile of t {n:,}", bind(ej.StudentT(5.0, loc, 1.0).quantile, 0.9)
    points = rng.standard_normal((n, 10), np.float32)
    yield f"hyvarinen_score {n:,} x 10", bind(ej.hyvarinen_score, _quartic, points)
    normal = ej.MultivariateNormal(points[::-1, :4], np.eye(4, dtype="f") + np.float32(0.5))
    yield f"log_score multivariate {n:,} x 4", bind(ej.log_score, normal, points[:, :4])
    members = ej.Ensemble(rng.standard_normal((n, 50), np.float32))
    yield f"kernel density {n:,} x 50", lambda: ej.log_score(ej.kernel_density(members), y)
    yield f"censored_log_score {n:,}", bind(ej.censored_log_score, law, y, lower=0.0)
    yield f"conditional_log_score {n:,}", bind(ej.conditional_log_score, law, y, lower=0.0)

    robust = bind(ej.power_score, gamma=1.5)
    yield f"fit, enlarged normal {n:,}", bind(ej.fit, robust, ej.Normal(0, 1), y, enlarged=True)
    x, rain = np.column_stack([np.ones(n), loc]), np.maximum(loc + y, 0)
    regression = bind(ej.fit, ej.crps, _Regression(np.zeros((2, 2))), rain, inputs=x)
    yield f"fit, censored regression {n:,}", regression
