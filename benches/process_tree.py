"""The CPU time and memory of a process with all its descendants, from /proc. Linux only.

`wait4` misses a browser's processes, which are killed or orphaned and so never waited for.
"""

import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    pid: int
    parent: int
    name: str
    own_ticks: int
    reaped_ticks: int  # Those of the children that it has waited for.


def descendants(root: int) -> list[Process]:
    """The process and all below it that are running or not yet waited for, parents first."""
    children, found = defaultdict(list), []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            start, _, rest = path.read_text(errors="replace").rpartition(") ")
            pid, _, name = start.partition(" (")
            fields = rest.split()
            user, system, reaped_user, reaped_system = map(int, fields[11:15])
            each = Process(
                int(pid), int(fields[1]), name, user + system, reaped_user + reaped_system
            )
            children[each.parent].append(each)
            if each.pid == root:
                found.append(each)
    for each in found:
        found += children[each.pid]
    return found


class ProcessTree:
    """A meter that misses only what a process that nobody waits for does after the last `look`."""

    def __init__(self, root: int) -> None:
        self._root = root
        self._seen: dict[int, Process] = {}
        self._running: list[Process] = []

    def look(self) -> None:
        self._running = descendants(self._root)
        self._seen |= {each.pid: each for each in self._running}

    @property
    def names(self) -> set[str]:
        """The names of all the programs that have been seen."""
        return {each.name for each in self._seen.values()}

    def cpu_seconds(self) -> float:
        children = defaultdict(list)
        for each in self._seen.values():
            children[each.parent].append(each)

        def ticks(process: Process) -> int:
            seen = sum(ticks(child) for child in children[process.pid])
            return process.own_ticks + max(process.reaped_ticks, seen)

        return ticks(self._seen[self._root]) / _TICKS_A_SECOND

    def megabytes(self) -> float:
        """Private and shared memory at the last look, without the mapped program files."""
        kilobytes = 0
        for each in self._running:
            with suppress(OSError):
                status = Path(f"/proc/{each.pid}/status").read_text(errors="replace")
                kilobytes += sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status)))
        return kilobytes * 1024 / 1e6
