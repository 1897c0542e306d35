"""Every ratio of a run in one picture."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from .results import Row

_MARKS = {
    "jit": ("o", "#0072B2"),
    "grad": ("^", "#D55E00"),
    "numpy": ("s", "#009E73"),
    "call": ("D", "#000000"),
}
_ROWS_PER_COLUMN = 60


def draw(rows: Sequence[Row], title: str, path: Path) -> None:
    shown = [row for row in rows if row.ratio and row.call in _MARKS]
    works = list(dict.fromkeys(row.work for row in shown))
    count = max(1, -(-len(works) // _ROWS_PER_COLUMN))
    height = max(1, -(-len(works) // count))
    figure = Figure((6 * count, 1.6 + 0.17 * height), layout="constrained")
    handles = {}
    for i, axes in enumerate(figure.subplots(1, count, sharex=True, squeeze=False)[0]):
        own = works[i * height : (i + 1) * height]
        for call, (marker, colour) in _MARKS.items():
            points = [
                (r.ratio, own.index(r.work)) for r in shown if r.call == call and r.work in own
            ]
            if points:
                handles[call] = axes.scatter(*zip(*points, strict=True), 16, colour, marker=marker)
        by_hand = {row.work for row in shown} - {r.work for r in shown if r.is_beside_library}
        labels = [work + " *" * (work in by_hand) for work in own]
        axes.set_yticks(range(len(own)), labels, fontsize=8, parse_math=False)
        axes.set(xscale="log", ylim=(height, -1), xlabel="Fastest peer's time over ours")
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.axvline(1, color="black", linewidth=1)
        axes.grid(alpha=0.25)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=len(_MARKS))
    figure.suptitle(f"{title}\n* beside hand-written JAX", fontsize=9)
    figure.savefig(path, dpi=110)
