"""The WARC files inside a WACZ file, which are read where they lie."""

import io
import os
import struct
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, Self

from swarm.archive.storage.s3 import KeyedPath, S3Path, Stat
from swarm.errors import SwarmError

# A package has a WARC file for each gigabyte, and a few other members.
MAX_MEMBERS = 100_000

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # The signature, and the sizes of the name and extras.


@dataclass(frozen=True)
class ZipMember(KeyedPath):
    """A file in a ZIP file, which stands in for a `Path` when reading."""

    package: Path | S3Path
    key: str  # Its path in the package.
    start: int | None  # Where its data begins, or None for a name that was not listed.
    size: int

    def __str__(self) -> str:
        return f"{self.package}/{self.key}"

    def with_name(self, name: str) -> Self:
        """A neighbour, which is taken not to exist: a package keeps no index beside its files."""
        return replace(self, key=self.key.removesuffix(self.name) + name, start=None)

    def resolve(self) -> Self:
        return replace(self, package=self.package.resolve())

    def absolute(self) -> Self:
        return replace(self, package=self.package.absolute())

    def exists(self) -> bool:
        return self.start is not None

    is_file = exists

    def is_dir(self) -> bool:
        return False

    def rglob(self, pattern: str) -> Iterator[Self]:
        return iter(())

    def stat(self) -> Stat:
        return Stat(self.size, self.package.stat().st_mtime_ns)

    def open(self, mode: str = "rb", buffering: int = -1) -> BinaryIO:
        if self.start is None:
            raise FileNotFoundError(str(self))
        return io.BufferedReader(_Window(self.package.open("rb"), self.start, self.size))


class _Window(io.RawIOBase):
    """A range of a file, as a file of its own."""

    def __init__(self, file: BinaryIO, start: int, size: int) -> None:
        self._file = file
        self._start = start
        self._size = size
        self._at = 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._at, os.SEEK_END: self._size}[whence]
        return self._at

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if self._at >= self._size:
            return 0
        self._file.seek(self._start + self._at)
        piece = self._file.read(min(len(buffer), self._size - self._at))
        buffer[: len(piece)] = piece
        self._at += len(piece)
        return len(piece)

    def close(self) -> None:
        self._file.close()
        super().close()


def members(package: Path | S3Path, wanted: Callable[[str], bool]) -> list[ZipMember]:
    """The members with a `wanted` file name, in the order of their paths."""
    with package.open("rb") as file:
        try:
            listed = zipfile.ZipFile(file).infolist()
            if len(listed) > MAX_MEMBERS:
                raise zipfile.BadZipFile(f"it has over {MAX_MEMBERS:,} members")
            found = [
                _member(package, file, info)
                for info in listed
                if wanted(info.filename.rpartition("/")[2])
            ]
        except (zipfile.BadZipFile, NotImplementedError, struct.error, ValueError) as error:
            raise SwarmError(f"{package} cannot be read as a WACZ file: {error}.") from None
    if not found:
        raise SwarmError(f"{package} has no WARC file in it.")
    return sorted(found, key=str)


def _member(package: Path | S3Path, file: BinaryIO, info: zipfile.ZipInfo) -> ZipMember:
    if info.compress_type != zipfile.ZIP_STORED:
        # The standard advises against this, since no reader can then seek to a record.
        raise zipfile.BadZipFile(f"the ZIP file compresses {info.filename!r}, so unzip it first")
    if not 0 <= info.header_offset < package.stat().st_size:
        raise zipfile.BadZipFile(f"{info.filename!r} lies outside it")
    file.seek(info.header_offset)
    signature, name_size, extra_size = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    start = info.header_offset + _LOCAL_HEADER.size + name_size + extra_size
    if signature != b"PK\x03\x04" or start + info.file_size > package.stat().st_size:
        raise zipfile.BadZipFile(f"the header of {info.filename!r} is damaged")
    return ZipMember(package, info.filename, start, info.file_size)
