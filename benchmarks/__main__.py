"""Time every workload on the default device, and write a table and JSON."""

import dataclasses
import importlib.metadata
import json
import os
import platform
from pathlib import Path
from typing import Annotated

import jax
import typer

from .elicitation import known_properties, training_steps, verdicts
from .ensembles import ensemble_workloads
from .entropy_tools import entropy_tools
from .families import family_workloads
from .measure import Row, measure
from .workloads import workloads

_PACKAGES = ("jax", "numpy", "scoringrules", "numba", "properscoring", "scores", "optax", "triton")
_HEADER = (
    "| Work | Call | ms | Floor, ms | Fastest peer | Peer, ms | Ratio | Target | First call, s |\n"
    "|---|---|--:|--:|---|--:|--:|--:|--:|"
)


def _line(row: Row) -> str:
    missed = row.target and row.ratio and row.ratio < row.target
    cells = [
        row.workload,
        row.interface,
        f"{row.ms:.3g}",
        f"{row.floor_ms:.2g}" if row.floor_ms else "",
        row.peer or "none installed",
        f"{row.peer_ms:.4g}" if row.peer_ms else "",
        f"{row.ratio:.2f}" if row.ratio else "",
        (f"{row.target:.2g}" if row.target else "") + (" missed" if missed else ""),
        f"{row.first_call_ms / 1e3:.2f}",
    ]
    return f"| {' | '.join(cells)} |"


def _machine() -> dict[str, object]:
    installed = {d.name: d.version for d in importlib.metadata.distributions()}
    return {
        "device": jax.devices()[0].device_kind,
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        **{name: installed[name] for name in _PACKAGES if name in installed},
    }


def main(
    only: Annotated[str, typer.Option(help="Run the workloads whose name holds this text.")] = "",
    scale: Annotated[float, typer.Option(help="Multiply the batch lengths by this.")] = 1.0,
    out: Annotated[Path, typer.Option(help="Folder for the results.")] = Path("benchmark-results"),
) -> None:
    """Time elicit_jax, its peers and one read of the input. Exits with 1 if results disagree."""
    machine = _machine()
    heading = ", ".join(f"{key} {value}" for key, value in machine.items()) + "\n\n" + _HEADER
    print(heading)
    on_gpu = jax.default_backend() == "gpu"
    sources = (workloads, ensemble_workloads, family_workloads)
    arrays = [*(w for source in sources for w in source(scale, on_gpu)), *known_properties(scale)]
    groups = {w.name: measure(w) for w in arrays} | {
        "elicit": verdicts(),
        "train": training_steps(),
        "entropy tools": entropy_tools(scale),
    }
    rows = []
    for row in (row for name, group in groups.items() if only in name for row in group):
        print(_line(row), flush=True)
        rows.append(row)

    out.mkdir(parents=True, exist_ok=True)
    (out / "results.md").write_text("\n".join([heading, *map(_line, rows), ""]))
    record = {"machine": machine, "rows": [dataclasses.asdict(row) for row in rows]}
    (out / "results.json").write_text(json.dumps(record, indent=1))
    disputed = [row for row in rows if row.disagreeing]
    for row in disputed:
        typer.echo(f"{row.workload} ({row.interface}) differs from {row.disagreeing}", err=True)
    raise typer.Exit(1 if disputed else 0)


if __name__ == "__main__":
    typer.run(main)
