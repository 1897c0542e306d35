"""Taking in forecasts and outcomes of a binary event."""

import numpy as np
from scipy.special import expit

from ..forecasts import Bernoulli
from ._cases import as_floats


def probabilities_of(forecast: Bernoulli, outcome: np.ndarray) -> np.ndarray:
    check_binary(outcome)
    if forecast.logit is not None:
        return expit(as_floats(forecast.logit, "logit"))
    prob = as_floats(forecast.prob, "prob")
    _refuse("prob", "lie in [0, 1]", prob, (prob < 0) | (prob > 1))
    return prob


def check_binary(outcome: np.ndarray) -> None:
    _refuse("outcome", "be 0 or 1", outcome, (outcome != 0) & (outcome != 1) & ~np.isnan(outcome))


def _refuse(name: str, need: str, values: np.ndarray, bad: np.ndarray) -> None:
    if bad.any():
        index = ", ".join(map(str, np.unravel_index(bad.argmax(), bad.shape))) or "()"
        raise ValueError(f"`{name}` must {need}, got {values[bad][0]} at index {index}.")
