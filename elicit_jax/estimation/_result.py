"""The result of `fit`: an optimum, in the shape of the model."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ._free import Layout, Slot, name_of

if TYPE_CHECKING:
    from ._minimum import Optimum


@dataclasses.dataclass(frozen=True)
class Fit:
    """The result of `fit`."""

    model: Any
    """The model with its estimates, or with the last values tried if it has not converged."""
    standard_errors: Any
    """Shaped like the model: 0 for what was not estimated, and NaN if it has not converged."""
    converged: bool
    """Whether the estimates are a strict local minimum of the mean loss."""
    mean_loss: float
    mass: float
    """The share of the data that an enlarged model accounts for; otherwise 1."""
    mass_standard_error: float
    message: str
    """Why it has not converged, or empty."""

    def __str__(self) -> str:
        state = "Converged" if self.converged else f"Not converged. {self.message}"
        lines = [f"{state.rstrip('.')}. Mean loss {self.mean_loss:.6g}."]
        values, errors = (
            jax.tree.leaves_with_path(self.model),
            jax.tree.leaves(self.standard_errors),
        )
        rows = [(name_of(path), value, e) for (path, value), e in zip(values, errors, strict=True)]
        for name, value, error in [*rows, ("mass", self.mass, self.mass_standard_error)]:
            if eqx.is_array_like(value) and (np.any(error) or name != "mass"):
                spread = f" ± {_shown(error)}" if np.any(error) else ", not estimated"
                lines.append(f"{name}: {_shown(value)}{spread}")
        return "\n".join(lines)


def _shown(numbers: Any) -> str:
    return np.array2string(np.asarray(numbers, float), formatter={"float": "{:.4g}".format})


@functools.partial(jax.jit, static_argnums=0)
def _values_and_errors(slots: tuple[Slot, ...], free: Any, covariance: Any) -> Any:
    """The delta method."""
    layout = Layout(None, slots)  # the cache would keep the model's static fields alive
    slopes = jax.jacfwd(layout.values)(free)
    return layout.values(free), [jnp.sqrt(jnp.sum(s @ covariance * s, axis=-1)) for s in slopes]


def estimates(layout: Layout, found: "Optimum") -> Any:
    unknown = np.full((len(found.free),) * 2, np.nan)
    covariance = unknown if found.covariance is None else found.covariance
    return jax.tree.map(np.array, _values_and_errors(layout.slots, found.free, covariance))


def as_fit(
    layout: Layout, model: Any, found: "Optimum", values: Any, errors: Any, enlarged: bool
) -> Fit:
    leaves = jax.tree.leaves(model)

    def like_the_start(arrays: list[np.ndarray]) -> list[Any]:
        given = (leaves[slot.position] for slot in layout.slots)
        return [_like(own, array) for own, array in zip(given, arrays, strict=True)]

    zeros = [np.zeros(np.shape(x)) if eqx.is_array_like(x) else x for x in leaves]
    mass, variance = 1.0, 0.0
    if enlarged:
        mass = float(np.exp(found.free[-1]))
        variance = np.nan if found.covariance is None else found.covariance[-1, -1]
    return Fit(
        model=layout.model(leaves, like_the_start(values)),
        standard_errors=layout.model(zeros, like_the_start(errors)),
        converged=found.covariance is not None,
        mean_loss=float(found.mean_loss),
        mass=mass,
        mass_standard_error=float(mass * np.sqrt(variance)),
        message=found.fault,
    )


def _like(start: Any, array: np.ndarray) -> Any:
    dtype = start.dtype if eqx.is_inexact_array(start) else None
    return (
        jnp.asarray(array, dtype) if isinstance(start, jax.Array) else np.asarray(array, dtype)[()]
    )
