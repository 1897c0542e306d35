"""Which differences between the models of a hub or a table are more than noise."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Unpack, get_args

import numpy as np
import polars as pl

from .._arguments import check_choice, checked_count, checked_share
from ..compare import Adjustment, Method, adjust_p_values, diebold_mariano
from ._columns import MODEL
from ._errors import InputError
from ._options import Keywords
from ._panels import Panel, panels
from ._result import ScoredHub
from ._scoring import score_forecasts

MOST_MODELS = 300
"""In a group whose pairs are all tested."""
NOT_TESTED = "not tested"

_TESTS = {
    MODEL: pl.String,
    "against": pl.String,
    "n": pl.Int64,
    "dates": pl.Int64,
    **dict.fromkeys(["ratio", "difference", "lower", "upper", "p_value"], pl.Float64),
    "reason": pl.String,
}
_RESULTS = {*_TESTS, "metric", "steps_ahead", "p_adjusted", "verdict"}


def compare(
    path: Any,
    *,
    baseline: str | None = None,
    by: str | Sequence[str] = (),
    metric: str | None = None,
    date: str | None = None,
    horizon: int | None = None,
    method: Method = "cosine",
    adjust: Adjustment = "fdr",
    alpha: float = 0.05,
    **options: Unpack[Keywords],
) -> pl.DataFrame:
    """Test each pair of models, within each output type and target.

    Forecasts of one date are dependent. So a pair's scores are averaged within each date, on the
    tasks that both have, and the two series go to `compare.diebold_mariano`.

    **Arguments:**

    - `path`: a `ScoredHub`, or what `score_forecasts` takes, with its `options`.
    - `baseline`: test against this model only. Fewer tests give each more power.
    - `by`: task ids that split the groups further.
    - `metric`: the score, for the groups that have it; by default the one that ranks each.
    - `date`: the task id that dates a forecast, if its name is not a usual one.
    - `horizon`: how many dates ahead the forecasts look; by default read from the task ids.
    - `method`, `adjust`, `alpha`: the test, its adjustment for the number of pairs in a group, and
      the level.

    **Returns:** a row for each pair. `difference` is the mean over dates of `model` less `against`,
    between `lower` and `upper` at the level `1 - alpha`, unadjusted. The `verdict` on `model` is
    `"better"`, `"worse"`, `"unclear"`, or `"not tested"` with a `reason`.
    """
    _check(horizon, method, adjust, alpha)
    if isinstance(path, ScoredHub):
        if options:
            raise TypeError(f"`{min(options)}` has no effect on forecasts that are already scored.")
        scored = path
    else:
        scored = score_forecasts(path, baseline=baseline, **options)
        if scored.unscored.height or scored.cautions:
            warnings.warn("\n".join(scored.account()), stacklevel=2)
    parts = []
    for panel in panels(scored, baseline=baseline, by=by, metric=metric, date=date):
        if taken := _RESULTS.intersection(panel.key):
            raise InputError("--by", f"`{min(taken)}` is the name of a result column. Rename it.")
        tests = pair_tests(panel, baseline, horizon or panel.horizon, method, alpha)
        key = [
            pl.lit(value, panel.board.schema[name]).alias(name) for name, value in panel.key.items()
        ]
        tests = with_verdicts(tests, adjust, alpha)
        parts.append(tests.with_columns(key).select(*panel.key, *tests.columns))
    return pl.concat(parts)


def _check(horizon: int | None, method: str, adjust: str, alpha: float) -> None:
    for check, value, name, *choices in (
        (checked_count, 1 if horizon is None else horizon, "horizon"),
        (checked_share, alpha, "alpha"),
        (check_choice, method, "method", get_args(Method)),
        (check_choice, adjust, "adjust", get_args(Adjustment)),
    ):
        try:
            check(value, name, *choices)  # pyright: ignore[reportArgumentType]
        except ValueError as error:
            raise InputError(f"--{name}", str(error).replace(f"`{name}`", "it", 1)) from None


def pair_tests(
    panel: Panel, baseline: str | None, horizon: int, method: Method, alpha: float
) -> pl.DataFrame:
    """A row for each model against each that ranks lower, or against the baseline."""
    models = panel.models
    if baseline is None and len(models) > MOST_MODELS:
        cause = f"it is needed for more than {MOST_MODELS} models, and there are {len(models)}."
        raise InputError("--baseline", cause)
    rows = []
    for i, model in enumerate(models):
        if baseline is not None and baseline not in models:
            rows.append((model, baseline, 0, 0, *[None] * 5, "the baseline has no such forecasts"))
            continue
        others = range(i + 1, len(models)) if baseline is None else {models.index(baseline)} - {i}
        for j, n, own, other in _shared_series(panel, i, list(others)):
            test = diebold_mariano(own, other, horizon=horizon, method=method)
            with np.errstate(all="ignore"):
                ratio = own.sum() / other.sum()
            numbers = ratio, test.mean_difference, *test.interval(1 - alpha), test.p_value
            rows.append((model, models[j], n, test.n, *numbers, _reason(panel, n, test.reason)))
    tests = pl.DataFrame(rows, schema=_TESTS, orient="row").fill_nan(None)
    tests.insert_column(2, pl.repeat(panel.metric, pl.len()).alias("metric"))
    return tests.insert_column(5, pl.repeat(horizon, pl.len(), dtype=pl.Int64).alias("steps_ahead"))


def _shared_series(
    panel: Panel, i: int, others: list[int]
) -> Iterator[tuple[int, int, np.ndarray, np.ndarray]]:
    """Each other model, the number of tasks that it shares with i, and the two means by date."""
    has = ~np.isnan(panel.scores[i])
    for j in others:
        shared = has & ~np.isnan(panel.scores[j])
        counts = panel.by_date(shared)
        sums = panel.by_date(np.where(shared, panel.scores[[i, j]], 0))
        own, other = sums[:, counts > 0] / counts[counts > 0]
        yield j, int(counts.sum()), own, other


def _reason(panel: Panel, n: int, reason: str | None) -> str | None:
    if not n:
        return "the two share no task"
    if panel.date_id is None and panel.tasks.height > 1:
        return "no column is known to date the forecasts (name one with --date)"
    return reason and reason.replace("cases", "dates").partition(", first at")[0]


def with_verdicts(tests: pl.DataFrame, adjust: Adjustment, alpha: float) -> pl.DataFrame:
    """Adjust one group's p-values together."""
    adjusted = pl.Series(adjust_p_values(tests["p_value"].to_numpy(), adjust)).fill_nan(None)
    verdict = (
        pl.when(pl.col("p_adjusted").is_null())
        .then(pl.lit(NOT_TESTED))
        .when(pl.col("p_adjusted") > alpha)
        .then(pl.lit("unclear"))
        .when(pl.col("difference") < 0)
        .then(pl.lit("better"))
        .otherwise(pl.lit("worse"))
    )
    tests = tests.with_columns(p_adjusted=adjusted).with_columns(verdict=verdict)
    return tests.select(pl.exclude("reason"), "reason")


def why_untested(tests: pl.DataFrame) -> list[str]:
    """A sentence for each kind of reason, with the instance that has the most dates."""
    untested = tests.drop_nulls("reason").sort("dates", descending=True, maintain_order=True)
    kinds = untested.group_by(
        pl.col("reason").str.replace_all(r"[-+\d.e]*\d", "").alias("kind"), maintain_order=True
    ).agg(pl.col("reason").first(), pl.len(), varies=pl.col("reason").n_unique() > 1)
    return [
        f"Pairs not tested: {count:,} of {tests.height:,}. "
        f"{'For example' if varies else 'Reason'}: {reason}."
        for _, reason, count, varies in kinds.rows()
    ]
