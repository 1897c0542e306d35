"""Special functions that keep their digits in float32, in their derivatives too.

They choose among formulas with a single `where`, and some loop as long as the data needs. So they
are differentiable in forward mode only, to any order: call them inside `kernels.casewise`.
"""

from ._bisection import first_where as first_where
from ._elementary import clamp as clamp
from ._elementary import exp_or_zero as exp_or_zero
from ._elementary import expm1_ratio as expm1_ratio
from ._elementary import fold as fold
from ._elementary import log1mexp as log1mexp
from ._elementary import log1p_ratio as log1p_ratio
from ._elementary import log_add as log_add
from ._elementary import log_or_least as log_or_least
from ._elementary import one_minus_exp as one_minus_exp
from ._elementary import polynomial as polynomial
from ._elementary import power_series as power_series
from ._elementary import times_log as times_log
from ._error_function import scaled_erfc as scaled_erfc
from ._gamma import LOG_ROOT_TWO_PI as LOG_ROOT_TWO_PI
from ._gamma import log_beta as log_beta
from ._gamma import log_beta_kernel as log_beta_kernel
from ._gamma import log_gamma as log_gamma
from ._gamma import log_gamma_kernel as log_gamma_kernel
from ._gamma import log_half_step as log_half_step
from ._gamma import zeta as zeta
from ._incomplete import Tail as Tail
from ._incomplete import beta_fraction as beta_fraction
from ._incomplete import both_log_tails as both_log_tails
from ._incomplete import incomplete_beta as incomplete_beta
from ._incomplete import incomplete_gamma as incomplete_gamma
from ._incomplete import upper_gamma_fraction as upper_gamma_fraction
from ._quadrature import Rule as Rule
from ._quadrature import double_exponential_rule as double_exponential_rule
from ._quadrature import half_line_rule as half_line_rule
from ._quadrature import panel_nodes as panel_nodes
from ._slopes import with_slopes as with_slopes
