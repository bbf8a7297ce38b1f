"""The catalog, in LMDB: the manifest, which lists the tree's files, and the runs' indexes.

A checkpoint or a step of a merge first syncs its blocks, and then changes the catalog in one
transaction. So after a crash it has happened whole or not at all.
"""

from pathlib import Path
from typing import Any, NamedTuple

import lmdb

from swarm.agent.state.lsm.integrity import DATA_FILE
from swarm.agent.state.lsm.journal import JournalEnd
from swarm.agent.state.lsm.merging import Row
from swarm.agent.state.lsm.runs import RunInfo
from swarm.codec import pack, unpack

# How many runs there can be, finished or not. A petabyte would need fewer.
SLOTS = 100

# The memory map starts at this size, and grows before a transaction that might not fit.
_MIN_MAP_BYTES = 2**26
# To delete one index entry can copy a page at each level of its B-tree.
_WORST_BYTES_A_DELETION = 2**15
_WORST_BYTES_AN_ENTRY = 2**11


class Merge(NamedTuple):
    """A merge that is under way. Readers go on using its inputs until it is done."""

    inputs: tuple[int, ...]  # The numbers of some runs that follow each other.
    output: RunInfo
    table: str = ""  # It goes on from this key of this table.
    key: bytes = b""


class Manifest(NamedTuple):
    """The files that make up the tree."""

    first_journal: int = 0  # All that was in the earlier files is in the runs.
    journal_end: JournalEnd = JournalEnd(-1, 0)  # The journal is known to reach this far.
    runs: tuple[RunInfo, ...] = ()  # Oldest first.
    merges: tuple[Merge, ...] = ()
    next_number: int = 0  # For the next run.

    @property
    def all_runs(self) -> list[RunInfo]:
        """With the unfinished ones."""
        return [*self.runs, *(merge.output for merge in self.merges)]


class Catalog:
    """One LMDB file. `snapshot` shows it as it was at the last `refresh`."""

    def __init__(self, file: Path, durable: bool, read_only: bool = False) -> None:
        # Under any other name it is being built, and nobody else reads it.
        is_in_place = file.name == DATA_FILE
        self._read_only = read_only
        self._environment: Any = lmdb.open(
            str(file.parent if is_in_place else file),
            subdir=is_in_place,
            map_size=_MIN_MAP_BYTES,
            max_dbs=SLOTS + 1,
            sync=durable,
            readahead=False,
            readonly=read_only,
            lock=is_in_place and not read_only,
            lib_version=0,
        )
        self._databases: dict[str, Any] = {}
        # Every release looks for the state's format in this database.
        self._local = self.database("local")
        self.snapshot: Any = self._environment.begin()
        self.manifest = Manifest()

    def database(self, name: str, create: bool = False) -> Any:
        """A named database, or None. Only a later `refresh` lets the snapshot read it."""
        if name not in self._databases:
            try:
                self._databases[name] = self._environment.open_db(name.encode(), create=create)
            except lmdb.NotFoundError:
                return None
        return self._databases[name]

    def index(self, slot: int, create: bool = False) -> Any:
        return self.database(f"index {slot}", create)

    @property
    def has_manifest(self) -> bool:
        return self.get(b"manifest") is not None

    def names(self) -> list[str]:
        """Of all the databases."""
        return [name.decode() for name in self.snapshot.cursor().iternext(values=False)]

    def get(self, key: bytes) -> bytes | None:
        """A value that `create` or `write` has stored."""
        value: bytes | None = self._local and self.snapshot.get(key, None, self._local)
        return value

    def create(self, format_number: int) -> None:
        self._local = self.database("local", create=True)
        with self._environment.begin(self._local, write=True) as transaction:
            transaction.put(b"format", pack(format_number))
            transaction.put(b"manifest", pack(Manifest()))
        self.refresh()

    def load(self) -> None:
        """Reads the manifest, if there is one, and opens the indexes that it names."""
        if packed := self.get(b"manifest"):
            self.manifest = unpack(Manifest, packed)
        for run in self.manifest.all_runs:
            self.index(run.slot)
        self.refresh()

    def refresh(self, entries: int = 0, deletions: int = 0) -> None:
        """Takes a new snapshot, and makes room for so many changes. Old cursors are void."""
        self.snapshot.abort()
        info = self._environment.info()
        needed = (info["last_pgno"] + 1) * self._environment.stat()["psize"]
        needed += entries * _WORST_BYTES_AN_ENTRY + deletions * _WORST_BYTES_A_DELETION
        if 2 * needed > info["map_size"] and not self._read_only:
            self._environment.set_mapsize(2 ** (2 * needed).bit_length())
        self.snapshot = self._environment.begin()

    def write(
        self, manifest: Manifest, added: dict[int, list[Row]], deleted: dict[int, list[bytes]]
    ) -> None:
        """Stores the manifest, and changes index entries by slot. It blocks, in any thread."""
        for slot in added:
            self.index(slot, create=True)
        slots_kept = {run.slot for run in manifest.all_runs}
        with self._environment.begin(write=True) as transaction:
            for slot, entries in added.items():
                transaction.cursor(self.index(slot)).putmulti(entries, append=True)
            for slot, keys in deleted.items():
                for key in keys:
                    transaction.delete(key, db=self.index(slot))
            for run in self.manifest.all_runs:
                if run.slot not in slots_kept:
                    transaction.drop(self.index(run.slot), delete=False)
            transaction.put(b"manifest", pack(manifest), db=self._local)
        self.manifest = manifest

    def close(self) -> None:
        self._environment.close()
