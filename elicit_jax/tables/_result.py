"""Scored forecasts, and the account of what was left out."""

import dataclasses
from pathlib import Path

import polars as pl

from .._printable import without_controls
from ._columns import COMPONENT_SET, REASON, TYPE, distinct
from ._errors import InputError, short_name

NO_OUTCOME = "no outcome"
NOT_COMMON = "a task that another model lacks"


@dataclasses.dataclass(frozen=True)
class ScoredHub:
    """Every forecast of a hub or a table, either scored or with the reason why not."""

    path: Path
    task_ids: list[str]
    """With `model` and `output_type`, the forecast unit."""
    target_ids: list[str]
    scores: pl.DataFrame
    """One row for each forecast: `model`, `output_type`, the task ids and the scores that apply."""
    unscored: pl.DataFrame
    """One row for each forecast: `model`, `output_type`, the task ids, `file` and `reason`."""
    cautions: list[str]
    """What may make the scores less comparable, and files that were not read."""
    date_id: str | None
    """The task id that dates a forecast. Dates are ISO text."""
    horizon_id: str | None
    horizon_seconds: int | None
    """The length of one unit of the horizon, if it is known."""
    coverage: pl.DataFrame
    """For each `model`, `output_type`, target and `level`: of `n` forecasts, how many had their
    outcome at or `below` that quantile. Samples count at their deciles."""
    events: pl.DataFrame
    """For each `model`, `output_type`, target and `probability`, to three decimals: of `n` events
    that pmf, cdf and binary forecasts gave it to, how many `happened`."""
    left_out: list[pl.DataFrame]
    """The task ids of forecasts with an outcome that `where` or `exclude` set aside."""
    lists_horizon_0: bool
    """Whether `tasks.json`, or any row of a table, has the horizon 0."""
    skipped: list[InputError] = dataclasses.field(default_factory=list)
    """A hub's broken submissions, each with its `.file`, `.row` and `.cause`."""
    notes: list[str] = dataclasses.field(default_factory=list)
    """How the input was understood."""
    inputs: list[Path] = dataclasses.field(default_factory=list)
    """The files and folders that were read, which no output may replace."""

    @property
    def task_key(self) -> list[str]:
        """The columns of `scores` in which two models' forecasts must agree to be compared."""
        return task_key(self.task_ids, self.scores)

    def account(self) -> list[str]:
        """Sentences that count what was scored, what was not and why, and give the cautions."""
        lines = [
            *self.notes,
            f"Scored {self.scores.height:,} forecasts, left {self.unscored.height:,} unscored.",
        ]
        keys = [REASON, TYPE, *self.target_ids]
        for (reason, kind, *target), group in self.unscored.sort(keys).group_by(
            keys, maintain_order=True
        ):
            place = "" if reason in (NO_OUTCOME, NOT_COMMON) else place_of(group["file"], self.path)
            lines.append(f"  {group.height:,} {kind}{of_target(target)}: {reason}{place}")
        lines += [*self.cautions, *(f"Skipped {error}" for error in self.skipped)]
        return list(map(without_controls, lines))


def task_key(task_ids: list[str], scores: pl.DataFrame) -> list[str]:
    """A vector's scores grow with its components, so leaving some out must make another task."""
    return [*task_ids, *([COMPONENT_SET] if COMPONENT_SET in scores.columns else [])]


def of_target(target: list[object]) -> str:
    return f" of {' '.join(map(str, target))}" if target else ""


def place_of(files: pl.Series, source: Path) -> str:
    others = files.n_unique() - 1
    first = short_name(min(distinct(files)), source)
    return f" (in {first}{f' and {others} more' if others else ''})"
