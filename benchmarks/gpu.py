"""Time every workload on an NVIDIA GPU, under `jit` and with its gradient, in a few minutes.

Drawing data and compiling take far longer than the timings. So several processes do those at once,
and take turns on the device.
"""

import importlib
import multiprocessing
import os
import traceback
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
import typer

from . import timing
from .__main__ import GROUPS, Texts, is_chosen, report
from .measure import Plan, measure_workload
from .results import Row
from .workload import Workload

_BYTES_PER_WORKER = 5 << 30  # of the device's memory


def _workloads(group: str, seed: int) -> list[Workload]:
    module = importlib.import_module(f".{group}", __package__)
    return list(getattr(module, "workloads", lambda _: ())(np.random.default_rng(seed)))


def _share_the_device(turn: Any) -> None:
    timing.turn = turn


def _measure(group: str, name: str, plan: Plan) -> list[Row]:
    (work,) = (work for work in _workloads(group, plan.seed) if work.name == name)
    return list(measure_workload(work, plan))


def _rows(running: dict[tuple[str, str], Future[list[Row]]]) -> Iterator[Row]:
    """A workload that fails, as for want of memory, does not cost the others their rows."""
    failed = []
    for (group, name), future in running.items():
        if (error := future.exception()) is None:
            yield from future.result()
        else:
            traceback.print_exception(error)
            failed.append(f"{group}: {name}")
    if failed:
        typer.echo("\n".join(["These failed, and have no rows:", *failed]), err=True)
        raise typer.Exit(1)


def main(
    only: Annotated[
        Texts, typer.Option(help='Run what has this text in "group: name". Repeatable.')
    ] = None,
    seed: Annotated[int, typer.Option(help="Draws the sizes and the data.")] = 0,
    out: Annotated[Path, typer.Option(help="Folder for the results.")] = Path("benchmark-results"),
    check: Annotated[bool, typer.Option("--check", help="Only look for a GPU.")] = False,
) -> None:
    """Exits with 1 if a workload fails or results disagree, and with 2 if there is no GPU."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    device = jax.devices()[0]
    if device.platform != "gpu":
        typer.echo("JAX finds no GPU. This needs an NVIDIA GPU and the `cuda` extra.", err=True)
        raise typer.Exit(2)
    if check:
        return
    room = device.memory_stats()["bytes_limit"] // _BYTES_PER_WORKER
    workers = max(1, min(room, (os.cpu_count() or 1) - 2))

    plan, context = Plan(seed, calls=("jit", "grad")), multiprocessing.get_context("spawn")
    names = [(group, work.name) for group in GROUPS for work in _workloads(group, seed)]
    names = [name for name in names if is_chosen(*name, only)]
    # A process ends with its workload, which frees its memory on the device.
    with ProcessPoolExecutor(
        workers, context, _share_the_device, (context.Lock(),), max_tasks_per_child=1
    ) as pool:
        # Shuffled, so that the largest workloads are not all in memory together.
        order = np.random.default_rng(seed).permutation(len(names))
        running = {names[i]: pool.submit(_measure, *names[i], plan) for i in order}
        try:
            report(_rows({name: running[name] for name in names}), seed, out)
        finally:
            pool.shutdown(cancel_futures=True)  # or an interrupt would wait for every workload


if __name__ == "__main__":
    typer.run(main)
