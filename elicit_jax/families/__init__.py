"""Parametric laws on the real line, and the wrappers that make new ones of them."""

from ._family import Family as Family
from ._normal import Normal as Normal
