"""Appends captures to one agent's WARC files, so that no crash leaves a torn record.

The agent's state holds a `Position`, and everything before it is synced. Whatever lies past it may
be torn, and is cut off before the files are used again. So a commit goes in this order: `append`
the captures, `take_batch`, `flush` the batch, commit its position to the state, and then
`seal_finished`.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import NamedTuple

from swarm.archive.storage.disk import Disk
from swarm.archive.storage.layout import DEFAULT_NAME, WarcPaths, agent_files, find_paths, new_label
from swarm.archive.warc import cdxj, record_builder, sealing
from swarm.archive.warc.manifest import Manifest
from swarm.archive.warc.reader import records
from swarm.archive.warc.record import WarcRecord
from swarm.archive.warc.record_builder import NO_DETAILS, CaptureDetails, Prepared, Revisit
from swarm.errors import SwarmError
from swarm.web.http.response import Response
from swarm.web.http.spool import Spool

__all__ = [
    "CaptureDetails",
    "CaptureLocation",
    "FilePlan",
    "Position",
    "Prepared",
    "Revisit",
    "WarcWriter",
    "WriteBatch",
    "read_capture",
]

# The size that the WARC standard recommends. A single larger capture gets a file to itself.
ROTATE_BYTES = 10**9


class FilePlan(NamedTuple):
    """What a new WARC file is to be like."""

    name: str = DEFAULT_NAME  # What its name begins with.
    rotate_bytes: int = ROTATE_BYTES
    warcinfo: Sequence[tuple[str, str]] = ()  # The fields of its first record.


class Position(NamedTuple):
    """The end of what an agent has written: the serial number of a file, and its length."""

    serial: int
    length: int


class CaptureLocation(NamedTuple):
    """Where a response or revisit record lies in an agent's files."""

    serial: int
    offset: int
    length: int


@dataclass(slots=True)
class _Extent:
    """The contiguous bytes that one batch adds to a WARC file, with their index lines."""

    serial: int
    paths: WarcPaths
    start: int  # The offset in the WARC file.
    lines_start: int  # The offset in the file of unsorted index lines.
    members: list[Spool] = field(default_factory=list)
    lines: list[bytes] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class WriteBatch:
    """The records of one commit. It has more than one extent if the file was rotated."""

    position: Position | None  # Where the batch ends. None until the agent's first capture.
    extents: list[_Extent]


class WarcWriter:
    """The only writer of one agent's WARC files.

    It asks for a `plan` as it begins each file, since a crawl's options and seeds can change.
    `committed` is the position that the agent's state holds. The constructor blocks while it
    recovers from any crash, by cutting the files back to that position.
    """

    def __init__(
        self,
        folder: Path,
        *,
        agent: str,
        plan: Callable[[], FilePlan],
        disk: Disk,
        committed: Position | None,
        clock: Callable[[], float],
        random: Random,
    ) -> None:
        self.pending_bytes = 0
        self._folder = folder
        self._agent = agent
        self._disk = disk
        self._clock = clock
        self._random = random
        self._plan = plan
        self._rotate_bytes = ROTATE_BYTES
        self._current: WarcPaths | None = None  # None until this run first appends to the file.
        self._resumed: WarcPaths | None = None  # The file that an earlier run left open.
        self._queued: list[_Extent] = []
        self._position = committed  # Where the last batch ended.
        self._end_requested = False
        self._ended_early: Position | None = None  # The end of the file that `end_file` last ended.
        self._sealing = threading.Lock()

        self._begin_file(committed.serial if committed else 0)
        if not folder.is_dir():
            folder.mkdir(parents=True)
            disk.sync_folder(folder.parent)
        lines_length = self._roll_back(committed)
        if committed and lines_length:
            self._length = committed.length
            self._lines_length = lines_length
            self._resumed = self._paths(committed.serial)
        elif committed:  # Its file is sealed, so the next capture begins another.
            self._begin_file(committed.serial + 1)
        self._first_unsealed = self._serial
        self._manifest = Manifest(folder, agent)
        self._listed = max(self._manifest.read(), default=-1) + 1  # The manifest has those below.
        self._list_sealed(self._first_unsealed)

    def prepare(
        self,
        response: Response,
        when: float,
        revisit: Revisit | None = None,
        details: CaptureDetails = NO_DETAILS,
    ) -> Prepared:
        """Builds a capture's records, in any thread. `response` may be closed afterwards."""
        return record_builder.prepare(response, when, revisit, self._random, self._folder, details)

    def prepare_rendering(
        self, url: str, when: float, location: str, kind: str, block: bytes
    ) -> Prepared:
        """Builds the record of what a browser made of a page, in any thread."""
        return record_builder.rendering(url, when, location, kind, block, self._random)

    def append(self, prepared: Prepared) -> CaptureLocation:
        """Queues the records and returns where they will lie. It writes nothing."""
        serial, offset = self._append_members(prepared.members)
        name = self._queued[-1].paths.sealed.name
        self._queue_line(cdxj.line(prepared.line_start, name, offset, prepared.length))
        return CaptureLocation(serial, offset, prepared.length)

    def append_note(self, url: str, fields: Sequence[tuple[str, str]]) -> CaptureLocation:
        """Queues a metadata record about a URL. It is no capture, so the index leaves it out."""
        record = record_builder.note(url, fields, self._clock(), self._random)
        return CaptureLocation(*self._append_members(Spool(record)), len(record))

    def _append_members(self, members: Spool) -> Position:
        has_captures = self._length > 0
        paths = self._current_file()
        if has_captures and self._length + len(members) > self._rotate_bytes:
            self._end_extent()
            self._begin_file(self._serial + 1)
            paths = self._current_file()
        if not self._queued or self._queued[-1].serial != self._serial:
            self._queued.append(_Extent(self._serial, paths, self._length, self._lines_length))
        start = Position(self._serial, self._length)
        self._queue(members)
        return start

    def end_file(self) -> None:
        """Makes the next batch the last of its file, which `seal_finished` then seals."""
        self._end_requested = True

    def take_batch(self) -> WriteBatch:
        """Takes all that is queued. Batches must be flushed in the order they were taken."""
        if self._queued:
            self._end_extent()
            self._position = Position(self._serial, self._length)
        if self._end_requested and self._length:
            self._ended_early = self._position
            self._begin_file(self._serial + 1)
        self._end_requested = False
        batch = WriteBatch(self._position, self._queued)
        self._queued = []
        self.pending_bytes = 0
        return batch

    def flush(self, batch: WriteBatch) -> None:
        """Writes and syncs. After an `OSError` it may be called again with the same batch."""
        for extent in batch.extents:
            paths = extent.paths
            if extent.start == 0:  # This is a new file, whose name must last too.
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
        """Whether `seal_finished` has work. It rarely has, so ask before starting a thread."""
        if committed is None:
            return False
        if committed == self._ended_early:
            return self._first_unsealed <= committed.serial
        return self._first_unsealed < committed.serial

    def seal_finished(self, committed: Position | None) -> None:
        """Seals the files that are ended and committed. It may run while `flush` does."""
        with self._sealing:
            while self.has_files_to_seal(committed):
                sealing.seal(self._disk, self._paths(self._first_unsealed))
                self._first_unsealed += 1
            self._list_sealed(self._first_unsealed)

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
                self._list_sealed(committed.serial + 1)

    def _list_sealed(self, end: int) -> None:
        """Adds to the manifest those of the files below this serial number that it lacks."""
        if self._listed < end:
            names = [self._paths(serial).sealed.name for serial in range(self._listed, end)]
            self._manifest.add(self._disk, names)
            self._listed = end

    def _paths(self, serial: int) -> WarcPaths:
        return find_paths(self._folder, self._agent, serial)

    def _begin_file(self, serial: int) -> None:
        self._serial = serial
        self._current = self._resumed = None
        self._length = self._lines_length = 0

    def _current_file(self) -> WarcPaths:
        """The file to append to. A new one gets its name and its warcinfo record here."""
        if self._current is None:
            plan, now = self._plan(), self._clock()
            self._rotate_bytes = plan.rotate_bytes
            label = new_label(plan.name, now)
            paths = self._resumed or WarcPaths(self._folder, self._agent, self._serial, label)
            if not self._length:
                block = record_builder.info_block(plan.warcinfo)
                self._queued.append(_Extent(self._serial, paths, 0, 0))
                self._queue(record_builder.warcinfo(paths.sealed.name, block, now, self._random))
            self._current = paths
        return self._current

    def _queue(self, members: Spool) -> None:
        self._queued[-1].members.append(members)
        size = len(members)
        self._length += size
        self.pending_bytes += size

    def _queue_line(self, line: bytes) -> None:
        self._queued[-1].lines.append(line)
        self._lines_length += len(line)

    def _end_extent(self) -> None:
        """Follows the extent's index lines with the marker by which recovery finds their end."""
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
        """Undoes all that is uncommitted, and seals every file but the one at `committed`.

        Returns the size of that file's index lines, or 0 if it is not open for more records.
        """
        last = committed.serial if committed else -1
        present = agent_files(self._folder, self._agent)
        uncommitted = [paths for serial, paths in present.items() if serial > last]
        self._check_matches_state(committed, uncommitted)
        for paths in uncommitted:  # These go first, which frees disk space for sealing.
            sealing.discard(self._disk, paths)
        lines_length = 0
        if committed and self._paths(last).open.exists():
            lines_length = sealing.truncate_to_commit(
                self._disk, self._paths(last), committed.length
            )
        for serial, paths in present.items():
            if serial < last and paths.open.exists():  # It is whole, but its lines may be lost.
                sealing.truncate_to_commit(self._disk, paths, paths.open.stat().st_size)
            if serial < last or (serial == last and not lines_length):
                sealing.seal(self._disk, paths)
        self._disk.sync_folder(self._folder)
        return lines_length

    def _check_matches_state(
        self, committed: Position | None, uncommitted: list[WarcPaths]
    ) -> None:
        """Raises if a file is in a state that no crash could have left. It changes nothing.

        A file that is not here at all may have been moved to other storage, which is allowed.
        """
        ahead = [paths.sealed for paths in uncommitted if paths.sealed.exists()]
        if committed:
            paths = self._paths(committed.serial)
            path = paths.open if paths.open.exists() else paths.sealed
            size = path.stat().st_size if path.exists() else committed.length
            if size < committed.length:
                raise SwarmError(
                    f"{path} has {size:,} of the {committed.length:,} bytes that the crawl saved: "
                    "restore it, or move it away and resume with --refetch-lost."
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
    with _capture_at(folder, agent, serial, offset) as (record, rest):
        response = record.response
        if record.kind == "revisit" and (metadata := next(rest, None)):
            head = record_builder.revisit_head(metadata)
            response = Response.from_wire(record.url, head, b"", address=response.address)
        following = next(rest, None)
    if following and following.kind == "request":
        response.request_head = following.head
    return response


def read_captured_record(folder: Path, agent: str, serial: int, offset: int) -> WarcRecord:
    """Reads back the first record of a flushed capture, or a note."""
    with _capture_at(folder, agent, serial, offset) as (record, _):
        return record


@contextmanager
def _capture_at(
    folder: Path, agent: str, serial: int, offset: int
) -> Iterator[tuple[WarcRecord, Iterator[WarcRecord]]]:
    """Gives a capture's record, and those that follow it in its file."""
    paths = find_paths(folder, agent, serial)
    try:
        with closing(records(paths.open, offset)) as found:
            record = next(found, None)
            if record is None or not record.url:
                raise SwarmError(f"{paths.sealed} has no capture at {offset}: run `swarm verify`.")
            yield record, found
    except FileNotFoundError:
        raise SwarmError(
            f"{paths.sealed} is missing: restore it, or resume with --refetch-lost."
        ) from None
