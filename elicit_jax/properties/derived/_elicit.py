"""`identification` and `elicit`: the steps, in order."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...forecasts import Data
from ._audit import audit
from ._convexity import find_witness
from ._curvature import coupled_blocks, find_certificate
from ._derived import Derived
from ._origin import Origin
from ._osband_route import build_osband_routes
from ._ratio_route import RatioRoute, build_ratio_route
from ._route import ExtendingRoute, Route
from ._scalar_route import build_sum_route
from ._statistic import Statistic, StatisticError, make_statistic
from ._survey import Survey, batched, in_float64, shown
from ._verdict import Verdict, plain_function


def identification(
    statistic: Callable[..., Any],
    *,
    n_outcomes: int | None = None,
    support: Data | None = None,
    right_inverse: Callable[[Any], Any] | None = None,
    seed: int = 0,
) -> Callable[..., Any]:
    """The identification function `V(report, outcome)` of a statistic, by autodiff.

    `V(r, ·)` is the influence function at a distribution `p̂(r)` whose statistic is `r`. Its mean
    is 0 just when the report is true (Proposition 18), and its slope in the report is `-I` under
    `p̂(r)`.

    It is shaped like the reports: `[*batch]`, or `[*batch, k]` for a statistic of `k` numbers.

    **Arguments:**

    - `statistic`, `n_outcomes`, `support`, `seed`: as for `elicit`.
    - `right_inverse`: `p̂`, from one report to probabilities. The default has the greatest entropy.

    Raises `StatisticError` if there is no such function, or autodiff cannot find it.

    **Reference:** Frongillo and Kash (2015).
    """
    with in_float64():
        checked = make_statistic(statistic, n_outcomes, support)
    derive = functools.partial(_identified, checked, right_inverse, seed)
    origin = Origin(checked, derive)
    return plain_function(dataclasses.replace(derive(), origin=origin).identify)


def _identified(
    statistic: Statistic, right_inverse: Callable[[Any], Any] | None, seed: int
) -> Derived:
    with in_float64():
        survey = Survey(statistic, np.random.default_rng(seed))
        if refusal := _refusal(survey):
            raise StatisticError(refusal.reason or f"It has no identification function. {refusal}")
        if right_inverse is not None:
            _check_right_inverse(survey, right_inverse)
        return Derived(survey.level_sets, _extends(survey, None), None, right_inverse)


def elicit(
    statistic: Callable[..., Any],
    *,
    n_outcomes: int | None = None,
    support: Data | None = None,
    seed: int = 0,
) -> Verdict:
    """Find a loss whose expectation is least at a statistic, or the reason why there is none.

    **Arguments:**

    - `statistic`: a JAX function that gives a number or a vector. It is evaluated in float64.
    - `n_outcomes`: for `statistic(p)`, whose outcomes are indices.
    - `support`: for `statistic(p, x)`, whose outcomes are any values. `x` is always sorted.
    - `seed`: of the sampled distributions.

    **Returns:** a `Verdict`, which is evidence about distributions on those outcomes.

    **Reference:** Frongillo and Kash (2015).
    """
    with in_float64():
        checked = make_statistic(statistic, n_outcomes, support)
    origin = Origin(checked, functools.partial(_derived_again, checked, seed))
    found = _verdict(checked, seed)
    if found.derived is None:
        return found
    return dataclasses.replace(found, derived=dataclasses.replace(found.derived, origin=origin))


def _derived_again(statistic: Statistic, seed: int) -> Derived:
    found = _verdict(statistic, seed)
    if found.derived is None:
        raise StatisticError(f"The statistic has changed since `elicit` was called. {found}")
    return found.derived


def _verdict(statistic: Statistic, seed: int) -> Verdict:
    with in_float64():
        survey = Survey(statistic, np.random.default_rng(seed))
        if refusal := _refusal(survey):
            return refusal
        if certificate := find_certificate(survey):
            return Verdict(
                "no_smooth_score", survey.statistic, witness=certificate, derived=_derived(survey)
            )

        each_alone = all(survey.is_flat_near_anchors([i]) for i in range(survey.k))
        route = next(
            (route for route in _routes(survey, each_alone) if _passes(survey, route)), None
        )
        found = Verdict("elicitable", survey.statistic, derived=_derived(survey, route))
        if route is None:
            reason = (
                "It passes the necessary conditions, but no loss built for it passed the audit."
            )
            found = dataclasses.replace(found, verdict="undecided", reason=reason)
        if survey.k > 1 and each_alone:
            blocks = coupled_blocks(survey)
            if len(blocks) > 1 or isinstance(route, RatioRoute):
                found = dataclasses.replace(found, nonseparable=len(blocks) == 1, blocks=blocks)
        return found


def _refusal(survey: Survey) -> Verdict | None:
    """The verdict, unless the statistic is regular and its level sets are flat."""
    if reason := survey.degeneracy():
        return Verdict("undecided", survey.statistic, reason)
    witness, is_flat = find_witness(survey)
    if witness:
        return Verdict("not_elicitable", survey.statistic, witness=witness)
    reason = "Whether mixing distributions with one value keeps that value could not be settled."
    return None if is_flat else Verdict("undecided", survey.statistic, reason)


def _routes(survey: Survey, each_alone: bool) -> Iterator[Route]:
    if survey.k == 1 and (route := build_sum_route(survey)):
        yield route
    if route := build_ratio_route(survey):
        yield route
    if survey.k > 1:
        if each_alone and (route := build_sum_route(survey)):
            yield route
        yield from build_osband_routes(survey)


def _passes(survey: Survey, route: Route) -> bool:
    def losses(route: Route, report: Any) -> Any:
        each, reachable = jax.vmap(route.at_index, (None, 0))(report, jnp.arange(survey.n))
        return jnp.where(reachable, each, jnp.nan)

    return audit(survey, batched(losses, route), route.audit_step).passed


def _derived(survey: Survey, route: Route | None = None) -> Derived:
    return Derived(survey.level_sets, _extends(survey, route), route)


def _extends(survey: Survey, route: Route | None) -> bool:
    """Whether the structure that the formulas rest on survives adding points to the support."""
    statistic, support = survey.statistic, survey.statistic.support
    if support is None or not (route is None or isinstance(route, ExtendingRoute)):
        return False
    gaps = np.linspace(0, survey.n - 2, 8).round().astype(int)
    between = support[gaps] + np.diff(support)[gaps] * np.linspace(0.2, 0.8, 8)
    finer = np.unique(np.r_[support, between])
    takes_more = statistic.takes_points(survey.n + 1) and statistic.takes_points(len(finer))
    if not (takes_more and _ignores_weightless_points(survey, between)):
        return False
    try:
        wider = Survey(dataclasses.replace(statistic, support=finer, n=len(finer)), survey.rng)
    except StatisticError:
        return False  # the statistic is not defined between the points
    if isinstance(route, RatioRoute):
        return len(wider.span) == survey.k + 1
    everything = list(range(survey.k))
    return all(
        map(wider.is_flat_near_anchors, [[i] for i in everything] if route else [everything])
    )


def _ignores_weightless_points(survey: Survey, between: np.ndarray) -> bool:
    """False for a statistic that picks outcomes by their position, such as `p[-1]`."""
    x, n = np.asarray(survey.statistic.support), survey.n
    beyond = np.r_[x[0] - np.ptp(x) * np.array([1, 3]), x[-1] + np.ptp(x) * np.array([1, 3])]
    outcomes = np.r_[x, between, beyond]
    cases = np.arange(len(outcomes)) % len(survey.anchors)
    columns, w = batched(Statistic.influence_at, survey.statistic)(survey.anchors[cases], outcomes)
    before = survey.influences[cases]
    tolerance = 1e-7 * np.abs(before).max(axis=-1)
    changed = (np.abs(w - before).max(axis=-1) > tolerance).any()  # NaN, off its domain, is not
    return not changed and bool(
        (np.abs(columns[:n] - before[np.arange(n), :, np.arange(n)]) <= tolerance[:n]).all()
    )


def _check_right_inverse(survey: Survey, right_inverse: Callable[[Any], Any]) -> None:
    reports, shape = survey.values[: len(survey.anchors)], survey.statistic.shape
    p = batched(lambda r: jnp.asarray(right_inverse(r.reshape(shape)), float))(reports)
    if p.shape[1:] != (survey.n,):
        raise StatisticError(
            f"`right_inverse` must give {survey.n} probabilities, got shape {p.shape[1:]}."
        )
    # It may cover only some of the reports. The others are invalid input later.
    covered = (p >= 0).all(-1)
    back = survey.evaluate(p)[0]
    right = (np.abs(back - reports) < 1e-5 * survey.scale).all(-1) & (np.abs(p.sum(-1) - 1) < 1e-5)
    if (covered & ~right).any() or not covered.any():
        case = np.argmax(covered & ~right)
        raise StatisticError(
            f"`right_inverse` must give a distribution with the report's value, but for "
            f"{shown(reports[case])} it gives {shown(p[case])}, "
            f"whose value is {shown(back[case])}."
        )
