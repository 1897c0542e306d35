"""How often `calibration_test` rejects at the 5% level, with the plain Wald test in brackets."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import signal, stats

import elicit_jax as ej

Draw = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]

_REPEATS = 1000
_LEVEL = 0.025


def _returns(law: Any, factor: float = 1.0) -> Draw:
    var = law.ppf(_LEVEL)
    report = np.array([var, law.expect(ub=var) / _LEVEL])

    def draw(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
        scale = np.exp(rng.normal(size=n) / 3)
        return scale[:, None] * report, factor * scale * law.rvs(n, random_state=rng)

    return draw


def _normal(report: list[float] | float, steps: int = 1) -> Draw:
    def draw(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
        sums = np.convolve(rng.normal(size=n + steps - 1), np.ones(steps), "valid")
        return np.broadcast_to(report, (n, *np.shape(report))), sums / steps**0.5

    return draw


def _log_normal(sigma: float, with_variance: bool = False) -> Draw:
    mean, variance = stats.lognorm(sigma).stats()
    report = np.array([mean, variance] if with_variance else mean)
    return lambda rng, n: (np.broadcast_to(report, (n, *report.shape)), rng.lognormal(0, sigma, n))


def _persistent(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(n), np.asarray(signal.lfilter([1], [1, -0.8], rng.normal(size=n + 50)))[50:]


def _settings() -> Iterator[tuple[str, Draw, ej.Property, int]]:
    known, risk = ej.properties, ej.properties.VarEs(_LEVEL)
    yield "VaR and ES, normal", _returns(stats.norm()), risk, 1
    yield "VaR and ES, Student's t(4)", _returns(stats.t(4)), risk, 1
    yield "VaR and ES, 25% more volatile", _returns(stats.norm(), 1.25), risk, 1
    yield "mean and variance", _normal([0.0, 1.0]), known.MeanVariance(), 1
    yield "mean and variance, log-normal", _log_normal(1, True), known.MeanVariance(), 1
    yield "mean, log-normal", _log_normal(1), known.Mean(), 1
    yield "mean, log-normal of shape 1.5", _log_normal(1.5), known.Mean(), 1
    yield "mean, AR(1) errors at 0.8", _persistent, known.Mean(), 1
    yield "mean, horizon 4", _normal(0.0, 4), known.Mean(), 4
    yield "5% quantile, horizon 4", _normal(stats.norm.ppf(0.05), 4), known.Quantile(0.05), 4


def _rates(draw: Draw, own: ej.Property, horizon: int, n: int) -> np.ndarray:
    """Ours, and that of the χ² test with the sample's second moments and no lags."""
    rng, p_values = np.random.default_rng(0), []
    for seed in range(_REPEATS):
        report, y = draw(rng, n)
        options = {"horizon": horizon, "resamples": 99, "seed": seed}
        ours = ej.diagnostics.calibration_test(report, y, own, **options).p_value
        values = own.identify(report, y).reshape(n, -1)
        plain = values.sum(0) @ np.linalg.pinv(values.T @ values) @ values.sum(0)
        p_values.append([ours, stats.chi2.sf(plain, values.shape[1])])
    return np.mean(np.array(p_values) <= 0.05, axis=0)


if __name__ == "__main__":
    for name, *setting in _settings():
        cells = ("{:.1%} ({:.1%})".format(*_rates(*setting, n)) for n in (80, 250, 1000))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
