"""Other libraries' versions of each score, in every setting that may be their fastest."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax


class Peer(NamedTuple):
    name: str
    call: Callable[..., Any]
    traced: bool
    """Whether it runs under `jit` on device arrays, or else on NumPy arrays."""


def _installed(name: str) -> Any:
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


sr, _ps, _scores = map(_installed, ("scoringrules", "properscoring", "scores"))


def scoringrules_peers(
    label: str, call: Callable[..., Any], backends: tuple[str, ...]
) -> list[Peer]:
    """`call(settings, *arrays)` on each backend. Version 0.12 replaced the `backend` keyword."""

    def on(backend: str) -> Callable[..., Any]:
        def run(*arrays: Any) -> Any:
            if not hasattr(sr, "config_context"):
                return call({"backend": backend}, *arrays)
            with sr.config_context(numba=backend == "numba"):
                return call({}, *arrays)

        return run

    usable = [b for b in backends if sr and importlib.util.find_spec(b)]
    return [Peer(f"scoringrules {label} ({b})", on(b), b == "jax") for b in usable]


BACKENDS = ("numpy", "numba", "jax")


def ensemble_crps(m: int) -> list[Peer]:
    def estimator(name: str) -> Callable[..., Any]:
        return lambda kw, x, y: sr.crps_ensemble(y, x, estimator=name, **kw)

    peers = scoringrules_peers("qd", estimator("qd"), BACKENDS)
    if m <= 64:  # beyond, the quadratic estimator cannot win and needs too much memory
        peers += scoringrules_peers("nrg", estimator("nrg"), ("numba", "jax"))
    if _ps:
        peers.append(Peer("properscoring", lambda x, y: _ps.crps_ensemble(y, x), False))
    if _scores and m <= 16:  # it loops over the members in Python
        peers.append(Peer("scores", _scores_crps, False))
    return peers


def _scores_crps(members: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    import xarray as xr

    forecast, truth = xr.DataArray(members, dims=("n", "m")), xr.DataArray(outcome, dims="n")
    return _scores.probability.crps_for_ensemble(forecast, truth, "m", preserve_dims="n").values


def wis(levels: np.ndarray) -> list[Peer]:
    def call(kw: dict[str, str], values: Any, outcome: Any) -> Any:
        own = jnp.asarray(levels) if isinstance(values, jax.Array) else levels
        return sr.crps_quantile(outcome, values, own, **kw)

    by_hand = Peer("by hand", lambda q, y: _pinball(q - y[:, None], levels).mean(-1) * 2, True)
    return [*scoringrules_peers("crps_quantile", call, ("numpy", "numba")), by_hand]


def _pinball(error: jax.Array, levels: np.ndarray) -> jax.Array:
    return ((error > 0) - levels) * error


def normal(name: str) -> list[Peer]:
    def call(kw: dict[str, str], loc: Any, scale: Any, outcome: Any) -> Any:
        return getattr(sr, name)(outcome, loc, scale, **kw)

    return scoringrules_peers(name, call, ("numpy", "jax"))


def log_score_from_logits() -> list[Peer]:
    return [Peer("optax", optax.softmax_cross_entropy_with_integer_labels, True)]


def by_hand(formula: Callable[[jax.Array, jax.Array], jax.Array]) -> list[Peer]:
    """A class score written as `formula(probabilities, the outcome's probability)`."""

    def call(logits: jax.Array, labels: jax.Array) -> jax.Array:
        p = jax.nn.softmax(logits)
        return formula(p, jnp.take_along_axis(p, labels[:, None], axis=-1)[:, 0])

    return [Peer("by hand", call, True)]
