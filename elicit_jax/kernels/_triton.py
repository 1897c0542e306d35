"""Launching Triton kernels, once they have proved themselves on the device.

Triton, jax-triton, JAX and the CUDA toolkit are released apart, and some of their versions do not
work together. No user should find that out from a failed or a wrong training step.
"""

import functools
import math
import threading
import warnings
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from .._extras import needs_extra
from ._placement import SWITCH, is_xla_only
from ._sharding import Form

_MOST_TRIAL_CASES = 67  # several programs, of which the last is not full
_MOST_TRIAL_NUMBERS = 1 << 18
_TOLERANCE = 1e-3  # of an output's largest entry

_has_failed = threading.Event()


def launch(
    kernel: Any,
    arrays: Sequence[Any],
    shapes: Sequence[tuple[int, ...]],
    programs: int,
    warps: int,
    constants: dict[str, Any],
) -> list[Array]:
    """Run a kernel. Its outputs have these shapes, and the type of the first array."""
    from jax_triton import triton_call  # pyright: ignore[reportMissingImports]

    outputs = [jax.ShapeDtypeStruct(shape, arrays[0].dtype) for shape in shapes]
    options = {"enable_fp_fusion": True}  # Triton warns unless it is told
    return triton_call(
        *arrays,
        kernel=kernel,
        out_type=outputs,
        grid=(programs,),
        num_warps=warps,
        backend_options=options,
        **constants,
    )


def is_wanted() -> bool:
    return not is_xla_only() and not _has_failed.is_set()


@functools.lru_cache(maxsize=1024)
def proved_form(
    choose: Callable[[Any], Form | None],
    plain: Form,
    target: Hashable,
    events: tuple[tuple[int, ...], ...],
    shared: tuple[tuple[int, ...], ...],
    static: tuple[tuple[str, Hashable], ...],
) -> Form | None:
    """`choose(target)`, if on the GPU it gives what `plain` does for arrays of these shapes.

    `events` are the shapes of one case, and `shared` those of the arguments that all cases share.
    """
    if (gpu := _first_gpu()) is None:
        return None  # lowering for another machine
    try:
        with needs_extra("cuda"):
            form = choose(target)
            if form is not None:
                tried, right = (functools.partial(own, **dict(static)) for own in (form, plain))
                arrays = _trial_arrays(events, shared, target.dtype)  # pyright: ignore[reportAttributeAccessIssue]
                # A new thread is outside the caller's transforms, mesh and debugging options.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(_compare, tried, right, arrays, gpu).result()
    except Exception as error:
        _give_up(error)
        return None
    return form


def _first_gpu() -> Any:
    return next((device for device in jax.local_devices() if device.platform == "gpu"), None)


def _trial_arrays(
    events: Sequence[tuple[int, ...]], shared: Sequence[tuple[int, ...]], dtype: Any
) -> list[np.ndarray]:
    """Positive numbers with ties, whose rows sum to 1: valid as members, outcomes and weights."""
    rng = np.random.default_rng(0)
    cases = min(_MOST_TRIAL_CASES, 2 + _MOST_TRIAL_NUMBERS // math.prod(events[0]))

    def draw(event: tuple[int, ...]) -> np.ndarray:
        numbers = rng.integers(1, 1000, (cases, *event))
        if len(event) == 1:
            return numbers / numbers.sum(-1, keepdims=True)
        return numbers / (500 * events[0][-1])

    arrays = [*map(draw, events), *(rng.uniform(0.5, 1, shape) for shape in shared)]
    return [array.astype(dtype) for array in arrays]


def _compare(form: Form, plain: Form, arrays: list[np.ndarray], device: Any) -> None:
    with jax.enable_x64(arrays[0].dtype == np.float64):
        on_device = jax.device_put(arrays, device)
        results = [jax.device_get(jax.jit(own)(*on_device)) for own in (form, plain)]
    for got, want in zip(*results, strict=True):
        gap, size = np.abs(got - want).max(), np.abs(want).max()
        if not gap <= _TOLERANCE * size:
            raise ArithmeticError(f"Results of size {size:.3g} were off by {gap:.3g}.")


def _give_up(error: Exception) -> None:
    """What stops one kernel mostly stops all, so none is tried again."""
    _has_failed.set()
    warnings.warn(
        "elicit_jax cannot use its Triton kernels here, and takes XLA's slower forms on the GPU. "
        f"Set {SWITCH}=1 to choose those without this warning.\n"
        f"{type(error).__name__}: {error}",
        RuntimeWarning,
        stacklevel=1,
    )
