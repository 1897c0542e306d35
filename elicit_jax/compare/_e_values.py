"""Evidence between two forecasters that may be looked at after every case."""

import dataclasses

import numpy as np

from .._arguments import checked_count, checked_share
from ..forecasts import Data, check_labels
from ._losses import Series, as_losses, as_pair, not_finite, too_few

_STAKES = (0.9, 0.7, 0.5, 0.3, 0.15, 0.07, 0.03, 0.01)


@dataclasses.dataclass(frozen=True, repr=False)
class EValues:
    """The result of `e_values`. Where there is a `reason`, the evidence is NaN."""

    for_a: Series
    """After each case, the evidence against the null that `a` is no better than `b`."""
    for_b: Series
    is_bounded: bool
    """Whether the nulls are about mean losses."""
    reason: str | None = None

    @property
    def values(self) -> Series:
        """After each case, the evidence against the null that neither is better."""
        return self.for_a / 2 + self.for_b / 2

    @property
    def p_value(self) -> float:
        """One over the most evidence so far: two-sided, and valid whenever it is read."""
        return np.nan if self.reason else float(1 / self.values.max(initial=1))

    def first_rejection(self, alpha: float = 0.05) -> int | None:
        """The index of the first case at which `values` reaches `1 / alpha`."""
        checked_share(alpha, "alpha")
        reached = self.values >= 1 / alpha
        return int(reached.argmax()) if reached.any() else None

    def __repr__(self) -> str:
        title = f"E-values ({len(self.for_a)} cases)"
        if self.reason:
            return f"{title}: no test, because {self.reason}."
        if (first := self.first_rejection()) is None:
            verdict = "the difference could be noise so far"
        else:
            side = "a" if self.for_a[first] > self.for_b[first] else "b"
            verdict = f"the null fell at index {first}, in favour of {side}"
        null = (
            "a and b have the same expected loss"
            if self.is_bounded
            else "each is as likely as the other to win by any margin (`bound` tests mean losses)"
        )
        return (
            f"{title}: at the 5% level, {verdict}.\nNull: given the past, {null}.\n"
            f"Evidence now: {self.for_a[-1]:.3g} for a, {self.for_b[-1]:.3g} for b; "
            f"p = {self.p_value:.3g}, however often it is checked."
        )


def e_values(a: Data, b: Data, *, bound: Data | None = None, horizon: int = 1) -> EValues:
    """Compare two forecasters as the cases come in, and stop whenever the evidence suffices.

    Under the null, the evidence has mean at most 1 at any stopping time, so it ever reaches
    `1 / alpha` with probability at most `alpha`. With `d_t = a_t - b_t`, the null of `.for_a` is
    that for every `t`, given all that was known at `t - horizon`:

    - with `bound`: `E[d_t] >= 0`;
    - without: `P(d_t < -x) <= P(d_t > x)` for every `x >= 0`. This needs no moments, but it is
      about wins and their margins: a forecaster with rare, huge losses can be favoured. No test of
      the mean is possible for unbounded losses.

    The evidence is the mean over fixed stakes `s` of `prod_t (1 - s g_t)`. `g_t` is `d_t / bound`,
    or `d_t` over twice the mean size of the known differences, clipped to [-1, 1]. For a horizon
    `h`, it is averaged over the `h` series of every `h`-th case, with open bets counted as lost.

    **Arguments:**

    - `a`, `b`: losses on the same cases, in order of time, shape `(n,)`.
    - `bound`: on `|a - b|`, whatever the outcome: 1 for the binary Brier score. A number, or one
      for each case that was known when its forecasts were made. Never take it from the losses.
    - `horizon`: how many steps of the series the forecasts look ahead.

    **Returns:** `.for_a`, `.for_b` and the two-sided `.values`, shape `(n,)`; `.p_value` and
    `.first_rejection(alpha)`. For losses that are NaN or infinite they are NaN, with a `.reason`.

    **Reference:** Henzi and Ziegel (2022).
    """
    checked_count(horizon, "horizon")
    check_labels(a=a, b=b, bound=bound)
    a, b, rounding = as_pair(a, b)
    if reason := too_few(len(a), horizon) or not_finite(a, b):
        return EValues(np.full(len(a), np.nan), np.full(len(a), np.nan), bound is not None, reason)
    difference = np.where(np.abs(a - b) <= rounding, 0, a - b)
    if bound is None:
        scale = _usual_size(difference, horizon)
    else:
        scale = _checked_bound(bound, difference, rounding)
    size = np.maximum(scale, np.abs(difference))
    gains = np.divide(difference, size, out=np.zeros(len(a)), where=size > 0)
    return EValues(_wealth(-gains, horizon), _wealth(gains, horizon), bound is not None)


def _usual_size(difference: Series, horizon: int) -> Series:
    """Twice the mean size of the differences that were known when each forecast was made."""
    known = np.cumsum(np.abs(difference)) / np.arange(1, len(difference) + 1)
    return np.concatenate([np.zeros(horizon), 2 * known[:-horizon]])


def _checked_bound(bound: Data, difference: Series, rounding: Series) -> Series:
    limit, _ = as_losses(bound, "bound")
    if limit.shape not in ((), difference.shape) or not (np.isfinite(limit) & (limit >= 0)).all():
        raise ValueError(
            "`bound` must be a finite number that is not negative, or one for each case."
        )
    limit = np.broadcast_to(limit, difference.shape)
    if (broken := np.abs(difference) > limit + rounding).any():
        i = broken.argmax()
        raise ValueError(
            f"`bound` is {limit[i]:.6g}, but |a - b| is {abs(difference[i]):.6g} at index {i}."
        )
    return limit


def _wealth(gains: Series, h: int) -> Series:
    n = len(gains)
    rounds = np.pad(gains, (h, -n % h)).reshape(-1, h)  # a column for each series of bets
    total = np.zeros(n)
    for stake in _STAKES:
        with np.errstate(over="ignore"):
            wealth = np.exp(np.cumsum(np.log1p(stake * rounds), axis=0))
            # The other series stand at their last bet: in this round or the one before. Whoever
            # stops now may already know something of their next, so it counts as lost.
            others = np.zeros_like(wealth[1:])
            others[:, 1:] += np.cumsum(wealth[1:, :-1], axis=1)
            others[:, :-1] += np.cumsum(wealth[:-1, :0:-1], axis=1)[:, ::-1]
            total += (wealth[1:] + (1 - stake) * others).ravel()[:n]
    return total / (h * len(_STAKES))
