"""Holds a body of any size in bounded memory."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

# Nine pages in ten are smaller, and a thousand fetches at once hold at most 256 MB.
MAX_MEMORY_BYTES = 256 * 2**10
_PIECE_BYTES = 256 * 2**10


class NoRoom(OSError):
    """The error for a body that cannot go to disk. The fault is ours, and not its URL's."""


class Spool:
    """A buffer of bytes that are appended once and read many times, from any thread.

    Once writes take it past `MAX_MEMORY_BYTES` it moves to an unlinked file in `folder`, so a crash
    leaves nothing behind. `data`, being in memory already, stays there.
    """

    __slots__ = ("_closed", "_file", "_folder", "_parts", "_size")

    def __init__(self, data: bytes = b"", folder: Path | None = None) -> None:
        self._file: IO[bytes] | None = None
        self._parts = [data] if data else []
        self._size = len(data)
        self._folder = folder
        self._closed = False

    def __len__(self) -> int:
        return self._size

    def __reduce__(self) -> tuple[type["Spool"], tuple[bytes]]:
        return Spool, (self.read(),)

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()

    @property
    def on_disk(self) -> bool:
        """Whether it holds a file descriptor."""
        return self._file is not None

    def write(self, data: bytes) -> None:
        """Raises `NoRoom` when the disk is full."""
        self._size += len(data)
        if self._size <= MAX_MEMORY_BYTES:
            self._parts.append(data)
            # Each part is an object, so a body that came in single bytes would cost 40 times more.
            if len(self._parts) > 256:
                self._parts = [b"".join(self._parts)]
            return
        try:
            self._spill(data)
        except OSError as error:
            self.close()
            raise NoRoom(error.errno, error.strerror) from None

    def _spill(self, data: bytes) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
            data = b"".join([*self._parts, data])
            self._parts = []
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]

    def chunks(self) -> Iterator[bytes]:
        if self._closed:
            raise ValueError("the body has been closed")
        if self._file is not None:
            for offset in range(0, self._size, _PIECE_BYTES):
                yield os.pread(self._file.fileno(), _PIECE_BYTES, offset)
        elif self._size:
            yield b"".join(self._parts)

    def read(self) -> bytes:
        """All of it at once."""
        if self._parts:
            return b"".join(self._parts)
        return b"".join(self.chunks())

    def close(self) -> None:
        """Frees the memory or the file. The length stays known."""
        self._closed = True
        self._parts = []
        if self._file is not None:
            self._file.close()
            self._file = None
