"""A hubverse folder, read a few models at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from ...kernels import THREADS, in_parallel
from .._columns import FILE, MODEL, ROW, TYPE, TYPE_ID, UNLISTED, VALUE, distinct, label, storable
from .._errors import InputError
from .._options import Options
from .._tasks import Tasks
from ..formats import Landmarks, Reader, Table
from ._entries import check_entries, gather
from ._hub_config import read_settings, read_tasks
from ._hub_files import find_submissions, find_truth, is_folder, is_outside, public_name
from ._hub_rows import read_output_types
from ._source import Source
from ._truth_files import read_truth, truth_tables

_ENTRIES_IN_A_BATCH = 2_000_000
_MOST_THREADS = 4  # each holds a model's rows, and Polars has threads of its own
_OUTSIDE = (
    "it leads out of the hub, to a file that is broken or has task ids that tasks.json does not "
    "list. Copy the file into the hub to see more."
)


def open_hub(hub: Path, options: Options, reader: Reader) -> Source:
    if not is_folder(hub / "hub-config"):
        raise InputError(hub, f"it has no hub-config/tasks.json. {_way_to_hub(hub)}")
    if unusable := [*options.wide, *(["unit"] if options.unit else [])]:
        raise InputError(f"--{unusable[0]}", f"it is for a single table, and {hub} is a hub.")
    tasks, ids_by_round = read_tasks(hub / "hub-config" / "tasks.json")
    tasks = tasks.with_orders(options.orders).with_joint(options.joint_across)
    files, strays, unreadable = find_submissions(hub)
    outcomes = truth_tables(
        options.truth or [find_truth(hub, bool(options.as_of))], tasks, options, reader
    )
    date_column = read_settings(hub, "target-data.json").get("date_col")
    truth = read_truth(outcomes, tasks, options, date_column)

    unread = "Not read, being no table in a model's folder"
    cautions = list(dict.fromkeys(f"{unread}: {public_name(path, hub)}" for path in strays))
    skipped = [_publishable(error, hub) for error in unreadable]
    landmarks = Landmarks(["value"], [*tasks.ids, TYPE, TYPE_ID])

    def read_model(model: str) -> Any:
        return _read_model(hub, reader, landmarks, tasks, ids_by_round, model, files[model])

    def read(models: list[str]) -> Iterator[pl.DataFrame]:
        threads, batch, size = min(THREADS, _MOST_THREADS), [], 0
        for first in range(0, len(models), threads):
            some = models[first : first + threads]
            for found, errors, empty in in_parallel(read_model, some, threads):
                skipped.extend(_publishable(error, hub) for error in errors)
                cautions.extend(f"No forecasts in {public_name(path, hub)}" for path in empty)
                if found is not None:
                    batch.append(found)
                    size += int(found[VALUE].list.len().sum())
            if batch and (size >= _ENTRIES_IN_A_BATCH or some[-1] == models[-1]):
                yield pl.concat(batch).with_columns(_unlisted(tasks))
                batch, size = [], 0

    return Source(hub, tasks, truth, list(files), read, [truth.note(hub)], cautions, skipped)


def _publishable(error: InputError, hub: Path) -> InputError:
    """A cause may quote the file, which is only for files that the hub holds."""
    path = Path(error.file)
    if is_outside(path, hub):
        error = InputError(path, _OUTSIDE, error.row)
    return error.named(public_name(path, hub))


def _read_model(
    hub: Path,
    reader: Reader,
    landmarks: Landmarks,
    tasks: Tasks,
    ids_by_round: list[list[str]],
    model: str,
    paths: list[Path],
) -> tuple[pl.DataFrame | None, list[InputError], list[Path]]:
    """The forecasts, the errors of broken files, and the files without rows."""

    def read(paths: list[Path]) -> list[pl.DataFrame]:
        tables = reader.read_stacked(paths, landmarks)
        parts = [_read_submission(table, tasks, ids_by_round) for table in tables]
        # Results name unlisted task ids, and so would quote the file.
        if linked := [storable(path) for path in paths if is_outside(path, hub)]:
            is_quoted = pl.col(FILE).is_in(linked) & _unlisted(tasks).is_not_null()
            if any(part.select(is_quoted.any()).item() for part in parts):
                raise InputError(paths[0], _OUTSIDE)
        return parts

    errors: list[InputError] = []
    try:
        parts = read(paths)
    except InputError:  # one at a time is slower, but tells which files are broken
        parts = []
        for path in paths:
            try:
                parts += read([path])
            except InputError as error:
                errors.append(error)
    if not parts:
        return None, errors, []
    entries, unit = pl.concat(parts), [*tasks.ids, TYPE]
    accounted_for = {*distinct(entries[FILE]), *(storable(error.file) for error in errors)}
    empty = [path for path in paths if storable(path) not in accounted_for]
    forecasts, repeats = gather(entries, unit)
    if repeats:
        is_sound = ~pl.col(FILE).is_in([str(error.file) for error in repeats])
        forecasts, _ = gather(entries.filter(is_sound), unit)
        by_text = {storable(path): path for path in paths}
        errors += [InputError(by_text[str(e.file)], e.cause, e.row) for e in repeats]
    forecasts = forecasts.with_columns(label(model).alias(MODEL))
    return forecasts if forecasts.height else None, errors, empty


def _read_submission(table: Table, tasks: Tasks, ids_by_round: list[list[str]]) -> pl.DataFrame:
    # Rounds may differ in their task ids, and a file needs those of one.
    absent = min(([n for n in (*ids, TYPE_ID) if n not in table] for ids in ids_by_round), key=len)
    if absent:
        raise InputError(table.path, f"there is no column `{absent[0]}`.")
    entries = table.rows.select(FILE, ROW).with_columns(
        *(
            table.labels(name, vocabulary.respell) if name in table else label(None).alias(name)
            for name, vocabulary in tasks.vocabularies.items()
        ),
        *read_output_types(table, tasks),
        table.numbers("value").alias(VALUE),
    )
    check_entries(entries, TYPE_ID)
    return entries


def _unlisted(tasks: Tasks) -> pl.Expr:
    return pl.coalesce(
        pl.when(vocabulary.lacks(name)).then(pl.lit(f"a `{name}` that tasks.json does not list"))
        for name, vocabulary in tasks.vocabularies.items()
    ).alias(UNLISTED)


def _way_to_hub(folder: Path) -> str:
    for parent in folder.absolute().parents[:2]:  # of model-output, or of one model's folder
        if (parent / "hub-config").is_dir():
            return f"Give the whole hub, {parent}, and choose models with --where model=NAME."
    return "A hub is the folder that holds hub-config and model-output."
