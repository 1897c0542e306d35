"""Taking in forecasts and outcomes of a binary event."""

from typing import Any

import numpy as np
from scipy.special import expit

from ..forecasts import Bernoulli, Data, moved_onto
from ..properties import Mean, Property
from ._cases import as_floats, as_given


def are_probabilities(own: Property, report: np.ndarray, outcome: np.ndarray) -> bool:
    is_share = type(own) is Mean and not own.vector and report.min() >= 0 and report.max() <= 1
    return bool(is_share and np.all((outcome == 0) | (outcome == 1)))


def as_report(forecast: Data | Bernoulli, outcome: np.ndarray, name: str = "report") -> np.ndarray:
    """A bare array as it is, or the probabilities of a `Bernoulli`."""
    if not isinstance(forecast, Bernoulli):
        return as_floats(forecast, name)
    check_binary(outcome)
    if forecast.logit is not None:
        return expit(as_floats(forecast.logit, "logit"))
    prob = as_floats(forecast.prob, "prob")
    _refuse("prob", "lie in [0, 1]", prob, (prob < 0) | (prob > 1))
    return prob


def tied_with(report: Data | Bernoulli, outcome: Data, own: Property, name: str = "report") -> Any:
    """The report, moved onto the outcomes that it ties with where float32 meets float64."""
    if isinstance(report, Bernoulli) or isinstance(own, Mean):  # a mean has no jump at a tie
        return report
    return moved_onto(as_given(report, name), as_given(outcome, "outcome"))


def check_binary(outcome: np.ndarray) -> None:
    _refuse("outcome", "be 0 or 1", outcome, (outcome != 0) & (outcome != 1) & ~np.isnan(outcome))


def _refuse(name: str, need: str, values: np.ndarray, bad: np.ndarray) -> None:
    if bad.any():
        index = ", ".join(map(str, np.unravel_index(bad.argmax(), bad.shape))) or "()"
        raise ValueError(f"`{name}` must {need}, got {values[bad][0]} at index {index}.")
