"""The scores of one ensemble as they are defined, in mpmath."""

import itertools

import mpmath as mp
import numpy as np


def exact(array):
    return np.vectorize(mp.mpf, otypes=[object])(np.asarray(array, float))


def euclidean(a, b):
    return mp.sqrt(sum((a - b) ** 2))


def gaussian(bandwidth=1.0):
    return lambda a, b: -mp.expm1(-sum(((a - b) / exact(bandwidth)) ** 2) / 2)


def variogram(order=0.5, pair_weights=None):
    def distance(a, b):
        return sum(
            (1 if pair_weights is None else pair_weights[i][j])
            * (abs(a[i] - a[j]) ** order - abs(b[i] - b[j]) ** order) ** 2
            for i, j in itertools.permutations(range(len(a)), 2)
        )

    return distance


def rescaled(distance, weight, centre):
    """The distance whose score is the vertically rescaled one."""

    def between(a, b):
        u, v = weight(a), weight(b)
        return u * v * distance(a, b) + (u - v) * (
            u * distance(a, centre) - v * distance(b, centre)
        )

    return between


@mp.workdps(60)
def score(distance, members, outcome, weights=None, fairness=0):
    """`E ρ(X, y) - E ρ(X, X') / 2` for members `[m, d]`, as floats or from `exact`."""
    x, y = (a if np.asarray(a).dtype == object else exact(a) for a in (members, outcome))
    w = exact(np.ones(len(x)) if weights is None else weights)
    w = w / sum(w)
    pairs = itertools.combinations(range(len(x)), 2)
    spread = sum(w[i] * w[j] * distance(x[i], x[j]) for i, j in pairs)
    factor = 1 - fairness + fairness / (1 - sum(w**2)) if fairness else 1
    return (
        sum(own * distance(member, y) for own, member in zip(w, x, strict=True)) - factor * spread
    )


@mp.workdps(60)
def gradient(distance, members, outcome, places, **options):
    """Central differences in some entries of the members. They give a kink the slope 0."""
    x = exact(members)
    step = mp.mpf(float(np.abs(members).max())) * mp.mpf(10) ** -30

    def moved(place, by):
        copy = x.copy()
        copy[place] += by
        return score(distance, copy, outcome, **options)

    return [float((moved(place, step) - moved(place, -step)) / (2 * step)) for place in places]
