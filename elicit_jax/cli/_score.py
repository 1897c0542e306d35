"""`elicit score`: its options, and the leaderboard of a hub or table."""

from pathlib import Path
from typing import Annotated

import typer

from ._output import Format, fail, write_leaderboard
from ._reading import Reading, Source, finish, read_scores, with_reading_options


@with_reading_options
def score(
    path: Source,
    reading: Reading,
    baseline: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Scale relative WIS by this model's.")
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Split by a task id. Repeatable.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write each forecast's scores, as .csv or .parquet."),
    ] = None,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.TABLE,
) -> None:
    """Score the forecasts in a hub or a table, and print a leaderboard."""
    from .. import tables

    try:
        if out is not None:
            tables.check_destination(out, path, reading["truth"])
        scored = read_scores(path, reading)
        board = tables.leaderboard(scored, baseline=baseline, by=by or ())
        if out is not None:
            tables.write_scores(scored.scores, out)
    except tables.InputError as error:
        fail(error)
    write_leaderboard(board, form)
    finish(scored)
