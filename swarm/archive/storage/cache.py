"""Where we keep what can be made again: indexes, and the results of unfinished jobs.

Nothing is written beside an archive, so it may be read-only, remote or someone else's.
"""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from swarm.errors import SwarmError

# The version is part of every name, so entries of another version are never read, and expire.
# Entries hold pickles, which name classes by their paths: raise it when such a class moves.
VERSION = 3
# Longer than a holiday, so that an interrupted job is still there afterwards.
UNUSED_SECONDS = 60 * 86400


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii((VERSION, parts)).encode()).hexdigest()[:32]


def folder_for(kind: str, *identity: object) -> Path:
    """Returns a private folder, the same for the same identity, and keeps it from expiring."""
    folder = _root() / kind / digest(*identity)
    try:
        folder.parent.parent.mkdir(parents=True, exist_ok=True)
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
        os.utime(folder)
    except OSError as error:
        raise SwarmError(
            f"{folder.parent} cannot be written ({error.strerror}): "
            "set SWARM_CACHE to a folder that can."
        ) from None
    return folder


def expire() -> None:
    """Removes the folders that have long gone unused."""
    for folder in _root().glob("*/" + "[0-9a-f]" * 32):
        with suppress(OSError):  # Another process may be at it too.
            if folder.stat().st_mtime < time.time() - UNUSED_SECONDS:
                shutil.rmtree(folder)


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Locks a folder against other processes. Yields False if it is taken and `wait` is off."""
    with (folder / "lock").open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            held = False
        else:
            held = True
        yield held


def _root() -> Path:
    base = os.environ.get("SWARM_CACHE") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(base).expanduser().absolute() / "swarm-archive"
