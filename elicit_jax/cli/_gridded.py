"""`elicit score` for NetCDF and Zarr: its own options, and its output."""

import dataclasses
import enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .._extras import MissingExtraError, needs_extra
from .._printable import printable
from ._output import Format, csv_cell, fail, write_leaderboard, write_table
from ._reading import Reading

if TYPE_CHECKING:
    import polars as pl

_SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf", ".zarr", ".grib", ".grib2", ".grb", ".grb2")
_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
# The options of tables that apply to grids too.
_READING = ("truth", "where", "exclude", "transform", "estimator", "sort_quantiles")
_PANEL = "Gridded files"


class TimeIs(enum.StrEnum):
    START = "start"
    VALID = "valid"


class Latitude(enum.StrEnum):
    AREA = "area"
    COS = "cos"
    NONE = "none"


class ZarrZeros(enum.StrEnum):
    DATA = "data"
    UNWRITTEN = "unwritten"
    MISSING = "missing"


def _option(flag: str, text: str, metavar: str | None = None) -> typer.models.OptionInfo:
    return typer.Option(flag, help=text, metavar=metavar, rich_help_panel=_PANEL)


VariableOption = Annotated[
    list[str] | None,
    _option("--variable", "Score only this variable. Repeatable.", "NAME[=NAME_IN_TRUTH]"),
]
MemberDimOption = Annotated[str | None, _option("--member-dim", "The members' dimension.", "NAME")]
TimeIsOption = Annotated[
    TimeIs | None, _option("--time-is", "What the forecast's time is, beside its leads.")
]
LatitudeOption = Annotated[Latitude, _option("--latitude-weights", "How cells of a grid count.")]
ZarrZerosOption = Annotated[
    ZarrZeros | None, _option("--zarr-zeros", "What Zarr's default fill value, 0, stands for.")
]
OmitMembersOption = Annotated[
    bool, _option("--omit-missing-members", "Score an ensemble on the members that it has.")
]
IgnoreOption = Annotated[
    list[str] | None,
    _option(
        "--ignore",
        "Disregard a coordinate, `units`, `cell_methods`, `valid_range` or `bounds`. Repeatable.",
        "NAME",
    ),
]
SchedulerOption = Annotated[
    str | None, _option("--scheduler", "Run on this Dask scheduler's workers.", "ADDRESS")
]


@dataclasses.dataclass(frozen=True)
class GridOptions:
    """The flags for gridded files alone. Each field's type declares its flag."""

    variable: VariableOption = None
    member_dim: MemberDimOption = None
    time_is: TimeIsOption = None
    latitude_weights: LatitudeOption = Latitude.AREA
    zarr_zeros: ZarrZerosOption = None
    omit_missing_members: OmitMembersOption = False
    ignore: IgnoreOption = None
    scheduler: SchedulerOption = None

    def refuse_for_tables(self) -> None:
        for field in dataclasses.fields(self):
            if getattr(self, field.name) != field.default:
                flag = field.name.replace("_", "-")
                fail(f"--{flag} is for NetCDF and Zarr files, not hubs and tables.")


def is_gridded(path: Path) -> bool:
    if path.suffix.lower() in _SUFFIXES:
        return True
    try:
        if not path.is_file():
            return any((path / name).is_file() for name in ("zarr.json", ".zgroup"))
        with path.open("rb") as file:
            return file.read(4) in _SIGNATURES
    except OSError:
        return False  # the reader of tables says why it cannot be opened


def refuse_for_grids(**options: object) -> None:
    for name in (name for name, given in options.items() if given):
        fail(f"--{name.replace('_', '-')} is for hubs and tables, not gridded files.")


def score_gridded(
    path: Path, reading: Reading, grid: GridOptions, by: list[str], out: Path | None, form: Format
) -> None:
    """Print the mean scores of a gridded forecast, and on stderr what was left unscored."""
    from ..tables import Options

    refuse_for_grids(**{name: given for name, given in reading.items() if name not in _READING})
    if (truth := reading["truth"]) is None:
        fail(f"{path}: a gridded forecast needs its observations, as --truth FILE.")
    try:
        with needs_extra("xarray"):
            from ..xarray.files import Request, score_files

        options = Options(**reading)
        request = Request(
            forecast=path,
            truth=truth,
            variables=grid.variable or (),
            by=by,
            where=options.where,
            exclude=options.exclude,
            ignore=grid.ignore or (),
            transform=options.transform,
            member_dim=grid.member_dim,
            time_is=None if grid.time_is is None else grid.time_is.value,
            latitude=grid.latitude_weights.value,
            zarr_zeros=None if grid.zarr_zeros is None else grid.zarr_zeros.value,
            estimator=options.estimator,
            nan_policy="omit" if grid.omit_missing_members else "propagate",
            sort_quantiles=options.sort_quantiles,
            out=out,
            scheduler=grid.scheduler,
        )
        board, notes = score_files(request, csv_cell)
    except (ValueError, OSError, MissingExtraError) as error:
        fail(error)
    if form is Format.TABLE:
        _write_tables(board)
    else:
        write_leaderboard(board, form)
    for line in notes:
        typer.echo(printable(line), err=True)


def _write_tables(board: pl.DataFrame) -> None:
    """One for each target. A grid has one model and many leads, where a hub has the reverse."""
    sections, keys = ["output_type", "target"], board.columns[: board.columns.index("n")]
    board = board.with_columns(board[name].cast(str) for name in keys)
    for (output_type, target), part in board.group_by(sections, maintain_order=True):
        shown = [own for own in part.drop(sections) if own.null_count() < part.height]
        write_table(f"output_type: {output_type}, target: {target}", part.select(shown).to_dicts())
        print()
