"""Whole tasks that are timed through one call: a search, a test, a file's leaderboard."""

import dataclasses
import importlib
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def installed(name: str) -> Any:
    """A peer's module, or `None`."""
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


def unprepared(_rng: np.random.Generator, _folder: Path) -> tuple[()]:
    return ()


def _are_close(ours: Any, theirs: Any) -> bool:
    return np.allclose(ours, theirs, rtol=1e-3, atol=2e-5)


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    prepare: Callable[[np.random.Generator, Path], tuple[Any, ...]]
    """Makes the arguments of `ours` and of each peer, untimed. The folder is for its files."""
    ours: Callable[..., Any]
    peers: dict[str, Callable[..., Any]] = dataclasses.field(default_factory=dict)
    target: float | None = None
    """The least ratio to the fastest peer that is wanted."""
    limit_seconds: float | None = None
    agree: Callable[[Any, Any], bool] = _are_close
    """Whether our result and a peer's are the same."""
