"""A disk that can crash at a named point, fill up, and lose what was never synced.

Files are real, and fsync is only noted. The archive appends and truncates, so what is
safe of a file is a length.
"""

import errno
import io
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, BinaryIO, cast

import trio

from swarm.archive.storage.disk import Arguments, Disk, Result
from swarm.lab.sim.crash_points import CRASH_POINTS


class Crashed(BaseException):
    """The process died here. Not an `Exception`, so that nothing on the way out handles it."""


@dataclass(eq=False)
class _File:
    """What the simulated disk knows of a file: how many of its bytes have been synced."""

    synced: int
    content: bytes = b""  # Saved when the file is removed, since a power cut may bring it back.


class SimulatedDisk(Disk):
    """A `Disk` that tracks what has been synced, and on which faults can be injected.

    After a crash it refuses all work until `restart`, since a dead process does none.
    """

    def __init__(self, free: int = 2**50) -> None:
        super().__init__(durable=False)
        self.free = free  # Writes use it up, and fail part of the way through when it runs out.
        self.reached: Counter[str] = Counter()
        self.commit_times: list[float] = []  # When each of the agent's commits was on disk.
        self.crashed: str | None = None
        self._crashes: dict[str, int] = {}
        self._files: dict[Path, _File] = {}
        # For each name that has changed since its folder was last synced, the file it had then.
        self._synced_names: dict[Path, _File | None] = {}

    def crash_at(self, point: str, nth: int = 1) -> None:
        """Raises `Crashed` the nth time from now that the point is reached."""
        _check_point(point)
        self._crashes[point] = self.reached[point] + nth

    def restart(self) -> None:
        """A new process on the same machine: what was written is still there, synced or not."""
        self.crashed = None

    def replace_files(self) -> None:
        """Notes that the files were changed from outside, so all that is there now is synced."""
        self._files.clear()
        self._synced_names.clear()

    def power_cut(self, random: Random | None = None) -> None:
        """Drops all that is unsynced, and restarts.

        With `random`, each file keeps a torn part of its unsynced bytes, or zeros in their place.
        """
        for path in self._synced_names:
            self._unlink_file(path)
        for path, file in self._synced_names.items():
            if file and path.parent.is_dir():
                path.write_bytes(file.content)
                self._files[path] = file
        self._synced_names.clear()
        for path, file in self._files.items():
            if path.exists() and (size := path.stat().st_size) > file.synced:
                kept = random.randint(file.synced, size) if random else file.synced
                if random and random.random() < 0.5:
                    os.truncate(path, file.synced)
                os.truncate(path, kept)
        self._files.clear()
        self.restart()

    async def run(self, function: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
        await trio.lowlevel.checkpoint()
        self._require_alive()
        return function(*args)

    def open(self, path: Path) -> BinaryIO:
        self._require_alive()
        if self._file(path) is None:
            self._synced_names.setdefault(path, None)
            self._files[path] = _File(synced=0)
        return cast(BinaryIO, io.BufferedWriter(_Metered(path, self)))

    def truncate(self, file: BinaryIO, length: int) -> None:
        self._require_alive()
        self.free += file.tell() - length
        super().truncate(file, length)
        known = self._files[Path(file.name)]
        known.synced = min(known.synced, length)

    def sync(self, file: BinaryIO) -> None:
        self._require_alive()
        file.flush()
        self._files[Path(file.name)].synced = file.tell()

    def rename(self, old: Path, new: Path) -> None:
        self.remove(new)
        file = self._file(old)
        super().rename(old, new)
        assert file is not None
        self._synced_names.setdefault(old, file)
        self._files[new] = self._files.pop(old)

    def remove(self, path: Path) -> None:
        self._require_alive()
        self._synced_names.setdefault(path, self._file(path))
        self.free += self._unlink_file(path)

    def sync_folder(self, path: Path) -> None:
        self._require_alive()
        self._synced_names = {
            name: file for name, file in self._synced_names.items() if name.parent != path
        }

    def free_bytes(self, path: Path) -> int:
        return self.free

    def reach(self, point: str) -> None:
        _check_point(point)
        self._require_alive()
        self.reached[point] += 1
        if point == "commit" and trio.lowlevel.in_trio_run():
            self.commit_times.append(trio.current_time())
        if self._crashes.get(point) == self.reached[point]:
            self.crashed = point
            raise Crashed(point)

    def _require_alive(self) -> None:
        if self.crashed:
            raise Crashed(self.crashed)

    def _file(self, path: Path) -> _File | None:
        """A file that was there before this disk saw it counts as synced."""
        if not path.exists():
            return None
        return self._files.setdefault(path, _File(path.stat().st_size))

    def _unlink_file(self, path: Path) -> int:
        """Removes the file, and gives the bytes freed."""
        file = self._file(path)
        self._files.pop(path, None)
        if file is None:
            return 0
        file.content = path.read_bytes()
        path.unlink()
        return len(file.content)


class _Metered(io.FileIO):
    """A file whose writes use up the disk's free space, and fail when none is left."""

    def __init__(self, path: Path, disk: SimulatedDisk) -> None:
        super().__init__(path, "ab")
        self._disk = disk

    def write(self, data: Any) -> int:
        if self._disk.free <= 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.name))
        written = super().write(data[: self._disk.free])
        self._disk.free -= written
        return written


def _check_point(point: str) -> None:
    if point not in CRASH_POINTS:
        raise ValueError(f"{point!r} is none of the crash points: {', '.join(CRASH_POINTS)}")
