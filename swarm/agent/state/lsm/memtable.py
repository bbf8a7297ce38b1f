"""The rows of one table that are in the journal and not yet in a run."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from swarm.agent.state.lsm.merging import Block, Row, Writes

_BLOCK_ROWS = 64
# To insert or delete one key moves the keys after it, which costs as much as to sort some of them.
_MOST_SINGLE_CHANGES = 200


class Memtable:
    """The latest committed rows, with a tombstone for each deletion.

    Many tables are seldom scanned, so the keys are kept in order only from the first scan on.
    """

    def __init__(self) -> None:
        self.rows: Writes = {}
        self._live: list[bytes] | None = None  # The keys that are not deleted, in order.
        self._unsorted: set[bytes] = set()  # The keys that have changed since `_live` was right.

    def apply(self, writes: Writes) -> None:
        self.rows.update(writes)
        if self._live is not None:
            self._unsorted.update(writes)

    def scan(self, start: bytes, end: bytes) -> Iterator[Row]:
        """The rows that are not deleted. The iterator must not outlive the next `apply`."""
        keys = self._live
        if keys is None or self._unsorted:
            keys = self._sort()
        for place in range(bisect_left(keys, start), len(keys)):
            key = keys[place]
            if key >= end:
                return
            value = self.rows[key]
            assert value is not None
            yield key, value

    def _sort(self) -> list[bytes]:
        rows, keys, changed = self.rows, self._live, self._unsorted
        if keys is None:
            keys = sorted([key for key, value in rows.items() if value is not None])
        elif len(changed) > max(_MOST_SINGLE_CHANGES, len(keys) // 32):
            keys = [key for key in keys if key not in changed]
            keys += [key for key in changed if rows[key] is not None]
            keys.sort()
        else:
            for key in changed:
                place = bisect_left(keys, key)
                is_listed = place < len(keys) and keys[place] == key
                if rows[key] is None and is_listed:
                    del keys[place]
                elif rows[key] is not None and not is_listed:
                    keys.insert(place, key)
        self._live = keys
        self._unsorted = set()
        return keys


class FrozenMemtable:
    """The rows that a checkpoint is writing out. Until it is done, they are read as a layer."""

    def __init__(self, rows: Writes) -> None:
        self.rows = rows

    @cached_property
    def keys(self) -> list[bytes]:
        """In order, with those of the tombstones."""
        return sorted(self.rows)

    def block_at(self, start: bytes) -> Block | None:
        first = bisect_left(self.keys, start)
        keys = self.keys[first : first + _BLOCK_ROWS]
        return Block(keys, [self.rows[key] for key in keys]) if keys else None
