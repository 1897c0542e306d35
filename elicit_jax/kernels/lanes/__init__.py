"""The lane compiler: a JAX function of one case becomes a loop with a case in each SIMD lane."""

from ._blocks import Layout as Layout
from ._case import Case as Case
from ._kernel import Kernel as Kernel
from ._machine import is_available as is_available
from ._numpy import Placed as Placed
from ._numpy import call as call
from ._primitive import OverCases as OverCases
from ._rewrites import REWRITES as REWRITES
from ._rewrites import ordered_bits as ordered_bits
