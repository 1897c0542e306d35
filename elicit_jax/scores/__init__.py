"""The named scores. Each is a loss: `score(forecast, outcome)`, unreduced, lower is better."""

from ._classes import brier_score as brier_score
from ._classes import ranked_log_score as ranked_log_score
from ._classes import rps as rps
from ._crps import crps as crps
from ._crps import scaled_crps as scaled_crps
from ._density import hyvarinen_score as hyvarinen_score
from ._density import log_score as log_score
from ._kernel import kernel_score as kernel_score
from ._moments import dawid_sebastiani_score as dawid_sebastiani_score
from ._moments import error_spread_score as error_spread_score
from ._norms import power_score as power_score
from ._norms import pseudospherical_score as pseudospherical_score
from ._norms import quadratic_score as quadratic_score
from ._norms import spherical_score as spherical_score
from ._quantiles import WisParts as WisParts
from ._quantiles import interval_score as interval_score
from ._quantiles import quantile_score as quantile_score
from ._quantiles import wis as wis
from ._quantiles import wis_parts as wis_parts
from ._regions import censored_log_score as censored_log_score
from ._regions import conditional_log_score as conditional_log_score
from ._vectors import energy_score as energy_score
from ._vectors import variogram_score as variogram_score
