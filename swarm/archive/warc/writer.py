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
from swarm.archive.storage.layout import Names, file_name, serials
from swarm.archive.warc import building, cdxj, sealing
from swarm.archive.warc.building import Prepared, Revisit
from swarm.archive.warc.reader import records
from swarm.errors import SwarmError
from swarm.web.http.response import Response
from swarm.web.http.spool import Spool

__all__ = ["Archive", "Batch", "Capture", "Position", "Prepared", "Revisit", "read_capture"]

# The size that the WARC standard recommends. A single larger capture gets a file to itself.
ROTATE_BYTES = 10**9


class Position(NamedTuple):
    """Which file of this agent, and how much of it."""

    serial: int
    length: int


class Capture(NamedTuple):
    """Where a response or revisit record lies."""

    serial: int
    offset: int
    length: int


@dataclass(slots=True)
class _Stretch:
    """What a batch adds to one file, and where."""

    serial: int
    start: int
    lines_start: int
    members: list[Spool] = field(default_factory=list)
    lines: list[bytes] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Batch:
    position: Position | None  # None as long as the agent has never archived anything.
    stretches: list[_Stretch]


class Archive:
    """Opening recovers from any crash, and blocks. `committed` is what the state holds."""

    def __init__(
        self,
        folder: Path,
        agent: str,
        info: Mapping[str, str],
        disk: Disk,
        committed: Position | None,
        clock: Callable[[], float],
        random: Random,
        rotate_bytes: int = ROTATE_BYTES,
    ) -> None:
        self.pending_bytes = 0
        self._folder, self._agent, self._disk = folder, agent, disk
        self._clock, self._random, self._rotate_bytes = clock, random, rotate_bytes
        self._info = building.info_block(info)
        self._queued: list[_Stretch] = []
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
        return building.prepare(response, when, revisit, self._random, self._folder)

    def append(self, prepared: Prepared) -> Capture:
        """Queues the records and gives them their place, without I/O."""
        if self._length and self._length + len(prepared.members) > self._rotate_bytes:
            self._end_stretch()
            self._begin(self._serial + 1)
        if not self._queued or self._queued[-1].serial != self._serial:
            self._queued.append(_Stretch(self._serial, self._length, self._lines_length))
        if not self._length:
            self._queue(building.warcinfo(self._name, self._info, self._clock(), self._random))
        capture = Capture(self._serial, self._length, prepared.length)
        self._queue(prepared.members)
        self._queue_line(cdxj.line(prepared.line_start, self._name, capture.offset, capture.length))
        return capture

    def end_file(self) -> None:
        """Makes the next batch the last of its file, which `settle` then seals."""
        self._ending = True

    def cut(self) -> Batch:
        """Takes all that is queued. Batches must be flushed in the order of their cutting."""
        if self._queued:
            self._end_stretch()
            self._position = Position(self._serial, self._length)
        if self._ending and self._length:
            self._ended = self._position
            self._begin(self._serial + 1)
        self._ending = False
        batch = Batch(self._position, self._queued)
        self._queued, self.pending_bytes = [], 0
        return batch

    def flush(self, batch: Batch) -> None:
        """Writes and syncs. After an `OSError` it may be called again with the same batch."""
        for stretch in batch.stretches:
            names = self._names(stretch.serial)
            if not stretch.start:
                self._disk.open(names.open).close()
                self._disk.open(names.lines).close()
                self._disk.sync_folder(self._folder)
                self._disk.reach("rotate")
            self._write(names.lines, stretch.lines_start, stretch.lines)
            chunks = (chunk for members in stretch.members for chunk in members.chunks())
            self._write(names.open, stretch.start, chunks)
        if batch.stretches:
            self._disk.reach("fsync")
        while batch.stretches:
            for members in batch.stretches.pop().members:
                members.close()

    def unsettled(self, committed: Position | None) -> bool:
        """Whether `settle` has work, which is rare: ask before spending a thread on it."""
        if committed is None:
            return False
        return self._first_open < committed.serial + (committed == self._ended)

    def settle(self, committed: Position | None) -> None:
        """Seals the files that rotation left behind. Safe beside `flush`, and to repeat."""
        with self._sealing:
            while self.unsettled(committed):
                sealing.seal(self._disk, self._names(self._first_open))
                self._first_open += 1

    def close(self, committed: Position | None) -> None:
        """Drops what is uncommitted and seals the rest. No `flush` may be under way."""
        for stretch in self.cut().stretches:
            for members in stretch.members:
                members.close()
        with self._sealing:
            self._roll_back(committed)
            if committed:
                sealing.seal(self._disk, self._names(committed.serial))
                self._disk.sync_folder(self._folder)

    def _names(self, serial: int) -> Names:
        return Names(self._folder, self._agent, serial)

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

    def _end_stretch(self) -> None:
        if self._queued:
            self._queue_line(sealing.mark(self._length))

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
        uncommitted = [self._names(serial) for serial in present if serial > last]
        self._check(committed, uncommitted)
        for names in uncommitted:  # First, since it frees room for sealing.
            sealing.discard(self._disk, names)
        lines_length = 0
        if committed and self._names(last).open.exists():
            lines_length = sealing.cut_back(self._disk, self._names(last), committed.length)
        for serial in present:
            if serial < last or (serial == last and not lines_length):
                sealing.seal(self._disk, self._names(serial))
        self._disk.sync_folder(self._folder)
        return lines_length

    def _check(self, committed: Position | None, uncommitted: list[Names]) -> None:
        """Refuses, before anything is touched, a folder that no crash could have left."""
        ahead = [names.sealed for names in uncommitted if names.sealed.exists()]
        if committed:
            names = self._names(committed.serial)
            path = names.open if names.open.exists() else names.sealed
            size = path.stat().st_size if path.exists() else 0
            if size < committed.length and (size or not names.receipt.exists()):
                raise SwarmError(
                    f"{path} has {size:,} of the {committed.length:,} bytes that the crawl saved: "
                    "restore it, or crawl into a new folder."
                )
            if size > committed.length and path == names.sealed:
                ahead.append(path)
        if ahead:
            raise SwarmError(
                f"{ahead[0]} is newer than the crawl's state: "
                "restore the state that belongs to it, or crawl into a new folder."
            )


def read_capture(folder: Path, agent: str, serial: int, offset: int) -> Response:
    """Reads a flushed capture back. A revisit gives the head that was received, and no body."""
    names = Names(folder, agent, serial)
    try:
        with closing(records(names.open, offset)) as found:
            record = next(found, None)
            if record is None or not record.is_capture:
                raise SwarmError(f"{names.sealed} has no capture at {offset}: run `swarm verify`.")
            response = (next(found, record) if record.kind == "revisit" else record).response
            following = next(found, None)
    except FileNotFoundError:
        raise SwarmError(f"{names.sealed} is missing: restore it to read its pages.") from None
    if following and following.kind == "request":
        response.request_head = b"".join(following.block())
    return response
