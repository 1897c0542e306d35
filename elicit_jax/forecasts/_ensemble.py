"""Ensembles of scalar or vector members."""

from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ..numerics import normalised
from ._arrays import Data, Shape, as_data, shape_of, share_batch, spread_like
from ._base import Forecast
from ._domains import REAL, parameter
from ._labels import UNLABELLED, Axes, axes_of, common_axes, without_last
from ._requirements import Requirement, total_weight_requirement


class Samples(Forecast):
    """Members, each shaped like an outcome, and perhaps their weights `[*batch, m]`."""

    members: Data = parameter(REAL)
    weights: Data | None = None

    @property
    def batch_shape(self) -> Shape:
        return self.members.shape[: -1 - self.outcome_ndim]

    @property
    def n_members(self) -> int:
        return self.members.shape[-1 - self.outcome_ndim]

    def requirements(self, outcome: Array, eps: float) -> list[Requirement]:
        if (weights := self.weights) is None:
            return []
        return [
            Requirement("weights", "not be negative", weights < 0, weights, per_entry=True),
            total_weight_requirement(weights),
        ]

    def is_missing(self, points: Array) -> Bool[Array, ...]:
        """Which members, or outcomes, hold a NaN."""
        return jnp.isnan(points).any(range(-self.outcome_ndim, 0))

    def per_point(self, array: Array) -> Array:
        """Let one number for each member, or outcome, broadcast against the points."""
        return jnp.expand_dims(array, range(-self.outcome_ndim, 0))

    def empirical_law(self, omit_nan: bool) -> tuple[Array, Float[Array, "*batch m"]]:
        """The members, and weights that sum to 1. An omitted member has weight 0."""
        members, weights = self.present(omit_nan)
        is_uniform = self.weights is None and not omit_nan
        return members, weights / self.n_members if is_uniform else normalised(weights)

    def present(self, omit_nan: bool) -> tuple[Array, Float[Array, "*batch m"]]:
        """The members, and the weights as they were given. An omitted member has weight 0."""
        members, weights = self.members, self.weights
        if weights is None:
            weights = jnp.ones_like(members[(..., *[0] * self.outcome_ndim)])
        if not omit_nan:
            return members, weights
        missing = self.is_missing(members)
        return jnp.where(self.per_point(missing), 0, members), jnp.where(missing, 0, weights)


class Ensemble(Samples):
    """Forecasts given by samples.

    **Arguments:**

    - `members`: shape `[*batch, m]`. NaN marks a missing member.
    - `weights`: non-negative, and divided by their sum. Shape `[m]`, or laid out like `members`.
    - `axis`: the member axis, which is moved last.
    """

    # A hint for speed alone, and so no part of the pytree: inside a transform, the members can
    # still be read where they lay before their axis was moved.
    __slots__ = ("_came_members_first",)

    def __init__(self, members: Data, weights: Data | None = None, axis: int = -1) -> None:
        members = as_data(members, "members")
        ndim = len(shape_of(members))
        if not -ndim <= axis < ndim or members.shape[axis] == 0:
            raise ValueError(
                f"`members` needs at least one member on axis {axis}, "
                f"got shape {shape_of(members)}."
            )
        from_end = axis % ndim - ndim
        if from_end == -ndim < -1 and isinstance(members, jax.core.Tracer):
            object.__setattr__(self, "_came_members_first", True)
        members = _move_last(members, from_end)
        if weights is not None:
            weights = _as_weights(weights, members.shape[-1], from_end)
            members, weights = share_batch({"members": members, "weights": weights}, event_ndim=1)
        self.members, self.weights = members, weights

    @classmethod
    def _axes_from(cls, **given: Any) -> Axes:
        from_end = given.get("axis", -1)
        if from_end >= 0:
            from_end -= np.ndim(given["members"])

        def members_last(name: str) -> Axes:
            axes = list(axes_of(given.get(name), name))
            if len(axes) > 1 and -len(axes) <= from_end < 0:
                axes.append(axes.pop(from_end))
            return tuple(axes)

        return without_last(common_axes(map(members_last, ("members", "weights"))), 1)


class VectorEnsemble(Samples):
    """Forecasts of a vector, given by samples. Outcomes have shape `[*batch, d]`.

    **Arguments:**

    - `members`: shape `[*batch, m, d]`. A NaN in any coordinate marks a missing member.
    - `weights`: non-negative, and divided by their sum. Shape `[m]` or `[*batch, m]`.
    """

    def __init__(self, members: Data, weights: Data | None = None) -> None:
        members = as_data(members, "members")
        if len(shape_of(members)) < 2 or 0 in members.shape[-2:]:
            raise ValueError(
                "`members` needs shape [..., members, dims] with at least one of each, "
                f"got shape {shape_of(members)}."
            )
        if weights is not None:
            weights = _as_weights(weights, members.shape[-2], -1)
        if weights is not None and weights.shape != members.shape[:-1]:
            parameters = {"members": members[..., 0], "weights": weights}
            _, spread = share_batch(parameters, event_ndim=1)
            members, weights = spread_like(members, spread[..., None]), spread
        self.members, self.weights = members, weights

    @classmethod
    def _axes_from(cls, **given: Any) -> Axes:
        members, weights = (axes_of(given.get(name), name) for name in ("members", "weights"))
        axes = common_axes([members, (*weights, UNLABELLED)])
        return (*axes[:-2], axes[-1])

    @property
    def outcome_ndim(self) -> int:
        return 1

    def check_outcome(self, shape: Shape) -> None:
        if shape[-1:] != self.members.shape[-1:]:
            raise ValueError(
                f"`outcome` needs the members' {self.members.shape[-1]} dimensions on its last "
                f"axis, got shape {shape}. `members` is [..., members, dims]."
            )


def omits_nan(nan_policy: str) -> bool:
    """Read the `nan_policy` option of an ensemble score."""
    if nan_policy not in ("propagate", "omit"):
        raise ValueError(f'`nan_policy` must be "propagate" or "omit", got {nan_policy!r}.')
    return nan_policy == "omit"


def _as_weights(weights: Data, m: int, axis: int) -> Data:
    """The weights with the member axis last."""
    weights = as_data(weights, "weights")
    given = shape_of(weights)
    axis = -1 if len(given) == 1 else axis
    if len(given) < -axis or given[axis] != m:
        raise ValueError(
            f"`weights` needs one entry for each of the {m} members, got shape {given}."
        )
    return _move_last(weights, axis)


def _move_last(array: Data, axis: int) -> Data:
    if axis == -1:
        return array
    move = jnp.moveaxis if isinstance(array, jax.Array) else np.moveaxis
    return move(array, axis, -1)  # pyright: ignore[reportArgumentType]
