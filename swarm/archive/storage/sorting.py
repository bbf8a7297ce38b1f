"""An external merge sort: it sorts any number of lines in bounded memory."""

import heapq
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

# Sorting this much holds the GIL for some 20 ms, which is too short to disturb other threads.
RUN_BYTES = 8 * 2**20


def sorted_lines(
    lines: Iterable[bytes], scratch: Path | None = None, run_bytes: int = RUN_BYTES
) -> Iterator[bytes]:
    """Sorts lines that each end in their only newline. Full runs wait in files in `scratch`."""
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
