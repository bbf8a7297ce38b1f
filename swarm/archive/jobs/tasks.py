"""What passes between the runner and its workers."""

from dataclasses import dataclass, field
from typing import NamedTuple

from swarm.archive.storage.sources import Source
from swarm.archive.warc.reader import Place
from swarm.archive.warc.record import Fault


class Job(NamedTuple):
    identity: str  # Of this run. A worker serves one job, so that it never runs stale code.
    function: bytes  # Pickled.
    every_record: bool  # And not only captures.
    timeout: float


class Task(NamedTuple):
    """The records of a file that begin from `start` and before the offset `end`."""

    job: Job
    source: Source
    start: Place
    end: int


@dataclass
class Result:
    """What came of the records from `first` up to `next`. It may stop short of a task's end."""

    next: Place
    first: Place | None = None
    values: list[bytes] = field(default_factory=list)  # Each pickled.
    faults: list[Fault] = field(default_factory=list)
    seconds: float = 0.0  # Spent on records, and not on starting up.


class Began(NamedTuple):
    """A worker writes this down before it calls the function."""

    at: Place
    after: Place
    url: str
    allowed_seconds: float


def skipped(source: Source, began: Began, why: str) -> Fault:
    return Fault(source.path, began.at.offset, f"the record of {began.url!r} was skipped: {why}")
