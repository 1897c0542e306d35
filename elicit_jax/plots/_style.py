"""What all plots share: their axes, their colours, and the treatment of users' labels."""

from typing import TYPE_CHECKING

from .._extras import needs_extra
from .._printable import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's palette for colour-blind readers, without its yellow, which is faint on white."""


def new_axes(ax: "Axes | None" = None) -> "Axes":
    """The axes that were given, or those of a new pyplot figure."""
    if ax is not None:
        return ax
    with needs_extra("plot"):
        from matplotlib import pyplot
    return pyplot.subplots(layout="constrained")[1]


def as_text(label: str) -> str:
    """A label that Matplotlib shows as it is written.

    Dollar signs would start mathtext, a leading underscore would hide it from a legend, and
    control characters have no glyph.
    """
    escaped = printable(str(label)).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{escaped}" if escaped.startswith("_") else escaped
