"""Rows as a terminal table, CSV or JSON. Text from users' files stays text in each."""

import contextlib
import csv
import enum
import io
import json
import math
import statistics
from collections.abc import Iterator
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
}


class Format(enum.StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


FormatOption = Annotated[
    Format, typer.Option("--format", case_sensitive=False, help="The form of standard output.")
]


def fail(error: Exception | str) -> NoReturn:
    with contextlib.suppress(OSError):  # the status must be right even if this disk is full too
        typer.echo(f"error: {printable(str(error))}", err=True)
    raise typer.Exit(2)


@contextlib.contextmanager
def system_errors_as_messages() -> Iterator[None]:
    """For a bad path, a full disk or a lack of memory, wherever it is met."""
    try:
        try:
            yield
        finally:
            print(end="", flush=True)  # unlike `sys.stdout.flush`, it allows for a closed stream
    except BrokenPipeError:
        raise typer.Exit(141) from None  # quietly, as other commands end under `| head`
    except OSError as error:
        place = "" if error.filename is None else f"{error.filename}: "
        fail(f"{place}{error.strerror or error}.")
    except MemoryError:
        fail("there is not enough memory.")


def write_leaderboard(board: pl.DataFrame, form: Format) -> None:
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
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerows(map(csv_cell, row) for row in [board.columns, *board.rows()])
        typer.echo(text.getvalue().encode(), nl=False)  # UTF-8 holds every name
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
        table.add_column(Text(printable(_short_title(name))), justify=side)
    columns = [_table_column([row[name] for row in rows]) for name in rows[0]]
    for cells in zip(*columns, strict=True):
        table.add_row(*map(Text, cells))
    # Wide enough for any table: fitting a narrow terminal would cut digits off.
    console = Console(width=1000)
    with console.capture() as captured:  # Rich would answer a closed pipe with status 1
        console.print(Text(printable(title), style="bold"), table)
    print(captured.get(), end="")


def _short_title(name: str) -> str:
    if name.startswith("scaled_relative_"):
        return "scaled"
    if name.startswith("relative_"):
        return f"rel. {_short_title(name.removeprefix('relative_'))}"
    return _SHORT_TITLES.get(name, name).replace("coverage_", "cov. ")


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
    from ..tables import csv_text

    return csv_text(cell) if isinstance(cell, str) else cell


def _json_cell(cell: Any) -> Any:
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    return cell
