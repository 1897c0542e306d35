"""A statistic sampled over the simplex, in float64 on the host: the evidence for a verdict."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.core
import numpy as np
from jaxtyping import Float

from ..._user_code import first_line
from ...execution import split
from ...kernels import on_cpu
from ._level_sets import LevelSets
from ._statistic import Statistic, StatisticError

Distributions = Float[np.ndarray, "*m n"]
Values = Float[np.ndarray, "*m k"]
Influences = Float[np.ndarray, "*m k n"]

_BATCH = 256
ANCHORS = 256
_IMPLICIT = "If it is found by iteration, solve to full precision inside `jax.lax.custom_root`."


@contextlib.contextmanager
def in_float64() -> Iterator[None]:
    """Local to this thread, and outside any transform of the caller's."""
    with jax.core.eval_context(), on_cpu(), np.errstate(all="ignore"):
        yield


def batched(function: Callable[..., Any], *shared: Any) -> Callable[..., Any]:
    """`function(*shared, *case)` over NumPy batches of any length, compiled for one."""
    skeleton, given = split(shared)

    @jax.jit  # a new one, which goes with the functions that it closes over
    def compiled(given: list[Any], cases: list[Any]) -> Any:
        return jax.vmap(functools.partial(function, *skeleton.filled(given)))(*cases)

    def call(*arrays: np.ndarray) -> Any:
        n = len(arrays[0])
        rows = np.arange(-(-n // _BATCH) * _BATCH).reshape(-1, _BATCH) % n
        parts = [compiled(given, [a[chunk] for a in arrays]) for chunk in rows]
        return jax.tree.map(lambda *pieces: np.concatenate(pieces)[:n], *parts)

    return call


class Survey:
    """Anchors lie near the middle of the simplex. The bank adds points towards its boundary."""

    def __init__(self, statistic: Statistic, rng: np.random.Generator) -> None:
        self.statistic, self.rng, self.n, self.k = statistic, rng, statistic.n, statistic.k
        self._linearised = batched(Statistic.linearised, statistic)
        n = self.n
        self.anchors = self.draw(2, ANCHORS)
        self.corners = 0.999 * np.eye(n) + 0.001 / n
        outer = 0.98 * self.draw(0.3, 256) + 0.02 / n
        self.bank = np.concatenate([self.anchors, outer, self.corners, self.draw_sparse(128)])
        try:
            self.values, self.influences, self.noise = self._linearised(self.bank)
        except Exception as error:
            raise StatisticError(
                f"JAX cannot differentiate the statistic: {first_line(error)} {_IMPLICIT}"
            ) from error
        for what, numbers in [("value", self.values), ("derivative", self.influences)]:
            if (bad := ~np.isfinite(numbers.reshape(len(numbers), -1)).all(-1)).any():
                raise StatisticError(
                    f"The statistic's {what} is NaN or infinite at "
                    f"p = {shown(self.bank[bad.argmax()])}. It must be finite wherever all "
                    "outcomes have positive probability."
                )
        self.scale = np.subtract(*np.quantile(self.values[:ANCHORS], [0.75, 0.25], axis=0))

    def draw(self, concentration: float, count: int) -> Distributions:
        return self.rng.dirichlet(np.full(self.n, concentration), count)

    def draw_sparse(self, count: int) -> Distributions:
        """Most weight on a few outcomes. With many, Dirichlet draws are all nearly uniform."""
        few = min(self.k + 1, self.n)
        chosen = self.rng.uniform(size=(count, self.n)).argsort(axis=1)[:, :few]
        p = np.zeros((count, self.n))
        np.put_along_axis(p, chosen, self.rng.dirichlet(np.ones(few), count), axis=1)
        return 0.98 * p + 0.02 / self.n

    def evaluate(self, p: Distributions) -> tuple[Values, Influences]:
        values, influences, _ = self._linearised(p.reshape(-1, self.n))
        return values.reshape(*p.shape[:-1], self.k), influences.reshape(
            *p.shape[:-1], self.k, self.n
        )

    def evaluate_with_noise(self, p: Distributions) -> tuple[Values, Values]:
        """The values, and their rounding error: as estimated, or as seen in tiny steps if more."""
        flat = p.reshape(-1, self.n)
        values, _, noise = self._linearised(flat)
        step = 1e-10 * flat * self.rng.normal(size=flat.shape)
        seen = np.abs(self.evaluate(np.stack([flat + step, flat - step]))[0].sum(0) - 2 * values)
        shape = (*p.shape[:-1], self.k)
        return values.reshape(shape), np.maximum(noise, seen).reshape(shape)

    @functools.cached_property
    def level_sets(self) -> LevelSets:
        # Starting well inside lets every weight grow quickly. But the reports can have a cusp at
        # each corner, which a search enters only from within.
        inside = 0.9 * self.bank[np.r_[:16, ANCHORS : ANCHORS + 16, -32:0]] + 0.1 / self.n
        corners = [(1 - rest) * np.eye(self.n) + rest / self.n for rest in (0.1, 0.01, 0.001)]
        starts = np.concatenate([inside, *corners])
        reports, w = self.evaluate(starts)
        axes, sizes, _ = np.linalg.svd(w / self.scale[:, None] * np.sqrt(starts)[:, None], False)
        whiteners = axes.mT / np.maximum(sizes, 1e-8)[..., None] / self.scale
        return LevelSets(self.statistic, self.scale, starts, reports, whiteners)

    def along_level_set(self, p: Distributions, w: Influences, count: int) -> Distributions:
        """For each `p`, points halfway to the boundary in directions that `w` does not see."""
        root = np.sqrt(p)[:, None]
        seen = np.linalg.qr(np.concatenate([w * root, root], axis=1).mT)[0]
        draws = self.rng.normal(size=(len(p), count, self.n))
        change = (draws - draws @ seen @ seen.mT) / root
        return p[:, None] * (1 + change / (-2 * change.min(axis=-1, keepdims=True)))

    def is_flat_near_anchors(self, coordinates: list[int]) -> bool:
        """Whether these coordinates are constant on the tangent planes of their level sets."""
        if len(coordinates) + 1 >= self.n:
            return True
        some = np.r_[:24, -8:0]
        moved = self.along_level_set(self.bank[some], self.influences[some][:, coordinates], 8)
        gap = (self.evaluate(moved)[0] - self.values[some, None]) / self.scale
        return bool(np.abs(gap[..., coordinates]).max() < 1e-8)

    @functools.cached_property
    def span(self) -> Float[np.ndarray, "s n"]:
        """An orthonormal basis of all influence functions. It has `k + 1` rows just for ratios."""
        bases = np.linalg.qr((self.influences / self.scale[:, None]).mT)[0].mT
        _, sizes, rows = np.linalg.svd(bases.reshape(-1, self.n), full_matrices=False)
        return rows[sizes > 1e-8 * sizes[0]]

    def degeneracy(self) -> str | None:
        """Why the statistic's derivative cannot be trusted to describe it, if so."""
        w = self.influences[:ANCHORS]
        spread = np.ptp(self.values, axis=0)
        constant = spread <= 1e-13 * np.abs(self.values).max(axis=0)
        still = np.median(np.abs(w).max(axis=-1), axis=0) <= 1e-12 * spread
        which = (
            "The statistic"
            if self.k == 1
            else f"Coordinate {np.argmax(still | constant)} of the statistic"
        )
        if (still | constant).any() or not (self.scale > 0).all():
            return (
                f"{which} has a derivative of zero on these outcomes, so autodiff says nothing "
                "about it. A quantile is like that, being a step function of the probabilities: "
                f"use `ej.properties.Quantile` or `VarEs`. {_IMPLICIT}"
            )
        if self.k >= self.n:
            return f"{self.k} coordinates need at least {self.k + 1} outcomes to vary freely."
        sizes = np.linalg.svd(w / self.scale[:, None], compute_uv=False)
        if not np.median(np.nan_to_num(sizes[:, -1] / sizes[:, 0])) >= 1e-8:
            return "One coordinate is a function of the others. Leave it out, and ask again."
        step = 1e-6 * (self.anchors[::-1] - self.anchors)
        ahead, behind = self.evaluate(np.stack([self.anchors + step, self.anchors - step]))[0]
        slip = np.abs((ahead - behind) / 2 - np.einsum("mkn,mn->mk", w, step))
        allowed = 1e-9 * self.scale + 40 * self.noise[:ANCHORS]
        if (np.median(slip / allowed, axis=0) > 1).any():
            return (
                "The derivative from autodiff disagrees with the statistic's own changes: it stops "
                f"a gradient, or is computed to too few digits. {_IMPLICIT}"
            )
        return None


def shown(numbers: np.ndarray) -> str:
    """Numbers for a message."""
    texts = [f"{number:.4g}" for number in np.ravel(numbers)]
    inside = ", ".join(texts if len(texts) <= 12 else [*texts[:5], "...", *texts[-5:]])
    return f"({inside})" if len(texts) > 1 else inside
