"""Forecast hubs to scores and leaderboards, as Polars frames."""

from ._errors import InputError as InputError
from ._leaderboard import leaderboard as leaderboard
from ._leaderboard import score as score
from ._metrics import METRICS as METRICS
from ._metrics import main_metric as main_metric
from ._scoring import ScoredHub as ScoredHub
from ._scoring import score_forecasts as score_forecasts
