"""`elicit compare`: its options, and its verdicts in words and tables."""

import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

from .._printable import printable
from ._gridded import is_gridded
from ._output import Format, FormatOption, fail, write_leaderboard, write_table
from ._reading import Reading, Source, finish, read_scores, with_reading_options

if TYPE_CHECKING:
    import polars as pl

_MOST_PAIRS_SHOWN = 60
_CONTROLLED = {"fdr": "false discovery rate", "holm": "family-wise error rate"}
_SHOWN = ["model", "against", "n", "dates", "ratio", "difference", "lower", "upper"]


@with_reading_options
def compare(
    path: Source,
    reading: Reading,
    baseline: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Test against this model only.")
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Split by a task id. Repeatable.")
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="SCORE", help="The score to test, such as wis; by default the one that ranks."
        ),
    ] = None,
    date: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The task id that dates a forecast.")
    ] = None,
    horizon: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The longest lead, in steps between dates; by default from the data."
        ),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="The Diebold-Mariano variant: adaptive, cosine, hln, hac or original.",
        ),
    ] = "adaptive",
    adjust: Annotated[
        str, typer.Option(metavar="fdr|holm", help="How to allow for the number of pairs.")
    ] = "fdr",
    alpha: Annotated[float, typer.Option(metavar="LEVEL", help="The tests' level.")] = 0.05,
    form: FormatOption = Format.TABLE,
) -> None:
    """Say which differences between the models in a hub or a table are more than noise."""
    from .. import tables

    if is_gridded(path):
        advice = "Test the means of `elicit score --by time` with `ej.compare.diebold_mariano`."
        fail(f"{path}: compare is for hubs and tables, not gridded files. {advice}")
    scored = read_scores(path, reading, baseline)
    try:
        tests = tables.compare(
            scored,
            baseline=baseline,
            by=by or (),
            metric=metric,
            date=date,
            horizon=horizon,
            method=method.lower(),  # pyright: ignore[reportArgumentType]
            adjust=adjust.lower(),  # pyright: ignore[reportArgumentType]
            alpha=alpha,
        )
        if tests.is_empty():
            raise tables.InputError(path, "no two models have forecasts of one type and target.")
    except tables.InputError as error:
        fail(error)
    if form is Format.TABLE:
        level = f"{_CONTROLLED[adjust.lower()]} {100 * alpha:g}%"
        keys = tests.columns[: tests.columns.index("model")]
        for values, group in tests.group_by(keys, maintain_order=True):
            title = ", ".join(f"{name}: {value}" for name, value in zip(keys, values, strict=True))
            _write_group(f"{title}, by {group['metric'][0]}", group, level)
    else:
        write_leaderboard(tests, form)
    finish(scored)


def _write_group(title: str, tests: pl.DataFrame, level: str) -> None:
    from ..tables._comparison import why_untested

    tested = tests.drop_nulls("p_value")
    found = tested.filter(tested["verdict"] != "unclear")
    wins = [
        (model, against) if verdict == "better" else (against, model)
        for model, against, verdict in found.select("model", "against", "verdict").rows()
    ]
    lines = why_untested(tests)
    if tests.height > _MOST_PAIRS_SHOWN and tests["against"].n_unique() > 1:
        write_table(title, _standings(tests, tested, wins))
        lines.append("--format csv lists each pair.")
    else:
        rows = tests.select(*_SHOWN, "p_value", "p_adjusted", "verdict")
        rows = rows.select(column for column in rows if column.null_count() < rows.height)
        write_table(title, [_with_short_p_values(row) for row in rows.to_dicts()])
    if tested.height:
        steps = tests["steps_ahead"][0]
        lines.insert(
            0,
            f"More than noise: {found.height:,} of {tested.height:,} pairs ({level}; "
            f"forecasts look {steps} date{'s' * (steps > 1)} ahead).",
        )
    if wins:
        beaten = {loser for _, loser in wins}
        unbeaten = ", ".join(model for model in _models(tested) if model not in beaten)
        lines.insert(1, f"Tested and never beaten: {unbeaten or 'none'}.")
    for line in lines:
        print(textwrap.fill(printable(line), 100, subsequent_indent="  ", break_on_hyphens=False))
    print()


def _models(tests: pl.DataFrame) -> list[str]:
    return list(dict.fromkeys([*tests["model"], *tests["against"]]))


def _standings(
    tests: pl.DataFrame, tested: pl.DataFrame, wins: list[tuple[str, str]]
) -> list[dict[str, str | int]]:
    played = [*tested["model"], *tested["against"]]
    winners, losers = [winner for winner, _ in wins], [loser for _, loser in wins]
    return [
        {
            "model": model,
            "tests": played.count(model),
            "better than": winners.count(model),
            "worse than": losers.count(model),
        }
        for model in _models(tests)
    ]


def _with_short_p_values(row: dict[str, object]) -> dict[str, object]:
    """Fixed decimals would show a small p-value as 0."""
    return {
        name: f"{cell:.2g}" if name.startswith("p_") and cell is not None else cell
        for name, cell in row.items()
    }
