"""Time the ensemble CRPS on JAX's default device, beside the textbook formula and one read.

It runs on a CPU too. `python -m benchmarks` does this for every score, beside other libraries.
"""

import functools
import timeit

import jax
import jax.numpy as jnp
import numpy as np

import elicit_jax as ej


def ours(members, outcome):
    return ej.crps(ej.Ensemble(members), outcome)


def textbook(members, outcome):
    m = members.shape[-1]
    spread = jnp.sum(jnp.sort(members) * jnp.arange(1 - m, m, 2), axis=-1) / m**2
    return jnp.abs(members - outcome[:, None]).mean(-1) - spread


def one_read(members, outcome):
    return members.sum() + outcome.sum()


def timed(function, *arrays):
    """The result and the best time in ms. JAX returns before it is done, so each call waits."""
    compiled = functools.partial(jax.jit(function), *arrays)
    result = compiled().block_until_ready()
    return result, 1e3 * min(timeit.repeat(lambda: compiled().block_until_ready(), number=1))


def main(numbers=None, counts=(8, 51, 200)):
    numbers = numbers or (1 << 22 if jax.default_backend() == "cpu" else 1 << 27)
    print(f"{jax.devices()[0].device_kind}, ms for {numbers:,} numbers")
    gaps = []
    for m in counts:
        # The data is made on the device, so that no transfer is timed.
        members = jax.random.normal(jax.random.key(0), (numbers // m, m))
        outcome = jax.random.normal(jax.random.key(1), (numbers // m,))
        runs = {f.__name__: timed(f, members, outcome) for f in (ours, textbook, one_read)}
        gaps.append(np.abs(runs["ours"][0] - runs["textbook"][0]).max())
        times = ", ".join(f"{name} {ms:.2f}" for name, (_, ms) in runs.items())
        print(f"{m:4} members: {times}; the results differ by {gaps[-1]:.0e} at most")
    return max(gaps)


if __name__ == "__main__":
    main()
