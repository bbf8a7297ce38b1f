"""Runs tasks in worker processes, and carries on past the records that kill them.

The same code runs on a local thread and on a Dask worker's, so both give the same results.
"""

import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress

from swarm.archive.jobs.tasks import NotesWanted, RecordStart, Task, TaskResult, skipped
from swarm.archive.warc.reader import ReadPosition
from swarm.archive.warc.record import ArchiveFault
from swarm.errors import SwarmError

# Deaths in a row with no record to blame, after which the machine itself must be at fault.
MAX_DEATHS = 4

# There is a worker for each core, so a library's own threads would only get in the way.
_ONE_THREAD = {"GOMAXPROCS": "1", "OMP_NUM_THREADS": "1"}
# Left alone, the Go heap in pygfried creeps up to twice what it needs.
_SMALL_HEAP = {"GOGC": "50"}
# Not `multiprocessing`: it runs the caller's script again, and Dask's workers may not use it.
_COMMAND = [sys.executable, "-P", "-c", "from swarm.archive.jobs.worker import main; main()"]


class _Process:
    """One worker process, with its socket, its scratch folder and the log of its steps."""

    def __init__(self, job: str) -> None:
        self.job = job
        self._scratch = tempfile.mkdtemp(prefix="swarm-")
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._socket, theirs = socket.socketpair()
        shared = theirs.fileno(), self._log.fileno()
        environment = {
            **_ONE_THREAD,
            **_SMALL_HEAP,
            **os.environ,
            "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
            "TMPDIR": self._scratch,
            "SWARM_SCRATCH": self._scratch,
        }
        with theirs:  # In a session of its own, Ctrl-C and Ctrl-Z do not pass for a record's fault.
            self._process = subprocess.Popen(
                [*_COMMAND, *map(str, shared)],
                stdin=subprocess.DEVNULL,
                pass_fds=shared,
                env=environment,
                start_new_session=True,
            )

    def run(self, task: Task) -> int | None:
        """Has the worker run a task. Returns its exit status if it died, and otherwise None."""
        self._log.truncate(0)
        self._log.seek(0)
        try:
            self._socket.sendall(pickle.dumps(task))
            with self._socket.makefile("rb") as answers:
                problem = pickle.load(answers)
        except (EOFError, ConnectionError):
            return self._process.wait()
        if problem:
            raise SwarmError(problem)
        return None

    def steps(self) -> Iterator[object]:
        """Yields what the worker logged during its last task. `worker` describes the entries."""
        self._log.seek(0)
        torn = suppress(EOFError, pickle.UnpicklingError)  # A death can tear the last entry.
        with open(self._log.fileno(), "rb", closefd=False) as log, torn:
            while True:
                yield pickle.load(log)

    def alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        """Kills the worker, and any process that the function has started."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._socket.close()
        self._log.close()
        shutil.rmtree(self._scratch, ignore_errors=True)


class Sandboxes:
    """A pool of worker processes. Many threads may call `run`, and each gets its own process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[_Process] = []
        self._busy: set[_Process] = set()
        self._closed = False

    def run(self, task: Task) -> TaskResult:
        """Runs a task, replacing workers that die. A record that kills two of them is skipped."""
        result = TaskResult(task.start)
        suspect = None  # The record at which the last worker died.
        deaths = 0
        while True:
            process = self._take(task.job.identity)
            before = result.next
            try:
                status = process.run(task._replace(start=result.next))
                unfinished = _read_steps(process.steps(), result)
            finally:
                self._give_back(process)
            if status is None:
                return result
            deaths = deaths + 1 if result.next == before else 0
            if unfinished and (status == -signal.SIGALRM or unfinished == suspect):
                result.faults.append(skipped(task.source, unfinished, _cause(status, unfinished)))
                result.next = unfinished.after
                deaths = 0
            elif deaths >= MAX_DEATHS:
                raise SwarmError(
                    f"Workers keep dying ({_describe_status(status)}) at offset "
                    f"{result.next.offset} of {task.source.path}: "
                    "check the machine's memory and the output above."
                )
            # The record gets a second try, since something else may have killed the worker.
            suspect = unfinished

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._busy:
                process.kill()
            while self._idle:
                self._idle.pop().close()

    def _take(self, job: str) -> _Process:
        with self._lock:
            if self._closed:
                raise SwarmError("The job has been stopped.")
            for dead in [process for process in self._idle if not process.alive()]:
                self._idle.remove(dead)
                dead.close()
            # The latest used is the likeliest to have the file open at the right place.
            process = next((each for each in reversed(self._idle) if each.job == job), None)
            if process:
                self._idle.remove(process)
            elif self._idle:
                self._idle.pop(0).close()
            process = process or _Process(job)
            self._busy.add(process)
            return process

    def _give_back(self, process: _Process) -> None:
        with self._lock:
            self._busy.remove(process)
            if self._closed or not process.alive():
                process.close()
            else:
                self._idle.append(process)


def _read_steps(steps: Iterator[object], result: TaskResult) -> RecordStart | None:
    """Adds a worker's finished steps to `result`, and gives the record that it did not finish."""
    unfinished = None
    # Damage is reported only once reading is past it, or a second try would report it again.
    damage: list[ArchiveFault] = []
    for step in steps:
        if isinstance(step, RecordStart):
            unfinished = step
            result.next = step.at
            result.first = result.first or result.next
        elif unfinished:
            result.next = unfinished.after
            unfinished = None
            if isinstance(step, ArchiveFault):
                result.faults.append(step)
            elif isinstance(step, bytes):
                result.values.append(step)
        elif isinstance(step, ArchiveFault):
            damage.append(step)
            continue
        elif isinstance(step, NotesWanted):
            result.wants_notes = True
            continue
        elif isinstance(step, float):
            result.seconds += step
            continue
        elif isinstance(step, ReadPosition):
            result.next = step
        result.faults += damage
        damage = []
    return unfinished


def _cause(status: int, unfinished: RecordStart) -> str:
    if status == -signal.SIGALRM:
        return f"it took more than {unfinished.allowed_seconds:.3g} s"
    return f"it crashed its worker ({_describe_status(status)})"


def _describe_status(status: int) -> str:
    return f"exit status {status}" if status >= 0 else signal.strsignal(-status) or str(status)
