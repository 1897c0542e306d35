"""Parametric laws on the real line, and the wrappers that make new ones of them."""

from ._beta import Beta as Beta
from ._binomial import Binomial as Binomial
from ._binomial import NegativeBinomial as NegativeBinomial
from ._censored import Censored as Censored
from ._distribution import Distribution as Distribution
from ._extremes import GEV as GEV
from ._extremes import GPD as GPD
from ._family import Family as Family
from ._gamma import Exponential as Exponential
from ._gamma import Gamma as Gamma
from ._hypergeometric import Hypergeometric as Hypergeometric
from ._laplace import Laplace as Laplace
from ._log_families import LogLaplace as LogLaplace
from ._log_families import LogLogistic as LogLogistic
from ._log_families import LogNormal as LogNormal
from ._logistic import Logistic as Logistic
from ._mixture import Mixture as Mixture
from ._normal import Normal as Normal
from ._poisson import Poisson as Poisson
from ._student_t import StudentT as StudentT
from ._transformed import Transformed as Transformed
from ._truncated import Truncated as Truncated
from ._two_piece import TwoPieceExponential as TwoPieceExponential
from ._two_piece import TwoPieceNormal as TwoPieceNormal
from ._uniform import Uniform as Uniform
