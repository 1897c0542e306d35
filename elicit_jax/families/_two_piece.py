"""Laws made of two halves of a symmetric one, each with its own scale."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import POSITIVE, REAL, Data, parameter
from ..numerics import Batch, divide
from ..numerics.special import both_log_tails, fold
from ._family import Needs
from ._laplace import Laplace
from ._location_scale import InvertibleLocationScale
from ._normal import Normal
from ._parameters import shared
from ._per_case import Pair


def _in_own_half(z: Batch, left: Batch, right: Batch) -> Pair:
    """The probability of the half that holds `z`, and the distance in that half's scale."""
    share = jnp.where(z < 0, left, right)
    return share, divide(fold(z), share)


class _TwoPiece(InvertibleLocationScale):
    """The unit is the sum of the scales, and the shapes are their shares in it."""

    scale1: Data = parameter(POSITIVE)
    scale2: Data = parameter(POSITIVE)
    loc: Data = parameter(REAL)
    _half: ClassVar[type[Normal | Laplace]]

    def __init__(self, scale1: Data, scale2: Data, loc: Data = 0.0) -> None:
        self.scale1, self.scale2, self.loc = shared(scale1=scale1, scale2=scale2, loc=loc)

    def _placement(self) -> tuple[Any, ...]:
        total = self.scale1 + self.scale2
        return self.loc, total, divide(self.scale1, total), divide(self.scale2, total)

    def _kinks(self) -> list[Array]:
        return [self.loc[None]]

    @classmethod
    def _unit_crps_slopes(cls, z: Batch, left: Batch, right: Batch) -> Pair:
        share, u = _in_own_half(z, left, right)
        tail, area, _ = cls._half._unit_areas(u)
        _, whole, squares = cls._half._unit_areas(jnp.zeros((), z.dtype))
        centred = 1 - 4 * share * tail
        by_scale = (left**3 + right**3) * squares + share**2 * (area + u * tail - whole)
        return jnp.where(z < 0, -centred, centred), 4 * by_scale

    @classmethod
    def _unit_log_density(cls, z: Batch, left: Batch, right: Batch) -> Batch:
        return cls._half._unit_log_density(_in_own_half(z, left, right)[1]) + jnp.log(2.0)

    @classmethod
    def _unit_log_tails(cls, z: Batch, left: Batch, right: Batch) -> Pair:
        share, u = _in_own_half(z, left, right)
        return both_log_tails(jnp.log(2 * share) + cls._half._log_upper_tail(u), z < 0)

    @classmethod
    def _unit_quantile(cls, below: Batch, above: Batch, left: Batch, right: Batch) -> Batch:
        u = cls._half._upper_quantile(jnp.where(below < left, below / left, above / right) / 2)
        return jnp.where(below < left, -left, right) * u

    @classmethod
    def _unit_moments(cls, left: Batch, right: Batch) -> Pair:
        mean = 2 * (right - left) * cls._half._unit_areas(jnp.zeros((), left.dtype))[1]
        return mean, jnp.sqrt((left**3 + right**3) * cls._half._unit_moments()[1] ** 2 - mean**2)

    @classmethod
    def _unit_log_power_integral(cls, gamma: Batch, *_shares: Batch) -> Batch:
        return cls._half._unit_log_power_integral(gamma) + (gamma - 1) * jnp.log(2.0)


class TwoPieceNormal(_TwoPiece):
    """Half a normal law with `scale1` left of the mode `loc`, and one with `scale2` right of it.

    Parameters are `[*batch]`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    _half: ClassVar = Normal

    def _smoothness_requirements(self) -> Needs:
        return []


class TwoPieceExponential(_TwoPiece):
    """An exponential tail with `scale1` left of the mode `loc`, and one with `scale2` right.

    Parameters are `[*batch]`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    _half: ClassVar = Laplace
