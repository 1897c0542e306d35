"""Where work runs. NumPy data stays on the CPU, unless the user has chosen a default device."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

import jax

SWITCH = "ELICIT_JAX_XLA_ONLY"


def is_xla_only() -> bool:
    """Whether the user has turned off the lane compiler and Triton."""
    return os.environ.get(SWITCH, "0") not in ("", "0")


def _chosen_device() -> Any:
    """A device, a platform's name, or `None`."""
    return jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]


@functools.cache
def _cpus() -> list[Any]:
    try:
        return jax.local_devices(backend="cpu")
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out
        return jax.local_devices()


def host_devices() -> list[Any]:
    return _cpus() if (chosen := _chosen_device()) is None else [chosen]


@contextlib.contextmanager
def on_cpu() -> Iterator[None]:
    """For work on NumPy data, in this thread. x64 keeps float64 whole, and leaves float32 alone.

    Copying the data to a GPU would take longer than most scores do, and claim its memory.
    """
    with jax.enable_x64(True):
        if _chosen_device() is None and _cpus()[0] != _first_device():
            with jax.default_device(_cpus()[0]):
                yield
        else:
            yield


@functools.cache
def _first_device() -> Any:
    return jax.local_devices()[0]


def is_likely_for_cpu() -> bool:
    """A trace does not know where its data lies. This guess may choose a form, never a result."""
    device = _chosen_device() or _first_device()
    return getattr(device, "platform", device) == "cpu"
