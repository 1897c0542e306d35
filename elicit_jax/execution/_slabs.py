"""Cutting a batch into boxes, and finding a box in the arrays that broadcast to the batch."""

import itertools
import math
from collections.abc import Sequence

from ..forecasts import Shape

Slab = tuple[slice, ...]


def slabs(shape: Shape, most: int, order: Sequence[int] | None = None) -> list[Slab]:
    """Boxes of at most `most` entries that cover the shape. An empty shape gets one too.

    `order` lists the axes from the first to be cut to the last.
    """
    if not math.prod(shape):
        return [tuple(slice(0, size) for size in shape)]
    order = range(len(shape)) if order is None else order
    cuts = {}
    for axis in reversed(order):
        size, step = shape[axis], max(most, 1)
        cuts[axis] = [slice(start, min(start + step, size)) for start in range(0, size, step)]
        most //= size
    boxes = (dict(zip(order, box, strict=True)) for box in itertools.product(*map(cuts.get, order)))  # pyright: ignore
    return [tuple(box[axis] for axis in range(len(shape))) for box in boxes]


def extent(slab: Slab) -> Shape:
    return tuple(cut.stop - cut.start for cut in slab)


def own_part(slab: Slab, shape: Shape) -> Slab:
    """The slab in an array whose batch shape broadcasts from the last axis."""
    cuts = zip(slab[len(slab) - len(shape) :], shape, strict=True)
    return tuple(slice(0, 1) if size == 1 else cut for cut, size in cuts)
