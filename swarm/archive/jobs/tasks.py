"""What passes between the runner and its workers."""

from dataclasses import dataclass, field
from typing import NamedTuple

from swarm.archive.storage.sources import Source
from swarm.archive.warc.reader import ReadPosition
from swarm.archive.warc.record import ArchiveFault


class MapJob(NamedTuple):
    """One run of a function over an archive, as a worker needs to know it."""

    identity: str  # Unique to this run. A worker serves one job, so it never runs stale code.
    function: bytes  # Pickled.
    every_record: bool  # If false, the function is called only on captures.
    timeout: float


class Task(NamedTuple):
    """The records of a file that begin from `start` and before the offset `end`."""

    job: MapJob
    source: Source
    start: ReadPosition
    end: int


@dataclass
class TaskResult:
    """What came of the records from `first` up to `next`. It may stop short of a task's end."""

    next: ReadPosition
    first: ReadPosition | None = None
    values: list[bytes] = field(default_factory=list)  # Each pickled.
    faults: list[ArchiveFault] = field(default_factory=list)
    seconds: float = 0.0  # Spent on records, and not on starting up.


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
