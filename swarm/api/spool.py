"""A spool: a file that a thread fills from a stream, while any process reads it from its start.

A pipe or a generator can be read only once, and only in the process that has it. Through a spool,
an agent in a child process can read it as it comes, and read it again after a restart.
"""

import contextvars
import io
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from swarm.errors import SwarmError

_POLL_SECONDS = 0.02
# The stream's bytes. It is renamed to one of the other two when no more will come.
_GROWING, _WHOLE, _BROKEN = "growing", "whole", "broken"


class SpoolBroken(SwarmError):
    """The stream behind a spool has failed, or the spool has been removed."""


@contextmanager
def spool(folder: Path, blocks: Iterable[bytes]) -> Iterator[None]:
    """Keeps a spool in `folder`. If the block raises `SpoolBroken`, its cause is raised instead."""
    shutil.rmtree(folder, ignore_errors=True)  # A run that was killed has left it.
    folder.mkdir(mode=0o700)
    file = (folder / _GROWING).open("wb")
    is_closed = threading.Event()
    errors: list[BaseException] = []

    def fill() -> None:
        try:
            with file:
                for block in blocks:
                    if is_closed.is_set():
                        return
                    file.write(block)
                    file.flush()
        except BaseException as error:  # noqa: BLE001 (The spool's owner raises it.)
            errors.append(error)
        if not is_closed.is_set():
            with suppress(FileNotFoundError):
                (folder / _GROWING).rename(folder / (_BROKEN if errors else _WHOLE))

    # Nothing waits for the thread, since the stream may never give another byte.
    run = contextvars.copy_context().run
    threading.Thread(target=run, args=(fill,), name="swarm spool", daemon=True).start()
    try:
        yield
    except Exception as error:
        if errors and ExceptionGroup("", [error]).subgroup(SpoolBroken):
            raise errors[0] from errors[0].__cause__
        raise
    finally:
        is_closed.set()
        shutil.rmtree(folder, ignore_errors=True)


class SpoolReader(io.RawIOBase):
    """The bytes of a spool. A read waits until there are more, or the stream has ended."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: io.FileIO | None = None
        for name in (_GROWING, _WHOLE, _BROKEN):
            with suppress(FileNotFoundError):
                self._file = self._file or io.FileIO(folder / name)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while self._file:
            is_growing = (self._folder / _GROWING).exists()
            if count := self._file.readinto(buffer):
                return count
            if not is_growing:
                break
            time.sleep(_POLL_SECONDS)
        if not (self._folder / _WHOLE).exists():
            raise SpoolBroken("the seeds broke off")
        return 0

    def close(self) -> None:
        if self._file:
            self._file.close()
        super().close()
