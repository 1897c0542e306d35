"""What the symmetric laws with only a location and a scale share."""

import abc
from typing import Any, ClassVar

import jax.numpy as jnp

from ..forecasts import NON_NEGATIVE, REAL, Data, parameter
from ..numerics import Batch
from ..numerics.special import both_log_tails, fold
from ._location_scale import InvertibleLocationScale
from ._parameters import shared
from ._per_case import Pair


class Symmetric(InvertibleLocationScale):
    """A subclass gives the upper half of its unit law."""

    loc: Data = parameter(REAL)
    scale: Data = parameter(NON_NEGATIVE)
    has_long_formulas: ClassVar = False
    _is_symmetric: ClassVar[bool] = True

    def __init__(self, loc: Data, scale: Data) -> None:
        self.loc, self.scale = shared(loc=loc, scale=scale)

    def _placement(self) -> tuple[Any, ...]:
        return self.loc, self.scale

    @staticmethod
    @abc.abstractmethod
    def _log_upper_tail(z: Batch) -> Batch:
        """`ln P(Z > z)` for `z >= 0`."""

    @staticmethod
    @abc.abstractmethod
    def _upper_quantile(tail: Batch) -> Batch:
        """The `z >= 0` with `P(Z > z) = tail`."""

    @classmethod
    def _unit_log_tails(cls, z: Batch) -> Pair:
        return both_log_tails(cls._log_upper_tail(fold(z)), z < 0)

    @classmethod
    def _unit_quantile(cls, below: Batch, above: Batch) -> Batch:
        z = cls._upper_quantile(jnp.where(below < above, below, above))
        return jnp.where(below < above, -z, z)
