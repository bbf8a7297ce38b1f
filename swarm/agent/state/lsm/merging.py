"""Reads several sorted layers as one, in which a newer layer's row hides an older one's.

A layer records a deletion as a *tombstone*, a row whose value is None. Rows are handled a block at
a time, with dicts and slices, so that Python runs few instructions for each.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

Row = tuple[bytes, bytes]
Writes = dict[bytes, bytes | None]

# It sorts after every key, and after every key that has a given prefix when it is added to that.
END = b"\xff" * 128
# What a row takes in memory beside its bytes. The work of sorting it is in proportion too.
ROW_OVERHEAD_BYTES = 100


class Block(NamedTuple):
    """Some rows that follow each other in one layer. There is at least one."""

    keys: list[bytes]
    values: list[bytes | None]


# Gives the first block that has a key at or after the given one, if there is any.
Layer = Callable[[bytes], Block | None]


def weight_of(keys: Collection[bytes], values: Collection[bytes | None]) -> int:
    """About how many bytes of memory these rows take."""
    size = sum(map(len, keys)) + sum(map(len, filter(None, values)))
    return size + len(keys) * ROW_OVERHEAD_BYTES


class KeyRanges:
    """A set of ranges of keys. Each includes its start and leaves out its end."""

    def __init__(self) -> None:
        self._bounds: list[bytes] = []  # In order: a start, its end, the next start, and so on.

    def __len__(self) -> int:
        return len(self._bounds) // 2

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        return zip(self._bounds[::2], self._bounds[1::2], strict=True)

    def __contains__(self, key: bytes) -> bool:
        return bisect_right(self._bounds, key) % 2 == 1

    def add(self, start: bytes, end: bytes) -> None:
        """Joins the range with any that it overlaps or touches."""
        if start < end:
            first, last = bisect_left(self._bounds, start), bisect_right(self._bounds, end)
            # A bound at an odd place lies within a range that we have, whose own bound stays.
            bounds = [bound for bound, place in ((start, first), (end, last)) if place % 2 == 0]
            self._bounds[first:last] = bounds

    def skip(self, key: bytes) -> bytes:
        """The first key from this one on that is in no range."""
        place = bisect_right(self._bounds, key)
        return self._bounds[place] if place % 2 else key


def merged(
    layers: Sequence[Layer], start: bytes, end: bytes = END, skipped: KeyRanges | None = None
) -> Iterator[Writes]:
    """The rows of the layers, given oldest first, from `start` on and in batches.

    The batches are in order, and the rows within one are not. The last may reach beyond `end`, and
    any may reach into a range that is `skipped`.
    """
    heads: list[tuple[Layer, Block | None]] = [(layer, None) for layer in layers]
    while (start := skipped.skip(start) if skipped else start) < end:
        blocks = []
        for layer, block in heads:
            if block is None or block.keys[-1] < start:
                block = layer(start)
            if block is not None:
                blocks.append((layer, block))
        if not blocks:
            return
        # Up to this key, these blocks hold all that their layers have.
        last = min(block.keys[-1] for _, block in blocks)
        rows: Writes = {}
        for _, (keys, values) in blocks:
            first, stop = bisect_left(keys, start), bisect_right(keys, last)
            rows.update(zip(keys[first:stop], values[first:stop], strict=True))
        yield rows
        heads = list(blocks)
        start = last + b"\0"
