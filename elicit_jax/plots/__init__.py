"""Arrays to Matplotlib axes."""

from ._marks import band as band
from ._marks import bars as bars
from ._marks import curve as curve
from ._marks import curve_with_jumps as curve_with_jumps
from ._marks import diagonal as diagonal
from ._marks import dots as dots
from ._marks import finished as finished
from ._marks import labelled_axes as labelled_axes
from ._marks import marginal_histogram as marginal_histogram
from ._marks import reference_level as reference_level
from ._marks import reference_range as reference_range
from ._style import COLOURS as COLOURS
from ._style import as_text as as_text
from ._style import new_axes as new_axes
