"""Where a hub keeps its submissions and outcomes, and which of them lie outside it."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

from .._columns import storable
from .._dates import ISO_DATE
from .._errors import InputError, short_name, unreadable
from ..formats import SUFFIXES, format_of
from ._hub_config import read_settings


class Submissions(NamedTuple):
    by_model: dict[str, list[Path]]
    strays: list[Path]
    """Files that are neither submissions nor documentation."""
    errors: list[InputError]
    """Folders that cannot be reached or listed."""


def hub_folders(hub: Path) -> list[Path]:
    return [hub / "hub-config", _submissions_folder(hub), hub / "target-data"]


def _submissions_folder(hub: Path) -> Path:
    return hub / str(read_settings(hub, "admin.json").get("model_output_dir") or "model-output")


def is_folder(path: Path) -> bool:
    """`Path.is_dir` would also say no to a folder that is there, but cannot be reached."""
    try:
        return stat.S_ISDIR(path.stat().st_mode)
    except FileNotFoundError, NotADirectoryError:
        return False
    except OSError as error:
        raise unreadable(path, error) from error


def _listing(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise unreadable(folder, error) from error


def find_submissions(hub: Path) -> Submissions:
    folder = _submissions_folder(hub)
    if not is_folder(folder):
        raise InputError(folder, "there is no such folder.")
    found = Submissions({}, [], [])
    for entry in _listing(folder):
        try:
            is_model = is_folder(entry)
        except InputError as error:
            found.errors.append(error)
            continue
        paths = _files_in(entry, found.errors) if is_model else [entry]
        paths = [path for path in paths if path.stem.lower() not in ("readme", "license")]
        if own := _submissions_among(paths) if is_model else []:
            found.by_model[storable(entry.name)] = own
        found.strays.extend(sorted({*paths} - {*own}))
    if not found.by_model:
        raise InputError(folder, "there is no file like MODEL/ROUND-MODEL.csv or .parquet in it.")
    return found


def _files_in(folder: Path, errors: list[InputError]) -> list[Path]:
    """At any depth. A link to a folder counts as a file, since it may lead in a circle."""
    try:
        entries = _listing(folder)
        are_folders = [not path.is_symlink() and is_folder(path) for path in entries]
    except InputError as error:
        errors.append(error)
        return []
    return [
        path
        for entry, is_nested in zip(entries, are_folders, strict=True)
        for path in (_files_in(entry, errors) if is_nested else [entry])
    ]


def _submissions_among(paths: list[Path]) -> list[Path]:
    """The tables, and the files of rounds that have no table, which will be skipped aloud."""
    paths = [path for path in paths if not os.path.isdir(path)]
    tables = _without_packed_copies([path for path in paths if format_of(path)])
    rounds = {ISO_DATE.match(path.name) and path.name[:10] for path in tables}
    others = [path for path in paths if ISO_DATE.match(path.name) and path.name[:10] not in rounds]
    return sorted([*tables, *others])


def _without_packed_copies(paths: list[Path]) -> list[Path]:
    """`gzip --keep` leaves `a.csv.gz` beside `a.csv`."""
    present = set(paths)
    return [path for path in paths if path.with_suffix("") not in present]


def find_truth(hub: Path, needs_versions: bool) -> Path:
    """Oracle output has one version of each outcome, so `--as-of` needs the time series."""
    folder = hub / "target-data"
    stems = ["time-series"] if needs_versions else ["oracle-output", "time-series"]
    paths = _listing(folder) if is_folder(folder) else []
    for stem in stems:
        names = [stem + suffix for suffix in SUFFIXES]
        found = [path for path in paths if path.name.lower() == stem]
        found += _without_packed_copies([path for path in paths if path.name.lower() in names])
        if len(found) > 1:
            raise InputError(found[0], f"{found[1].name} is beside it. Keep one of the two.")
        if found:
            return found[0]
    need = "which --as-of needs" if needs_versions else "nor a time series"
    cause = f"there is no such file, {need}. Name the outcomes with --truth."
    raise InputError(folder / f"{stems[0]}.csv", cause)


def is_outside(path: Path, hub: Path) -> bool:
    """Whoever submits to a hub can add a link to any file on the machine that scores it."""
    return not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(hub))


def public_name(path: Path, hub: Path) -> str:
    """The file's place in the hub, or that of the link through which it leaves the hub.

    A name of the form ROUND-MODEL is that of a submission, and no secret.
    """
    if ISO_DATE.match(path.name) and path.name[10:].startswith(f"-{path.parent.name}."):
        return short_name(path, hub)
    steps = [step for step in (*reversed(path.parents), path) if hub in step.parents]
    return short_name(next((step for step in steps if is_outside(step, hub)), path), hub)
