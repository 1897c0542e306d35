"""The normal family."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..forecasts import (
    NON_NEGATIVE,
    REAL,
    Data,
    Requirement,
    Shape,
    as_data,
    parameter,
    shape_of,
    share_batch,
)
from ..numerics import divide
from ._family import Family

Batch = Float[Array, "*batch"]

_FAR = 40.0  # this many scales out, the density is 0 and erf is 1 even in float64


class Normal(Family):
    """Normal forecasts with mean `loc` and standard deviation `scale`, each `[*batch]`.

    A scale of 0 is a point forecast, which has a CRPS but no density.
    """

    loc: Data = parameter(REAL)
    scale: Data = parameter(NON_NEGATIVE)

    def __init__(self, loc: Data, scale: Data) -> None:
        parameters = {"loc": as_data(loc, "loc"), "scale": as_data(scale, "scale")}
        self.loc, self.scale = share_batch(parameters)

    @property
    def batch_shape(self) -> Shape:
        return shape_of(self.loc)

    def requirements(self, outcome: Array, eps: float) -> list[Requirement]:
        return [Requirement("scale", "not be negative", self.scale < 0, self.scale)]

    def _density_requirements(self) -> list[Requirement]:
        return [Requirement("scale", "be positive for this score", self.scale == 0, self.scale)]

    def likely_outcome(self) -> Data:
        return self.loc

    def _crps(self, outcome: Batch) -> Batch:
        return _crps(outcome - self.loc, self.scale)

    def _log_density(self, outcome: Batch) -> Batch:
        z = divide(outcome - self.loc, self.scale)
        return -z * (z / 2) - jnp.log(self.scale) - math.log(2 * math.pi) / 2

    def _error_and_spread(self, outcome: Batch) -> tuple[Array, Array]:
        return outcome - self.loc, self.scale


def _crps_slopes(error: Batch, scale: Batch) -> tuple[Batch, Batch]:
    far = jnp.abs(error) >= _FAR * scale
    z = divide(jnp.where(far, _FAR * jnp.sign(error), error), jnp.where(far, 1, scale))
    twice_density = math.sqrt(2 / math.pi) * jnp.exp(-z * z / 2)
    return jax.lax.erf(z / math.sqrt(2)), twice_density - 1 / math.sqrt(math.pi)


@jax.custom_jvp
def _crps(error: Batch, scale: Batch) -> Batch:
    # The score is 1-homogeneous, so it is the sum of each argument times its slope (Euler).
    by_error, by_scale = _crps_slopes(error, scale)
    return error * by_error + scale * by_scale


@_crps.defjvp
def _crps_jvp(primals: tuple[Batch, Batch], tangents: tuple[Batch, Batch]) -> tuple[Batch, Batch]:
    # Autodiff would add terms of size z that cancel.
    by_error, by_scale = _crps_slopes(*primals)
    return _crps(*primals), by_error * tangents[0] + by_scale * tangents[1]
