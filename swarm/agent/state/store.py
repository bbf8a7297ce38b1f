"""An agent's state on disk: LMDB tables, with the writes of the next commit held in memory.

`get` sees every write. `scan` sees only what is committed, and its iterator must not live across
an `await`, since each commit replaces the snapshot under it.
"""

import fcntl
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

import lmdb

from swarm.codec import pack, unpack
from swarm.errors import SwarmError

T = TypeVar("T")
Row = tuple[bytes, bytes]
Writes = dict[bytes, bytes | None]

FORMAT = 1
# What a long scan reads at a time: a few milliseconds of work.
PAGE_ROWS = 256
PAGE_BYTES = 2**18

_MIN_MAP_BYTES = 2**26
# One write can copy a page at each level of a tree.
_WORST_BYTES_A_WRITE = 2**15


class Table:
    def __init__(self, store: "Store", name: str) -> None:
        self.name = name
        self.pending: Writes = {}
        self.flushing: Writes = {}
        self.database = store.environment.open_db(name.encode())
        self._store = store

    def get(self, key: bytes) -> bytes | None:
        if key in self.pending:
            return self.pending[key]
        if key in self.flushing:
            return self.flushing[key]
        value: bytes | None = self._store.snapshot.get(key, None, self.database)
        return value

    def put(self, key: bytes, value: bytes | None) -> None:
        """None deletes."""
        if not self.pending:
            self._store.on_write()
        self.pending[key] = value

    def load(self, key: bytes, kind: type[T], default: T) -> T:
        value = self.get(key)
        return default if value is None else unpack(kind, value)

    def save(self, key: bytes, value: object) -> None:
        if (packed := pack(value)) != self.get(key):
            self.put(key, packed)

    def count(self) -> int:
        """How many rows are committed."""
        rows: int = self._store.snapshot.stat(self.database)["entries"]
        return rows

    def scan(self, prefix: bytes = b"", start: bytes = b"") -> Iterator[Row]:
        cursor = self._store.snapshot.cursor(self.database)
        if cursor.set_range(max(prefix, start)):
            for row in cursor:
                if not row[0].startswith(prefix):
                    return
                yield row

    def page(self, prefix: bytes = b"", start: bytes = b"") -> list[Row]:
        rows, size = [], 0
        for row in self.scan(prefix, start):
            rows.append(row)
            size += len(row[1])
            if len(rows) == PAGE_ROWS or size > PAGE_BYTES:
                break
        return rows

    def pages(self, prefix: bytes = b"", start: bytes = b"") -> Iterator[list[Row]]:
        """A scan in pieces, between which the caller may await."""
        while rows := self.page(prefix, start):
            yield rows
            start = rows[-1][0] + b"\0"

    def prefixes(self, length: int, start: bytes = b"") -> Iterator[bytes]:
        """Each distinct start of a key. The caller may await between them."""
        while row := next(self.scan(start=start), None):
            yield row[0][:length]
            start = row[0][:length] + b"\xff" * 32


class Store:
    """Holds the folder's lock while it is open."""

    def __init__(self, folder: Path, durable: bool = True) -> None:
        self.on_write: Callable[[], None] = lambda: None
        self.tables: list[Table] = []
        path = folder / "state"
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = (path / "lock").open("a")
        except OSError as error:
            raise SwarmError(f"cannot write to {folder}: {error.strerror}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._open(path, durable)
        except (BlockingIOError, lmdb.Error) as error:
            self._lock.close()
            if isinstance(error, lmdb.Error):
                raise SwarmError(f"cannot open the crawl's state in {path}: {error}") from None
            raise SwarmError(f"{folder} is in use: stop that crawl, or pick another") from None
        found = self.local.load(b"format", int, FORMAT)
        if found != FORMAT:
            self.close()
            raise SwarmError(
                f"{folder} holds state of format {found}, and this release reads format {FORMAT}: "
                "upgrade Swarm"
            )
        self.local.save(b"format", FORMAT)

    def _open(self, path: Path, durable: bool) -> None:
        self.environment: Any = lmdb.open(
            str(path),
            map_size=_MIN_MAP_BYTES,
            max_dbs=16,
            sync=durable,
            readahead=False,
            lib_version=0,
        )
        self.local = self._table("local")  # Single values, by name.
        self.roster = self._table("roster")
        self.reports = self._table("reports")  # The last that each peer said of itself.
        self.seeds = self._table("seeds")
        self.scope = self._table("scope")  # An index of `seeds`.
        self.records = self._table("records")
        self.queue = self._table("queue")  # An index of `records`.
        self.calendar = self._table("calendar")  # When to look at a record again.
        self.backlog = self._table("backlog")  # Hosts with work and no place in memory.
        self.captures = self._table("captures")  # Our own, whose records have gone elsewhere.
        self.robots = self._table("robots")
        self.feed = self._table("feed")
        self.log = self._table("log")  # Commits on their way to replicas.
        self.mirrors = self._table("mirrors")  # Peers' state.
        # What a replica holds. All else is an index of these, or matters to this agent alone.
        self.replicated = (self.roster, self.seeds, self.records)
        self.snapshot: Any = self.environment.begin()

    def _table(self, name: str) -> Table:
        self.tables.append(Table(self, name))
        return self.tables[-1]

    @property
    def pending(self) -> int:
        return sum(len(table.pending) for table in self.tables)

    def cut(self) -> None:
        """Sets the pending writes apart for `write`, and makes room for them."""
        needed = 0
        for table in self.tables:
            table.flushing, table.pending = table.pending, {}
            needed += len(table.flushing) * _WORST_BYTES_A_WRITE
            needed += sum(map(len, filter(None, table.flushing.values())))
        info = self.environment.info()
        needed += (info["last_pgno"] + 1) * self.environment.stat()["psize"]
        if 2 * needed > info["map_size"]:
            self.snapshot.abort()
            self.environment.set_mapsize(2 ** (2 * needed).bit_length())
            self.snapshot = self.environment.begin()

    def write(self) -> None:
        """One transaction. It blocks, may run in any thread, and may be tried again."""
        with self.environment.begin(write=True) as transaction:
            for table in self.tables:
                if writes := table.flushing:
                    keys = sorted(writes)
                    cursor = transaction.cursor(table.database)
                    cursor.putmulti([(k, v) for k in keys if (v := writes[k]) is not None])
                    for key in keys:
                        if writes[key] is None:
                            transaction.delete(key, db=table.database)

    def written(self) -> None:
        self.snapshot.abort()
        self.snapshot = self.environment.begin()
        for table in self.tables:
            table.flushing = {}

    def close(self) -> None:
        self.environment.close()
        self._lock.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
