"""Proper scoring rules and elicitation on JAX: differentiable, accurate and fast."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from . import entropies as entropies
from . import properties as properties
from .batch import evaluate as evaluate
from .contract import average as average
from .contract import latitude_weights as latitude_weights
from .entropies import DensityEntropy as DensityEntropy
from .entropies import Entropy as Entropy
from .entropies import LogDensity as LogDensity
from .entropies import audit as audit
from .entropies import make_coherent as make_coherent
from .estimation import fit as fit
from .families import GEV as GEV
from .families import GPD as GPD
from .families import Beta as Beta
from .families import Binomial as Binomial
from .families import Censored as Censored
from .families import Distribution as Distribution
from .families import Exponential as Exponential
from .families import Family as Family
from .families import Gamma as Gamma
from .families import Hypergeometric as Hypergeometric
from .families import Laplace as Laplace
from .families import Logistic as Logistic
from .families import LogLaplace as LogLaplace
from .families import LogLogistic as LogLogistic
from .families import LogNormal as LogNormal
from .families import Mixture as Mixture
from .families import MultivariateNormal as MultivariateNormal
from .families import NegativeBinomial as NegativeBinomial
from .families import Normal as Normal
from .families import Poisson as Poisson
from .families import StudentT as StudentT
from .families import Transformed as Transformed
from .families import Truncated as Truncated
from .families import TwoPieceExponential as TwoPieceExponential
from .families import TwoPieceNormal as TwoPieceNormal
from .families import Uniform as Uniform
from .families import kernel_density as kernel_density
from .forecasts import Bernoulli as Bernoulli
from .forecasts import Categorical as Categorical
from .forecasts import Ensemble as Ensemble
from .forecasts import Quantiles as Quantiles
from .forecasts import TabulatedCdf as TabulatedCdf
from .forecasts import VectorEnsemble as VectorEnsemble
from .properties import Property as Property
from .properties import elicit as elicit
from .properties import identification as identification
from .scores import WisParts as WisParts
from .scores import brier_score as brier_score
from .scores import censored_log_score as censored_log_score
from .scores import conditional_log_score as conditional_log_score
from .scores import crps as crps
from .scores import dawid_sebastiani_score as dawid_sebastiani_score
from .scores import energy_score as energy_score
from .scores import error_spread_score as error_spread_score
from .scores import hyvarinen_score as hyvarinen_score
from .scores import interval_score as interval_score
from .scores import kernel_score as kernel_score
from .scores import log_score as log_score
from .scores import power_score as power_score
from .scores import pseudospherical_score as pseudospherical_score
from .scores import quadratic_score as quadratic_score
from .scores import quantile_score as quantile_score
from .scores import ranked_log_score as ranked_log_score
from .scores import rps as rps
from .scores import scaled_crps as scaled_crps
from .scores import spherical_score as spherical_score
from .scores import variogram_score as variogram_score
from .scores import wis as wis
from .scores import wis_parts as wis_parts

if TYPE_CHECKING:
    from . import compare as compare
    from . import diagnostics as diagnostics
    from . import tables as tables
    from . import xarray as xarray

# These import Polars, xarray or SciPy's statistics, so they load on first use.
_ON_FIRST_USE = ("compare", "diagnostics", "tables", "xarray")


def __getattr__(name: str) -> ModuleType:
    if name in _ON_FIRST_USE:
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
