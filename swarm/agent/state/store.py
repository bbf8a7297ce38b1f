"""An agent's state on disk: LMDB tables, with the writes of the next commit held in memory.

A write is first *pending*. `cut` sets the pending writes apart as one commit, and they are then
*flushing*, while new ones gather behind them. `write` puts them in LMDB in one transaction, and
`written` moves the readers on to a snapshot that has them.

`get` sees every write. `scan` sees only what is committed, and its iterator must not live across
an `await`, since each commit replaces the snapshot under it.
"""

import fcntl
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import lmdb

from swarm.agent.model import keys
from swarm.agent.state.integrity import DATA_FILE, damage_in
from swarm.agent.state.migrations import FIRST_FORMAT, MIGRATIONS, Migration
from swarm.archive.storage.disk import Disk
from swarm.codec import pack, unpack
from swarm.errors import SwarmError
from swarm.signals import Event

T = TypeVar("T")
Row = tuple[bytes, bytes]
Writes = dict[bytes, bytes | None]

# What a long scan reads at a time: a few milliseconds of work.
PAGE_ROWS = 256
PAGE_BYTES = 2**18

# The memory map starts at this size, and grows before a commit that might not fit.
_MIN_MAP_BYTES = 2**26
# One write can copy a page at each level of a tree.
_WORST_BYTES_A_WRITE = 2**15


class Table:
    """One named LMDB database of sorted keys, and its writes that are not yet committed."""

    def __init__(self, store: "Store", name: str, database: Any) -> None:
        self.name = name
        self.pending: Writes = {}
        self.flushing: Writes = {}
        self.database = database
        self._store = store

    def get(self, key: bytes) -> bytes | None:
        if key in self.pending:
            return self.pending[key]
        if key in self.flushing:
            return self.flushing[key]
        value: bytes | None = self._store.snapshot.get(key, None, self.database)
        return value

    def put(self, key: bytes, value: bytes | None) -> None:
        """A value of None deletes the key."""
        if not self.pending:
            self._store.dirtied.emit()
        self.pending[key] = value

    def load(self, key: bytes, kind: type[T], default: T) -> T:
        """Reads a value that `save` wrote."""
        value = self.get(key)
        return default if value is None else unpack(kind, value)

    def save(self, key: bytes, value: object) -> None:
        """Packs and writes a value. An unchanged one causes no commit."""
        if (packed := pack(value)) != self.get(key):
            self.put(key, packed)

    def count(self) -> int:
        """How many rows are committed."""
        rows: int = self._store.snapshot.stat(self.database)["entries"]
        return rows

    def scan(self, prefix: bytes = b"", start: bytes = b"") -> Iterator[Row]:
        """The committed rows whose keys have this prefix, in order from `start` on."""
        cursor = self._store.snapshot.cursor(self.database)
        if cursor.set_range(max(prefix, start)):
            for row in cursor:
                if not row[0].startswith(prefix):
                    return
                yield row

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
            start = keys.after(last_key)

    def prefixes(self, length: int, start: bytes = b"") -> Iterator[bytes]:
        """Each distinct key prefix of this length. The caller may await between them."""
        while row := next(self.scan(start=start), None):
            key, _ = row
            yield key[:length]
            start = keys.after_all_with(key[:length])


class _MissingTable(Table):
    """A table that a read-only state of an earlier release lacks. It reads as empty."""

    def get(self, key: bytes) -> bytes | None:
        return self.pending.get(key)

    def count(self) -> int:
        return 0

    def scan(self, prefix: bytes = b"", start: bytes = b"") -> Iterator[Row]:
        return iter(())


class Store:
    """The LMDB environment of one agent. It holds the lock on the agent's folder while open.

    Unless it is opened `to_write`, the state may be one that this user can only read.
    """

    def __init__(
        self,
        folder: Path,
        durable: bool = True,
        migrations: Sequence[Migration] = MIGRATIONS,
        to_write: bool = True,
    ) -> None:
        self.dirtied: Event[()] = Event()  # A table has its first write since the last cut.
        self._tables: dict[str, Table] = {}
        path = folder / "state"
        self._folder = folder
        data_file = path / DATA_FILE
        self.is_read_only = (
            not to_write and data_file.exists() and not os.access(data_file, os.W_OK)
        )
        try:
            path.mkdir(parents=True, exist_ok=True)
            if to_write and path.stat().st_uid == os.geteuid():
                path.chmod(0o700)  # A program's request may hold a password.
            # A reader locks nothing that a writer would: the crawl folder's lock keeps them apart.
            self._lock = data_file.open() if self.is_read_only else (path / "lock").open("a")
        except OSError as error:
            verb = "read" if self.is_read_only else "write to"
            raise SwarmError(f"cannot {verb} {folder}: {error.strerror}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _refuse_damage(folder)
            _create_if_missing(path, durable)
            self._open(path, durable)
        except SwarmError:
            self._unlock()
            raise
        except (BlockingIOError, lmdb.Error) as error:
            self._lock.close()
            if isinstance(error, lmdb.Error):
                raise SwarmError(f"cannot open the crawl's state in {path}: {error}") from None
            raise SwarmError(f"{folder} is in use: stop that crawl, or pick another") from None
        try:
            self._migrate(folder, migrations)
        except BaseException:
            self.close()
            raise

    def _open(self, path: Path, durable: bool) -> None:
        self.environment: Any = lmdb.open(
            str(path),
            map_size=_MIN_MAP_BYTES,
            max_dbs=32,
            sync=durable,
            readahead=False,
            readonly=self.is_read_only,
            lock=not self.is_read_only,
            lib_version=0,
        )
        # The names in quotes are part of the stored format.
        self.local = self._table("local")  # Single values by name, each kept by one part.
        self.roster = self._table("roster")  # The shared state.
        self.reports = self._table("reports")  # The last that each agent said of itself.
        self.seeds = self._table("seeds")
        self.scope = self._table("scope")  # An index of `seeds`.
        self.records = self._table("records")  # URLs, hosts, domains and pins.
        self.queue = self._table("queue")  # An index of `records`.
        self.reminders = self._table("calendar")  # When a record may be due for a revisit.
        self.rereads = self._table("rereads")  # Records whose captures must be read again.
        self.renders = self._table("renders")  # Pages that are owed a rendering.
        self.unrendered = self._table("unrendered")  # Those that had no browser to render them.
        self.pinned_away = self._table("pinned away")  # Domains whose records must follow a pin.
        self.backlog = self._table("backlog")  # Hosts with work and no place in memory.
        self.captures = self._table("captures")  # Our own, whose records have gone elsewhere.
        self.robots = self._table("robots")
        self.dropped = self._table("dropped")  # A sample of the links that we did not follow.
        self.hosts = self._table("hosts")  # An index of `records`, as are the next two.
        self.host_ranks = self._table("host ranks")
        self.host_journal = self._table("host journal")
        self.feed = self._table("feed")  # Captures that an embedding program has yet to take.
        self.log = self._table("log")  # Commits on their way to our replicas.
        self.replicas = self._table("mirrors")  # Our replicas of peers' state.
        self.snapshot: Any = self.environment.begin()

    def _table(self, name: str) -> Table:
        try:
            database = self.environment.open_db(name.encode(), create=not self.is_read_only)
            self._tables[name] = Table(self, name, database)
        except lmdb.NotFoundError:
            self._tables[name] = _MissingTable(self, name, None)
        return self._tables[name]

    def _migrate(self, folder: Path, migrations: Sequence[Migration]) -> None:
        """Brings the state up to the latest format, or refuses one that is later still.

        The format is raised in a step's first commit, so no earlier release opens half-migrated
        state. Until the step's last commit, the value "migrating" holds the key to go on from.
        """
        latest = FIRST_FORMAT + len(migrations)
        found = self.local.load(b"format", int, latest)
        if not FIRST_FORMAT <= found <= latest:
            raise SwarmError(
                f"{folder} holds state of format {found}, and this release reads format {latest}: "
                "upgrade Swarm"
            )
        resume_at = self.local.get(b"migrating")
        steps_to_take = migrations[found - FIRST_FORMAT :]
        if self.is_read_only and resume_at is None and not any(s.rewrite for s in steps_to_take):
            return
        for target, migration in enumerate(migrations, FIRST_FORMAT + 1):
            if target > found:
                self._take_step(migration, target, start=b"")
            elif target == found and resume_at is not None:
                self._take_step(migration, target, start=resume_at)
        self.local.save(b"format", latest)

    def _take_step(self, migration: Migration, target: int, start: bytes) -> None:
        self.local.save(b"format", target)
        if migration.rewrite is not None:
            table = self._tables[migration.table]
            for rows in table.pages(start=start):
                for key, value in rows:
                    table.put(key, migration.rewrite(key, value))
                last_key, _ = rows[-1]
                self.local.put(b"migrating", keys.after(last_key))
                self.commit_now()
        self.local.put(b"migrating", None)
        self.commit_now()

    @property
    def pending(self) -> int:
        """How many writes wait for the next cut."""
        return sum(len(table.pending) for table in self._tables.values())

    def cut(self) -> None:
        """Sets the pending writes apart for `write`, and makes room for them."""
        needed = 0
        for table in self._tables.values():
            assert not table.flushing, "the last commit is not yet written"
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
        """Writes the cut in one transaction. It blocks, in any thread, and may be retried."""
        with self.environment.begin(write=True) as transaction:
            for table in self._tables.values():
                if writes := table.flushing:
                    in_order = sorted(writes)
                    cursor = transaction.cursor(table.database)
                    cursor.putmulti([(k, v) for k in in_order if (v := writes[k]) is not None])
                    for key in in_order:
                        if writes[key] is None:
                            transaction.delete(key, db=table.database)

    def written(self) -> None:
        """Follows `write`, in the thread that reads. From now on, scans see that commit."""
        self.snapshot.abort()
        self.snapshot = self.environment.begin()
        for table in self._tables.values():
            table.flushing = {}

    def commit_now(self) -> None:
        """A whole commit, blocking. It is for a store that no running agent has."""
        if self.is_read_only:
            raise SwarmError(f"cannot write to {self._folder}: it is read-only")
        self.cut()
        self.write()
        self.written()

    def close(self) -> None:
        self.environment.close()
        self._unlock()

    def _unlock(self) -> None:
        # Closing is not enough, since a process that the program has forked shares the lock.
        if not self._lock.closed:
            fcntl.flock(self._lock, fcntl.LOCK_UN)
            self._lock.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _refuse_damage(folder: Path) -> None:
    if damage := damage_in(folder / "state"):
        raise SwarmError(
            f"{folder / 'state' / DATA_FILE} {damage}: restore {folder.name} from a backup. "
            "Without one, move it out of the crawl's folder, for its WARC files can still be read, "
            "and `swarm forget` its agent or, if it was the only one, crawl again."
        )


def _create_if_missing(path: Path, durable: bool) -> None:
    """Makes the data file under another name, so that no crash leaves one that looks damaged."""
    if (path / DATA_FILE).exists():
        return
    new, disk = path / f"{DATA_FILE}.new", Disk(durable)
    disk.remove(new)
    lmdb.open(str(new), map_size=_MIN_MAP_BYTES, subdir=False, lock=False, lib_version=0).close()
    with disk.open(new) as file:
        disk.sync(file)
    disk.rename(new, path / DATA_FILE)
    disk.sync_folder(path)
