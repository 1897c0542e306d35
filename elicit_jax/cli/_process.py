"""The command as a process of its own, which may set what a library must leave alone."""

import contextlib
import gc
import os

import jax
import platformdirs

from ._app import app

_LARGEST_CACHE = 256 << 20  # bytes; the programs used longest ago make room


def main() -> None:
    gc.freeze()  # the modules live to the end, so collections and the exit need not visit them
    _keep_compiled_programs()
    app(prog_name="elicit")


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
