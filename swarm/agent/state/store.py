"""An agent's state on disk: its tables, the lock on its folder, and the format that they are in.

The tables live in a log-structured merge tree, for which see `lsm`.
"""

import fcntl
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import takewhile
from pathlib import Path
from typing import Self

import lmdb

from swarm.agent.model import keys
from swarm.agent.state.lsm.catalog import Catalog
from swarm.agent.state.lsm.integrity import DATA_FILE, damage_in, damaged
from swarm.agent.state.lsm.merging import Row
from swarm.agent.state.lsm.table import PAGE_ROWS, Table
from swarm.agent.state.lsm.tree import CHECKPOINT_BYTES, Tree, files_of_tree
from swarm.agent.state.migrations import FIRST_FORMAT, FORMAT, MIGRATIONS, Migration
from swarm.archive.storage.disk import Disk
from swarm.codec import unpack
from swarm.errors import SwarmError
from swarm.signals import Event

log = logging.getLogger(__name__)

__all__ = ["PAGE_ROWS", "Row", "Store", "Table"]

# A state of format 1 is copied in commits of this many pages of rows.
_COPIED_PAGES = 64


class Store(Tree):
    """The tables of one agent. It holds the lock on the agent's folder while open.

    Unless it is opened `to_write`, the state may be one that this user can only read.
    """

    def __init__(
        self,
        folder: Path,
        durable: bool = True,
        migrations: Sequence[Migration] = MIGRATIONS,
        to_write: bool = True,
        disk: Disk | None = None,
        checkpoint_bytes: int | None = None,
    ) -> None:
        disk = disk or Disk(durable)
        path = folder / "state"
        data_file = path / DATA_FILE
        self._agent_folder = folder
        self.is_read_only = (
            not to_write and data_file.exists() and not os.access(data_file, os.W_OK)
        )
        with ExitStack() as on_failure:
            self._take_lock(path, to_write)
            on_failure.callback(self._unlock)
            try:
                if damage := damage_in(path):
                    raise damaged(data_file, damage)
                if not self.is_read_only:
                    _make_tree_if_missing(path, Disk(disk.durable))
                catalog = Catalog(data_file, disk.durable, self.is_read_only)
                on_failure.callback(catalog.close)
                _refuse_later_format(folder, _format_of(catalog), FORMAT)
                old_tables = _tables_of_format_1(catalog)
                super().__init__(path, catalog, disk, checkpoint_bytes or CHECKPOINT_BYTES)
                on_failure.callback(super().close)
                self.tables.update(old_tables)
                self._name_tables()
                if to_write:
                    self.repair()
                self._migrate(migrations)
            except (lmdb.Error, OSError) as error:
                raise SwarmError(f"cannot open the crawl's state in {path}: {error}") from None
            on_failure.pop_all()

    def _name_tables(self) -> None:
        # The names in quotes are part of the stored format.
        self.local = self.table("local")  # Single values by name, each kept by one part.
        self.roster = self.table("roster")  # The shared state.
        self.reports = self.table("reports")  # The last that each agent said of itself.
        self.seeds = self.table("seeds")
        self.scope = self.table("scope")  # An index of `seeds`.
        self.records = self.table("records")  # URLs, hosts, domains and pins.
        self.queue = self.table("queue")  # An index of `records`.
        self.reminders = self.table("calendar")  # When a record may be due for a revisit.
        self.rereads = self.table("rereads")  # Records whose captures must be read again.
        self.renders = self.table("renders")  # Pages that are owed a rendering.
        self.unrendered = self.table("unrendered")  # Those that had no browser to render them.
        self.pinned_away = self.table("pinned away")  # Domains whose records must follow a pin.
        self.backlog = self.table("backlog")  # Hosts with work and no place in memory.
        self.captures = self.table("captures")  # Our own, whose records have gone elsewhere.
        self.robots = self.table("robots")
        self.dropped = self.table("dropped")  # A sample of the links that we did not follow.
        self.hosts = self.table("hosts")  # An index of `records`, as are the next two.
        self.host_ranks = self.table("host ranks")
        self.host_journal = self.table("host journal")
        self.feed = self.table("feed")  # Captures that an embedding program has yet to take.
        self.log = self.table("log")  # Commits on their way to our replicas.
        self.replicas = self.table("mirrors")  # Our replicas of peers' state.

    def _take_lock(self, path: Path, to_write: bool) -> None:
        folder = self._agent_folder
        try:
            path.mkdir(parents=True, exist_ok=True)
            if to_write and path.stat().st_uid == os.geteuid():
                path.chmod(0o700)  # It holds the data of a program's requests.
            # A reader locks nothing that a writer would: the crawl folder's lock keeps them apart.
            read_only = self.is_read_only
            self._lock = (path / DATA_FILE).open() if read_only else (path / "lock").open("a")
        except OSError as error:
            verb = "read" if self.is_read_only else "write to"
            raise SwarmError(f"cannot {verb} {folder}: {error.strerror}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise SwarmError(f"{folder} is in use: stop that crawl, or pick another") from None

    def _migrate(self, migrations: Sequence[Migration]) -> None:
        """Brings the rows up to the latest format, or refuses one that is later still.

        The format is raised in a step's first commit, so no earlier release opens half-migrated
        state. Until the step's last commit, the value "migrating" holds the key to go on from.
        """
        latest = FIRST_FORMAT + len(migrations)
        found = self.local.load(b"format", int, latest)
        _refuse_later_format(self._agent_folder, found, latest)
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
            table = self.table(migration.table)
            for rows in table.pages(start=start):
                for key, value in rows:
                    table.put(key, migration.rewrite(key, value))
                last_key, _ = rows[-1]
                self.local.put(b"migrating", keys.after(last_key))
                self.commit_now()
        self.local.put(b"migrating", None)
        self.commit_now()

    def commit_now(self) -> None:
        """A whole commit, blocking. It is for a store that no running agent has."""
        if self.is_read_only:
            raise SwarmError(f"cannot write to {self._agent_folder}: it is read-only")
        super().commit_now()

    def close(self) -> None:
        super().close()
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


class _Format1Table(Table):
    """A reader of a table as format 1 has it: a database of LMDB, with no journal and no runs."""

    def __init__(self, name: str, catalog: Catalog) -> None:
        super().__init__(name, Event())
        self._catalog = catalog
        self._database = catalog.database(name)

    def get(self, key: bytes) -> bytes | None:
        if key in self.pending:
            return self.pending[key]
        value: bytes | None = self._catalog.snapshot.get(key, None, self._database)
        return value

    def scan(self, prefix: bytes = b"", start: bytes = b"") -> Iterator[Row]:
        cursor = self._catalog.snapshot.cursor(self._database)
        if cursor.set_range(max(prefix, start)):
            yield from takewhile(lambda row: row[0].startswith(prefix), cursor)


def _tables_of_format_1(catalog: Catalog) -> dict[str, Table]:
    """It is empty unless the catalog is in fact the whole of a state of format 1."""
    if catalog.has_manifest:
        return {}
    tables: dict[str, Table] = {name: _Format1Table(name, catalog) for name in catalog.names()}
    catalog.refresh()
    return tables


def _format_of(catalog: Catalog) -> int:
    packed = catalog.get(b"format")
    return unpack(int, packed) if packed else FIRST_FORMAT


def _refuse_later_format(folder: Path, found: int, latest: int) -> None:
    if not FIRST_FORMAT <= found <= latest:
        raise SwarmError(
            f"{folder} holds state of format {found}, and this release reads format {latest}: "
            "upgrade Swarm"
        )


def _make_tree_if_missing(path: Path, disk: Disk) -> None:
    """Makes a new tree, and copies into it the state of format 1 that may be there.

    The new catalog has another name until all is done. So after a kill the old state is still
    whole, and the work starts over.
    """
    data_file, new_file = path / DATA_FILE, path / f"{DATA_FILE}.new"
    with ExitStack() as stack:
        old_tables = {}
        if data_file.exists():
            old = stack.enter_context(closing(Catalog(data_file, disk.durable, read_only=True)))
            if old.has_manifest or _format_of(old) > FORMAT:
                return
            old_tables = _tables_of_format_1(old)
            log.info("Copying the state in %s to this release's format, once.", path.parent)
        elif files_of_tree(path) and not new_file.exists():
            raise damaged(data_file, "is missing")
        _remove_tree(new_file, disk)
        try:
            _write_tree(new_file, old_tables, disk)
        except (lmdb.Error, OSError):
            _remove_tree(new_file, disk)  # Half a copy would keep a full disk full.
            raise
    disk.rename(new_file, data_file)
    disk.sync_folder(path)


def _write_tree(catalog_file: Path, tables: dict[str, Table], disk: Disk) -> None:
    """Makes a tree beside its catalog, with the rows of these tables."""
    with closing(Catalog(catalog_file, disk.durable)) as catalog:
        catalog.create(FORMAT)
        disk.sync_folder(catalog_file.parent)
        with closing(Tree(catalog_file.parent, catalog, disk)) as tree:
            for name, table in tables.items():
                for number, rows in enumerate(table.pages(), 1):
                    tree.table(name).pending.update(rows)
                    if number % _COPIED_PAGES == 0:
                        tree.commit_now()
                tree.commit_now()
            tree.mark_end()


def _remove_tree(catalog_file: Path, disk: Disk) -> None:
    """The catalog goes last, since journals or runs without one are taken for damage."""
    for file in files_of_tree(catalog_file.parent):
        disk.remove(file)
    disk.sync_folder(catalog_file.parent)
    disk.remove(catalog_file)
