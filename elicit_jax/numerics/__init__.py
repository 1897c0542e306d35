"""Small functions whose values or derivatives need more care than JAX's own."""

from ._batches import Batch as Batch
from ._batches import Shape as Shape
from ._batches import aligned as aligned
from ._batches import over_batch as over_batch
from ._derivatives import divide as divide
from ._derivatives import jvp_of_moving as jvp_of_moving
from ._derivatives import magnitude as magnitude
from ._derivatives import nan_gradient_where as nan_gradient_where
from ._derivatives import ramp as ramp
from ._derivatives import tangent_only as tangent_only
from ._indicators import differs as differs
from ._indicators import exceeds as exceeds
from ._isolation import aligned_copy as aligned_copy
from ._isolation import aligned_empty as aligned_empty
from ._isolation import call_isolated as call_isolated
from ._isolation import private_copy as private_copy
from ._long_run import bartlett_weights as bartlett_weights
from ._long_run import lagged_products as lagged_products
from ._long_run import long_run_covariance as long_run_covariance
from ._long_run import newey_west_lags as newey_west_lags
from ._pinball import pinball as pinball
from ._pinball import times as times
from ._products import einsum as einsum
from ._weights import is_heaviest as is_heaviest
from ._weights import normalised as normalised
from ._weights import one_minus_squares as one_minus_squares
