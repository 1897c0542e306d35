"""The energy, Gaussian and variogram scores of vector members: the choice of form."""

import functools
from collections.abc import Hashable, Sequence

import jax.numpy as jnp
from jaxtyping import Array, Float

from . import _gram, _lane_pairs, _plain_pairs, _ring
from ._blocks import block_by_block
from ._plain import PerRow, Rows
from ._plain_pairs import Bandwidth, Members, Point
from ._row_kernel import Form, Target
from ._smooth_kernel import SmoothKernel

_LONGEST_SHORT_VECTOR = 16
_MOST_GRAM_MEMBERS = 1024
_GRAM_BLOCK_SIZE = {"cpu": 1 << 16, "cuda": 1 << 26}  # numbers in the members and their products
_OWN_ARGUMENTS = 4  # members, outcome, weights and factor; the others are shared by all cases


def _in_blocks(form: Form, most_cases: int | None) -> Form:
    """Let a form of a sum over pairs, written for one short batch axis, take any batch."""

    def blocked(*arrays: Array, **static: Hashable) -> Sequence[Array]:
        batch = arrays[0].shape[:-2]
        own = [a.reshape(-1, *a.shape[len(batch) :]) for a in arrays[:_OWN_ARGUMENTS]]

        def on_block(*block: Array) -> Sequence[Array]:
            return form(*block, *arrays[_OWN_ARGUMENTS:], **static)

        fits = most_cases is None or len(own[0]) <= most_cases
        outputs = on_block(*own) if fits else block_by_block(on_block, most_cases or 1, own)
        return [out.reshape(batch + out.shape[1:]) for out in outputs]

    return blocked


def _radial_form(target: Target, with_gradient: bool) -> Form | None:
    if not target.local or target.platform not in _GRAM_BLOCK_SIZE:
        return None
    m, d = target.event
    on_cpu = target.platform == "cpu"
    ring = functools.partial(_ring.radial, with_gradient=with_gradient)
    if d > _LONGEST_SHORT_VECTOR and m <= _MOST_GRAM_MEMBERS:
        plain = _radial.plain_with_gradient if with_gradient else _plain_radial
        careful = ring if on_cpu else plain
        gram = functools.partial(_gram.radial, with_gradient=with_gradient, careful=careful)
        return _in_blocks(gram, max(1, _GRAM_BLOCK_SIZE[target.platform] // (m * (m + d))))
    return _in_blocks(ring, _ring.cases_per_block(m, d)) if on_cpu else None


def _radial_in_triton(target: Target, with_gradient: bool) -> Form | None:
    if target.dtype != jnp.float32 or target.width > _LONGEST_SHORT_VECTOR:
        return None
    from ._triton_pairs import radial

    return _in_blocks(functools.partial(radial, with_gradient=with_gradient), None)


def _plain_radial(*arrays: Array) -> Sequence[Array]:
    return [_plain_pairs.radial(*arrays)]


def _variogram_form(target: Target, with_gradient: bool) -> Form | None:
    # With one coordinate, no pair would carry a missing value into the score.
    if target.width == 1 or target.platform != "cpu" or not target.local:
        return None
    form = functools.partial(_ring.variogram, with_gradient=with_gradient)
    return _in_blocks(form, _ring.cases_per_block(*target.event))


def _variogram_in_triton(target: Target, with_gradient: bool) -> Form | None:
    if target.width == 1 or target.dtype != jnp.float32:
        return None
    from ._triton_pairs import variogram

    return _in_blocks(functools.partial(variogram, with_gradient=with_gradient), None)


_EVENT_NDIMS = (2, 1, 1, 0)
_radial = SmoothKernel(
    "radial_score",
    event_ndims=_EVENT_NDIMS,
    plain=_plain_pairs.radial,
    tuned=_radial_form,
    triton=_radial_in_triton,
    in_lanes=_lane_pairs.radial,
)
_variogram = SmoothKernel(
    "variogram_score",
    event_ndims=_EVENT_NDIMS,
    plain=_plain_pairs.variogram,
    tuned=_variogram_form,
    triton=_variogram_in_triton,
    in_lanes=_lane_pairs.variogram,
)


def _apply(kernel: SmoothKernel, *arrays: Array, **static: float) -> PerRow:
    # The plain form does the members' own part once, however many outcomes share them.
    return (kernel.plain if _plain_pairs.is_shared(*arrays[:2]) else kernel)(*arrays, **static)


def energy(members: Members, outcome: Point, weights: Rows, factor: PerRow) -> PerRow:
    """`Σ_i w_i ‖x_i - y‖ - factor / 2 Σ_ij w_i w_j ‖x_i - x_j‖`."""
    return _apply(_radial, members, outcome, weights, factor)


def gaussian(
    members: Members, outcome: Point, weights: Rows, factor: PerRow, bandwidth: Bandwidth
) -> PerRow:
    """The same with `1 - exp(-‖(a - b) / bandwidth‖² / 2)` for the distance."""
    return _apply(_radial, members, outcome, weights, factor, bandwidth)


def variogram(
    members: Members,
    outcome: Point,
    weights: Rows,
    factor: PerRow,
    pair_weights: Float[Array, "d d"] | None,
    order: float,
    fair: bool,
) -> PerRow:
    """The same with `Σ_ab h_ab (|x_a - x_b|^order - |y_a - y_b|^order)²` for the distance.

    The weights sum to 1. Unless `fair`, the factor is 1.
    """
    shared = () if pair_weights is None else (pair_weights,)
    return _apply(_variogram, members, outcome, weights, factor, *shared, order=order, fair=fair)
