"""The commands and their options."""

from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ._check import CheckError, Kind, check_target
from ._compare import compare
from ._output import fail, system_errors_as_messages, write_table
from ._score import score


class _Commands(TyperGroup):
    """Typer's own handling lies around these two steps, and would exit with status 1."""

    def make_context(self, *arguments: Any, **options: Any) -> Any:
        with system_errors_as_messages():
            return super().make_context(*arguments, **options)

    def invoke(self, ctx: Any) -> Any:
        with system_errors_as_messages():
            return super().invoke(ctx)


app = typer.Typer(
    cls=_Commands,
    help="Score probabilistic forecasts, and find losses for statistics.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"elicit_jax {version('elicit_jax')} (JAX {version('jax')})")
        raise typer.Exit


@app.callback()
def _before_any_command(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


app.command()(score)
app.command()(compare)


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
        fail(error)
    typer.echo(verdict)


@app.command()
def demo() -> None:
    """Train a network on CRPS to forecast El Niño, and score it beside simple forecasts."""
    from ..demo import DESCRIPTION, compare_forecasters

    typer.echo(f"{DESCRIPTION}\n")
    write_table("Held-out years (lower CRPS is better)", compare_forecasters())
