"""The tree as a whole: its recovery, its commits, and the pace of its compaction.

A commit and an update of the runs each take three steps, of which only the second blocks:

    cut                  write          written
    compact_a_little     write_update   update_written

One task does all of these, one after another. Readers see no change until the third step.
"""

from operator import countOf
from pathlib import Path

from swarm.agent.state.lsm import compaction
from swarm.agent.state.lsm.catalog import Catalog
from swarm.agent.state.lsm.compaction import Job, Update
from swarm.agent.state.lsm.journal import Journal
from swarm.agent.state.lsm.memtable import FrozenMemtable
from swarm.agent.state.lsm.merging import Writes, weight_of
from swarm.agent.state.lsm.runs import Run, new_block_cache
from swarm.agent.state.lsm.table import Table
from swarm.archive.storage.disk import Disk
from swarm.signals import Event

# A checkpoint begins when the commits since the last one weigh this much. That bounds the memory,
# at twice this while one is under way, and the time that a restart takes to read the journal.
CHECKPOINT_BYTES = 2**25
# Compaction holds the event loop for rows of this weight at a time: some ten milliseconds.
_SLICE_BYTES = 2**20
# Until its checkpoint, a scan may have to pass each deleted row. So deletions bring that nearer.
_EXTRA_BYTES_A_TOMBSTONE = 400


def files_of_tree(folder: Path) -> list[Path]:
    """The journals and runs in the folder."""
    return sorted([*folder.glob("journal-*"), *folder.glob("run-*")])


class Tree:
    """Tables whose writes are committed together. Making one reads the journal and writes nothing.

    A writer then calls `repair`. A file that is not as it was left raises `SwarmError`.
    """

    def __init__(
        self,
        folder: Path,
        catalog: Catalog,
        disk: Disk,
        checkpoint_bytes: int = CHECKPOINT_BYTES,
    ) -> None:
        self.dirtied: Event[()] = Event()  # A table has its first write since the last cut.
        self.tables: dict[str, Table] = {}
        self.update: Update | None = None  # What compaction has made ready for `write_update`.
        self._folder = folder
        self._catalog = catalog
        self._disk = disk
        self._checkpoint_bytes = checkpoint_bytes
        self._journal = Journal(folder, disk)
        self._runs: dict[int, Run] = {}  # By number, with the unfinished ones.
        self._cache = new_block_cache()
        self._weight = 0  # Of the commits that the memtables hold.
        self._job: Job[Update] | None = None
        # Compaction owes work on rows of this weight. So it keeps up with commits at any rate.
        self._debt = 0
        try:
            catalog.load()
            self._open_runs()
            manifest = catalog.manifest
            for commit in self._journal.replay(manifest.first_journal, manifest.journal_end):
                self._apply(commit)
        except BaseException:
            self.close()
            raise

    def table(self, name: str) -> Table:
        """A table that has never been written is empty."""
        if name not in self.tables:
            self.tables[name] = Table(name, self.dirtied)
        return self.tables[name]

    def repair(self) -> None:
        """Clears up after a crash, and syncs what was recovered, since the agent will act on it."""
        self._journal.open()
        self._remove_unlisted_files()

    @property
    def pending(self) -> int:
        """How many writes wait for the next cut."""
        return sum([len(table.pending) for table in self.tables.values()])

    def cut(self) -> None:
        """Sets the pending writes apart for `write`."""
        for table in self.tables.values():
            assert not table.flushing, "the last commit is not yet written"
            if table.pending:
                table.flushing, table.pending = table.pending, {}

    def write(self) -> None:
        """Appends the cut to the journal. It blocks, in any thread, and may be retried."""
        if commit := self._flushing():
            self._journal.append(commit)

    def written(self) -> None:
        """Follows `write`, in the thread that reads. From now on, scans see that commit."""
        commit = self._flushing()
        for name in commit:
            self.tables[name].flushing = {}
        weight = self._apply(commit)
        if self._job is None and self.update is None:
            self._debt = 0
            self._job = self._next_job()
        # Each row is yet to be sorted and written by its checkpoint, and merged once at each level.
        runs = self._catalog.manifest.runs
        self._debt += weight * (3 + (runs[0].level if runs else 0))

    @property
    def is_compaction_due(self) -> bool:
        """Whether to call `compact_a_little`, or to write the `update`, before the next commit."""
        is_behind = self._debt > 0 or self._weight >= self._checkpoint_bytes
        return self.update is not None or (self._job is not None and is_behind)

    @property
    def update_bytes(self) -> int:
        """The room that the `update` needs."""
        return self.update.output.info.size - self.update.output.start if self.update else 0

    def compact_a_little(self) -> None:
        """Does one slice of the work that is due. If that completes an `update`, it is set."""
        if self._job is None:
            return
        work = min(self._debt, _SLICE_BYTES) if self._debt > 0 else _SLICE_BYTES
        self._debt = max(0, self._debt - work)
        try:
            while work > 0:
                work -= next(self._job)
        except StopIteration as done:
            self._debt += work
            self._job = None
            self.update = update = done.value
            self._close_runs()
            deletions = sum(map(len, update.deleted.values()))
            self._catalog.refresh(len(update.output.entries), deletions)
            self._open_runs()

    def write_update(self) -> None:
        """It blocks, in any thread, and may be retried."""
        assert self.update
        manifest, output, deleted = self.update
        self._journal.open()  # The manifest may name a journal that has no entry yet.
        # A merge's first step may find only deleted rows. Its run is then listed, and is empty.
        if any(run.number == output.info.number for run in manifest.all_runs):
            with self._disk.open(self._folder / output.info.file_name) as file:
                if file.tell() > output.start:  # A crash or a full disk left part of an update.
                    self._disk.truncate(file, output.start)
                file.write(b"".join(output.blocks))
                file.flush()
                self._disk.reach("run")
                self._disk.sync(file)
            self._disk.sync_folder(self._folder)
        self._catalog.write(manifest, {output.info.slot: output.entries}, deleted)
        self._disk.reach("checkpoint")
        self._remove_unlisted_files()

    def update_written(self) -> None:
        """Follows `write_update`, in the thread that reads."""
        self.update = None
        self._close_runs()
        self._catalog.refresh()
        self._open_runs()
        is_checkpointed = self._catalog.manifest.first_journal == self._journal.end.number
        if is_checkpointed:
            for table in self.tables.values():
                table.frozen = FrozenMemtable({})
        self._job = self._next_job()

    def commit_now(self) -> None:
        """A whole commit and the compaction that follows it, blocking."""
        self.cut()
        self.write()
        self.written()
        while self.is_compaction_due:
            self.compact_a_little()
            if self.update:
                self.write_update()
                self.update_written()

    def mark_end(self) -> None:
        """Notes how long the journal is, so that a copy cut short is refused. It blocks."""
        self._journal.open()  # The manifest must name no file that a power cut could take.
        manifest = self._catalog.manifest
        if manifest.journal_end != self._journal.end:
            self._catalog.write(manifest._replace(journal_end=self._journal.end), {}, {})

    def close(self) -> None:
        self._journal.close()
        self._close_runs()
        self._catalog.close()

    def _flushing(self) -> dict[str, Writes]:
        return {name: table.flushing for name, table in self.tables.items() if table.flushing}

    def _apply(self, commit: dict[str, Writes]) -> int:
        """Adds a commit to the memtables, and gives its weight."""
        weight = 0
        for name, writes in commit.items():
            self.table(name).memtable.apply(writes)
            weight += weight_of(writes, writes.values())
            weight += countOf(writes.values(), None) * _EXTRA_BYTES_A_TOMBSTONE
        self._weight += weight
        return weight

    def _next_job(self) -> Job[Update] | None:
        """Begins a checkpoint if one is due, and otherwise a step of a merge if one is."""
        manifest = self._catalog.manifest
        merge = compaction.due_merge(manifest)
        is_full = self._weight >= self._checkpoint_bytes
        if is_full and (merge is None or compaction.has_free_slots(manifest)):
            tables = list(self.tables.values())
            gaps = {table.name: table.gaps for table in tables}
            for table in tables:
                table.freeze()
            self._weight = 0
            next_journal = self._journal.begin_file()
            runs = list(self._runs.values())
            return compaction.checkpoint(manifest, tables, runs, gaps, next_journal)
        if merge:
            return compaction.merge_step(manifest, merge, self._runs, self._checkpoint_bytes // 2)
        return None

    def _open_runs(self) -> None:
        catalog = self._catalog
        for info in catalog.manifest.all_runs:
            cursor = catalog.snapshot.cursor(catalog.index(info.slot))
            self._runs[info.number] = Run(info, self._folder, cursor, self._cache)
        for info in reversed(catalog.manifest.runs):
            for name in info.tables:
                self.table(name).runs.append(self._runs[info.number])

    def _close_runs(self) -> None:
        for run in self._runs.values():
            run.close()
        self._runs = {}
        for table in self.tables.values():
            table.runs = []

    def _remove_unlisted_files(self) -> None:
        manifest = self._catalog.manifest
        journals = range(manifest.first_journal, self._journal.end.number + 1)
        listed = {self._journal.path(number) for number in journals}
        listed.update(self._folder / run.file_name for run in manifest.all_runs)
        for path in files_of_tree(self._folder):
            if path not in listed:
                self._disk.remove(path)
