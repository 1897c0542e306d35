# Triton's types describe its compiler, not the kernel as Python reads it.
# pyright: reportArgumentType=false, reportOperatorIssue=false, reportGeneralTypeIssues=false
# pyright: reportMissingImports=false
"""GPU forms for rows too long for a fused network: each warp sorts a few rows in registers."""

import inspect
from collections.abc import Sequence
from typing import Any

import jax
import triton
import triton.language as tl
from jaxtyping import Array

from ._row_kernel import on_flat_rows

_ELEMENTS_PER_WARP = 256


@triton.jit
def crps_kernel(
    members_ptr: tl.tensor,
    outcome_ptr: tl.tensor,
    base_ptr: tl.tensor,
    step_ptr: tl.tensor,
    value_ptr: tl.tensor,
    slope_ptr: tl.tensor,
    n: tl.constexpr,
    m: tl.constexpr,
    log_width: tl.constexpr,
    rows: tl.constexpr,
    with_slope: tl.constexpr,
) -> None:
    # 64-bit offsets, for arrays of more than 2^31 elements.
    row = tl.program_id(0).to(tl.int64) * rows + tl.arange(0, rows)
    column = tl.arange(0, 1 << log_width)[None, :]
    offset = row[:, None] * m + column
    live = (row < n)[:, None] & (column < m)
    members = tl.load(members_ptr + offset, live, float("inf"))  # padding sorts last
    outcome = tl.load(outcome_ptr + row, row < n, 0.0)[:, None]
    base = tl.load(base_ptr + row, row < n, 0.0)
    step = tl.load(step_ptr + row, row < n, 0.0)

    # Taken before the sort, which may lose a NaN.
    distance = tl.sum(tl.where(live, tl.abs(members - outcome), 0.0), 1)
    ordered = tl.sort(members, dim=1)
    errors = ordered - outcome
    terms = errors * tl.where(errors > 0, m - 1 - column, -column)
    ranked = tl.sum(tl.where(live, terms, 0.0), 1)
    value = tl.where(distance == float("inf"), distance, base * distance + step * ranked)
    tl.store(value_ptr + row, value, row < n)

    if with_slope:
        # Binary searches for the first and last sorted place that holds each member's value.
        first = tl.zeros(members.shape, tl.int32)
        last = tl.zeros(members.shape, tl.int32)
        for level in tl.static_range(log_width):
            jump = 1 << (log_width - 1 - level)
            first += tl.where(tl.gather(ordered, first + (jump - 1), 1) < members, jump, 0)
            last += tl.where(tl.gather(ordered, last + jump, 1) <= members, jump, 0)
        signed_rank = first + tl.minimum(last, m - 1) - (m - 1)
        side = (members > outcome).to(tl.int32) - (members < outcome).to(tl.int32)
        slope = base[:, None] * side + (step / 2)[:, None] * (side * (m - 1) - signed_rank)
        tl.store(slope_ptr + offset, slope, live)


def launch_plan(n: int, m: int, with_slope: bool) -> tuple[tuple[int], dict[str, int]]:
    """The grid and the compile-time constants of `crps_kernel`."""
    log_width = (m - 1).bit_length()
    rows = max(1, _ELEMENTS_PER_WARP >> log_width)
    constants = {"n": n, "m": m, "log_width": log_width, "rows": rows, "with_slope": with_slope}
    return (-(-n // rows),), constants


def launch(
    kernel: Any,
    arrays: Sequence[Array],
    shapes: Sequence[tuple[int, ...]],
    grid: tuple[int],
    constants: dict[str, Any],
) -> list[Array]:
    """Run a kernel with one warp for each program. `shapes` are those of its outputs."""
    from jax_triton import triton_call  # importing it needs a GPU; checking the kernel does not

    outputs = [jax.ShapeDtypeStruct(shape, arrays[0].dtype) for shape in shapes]
    # jax-triton 0.4 renamed this keyword, and does not install on Python 3.11.
    keyword = "out_type" if "out_type" in inspect.signature(triton_call).parameters else "out_shape"
    return triton_call(
        *arrays, kernel=kernel, grid=grid, num_warps=1, **{keyword: outputs}, **constants
    )


def _launch(members: Array, outcome: Array, base: Array, step: Array, with_slope: bool) -> list:
    plan = launch_plan(members.shape[0], members.shape[1], with_slope)
    shapes = (outcome.shape, members.shape if with_slope else (1,))
    return launch(crps_kernel, (members, outcome, base, step), shapes, *plan)


@on_flat_rows
def crps(*arrays: Array) -> list[Array]:
    return _launch(*arrays, with_slope=False)[:1]


@on_flat_rows
def crps_and_slope(*arrays: Array) -> list[Array]:
    return _launch(*arrays, with_slope=True)
