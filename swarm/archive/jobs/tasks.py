"""What passes between the runner and its workers."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from swarm.archive.storage.sources import Source
from swarm.archive.warc.reader import ReadPosition
from swarm.archive.warc.record import ArchiveFault, RecordPlace


class MapJob(NamedTuple):
    """One run of a function over an archive, as a worker needs to know it."""

    identity: str  # Unique to this run. A worker serves one job, so it never runs stale code.
    function: bytes  # Pickled.
    every_record: bool  # If false, the function is called only on captures.
    timeout: float
    has_guide: bool = False


class Notes(NamedTuple):
    """What the index says of a task's records, which a worker cannot know from its piece."""

    # By offset and skip: where a revisit's body is. None for another capture, or if it is missing.
    originals: dict[tuple[int, int], RecordPlace | None]
    selects: bool  # The function is to be called only on the captures in `originals`.
    renderings: dict[tuple[int, int], RecordPlace | None]  # Where each rendered page's DOM is.


class Guide(Protocol):
    """The source of a job's `Notes`."""

    selects: bool  # If false, no notes are needed until a worker meets a revisit or the like.
    identity: object  # It differs whenever the notes would.

    def notes(self, source: Source, start: int, end: int) -> Notes: ...


class NotesWanted:
    """What a worker logs at a revisit or a rendered page, if its task has no notes."""


class Task(NamedTuple):
    """The records of a file that begin from `start` and before the offset `end`."""

    job: MapJob
    source: Source
    start: ReadPosition
    end: int
    notes: Notes | None = None


@dataclass
class TaskResult:
    """What came of the records from `first` up to `next`. It may stop short of a task's end."""

    next: ReadPosition
    first: ReadPosition | None = None
    values: list[bytes] = field(default_factory=list)  # Each pickled.
    faults: list[ArchiveFault] = field(default_factory=list)
    seconds: float = 0.0  # Spent on records, and not on starting up.
    wants_notes: bool = False


class RecordStart(NamedTuple):
    """What a worker logs before it calls the function, so that a crash names its record."""

    at: ReadPosition
    after: ReadPosition
    url: str
    allowed_seconds: float


def skipped(source: Source, started: RecordStart, why: str) -> ArchiveFault:
    return ArchiveFault(
        source.path, started.at.offset, f"the record of {started.url!r} was skipped: {why}"
    )
