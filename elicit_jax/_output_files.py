"""Output files that are written whole or not at all."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path


def unfit_as_output(path: Path, suffixes: Sequence[str], inputs: Iterable[Path] = ()) -> str | None:
    """Why this file must not be written, if so. Asked before any work is done."""
    if path.suffix.lower() not in suffixes:
        return f"its name must end in {' or '.join(suffixes)}."
    if path.is_dir() or not path.resolve().parent.is_dir():
        return "cannot be written: name a file in a folder that exists."
    # By identity: where letter case does not count, two spellings are one file.
    places = [own for own in (path.resolve(), *path.resolve().parents) if own.exists()]
    if any(place.samefile(own) for own in inputs if own.exists() for place in places):
        return "it is among the input, which it would overwrite."
    return None


@contextlib.contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if nothing fails."""
    path = path.resolve()  # a link keeps pointing to the file
    # Beside the target, because only a rename within one file system is atomic.
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        temporary = Path(folder) / path.name
        yield temporary
        temporary.replace(path)
