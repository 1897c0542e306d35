"""Minimum-score estimation."""

from ._fit import fit as fit
from ._result import Fit as Fit
