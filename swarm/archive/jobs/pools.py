"""Where tasks run: on this machine, or on a Dask cluster."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple

from swarm.archive.extras import needs
from swarm.archive.jobs.sandbox import Sandboxes
from swarm.archive.jobs.tasks import Task, TaskResult
from swarm.errors import SwarmError, UsageError

# How long to wait for a scheduler to answer, and then for it to have a worker.
CONNECT_SECONDS = 10
WORKERS_SECONDS = 300
# A batch system starts a cluster's workers one by one, so they are counted again this often.
RECOUNT_SECONDS = 2

_on_this_dask_worker = Sandboxes()


class WorkerPool(NamedTuple):
    """Somewhere to run tasks: local processes, or a Dask cluster."""

    width: Callable[[], int]  # Tasks that can run at once. A cluster grows and shrinks.
    start: Callable[[Task], Callable[[], TaskResult]]  # Gives a function that waits for the result.


@contextmanager
def local_pool(workers: int | None) -> Iterator[WorkerPool]:
    cores = getattr(os, "sched_getaffinity", None)
    width = workers or (len(cores(0)) if cores else os.cpu_count() or 1)
    with ThreadPoolExecutor(width) as threads, closing(Sandboxes()) as sandboxes:
        yield WorkerPool(lambda: width, lambda task: threads.submit(sandboxes.run, task).result)


@contextmanager
def dask_pool(address: str) -> Iterator[WorkerPool]:
    with needs("cluster"):
        import distributed

    dask: Any = distributed
    try:
        client = dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError:
        raise UsageError(f"{address!r} is no scheduler's address: write tcp://HOST:PORT.") from None
    except OSError:
        raise SwarmError(f"No Dask scheduler answers at {address}: check that it runs.") from None

    def wait(future: Any) -> TaskResult:
        try:
            result: TaskResult = future.result()
        except (dask.KilledWorker, dask.client.FutureCancelledError) as error:
            raise SwarmError(
                f"The cluster dropped a task ({type(error).__name__}): check that the scheduler "
                "runs and that every worker has Swarm installed, and run this again to resume."
            ) from None
        return result

    @lru_cache(maxsize=1)
    def threads(interval: float) -> int:
        """Counts the cluster's threads. The argument serves only to expire the cached count."""
        try:
            return max(1, sum(client.nthreads().values()))
        except OSError:  # The scheduler is gone, as the next result will say.
            return 1

    with client:
        try:
            client.wait_for_workers(1, timeout=WORKERS_SECONDS)
        except TimeoutError:
            raise SwarmError(f"The scheduler at {address} has no workers: start one.") from None
        yield WorkerPool(
            lambda: threads(time.monotonic() // RECOUNT_SECONDS),
            lambda task: partial(wait, client.submit(_run, _Opaque(task), pure=False)),
        )


class _Opaque:
    """A wrapper that keeps Dask from searching a task's tuples for tasks of its own."""

    def __init__(self, task: Task) -> None:
        self.task = task


def _run(wrapped: _Opaque) -> TaskResult:
    return _on_this_dask_worker.run(wrapped.task)
