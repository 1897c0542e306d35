"""Scoring more cases than fit in memory, on one device or several."""

from ._cases import property_behind as property_behind
from ._evaluate import evaluate as evaluate
from ._pipeline import in_order as in_order
from ._pipeline import progress_bar as progress_bar
