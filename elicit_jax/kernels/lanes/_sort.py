"""Sorting each lane's row by a fixed network of comparisons, so that the lanes never diverge."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from ._arrays import Buffer, Value, for_each
from ._code import Code, Index, Register

Comparators = Sequence[tuple[int, int]]
Entry = list[Register]
"""The keys at one place, and then what moves with them."""

_LONGEST_UNROLLED = 64  # vectors in all, which is few enough to compile quickly
_GROUP = 16  # vectors that stay in registers between a load and a store


def network(size: int) -> Comparators:
    """Batcher's odd-even merge sort, depth first so that few values are in use at once."""

    def merge(wires: range) -> Iterator[tuple[int, int]]:
        if len(wires) == 2:
            yield wires[0], wires[1]
            return
        yield from merge(wires[::2])
        yield from merge(wires[1::2])
        yield from zip(wires[1:-1:2], wires[2::2], strict=True)

    def sort(wires: range) -> Iterator[tuple[int, int]]:
        if len(wires) > 1:
            yield from sort(wires[: len(wires) // 2])
            yield from sort(wires[len(wires) // 2 :])
            yield from merge(wires)

    # Wires beyond the size would hold the largest key, and never move.
    return [(i, j) for i, j in sort(range(1 << (size - 1).bit_length())) if j < size]


def sort(code: Code, arrays: Sequence[Value], key_count: int) -> list[Value]:
    """Along the last axis, by signed integers. Ties end in any order."""
    *outer, m = arrays[0].shape
    is_short = m * len(arrays) <= _LONGEST_UNROLLED or m <= _GROUP
    length = m if is_short else m + -m % _GROUP + 1
    buffers = [Buffer(code, (*outer, length), x.dtype) for x in arrays]

    def one_row(*index: Index) -> None:
        row = _Row(code, buffers, index, key_count)
        for x, buffer in zip(arrays, buffers, strict=True):
            own = Value(code, (m,), x.dtype, functools.partial(x, *index), x.cost)
            buffer.fill(own, *index)
        if is_short:
            row.exchange(range(m), network(m))
            return
        for place in range(m, length):
            for buffer in buffers[:key_count]:
                buffer.set(code.constant(np.iinfo(buffer.dtype).max, buffer.dtype), *index, place)
        row.merge_groups(length - 1)

    for_each(code, tuple(outer), np.inf, one_row)
    return [Value(code, x.shape, x.dtype, own.get) for x, own in zip(arrays, buffers, strict=True)]


class _Row:
    def __init__(
        self, code: Code, buffers: Sequence[Buffer], index: Sequence[Index], key_count: int
    ) -> None:
        self.code, self.buffers, self.index, self.key_count = code, buffers, index, key_count

    def exchange(self, places: Sequence[Index], comparators: Comparators) -> None:
        """Load the entries at these places, put each pair in order, and store them."""
        entries: dict[int, Entry] = {}
        for i, j in comparators:
            low, high = (entries.get(k) or self._load(places[k]) for k in (i, j))
            entries[i], entries[j] = self._ordered(low, high)
        for k, entry in sorted(entries.items()):
            for buffer, x in zip(self.buffers, entry, strict=True):
                buffer.set(x, *self.index, places[k])

    def _load(self, place: Index) -> Entry:
        return [buffer.get(*self.index, place) for buffer in self.buffers]

    def _ordered(self, low: Entry, high: Entry) -> tuple[Entry, Entry]:
        code, pairs = self.code, list(zip(low, high, strict=True))
        first = [code.intrinsic(name, *pairs[0]) for name in ("smin", "smax")]
        if len(pairs) == 1:
            return first[:1], first[1:]
        swaps = code.binary("icmp sgt", *pairs[self.key_count - 1])
        for a, b in reversed(pairs[: self.key_count - 1]):
            swaps = code.select(code.binary("icmp eq", a, b), swaps, code.binary("icmp sgt", a, b))
        return (
            [first[0], *(code.select(swaps, b, a) for a, b in pairs[1:])],
            [first[1], *(code.select(swaps, a, b) for a, b in pairs[1:])],
        )

    def merge_groups(self, length: int) -> None:
        """Sort groups, then merge runs of twice the size in turn, as a bitonic sort does.

        Every comparison moves the larger key up. So the one entry at `length`, which holds the
        largest key, can stand for all the places up to the next power of two.
        """
        code, groups = self.code, length // _GROUP

        def in_groups(comparators: Comparators) -> None:
            def group(k: Index) -> None:
                self.exchange([code.affine(k, _GROUP, i) for i in range(_GROUP)], comparators)

            code.repeat(groups, group)

        in_groups(network(_GROUP))
        run = 2 * _GROUP
        while run < 2 * length:
            span = run
            while span > _GROUP:
                count = min(_GROUP, span // _GROUP)
                self._merge_pass(length, count, span // count, is_first=span == run)
                span //= count
            in_groups(_halvings(_GROUP, _GROUP))
            run *= 2

    def _merge_pass(self, length: int, count: int, stride: int, is_first: bool) -> None:
        """The steps of a merge among `count` entries that lie `stride` apart.

        The first step of a merge compares each entry with its mirror image in the run.
        """
        code, half, span = self.code, count // 2, count * stride
        mirrored = [(i, count - 1 - i) for i in range(half)] + _halvings(count, half)
        comparators = mirrored if is_first else _halvings(count, count)

        def group(run: Index, offset: Index) -> None:
            offsets = offset, code.affine(offset, -1, stride - 1) if is_first else offset
            start = code.affine(run, span, 0)
            places = [
                code.affine(start, 1, code.affine(offsets[i >= half], 1, i * stride))
                for i in range(count)
            ]
            self.exchange(
                [code.clamp(p, length) if length % span else p for p in places], comparators
            )

        code.repeat(
            -(-length // span), lambda run: code.repeat(stride, functools.partial(group, run))
        )


def _halvings(count: int, span: int) -> list[tuple[int, int]]:
    """Compare the halves of each `span` entries, then the halves of those, down to neighbours."""
    gaps = [span >> level for level in range(1, span.bit_length())]
    return [(i, i + gap) for gap in gaps for i in range(count) if not i & gap]
