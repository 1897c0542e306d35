"""Figure 1 of Ovcharov (2018): the scale of N(0, σ²), estimated from 0.8 N(0, 1) + 0.2 N(5, 1).

Higher powers ignore more of the contamination. The enlarged model also finds the clean share.
"""

import sys
from functools import partial

import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import elicit_jax as ej

SIZE = 1000
NAMES = ("power", "pseudospherical", "enlarged power")


def estimates(gamma, outcomes, weights=None):
    """The bias of each estimate of the scale, and the enlarged model's mass."""
    fit = partial(ej.fit, model=ej.Normal(0.0, 1.0), outcome=outcomes, weights=weights, fixed="loc")
    gamma = jnp.asarray(gamma)  # an array, so that each value does not compile anew
    power = partial(ej.power_score, gamma=gamma)
    pseudospherical = partial(ej.pseudospherical_score, gamma=gamma)
    fits = fit(power), fit(pseudospherical), fit(power, enlarged=True)
    assert all(own.converged for own in fits)
    return [*(own.model.scale - 1 for own in fits), fits[2].mass]


def population(gammas):
    """The limit of endless data: outcomes on a grid, weighted by the true density."""
    grid = np.linspace(-8, 13, SIZE)
    density = 0.8 * stats.norm.pdf(grid) + 0.2 * stats.norm.pdf(grid, 5)
    return np.array([estimates(gamma, grid, density) for gamma in gammas])


def simulated(gammas, repeats):
    """The mean over samples."""
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(repeats, SIZE)) + 5 * (rng.random((repeats, SIZE)) < 0.2)
    return np.array([np.mean([estimates(g, sample) for sample in samples], 0) for g in gammas])


def main(path="robust_scale.png", repeats=100):
    dense, few = np.linspace(1.02, 2, 50), (1.1, 1.25, 1.5, 1.75, 2)
    curves, means = population(dense), simulated(few, repeats)
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    bias, mass = figure.subplots(1, 2)
    for i, (name, style) in enumerate(zip(NAMES, ("-", "-", "--"), strict=True)):
        bias.plot(dense, curves[:, i], style, color=f"C{i}", label=name)
        bias.plot(few, means[:, i], "o+x"[i], color=f"C{i}")
    mass.plot(dense, curves[:, 3], "--", color="C2", label="population")
    mass.plot(few, means[:, 3], "x", color="C2", label=f"mean of {repeats} samples of {SIZE}")
    mass.axhline(0.8, color="grey", linewidth=0.8, label="clean share")
    for axes, label in [(bias, "bias of the scale"), (mass, "estimated mass")]:
        axes.set(xlabel="gamma", ylabel=label)
        axes.legend()
    figure.savefig(path, dpi=150)
    print(f"gamma, bias ({', '.join(NAMES)}), mass")
    np.savetxt(sys.stdout, np.column_stack([few, means]), "%.4f")
    return means


if __name__ == "__main__":
    main(*sys.argv[1:2])
