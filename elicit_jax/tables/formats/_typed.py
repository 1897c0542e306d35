"""Parquet and Arrow files, read in a child process.

A damaged file can make Polars ask for more memory than there is, which aborts its process.
"""

import contextlib
import json
import stat
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from .._errors import InputError

_SCRIPT = Path(__file__).with_name("_typed_worker.py")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class TypedFiles:
    """One child serves every file. It starts on first use, and again after it dies."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None

    def read(self, path: Path, scanner: str) -> pl.DataFrame:
        with self._lock:
            pipe = subprocess.PIPE
            child = self._child = self._child or subprocess.Popen(
                [sys.executable, "-P", _SCRIPT], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
            )
            assert child.stdin is not None
            assert child.stdout is not None
            child.stdin.write(json.dumps([str(path.absolute()), scanner]).encode() + b"\n")
            child.stdin.flush()
            if not (line := child.stdout.readline()):
                self.close()
                raise InputError(path, "cannot be read: it is damaged, or too large for memory.")
            if isinstance(answer := json.loads(line), str):
                raise InputError(path, f"cannot be read: {answer}")
            content = child.stdout.read(answer)
        return pl.read_ipc_stream(content)

    def read_partitions(self, folder: Path) -> pl.DataFrame:
        """The values in folder names stay text. Polars would make location `01` a number."""
        parts = []
        for path in _parquet_files(folder):
            folders = path.relative_to(folder).parts[:-1]
            pairs = (unquote(part).split("=", 1) for part in folders if "=" in part)
            constants = {k: pl.lit(None if v == _NULL_PARTITION else v) for k, v in pairs}
            parts.append(self.read(path, "scan_parquet").with_columns(**constants))
        if not parts:
            raise InputError(folder, "there is no Parquet file in it.")
        # A column may be text in one file and numbers in another.
        as_text = pl.col(pl.Categorical).cast(pl.String)
        return pl.concat((part.with_columns(as_text) for part in parts), how="diagonal_relaxed")

    def close(self) -> None:
        if child := self._child:
            self._child = None
            with contextlib.suppress(BrokenPipeError), child:
                child.kill()


def _parquet_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """`Path.rglob` would pass over a partition that is a link or cannot be listed, in silence."""
    if (real := folder.resolve()) in above:
        return
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if stat.S_ISDIR(path.stat().st_mode):
            yield from _parquet_files(path, (*above, real))
        elif path.suffix == ".parquet":
            yield path
