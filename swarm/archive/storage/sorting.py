"""Sorts any number of lines in flat memory."""

import heapq
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

# Sorting this much holds the interpreter for some 20 ms, which heartbeats can bear.
RUN_BYTES = 8 * 2**20


def sorted_lines(
    lines: Iterable[bytes], scratch: Path | None = None, run_bytes: int = RUN_BYTES
) -> Iterator[bytes]:
    """Each line ends in its only newline. What does not fit in memory waits in `scratch`."""
    with ExitStack() as stack:
        runs: list[IO[bytes]] = []
        run: list[bytes] = []
        size = 0
        for line in lines:
            run.append(line)
            size += len(line)
            if size >= run_bytes:
                run.sort()
                file = stack.enter_context(tempfile.TemporaryFile(dir=scratch, buffering=2**16))
                file.writelines(run)
                file.seek(0)
                runs.append(file)
                run, size = [], 0
        run.sort()
        yield from heapq.merge(run, *runs)
