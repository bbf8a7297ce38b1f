"""Splits files among workers without reading them first.

A piece is a range of bytes. Its worker looks for the first thing in it that reads as a record,
which is a guess: an archived WARC file looks like records too. A result is taken only if it begins
exactly where the one before it stopped, and otherwise the piece is run again from there. So the
results are those of reading each file from start to end, however it was split.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing

from swarm.archive.jobs.pools import WorkerPool
from swarm.archive.jobs.tasks import Guide, MapJob, Task, TaskResult
from swarm.archive.storage.sources import Source
from swarm.archive.warc.reader import ReadPosition, records

# A piece is sized to take this long: enough to dwarf a task's overhead, and little to lose.
PIECE_SECONDS = 0.5
# Its results should be no larger than this, since those of all pieces under way wait in memory.
PIECE_RESULT_BYTES = 2**20
MIN_PIECE_BYTES = 2**15
MAX_PIECE_BYTES = 64 * 2**20
# Pieces under way for each worker, so that one slow piece does not leave the others idle.
PIECES_AHEAD = 4


class Splitter:
    """The scheduler of one job: it cuts files into pieces, and yields their results in order."""

    def __init__(
        self, job: MapJob, sources: list[Source], pool: WorkerPool, guide: Guide | None = None
    ) -> None:
        self._guide = guide
        self._sends_notes = guide is not None and guide.selects
        self._job = job
        self._sources = sources
        self._pool = pool
        self._piece_bytes = MIN_PIECE_BYTES

    def results(self, number: int, position: ReadPosition) -> Iterator[tuple[int, TaskResult]]:
        """Yields each result with its source's number, from `position` in source `number` on."""
        for current, task, wait in self._started(self._tasks(number, position)):
            if current != number:
                number = current
                position = ReadPosition()
            result = wait()
            if position == task.start or (task.start.resyncing and position == result.first):
                if not result.wants_notes:
                    self._resize(task, result)
                yield number, result
                position = result.next
            # The worker guessed wrong or stopped early, so the rest of the piece runs again.
            while position.offset < task.end:
                self._sends_notes = self._sends_notes or result.wants_notes
                wait_again = self._start(task._replace(start=position))
                result = wait_again()
                yield number, result
                position = result.next

    def _start(self, task: Task) -> Callable[[], TaskResult]:
        if self._guide and self._sends_notes:
            task = task._replace(notes=self._guide.notes(task.source, task.start.offset, task.end))
        return self._pool.start(task)

    def _started(
        self, tasks: Iterator[tuple[int, Task]]
    ) -> Iterator[tuple[int, Task, Callable[[], TaskResult]]]:
        """Starts tasks ahead of need, and yields each with a function that awaits its result."""
        ahead: deque[tuple[int, Task, Callable[[], TaskResult]]] = deque()
        for number, task in tasks:
            ahead.append((number, task, self._start(task)))
            while len(ahead) >= PIECES_AHEAD * self._pool.width():
                yield ahead.popleft()
        while ahead:
            yield ahead.popleft()

    def _tasks(self, first: int, start: ReadPosition) -> Iterator[tuple[int, Task]]:
        for number, source in enumerate(self._sources[first:], first):
            whole = source.size <= self._piece_bytes or _is_one_member(source)
            while start.offset < source.size:
                left = source.size - start.offset
                end = start.offset + (left if whole else min(left, self._piece_bytes))
                yield number, Task(self._job, source, start, end)
                start = ReadPosition(end, resyncing=True)
            start = ReadPosition()

    def _resize(self, task: Task, result: TaskResult) -> None:
        """Sizes the next pieces by the time that this one took and the results that it gave."""
        read = max(result.next.offset - task.start.offset, 1)
        given = sum(map(len, result.values))
        load = max(result.seconds / PIECE_SECONDS, given / PIECE_RESULT_BYTES, 1e-9)
        # Growing by steps keeps one cheap piece from making a huge one.
        ideal = min(int(read / load), 2 * self._piece_bytes, MAX_PIECE_BYTES)
        self._piece_bytes = max(ideal, MIN_PIECE_BYTES)


def _is_one_member(source: Source) -> bool:
    """Whether the file was gzipped as a whole, so that it can be entered only at its start."""
    with closing(records(source.path, end=1, on_fault=lambda fault: None)) as found:
        first = next(found, None)
    return first is not None and first.length is None
