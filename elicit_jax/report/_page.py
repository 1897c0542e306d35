"""Filling in the page, and writing it."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from .._extras import needs_extra
from .._output_files import unfit_as_output, written_whole
from .._printable import without_controls
from ..tables import InputError, ScoredHub
from ..tables._panels import Panel, panels
from ._calibration import coverage_curves, reliability_curves
from ._heat_maps import SHADES, pairwise, split_by
from ._standings import score_parts, standings
from ._text import count, name_of, number

with needs_extra("plot"):
    import jinja2


def write_report(
    scored: ScoredHub, path: str | os.PathLike[str], *, baseline: str | None = None
) -> None:
    """Write one HTML page that needs no other file and runs no script. A failure changes no file.

    **Arguments:**

    - `scored`: from `tables.score_forecasts`.
    - `baseline`: a model, by whose relative skill the others' is divided.

    Raises `tables.InputError` for an unknown baseline, or a file that cannot be written or is among
    the input.
    """
    path = Path(path)
    check_name(path, scored.inputs)
    page = _render(scored, baseline)
    try:
        with written_whole(path) as temporary:
            temporary.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(path, f"cannot be written: {error.strerror or error}.") from error


def check_name(path: Path, inputs: list[Path]) -> None:
    # Any other name could be that of the user's data.
    if cause := unfit_as_output(path, (".html", ".htm"), inputs):
        raise InputError(path, cause)


def _render(scored: ScoredHub, baseline: str | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("elicit_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=number, visible=without_controls, name=name_of, count_of=count
    )
    largest_first = sorted(panels(scored, baseline=baseline), key=lambda p: -p.board["n"].sum())
    sections = [_section(scored, panel, baseline) for panel in largest_first]
    return environment.get_template("page.html").render(
        title=Path(os.path.abspath(scored.path)).name,
        scored=scored,
        models=scored.scores["model"].n_unique(),
        sections=sections,
        shades=SHADES,
        unscored=_unscored(scored),
        remarks=[*scored.cautions, *(f"Skipped {e}" for e in scored.skipped)],
    )


def _section(scored: ScoredHub, panel: Panel, baseline: str | None) -> dict[str, Any]:
    skill = dict(zip(panel.models, panel.skill, strict=True)).get(baseline or "")
    baseline = baseline if skill else None  # nothing can be divided by a skill of 0
    kind, *target = panel.key.values()
    is_own = [pl.col(name).eq_missing(value) for name, value in panel.key.items()]
    return {
        "panel": panel,
        "kind": kind.replace("_", " "),
        "target": " ".join(str(value) for value in target if value is not None),
        "baseline": baseline,
        "baseline_scores_0": skill == 0,
        "standings": standings(panel, baseline),
        "parts": score_parts(panel),
        "time": split_by(panel, panel.date_id),
        "horizon": split_by(panel, scored.horizon_id),
        "coverage": coverage_curves(scored.coverage.filter(is_own), panel.models),
        "reliability": reliability_curves(scored.events.filter(is_own), panel.models),
        "pairs": pairwise(panel),
    }


def _unscored(scored: ScoredHub) -> list[dict[str, Any]]:
    keys = ["reason", "output_type", *scored.target_ids]
    groups = scored.unscored.sort(*keys, "model").group_by(keys, maintain_order=True)
    return [
        {
            "reason": reason,
            "what": ", ".join(str(value) for value in what if value is not None),
            "n": group.height,
            "models": group.group_by("model", maintain_order=True).len().rows(),
        }
        for (reason, *what), group in groups
    ]
