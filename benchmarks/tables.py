"""A hub's leaderboard, relative skill included, from its CSV files."""

import datetime
import functools
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtri

import elicit_jax as ej

from .jobs import Job

_MODELS, _ROUNDS, _HORIZONS = 50, 30, [0, 1, 2, 3]
_LEVELS = [0.01, 0.025, *(k / 20 for k in range(1, 20)), 0.975, 0.99]
_TARGET = "wk inc flu hosp"
_FIRST_ROUND = datetime.date(2024, 11, 23)


def _week(number: int) -> str:
    return str(_FIRST_ROUND + datetime.timedelta(weeks=number))


def write_hub(rows: int, rng: np.random.Generator, folder: Path) -> tuple[Path]:
    """A hub like FluSight, with as many locations as give about `rows` quantiles."""
    hub = folder / f"hub-{rows}"
    for name in ("hub-config", "target-data"):
        (hub / name).mkdir(parents=True)
    n_locations = -(-rows // (_MODELS * _ROUNDS * len(_HORIZONS) * len(_LEVELS)))
    ids = {
        "reference_date": list(map(_week, range(_ROUNDS))),
        "target": [_TARGET],
        "horizon": _HORIZONS,
        "location": [f"{number:02}" for number in range(n_locations)],
        "target_end_date": list(map(_week, range(_ROUNDS + max(_HORIZONS)))),
    }
    task = {
        "task_ids": {n: {"optional": v} for n, v in ids.items()},
        "output_type": {"quantile": {}},
    }
    (hub / "hub-config/tasks.json").write_text(json.dumps({"rounds": [{"model_tasks": [task]}]}))

    def crossed(**columns: list) -> pl.DataFrame:
        frames = (pl.DataFrame({name: values}) for name, values in columns.items())
        return functools.reduce(
            lambda a, b: a.join(b, how="cross", maintain_order="left_right"), frames
        )

    oracle = crossed(**{name: ids[name] for name in ("target", "location", "target_end_date")})
    oracle = oracle.with_columns(oracle_value=rng.poisson(500, oracle.height))
    oracle.write_csv(hub / "target-data/oracle-output.csv")

    grid = crossed(
        target=[_TARGET],
        horizon=_HORIZONS,
        location=ids["location"],
        output_type=["quantile"],
        output_type_id=_LEVELS,
    )
    for week, date in enumerate(ids["reference_date"]):
        ends = pl.col("horizon").replace_strict({h: _week(week + h) for h in _HORIZONS})
        keys = grid.with_columns(reference_date=pl.lit(date), target_end_date=ends)
        for number in range(_MODELS):
            medians = rng.normal(500, 10, (grid.height // len(_LEVELS), 1))
            values = medians + (10 + number) * ndtri(_LEVELS)
            path = hub / "model-output" / f"team-{number}" / f"{date}-team-{number}.csv"
            path.parent.mkdir(parents=True, exist_ok=True)
            keys.with_columns(value=values.ravel()).write_csv(path)
    return (hub,)


def _leaderboard(hub: Path) -> pl.DataFrame:
    return ej.tables.score(hub, baseline="team-0")


def jobs(scale: float) -> Iterator[Job]:
    for rows in (int(2_000_000 * scale), int(20_000_000 * scale)):
        name = f"hub leaderboard, {_MODELS} models, {rows:,} rows"
        yield Job(name, functools.partial(write_hub, rows), _leaderboard, limit_seconds=30)
