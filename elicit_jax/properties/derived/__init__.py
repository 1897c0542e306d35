"""From any statistic to its identification function, a verdict and a score."""

from ._audit import audit_score as audit_score
from ._derived import Derived as Derived
from ._elicit import elicit as elicit
from ._elicit import identification as identification
from ._statistic import StatisticError as StatisticError
from ._statistic import make_statistic as make_statistic
from ._verdict import Verdict as Verdict
