"""Comparing forecasters by their scores."""

from ._bootstrap import Interval as Interval
from ._bootstrap import bootstrap_interval as bootstrap_interval
from ._confidence_set import ConfidenceSet as ConfidenceSet
from ._confidence_set import model_confidence_set as model_confidence_set
from ._diebold_mariano import DieboldMariano as DieboldMariano
from ._diebold_mariano import Method as Method
from ._diebold_mariano import diebold_mariano as diebold_mariano
from ._e_values import EValues as EValues
from ._e_values import e_values as e_values
from ._multiplicity import Adjustment as Adjustment
from ._multiplicity import adjust_p_values as adjust_p_values
from ._relative_skill import relative_skill as relative_skill
from ._relative_skill import skill_score as skill_score
