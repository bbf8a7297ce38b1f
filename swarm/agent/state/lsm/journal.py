"""The journal, or write-ahead log: each commit since the last checkpoint, as one synced entry.

An entry is a header, which has its length and checksum, and the commit's writes by table, packed
and compressed. Each checkpoint begins a new file, and removes the old ones when it is done.

A crash can tear only the last entry, since each is synced before the next is written. A bad entry
anywhere else is damage, and so is a file that is shorter than it was when the agent stopped.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgpack
from xxhash import xxh3_64_intdigest

from swarm.agent.state.lsm.integrity import damaged
from swarm.agent.state.lsm.merging import Writes
from swarm.archive.storage.disk import Disk
from swarm.zstd import zstd

_MAGIC = b"\xa5SWJ"
_HEADER = struct.Struct(">4sIQ")  # The magic bytes, then the length and checksum of what follows.


class JournalEnd(NamedTuple):
    """Where the journal ends."""

    number: int  # Of its last file.
    length: int


class Journal:
    """The journal's files. `replay` comes first. All methods block."""

    def __init__(self, folder: Path, disk: Disk) -> None:
        self.end = JournalEnd(0, 0)
        self._folder = folder
        self._disk = disk
        self._file: BinaryIO | None = None
        self._compressor = zstd.ZstdCompressor(level=1)

    def path(self, number: int) -> Path:
        return self._folder / f"journal-{number:06}"

    def replay(self, first: int, known_end: JournalEnd) -> Iterator[dict[str, Writes]]:
        """Yields the commits from file `first` on, which must reach at least to `known_end`."""
        number = first
        self.end = JournalEnd(first, 0)
        while number <= known_end.number or self.path(number).exists():
            path = self.path(number)
            if not path.exists():
                raise damaged(path, "is missing")
            data = path.read_bytes()
            offset = 0
            while entry := _entry_at(data, offset):
                yield msgpack.unpackb(zstd.decompress(entry))
                offset += _HEADER.size + len(entry)
            if _has_entry_after(data, offset):
                raise damaged(path, "has an entry that is overwritten")
            if number == known_end.number and offset < known_end.length:
                raise damaged(path, f"is cut short or overwritten, at {offset:,} bytes")
            # A checkpoint begins only after a whole entry, so the first file is then not empty.
            is_torn = offset < len(data) or (number == first and not data)
            if is_torn and self.path(number + 1).exists():
                raise damaged(path, f"is cut short or overwritten, at {offset:,} bytes")
            self.end = JournalEnd(number, offset)
            number += 1

    def open(self) -> BinaryIO:
        """Makes the last file ready for entries: it exists, has no torn end, and is synced."""
        if self._file is None:
            file = self._disk.open(self.path(self.end.number))
            try:
                if file.tell() > self.end.length:
                    self._disk.truncate(file, self.end.length)
                self._disk.sync(file)
                self._disk.sync_folder(self._folder)
            except BaseException:
                file.close()
                raise
            self._file = file
        return self._file

    def append(self, commit: dict[str, Writes]) -> None:
        """Writes and syncs one commit. If that fails, nothing of it stays."""
        entry = self._compressor.compress(msgpack.packb(commit), self._compressor.FLUSH_FRAME)
        data = _HEADER.pack(_MAGIC, len(entry), xxh3_64_intdigest(entry)) + entry
        file = self.open()
        try:
            file.write(data)
            file.flush()
            self._disk.reach("journal")
            self._disk.sync(file)
        except OSError:
            self.close()
            self.open()
            raise
        self.end = self.end._replace(length=self.end.length + len(data))

    def begin_file(self) -> int:
        """Has the next entry begin a new file, and gives its number. This alone does not block."""
        self.close()
        self.end = JournalEnd(self.end.number + 1, 0)
        return self.end.number

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(OSError):  # Only a write that has already failed leaves bytes to flush.
                file.close()


def _entry_at(data: bytes, offset: int) -> bytes:
    """The compressed commit whose header is there. It is empty unless the entry is whole."""
    start = offset + _HEADER.size
    if start > len(data):
        return b""
    magic, length, checksum = _HEADER.unpack_from(data, offset)
    entry = data[start : start + length] if magic == _MAGIC else b""
    return entry if xxh3_64_intdigest(entry) == checksum else b""


def _has_entry_after(data: bytes, offset: int) -> bool:
    while (offset := data.find(_MAGIC, offset + 1)) >= 0:
        if _entry_at(data, offset):
            return True
    return False
