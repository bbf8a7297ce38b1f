"""The process in which a job's function runs.

It writes each step to a log before it takes the next, so its death loses one record's work. An
alarm ends it if a record takes too long: the kernel does that, so C code cannot hold it off.

The log is a series of pickles. Each record has a `RecordStart` and then its outcome: the pickled
value, an `ArchiveFault` or None. An `ArchiveFault` between records is damage in the file. A task
ends with the seconds that it took, and the `ReadPosition` at which it stopped, which
`NotesWanted` precedes if it stopped for lack of notes.
"""

import errno
import os
import pickle
import select
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable

from swarm.archive.document import Document, TooLarge
from swarm.archive.jobs.pickling import pickled_value
from swarm.archive.jobs.tasks import NotesWanted, RecordStart, Task, skipped
from swarm.archive.storage.sources import Source
from swarm.archive.warc.reader import ReadPosition, WarcReader, record_at
from swarm.archive.warc.record import ArchiveFault, WarcRecord
from swarm.errors import SwarmError

# A task's results travel in memory, so it stops here and another goes on.
MAX_LOG_BYTES = 16 * 2**20
# A large record earns a second on top of the timeout for each of these.
SLOWEST_BYTES_PER_SECOND = 2**20
# A cluster's workers are never told that a job is over, so a process exits when idle this long.
IDLE_SECONDS = 60

# No record is to blame for these, and skipping would lose every one after it.
_MACHINE_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EMFILE, errno.ENFILE}


class _WorkerState:
    """The state that a worker process keeps between tasks: the function and the open file."""

    def __init__(self, log: int) -> None:
        self._log = log
        self._logged = 0  # Bytes logged during this task.
        self._parent = os.getppid()
        self._function: Callable[[Document], object] | None = None
        # Kept open, so that a file gzipped as a whole is not inflated anew for each task.
        self._open: tuple[Source, WarcReader] | None = None

    def run(self, task: Task) -> None:
        self._logged = 0
        if self._function is None:
            self._function = pickle.loads(task.job.function)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        started = time.monotonic()
        reader = self._reader(task.source)
        stop = None
        for record in reader.records(task.start, task.end, self._log_step):
            needs_notes = record.kind == "revisit" or record.expects_rendering
            if task.job.has_guide and task.notes is None and needs_notes:
                self._log_step(NotesWanted())
                stop = ReadPosition(record.offset, record.skip, is_warc=True)
                break
            wanted = _is_wanted(task, record)
            # The first record is logged even if it is not wanted, to show where the piece began.
            if self._logged and not wanted:
                continue
            allowed = task.job.timeout + len(record.body) / SLOWEST_BYTES_PER_SECOND
            after = reader.position()
            at = ReadPosition(record.offset, record.skip, is_warc=after.is_warc)
            entry = RecordStart(at, after, record.url[:500], allowed)
            self._log_step(entry)
            self._log_step(self._call(task, entry, record) if wanted else None)
            if self._logged > MAX_LOG_BYTES or os.getppid() != self._parent:
                stop = after
                break
        if stop is None:
            stop = reader.position()
            if stop.offset < task.end:  # The reader gave up early, so the file has no more records.
                stop = ReadPosition(task.source.size)
        self._log_step(time.monotonic() - started)
        self._log_step(stop)

    def _reader(self, source: Source) -> WarcReader:
        if self._open is None or self._open[0] != source:
            if self._open:
                self._open[1].close()
            self._open = source, WarcReader(source.path)
        return self._open[1]

    def _call(
        self, task: Task, entry: RecordStart, record: WarcRecord
    ) -> bytes | ArchiveFault | None:
        assert self._function
        signal.setitimer(signal.ITIMER_REAL, entry.allowed_seconds)
        try:
            value = self._function(_document(task, record))
        except Exception as error:
            if _ends_the_job(error):
                raise
            return skipped(task.source, entry, _one_line(error))
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        return None if value is None else pickled_value(value)

    def _log_step(self, step: object) -> None:
        data = memoryview(pickle.dumps(step))
        self._logged += len(data)
        while data:
            data = data[os.write(self._log, data) :]


def _is_wanted(task: Task, record: WarcRecord) -> bool:
    notes = task.notes
    if notes and notes.selects and (record.offset, record.skip) not in notes.originals:
        return False
    return task.job.every_record or record.is_document


def _document(task: Task, record: WarcRecord) -> Document:
    if task.notes is None:
        return Document(record)
    original = task.notes.originals.get((record.offset, record.skip))
    dom = task.notes.renderings.get((record.offset, record.skip))
    return Document(record, original and record_at(original), rendering=dom and record_at(dom))


def _ends_the_job(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in _MACHINE_ERRORS
    return isinstance(error, SwarmError | ImportError) and not isinstance(error, TooLarge)


def _one_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".encode("unicode_escape").decode()[:500]


def main() -> None:
    channel, log = map(int, sys.argv[1:])
    for descriptor in (channel, log):
        os.set_inheritable(descriptor, False)  # Or a child of ours would hide our death.
    worker = _WorkerState(log)
    scratch = tempfile.gettempdir()
    try:
        with open(channel, "rb") as tasks:  # noqa: PTH123
            while select.select([tasks], [], [], IDLE_SECONDS)[0] and tasks.peek(1):
                problem = ""
                try:
                    worker.run(pickle.load(tasks))
                except SwarmError as error:
                    problem = str(error)
                except Exception as error:  # noqa: BLE001  The runner raises it.
                    problem = f"The job cannot go on: {_one_line(error)}"
                sys.stdout.flush()
                os.write(channel, pickle.dumps(problem))
    except ConnectionError:
        pass  # The runner is gone.
    finally:
        if scratch == os.environ.get("SWARM_SCRATCH"):
            shutil.rmtree(scratch, ignore_errors=True)
