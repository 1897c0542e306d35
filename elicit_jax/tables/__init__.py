"""Forecast hubs and tables to scores and leaderboards, as Polars frames."""

from ._comparison import compare as compare
from ._errors import InputError as InputError
from ._errors import SkippedFileWarning as SkippedFileWarning
from ._leaderboard import leaderboard as leaderboard
from ._leaderboard import score as score
from ._leaderboard import why_unscaled as why_unscaled
from ._metrics import METRICS as METRICS
from ._options import Options as Options
from ._result import ScoredHub as ScoredHub
from ._scoring import score_forecasts as score_forecasts
from ._writing import check_destination as check_destination
from ._writing import csv_text as csv_text
from ._writing import write_scores as write_scores
from .layouts import inputs_of as inputs_of
