"""The test that reports are calibrated: that their identification function has mean zero."""

import dataclasses
import math
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from .. import plots
from .._arguments import MOST_RESAMPLES, checked_count, named_columns
from ..forecasts import Bernoulli, Data, check_cases, check_rows
from ..numerics import bartlett_weights, long_run_covariance
from ..properties import Mean, MeanVariance, Property, Quantile, VarEs, Verdict
from ._cases import Result, Vector, as_floats, select_cases
from ._dependence import degrees_of_freedom, lags_for
from ._exceedances import (
    check_tail,
    count_in_words,
    event_test,
    exceedance_test,
    exceedances_of,
)
from ._obstacles import obstacle
from ._probabilities import are_probabilities, as_report, tied_with
from ._properties import checked_property
from ._wald import Design, Finding, Values, products, undecided, wald_test

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEAST_DEGREES = 9
_MOST_MOMENTS = 500


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class CalibrationTest(Result):
    """A small `p_value` is evidence that the reports are not calibrated."""

    statistic: float
    p_value: float
    """NaN, as is the statistic, if the data allow no test. `reason` then says why."""
    method: str
    """Behind the p-value: `"simulation"`, `"bootstrap"`, `"chi-squared"`, `"F"` or `"none"`."""
    note: str
    """Why there is no test, or what to know of it. For a VaR or quantile, the exceedances."""
    df: int
    lags: int
    names: tuple[str, ...]
    """Of the moments: each entry of `V`, alone and times each centred covariate."""
    means: Vector
    """For an entry alone, positive where the reports are too low."""
    standard_errors: Vector

    @property
    def reason(self) -> str | None:
        """Why there is no p-value, or `None` if there is one."""
        return self.note if math.isnan(self.p_value) else None

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each moment's mean in standard errors, which shows what the test reacts to."""
        ax = plots.labelled_axes(ax, "Mean identification value, in standard errors", "Moment")
        errors = np.where(self.standard_errors > 0, self.standard_errors, np.nan)
        plots.dots(ax, self.names, self.means / errors, 2, "Within 2 standard errors")
        ax.set_title("No test" if math.isnan(self.p_value) else f"p = {self.p_value:.3g}")
        return plots.finished(ax)

    def __repr__(self) -> str:
        lines = [self._heading("Calibration test")]
        if math.isnan(self.p_value):
            lines.append("  No p-value.")
        else:
            lines.append(
                f"  statistic {self.statistic:.4g} with {self.df} df, p = {self.p_value:.3g} "
                f"({self.method}{f', {self.lags} lags' * bool(self.lags)})"
            )
        return "\n".join(lines + [f"  {line}" for line in textwrap.wrap(self.note, 94)])


def calibration_test(
    report: Data | Bernoulli,
    outcome: Data,
    property: Property | Verdict | None = None,
    *,
    covariates: Any = None,
    horizon: int = 1,
    lags: int | None = None,
    weights: Data | None = None,
    nan_policy: str = "raise",
    resamples: int = 1999,
    seed: int = 0,
) -> CalibrationTest:
    """A Wald test that `Z = V(report, outcome) ⊗ (1, covariates)` has mean 0: `n Z̄' Ω⁻¹ Z̄`.

    `Ω` is the sample's covariance, and the p-value the larger of a studentised bootstrap's and of
    Hotelling's, which allows for skew and slow swings as `compare.diebold_mariano` does. Without
    lags, the events of probabilities and the exceedances of `Quantile` and `VarEs` have the
    covariance that calibration implies, and the statistic's law is simulated. Large samples use
    the limit law.

    **Arguments:**

    - `report`, `outcome`: a series, `[n, *report_shape]` and `[n, *outcome_shape]`.
    - `property`: any, also of vectors, or a result of `ej.elicit`. The default is the mean.
    - `covariates`: known when the forecast was made. `[n]`, `[n, q]`, a mapping or a data frame.
    - `horizon`: how many steps ahead the forecasts look. Above 1, `Ω` is Bartlett's HAC estimate.
    - `lags`: of that estimate. By default 3 horizons, or Newey and West's rule if that is more,
      and the test also looks for longer dependence. Pass 0 for independent cases in any order.
    - `weights`, `nan_policy`: as for `murphy`.
    - `resamples`, `seed`: of the simulation, whose p-value is at least `1 / (resamples + 1)`.

    **Reference:** Nolde and Ziegel (2017); Engle and Manganelli (2004) for quantiles.
    """
    own = checked_property(Mean() if property is None else property)
    resamples = checked_count(resamples, "resamples", 19, MOST_RESAMPLES)
    check_cases(report, outcome, (len(own.report_shape), len(own.outcome_shape)), weights=weights)
    check_rows(outcome, weights, report=report, covariates=covariates)
    report, outcome = tied_with(report, outcome, own), as_floats(outcome, "outcome")
    report = as_report(report, outcome)
    values, columns = own.identify(report, outcome), _columns(covariates, outcome.shape)
    events = {"report": len(own.report_shape), "outcome": len(own.outcome_shape)}
    named = {f"covariates[{name!r}]": column for name, column in columns.items()}
    arrays = {"report": report, "outcome": outcome, **named, "property.identify": values}
    events["property.identify"] = events["report"]
    cases = select_cases(arrays, weights, nan_policy, events)
    if len(cases.shape) > 1:
        raise ValueError(
            f"`calibration_test` needs one series, got the batch shape {cases.shape}. Test each "
            "series by itself, or flatten them if all cases are independent."
        )
    n, seeks_dependence = len(cases.weights), lags is None
    values, lags = cases.pick(values, events["report"]).reshape(n, -1), lags_for(n, horizon, lags)
    if (count := values.shape[1] * (1 + len(columns))) > _MOST_MOMENTS:
        raise ValueError(f"At most {_MOST_MOMENTS} moments can be tested, got {count:,}.")

    centred = (_centred(cases.pick(column), cases.weights) for column in columns.values())
    instruments = np.column_stack([np.ones(n), *centred])
    basis = _orthonormal(instruments * cases.weights[:, None])
    given = cases.pick(report, events["report"]), cases.pick(outcome, events["outcome"])
    check_tail(own, given[0])
    df, notes = values.shape[1] * basis.shape[1], [count_in_words(own, *given)]
    if basis.shape[1] < instruments.shape[1]:
        notes.append("Covariates that are constant, or follow from others, add no moment.")
    if degrees_of_freedom(cases.effective_size, lags) < max(_LEAST_DEGREES, 3 * df) - 1e-9:
        finding = undecided(f"Too few cases for {df} moment{'s' * (df > 1)} and {lags} lags.")
    else:
        design = Design(basis, cases.weights, lags, horizon if seeks_dependence else None)
        finding = _test(own, *given, values, design, resamples, np.random.default_rng(seed))

    moments = products(values, instruments)
    means = cases.mean(moments)
    terms = (moments - means).T[..., None] * (cases.weights / cases.weights.sum())[:, None]
    variances = n * long_run_covariance(terms, bartlett_weights(min(lags, n))).ravel()
    errors = np.where(np.ptp(moments, axis=0) > 0, np.sqrt(variances.clip(0)), 0)
    entries, factors = _entry_names(own, values.shape[1]), ["", *(f" * {c}" for c in columns)]
    names = tuple(entry + factor for entry in entries for factor in factors)
    note = " ".join(filter(None, [finding.note, *notes]))
    return CalibrationTest(*finding[:3], note, df, lags, names, means, errors, **cases.counts)


def _test(
    own: Property,
    report: np.ndarray,
    outcome: np.ndarray,
    values: Values,
    design: Design,
    resamples: int,
    rng: np.random.Generator,
) -> Finding:
    """By the variance that calibration implies where there is one, and else by the sample's."""
    basis, lags = design.basis, design.lags
    if found := exceedances_of(own, report, outcome, basis):
        if not lags:
            finding = exceedance_test(found, basis, resamples, rng)
        elif np.ptp(found.hits, axis=1).all():
            finding = wald_test(found.values, design, resamples, rng)
        else:
            finding = undecided("There are no exceedances, or only such, to estimate a variance.")
        ties = f" {found.n_tied:,} ties with a quantile count in the forecast's favour."
        return finding._replace(note=(finding.note + ties * bool(found.n_tied)).strip())
    is_binary = are_probabilities(own, report, outcome)
    if is_binary and not lags and (finding := event_test(report, outcome, basis, resamples, rng)):
        return finding
    if reason := obstacle(own, report, outcome, values):
        return undecided(reason)
    return wald_test(values, design, resamples, rng)


def _columns(covariates: Any, outcome_shape: tuple[int, ...]) -> dict[Any, np.ndarray]:
    if covariates is None:
        return {}
    if (named := named_columns(covariates)) is not None:
        return {name: as_floats(one, f"covariates[{name!r}]") for name, one in named.items()}
    array = as_floats(covariates, "covariates")
    if array.ndim not in (1, 2) or array.shape[:1] != outcome_shape[:1]:
        raise ValueError(
            f"`covariates` must have shape (n,) or (n, q), with a row for each case, got "
            f"{array.shape} for an `outcome` of shape {outcome_shape}."
        )
    return {f"covariate {i}": column for i, column in enumerate(np.atleast_2d(array.T))}


def _centred(column: Vector, weights: Vector) -> Vector:
    column = column - column[0]  # so that a constant becomes exactly 0
    return column - np.average(column, weights=weights)


def _orthonormal(columns: Float[np.ndarray, "n q"]) -> Float[np.ndarray, "n rank"]:
    largest = np.abs(columns).max(0)
    basis, sizes, _ = np.linalg.svd(columns[:, largest > 0] / largest[largest > 0], False)
    return basis[:, sizes > 1e-7 * sizes[0]]


def _entry_names(own: Property, count: int) -> list[str]:
    if isinstance(own, VarEs):
        return ["VaR", "ES"]
    if isinstance(own, MeanVariance):
        return ["mean", "variance"]
    if isinstance(own, Quantile):
        return [f"quantile {level:g}" for level in np.atleast_1d(own.levels)]
    return [f"V[{i}]" for i in range(count)] if count > 1 else ["V"]
