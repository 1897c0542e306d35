"""Models against dates, horizons and each other, as shaded cells."""

import math
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..compare._diebold_mariano import DEFAULT_METHOD
from ..tables._comparison import MOST_MODELS, pair_tests, why_untested, with_verdicts
from ..tables._panels import Panel, in_natural_order
from ..tables._skill import ranking_skill

SHADES = (1 / 2, 1 / 1.5, 1 / 1.2, 1 / 1.05, 1.05, 1.2, 1.5, 2)
"""The ratios between the nine shades."""
_MOST_COLUMNS = 60
_LEVEL = 0.05


class Cell(NamedTuple):
    shade: int
    value: float
    """The mean score, or for a pair its p-value."""
    ratio: float
    mark: str = ""


def _shade(ratio: float) -> int:
    return int(np.searchsorted(SHADES, 1 if math.isnan(ratio) else ratio))


def split_by(panel: Panel, name: str | None) -> dict[str, Any] | None:
    """Mean score and relative skill at each value of a task id. Neighbours merge, if many."""
    if name is None:
        return None
    values = panel.tasks.select(name).drop_nulls().unique().sort(in_natural_order(name))[name]
    if len(values) < 2:
        return None
    merged = math.ceil(len(values) / _MOST_COLUMNS)
    places = panel.tasks[name].replace_strict(
        values, np.arange(len(values)) // merged, default=-1, return_dtype=pl.Int64
    )
    labels = values.gather_every(merged).to_list()
    columns, typical = [], []
    for place in range(len(labels)):
        scores = panel.scores[:, places.to_numpy() == place]
        counts = np.count_nonzero(~np.isnan(scores), axis=1)
        means = np.nansum(scores, axis=1) / np.maximum(counts, 1)
        cells = zip(counts, means, ranking_skill(scores), strict=True)
        columns.append([Cell(_shade(skill), m, skill) if n else None for n, m, skill in cells])
        typical.append(float(np.median(means[counts > 0])))
    top = max((x for x in typical if x < math.inf), default=0) or 1
    return {
        "name": name,
        "labels": labels,
        "merged": merged,
        "rows": list(zip(*columns, strict=True)),
        "typical": [(x, round(100 * min(x / top, 1))) for x in typical],
        "top": top,
    }


def pairwise(panel: Panel) -> dict[str, Any] | None:
    """The ratio of each pair of the best models, marked where it is more than noise."""
    if len(panel.models) < 2:
        return None
    if len(panel.models) > MOST_MODELS:
        remark = f"With more than {MOST_MODELS} models, use elicit compare --baseline."
        return {"rows": [], "tested": 0, "remarks": [remark]}
    tests = pair_tests(panel, None, panel.horizon, DEFAULT_METHOD, _LEVEL)
    holm, fdr = (
        with_verdicts(tests, adjust, _LEVEL)["verdict"].is_in(["better", "worse"])
        for adjust in ("holm", "fdr")
    )
    tested = tests["p_value"].count()
    place = {model: i for i, model in enumerate(panel.models[:_MOST_COLUMNS])}
    rows: list[list[Cell | None]] = [[None] * len(place) for _ in place]
    for test, is_sure, is_likely in zip(tests.to_dicts(), holm, fdr, strict=True):
        i, j = place.get(test["model"]), place.get(test["against"])
        if i is not None and j is not None and test["n"]:
            ratio = 1.0 if test["ratio"] is None else test["ratio"]  # 0 / 0, or both infinite
            inverse = 1 / ratio if ratio else math.inf
            mark, p = "★" if is_sure else "•" if is_likely else "", test["p_value"]
            if p is None:
                mark, p = "/" if tested else "", math.nan
            rows[i][j], rows[j][i] = (Cell(_shade(x), p, x, mark) for x in (ratio, inverse))
    remarks = why_untested(tests)
    if len(place) < len(panel.models):
        remarks.append(f"The grid shows the best {len(place)} models.")
    return {
        "rows": rows,
        "tested": tested,
        "holm": holm.sum(),
        "fdr": fdr.sum(),
        "remarks": remarks,
    }
