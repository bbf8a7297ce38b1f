"""One table of sorted keys, and the way of a read through its layers.

A write is first *pending*. A commit sets the pending writes apart, and they are then *flushing*,
while new ones gather behind them. Once in the journal they are *committed*, and go from the
memtable through a frozen memtable into a run. A read asks these in that order, newest first.

`get` sees every write. `scan` sees only what is committed, and its iterator must not live across
an `await`, since a commit or a checkpoint changes the layers under it.
"""

import heapq
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from typing import TypeVar

from xxhash import xxh32_digest

from swarm.agent.state.lsm.memtable import FrozenMemtable, Memtable
from swarm.agent.state.lsm.merging import END, KeyRanges, Layer, Row, Writes, merged
from swarm.agent.state.lsm.runs import Run, index_prefix
from swarm.codec import pack, unpack
from swarm.signals import Event

T = TypeVar("T")

# What a long scan reads at a time: a few milliseconds of work.
PAGE_ROWS = 256
PAGE_BYTES = 2**18
# A scan that passes this many deleted rows in a row remembers where, and so passes them only once.
MIN_GAP_ROWS = 16
_MAX_GAPS = 2**14


class Table:
    """A mapping from keys to values, both of them bytes."""

    def __init__(self, name: str, dirtied: Event[()]) -> None:
        self.name = name
        self.prefix = index_prefix(name)
        self.pending: Writes = {}
        self.flushing: Writes = {}
        self.memtable = Memtable()
        self.frozen = FrozenMemtable({})
        self.runs: list[Run] = []  # Those that have rows of this table, newest first.
        # Where all the rows of the older layers are deleted, or hidden by the memtable's.
        self.gaps = KeyRanges()
        self._dirtied = dirtied

    def get(self, key: bytes) -> bytes | None:
        if key in self.pending:
            return self.pending[key]
        if key in self.flushing:
            return self.flushing[key]
        if key in (rows := self.memtable.rows):
            return rows[key]
        if key in (rows := self.frozen.rows):
            return rows[key]
        return self._get_from_runs(key) if self.runs else None

    def put(self, key: bytes, value: bytes | None) -> None:
        """A value of None deletes the key."""
        if not self.pending:
            self._dirtied.emit()
        self.pending[key] = value

    def load(self, key: bytes, kind: type[T], default: T) -> T:
        """Reads a value that `save` wrote."""
        value = self.get(key)
        return default if value is None else unpack(kind, value)

    def save(self, key: bytes, value: object) -> None:
        """Packs and writes a value. An unchanged one causes no commit."""
        if (packed := pack(value)) != self.get(key):
            self.put(key, packed)

    def scan(self, prefix: bytes = b"", start: bytes = b"") -> Iterator[Row]:
        """The committed rows whose keys have this prefix, in order from `start` on."""
        start, end = max(prefix, start), prefix + END
        latest = self.memtable.scan(start, end)
        if self.runs or self.frozen.rows:
            return heapq.merge(latest, self._scan_older(start, end))
        return latest

    def is_empty(self) -> bool:
        """Whether no row is committed."""
        return next(self.scan(), None) is None

    def count(self) -> int:
        """How many rows are committed. It reads them all."""
        return sum(1 for _ in self.scan())

    def page(self, prefix: bytes = b"", start: bytes = b"") -> list[Row]:
        """As much of a scan as can be handled without stalling the event loop."""
        rows: list[Row] = []
        size = 0
        for key, value in self.scan(prefix, start):
            rows.append((key, value))
            size += len(value)
            if len(rows) == PAGE_ROWS or size > PAGE_BYTES:
                break
        return rows

    def pages(self, prefix: bytes = b"", start: bytes = b"") -> Iterator[list[Row]]:
        """A scan in pages, between which the caller may await."""
        while rows := self.page(prefix, start):
            yield rows
            last_key, _ = rows[-1]
            start = last_key + b"\0"

    def prefixes(self, length: int, start: bytes = b"") -> Iterator[bytes]:
        """Each distinct key prefix of this length. The caller may await between them."""
        while row := next(self.scan(start=start), None):
            key, _ = row
            yield key[:length]
            start = key[:length] + END

    # The rest is for the tree and its compaction.

    def older_layers(self) -> list[Layer]:
        """All but the memtable, oldest first."""
        runs = [partial(run.block_at, self.prefix) for run in reversed(self.runs)]
        return [*runs, self.frozen.block_at] if self.frozen.rows else [*runs]

    def may_be_in_runs(self, key: bytes) -> bool:
        index_key, fingerprint = self.prefix + key, xxh32_digest(key)[::2]
        return any(run.may_hold(index_key, fingerprint) for run in self.runs)

    def freeze(self) -> None:
        """Sets the memtable apart for a checkpoint. The gaps do not hold for the next one."""
        assert not self.frozen.rows, "the last checkpoint is not yet written"
        self.frozen = FrozenMemtable(self.memtable.rows)
        self.memtable = Memtable()
        self.gaps = KeyRanges()

    def _get_from_runs(self, key: bytes) -> bytes | None:
        index_key, fingerprint = self.prefix + key, xxh32_digest(key)[::2]
        for run in self.runs:
            if run.may_hold(index_key, fingerprint) and (block := run.block_at(self.prefix, key)):
                place = bisect_left(block.keys, key)
                if block.keys[place] == key:
                    return block.values[place]
        return None

    def _scan_older(self, start: bytes, end: bytes) -> Iterator[Row]:
        """The rows of the older layers that are neither deleted nor hidden by the memtable."""
        hidden = self.memtable.rows
        passed = 0
        for rows in merged(self.older_layers(), start, end, self.gaps):
            if rows.keys() <= hidden.keys() and max(rows) < end:  # A quicker way past a long gap.
                passed += len(rows)
                continue
            for key in sorted(rows):
                if key >= end:
                    break
                value = rows[key]
                if value is None or key in hidden:
                    passed += 1
                    continue
                if passed >= MIN_GAP_ROWS:
                    self._note_gap(start, key)
                yield key, value
                start = key + b"\0"
                passed = 0
        if passed >= MIN_GAP_ROWS:
            self._note_gap(start, end)

    def _note_gap(self, start: bytes, end: bytes) -> None:
        if len(self.gaps) >= _MAX_GAPS:
            self.gaps = KeyRanges()
        self.gaps.add(start, end)
