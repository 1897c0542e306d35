"""A hubverse folder, read a few models at a time."""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

from ...kernels import THREADS
from .._columns import FILE, MODEL, ROW, TYPE, TYPE_ID, UNLISTED, VALUE, distinct, label
from .._errors import InputError, short_name
from .._options import Options
from .._tasks import Tasks
from ..formats import SUFFIXES, Landmarks, Reader, Table
from ._entries import check_entries, gather
from ._hub_config import read_json, read_tasks
from ._hub_rows import read_output_types
from ._source import Source
from ._truth_files import read_truth, truth_table

_ENTRIES_IN_A_BATCH = 2_000_000
_MOST_THREADS = 4  # each holds a model's rows, and Polars has threads of its own


def open_hub(hub: Path, options: Options, reader: Reader) -> Source:
    if not (hub / "hub-config").is_dir():
        raise InputError(hub, f"it has no hub-config/tasks.json. {_way_to_hub(hub)}")
    if unusable := [*options.wide, *(["unit"] if options.unit else [])]:
        raise InputError(f"--{unusable[0]}", f"it is for a single table, and {hub} is a hub.")
    tasks, ids_by_round = read_tasks(hub / "hub-config" / "tasks.json")
    tasks = tasks.with_orders(options.orders).with_joint(options.joint_across)
    files, strays = _find_submissions(hub)
    outcomes = options.truth if options.truth is not None else _find_truth(hub, options)
    date_column = _settings(hub, "target-data.json").get("date_col")
    truth = read_truth(*truth_table(outcomes, tasks, options, reader), tasks, options, date_column)

    unread = "Not read, being no table in a model's folder"
    cautions = [f"{unread}: {short_name(path, hub)}" for path in strays]
    skipped: list[InputError] = []
    landmarks = Landmarks(["value"], [*tasks.ids, TYPE, TYPE_ID])
    read_model = functools.partial(_read_model, reader, landmarks, tasks, ids_by_round)

    def read(models: list[str]) -> Iterator[pl.DataFrame]:
        threads, batch, size = min(THREADS, _MOST_THREADS), [], 0
        with ThreadPoolExecutor(threads) as pool:
            for first in range(0, len(models), threads):
                some = models[first : first + threads]
                for found, errors, empty in pool.map(read_model, some, [files[m] for m in some]):
                    skipped.extend(error.within(hub) for error in errors)
                    cautions.extend(f"No forecasts in {short_name(path, hub)}" for path in empty)
                    if found is not None:
                        batch.append(found)
                        size += int(found[VALUE].list.len().sum())
                if batch and (size >= _ENTRIES_IN_A_BATCH or some[-1] == models[-1]):
                    yield pl.concat(batch).with_columns(_unlisted(tasks))
                    batch, size = [], 0

    return Source(hub, tasks, truth, list(files), read, [truth.note(hub)], cautions, skipped)


def _settings(hub: Path, name: str) -> dict:
    path = hub / "hub-config" / name
    return read_json(path) if path.exists() else {}


def submissions_folder(hub: Path) -> Path:
    return hub / str(_settings(hub, "admin.json").get("model_output_dir") or "model-output")


def _find_submissions(hub: Path) -> tuple[dict[str, list[Path]], list[Path]]:
    """Each model's files, and the files that are neither submissions nor documentation."""
    folder = submissions_folder(hub)
    if not folder.is_dir():
        raise InputError(folder, "there is no such folder.")
    by_model: dict[str, list[Path]] = {}
    strays = []
    for entry in sorted(folder.iterdir()):
        for path in sorted(entry.rglob("*")) if entry.is_dir() else [entry]:
            is_hidden = any(part.startswith(".") for part in path.parts[len(folder.parts) :])
            if is_hidden or path.stem.lower() in ("readme", "license") or path.is_dir():
                continue
            if path != entry and path.suffix.lower() in SUFFIXES:
                by_model.setdefault(entry.name, []).append(path)
            else:
                strays.append(path)
    if not by_model:
        raise InputError(folder, "there is no file like MODEL/ROUND-MODEL.csv or .parquet in it.")
    return by_model, strays


def _find_truth(hub: Path, options: Options) -> Path:
    """Oracle output has one version of each outcome, so `--as-of` needs the time series."""
    folder = hub / "target-data"
    stems = ["time-series"] if options.as_of else ["oracle-output", "time-series"]
    for stem in stems:
        names = [stem + suffix for suffix in ("", *SUFFIXES)]
        found = [path for path in sorted(folder.glob("*")) if path.name.lower() in names]
        if len(found) > 1:
            raise InputError(found[0], f"{found[1].name} is beside it. Keep one of the two.")
        if found:
            return found[0]
    need = "which --as-of needs" if options.as_of else "nor a time series"
    cause = f"there is no such file, {need}. Name the outcomes with --truth."
    raise InputError(folder / f"{stems[0]}.csv", cause)


def _read_model(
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
        return [_read_submission(table, tasks, ids_by_round) for table in tables]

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
    accounted_for = {*distinct(entries[FILE]), *(str(error.file) for error in errors)}
    empty = [path for path in paths if str(path) not in accounted_for]
    forecasts, repeats = gather(entries, unit)
    if repeats:
        is_sound = ~pl.col(FILE).is_in([str(error.file) for error in repeats])
        forecasts, _ = gather(entries.filter(is_sound), unit)
    forecasts = forecasts.with_columns(label(model).alias(MODEL))
    return forecasts if forecasts.height else None, errors + repeats, empty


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
