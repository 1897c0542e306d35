"""Arrays to Matplotlib axes."""

from ._style import COLOURS as COLOURS
from ._style import as_text as as_text
from ._style import new_axes as new_axes
