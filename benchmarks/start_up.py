"""What is paid once: the import, a command's start, and compiling for new batch lengths."""

import functools
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

import elicit_jax as ej

from .jobs import Job


def _python(*arguments: str) -> None:
    """The first call writes any bytecode that is missing, as an installer would have."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)


def _at_many_lengths(members: np.ndarray, lengths: np.ndarray) -> None:
    jax.clear_caches()
    for n in lengths:
        ej.crps(ej.Ensemble(members[:n]), members[:n, 0] + 1)


def jobs(scale: float) -> Iterator[Job]:
    yield Job(
        "import elicit_jax, with a score and a forecast",
        lambda *_: (),
        functools.partial(_python, "-c", "from elicit_jax import Ensemble, crps"),
        {"import equinox": functools.partial(_python, "-c", "import equinox")},
        target=1 / 1.3,
        agree=lambda *_: True,  # an import has no result
    )
    n = max(2, int(200_000 * scale))
    yield Job(
        f"crps from NumPy at 100 lengths up to {n:,}, cold",
        lambda rng, _: (rng.standard_normal((n, 11), "f"), rng.integers(1, n, 100)),
        _at_many_lengths,
    )


def command(hub: Path) -> Job:
    """The first call may fill the command's cache of compiled programs; the later ones are warm."""
    run = functools.partial(_python, "-m", "elicit_jax", "score", str(hub))
    return Job(f"elicit score {hub.name}", lambda *_: (), run, limit_seconds=3)
