"""One agent's WARC files.

The agent's state holds a `Position`, and all before it is synced. Whatever lies past it
may be torn, and is cut off before the archive is used again. So the order is: `append`,
`cut`, `flush`, commit the batch's position, `settle`.
"""

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import NamedTuple

from swarm.archive.storage.disk import Disk
from swarm.archive.storage.layout import WarcPaths, file_name, serials
from swarm.archive.warc import cdxj, record_builder, sealing
from swarm.archive.warc.reader import records
from swarm.archive.warc.record_builder import Prepared, Revisit
from swarm.errors import SwarmError
from swarm.web.http.response import Response
from swarm.web.http.spool import Spool

__all__ = [
    "Archive",
    "CaptureLocation",
    "Position",
    "Prepared",
    "Revisit",
    "WarcWriter",
    "WriteBatch",
    "read_capture",
]

# The size that the WARC standard recommends. A single larger capture gets a file to itself.
ROTATE_BYTES = 10**9


class Position(NamedTuple):
    """Which file of this agent, and how much of it."""

    serial: int
    length: int


class CaptureLocation(NamedTuple):
    """Where a response or revisit record lies."""

    serial: int
    offset: int
    length: int


@dataclass(slots=True)
class _Extent:
    """What a batch adds to one file, and where."""

    serial: int
    start: int
    lines_start: int
    members: list[Spool] = field(default_factory=list)
    lines: list[bytes] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class WriteBatch:
    position: Position | None  # None as long as the agent has never archived anything.
    extents: list[_Extent]


class WarcWriter:
    """Opening recovers from any crash, and blocks. `committed` is what the state holds."""

    def __init__(
        self,
        folder: Path,
        agent: str,
        warcinfo: Mapping[str, str],
        disk: Disk,
        committed: Position | None,
        clock: Callable[[], float],
        random: Random,
        rotate_bytes: int = ROTATE_BYTES,
    ) -> None:
        self.pending_bytes = 0
        self._folder, self._agent, self._disk = folder, agent, disk
        self._clock, self._random, self._rotate_bytes = clock, random, rotate_bytes
        self._warcinfo = record_builder.info_block(warcinfo)
        self._queued: list[_Extent] = []
        self._position = committed  # Of the last batch.
        self._ending = False
        self._ended: Position | None = None  # Where a file ends that no capture has followed.
        self._sealing = threading.Lock()

        self._begin(committed.serial if committed else 0)
        if not folder.is_dir():
            folder.mkdir(parents=True)
            disk.sync_folder(folder.parent)
        lines_length = self._roll_back(committed)
        if committed and lines_length:
            self._length, self._lines_length = committed.length, lines_length
        elif committed:
            self._begin(committed.serial + 1)
        self._first_open = self._serial

    def prepare(self, response: Response, when: float, revisit: Revisit | None = None) -> Prepared:
        """Builds a capture's records. Safe in any thread; `response` may be closed after it."""
        return record_builder.prepare(response, when, revisit, self._random, self._folder)

    def append(self, prepared: Prepared) -> CaptureLocation:
        """Queues the records and gives them their place, without I/O."""
        if self._length and self._length + len(prepared.members) > self._rotate_bytes:
            self._end_extent()
            self._begin(self._serial + 1)
        if not self._queued or self._queued[-1].serial != self._serial:
            self._queued.append(_Extent(self._serial, self._length, self._lines_length))
        if not self._length:
            self._queue(
                record_builder.warcinfo(self._name, self._warcinfo, self._clock(), self._random)
            )
        capture = CaptureLocation(self._serial, self._length, prepared.length)
        self._queue(prepared.members)
        self._queue_line(cdxj.line(prepared.line_start, self._name, capture.offset, capture.length))
        return capture

    def end_file(self) -> None:
        """Makes the next batch the last of its file, which `settle` then seals."""
        self._ending = True

    def take_batch(self) -> WriteBatch:
        """Takes all that is queued. Batches must be flushed in the order of their cutting."""
        if self._queued:
            self._end_extent()
            self._position = Position(self._serial, self._length)
        if self._ending and self._length:
            self._ended = self._position
            self._begin(self._serial + 1)
        self._ending = False
        batch = WriteBatch(self._position, self._queued)
        self._queued, self.pending_bytes = [], 0
        return batch

    def flush(self, batch: WriteBatch) -> None:
        """Writes and syncs. After an `OSError` it may be called again with the same batch."""
        for extent in batch.extents:
            paths = self._paths(extent.serial)
            if not extent.start:
                self._disk.open(paths.open).close()
                self._disk.open(paths.lines).close()
                self._disk.sync_folder(self._folder)
                self._disk.reach("rotate")
            self._write(paths.lines, extent.lines_start, extent.lines)
            chunks = (chunk for members in extent.members for chunk in members.chunks())
            self._write(paths.open, extent.start, chunks)
        if batch.extents:
            self._disk.reach("fsync")
        while batch.extents:
            for members in batch.extents.pop().members:
                members.close()

    def has_files_to_seal(self, committed: Position | None) -> bool:
        """Whether `settle` has work, which is rare: ask before spending a thread on it."""
        if committed is None:
            return False
        return self._first_open < committed.serial + (committed == self._ended)

    def seal_finished(self, committed: Position | None) -> None:
        """Seals the files that rotation left behind. Safe beside `flush`, and to repeat."""
        with self._sealing:
            while self.has_files_to_seal(committed):
                sealing.seal(self._disk, self._paths(self._first_open))
                self._first_open += 1

    def close(self, committed: Position | None) -> None:
        """Drops what is uncommitted and seals the rest. No `flush` may be under way."""
        for extent in self.take_batch().extents:
            for members in extent.members:
                members.close()
        with self._sealing:
            self._roll_back(committed)
            if committed:
                sealing.seal(self._disk, self._paths(committed.serial))
                self._disk.sync_folder(self._folder)

    def _paths(self, serial: int) -> WarcPaths:
        return WarcPaths(self._folder, self._agent, serial)

    def _begin(self, serial: int) -> None:
        self._serial, self._name = serial, file_name(self._agent, serial)
        self._length = self._lines_length = 0

    def _queue(self, members: Spool) -> None:
        self._queued[-1].members.append(members)
        self._length += len(members)
        self.pending_bytes += len(members)

    def _queue_line(self, line: bytes) -> None:
        self._queued[-1].lines.append(line)
        self._lines_length += len(line)

    def _end_extent(self) -> None:
        if self._queued:
            self._queue_line(sealing.commit_marker(self._length))

    def _write(self, path: Path, start: int, chunks: Iterable[bytes]) -> None:
        with self._disk.open(path) as file:
            if file.tell() < start:
                raise SwarmError(f"{path} was cut short or moved during the crawl: restore it.")
            if file.tell() > start:  # An earlier try got part of the way.
                self._disk.truncate(file, start)
            file.writelines(chunks)
            self._disk.reach("append")
            self._disk.sync(file)

    def _roll_back(self, committed: Position | None) -> int:
        """Leaves sealed files, and at most the committed one open: gives the size of its lines."""
        last = committed.serial if committed else -1
        present = serials(self._folder, self._agent)
        uncommitted = [self._paths(serial) for serial in present if serial > last]
        self._check(committed, uncommitted)
        for paths in uncommitted:  # First, since it frees room for sealing.
            sealing.discard(self._disk, paths)
        lines_length = 0
        if committed and self._paths(last).open.exists():
            lines_length = sealing.truncate_to_commit(
                self._disk, self._paths(last), committed.length
            )
        for serial in present:
            if serial < last or (serial == last and not lines_length):
                sealing.seal(self._disk, self._paths(serial))
        self._disk.sync_folder(self._folder)
        return lines_length

    def _check(self, committed: Position | None, uncommitted: list[WarcPaths]) -> None:
        """Refuses, before anything is touched, a folder that no crash could have left."""
        ahead = [paths.sealed for paths in uncommitted if paths.sealed.exists()]
        if committed:
            paths = self._paths(committed.serial)
            path = paths.open if paths.open.exists() else paths.sealed
            size = path.stat().st_size if path.exists() else 0
            if size < committed.length and (size or not paths.receipt.exists()):
                raise SwarmError(
                    f"{path} has {size:,} of the {committed.length:,} bytes that the crawl saved: "
                    "restore it, or crawl into a new folder."
                )
            if size > committed.length and path == paths.sealed:
                ahead.append(path)
        if ahead:
            raise SwarmError(
                f"{ahead[0]} is newer than the crawl's state: "
                "restore the state that belongs to it, or crawl into a new folder."
            )


def read_capture(folder: Path, agent: str, serial: int, offset: int) -> Response:
    """Reads a flushed capture back. A revisit gives the head that was received, and no body."""
    paths = WarcPaths(folder, agent, serial)
    try:
        with closing(records(paths.open, offset)) as found:
            record = next(found, None)
            if record is None or not record.is_capture:
                raise SwarmError(f"{paths.sealed} has no capture at {offset}: run `swarm verify`.")
            response = (next(found, record) if record.kind == "revisit" else record).response
            following = next(found, None)
    except FileNotFoundError:
        raise SwarmError(f"{paths.sealed} is missing: restore it to read its pages.") from None
    if following and following.kind == "request":
        response.request_head = b"".join(following.block())
    return response


Archive = WarcWriter  # The former name, until its last importers have changed.
