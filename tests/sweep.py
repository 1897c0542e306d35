"""Families across their parameters and tails, in mpmath. Run it to write `sweep.json` anew.

Every input is a float32, so one reference serves both precisions. A plain family's CRPS is its
textbook formula at 60 digits, where cancellation does no harm; `test_families.py` holds ours to the
defining integral. A wrapper's is that integral. Gradients are central differences.
"""

import dataclasses
import json
import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path

import jax.numpy as jnp
import mpmath as mp
import numpy as np

import elicit_jax as ej

TABLE = Path(__file__).with_name("sweep.json")
LEVELS = (1e-12, 1e-3, 0.2, 0.45, 0.9, 1 - 1e-4, 1 - 1e-12)


def beta_tails(a, b, x, y):
    if x <= 0 or y <= 0:
        return (0, 1) if x <= 0 else (1, 0)
    if x > (a + 1) / (a + b + 2):
        return beta_tails(b, a, y, x)[::-1]
    rest = 0  # the classical fraction (DLMF 8.17.22), far deeper than 30 digits need
    for m in range(int(120 + 25 * min(a, b) ** (1 / 3)), -1, -1):
        rest = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2) * (1 + rest))
        rest = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1) * (1 + rest))
    lower = x**a * y**b / (a * mp.beta(a, b) * (1 + rest))
    return lower, 1 - lower


def beta_cdf(a, b, x):
    return beta_tails(a, b, x, 1 - x)[0]


def gamma_cdf(a, x):
    if x <= 0 or x > a + 40 * mp.sqrt(a) + 300:
        return mp.mpf(x > 0)
    return x**a * mp.exp(-x) / mp.gamma(a + 1) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)


# Each unit law gives the density, the cdf and the CRPS at a point.


def normal(z):
    return mp.npdf(z), mp.ncdf(z), z * mp.erf(z / mp.sqrt(2)) + 2 * mp.npdf(z) - mp.pi**-0.5


def logistic(z):
    cdf = 1 / (1 + mp.exp(-z))
    return cdf / (1 + mp.exp(z)), cdf, z - 2 * mp.log(cdf) - 1


def laplace(z):
    half = mp.exp(-abs(z)) / 2
    return half, half if z < 0 else 1 - half, abs(z) + 2 * half - 0.75


def student(z, df):
    pdf = (1 + z * z / df) ** (-(df + 1) / 2) / (mp.sqrt(df) * mp.beta(0.5, df / 2))
    tail = beta_tails(df / 2, 0.5, df / (df + z * z), z * z / (df + z * z))[0] / 2
    spread = mp.sqrt(df) * mp.beta(0.5, df - 0.5) / mp.beta(0.5, df / 2) ** 2
    crps = abs(z) * (1 - 2 * tail) + 2 * (pdf * (df + z * z) - spread) / (df - 1)
    return pdf, tail if z < 0 else 1 - tail, crps


def gamma(z, a):
    pdf, cdf = z ** (a - 1) * mp.exp(-z) / mp.gamma(a) if z > 0 else 0, gamma_cdf(a, z)
    return pdf, cdf, z * (2 * cdf - 1) - a * (2 * gamma_cdf(a + 1, z) - 1) - 1 / mp.beta(0.5, a)


def beta(z, a, b):
    pdf = z ** (a - 1) * (1 - z) ** (b - 1) / mp.beta(a, b) if 0 < z < 1 else 0
    cdf, spread = beta_cdf(a, b, z), 2 * mp.beta(2 * a, 2 * b) / (a * mp.beta(a, b) ** 2)
    return pdf, cdf, z * (2 * cdf - 1) + a / (a + b) * (1 - 2 * beta_cdf(a + 1, b, z) - spread)


def gpd(z, xi):
    xi = xi or mp.mpf(10) ** -30
    tail = 1 if z < 0 else max(1 + xi * z, 0) ** (-1 / xi)
    pdf = tail ** (1 + xi) if z >= 0 and tail else 0
    return pdf, 1 - tail, abs(z) - 2 * (1 - tail ** (1 - xi)) / (1 - xi) + 1 / (2 - xi)


def gev(z, xi):
    xi = xi or mp.mpf(10) ** -30
    t = (1 + xi * z) ** (-1 / xi) if 1 + xi * z > 0 else mp.mpf(10**9 if xi > 0 else 0)
    cdf, whole = mp.exp(-t), mp.gamma(1 - xi)
    crps = (z + 1 / xi) * (2 * cdf - 1) - whole * (2**xi - 2 * gamma_cdf(1 - xi, t)) / xi
    return t ** (1 + xi) * cdf if 1 + xi * z > 0 else 0, cdf, crps


def placed(unit):
    def law(y, loc, scale, *shapes):
        pdf, cdf, crps = unit((y - loc) / scale, *shapes)
        return pdf / scale, cdf, crps * scale

    return law


def two_piece(unit):
    def law(y, left, right, loc):
        own, total = left if y < loc else right, left + right
        pdf, tail, crps = unit(-abs(y - loc) / own)
        at_mode = unit(0)[2]
        # From the mode, the CRPS grows by the integral of 1 - 2 * tail.
        growth = abs(y - loc) - 2 * own / total * (abs(y - loc) - own * (crps - at_mode))
        crps = 2 * at_mode * (left**3 + right**3) / total**2 + growth
        return 2 * pdf / total, 2 * own / total * tail * mp.sign(loc - y) + (y >= loc), crps

    return law


def of_exp(unit, mean, partial_share, spread_share):
    def law(y, loc, scale):
        whole = mp.exp(loc) * mean(scale)
        if y <= 0:
            return 0, 0, whole * (1 - spread_share(scale)) - y
        z = (mp.log(y) - loc) / scale
        pdf, cdf, _ = unit(z)
        shares = 1 - 2 * partial_share(z, scale) - spread_share(scale)
        return pdf / (scale * y), cdf, y * (2 * cdf - 1) + whole * shares

    return law


def log_laplace_share(z, s):
    return (1 - s) * mp.exp((1 + s) * z) / 2 if z < 0 else 1 - (1 + s) * mp.exp((s - 1) * z) / 2


def poisson(y, rate):
    k = mp.floor(y)
    mass = mp.exp(-rate) * rate**k * mp.rgamma(k + 1)
    cdf = 1 - gamma_cdf(k + 1, rate) if k >= 0 else 0
    spread = rate * mp.exp(-2 * rate) * (mp.besseli(0, 2 * rate) + mp.besseli(1, 2 * rate))
    return mass * (k == y), cdf, (y - rate) * (2 * cdf - 1) + 2 * rate * mass - spread


def negative_binomial(y, n, p):
    k, q = mp.floor(y), 1 - p
    mass = mp.binomial(k + n - 1, k) * p**n * q**k if k >= 0 else 0
    cdf, biased = (beta_cdf(n + i, k + 1 - i, p) if k >= i else 0 for i in (0, 1))
    spread = mp.hyp2f1(n + 1, 0.5, 2, -4 * q / p**2, maxterms=10**6, maxprec=10**5)
    return mass * (k == y), cdf, y * (2 * cdf - 1) - n * q / p**2 * (p * (2 * biased - 1) + spread)


def summed(y, mass, mean, deviation, last):
    atoms = range(
        max(int(mean - 12 * deviation - 30), 0), int(min(mean + 12 * deviation + 30, last)) + 1
    )
    crps = below = cdf = 0
    for k in atoms:
        own = mass(k)
        crps += 2 * own * (k - y) * ((k > y) - below - own / 2)
        below, cdf = below + own, cdf + own * (k <= y)
    return mass(y) if y == int(y) and 0 <= y <= last else 0, cdf, crps


def binomial(y, p, n):
    def mass(k):
        return mp.binomial(n, k) * p**k * (1 - p) ** (n - k)

    return summed(y, mass, n * p, mp.sqrt(n * p * (1 - p)), n)


def hypergeometric(y, m, n, k):
    def mass(j):
        return mp.binomial(m, j) * mp.binomial(n, k - j) / mp.binomial(m + n, k)

    return summed(y, mass, k * m / (m + n), mp.sqrt(k) / 2, min(k, m))


def integrated(cdf, y, lower, upper, cuts):
    inside = min(max(y, lower), upper)
    below = [lower, *sorted(c for c in cuts if lower < c < inside), inside]
    above = [inside, *sorted(c for c in cuts if inside < c < upper), upper]
    with mp.workdps(38):
        size = cdf(inside) ** 2 * (inside > lower) + (1 - cdf(inside)) ** 2 * (inside < upper)
        parts = mp.quad(lambda t: cdf(t) ** 2 / size, below) if inside > lower else 0
        parts += mp.quad(lambda t: (1 - cdf(t)) ** 2 / size, above) if inside < upper else 0
    return abs(y - inside) + size * parts


def symmetric_window(pdf, cdf, is_censored):
    def law(y, loc, scale, lower, upper):
        def mass(a, b):
            a, b = (a - loc) / scale, (b - loc) / scale
            return cdf(-a) - cdf(-b) if a > 0 else cdf(b) - cdf(a)

        start, kept = (-mp.inf, 1) if is_censored else (lower, mass(lower, upper))
        density = pdf((y - loc) / scale) / (scale * kept) * (lower <= y <= upper)
        if is_censored and y in (lower, upper):
            density = mass(-mp.inf, y) if y == lower else mass(y, mp.inf)
        below = 0 if y < lower else 1 if y >= upper else mass(start, y) / kept
        crps = integrated(lambda t: mass(start, t) / kept, y, lower, upper, [loc])
        return density, below, crps

    return law


def t4_cdf(z):
    return mp.mpf(z > 0) if mp.isinf(z) else 0.5 + z * (z * z + 6) / (2 * (z * z + 4) ** 1.5)


def logistic_cdf(z):
    return 1 / (1 + mp.exp(-z))


def logistic_mixture(y, loc, scale, weight):
    def cdf(t):
        return weight * logistic_cdf((t - loc) / scale) + (1 - weight) * logistic_cdf(t)

    pdf = weight * logistic((y - loc) / scale)[0] / scale + (1 - weight) * logistic(y)[0]
    return pdf, cdf(y), integrated(cdf, y, -mp.inf, mp.inf, [0, loc - 9 * scale, loc + 9 * scale])


def normal_mixture(y, loc, scale, weight):
    parts = [(weight, loc, scale), (1 - weight, 0, 1)]
    pdf, cdf = (sum(w * placed(normal)(y, m, s)[i] for w, m, s in parts) for i in (0, 1))

    def distance(gap, spread):
        return placed(normal)(gap, 0, spread)[2] + spread / mp.sqrt(mp.pi)

    pairs = product(parts, parts)
    spread = sum(v * w * distance(m - n, mp.hypot(s, t)) for (v, m, s), (w, n, t) in pairs) / 2
    return pdf, cdf, sum(w * distance(y - m, s) for w, m, s in parts) - spread


def two(first, second):
    return first[..., None] * np.array([1, 0], first.dtype) + np.array([0, second], first.dtype)


def mixture_of(family):
    def build(loc, scale, weight):
        weights = weight[..., None] * np.array([1, -1], loc.dtype) + np.array([0, 1], loc.dtype)
        return ej.Mixture(family(two(loc, 0), two(scale, 1)), weights)

    return build


@dataclasses.dataclass(frozen=True)
class Sweep:
    build: Callable
    exact: Callable
    parameters: list
    free: int
    """How many of the leading parameters have gradients."""


PLACES = [(0, 1), (1e5, 0.5), (0, 1e-20), (-3e20, 1e20)]
XI = [-2, -1, -0.4, -1e-4, 0, 1e-7, 0.1, 0.35, 0.9]
WINDOWS = [
    (0.5, 2, 0, np.inf),
    (-3, 1, 0, np.inf),
    (-8, 1, 0, 5),
    (1e5, 1, 1e5 - 1, 1e5 + 0.5),
    (0, 1, 1, 1.001),
    (3, 1e3, -np.inf, 2),
]
PAIRS = [(2, 0.5, 0.3), (1e3, 1e-2, 0.5), (30, 10, 1e-3)]


def grid(*axes):
    return list(product(*axes))


def shaped(family):
    return lambda loc, scale, shape: family(shape, loc, scale)


def windowed(wrapper, base, unit, cdf):
    exact = symmetric_window(lambda z: unit(z)[0], cdf, wrapper is ej.Censored)
    return Sweep(lambda m, s, low, high: wrapper(base(m, s), low, high), exact, WINDOWS, 2)


LOG_NORMAL = of_exp(
    normal, lambda s: mp.exp(s * s / 2), lambda z, s: mp.ncdf(z - s), lambda s: mp.erf(s / 2)
)
SWEEPS = {
    "Normal": Sweep(ej.Normal, placed(normal), PLACES, 2),
    "Logistic": Sweep(ej.Logistic, placed(logistic), PLACES, 2),
    "Laplace": Sweep(ej.Laplace, placed(laplace), PLACES, 2),
    "StudentT": Sweep(
        shaped(ej.StudentT),
        placed(student),
        grid([0], [2], [1.0001, 1.1, 1.15, 2, 3.5, 7.9, 30, 1e3, 1e6]),
        3,
    ),
    "TwoPieceNormal": Sweep(ej.TwoPieceNormal, two_piece(normal), grid([1e-3, 2], [1], [0, 9]), 3),
    "TwoPieceExponential": Sweep(
        ej.TwoPieceExponential, two_piece(laplace), grid([1e-3, 2], [1], [0, 9]), 3
    ),
    "Exponential": Sweep(
        ej.Exponential, lambda y, r: placed(gamma)(y, 0, 1 / r, 1), grid([1e-15, 0.7, 1e15]), 1
    ),
    "Gamma": Sweep(
        ej.Gamma,
        lambda y, a, r: placed(gamma)(y, 0, 1 / r, a),
        grid([0.01, 0.2, 1, 3.9, 4.1, 50, 1e4], [0.7]),
        2,
    ),
    "Beta": Sweep(ej.Beta, beta, [*grid([0.05, 1, 6], [0.3, 2, 1e4]), (900, 1500), (2e4, 3)], 2),
    "Uniform": Sweep(
        ej.Uniform,
        lambda y, a, b: placed(beta)(y, a, b - a, 1, 1),
        [(0, 1), (1e5, 1e5 + 3), (-1e20, 1e20)],
        2,
    ),
    "GEV": Sweep(shaped(ej.GEV), placed(gev), grid([0], [2], XI), 3),
    "GPD": Sweep(shaped(ej.GPD), placed(gpd), grid([0], [2], XI), 3),
    "LogNormal": Sweep(ej.LogNormal, LOG_NORMAL, [*grid([0.5], [0.01, 0.3, 2, 8]), (-20, 1)], 2),
    "LogLogistic": Sweep(
        ej.LogLogistic,
        of_exp(
            logistic,
            lambda s: 1 / mp.sincpi(s),
            lambda z, s: beta_cdf(1 + s, 1 - s, logistic_cdf(z)),
            lambda s: s,
        ),
        [*grid([0.5], [0.01, 0.3, 0.6, 0.97]), (-20, 0.5)],
        2,
    ),
    "LogLaplace": Sweep(
        ej.LogLaplace,
        of_exp(
            laplace, lambda s: 1 / (1 - s * s), log_laplace_share, lambda s: 3 * s / (4 - s * s)
        ),
        [*grid([0.5], [0.01, 0.3, 0.6, 0.97]), (-20, 0.5)],
        2,
    ),
    "Poisson": Sweep(ej.Poisson, poisson, grid([1e-5, 0.02, 0.8, 4, 60, 1e3, 1e6]), 1),
    "Binomial": Sweep(
        lambda p, n: ej.Binomial(n, p),
        binomial,
        [*grid([1e-4, 0.3, 0.5, 0.999], [1, 12, 500]), (1e-5, 1e6)],
        1,
    ),
    "NegativeBinomial": Sweep(
        ej.NegativeBinomial, negative_binomial, grid([0.05, 1, 7.5, 600], [0.01, 0.5, 0.999]), 2
    ),
    "Hypergeometric": Sweep(
        ej.Hypergeometric, hypergeometric, [(9, 5, 6), (3, 1e5, 400), (5e3, 7e3, 900)], 0
    ),
    **{
        f"{wrapper.__name__} {name}": windowed(wrapper, *base)
        for wrapper in (ej.Censored, ej.Truncated)
        for name, *base in [
            ("Normal", ej.Normal, normal, mp.ncdf),
            ("Logistic", ej.Logistic, logistic, logistic_cdf),
            ("StudentT", lambda m, s: ej.StudentT(4.0, m, s), lambda z: student(z, 4), t4_cdf),
        ]
    },
    "Mixture Normal": Sweep(mixture_of(ej.Normal), normal_mixture, PAIRS, 3),
    "Mixture Logistic": Sweep(mixture_of(ej.Logistic), logistic_mixture, PAIRS, 3),
    "Transformed": Sweep(
        lambda loc, scale: ej.Transformed(ej.Normal(loc, scale), jnp.exp),
        LOG_NORMAL,
        grid([0.5], [0.01, 0.3, 2]),
        2,
    ),
}


def references(sweep, parameters, y):
    """The outcome, the parameters, then for CRPS, log score and cdf the value and the gradient."""
    point = [mp.mpf(float(x)) for x in (y, *parameters)]

    def scores(i=0, step=0):
        pdf, cdf, crps = sweep.exact(*point[:i], point[i] + step, *point[i + 1 :])
        return np.array([crps, -mp.log(pdf), mp.mpf(cdf)])

    columns = [scores()]
    for i in range(1, sweep.free + 1):
        step = 1e-18 * min(abs(x) for x in point[1 : sweep.free + 1] if x)
        columns.append((scores(i, step) - scores(i, -step)) / (2 * step))
    return [float(x) for x in (*point, *np.array(columns).T.ravel())]


def rows(sweep):
    for parameters in np.array(sweep.parameters, np.float32):
        law = sweep.build(*parameters.astype(float))
        points = law.quantile(np.array(LEVELS))
        ends = [] if law._has_atoms else law.quantile([0, 1])  # where gradients are one-sided
        width = max(points[4] - points[2], 1e-3 * abs(points[3]))
        outcomes = np.append(points, [points[2] - 40 * width, points[4] + 40.5 * width])
        for y in np.unique(outcomes.astype(np.float32)):
            if y not in ends and (y == 0 or 1e-30 < abs(y) < 1e30):
                yield references(sweep, parameters, y)


if __name__ == "__main__":
    mp.mp.dps = 60
    table = json.loads(TABLE.read_text()) if sys.argv[1:] else {}
    for name in sys.argv[1:] or SWEEPS:
        table[name] = list(rows(SWEEPS[name]))
        print(name, len(table[name]), flush=True)
    TABLE.write_text(json.dumps(table, separators=(",", ":")).replace("]],", "]],\n") + "\n")
