"""Group commit: sync the WARC, then append to the journal one entry that names its length.

All that happens between two `await`s lands in the same commit. So a capture, its done record and
its links are on disk together or not at all, and whatever promises durability waits in `after`.

To *cut* a commit is to fix what it holds. That happens in one step of the event loop. The commit is
then written in a thread, while the writes of the next one gather. Between commits, the same task
does the share of the store's compaction that they have made due.
"""

import errno
import logging
from collections.abc import Callable
from pathlib import Path

import lmdb
import trio

from swarm.agent.state.store import Store
from swarm.agent.timers import Timers
from swarm.archive.storage.disk import Disk
from swarm.archive.warc.writer import Position, WarcWriter, WriteBatch
from swarm.errors import SwarmError
from swarm.signals import Event, Signal

log = logging.getLogger(__name__)

# Between commits we wait ten times as long as the last one took, within these bounds.
MIN_PAUSE_SECONDS = 0.05
MAX_PAUSE_SECONDS = 0.5
# Past either of these, whatever makes more work waits for the commit.
MAX_PENDING_WRITES = 20_000
MAX_PENDING_BYTES = 2**24
# Fetching stops with this much room left, plus what is under way and the open file's index.
RESERVE_BYTES = 2**22
# How often a write that found the disk full is tried again.
_RETRY_SECONDS = 1.0
_NO_ROOM_ERRORS = (errno.ENOSPC, errno.EDQUOT)

Callback = Callable[[], None]


def committed_position(store: Store) -> Position | None:
    """How far the archive had got at the last commit. Whatever follows that is dropped."""
    return store.local.load(b"position", Position | None, None)  # type: ignore[arg-type]


class GroupCommit:
    """The task that makes the store's writes and the archive's captures durable, many at a time.

    `complete_cut` is called as each commit is cut. It may add last writes to that commit, and it
    gives a function that is called once the commit is on disk.
    """

    def __init__(
        self,
        store: Store,
        archive: WarcWriter,
        disk: Disk,
        folder: Path,
        timers: Timers,
        complete_cut: Callable[[], Callback],
    ) -> None:
        self.position = committed_position(store)
        self.sealed: Event[()] = Event()  # A finished WARC file has been sealed.
        self._store = store
        self._archive = archive
        self._disk = disk
        self._folder = folder
        self._timers = timers
        self._complete_cut = complete_cut
        self._waiting: list[Callback] = []  # To be called after the next commit.
        self._cut: tuple[WriteBatch, list[Callback]] | None = None  # The commit being written.
        self._wanted = Signal()
        self._hurried = Signal()
        self._rotated = Signal()
        self._free_bytes = disk.free_bytes(folder)
        self._writing_bytes = 0
        self._stuck = False  # The last write failed for lack of room.
        self._said_full = False
        store.dirtied.subscribe(self._wanted.set)

    def after(self, callback: Callback) -> None:
        """Calls back once all that has been written so far is on disk."""
        self._waiting.append(callback)
        self._wanted.set()

    def want(self) -> None:
        """Asks for a commit though nothing is written yet, for what `complete_cut` will add."""
        if not self._waiting:
            self.after(lambda: None)

    def hurry(self) -> None:
        """Ends the pause between commits, if there is anything to commit."""
        if self._waiting or self._store.pending:
            self._hurried.set()

    async def flush(self) -> None:
        """Returns once all that has been written so far is on disk."""
        done = trio.Event()
        self.after(done.set)
        self.hurry()
        await done.wait()

    async def flush_past(self, serial: int, offset: int) -> None:
        """Returns once the record that begins there in our archive can be read."""
        if self.position is None or self.position <= (serial, offset):
            await self.flush()

    async def pace(self) -> None:
        """For long jobs to call between steps: other tasks run, and memory stays bounded."""
        if self.backpressure:
            await self.flush()
        else:
            await trio.lowlevel.checkpoint()

    @property
    def backpressure(self) -> bool:
        """Whether so much is uncommitted that whatever makes more should wait."""
        return (
            self._archive.pending_bytes > MAX_PENDING_BYTES
            or self._store.pending > MAX_PENDING_WRITES
        )

    @property
    def full(self) -> bool:
        """Whether the disk lacks room for more work."""
        under_way = self._archive.pending_bytes + self._writing_bytes + self._store.update_bytes
        # Sealing the open file writes its index, for which we allow an eighth of its size.
        index = self.position.length // 8 if self.position else 0
        return self._stuck or self._free_bytes < RESERVE_BYTES + 2 * under_way + index

    def check_room(self) -> None:
        """Measures the free space again, and logs when the disk fills up or has room again."""
        self._free_bytes = self._disk.free_bytes(self._folder)
        if self.full != self._said_full:
            self._said_full = self.full
            if self.full:
                log.warning("The disk is nearly full. Fetching waits for room in %s.", self._folder)
            else:
                log.info("There is room on the disk again.")

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._seal_finished_files)
            while True:
                await self._wanted.wait()
                started = trio.current_time()
                await self.commit()
                now = trio.current_time()
                pause = min(max(10 * (now - started), MIN_PAUSE_SECONDS), MAX_PAUSE_SECONDS)
                await self._compact()
                await self._hurried.wait(now + pause)

    async def commit(self, patient: bool = True) -> None:
        """Makes one commit, if there is anything to commit. Only one task at a time may call it.

        On a full disk it waits for room if `patient`, and otherwise raises.
        """
        while self._cut or self._waiting or self._store.pending:
            # A cut that found no room is written first, and what has gathered since follows it.
            left_over = self._cut is not None
            if self._cut is None:
                self._cut = self._cut_next()
            batch, callbacks = self._cut
            with trio.CancelScope(shield=True):
                self._stuck = not await self._disk.run(self._try, self._write, batch)
            if self._stuck:
                self.check_room()
                if not patient:
                    raise self._no_room("the last pages were not saved")
                await trio.sleep(_RETRY_SECONDS)
                continue
            self._store.written()
            self.position = batch.position
            self._writing_bytes = 0
            self._cut = None
            self._disk.reach("commit")
            self.check_room()
            if self._archive.has_files_to_seal(self.position):
                self._rotated.set()
            for callback in callbacks:
                callback()
            if not left_over:
                return

    async def seal(self) -> None:
        """Seals all that has been captured so far, if there is room. A new file takes the rest."""
        if not self.full:
            self._archive.end_file()
            await self.flush()
            await self._disk.run(self._try, self._archive.seal_finished, self.position)

    async def seal_all(self) -> None:
        """Drops what is not committed, and closes the archive."""
        if not await self._disk.run(self._try, self._archive.close, self.position):
            raise self._no_room("the last WARC file is not sealed")
        await self._disk.run(self._try, self._store.mark_end)

    async def _compact(self) -> None:
        """An update that finds no room waits for a later commit, and counts towards `full`."""
        store = self._store
        while store.is_compaction_due:
            await trio.lowlevel.checkpoint()
            store.compact_a_little()
            if store.update:
                self.check_room()
                if self.full:
                    return
                with trio.CancelScope(shield=True):
                    if not await self._disk.run(self._try, store.write_update):
                        return
                store.update_written()

    def _cut_next(self) -> tuple[WriteBatch, list[Callback]]:
        committed = self._complete_cut()
        self._writing_bytes = self._archive.pending_bytes
        batch = self._archive.take_batch()
        self._store.local.save(b"position", batch.position)
        self._store.cut()
        waiting, self._waiting = self._waiting, []
        return batch, [*waiting, committed]

    def _no_room(self, result: str) -> SwarmError:
        return SwarmError(f"the disk of {self._folder} is full, so {result}: make room and resume")

    def _write(self, batch: WriteBatch) -> None:
        with self._timers.timing("commit"):
            self._archive.flush(batch)
            self._store.write()

    def _try(self, write: Callable[..., None], *arguments: object) -> bool:
        """Calls `write`, and gives False if that failed for lack of room."""
        try:
            write(*arguments)
        except (OSError, lmdb.Error) as error:
            # LMDB reports a short write as an I/O error, so ask the disk itself too.
            if getattr(error, "errno", None) in _NO_ROOM_ERRORS:
                return False
            if self._disk.free_bytes(self._folder) < RESERVE_BYTES + self._writing_bytes:
                return False
            if isinstance(error, lmdb.DiskError):
                return False
            raise SwarmError(f"cannot write to {self._folder}: {error}") from error
        return True

    async def _seal_finished_files(self) -> None:
        while True:
            await self._rotated.wait()
            while not await self._disk.run(self._try, self._archive.seal_finished, self.position):
                await trio.sleep(_RETRY_SECONDS)
            self.sealed.emit()
