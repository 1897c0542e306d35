"""The rules that every score follows, in one place.

A score is a `Formula` on floating JAX arrays. `score_cases` wraps it in the rules for types,
shapes, precision, host data, invalid input and masks.
"""

from ._average import average as average
from ._call import apply_to_vectors as apply_to_vectors
from ._call import as_mask as as_mask
from ._call import check_pairing as check_pairing
from ._call import score_cases as score_cases
from ._formula import Formula as Formula
from ._latitude import latitude_weights as latitude_weights
from ._violations import InvalidCaseError as InvalidCaseError
