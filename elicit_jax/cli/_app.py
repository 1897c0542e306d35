"""The commands and their options."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

from ._check import CheckError, Kind, check_target
from ._output import Format, printable, write_leaderboard, write_table

app = typer.Typer(
    help="Score probabilistic forecasts, and find losses for statistics.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _fail(error: Exception) -> NoReturn:
    typer.echo(f"error: {printable(str(error))}", err=True)
    raise typer.Exit(2)


@app.command()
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
        _fail(error)
    write_leaderboard(board, form)
    for line in scored.account():
        typer.echo(printable(line), err=True)


@app.command()
def check(
    target: Annotated[
        str,
        typer.Argument(
            metavar="FILE.py:NAME",
            help="A loss of `(probs, index)`, an entropy, or a statistic of `p` or `(p, x)`.",
        ),
    ],
    support: Annotated[
        str | None, typer.Option(metavar="X1,X2,...", help="The outcomes `x` of `NAME(p, x)`.")
    ] = None,
    outcomes: Annotated[
        int | None, typer.Option(metavar="N", help="The number of outcomes of a loss or `NAME(p)`.")
    ] = None,
    kind: Annotated[
        Kind | None,
        typer.Option("--as", case_sensitive=False, help="What NAME is, if that is not clear."),
    ] = None,
) -> None:
    """Say whether a loss is proper, or whether any loss elicits a statistic. This runs the file."""
    try:
        verdict = check_target(target, support, outcomes, kind)
    except CheckError as error:
        _fail(error)
    typer.echo(verdict)


@app.command()
def demo() -> None:
    """Train a network on CRPS to forecast El Niño sea temperatures, and compare it."""
    from ..demo import DESCRIPTION, compare_forecasters

    typer.echo(f"{DESCRIPTION}\n")
    write_table("Held-out years (lower CRPS is better)", compare_forecasters())
