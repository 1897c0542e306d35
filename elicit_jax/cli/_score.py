"""`elicit score`: its options, and the leaderboard of a hub or table."""

from pathlib import Path
from typing import Annotated

import typer

from ._output import Format, fail, printable, write_leaderboard


def score(
    hub: Annotated[Path, typer.Argument(help="A hubverse folder.", show_default=False)],
    baseline: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Scale relative WIS by this model's.")
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Split by a task id. Repeatable.")
    ] = None,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.TABLE,
) -> None:
    """Print the leaderboard of a hub's quantile, sample and pmf forecasts."""
    from .. import tables

    try:
        scored = tables.score_forecasts(hub)
        board = tables.leaderboard(scored, baseline=baseline, by=by or ())
    except tables.InputError as error:
        fail(error)
    write_leaderboard(board, form)
    for line in scored.account():
        typer.echo(printable(line), err=True)
