"""Processes for trials and for real agents. None outlives the bench, however that ends."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection

from swarm.errors import SwarmError


@contextmanager
def open_workers(count: int) -> Iterator[ProcessPoolExecutor]:
    """A pool of processes. If the block raises, work that is still under way is cut off.

    Each worker watches a pipe whose other end only this process holds, and exits when it closes.
    """
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    with lifeline, ProcessPoolExecutor(count, context, _start_worker, (lifeline,)) as pool, held:
        try:
            yield pool
        except BrokenProcessPool:
            raise SwarmError(
                "a process of the bench was killed: if memory ran out, use a smaller web or swarm"
            ) from None
        pool.shutdown()


def _start_worker(lifeline: Connection) -> None:
    def watch() -> None:
        lifeline.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    threading.Thread(target=watch, daemon=True).start()
    gc.set_threshold(50_000)  # Dozens of agents are a large heap to search every 700 objects.
