"""The command as a process of its own, which may set what a library must leave alone."""

import contextlib
import gc
import io
import os
import re
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any

import jax
import platformdirs

from ._app import app

_LARGEST_CACHE = 256 << 20  # bytes; the programs used longest ago make room
_CACHE_FAILURE = "Error (reading|writing) persistent compilation cache entry"


def main() -> None:
    gc.freeze()  # the modules live to the end, so collections and the exit need not visit them
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if "JAX_PLATFORMS" not in os.environ:  # files are host data, and starting CUDA takes seconds
        jax.config.update("jax_platforms", "cpu")
    _keep_compiled_programs()
    try:
        app(prog_name="elicit")
    except Exception:
        with contextlib.suppress(OSError):
            traceback.print_exc()
        sys.exit(3)  # Python's own status, 1, would say that the work was done
    finally:
        _drop_unwritable_output()


def _drop_unwritable_output() -> None:
    """Python flushes once more as it ends, and a failure there would replace the exit status."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _keep_compiled_programs() -> None:
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = platformdirs.user_cache_path("elicit_jax", appauthor=False)
    with contextlib.suppress(OSError):  # without a writable home, each run compiles anew
        folder.mkdir(0o700, parents=True, exist_ok=True)  # private, since its files are run
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_compilation_cache_max_size", _LARGEST_CACHE)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
            _empty_on_failure(folder)


def _empty_on_failure(cache: Path) -> None:
    """JAX never replaces an entry that a full disk cut short, and may then add no others.

    A warning is its only sign of that, and does not name the entry.
    """
    show = warnings.showwarning

    def empty_or_show(message: Warning | str, *details: Any, **named: Any) -> None:
        if not re.match(_CACHE_FAILURE, str(message)):
            return show(message, *details, **named)
        with contextlib.suppress(OSError):
            for path in [*cache.glob("*-cache"), *cache.glob("*-atime")]:
                path.unlink(missing_ok=True)

    warnings.filterwarnings("always", _CACHE_FAILURE)
    warnings.showwarning = empty_or_show
