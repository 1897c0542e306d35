"""Every pair of score and forecast, with valid and invalid data for it."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import elicit_jax as ej
from elicit_jax import properties as P

LEVELS = (0.5, 0.1, 0.9)


class OwnShannon(ej.Entropy):
    def __call__(self, p):
        return jnp.sum(p * jnp.log(p))


class OwnCubic(ej.DensityEntropy):
    def __call__(self, p, weights=1.0):
        return jnp.sum(weights * p**3)


@dataclasses.dataclass(frozen=True)
class Kind:
    build: Callable
    draw: Callable
    """Maps a generator and a batch shape to the constructor's arguments."""
    classes: int | None = None
    outcome_shape: tuple = dataclasses.field(default=(), kw_only=True)
    invalid: dict = dataclasses.field(default_factory=dict)
    """For each argument that can be invalid, a value that is."""


def events(name, *shape):
    return lambda rng, batch: {name: rng.normal(size=(*batch, *shape))}


def weighted(m, *dims):
    return lambda rng, batch: {
        "members": rng.normal(size=(*batch, m, *dims)),
        "weights": rng.uniform(0.1, 1, (*batch, m)),
    }


def positive(*names, event=()):
    return lambda rng, batch: {name: rng.uniform(0.5, 2, batch + event) for name in names}


def tabulated(rng, batch):
    return {
        "thresholds": rng.uniform(0.2, 0.8, (*batch, 3)).cumsum(-1),
        "probs": rng.uniform(0.1, 0.3, (*batch, 3)).cumsum(-1),
    }


KINDS = {
    "ensemble": Kind(ej.Ensemble, events("members", 5)),
    "long ensemble": Kind(ej.Ensemble, events("members", 70)),
    "weighted": Kind(ej.Ensemble, weighted(5), invalid={"weights": -1.0}),
    "long weighted": Kind(ej.Ensemble, weighted(40), invalid={"weights": 0.0}),
    "vectors": Kind(ej.VectorEnsemble, events("members", 5, 2), outcome_shape=(2,)),
    "weighted vectors": Kind(
        ej.VectorEnsemble, weighted(4, 2), outcome_shape=(2,), invalid={"weights": -1.0}
    ),
    "tabulated": Kind(ej.TabulatedCdf, tabulated, invalid={"thresholds": np.inf, "probs": 1.5}),
    "quantiles": Kind(functools.partial(ej.Quantiles, levels=LEVELS), events("values", 3)),
    "normal": Kind(
        ej.Normal,
        lambda rng, batch: {"loc": rng.normal(size=batch), "scale": rng.uniform(0.5, 2, batch)},
        invalid={"scale": -1.0},
    ),
    "gamma": Kind(ej.Gamma, positive("concentration", "rate"), invalid={"concentration": 0.0}),
    "censored": Kind(
        lambda loc, scale, lower: ej.Censored(ej.Logistic(loc, scale), lower - 2),
        positive("loc", "scale", "lower"),
        invalid={"scale": -1.0, "lower": np.inf},
    ),
    "mixture": Kind(
        lambda loc, scale, weights: ej.Mixture(ej.Normal(loc, scale), weights),
        positive("loc", "scale", "weights", event=(3,)),
        invalid={"scale": -1.0, "weights": 0.0},
    ),
    "multivariate": Kind(
        lambda loc, covariance: ej.MultivariateNormal(loc, covariance),
        lambda rng, batch: {
            "loc": rng.normal(size=(*batch, 2)),
            "covariance": np.eye(2) + rng.uniform(0.1, 0.5, (*batch, 1, 1)),
        },
        outcome_shape=(2,),
        invalid={"covariance": -1.0},
    ),
    "probs": Kind(
        ej.Categorical,
        lambda rng, batch: {"probs": rng.dirichlet([3, 3, 3], batch)},
        classes=3,
        invalid={"probs": 0.5, "outcome": 3},
    ),
    "logits": Kind(ej.Categorical, events("logits", 3), 3, {"logits": np.inf, "outcome": -1}),
    "prob": Kind(
        ej.Bernoulli,
        lambda rng, batch: {"prob": rng.uniform(0.1, 0.9, batch)},
        classes=2,
        invalid={"prob": 1.5, "outcome": 0.5},
    ),
    "logit": Kind(
        ej.Bernoulli, lambda rng, batch: {"logit": rng.normal(size=batch)}, 2, {"outcome": 2}
    ),
}


def reports(low, high, *event):
    return Kind(
        lambda report: report,
        lambda rng, batch: {"report": rng.uniform(low, high, (*batch, *event))},
    )


CLASSES = ("probs", "logits", "prob", "logit")
ENSEMBLES = ("ensemble", "long ensemble", "weighted", "long weighted")
SCORES = {
    "crps": (
        ej.crps,
        (*ENSEMBLES, "normal", "gamma", "censored", "mixture", "quantiles", "tabulated"),
    ),
    "fair crps": (functools.partial(ej.crps, estimator="fair"), ("ensemble", "weighted")),
    "outcome-weighted crps": (
        functools.partial(ej.crps, outcome_weight=jax.nn.sigmoid),
        ("ensemble",),
    ),
    "scaled_crps": (ej.scaled_crps, ("ensemble",)),
    "energy_score": (functools.partial(ej.energy_score, estimator="fair"), ("weighted vectors",)),
    "variogram_score": (
        functools.partial(ej.variogram_score, pair_weights=[[0, 1], [2, 0]]),
        ("vectors",),
    ),
    "kernel_score": (functools.partial(ej.kernel_score, bandwidth=1.5), ("ensemble",)),
    "error_spread_score": (ej.error_spread_score, ("ensemble",)),
    "ranked_log_score": (ej.ranked_log_score, ("probs",)),
    "ensemble brier_score": (functools.partial(ej.brier_score, threshold=0.5), ("ensemble",)),
    "ensemble rps": (functools.partial(ej.rps, thresholds=[0, 1], estimator="fair"), ("weighted",)),
    "log_score": (ej.log_score, (*CLASSES, "normal", "mixture", "multivariate")),
    "censored_log_score": (functools.partial(ej.censored_log_score, lower=1.0), ("normal",)),
    "conditional_log_score": (functools.partial(ej.conditional_log_score, upper=3.0), ("normal",)),
    "own density entropy": (OwnCubic().score, ("normal",)),
    "brier_score": (ej.brier_score, CLASSES),
    "quadratic_score": (ej.quadratic_score, CLASSES),
    "spherical_score": (ej.spherical_score, CLASSES),
    "power_score": (functools.partial(ej.power_score, gamma=1.5), (*CLASSES, "normal")),
    "pseudospherical_score": (functools.partial(ej.pseudospherical_score, gamma=3), CLASSES),
    "rps": (ej.rps, CLASSES),
    "own entropy": (OwnShannon().score, CLASSES),
    "kernel entropy": (ej.entropies.Kernel().score, ("ensemble", "weighted", "probs")),
    "hyvarinen_score": (ej.hyvarinen_score, ("normal",)),
    "dawid_sebastiani_score": (
        ej.dawid_sebastiani_score,
        ("ensemble", "weighted", "normal", "vectors"),
    ),
    "quantile_score": (ej.quantile_score, ("quantiles",)),
    "interval_score": (ej.interval_score, ("quantiles",)),
    "wis": (ej.wis, ("quantiles",)),
    "wis_parts": (lambda *a, **k: ej.wis_parts(*a, **k).overprediction, ("quantiles",)),
}


@dataclasses.dataclass(frozen=True)
class Pair:
    score: Callable
    kind: Kind

    def draw(self, batch=(8,), dtype=np.float32):
        """The constructor's arguments and the outcome, as NumPy arrays in one dictionary."""
        rng = np.random.default_rng(0)
        data = self.kind.draw(rng, batch)
        k = self.kind.classes
        data["outcome"] = (
            rng.integers(k, size=batch)
            if k
            else rng.uniform(0.1, 2, batch + self.kind.outcome_shape)
        )
        return {name: np.asarray(array, dtype) for name, array in data.items()}

    def split(self, data):
        parameters = {name: array for name, array in data.items() if name != "outcome"}
        return self.kind.build(**parameters), data["outcome"]

    def __call__(self, data, **options):
        return self.score(*self.split(data), **options)


PAIRS = [
    pytest.param(Pair(score, KINDS[kind]), id=f"{name}-{kind}")
    for name, (score, kinds) in SCORES.items()
    for kind in kinds
]


@functools.cache
def derived(name):
    if name == "index":
        return ej.elicit(lambda p: p @ np.arange(3.0), n_outcomes=3)
    statistic = P.Expectile(0.8) if name == "scalar" else P.MeanVariance()
    return ej.elicit(statistic, support=np.linspace(-3, 3, 9))


def property_pairs():
    def invalid(kind, **values):
        return dataclasses.replace(kind, invalid=values)

    def later(name, method):
        return lambda *arguments, **options: getattr(derived(name), method)(*arguments, **options)

    one, two = reports(0.5, 1.5), reports(0.5, 1.5, 2)
    vectors = dataclasses.replace(two, outcome_shape=(2,))
    linked = P.Linked(P.Mean(), jnp.exp, jnp.log)
    known = {
        "mean": (P.Mean(), one),
        "vector mean": (P.Mean(ej.entropies.Power(3)), vectors),
        "gamma": (P.Mean.gamma(), invalid(one, report=0.0, outcome=0.0)),
        "ratio": (P.Ratio(lambda y: [y, y**2], jnp.exp), two),
        "quantile": (P.Quantile([0.1, 0.7], jnp.log), two),
        "expectile": (P.Expectile([0.1, 0.7]), two),
        "huber": (P.Huber(0.5), one),
        "mean variance": (P.MeanVariance(), invalid(two, report=-1.0)),
        "var es": (P.VarEs(0.9, "upper"), invalid(two, report=-1.0)),
        "stack": (P.Stack(linked, P.Quantile(0.3)), invalid(two, report=-1.0)),
    }
    for name, (known_property, kind) in known.items():
        yield name, known_property.score, kind
    for name in ["vector mean", "quantile", "var es"]:
        yield f"identify {name}", known[name][0].identify, invalid(known[name][1])
    yield "derived scalar", later("scalar", "score"), invalid(one, report=4.0)
    yield "derived ratio", later("ratio", "score"), invalid(two, report=-1.0)
    yield "derived identify", later("scalar", "identify"), invalid(one, report=4.0)
    labelled = dataclasses.replace(one, classes=3, invalid={"report": 2.5, "outcome": 3})
    yield "derived index", later("index", "score"), labelled


PROPERTY_PAIRS = [
    pytest.param(Pair(score, kind), id=name) for name, score, kind in property_pairs()
]
