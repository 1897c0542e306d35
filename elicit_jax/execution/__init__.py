"""The rules that every score follows, and the one executor.

A score is a `Formula` on floating JAX arrays. `score_cases` wraps it in the rules for types,
shapes, precision, host data, invalid input and masks, and runs it. `evaluate` streams through that.
"""

from ._average import average as average
from ._average import is_bad_weight as is_bad_weight
from ._average import weighted as weighted
from ._call import apply_to_vectors as apply_to_vectors
from ._call import as_mask as as_mask
from ._call import check_pairing as check_pairing
from ._call import is_host_call as is_host_call
from ._call import score_cases as score_cases
from ._formula import Formula as Formula
from ._formula import Skeleton as Skeleton
from ._formula import split as split
from ._jaxprs import Trace as Trace
from ._jaxprs import trace as trace
from ._latitude import latitude_weights as latitude_weights
from ._overrides import ReadsTracer as ReadsTracer
from ._overrides import traces_of_overrides as traces_of_overrides
from ._slabs import Slab as Slab
from ._slabs import extent as extent
from ._slabs import own_part as own_part
from ._slabs import slabs as slabs
from ._stand_ins import Request as Request
from ._stand_ins import Source as Source
from ._stand_ins import StandIn as StandIn
from ._stand_ins import in_children as in_children
from ._stand_ins import is_library_function as is_library_function
from ._stand_ins import overridden as overridden
from ._stand_ins import replaying as replaying
from ._stand_ins import with_current_code as with_current_code
from ._stand_ins import with_stand_ins as with_stand_ins
from ._violations import InvalidCaseError as InvalidCaseError
from .streaming._cases import property_behind as property_behind
from .streaming._evaluate import evaluate as evaluate
from .streaming._progress import progress_bar as progress_bar
