"""Taking in losses and options, and finding why losses cannot be tested."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from .._arguments import named_columns
from ..forecasts import Axes, Data, as_data, axes_of, check_labels, common_axes

Series = Float[np.ndarray, " cases"]
Table = Float[np.ndarray, "models cases"]

_ROUNDING_STEPS = 4


def as_losses(losses: Data, name: str) -> tuple[np.ndarray, float]:
    """The losses in float64, and the relative error that their own precision leaves in them."""
    given = np.asarray(as_data(losses, name))
    precision = given.dtype if jnp.issubdtype(given.dtype, jnp.floating) else np.float64
    # Half precision gets one step: several would hide differences of some percent.
    steps = _ROUNDING_STEPS if given.itemsize > 2 else 0.5
    return given.astype(np.float64, copy=False), steps * float(jnp.finfo(precision).eps)


def as_pair(a: Data, b: Data) -> tuple[Series, Series, Series]:
    """Two loss series, and how much of each difference may be rounding."""
    check_labels(a=a, b=b)
    (a, error_a), (b, error_b) = as_losses(a, "a"), as_losses(b, "b")
    if a.ndim != 1 or a.shape != b.shape:
        raise ValueError(
            f"`a` and `b` must be series of one length, got shapes {a.shape} and {b.shape}. "
            "Average the losses of each date first."
        )
    return a, b, error_a * np.abs(a) + error_b * np.abs(b)


def as_rows(losses: Data, name: str) -> np.ndarray:
    """Losses with the cases on the last axis. As an array, a data frame would have them first."""
    return (
        as_losses(losses, name)[0] if named_columns(losses) is None else as_table(losses, name)[1]
    )


def row_axes(losses: Data, name: str) -> Axes:
    """The labelled axes of `as_rows`. The series of several models must agree."""
    if (named := named_columns(losses)) is None:
        return axes_of(losses, name)
    return common_axes(axes_of(row, f"{name}[{model!r}]") for model, row in named.items())


def as_table(losses: Data, name: str) -> tuple[list[Any], Table, float]:
    """The models' names or row numbers, their losses, and the relative error in those."""
    if (named := named_columns(losses)) is not None:
        row_axes(losses, name)
        rows = [as_losses(row, f"{name}[{model!r}]") for model, row in named.items()]
        shapes = {row.shape for row, _ in rows}
        if len(shapes) != 1 or rows[0][0].ndim != 1:
            raise ValueError(f"`{name}` must hold series of one length, got {sorted(shapes)}.")
        return list(named), np.stack([row for row, _ in rows]), max(error for _, error in rows)
    table, error = as_losses(losses, name)
    if table.ndim != 2 or not len(table):
        raise ValueError(f"`{name}` must have shape [models, cases], got {table.shape}.")
    return list(range(len(table))), table, error


def too_few(n: int, needed: int) -> str | None:
    return f"too few cases ({n}, where {needed} are needed)" if n < needed else None


def not_finite(*losses: np.ndarray) -> str | None:
    """Cases are on the last axis."""
    for is_bad, kind in ((np.isnan, "NaN"), (np.isinf, "infinite")):
        bad = np.any([is_bad(x).any(axis=tuple(range(x.ndim - 1))) for x in losses], axis=0)
        if bad.any():
            return f"a loss is {kind} in {bad.sum()} of {bad.size} cases, first at {bad.argmax()}"
    return None


def no_variation(difference: Series, rounding: Series) -> str | None:
    """A test would divide rounding by rounding here."""
    if (np.abs(difference) <= rounding).all():
        return "the losses are identical"
    if (difference - rounding).max() <= (difference + rounding).min():
        return f"the losses differ by a constant ({difference.mean():.4g}), so there is no noise"
    return None
