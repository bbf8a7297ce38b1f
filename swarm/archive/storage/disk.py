"""The seam between the archive and the file system.

Every lasting change to an archive folder is one of these calls, so the lab can drop
what was never synced, as a power cut does.
"""

import fcntl
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TypeVar, TypeVarTuple

import trio

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

# Each write releases the GIL and must wait to get it back, so a large buffer keeps writes few.
BUFFER_BYTES = 2**20


class Disk:
    """The real disk. With `durable=False` nothing is synced, for state that is thrown away."""

    def __init__(self, durable: bool = True) -> None:
        self.durable = durable

    async def run(self, function: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
        """Calls a blocking function off the event loop. Cancellation waits for it."""
        return await trio.to_thread.run_sync(function, *args)

    def open(self, path: Path) -> BinaryIO:
        """Opens a file to append to, creating it if need be."""
        return path.open("ab", buffering=BUFFER_BYTES)

    def truncate(self, file: BinaryIO, length: int) -> None:
        file.truncate(length)
        file.seek(length)

    def sync(self, file: BinaryIO) -> None:
        file.flush()
        if self.durable:
            _fsync(file.fileno())

    def rename(self, old: Path, new: Path) -> None:
        old.replace(new)

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def sync_folder(self, path: Path) -> None:
        """Makes the folder's creations, renames and removals last."""
        if self.durable:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                _fsync(descriptor)
            finally:
                os.close(descriptor)

    def free_bytes(self, path: Path) -> int:
        return shutil.disk_usage(path).free

    def reach(self, point: str) -> None:
        """Announces a named step of a write. It does nothing, but a test's disk can crash here."""


def _fsync(descriptor: int) -> None:
    # On macOS plain fsync stops at the drive's cache. Network shares refuse the full one.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, full_sync)
        except OSError:
            pass
        else:
            return
    os.fsync(descriptor)
