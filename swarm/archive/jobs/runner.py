"""Runs a function over every capture of an archive."""

import os
import pickle
import sys
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate
from typing import TypedDict, TypeVar

from swarm.archive.document import Document
from swarm.archive.jobs.journal import Journal, fingerprint, open_journal
from swarm.archive.jobs.pickling import pickled_function
from swarm.archive.jobs.pieces import Splitter
from swarm.archive.jobs.pools import dask_pool, local_pool
from swarm.archive.jobs.progress import Progress
from swarm.archive.jobs.tasks import Guide, MapJob, TaskResult
from swarm.archive.storage.sources import Source
from swarm.archive.warc.reader import ReadPosition
from swarm.archive.warc.record import ArchiveFault
from swarm.errors import UsageError

Value = TypeVar("Value")

# More than any machine has cores. Each worker is a process.
MAX_WORKERS = 1024
# A year, which is as good as never, and which every system's timer takes.
MAX_TIMEOUT_SECONDS = 365 * 86400


class Options(TypedDict, total=False):
    """The fields of `Runner`, as keywords."""

    workers: int | None
    scheduler: str | None
    timeout: float
    resume: bool
    progress: bool
    on_fault: Callable[[ArchiveFault], object]


def _warn(fault: ArchiveFault) -> None:
    """Prints a fault. `logging` would keep a lost record quiet unless it had been set up."""
    line = str(fault)
    print(line if line.isprintable() else ascii(line), file=sys.stderr)


@dataclass(frozen=True)
class Runner:
    """The settings with which jobs run. `map` runs one."""

    workers: int | None = None  # Local processes; by default one a core.
    scheduler: str | None = None  # A Dask scheduler's address, to run there instead.
    timeout: float = 60.0  # Seconds for one record.
    resume: bool = True
    progress: bool = True
    on_fault: Callable[[ArchiveFault], object] = (
        _warn  # Told of damage, and of each skipped record.
    )

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise UsageError(f"Ask for 1 to {MAX_WORKERS} workers, not {self.workers}.")
        if self.workers and self.scheduler:
            raise UsageError("A cluster has its own workers: give workers or a scheduler.")
        if not 0 < self.timeout <= MAX_TIMEOUT_SECONDS:
            raise UsageError(f"The timeout is seconds above 0, up to a year, not {self.timeout}.")

    def map(
        self,
        function: Callable[[Document], Value | None],
        sources: list[Source],
        every_record: bool = False,
        guide: Guide | None = None,
    ) -> Generator[Value, None, None]:
        """Yields the function's values for the captures of `sources`, or for every record.

        Only with a `guide` does a revisit get its body.
        """
        try:
            pickled = pickled_function(function)
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(
                f"The function cannot go to another process ({error}): "
                "open files, locks and connections inside it."
            ) from None
        job = MapJob(os.urandom(8).hex(), pickled, every_record, self.timeout, guide is not None)
        guidance = guide.identity if guide else None
        versions = [source.version for source in sources]
        identity = (fingerprint(function), every_record, self.timeout, versions, guidance)
        return self._values(job, sources, guide, identity)

    def _values(
        self, job: MapJob, sources: list[Source], guide: Guide | None, identity: object
    ) -> Generator[Value, None, None]:
        with (
            open_journal(identity, self.resume) as journal,
            closing(self._results(job, sources, guide, journal)) as results,
        ):
            for result in results:
                for fault in result.faults:
                    self.on_fault(fault)
                for value in result.values:
                    yield pickle.loads(value)

    def _results(
        self, job: MapJob, sources: list[Source], guide: Guide | None, journal: Journal
    ) -> Generator[TaskResult, None, None]:
        """Yields the results that the journal has, and then works out and saves the rest."""
        number, position = 0, ReadPosition()
        for number, result in journal.replay():  # noqa: B007
            position = result.next
            yield result
        starts = list(accumulate((source.size for source in sources), initial=0))
        progress = Progress(starts[-1], starts[number] + position.offset, self.progress)
        with dask_pool(self.scheduler) if self.scheduler else local_pool(self.workers) as pool:
            try:
                splitter = Splitter(job, sources, pool, guide)
                for current, result in splitter.results(number, position):
                    journal.append(current, result)
                    progress.clear()
                    yield result
                    progress.show(min(starts[current] + result.next.offset, starts[current + 1]))
            finally:
                progress.clear()
