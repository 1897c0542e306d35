"""Statistics of a distribution, their identification functions and their scores.

**Reference:** Frongillo and Kash (2015), "Vector-Valued Property Elicitation".
"""

from ._combinations import Linked as Linked
from ._combinations import Stack as Stack
from ._levels import Expectile as Expectile
from ._levels import Huber as Huber
from ._levels import Quantile as Quantile
from ._levels import elementwise as elementwise
from ._means import Expectation as Expectation
from ._means import Mean as Mean
from ._means import MeanVariance as MeanVariance
from ._means import Ratio as Ratio
from ._property import Property as Property
from ._score_checks import osband_matrix as osband_matrix
from ._score_checks import separability as separability
from ._var_es import VarEs as VarEs
from .derived import Derived as Derived
from .derived import StatisticError as StatisticError
from .derived import Verdict as Verdict
from .derived import audit_score as audit_score
from .derived import elicit as elicit
from .derived import identification as identification
