"""The marks that plots are made of. Every label is shown as plain text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from ._style import COLOURS, as_text, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Vector = Float[np.ndarray, " n"]

_COLUMNS = 1000
_MOST_MARKERS = 30
_MOST_INSIDE = 8
_CURVE = "curve"
_GREY = "0.35"
# A curve differs from its neighbours in more than colour. With 7 colours, 56 curves all differ.
_GAPS = ((5, 1.5), (1.5, 1), (5, 1, 1, 1), (2.5, 2.5), (9, 1.5), (1, 2.5), (4, 1, 1, 1, 1, 1))
_DASHES = ("-", *((0, pattern) for pattern in _GAPS))
_MARKERS = "os^Dv"


def labelled_axes(ax: "Axes | None", x_label: str, y_label: str) -> "Axes":
    """The axes that were given, or new ones, with these labels."""
    ax = new_axes(ax)
    ax.set(xlabel=as_text(x_label), ylabel=as_text(y_label))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def finished(ax: "Axes", *, from_zero: bool = False) -> "Axes":
    """Add a legend with one entry for each label, beside the axes if it is long."""
    handles, labels = ax.get_legend_handles_labels()
    if entries := dict(zip(labels, handles, strict=True)):
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": -(-len(entries) // 25)}
        place: dict[str, Any] = beside if len(entries) > _MOST_INSIDE else {"loc": "best"}
        ax.legend(entries.values(), entries.keys(), fontsize="small", edgecolor="none", **place)
    if from_zero:
        ax.set_ylim(0, 1.2 * ax.dataLim.ymax or 1)  # with room for the legend
    return ax


def curve(ax: "Axes", x: Vector, y: Vector, label: Any = None) -> None:
    """A line in the next style. A long one keeps only what a screen can show."""
    order = np.argsort(x, kind="stable")
    style = _next_style(ax, label, has_markers=len(x) <= _MOST_MARKERS)
    ax.plot(*_thinned(x[order], y[order]), **style)


def curve_with_jumps(ax: "Axes", x: Vector, before: Vector, at: Vector, label: Any = None) -> None:
    """A line through a function's limits from the left and its values."""
    curve(ax, np.repeat(x, 2), np.column_stack([before, at]).ravel(), label)


def band(ax: "Axes", x: Vector, lower: Vector, upper: Vector, label: str) -> None:
    """A shaded range, in the colour of the curve that is drawn next."""
    colour, label = _next_style(ax, None, False)["color"], as_text(label)
    x, lower, upper = np.array([x, lower, upper])[:, np.argsort(x)]
    if len(x) == 1:
        ax.vlines(x, lower, upper, color=colour, alpha=0.2, linewidth=8, label=label)
    else:
        ax.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0, label=label)


def diagonal(ax: "Axes", low: float, high: float) -> None:
    """The line on which both axes agree."""
    ax.plot([low, high], [low, high], color=_GREY, linewidth=0.8, zorder=1.5)


def reference_level(ax: "Axes", y: float, label: str | None = None) -> None:
    """A level line across the axes."""
    ax.axhline(y, color="black", linewidth=0.8, label=label and as_text(label))


def reference_range(ax: "Axes", lower: float, upper: float, label: str) -> None:
    """Two dotted level lines."""
    for y in (lower, upper):
        ax.axhline(y, color="black", linewidth=0.8, linestyle=":", label=as_text(label))
    ax.update_datalim([(0, upper)], updatex=False)


def bars(ax: "Axes", edges: Vector, heights: Vector) -> None:
    """A histogram, whose bars are set apart if they are few."""
    ax.stairs(heights, edges, fill=True, color=COLOURS[5])
    if len(heights) <= 100:
        ax.vlines(edges[1:-1], 0, np.maximum(heights[1:], heights[:-1]), "white", linewidth=0.8)
    ax.set_xlim(edges[0], edges[-1])


def marginal_histogram(ax: "Axes", values: Vector, weights: Vector) -> None:
    """A low grey histogram along the horizontal axis, on a scale of its own."""
    low, high = values.min(), values.max()
    if low < high:
        edges = np.linspace(low, high, int(np.clip(len(values) ** 0.5, 5, 40)) + 1)
        heights = np.bincount(edges[1:-1].searchsorted(values), weights, len(edges) - 1)
        style = {"color": "0.82", "linewidth": 0, "zorder": 0.5, "label": "Share of forecasts"}
        heights = np.append(heights, 0) * 0.12 / heights.max()
        ax.fill_between(edges, heights, step="post", transform=ax.get_xaxis_transform(), **style)


def dots(ax: "Axes", names: Sequence[str], values: Vector, reach: float, label: str) -> None:
    """A named row for each value, over a shaded range about 0."""
    ax.axvspan(-reach, reach, color=COLOURS[0], alpha=0.15, linewidth=0, label=as_text(label))
    ax.axvline(0, color="black", linewidth=0.8)
    ax.plot(values, np.arange(len(names)), "o", color=COLOURS[0])
    ax.set_yticks(np.arange(len(names)), [as_text(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -1)


def _next_style(ax: "Axes", label: Any, has_markers: bool) -> dict[str, Any]:
    count = sum((line.get_gid() or "").startswith(_CURVE) for line in ax.lines)
    return {
        "color": COLOURS[count % len(COLOURS)],
        "linestyle": _DASHES[count % len(_DASHES)],
        "marker": _MARKERS[count % len(_MARKERS)] if has_markers else None,
        "markersize": 4,
        "label": None if label is None else as_text(label),
        "gid": f"{_CURVE}{count}",
    }


def _thinned(x: Vector, y: Vector) -> tuple[Vector, Vector]:
    """The first, least, greatest and last value in each of many narrow columns."""
    if len(x) <= 8 * _COLUMNS:
        return x, y
    # Columns of equal count keep the detail where an outlier has stretched the axis.
    by_width = x.searchsorted(np.linspace(x[0], x[-1], _COLUMNS))
    first = np.union1d(by_width, np.arange(0, len(x), len(x) // _COLUMNS + 1))
    last = np.append(first[1:], len(x)) - 1
    low, high = np.minimum.reduceat(y, first), np.maximum.reduceat(y, first)
    inner = np.where(y[first] <= y[last], [low, high], [high, low])
    xs, ys = [x[first], x[first], x[last], x[last]], [y[first], *inner, y[last]]
    return np.column_stack(xs).ravel(), np.column_stack(ys).ravel()
