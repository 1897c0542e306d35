"""Every family and wrapper, beside the same law in SciPy."""

import dataclasses
import itertools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from scipy import integrate, optimize, stats

import elicit_jax as ej


@dataclasses.dataclass(frozen=True)
class Law:
    """A law from its definition: a cdf, a density between the atoms, and the atoms' masses."""

    cdf: Callable
    pdf: Callable
    atoms: dict
    cuts: tuple
    """The ends of the support, and points between them at which to break an integral."""

    def integral(self, function, *more):
        cuts = sorted({*self.cuts, *self.atoms, *more})
        pieces = itertools.pairwise(cuts)
        return sum(integrate.quad(function, a, b, epsabs=1e-12, epsrel=1e-11)[0] for a, b in pieces)

    def density(self, x):
        return self.atoms[x] if x in self.atoms else self.pdf(x)

    def crps(self, y):
        return self.integral(lambda t: (self.cdf(t) - (t >= y)) ** 2, y)

    def expect(self, function):
        on_atoms = sum(mass * function(x) for x, mass in self.atoms.items())
        return on_atoms + self.integral(lambda t: function(t) * self.pdf(t))

    def quantile(self, level):
        return optimize.bisect(lambda t: 1 if self.cdf(t) >= level else -1, -100, 100, xtol=1e-13)


def continuous(law, *kinks):
    return Law(law.cdf, law.pdf, {}, (*law.support(), law.median(), *kinks))


def discrete(law):
    masses = law.pmf(np.arange(law.isf(1e-15) + 1))
    steps = np.append(0, np.cumsum(masses))
    return Law(
        lambda t: steps[int(np.clip(np.floor(t) + 1, 0, len(masses)))],
        lambda t: 0.0,
        {float(k): mass for k, mass in enumerate(masses)},
        (),
    )


def two_piece(half, left, right, loc):
    share = left / (left + right)
    return Law(
        lambda t: (
            2 * share * half.cdf((t - loc) / left)
            if t < loc
            else 1 - 2 * (1 - share) * half.sf((t - loc) / right)
        ),
        lambda t: 2 * half.pdf((t - loc) / (left if t < loc else right)) / (left + right),
        {},
        (-np.inf, loc, np.inf),
    )


def bounded(law, lower, upper, masses=None):
    """Censored, or truncated with these masses on the bounds."""
    under, over = law.cdf(lower) - law.atoms.get(lower, 0), 1 - law.cdf(upper)
    low, high = (under, over) if masses is None else masses
    slope = (1 - low - high) / (1 - under - over)
    atoms = {x: slope * mass for x, mass in law.atoms.items() if lower <= x <= upper}
    for bound, mass in [(lower, low), (upper, high)]:
        if mass > 1e-14:
            atoms[bound] = atoms.get(bound, 0) + mass
    return Law(
        lambda t: 0 if t < lower else 1 if t >= upper else low + slope * (law.cdf(t) - under),
        lambda t: slope * law.pdf(t) * (lower <= t <= upper),
        atoms,
        tuple(np.clip([*law.cuts, *([lower, upper] if law.cuts else [])], lower, upper)),
    )


def mixed(weights, *laws):
    pairs = list(zip(weights, laws, strict=True))
    return Law(
        lambda t: sum(w * law.cdf(t) for w, law in pairs),
        lambda t: sum(w * law.pdf(t) for w, law in pairs),
        {x: sum(w * law.atoms.get(x, 0) for w, law in pairs) for own in laws for x in own.atoms},
        tuple(cut for law in laws for cut in law.cuts),
    )


def squared(law):
    return Law(
        lambda t: law.cdf(np.sqrt(t)) if t >= 0 else 0,
        lambda t: law.pdf(np.sqrt(t)) / (2 * np.sqrt(t)) if t > 0 else 0,
        {x * x: mass for x, mass in law.atoms.items()},
        tuple(cut * cut for cut in law.cuts),
    )


def normal(loc, scale):
    return continuous(stats.norm(loc, scale))


INF, T = np.inf, continuous(stats.t(4.5, 0.5, 1.5))
LAWS = {
    "normal": (ej.Normal(0.5, 1.5), normal(0.5, 1.5)),
    "logistic": (ej.Logistic(0.5, 1.5), continuous(stats.logistic(0.5, 1.5))),
    "laplace": (ej.Laplace(0.5, 1.5), continuous(stats.laplace(0.5, 1.5))),
    "t": (ej.StudentT(4.5, 0.5, 1.5), T),
    "two-piece normal": (ej.TwoPieceNormal(0.5, 2.0, 0.25), two_piece(stats.norm, 0.5, 2, 0.25)),
    "two-piece exponential": (
        ej.TwoPieceExponential(2.0, 0.5, 0.25),
        two_piece(stats.laplace, 2, 0.5, 0.25),
    ),
    "exponential": (ej.Exponential(0.8), continuous(stats.expon(0, 1.25))),
    "shifted exponential": (ej.Exponential(scale=2.0, loc=-0.5), continuous(stats.expon(-0.5, 2))),
    "gamma": (ej.Gamma(2.5, 1.25), continuous(stats.gamma(2.5, 0, 0.8))),
    "beta": (ej.Beta(2.5, 4.0, -0.5, 2.5), continuous(stats.beta(2.5, 4, -0.5, 3))),
    "uniform": (ej.Uniform(-0.5, 2.5), continuous(stats.uniform(-0.5, 3))),
    "gev": (ej.GEV(0.2, 0.5, 1.5), continuous(stats.genextreme(-0.2, 0.5, 1.5))),
    "gpd": (ej.GPD(-0.3, -0.5, 1.0), continuous(stats.genpareto(-0.3, -0.5))),
    "log-normal": (ej.LogNormal(0.2, 0.6), continuous(stats.lognorm(0.6, 0, np.exp(0.2)))),
    "log-logistic": (ej.LogLogistic(0.2, 0.25), continuous(stats.fisk(4, 0, np.exp(0.2)))),
    "log-laplace": (ej.LogLaplace(0.2, 0.25), continuous(stats.loglaplace(4, 0, np.exp(0.2)))),
    "poisson": (ej.Poisson(1.7), discrete(stats.poisson(1.7))),
    "binomial": (ej.Binomial(7, 0.3), discrete(stats.binom(7, 0.3))),
    "negative binomial": (ej.NegativeBinomial(2.5, 0.6), discrete(stats.nbinom(2.5, 0.6))),
    "hypergeometric": (ej.Hypergeometric(9, 5, 6), discrete(stats.hypergeom(14, 9, 6))),
    "censored normal": (ej.Censored(ej.Normal(0.5, 1.5), 0.0), bounded(normal(0.5, 1.5), 0, INF)),
    "censored shifted gamma": (
        ej.Censored(ej.Gamma(1.5, scale=1.2, loc=-0.7), lower=0.0),
        bounded(continuous(stats.gamma(1.5, -0.7, 1.2)), 0, INF),
    ),
    "censored poisson": (
        ej.Censored(ej.Poisson(1.7), 0.5, 3.0),
        bounded(discrete(stats.poisson(1.7)), 0.5, 3),
    ),
    "truncated logistic": (
        ej.Truncated(ej.Logistic(0.5, 1.5), upper=2.5),
        bounded(continuous(stats.logistic(0.5, 1.5)), -INF, 2.5, (0, 0)),
    ),
    "t with masses": (
        ej.Truncated(ej.StudentT(4.5, 0.5, 1.5), 0.0, 3.0, lower_mass=0.2, upper_mass=0.05),
        bounded(T, 0, 3, (0.2, 0.05)),
    ),
    "gpd with a mass": (
        ej.Truncated(ej.GPD(0.2, 0.0, 1.5), lower_mass=0.2),
        bounded(continuous(stats.genpareto(0.2, 0, 1.5)), 0, INF, (0.2, 0)),
    ),
    "truncated gev": (
        ej.Truncated(ej.GEV(0.2, 0.5, 1.5), lower=0.0),
        bounded(continuous(stats.genextreme(-0.2, 0.5, 1.5)), 0, INF, (0, 0)),
    ),
    "truncated poisson": (
        ej.Truncated(ej.Poisson(1.7), lower=1.0),
        bounded(discrete(stats.poisson(1.7)), 1, INF, (0, 0)),
    ),
    "normal mixture": (
        ej.Mixture(ej.Normal([-1.0, 0.5, 3, 4], [1, 2, 0.1, 1]), [0.2, 0.4, 0.3, 0.1]),
        mixed([0.2, 0.4, 0.3, 0.1], normal(-1, 1), normal(0.5, 2), normal(3, 0.1), normal(4, 1)),
    ),
    "censored mixture": (
        ej.Mixture([ej.Censored(ej.Normal(m, 1.5), bound) for m, bound in [(0.5, 0), (2, 1)]]),
        mixed([0.5, 0.5], bounded(normal(0.5, 1.5), 0, INF), bounded(normal(2, 1.5), 1, INF)),
    ),
    "zero-inflated poisson": (
        ej.Mixture(ej.Poisson([0.0, 2.5]), [1, 3]),
        mixed([0.25, 0.75], discrete(stats.poisson(0)), discrete(stats.poisson(2.5))),
    ),
    "squared censored normal": (
        ej.Transformed(ej.Censored(ej.Normal(0.5, 1.0), 0.0), jnp.square),
        squared(bounded(normal(0.5, 1), 0, INF)),
    ),
    "squared binomial": (
        ej.Transformed(ej.Binomial(7, 0.3), jnp.square),
        squared(discrete(stats.binom(7, 0.3))),
    ),
}
