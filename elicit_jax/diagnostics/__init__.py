"""Why a forecaster scores as it does: calibration, discrimination and dominance."""

from ._calibration import CalibrationTest as CalibrationTest
from ._calibration import calibration_test as calibration_test
from ._consistency import Band as Band
from ._corp import Corp as Corp
from ._corp import corp as corp
from ._coverage import Coverage as Coverage
from ._coverage import coverage as coverage
from ._crps_by_threshold import CrpsByThreshold as CrpsByThreshold
from ._crps_by_threshold import crps_by_threshold as crps_by_threshold
from ._histograms import Pit as Pit
from ._histograms import RankHistogram as RankHistogram
from ._histograms import pit as pit
from ._histograms import rank_histogram as rank_histogram
from ._murphy import Murphy as Murphy
from ._murphy import murphy as murphy
from ._murphy_pairs import Dominance as Dominance
from ._murphy_pairs import MurphyDifference as MurphyDifference
from ._roc import Roc as Roc
from ._roc import roc as roc
from ._spread_skill import SpreadSkill as SpreadSkill
from ._spread_skill import spread_skill as spread_skill
