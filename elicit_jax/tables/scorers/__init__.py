"""Scoring the forecasts of one output type, each with a file of its own."""

from typing import NamedTuple

from ._cdf import score_cdf
from ._events import score_binary, score_pmf
from ._joint import JOINT as JOINT
from ._joint import score_joint as score_joint
from ._parts import COUNT as COUNT
from ._parts import CROSSES as CROSSES
from ._parts import HITS as HITS
from ._parts import POINTS as POINTS
from ._parts import SET as SET
from ._parts import Scorer
from ._parts import unscored as unscored
from ._points import score_points
from ._quantiles import score_quantiles
from ._samples import score_samples


class OutputType(NamedTuple):
    score: Scorer
    outcome: str
    """The form of its outcomes in a `Truth`. Numbers are transformed, with their forecasts."""


OUTPUT_TYPES = {
    "quantile": OutputType(score_quantiles, "number"),
    "sample": OutputType(score_samples, "number"),
    "mean": OutputType(score_points("squared_error"), "number"),
    "median": OutputType(score_points("absolute_error"), "number"),
    "point": OutputType(score_points("absolute_error", "squared_error"), "number"),
    "cdf": OutputType(score_cdf, "threshold"),
    "pmf": OutputType(score_pmf, "category"),
    "binary": OutputType(score_binary, "category"),
}
