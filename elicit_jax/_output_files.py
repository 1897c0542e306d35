"""Output files that are written whole or not at all, and never over an input."""

import contextlib
import os
import secrets
import shutil
import signal
import stat
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

_ENDING_SIGNALS = [own for own in signal.Signals if own.name in ("SIGTERM", "SIGHUP")]


def unfit_as_output(path: Path, suffixes: Sequence[str], inputs: Iterable[Path] = ()) -> str | None:
    """Why this file must not be written, if so. Asked before any work is done.

    A folder among the `inputs` stands for all that it holds or links to.
    """
    if path.suffix.lower() not in suffixes:
        return f"its name must end in {' or '.join(suffixes)}."
    path = Path(os.path.realpath(path))
    try:
        old = _status(path)
    except OSError as error:
        return f"cannot be written: {error.strerror}."
    # The new file takes the old one's place, which would destroy a device or a pipe.
    if not path.parent.is_dir() or (old and not stat.S_ISREG(old.st_mode)):
        return "cannot be written: name a plain file in a folder that exists."
    inputs = list(inputs)
    if old:
        inputs += _entries_in(inputs, only_links=old.st_nlink == 1)
    # By identity: where letter case does not count, two spellings are one file.
    places = {_identity(own) for own in (path, *path.parents)} - {None}
    if places.intersection(map(_identity, inputs)):
        return "it is among the input, which it would overwrite."
    if not os.access(path.parent, os.W_OK) or (old and not os.access(path, os.W_OK)):
        return "cannot be written: it or its folder is read-only."
    return None


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _entries_in(folders: list[Path], only_links: bool) -> Iterator[Path]:
    """At any depth, and also in the folders that symbolic links lead to.

    Unless a file has hard links, only a symbolic one can be another name for it. Passing over the
    rest saves a system call for each chunk of a Zarr store.
    """
    left, seen = list(folders), set()
    while left:
        folder = left.pop()
        if (identity := _identity(folder)) in seen:
            continue
        seen.add(identity)
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink() or not only_links:
                    yield Path(entry)
                if entry.is_symlink() or entry.is_dir():
                    left.append(Path(entry))


@contextlib.contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place and permissions of `path` if nothing fails."""
    path = Path(os.path.realpath(path))  # a link keeps pointing to the file
    # Beside the target, because only a rename within one file system is atomic.
    folder = path.with_name(f".partial-{secrets.token_hex(8)}")
    with _removed_afterwards(folder):
        folder.mkdir(0o700)
        temporary = folder / path.name
        yield temporary
        if old := _status(path):
            _copy_permissions(path, old, temporary)
        temporary.replace(path)


def _copy_permissions(path: Path, old: os.stat_result, temporary: Path) -> None:
    if hasattr(os, "chown"):
        # One at a time: a group's members may set the group, but only root the owner.
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(temporary, owner, group)
    # Some file systems have no permissions to set.
    with contextlib.suppress(PermissionError):
        shutil.copystat(path, temporary)  # unlike `copymode`, with the access control list
        os.utime(temporary)
        if temporary.stat().st_gid != old.st_gid:
            temporary.chmod(stat.S_IMODE(old.st_mode) & ~stat.S_IRWXG)


@contextlib.contextmanager
def _removed_afterwards(folder: Path) -> Iterator[None]:
    """Also if a signal ends the process, which by default runs no `finally`."""

    def remove_and_end(number: int, _frame: object) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # a container's first process ignores the signal

    # Only the main thread may set handlers, and those of the program stay as they are.
    is_main = threading.current_thread() is threading.main_thread()
    taken = [own for own in _ENDING_SIGNALS if is_main and signal.getsignal(own) == signal.SIG_DFL]
    for own in taken:
        signal.signal(own, remove_and_end)
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        for own in taken:
            signal.signal(own, signal.SIG_DFL)
