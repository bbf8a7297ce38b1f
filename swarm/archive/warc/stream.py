"""Reads an archive file's bytes, inflating them if need be, and keeps track of the position.

A position is an offset in the file and a number of bytes to skip after inflating from there. The
second is 0 unless records share a gzip member, as in a file gzipped as a whole. A Zstandard
frame counts as a member too.
"""

from collections.abc import Iterator
from typing import BinaryIO

from swarm.archive.warc.compression import DAMAGE, Compression, Decompressor

READ_BYTES = 2**16
# A gzip member can expand a thousandfold, so it is inflated this much at a time.
PIECE_BYTES = 2**20


class BrokenMember(Exception):
    """A gzip member that cannot be inflated to its end."""

    def __init__(self, unit: str, offset: int, truncated: bool) -> None:
        self.unit = unit  # What its format calls a member.
        self.offset = offset
        # The file ends inside the member. Otherwise its data is damaged.
        self.truncated = truncated


class InflatingStream:
    """A buffered reader that inflates gzip members one by one, or reads a plain file as it is."""

    def __init__(self, file: BinaryIO, compression: Compression | None) -> None:
        self._file = file
        self._compression = compression
        self.is_compressed = compression is not None
        self.seek(0)

    def seek(self, offset: int) -> None:
        if self._compression:
            offset = max(offset, self._compression.first_member)
        self._file.seek(offset)
        self._read_to = offset
        self._raw = b""  # Read from the file and not yet given to an inflater.
        self._inflater: Decompressor | None = None
        self._member = offset  # Where the current gzip member begins in the file.
        self._piece = b""  # The latest inflated bytes.
        self._at = 0  # How many of them have been consumed.
        self._before = 0  # Inflated bytes from `_member` to the start of the piece.

    def position(self) -> tuple[int, int]:
        """Where the next byte lies. After a member's last byte, that is the next member."""
        if not self.is_compressed:
            return self._member + self._before + self._at, 0
        if self._inflater is None and self._at == len(self._piece):
            return self._read_to - len(self._raw), 0
        return self._member, self._before + self._at

    def peek(self, size: int) -> bytes:
        """Up to `size` bytes, and none only at the end of the file."""
        self._fill()
        return self._piece[self._at : self._at + size]

    def read(self, size: int) -> bytes:
        """Up to `size` bytes, never from two members."""
        data = self.peek(size)
        self._at += len(data)
        return data

    def line(self, limit: int) -> bytes:
        """Reads a line. It ends in a newline unless `limit` or the end of the file came first."""
        line = b""
        while len(line) < limit and not line.endswith(b"\n") and self._fill():
            stop = self._at + limit - len(line)
            end = self._piece.find(b"\n", self._at, stop) + 1 or min(stop, len(self._piece))
            line += self._piece[self._at : end]
            self._at = end
        return line

    def skip_newlines(self) -> None:
        """Passes over line ends, but not beyond the member, whose checksum is then checked."""
        while self._fill(next_member=False):
            ahead = self._piece[self._at : self._at + 64]
            rest = ahead.lstrip(b"\r\n")
            self._at += len(ahead) - len(rest)
            if rest:
                return

    def check_member(self) -> None:
        """Inflates the rest of this member to check its checksum, then returns to the position."""
        offset, skip = self.position()
        while self._fill(next_member=False):
            self._at = len(self._piece)
        self.go_to(offset, skip)

    def go_to(self, offset: int, skip: int) -> None:
        """Moves to a position. If it is further on in this member, inflating goes on from here."""
        member, passed = self.position()
        if member == offset and 0 < passed <= skip:
            skip -= passed
        else:
            self.seek(offset)
        while skip and (data := self.read(skip)):
            skip -= len(data)

    def find_member(self, offset: int) -> bool:
        """Goes to the next thing that begins like a gzip member, if there is one."""
        assert self._compression
        magic = self._compression.magic
        for start, window in self._windows(offset, magic):
            if (found := window.find(magic)) >= 0:
                self.seek(start + found)
                return True
        return False

    def _windows(self, offset: int, magic: bytes) -> Iterator[tuple[int, bytes]]:
        """Yields blocks of the file that overlap, so that no magic number is split by an edge."""
        while True:
            self._file.seek(offset)
            window = self._file.read(READ_BYTES)
            if len(window) < len(magic):
                return
            yield offset, window
            offset += len(window) - len(magic) + 1

    def _fill(self, next_member: bool = True) -> bool:
        """Makes sure that the piece has an unconsumed byte. Returns False if none is left."""
        while self._at == len(self._piece):
            self._before += self._at
            self._piece, self._at = b"", 0
            if self._compression is None:
                self._piece = self._read_raw()
                return bool(self._piece)
            if self._inflater is None:
                if not next_member:
                    return False
                self._raw = self._read_raw()
                if not self._raw:
                    return False
                self._member = self._read_to - len(self._raw)
                self._before = 0
                self._inflater = self._compression.decompressor()
            self._inflate(self._inflater, self._compression.unit)
        return True

    def _inflate(self, inflater: Decompressor, unit: str) -> None:
        raw = self._read_raw() if inflater.needs_input else b""
        starved = inflater.needs_input and not raw
        try:
            self._piece = inflater.decompress(raw, PIECE_BYTES)
        except DAMAGE:
            raise BrokenMember(unit, self._member, truncated=False) from None
        if inflater.eof:
            self._raw = inflater.unused_data
            self._inflater = None
        elif starved and not self._piece:
            raise BrokenMember(unit, self._member, truncated=True)

    def _read_raw(self) -> bytes:
        raw, self._raw = self._raw, b""
        if not raw:
            raw = self._file.read(READ_BYTES)
            self._read_to += len(raw)
        return raw
