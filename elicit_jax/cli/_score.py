"""`elicit score`: its options, and the leaderboard of a hub or table."""

import functools
import os
from pathlib import Path
from typing import Annotated

import typer

from .._extras import MissingExtraError
from ._gridded import GridOptions, is_gridded, refuse_for_grids, score_gridded
from ._groups import with_options
from ._output import Format, FormatOption, fail, write_leaderboard
from ._reading import Reading, finish, read_scores, with_reading_options


@with_options("grid", GridOptions)
@with_reading_options
def score(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH",
            help="A hubverse folder; a CSV, Parquet or Arrow table; or NetCDF or Zarr.",
            show_default=False,
        ),
    ],
    reading: Reading,
    grid: GridOptions,
    baseline: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Scale relative skill by this model's.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Split by a task id or coordinate. Repeatable."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write each forecast's scores: .csv, .parquet, or .nc for grids."
        ),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page of tables and plots.")
    ] = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """Score the forecasts in a hub, a table or a gridded file, and print a leaderboard."""
    from .. import tables

    if is_gridded(path):
        refuse_for_grids(baseline=baseline, report=report)
        truth, *others = reading["truth"] or [None]
        if others:
            fail("a gridded forecast takes one --truth. Merge the files, or score each alone.")
        return score_gridded(path, {**reading, "truth": truth}, grid, by or [], out, form)
    grid.refuse_for_tables()
    if out and report and os.path.realpath(out) == os.path.realpath(report):
        fail(f"--out and --report both lead to {os.path.realpath(out)}. Give each its own file.")
    page = None
    try:
        inputs = tables.inputs_of(path, tables.Options(**reading))
        if out is not None:
            tables.check_destination(out, inputs)
        if report is not None:  # before the work, so that a missing extra or a bad name costs none
            from ..report import check_name, write_report

            check_name(report, inputs)
            page = functools.partial(write_report, path=report, baseline=baseline)
        scored = read_scores(path, reading, baseline)
        board = tables.leaderboard(scored, baseline=baseline, by=by or ())
        if page is not None:  # first, so that its failure leaves --out as it was
            page(scored)
        if out is not None:
            tables.write_scores(scored.scores, out)
    except (tables.InputError, MissingExtraError) as error:
        fail(error)
    write_leaderboard(board, form)
    finish(scored, *tables.why_unscaled(board, baseline))
