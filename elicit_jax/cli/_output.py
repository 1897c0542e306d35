"""Rows as a terminal table, CSV or JSON. Text from users' files stays text in each."""

import csv
import enum
import json
import math
import statistics
import sys
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .._printable import printable

if TYPE_CHECKING:
    import polars as pl

Row = dict[str, Any]

_SHORT_TITLES = {
    "dispersion": "disp.",
    "overprediction": "over",
    "underprediction": "under",
    "absolute_error": "abs. err.",
    "squared_error": "sq. err.",
    "relative_wis": "rel. wis",
    "scaled_relative_wis": "scaled",
}


class Format(enum.StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


FormatOption = Annotated[
    Format, typer.Option("--format", case_sensitive=False, help="The form of standard output.")
]


def fail(error: Exception) -> NoReturn:
    typer.echo(f"error: {printable(str(error))}", err=True)
    raise typer.Exit(2)


def write_leaderboard(board: "pl.DataFrame", form: Format) -> None:
    keys = board.columns[: board.columns.index("n")]
    if form is Format.JSON:
        rows = [
            {
                name: _json_cell(cell)
                for name, cell in row.items()
                if cell is not None or name in keys
            }
            for row in board.to_dicts()
        ]
        print(json.dumps(rows, indent=2, allow_nan=False))
    elif form is Format.CSV:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerows(map(csv_cell, row) for row in [board.columns, *board.rows()])
    else:
        sections = [name for name in keys if name != "model"]
        for values, part in board.group_by(sections, maintain_order=True):
            title = ", ".join(
                f"{name}: {value}" for name, value in zip(sections, values, strict=True)
            )
            shown = [c for c in part.drop(sections) if c.null_count() < part.height]
            write_table(title, part.select(shown).to_dicts())
            print()


def write_table(title: str, rows: list[Row]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, first in rows[0].items():
        side = "left" if isinstance(first, str) else "right"
        table.add_column(
            Text(printable(_SHORT_TITLES.get(name, name).replace("coverage_", "cov. "))),
            justify=side,
        )
    columns = [_table_column([row[name] for row in rows]) for name in rows[0]]
    for cells in zip(*columns, strict=True):
        table.add_row(*map(Text, cells))
    # Wide enough for any table: fitting a narrow terminal would cut digits off.
    console = Console(width=1000)
    console.print(Text(printable(title), style="bold"), table)


def _table_column(cells: list[Any]) -> list[str]:
    """Numbers get the decimals that show four digits of the column's median, and 1 at least."""
    sizes = [abs(cell) for cell in cells if isinstance(cell, float) and 0 < abs(cell) < math.inf]
    decimals = max(1, 3 - math.floor(math.log10(statistics.median(sizes or [1]))))
    form = f".{decimals}f" if decimals <= 8 and max(sizes, default=0) < 1e12 else ".3e"
    return [
        format(cell, form)
        if isinstance(cell, float)
        else printable(str("" if cell is None else cell))
        for cell in cells
    ]


def csv_cell(cell: Any) -> Any:
    from ..tables import without_formula

    return printable(without_formula(cell)) if isinstance(cell, str) else cell


def _json_cell(cell: Any) -> Any:
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    return cell
