"""Telling `loss(probs, index)` from `statistic(p, x)` by what each does with its arguments."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ..entropies.auditing import read_loss


def acts_as_loss(function: Callable[..., Any], n: int) -> bool | None:
    """For a function that accepts `n` probabilities and an index. `None` if it could be either."""
    rng = np.random.default_rng(0)
    p, other = rng.dirichlet(np.full(n, 5.0), 2)
    x = np.arange(n) + np.sort(rng.uniform(0.2, 0.8, n))

    def on_points(p: np.ndarray, x: np.ndarray) -> np.ndarray | None:
        try:
            with np.errstate(all="ignore"):
                return np.asarray(function(*jax.device_put((p, x))), float)
        except Exception:
            return None

    if (value := on_points(p, x)) is None:
        return True  # it indexes with its second argument, or needs a forecast
    losses = read_loss(function, n).table(np.stack([p, other]))
    # To a statistic, an index is a point mass, whatever the probabilities.
    # Rounding, and 0 / 0 as in a skewness, are no sign of a loss.
    if _same(losses[0], losses[1], np.abs(value).max()) or np.isnan(losses).any():
        return False
    if _same(losses, losses[:, :1]):
        return False  # it ignores the outcome
    sees_points = any(not _same(value, on_points(p, x + shift)) for shift in (-100, 0.1, 100))
    if sees_points and _same(value, on_points(p[::-1], x[::-1])):
        return False  # it pairs each probability with its point
    # A loss compares its second argument with whole numbers, or gives one value for each point.
    return True if value.shape == (n,) or _same(value, on_points(p, x + 0.1)) else None


def _same(a: np.ndarray, b: np.ndarray | None, least_scale: float = 0.0) -> bool:
    if b is None:
        return False
    scale = np.abs(a[np.isfinite(a)]).max(initial=np.nan_to_num(least_scale, posinf=0))
    return np.allclose(a, b, rtol=0, atol=1e-9 * scale, equal_nan=True)
