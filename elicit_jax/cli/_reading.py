"""The options for reading forecasts, which every command on a hub or a table shares."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

from .._printable import printable
from ._groups import with_options
from ._output import fail

if TYPE_CHECKING:
    from ..tables import ScoredHub

Reading = dict[str, Any]
"""Keywords of `tables.score_forecasts`."""

_OUTCOMES, _CHOICE, _SCORING, _TABLES = "Outcomes", "Choice of forecasts", "Scoring", "Tables"
# These take items between commas. Given twice, they add up: the last alone would drop the rest.
_LISTS = (
    *("levels", "coverage", "joint_across", "unit"),
    *("members", "quantiles", "categories", "points", "probabilities"),
)


def _option(panel: str, metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


def _switch(panel: str, flag: str, text: str) -> Any:
    return typer.Option(flag, help=text, rich_help_panel=panel)


def _wide(text: str) -> Any:
    return _option(_TABLES, "COLUMNS", f"{text}, in a wide table: A,B,C or a prefix.")


Source = Annotated[
    Path,
    typer.Argument(
        metavar="PATH",
        help="A hubverse folder, or a CSV, Parquet or Arrow table.",
        show_default=False,
    ),
]
Truth = Annotated[list[Path] | None, _option(_OUTCOMES, "FILE", "A file of outcomes. Repeatable.")]
Outcome = Annotated[str | None, _option(_OUTCOMES, "COLUMN", "The column of outcomes.")]
AsOf = Annotated[str | None, _option(_OUTCOMES, "DATE", "Outcomes as they were known then.")]
Where = Annotated[list[str] | None, _option(_CHOICE, "COLUMN=VALUE", "Keep these. Repeatable.")]
Exclude = Annotated[list[str] | None, _option(_CHOICE, "COLUMN=VALUE", "Drop these. Repeatable.")]
CommonTasks = Annotated[
    bool, _switch(_CHOICE, "--common-tasks", "Only tasks that all models have.")
]
Transform = Annotated[str | None, _option(_SCORING, "log1p|sqrt", "Score on this scale.")]
Estimator = Annotated[str | None, _option(_SCORING, "ecdf|fair", "For samples; ecdf by default.")]
Levels = Annotated[
    list[str] | None, _option(_SCORING, "L1,L2,...", "Score these quantile levels only.")
]
Coverage = Annotated[
    list[str] | None,
    _option(_SCORING, "P1,P2,...", "Central intervals in percent; 50,95 by default."),
]
SortQuantiles = Annotated[bool, _switch(_SCORING, "--sort-quantiles", "Sort crossing quantiles.")]
CategoryOrder = Annotated[
    list[str] | None, _option(_SCORING, "LOW,...,HIGH", "Order categories, for RPS. Repeatable.")
]
JointAcross = Annotated[
    list[str] | None, _option(_SCORING, "COLUMNS", "Task ids that vary within a joint sample.")
]
Unit = Annotated[
    list[str] | None, _option(_TABLES, "COLUMNS", "The columns that tell forecasts apart.")
]
Members = Annotated[list[str] | None, _wide("Ensemble members")]
Quantiles = Annotated[list[str] | None, _wide("Quantiles")]
Categories = Annotated[list[str] | None, _wide("Probabilities of categories")]
Points = Annotated[list[str] | None, _wide("Point forecasts, one for each model")]
Probabilities = Annotated[list[str] | None, _wide("Probabilities of an event, one for each model")]


def _reading(
    *,
    truth: Truth = None,
    outcome: Outcome = None,
    as_of: AsOf = None,
    where: Where = None,
    exclude: Exclude = None,
    common_tasks: CommonTasks = False,
    transform: Transform = None,
    estimator: Estimator = None,
    levels: Levels = None,
    coverage: Coverage = None,
    sort_quantiles: SortQuantiles = False,
    category_order: CategoryOrder = None,
    joint_across: JointAcross = None,
    unit: Unit = None,
    members: Members = None,
    quantiles: Quantiles = None,
    categories: Categories = None,
    points: Points = None,
    probabilities: Probabilities = None,
) -> Reading:
    given = dict(locals())
    orders = [[name.strip() for name in order.split(",")] for order in category_order or ()]
    lists = {name: ",".join(given[name]) for name in _LISTS if given[name]}
    return {**given, **lists, "category_order": orders}


with_reading_options = with_options("reading", _reading)


def read_scores(path: Path, reading: Reading, baseline: str | None = None) -> ScoredHub:
    """The scored forecasts, or an exit with status 2."""
    from .. import tables

    try:
        with warnings.catch_warnings(), Console(stderr=True).status("Scoring"):
            warnings.simplefilter("ignore", tables.SkippedFileWarning)  # `finish` names them
            return tables.score_forecasts(path, baseline=baseline, **reading)
    except tables.InputError as error:
        fail(error)


def finish(scored: ScoredHub, *remarks: str) -> None:
    """Print the account, and exit with status 1 if a submission was skipped."""
    for line in (*scored.account(), *remarks):
        typer.echo(printable(line), err=True)
    if scored.skipped:
        raise typer.Exit(1)
