"""What was predicted, and the integrals that each form knows in closed form."""

from ._arrays import Data as Data
from ._arrays import Shape as Shape
from ._arrays import as_data as as_data
from ._arrays import common_batch_shape as common_batch_shape
from ._arrays import for_jax as for_jax
from ._arrays import shape_of as shape_of
from ._arrays import share_batch as share_batch
from ._base import Forecast as Forecast
from ._base import Requirement as Requirement
from ._bernoulli import Bernoulli as Bernoulli
from ._categorical import Categorical as Categorical
from ._categorical import ClassForecast as ClassForecast
from ._categorical import sum_tolerance as sum_tolerance
from ._domains import COUNT as COUNT
from ._domains import NON_NEGATIVE as NON_NEGATIVE
from ._domains import POSITIVE as POSITIVE
from ._domains import PROBABILITY as PROBABILITY
from ._domains import REAL as REAL
from ._domains import Domain as Domain
from ._domains import domains_of as domains_of
from ._domains import parameter as parameter
from ._ensemble import Ensemble as Ensemble
from ._ensemble import omits_nan as omits_nan
from ._quantiles import Quantiles as Quantiles
