"""Takes the framing off a chunked body. However the input is split, the result is the same."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto

# A size with its extensions, or a trailer line. Signed uploads, the longest, use about 100.
MAX_CHUNK_LINE_BYTES = 4096

_SIZE_LINE = re.compile(rb"[ \t]*+([0-9a-fA-F]{1,16})[ \t]*+(?:;[^\n]*+|\r?)\n")


class ChunkState(Enum):
    """What a `Dechunker` expects next, or how the body has ended."""

    FIRST_SIZE = auto()
    SIZE = auto()
    DATA = auto()
    DATA_END = auto()
    TRAILER = auto()
    DONE = auto()
    BROKEN = auto()
    UNFRAMED = auto()  # The head said chunked, and the first line is no size: all is payload.


# Looking a member up on its enum is slow, and `feed` would do so several times a chunk.
_FIRST_SIZE, _SIZE, _DATA, _DATA_END, _TRAILER, _DONE, _BROKEN, _UNFRAMED = ChunkState
_LINE_FEED = ord("\n")


class Dechunker:
    """An incremental decoder of the chunked transfer coding (RFC 9112, section 7.1)."""

    __slots__ = ("_left", "_line", "chunks", "state")

    def __init__(self) -> None:
        self.state: ChunkState = _FIRST_SIZE
        self.chunks = 0  # Counts the chunks that ended as they should, and the trailer's lines.
        self._left = 0  # Bytes of the current chunk that are still to come.
        self._line = b""  # The start of a line whose end is still to come.

    def feed(self, data: bytes) -> tuple[bytes, int]:
        """The payload in `data`, and how many of its bytes belong to the body."""
        payload = []
        at = 0
        end = len(data)
        state = self.state
        while at < end and state is not _DONE and state is not _BROKEN:
            # Most chunks lie whole in `data`, and are taken in one step.
            if (state is _SIZE or state is _FIRST_SIZE) and not self._line:
                size = _SIZE_LINE.match(data, at, at + MAX_CHUNK_LINE_BYTES)
                start = size.end() if size else 0
                if size and data.startswith(b"\r\n", stop := start + int(size[1], 16)):
                    payload.append(data[start:stop])
                    self.chunks += 1
                    state = _SIZE if stop > start else _DONE
                    at = stop + 2
                    continue
            if state is _DATA:
                piece = data[at : at + self._left]
                payload.append(piece)
                at += len(piece)
                self._left -= len(piece)
                if not self._left:
                    state = _DATA_END
                continue
            if state is _UNFRAMED:
                payload.append(data[at:])
                at = end
                break
            # Every other state expects a line.
            stop = min(end, at + MAX_CHUNK_LINE_BYTES - len(self._line))
            line_feed = data.find(b"\n", at, stop)
            if line_feed >= 0:
                stop = line_feed + 1
            line = self._line + data[at:stop]
            at = stop
            if line[-1] != _LINE_FEED and len(line) < MAX_CHUNK_LINE_BYTES:
                self._line = line
                break
            self._line = b""
            state = self._after(state, line)
            if state is _UNFRAMED:
                payload.append(line)
        self.state = state
        return b"".join(payload), at

    def finish(self) -> bytes:
        """The payload that was held back in case it was the first size."""
        return self._line if self.state is _FIRST_SIZE else b""

    @property
    def has_met_a_chunk(self) -> bool:
        """Whether the body began with a sound chunk, and not just a line of hex digits."""
        return self.chunks > 0 or self.state in (_DONE, _TRAILER)

    def _after(self, state: ChunkState, line: bytes) -> ChunkState:
        """Takes in a whole line, and returns the next state."""
        if state is _DATA_END:
            if line != b"\r\n" and line != b"\n":
                return _BROKEN
            self.chunks += 1
            return _SIZE
        if state is _TRAILER:
            self.chunks += 1
            return _DONE if line == b"\r\n" or line == b"\n" else _TRAILER
        size = _SIZE_LINE.fullmatch(line)
        if size is None:
            return _UNFRAMED if state is _FIRST_SIZE else _BROKEN
        self._left = int(size[1], 16)
        return _DATA if self._left else _TRAILER


def dechunk(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The payload, as far as the framing holds."""
    dechunker = Dechunker()
    for piece in pieces:
        if payload := dechunker.feed(piece)[0]:
            yield payload
        if dechunker.state in (_DONE, _BROKEN):
            return
    if payload := dechunker.finish():
        yield payload


def is_framed(pieces: Iterable[bytes]) -> bool:
    """Whether a whole stored body begins with a sound chunk."""
    dechunker = Dechunker()
    for piece in pieces:
        dechunker.feed(piece)
        if dechunker.chunks or dechunker.state in (_DONE, _BROKEN, _UNFRAMED):
            break
    return dechunker.has_met_a_chunk
