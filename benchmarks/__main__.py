"""Time every workload and job on the default device, and write tables, JSON and a plot."""

import dataclasses
import importlib
import importlib.metadata
import json
import os
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import jax
import numpy as np
import typer

from . import own, results, start_up
from .jobs import installed
from .measure import Plan, measure_job, measure_workload
from .results import Row
from .workload import CALLS

# Each of these modules has `workloads(rng)`, `jobs(scale)`, or both.
GROUPS = (
    "crps",
    "ensembles",
    "quantiles",
    "classes",
    "families",
    "densities",
    "properties",
    "entropy_tools",
    "training",
    "batches",
    "tables",
    "diagnostics",
    "comparisons",
    "start_up",
)
_QUICK_CALLS = ("jit", "grad", "numpy", "small numpy")
_PACKAGES = ("jax", "numpy", "scoringrules", "numba", "properscoring", "scores", "optax")
_PACKAGES += ("xskillscore", "model-diagnostics", "arch", "triton", "jax-triton")

Texts = list[str] | None


def _machine() -> dict[str, object]:
    versions = {d.name: d.version for d in importlib.metadata.distributions()}
    return {
        "device": jax.devices()[0].device_kind,
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        **{name: versions[name] for name in _PACKAGES if name in versions},
    }


def is_chosen(group: str, name: str, only: Texts) -> bool:
    return not only or any(text in f"{group}: {name}" for text in only)


def _built_in(plan: Plan, only: list[str], quick: bool) -> Iterator[Iterator[Row]]:
    for group in GROUPS:
        module = importlib.import_module(f".{group}", __package__)
        rng = np.random.default_rng(plan.seed)
        for work in module.workloads(rng) if hasattr(module, "workloads") else ():
            if is_chosen(group, work.name, only) and (work.quick or only or not quick):
                yield measure_workload(work, plan)
        for job in module.jobs(plan.scale) if hasattr(module, "jobs") else ():
            if is_chosen(group, job.name, only) and (only or not quick):
                yield measure_job(job, plan)


def _write(rows: list[Row], machine: dict[str, object], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    record = {"machine": machine, "rows": [dataclasses.asdict(row) for row in rows]}
    (out / "results.json").write_text(json.dumps(record, indent=1), "utf-8")
    heading = ", ".join(f"{key} {value}" for key, value in machine.items())
    (out / "results.md").write_text(results.page(rows, heading, every_call=True), "utf-8")
    (out / "table.md").write_text(results.page(rows, heading, every_call=False), "utf-8")
    if installed("matplotlib") and any(row.peer for row in rows):
        from .plot import draw

        draw(rows, heading, out / "results.png")


def report(measured: Iterator[Row], seed: int, out: Path) -> None:
    """Print the rows as they come, write the files, and exit with 1 if results disagree."""
    print(results.details([]))
    rows = []
    try:
        for row in measured:
            print(results.detail(row), flush=True)
            rows.append(row)
    finally:  # an interrupted run keeps what it has
        _write(rows, _machine() | {"seed": seed}, out)
    print(f"\n{results.summary(rows)}\n\nThe results are in {out}.")
    disputed = [row for row in rows if row.disagreeing]
    for row in disputed:
        typer.echo(f"{row.work} ({row.call}) differs from {row.disagreeing}", err=True)
    raise typer.Exit(1 if disputed else 0)


def main(
    quick: Annotated[bool, typer.Option("--quick", help="A few rows, in two minutes.")] = False,
    only: Annotated[
        Texts, typer.Option(help='Run what has this text in "group: name". Repeatable.')
    ] = None,
    call: Annotated[Texts, typer.Option(help=f"One of: {', '.join(CALLS)}. Repeatable.")] = None,
    seed: Annotated[int, typer.Option(help="Draws the sizes and the data.")] = 0,
    scale: Annotated[float, typer.Option(help="Multiply the batch lengths by this.")] = 1.0,
    target: Annotated[
        Texts, typer.Option("--own", metavar="FILE.py:NAME", help="Time your entropy or score.")
    ] = None,
    on: Annotated[own.Kind, typer.Option(help="The forecasts for --own.")] = own.Kind.CLASSES,
    hub: Annotated[Path | None, typer.Option(help="Also time `elicit score` on this.")] = None,
    out: Annotated[Path, typer.Option(help="Folder for the results.")] = Path("benchmark-results"),
) -> None:
    """Time elicit_jax, its peers and one read of the input. Exits with 1 if results disagree."""
    if unknown := set(call or ()) - set(CALLS):
        raise typer.BadParameter(f"--call takes {', '.join(CALLS)}; got {min(unknown)!r}.")
    plan = Plan(seed, scale, call or (_QUICK_CALLS if quick else tuple(CALLS)))
    chosen = [measure_workload(work, plan) for work in own.workloads(target or [], on)]
    chosen += _built_in(plan, only or [], quick) if only or not target else []
    chosen += [measure_job(start_up.command(hub), plan)] if hub else []
    if not chosen:
        raise typer.BadParameter(f"--only matches nothing. The groups are {', '.join(GROUPS)}.")
    report((row for measured in chosen for row in measured), seed, out)


if __name__ == "__main__":
    typer.run(main)
